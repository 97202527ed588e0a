"""Recommendation by association rules."""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
import polars as pl

from linkmine.data.baskets import Baskets
from linkmine.data.ids.mapping import find_indices, ids_from_column
from linkmine.linalg.top_k import TopK
from linkmine.recommend._core.explanations import Contributions, ExplanationQuery
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.scorer import Scorer
from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.base import Model
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.results.result import Result
from linkmine.rules.serialization import get_rule_table
from linkmine.rules.top import search_top_rules
from linkmine.runtime.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    IndexArray,
    OffsetArray,
    as_readonly,
)
from linkmine.runtime.errors import InputError
from linkmine.runtime.jit import kernel
from linkmine.runtime.messages import format_option, pluralize
from linkmine.sparse.csr import CSRMatrix

_RULES_PER_ITEM = 20
_MAX_DEFAULT_RULE_COUNT = 100_000


class _Pattern(NamedTuple):
    """The sparsity pattern of a `CSRMatrix`."""

    indptr: OffsetArray
    indices: IndexArray


@saved_as("association_rules", "histories", "rules_by_item", "antecedents", "consequents")
@dataclass(frozen=True)
class RuleScorer(Scorer):
    """Scores an item by its most confident rule whose antecedent is in a user's history.

    ``consequents`` is weighted by confidence, and ``rules_by_item`` indexes rules by first item.
    """

    histories: Annotated[CSRMatrix, "users", "items"]
    rules_by_item: Annotated[CSRMatrix, "items", "rules"]
    antecedents: Annotated[CSRMatrix, "rules", "items"]
    consequents: Annotated[CSRMatrix, "rules", "items"]

    @property
    def n_items(self) -> int:
        return self.histories.n_columns

    def fill_rows(self, users: IndexArray, out: Float32Array) -> None:
        matrices = (
            self.histories.take(users),
            self.rules_by_item,
            self.antecedents,
            self.consequents,
        )
        histories, rules_by_item, antecedents, consequents = (
            _Pattern(matrix.indptr, matrix.indices) for matrix in matrices
        )
        confidences = as_readonly(self.consequents.values())
        _apply_rules(histories, rules_by_item, antecedents, consequents, confidences, out)

    def top_k(self, users: IndexArray, n: int, excluded: CSRMatrix, *, threads: int | None) -> TopK:
        return super().top_k(users, n, excluded, threads=threads).drop_nonpositive()

    def find_antecedents(self, user: int, items: IndexArray) -> list[IndexArray]:
        """Return the antecedent of the rule that scores each of ``items``, or an empty array."""
        history = self.histories.take(np.array([user])).indices
        rules = self.rules_by_item.take(history).indices
        antecedents = self.antecedents.take(rules)
        is_missing = np.isin(antecedents.indices, history, invert=True)
        rules = rules[antecedents.row_sums(is_missing.astype(float)) == 0]
        consequents, best = self.consequents.take(rules), {}
        entries = zip(
            consequents.values(), consequents.indices, rules[consequents.row_indices()], strict=True
        )
        for _, item, rule in sorted(entries):
            best[item] = self.antecedents.slice_rows(int(rule), int(rule) + 1).indices
        return [best.get(item, history[:0]) for item in items]


