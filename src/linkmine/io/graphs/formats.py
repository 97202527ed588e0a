"""The readers and writers of the graph formats that are not tables."""

from collections.abc import Callable
from typing import IO

from linkmine.data.edges import Edges
from linkmine.io.graphs import gdf, gexf, gml, graphml, matrix_market, node_link, pajek, sif
from linkmine.io.graphs.serialization import list_type_losses
from linkmine.io.source import Source
from linkmine.runtime.errors import InputError

GRAPH_WRITERS: dict[str, Callable[[Edges, IO[bytes]], None]] = {
    ".net": pajek.write_pajek,
    ".gml": gml.write_gml,
    ".graphml": graphml.write_graphml,
    ".gexf": gexf.write_gexf,
    ".mtx": matrix_market.write_matrix_market,
    "node-link": node_link.write_node_link,
}
"""By suffix. Node-link JSON has a name instead, because ``.json`` is also a table."""

_LABELLED_READERS = {
    "graphml": graphml.read_graphml,
    "gexf": gexf.read_gexf,
    "gml": gml.read_gml,
    "node-link": node_link.read_node_link,
    "gdf": gdf.read_gdf,
}
_LOSSES = {".net": pajek.list_pajek_losses, ".mtx": matrix_market.list_matrix_losses}


def read_graph_format(
    source: Source, format: str, *, weighted: bool, label: str | None, threads: int | None
) -> Edges:
    """Read the edge records of a file.

    Only Pajek and Matrix Market set ``weights``, and only if ``weighted``. The other formats
    return all edge data in ``edge_attributes``. ``label`` names the node attribute with the ids.
    """
    if format in _LABELLED_READERS:
        return _LABELLED_READERS[format](source, label)
    if format == "pajek":
        return pajek.read_pajek(source, weighted=weighted, threads=threads)
    if format == "mtx":
        return matrix_market.read_matrix_market(source, weighted=weighted)
    if format == "sif":
        return sif.read_sif(source)
    raise InputError(f"{source.name} is in the format {format!r}, which does not hold a graph")


def list_losses(edges: Edges, key: str) -> list[str]:
    """Return a sentence for each thing that ``GRAPH_WRITERS[key]`` cannot hold."""
    return _LOSSES.get(key, list_type_losses)(edges)
