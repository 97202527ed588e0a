"""Cytoscape's SIF: a source, an interaction type and any number of targets on each line."""

import re
from itertools import chain

from linkmine.data.edges import Edges
from linkmine.io.format_text import read_text
from linkmine.io.graphs.builder import GraphBuilder, Records
from linkmine.io.source import Source
from linkmine.runtime.messages import format_value, format_values

_UNDIRECTED_TYPE = re.compile(
    r"(?i)ppi?|gl|(?:protein.protein|physical|genetic|direct.interaction|interact(?:s|ion)"
    r"|bind(?:s|ing)|(?:in.)?complex|in.same.component|neighbou?r.of|reacts.with|associat"
    r"|co.?(?:express|locali|occur|control)|correlat).*"
)
_DIRECTED_TYPE = re.compile(
    r"(?i)pd|pr|rc|cr|[-+]?1|[-+]|-+[>|]|.*(?:activat|inhibit|regulat|repress|induc|stimulat"
    r"|phosphoryl|control|cataly|express|affects|used.to.produce|protein.dna|state.change).*"
)
_HEADER_TYPE = re.compile(
    r"(?i)(?:interaction|relation|relationship|edge|type|sign)[ _.]?(?:type)?"
)
_HEADER_ROLE = re.compile(
    r"(?i)#?(?:(?:source|target|from|to)(?:[ _.]?(?:id|node))?|.*(?:interactor|participant).*)"
)
_HEADER_NOUN = re.compile(r"(?i)#?(node|gene|protein)[ _.]?[12ab]")
_MIN_ROWS_AFTER_NOUN_HEADER = 10


def read_sif(source: Source) -> Edges:
    """Read interactions. Physical types are undirected, and regulatory types directed."""
    builder = GraphBuilder(source.name, "SIF")
    rows = _split_rows(read_text(source))
    extra_names: list[str] = []
    if _has_header(list(rows.values())):
        header = rows.pop(next(iter(rows)))
        builder.notes.append(f"Skipped the header {format_values(header)}.")
        extra_names = header[3:]  # Pathway Commons' extended SIF: attributes, not more targets
    interactions = builder.edges.get_column("interaction").values
    node_names: list[str] | None = None
    for line, fields in rows.items():
        if fields[0] not in builder.node_codes:
            if extra_names and fields[0] == "PARTICIPANT":  # the header of its table of nodes
                node_names = fields[1:]
                continue
            builder.add_node(fields[0], line)
        if node_names is not None:
            _set_values(builder.nodes, builder.node_codes[fields[0]], node_names, fields[1:])
            continue
        targets = list(filter(None, fields[2:3] if extra_names else fields[2:]))
        if not fields[0] or (len(fields) > 1 and not targets):
            problem = "expected a node, or a source, an interaction type and targets"
            raise builder.make_error(line, f"{problem}, and found {format_value(' '.join(fields))}")
        for target in targets:
            if target not in builder.node_codes:
                builder.add_node(target, line)
            index = builder.add_edge(fields[0], target, False, line)
            interactions[index] = fields[1] or None
            if extra_names:
                _set_values(builder.edges, index, extra_names, fields[3:])
    _set_directions(builder, list(interactions.values()))
    return builder.build_edges(directed=None, label=None)


def _split_rows(text: str) -> dict[int, list[str]]:
    """Return the fields by line. Spaces separate them only in a file without a tab."""
    lines = {number: line.rstrip() for number, line in enumerate(text.split("\n"), 1)}
    separator = "\t" if any("\t" in line for line in lines.values()) else None
    return {
        number: list(map(str.strip, line.split(separator)))
        for number, line in lines.items()
        if line and not line.startswith("# ")
    }


def _has_header(rows: list[list[str]]) -> bool:
    """Tell a header from an edge. ``nodeA pp nodeB`` can be either, so the other ids decide."""
    if not rows or len(rows[0]) < 3:
        return False
    source, interaction, target = rows[0][:3]
    nouns = _HEADER_NOUN.fullmatch(source) and _HEADER_NOUN.fullmatch(target)
    has_roles = bool(_HEADER_ROLE.fullmatch(source) and _HEADER_ROLE.fullmatch(target))
    if not (nouns or has_roles or _HEADER_TYPE.fullmatch(interaction)):
        return False
    other_fields = set(chain.from_iterable(rows[1:]))
    if source in other_fields or target in other_fields:
        return False
    if has_roles or (_HEADER_TYPE.fullmatch(interaction) and interaction not in other_fields):
        return True
    return (
        nouns is not None
        and len(rows) > _MIN_ROWS_AFTER_NOUN_HEADER
        and not any(field.startswith(nouns[1]) for field in other_fields)
    )


def _set_values(records: Records, index: int, names: list[str], values: list[str]) -> None:
    for name, value in zip(names, values, strict=False):
        records.get_keyed_column(name).values[index] = value or None


def _set_directions(builder: GraphBuilder, interactions: list[str | None]) -> None:
    """Declare no direction unless some type is known. Then the unknown types are directed."""
    types = {name: name or "" for name in interactions}
    undirected = {name for name, text in types.items() if _UNDIRECTED_TYPE.fullmatch(text)}
    if undirected or any(map(_DIRECTED_TYPE.fullmatch, types.values())):
        builder.is_undirected = [name in undirected for name in interactions]
    else:
        builder.is_undirected = []
    if undirected:
        builder.notes.append(
            f"Interactions of type {format_values(sorted(map(str, undirected)))} are undirected."
        )
