"""Weakly and strongly connected components."""

from linkmine.data.graph import Graph
from linkmine.network._simple_graph import SimpleGraph
from linkmine.results.result import Result
from linkmine.runtime.messages import pluralize
from linkmine.sparse.traversal import label_strong_components, relabel_by_size


def components(graph: Graph, *, strong: bool = False, threads: int | None = None) -> Result:
    """Find the connected components, numbered from 0 by descending size, then by first node.

    In a ``strong`` component, every node reaches every other along the direction of the edges.

    Returns
    -------
    Result
        ``node``, ``component`` and its ``size``.
    """
    simple = SimpleGraph(graph, threads)
    labels = label_strong_components(graph.incoming) if strong else simple.components
    component_ids, sizes = relabel_by_size(labels)
    statistics = {"components": int(component_ids.max()) + 1, "largest": int(sizes.max())}
    noun = "component"
    if graph.directed:
        noun = "strong component" if strong else "weak component"
    count_text = pluralize(statistics["components"], noun)
    note = f"The largest of {count_text} has {statistics['largest']:,} nodes."
    columns = {"component": component_ids, "size": sizes}
    return simple.build_result("components", columns, [note], descending=False, **statistics)
