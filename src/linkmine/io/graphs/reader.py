"""Reading a graph in whichever format it has."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

from linkmine.data.columns import Column
from linkmine.data.edges import Edges
from linkmine.data.graph import Graph
from linkmine.io.csv.text_file import TextFile
from linkmine.io.formats import FORMAT_KINDS, detect_format
from linkmine.io.graphs import structure
from linkmine.io.graphs.adjacency_list import read_adjacency_list
from linkmine.io.graphs.edge_list import EdgeList
from linkmine.io.graphs.edge_table import build_edge_table, read_edge_table, read_matrix_table
from linkmine.io.graphs.measures import clip_signed_weights, select_measures, select_weights
from linkmine.io.lmk.container import read_container
from linkmine.io.lmk.datasets import unpack_graph
from linkmine.io.locations import list_sources
from linkmine.io.schema.graph_readings import lists_isolated_nodes
from linkmine.io.schema.profile import TableProfile
from linkmine.io.schema.resolve import list_plausible_readings, resolve_schema
from linkmine.io.schema.schema import Pins, Schema
from linkmine.io.schema.verify import check_first_row_is_data, check_header_is_no_edge
from linkmine.io.source import Source
from linkmine.io.table.formats import TABLE_FORMATS
from linkmine.io.table.loader import apply_row_options, open_table
from linkmine.io.table.options import TableOptions, check_options, select_side_options
from linkmine.io.table.predicate import NoMatchingRowsError
from linkmine.io.table.table import SAMPLE_ROWS, Table
from linkmine.runtime.allocator import FileAllocator, get_allocator
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value

_TABLE_LAYOUTS = ("edgelist", "matrix")
GRAPH_FORMATS = [
    *_TABLE_LAYOUTS,
    *(name for name, kind in FORMAT_KINDS.items() if kind == "graph"),
    "saved",
    *TABLE_FORMATS,
]


def read_graph(
    data: Any,
    directed: bool | None = None,
    *,
    format: str | None = None,
    source: Column | None = None,
    target: Column | None = None,
    weight: Column | bool | None = None,
    label: str | None = None,
    nodes: Any = None,
    bipartite: bool | None = None,
    repeats: str | None = None,
    attributes: bool | None = None,
    threads: int | None = None,
    **options: Unpack[TableOptions],
) -> Graph:
    """Read a graph from a file as it is. ``graph.info["notes"]`` lists what was inferred.

    Parameters
    ----------
    data
        A path, glob, URL, file object or database; a list of them, of which one may be a table of
        nodes; ``"-"`` for standard input; or what `Graph.from_edges` takes.
    directed
        By default edges are directed, unless the table shows that they are not. A format that
        declares a direction wins.
    format
        ``edgelist``, ``matrix``, ``adjlist``, ``pajek``, ``gml``, ``graphml``, ``gexf``,
        ``node-link``, ``sif``, ``gdf``, ``mtx``, ``saved``, or a table format such as ``parquet``.
        By default the content or the extension decides.
    source, target
        The columns that edges run from and to, by name or by position from 1.
    weight
        The column or attribute of weights, or False for none. By default, one with a name such as
        ``weight`` or ``count``, or a headerless third column of numbers that are not times.
    label
        For GML, GraphML and GEXF: the node attribute that holds the ids.
    nodes
        A table or file with a row for each node, whose other columns become node attributes.
    bipartite
        Whether sources and targets are different types of node (a two-mode graph).
    repeats
        How parallel edges merge: ``sum``, ``count``, ``min``, ``max``, ``mean``, ``first`` or
        ``last``. By default weights add up, and unweighted edges count once.
    attributes
        Whether a table's other columns become edge attributes. By default they do, except
        inside `linkmine.scale.on_disk`, since they stay in memory. True also keeps the records of
        parallel edges that have neither weights nor attributes.
    threads
        Defaults to every available core. The result does not depend on it.
    **options
        ``where`` filters rows by an SQL predicate, and ``query`` runs on a database.
        ``separator``, ``header``, ``skip_rows``, ``comment``, ``quotes``, ``decimal``, ``nulls``,
        ``encoding`` and ``sheet`` override what the table reader infers.

    Raises
    ------
    InputError
        For a bad row, with its line; or where the file could be read in two ways, with the options
        for each.
    """
    check_options(options)
    if format is not None and format not in GRAPH_FORMATS:
        raise InputError(f"unknown format {format_value(format)}: use {', '.join(GRAPH_FORMATS)}")
    pins = {"source": source, "target": target, "weight": weight, "bipartite": bipartite}
    keep_records = attributes is True
    if attributes is None:
        attributes = not isinstance(get_allocator(), FileAllocator)
    reader = _EdgeReader(format, pins, label, attributes, options, threads)
    node_table = None if nodes is None else _open_nodes(nodes, options)
    if (files := list_sources(data, options)) is None:
        edges = reader.read_table(apply_row_options(build_edge_table(data), options))
    elif len(files) == 1 and (format or detect_format(files[0])) == "saved":
        graph = _open_saved(files[0], pins | {"label": label, "nodes": nodes, "repeats": repeats})
        graph = graph.filter_edges(where) if (where := options.get("where")) else graph
        return select_weights(graph, weight, threads)
    else:
        if node_table is None and len(files) == 2:
            files, node_table = separate_nodes(files, format, options)
        edges = reader.read_files(files)
    edges = reader.apply_structure(edges, directed, repeats)
    if node_table is not None:
        from linkmine.io.graphs.joining import join_nodes

        edges = join_nodes(edges, node_table)
    graph = Graph.assemble(
        edges, directed, repeats=repeats, keep_records=keep_records, threads=threads
    )
    if reader.is_unfiltered and (where := options.get("where")):
        graph = graph.filter_edges(where)
    return graph.unweighted() if weight is False and repeats != "count" else graph


def open_edge_table(source: Source, format: str, options: TableOptions) -> Table:
    """Open a table as `read_graph` does."""
    if format == "text":
        return EdgeList(source, options).table
    return open_table(source, format, options)


class _EdgeReader:
    """Reads the parts of one graph, and remembers the schema of its first table."""

    def __init__(
        self,
        format: str | None,
        pins: Pins,
        label: str | None,
        attributes: bool,
        options: TableOptions,
        threads: int | None,
    ) -> None:
        self._format, self._label, self._attributes = format, label, attributes
        self._pins = {**pins, "layout": format if format in _TABLE_LAYOUTS else None}
        self._options, self._threads = options, threads
        self._first: tuple[Table, Schema] | None = None
        self.is_unfiltered = False
        """Whether a part has no rows for ``where`` to have filtered."""

    def read_files(self, files: list[Source]) -> Edges:
        if len(files) == 1:
            edges = self._read_file(files[0])
        else:
            from linkmine.io.graphs.joining import join_edges

            edges = join_edges(self._iter_parts(files), threads=self._threads)
        if edges.ids.is_empty():
            raise InputError(f"{edges.origin} has no nodes and no edges")
        return edges

    def _iter_parts(self, files: list[Source]) -> Iterator[Edges]:
        """Yield each file's edges. ``where`` has to match a row in one file only."""
        unmatched_count = 0
        for file in files:
            try:
                yield self._read_file(file)
            except NoMatchingRowsError:
                unmatched_count += 1
        if unmatched_count == len(files):
            raise NoMatchingRowsError(f"no file has a row where {self._options['where']}")

    def _read_file(self, file: Source) -> Edges:
        format = self._format or detect_format(file)
        if format in _TABLE_LAYOUTS:
            format = "text" if format == "edgelist" else detect_format(file)
        if format == "text":
            edge_list = EdgeList(file, self._options)
            schema = self._resolve_schema(edge_list.table)
            if schema.layout != "adjlist":
                return edge_list.read(lambda: self.read_table(edge_list.table, schema))
            format = "adjlist"
        if format in TABLE_FORMATS:
            return self.read_table(open_table(file, format, self._options))
        self.is_unfiltered = True
        if format == "adjlist":
            return read_adjacency_list(TextFile(file, self._options), threads=self._threads)
        if FORMAT_KINDS.get(format) != "graph":
            problem = "cannot be joined to others" if format == "saved" else "holds no graph"
            raise InputError(f"{file.name} is a {format} file, which {problem}")
        if self._pins["source"] is not None or self._pins["target"] is not None:
            raise InputError(
                f"{file.name} is a {format} file, which has no source or target column"
            )
        from linkmine.io.graphs.formats import read_graph_format

        weight = self._pins["weight"]
        edges = read_graph_format(
            file, format, weighted=weight is not False, label=self._label, threads=self._threads
        )
        return clip_signed_weights(select_measures(edges, weight))

    def _resolve_schema(self, table: Table) -> Schema:
        if self._first is not None and self._first[0].columns == table.columns:
            return self._first[1]
        is_pinned = any(self._pins[role] is not None for role in ("source", "target", "weight"))
        if table.is_positional and not is_pinned:
            indices = {name: [index] for index, name in enumerate(table.columns)}
            schema = Schema("graph", "edgelist", indices, column_names=list(table.columns))
        else:
            schema = resolve_schema(TableProfile(table), "graph", self._pins)
        self._first = self._first or (table, schema)
        return schema

    def read_table(self, table: Table, schema: Schema | None = None) -> Edges:
        schema = schema or self._resolve_schema(table)
        if schema.layout == "matrix":
            return replace(read_matrix_table(table), schema=schema.to_dict())
        is_inferred = all(self._options.get(name) is None for name in ("header", "skip_rows"))
        if is_inferred and self._pins["source"] is None:
            check_header_is_no_edge(table)
        edges = read_edge_table(
            table,
            schema,
            is_weight_pinned=not isinstance(self._pins["weight"], bool | None),
            attributes=self._attributes,
            threads=self._threads,
        )
        allows_no_edges = table.is_positional or lists_isolated_nodes(table)
        if not len(edges.sources) and table.sample and not allows_no_edges:
            raise InputError(f"{table.origin} has no row with an id in both endpoints")
        if is_inferred and not self._options.get("where"):
            check_first_row_is_data(table, edges.ids, edges.sources, edges.targets, are_shared=True)
        kept = {"unused": list[str]()} if self._attributes else {}
        return replace(edges, schema=schema.to_dict() | kept)

    def apply_structure(self, edges: Edges, directed: bool | None, repeats: str | None) -> Edges:
        """Resolve the modes and the direction, which depend on all edges."""
        if self._pins["bipartite"] and directed is None and edges.directed is None:
            edges = replace(edges, directed=False)
        table, schema = self._first or (None, None)
        if table is None or schema is None or schema.layout != "edgelist" or table.is_positional:
            return structure.apply_modes(edges, None, self._pins["bipartite"])
        source, target = (
            table.columns[schema.indices[role][0]] if table.has_header else ""
            for role in ("source", "target")
        )
        bipartite = schema.settings.get("bipartite")
        edges = structure.apply_modes(edges, (source, target), bipartite)
        if directed is None and edges.directed is None:
            if bipartite:
                edges = replace(edges, directed=False)
            elif reason := structure.find_undirected_evidence(edges, (source, target)):
                edges.notes.append(
                    f"Edges are undirected, since {reason}. "
                    f"If not, pass {format_option('directed', True)}."
                )
                edges = replace(edges, directed=False)
        is_undirected = (directed if edges.directed is None else edges.directed) is False
        if is_undirected and repeats is None and edges.weights is not None:
            edges = structure.drop_mirrored_records(edges)
        return edges