@dataclass(eq=False, repr=False)
class AssociationRules(Model[RuleScorer]):
    """Association rule recommender: score an item by its most confident applicable rule.

    Parameters
    ----------
    rules
        Rules from `linkmine.rules`. By default the top rules are mined, with each user as a basket.
        Those with a lift of 1 or less, or that failed their check, are skipped.
    n_rules
        How many to mine. Default: 20 for each item, up to 100,000.
    max_antecedent
        The maximum size of a mined rule's antecedent.
    """

    rules: Result | None = None
    n_rules: int | None = hyperparameter(None, 1, 10**6, step=3)
    max_antecedent: int = hyperparameter(2, 1, 10)

    learns_from = "likes"

    def check_no_leakage(self) -> None:
        if self.rules is not None:
            raise InputError(
                "given rules may have been mined from the very data that is held out. Give a test "
                f"set that they never saw with {format_option('test')}, or let the model mine them"
            )

    def _fit(self, context: FitContext) -> RuleScorer:
        histories, items = context.positives.unweighted(), context.data.items
        if self.rules is None:
            table, items = self._mine_rules(histories, context), pl.Series(np.arange(len(items)))
        else:
            table = get_rule_table(self.rules)
        (antecedents, is_known), (consequents, _) = (
            _encode_itemsets(table[side], items) for side in ("antecedent", "consequent")
        )
        is_usable = is_known & (consequents.degrees() > 0) & (table["lift"] > 1).to_numpy()
        if "holds" in table:
            is_usable &= table["holds"].fill_null(False).to_numpy()
        if self.rules is not None and not is_usable.any():
            raise InputError(
                f"no rule links items of {context.data.info['origin']}, has a lift above 1, and "
                "held in any check"
            )
        antecedents, consequents = (
            side.take(np.flatnonzero(is_usable)) for side in (antecedents, consequents)
        )
        confidence = table["confidence"].cast(pl.Float64).to_numpy()[is_usable]
        first_items = CSRMatrix.one_hot(antecedents.indices[antecedents.indptr[:-1]], len(items))
        context.notes.append(f"It applies {len(confidence):,} of {pluralize(len(table), 'rule')}.")
        return RuleScorer(
            histories,
            first_items.transpose(threads=context.threads),
            antecedents,
            replace(consequents, weights=confidence[consequents.row_indices()]),
        )

    def _mine_rules(self, histories: CSRMatrix, context: FitContext) -> pl.DataFrame:
        default = min(_RULES_PER_ITEM * histories.n_columns, _MAX_DEFAULT_RULE_COUNT)
        users, items = (pl.Series(np.arange(size)) for size in context.shape)
        baskets = Baskets(users, items, histories, context.data.info)
        rule_count = context.resolve_param("n_rules", self.n_rules, default)
        return search_top_rules(baskets, rule_count, self.max_antecedent + 1, context.threads)

    def _fold_in_user(self, history: CSRMatrix) -> RuleScorer:
        return replace(self._fitted.scorer, histories=history.unweighted())

    def _explain(self, query: ExplanationQuery) -> Contributions:
        assert isinstance(query.scorer, RuleScorer)
        antecedents = query.scorer.find_antecedents(query.user, query.items)
        sources = query.history.indices
        values = [np.isin(sources, antecedent) * 1.0 for antecedent in antecedents]
        return Contributions(sources, np.reshape(values, (len(antecedents), len(sources))))


def _encode_itemsets(lists: pl.Series, items: pl.Series) -> tuple[CSRMatrix, BoolArray]:
    """Return a row of item codes for each list, and a mask of the lists with no unknown item."""
    if lists.is_empty():
        return CSRMatrix.empty(0, len(items)), np.ones(0, np.bool_)
    lengths = lists.list.len().to_numpy()
    codes = find_indices(items, ids_from_column(lists.explode()))
    rows = np.arange(len(lists), dtype=np.uint32).repeat(lengths)
    known = codes.is_not_null()
    entries = rows[known.to_numpy()], codes.drop_nulls().to_numpy().astype(np.uint32)
    matrix = CSRMatrix.from_entries(*entries, None, (len(lists), len(items)), threads=1)
    return matrix, matrix.degrees() == lengths


@kernel
def _apply_rules(
    histories: _Pattern,
    rules_by_item: _Pattern,
    antecedents: _Pattern,
    consequents: _Pattern,
    confidences: Float64Array,
    scores: Float32Array,
) -> None:
    """Raise ``scores[user, item]`` to the confidence of each applicable rule for that item."""
    rule_indptr, rule_indices = rules_by_item
    antecedent_indptr, antecedent_items = antecedents
    consequent_indptr, consequent_items = consequents
    in_history = np.zeros(len(rule_indptr), np.bool_)
    for user in range(len(histories.indptr) - 1):
        history = histories.indices[histories.indptr[user] : histories.indptr[user + 1]]
        for item in history:
            in_history[item] = True
        for item in history:
            for index in range(rule_indptr[item], rule_indptr[item + 1]):
                rule = rule_indices[index]
                applies = True
                for entry in range(antecedent_indptr[rule], antecedent_indptr[rule + 1]):
                    applies &= in_history[antecedent_items[entry]]
                for entry in range(consequent_indptr[rule], consequent_indptr[rule + 1] * applies):
                    target = consequent_items[entry]
                    scores[user, target] = max(scores[user, target], confidences[entry])
        for item in history:
            in_history[item] = False
