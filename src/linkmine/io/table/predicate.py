"""Filtering a table's rows by an SQL predicate."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np
import polars as pl

from linkmine.data.predicates import evaluate_predicate, list_predicate_columns
from linkmine.data.sql_tokens import Token, join_tokens, make_column_token, tokenize_predicate
from linkmine.io.csv.tokenizer import Rows
from linkmine.io.table.continuation import make_order_filler
from linkmine.io.table.operands import Cast, ColumnOperand
from linkmine.io.table.table import Batch, Table
from linkmine.runtime.arrays import BoolArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value, pluralize

_MAX_TYPINGS = 256
# Patterns over token kinds: a comparison of one column with literals only.
_LITERAL = "(?:[st]|-?n)"
_COMPARISON = re.compile(
    rf"(?<![^(,&|!;])(?:c[eo]{_LITERAL}|{_LITERAL}[eo]c|c!?b{_LITERAL}&{_LITERAL}"
    rf"|c!?i\({_LITERAL}(?:,{_LITERAL})*\))(?![^),&|;])"
)
_TEXT_USE = r"(?:substr|substring|left|right|length|strftime)\s*\(\s*{0}|{0}\s*(?:not\s+)?i?like"


class NoMatchingRowsError(InputError):
    """``where`` is true for no row of a table."""


@dataclass(frozen=True)
class _Variable:
    """A column as the rewritten predicate uses it."""

    operand: ColumnOperand
    casts: list[Cast]
    literals: Sequence[str] = ()


def filter_table(table: Table, where: str, time_format: str | None = None) -> Table:
    """Return the rows of ``table`` for which ``where`` is true. The sample stays unfiltered."""
    predicate, variables = _compile_predicate(table, where, time_format)
    used_columns = {variable.operand.index for variable in variables.values()}
    fill_order_cells = make_order_filler(table, used_columns)

    def evaluate(batch: Batch) -> BoolArray:
        columns = {
            name: variable.operand.mask_nulls(
                batch.get_series(variable.operand.index), variable.literals
            )
            for name, variable in variables.items()
        }
        # Text has no types, so the first typing under which the predicate is valid applies.
        failures = []
        typings = product(*(variable.casts for variable in variables.values()))
        for typing in islice(typings, _MAX_TYPINGS):
            try:
                typed = zip(columns.items(), typing, strict=True)
                frame = pl.DataFrame({name: cast(cells) for (name, cells), cast in typed})
                return evaluate_predicate(frame, predicate, original=where)
            except InputError as error:
                failures.append(error)
        raise failures[0]

    def filter_batches() -> Iterator[Batch]:
        row_count = kept_count = 0
        for batch in table.batches:
            rows = np.flatnonzero(evaluate(fill_order_cells(batch)))
            row_count, kept_count = row_count + len(batch), kept_count + len(rows)
            if len(rows):
                yield batch.take(rows)
        if not kept_count:
            raise NoMatchingRowsError(f"{table.origin} has no row where {where}")
        table.notes.append(
            f"Kept the {kept_count:,} of {pluralize(row_count, 'row')} where {where}."
        )

    def reject_lists(notes: list[str]) -> Iterator[Rows]:
        raise InputError(f"{table.origin} has a list in each row, and no columns for where=")

    read_lists = reject_lists if table.read_lists else None
    return replace(table, batches=filter_batches(), read_lists=read_lists)


def _compile_predicate(
    table: Table, where: str, time_format: str | None
) -> tuple[str, dict[str, _Variable]]:
    """Rewrite each comparison with literals so that both sides have the column's type."""
    operands = {
        name: ColumnOperand(table, table.find_column(name, "where"), time_format)
        for name in list_predicate_columns(where)
    }
    if not operands:
        raise InputError(f"{format_option('where')} names no column: {format_value(where)}")
    tokens = tokenize_predicate(where)
    kinds = "".join(token.kind for token in tokens)
    if "u" in kinds:  # SQL would subtract the month and the day from the year
        date = tokens[kinds.index("u")].text
        raise InputError(
            f"{format_option('where')} needs single quotes around a date, as in '{date}'"
        )
    variables: dict[str, _Variable] = {}
    for match in _COMPARISON.finditer(kinds):
        column = kinds.index("c", match.start())
        indices = [index for index in range(*match.span()) if kinds[index] in "stn"]
        operand, literals = operands[tokens[column].unquote()], [tokens[i] for i in indices]
        is_ordering = not {"o", "b"}.isdisjoint(match[0])
        cast, texts = operand.resolve_comparison(literals, is_ordering=is_ordering)
        alias = f"{tokens[column].unquote()} (comparison {len(variables) + 1})"
        variables[alias] = _Variable(operand, [cast], [literal.unquote() for literal in literals])
        tokens[column] = make_column_token(alias)
        for index, text in zip(indices, texts, strict=True):
            tokens[index] = Token("n", text)
    predicate = join_tokens(tokens)
    # Numbers and times must not fall back to text where the remaining expressions order them.
    has_ordering = not {"o", "b"}.isdisjoint(_COMPARISON.sub("", kinds))
    for name in list_predicate_columns(predicate):
        if name not in variables:
            text_use = _TEXT_USE.format(re.escape(make_column_token(name).text))
            allows_text = not has_ordering or bool(re.search(text_use, predicate, re.IGNORECASE))
            casts = operands[name].list_casts(allows_text=allows_text)
            variables[name] = _Variable(operands[name], casts)
    return predicate, variables