def _open_saved(file: Source, arguments: Pins) -> Graph:
    for name, value in arguments.items():
        if value is not None and name != "weight":
            raise InputError(
                f"{file.name} is a saved graph, so {format_option(name)} does not apply"
            )
    return unpack_graph(read_container(file), file)


def _open_nodes(nodes: Any, options: TableOptions) -> Table:
    return open_table(nodes, None, select_side_options(options), ("id", "node", "name", "label"))


def separate_nodes(
    files: list[Source], format: str | None, options: TableOptions
) -> tuple[list[Source], Table | None]:
    """Find out whether one of two files has a row for each node, and the other for each edge."""
    formats = [format if format in TABLE_FORMATS else detect_format(file) for file in files]
    if not all(source_format in TABLE_FORMATS for source_format in formats):
        return files, None
    unfiltered: TableOptions = {**options, "where": None}
    pairs = zip(files, formats, strict=True)
    profiles = [TableProfile(open_edge_table(*pair, unfiltered)) for pair in pairs]
    first, second = (sorted(map(str.casefold, profile.table.columns)) for profile in profiles)
    if first == second and profiles[0].table.has_header:
        return files, None
    scores = [_score_as_edges(profile) for profile in profiles]
    for index, profile in enumerate(profiles):
        if (
            scores[index] < min(3, scores[1 - index] + 0.1)
            and profile.columns[0].is_unique
            and (profile.table.has_header or _describes_endpoints(profile, profiles[1 - index]))
        ):
            return [files[1 - index]], _open_nodes(files[index], options)
    return files, None


def _describes_endpoints(nodes: TableProfile, edges: TableProfile) -> bool:
    """Tell a headerless table of nodes from a shard of ``edges`` whose sources are unique."""
    key, *others = nodes.columns
    endpoints = edges.columns[:2]
    if others and others[0].type == endpoints[-1].type:
        are_ids = key.type == "text" and not key.counts.keys().isdisjoint(others[0].counts)
        if are_ids or len(nodes.columns) == len(edges.columns):
            return False
    if len(nodes.table.sample) >= SAMPLE_ROWS - 1:  # samples of two large files may be disjoint
        return any(column.type == key.type for column in endpoints)
    return any(2 * len(c.counts.keys() & key.counts.keys()) > c.cardinality for c in endpoints)


def _score_as_edges(profile: TableProfile) -> float:
    try:
        return list_plausible_readings(profile, "graph", {})[0].kind_evidence.score
    except InputError:
        return 0
