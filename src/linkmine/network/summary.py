"""Summary statistics of a network."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.graph import Graph
from linkmine.network._simple_graph import SimpleGraph
from linkmine.network.distances import bound_diameter, describe_distances, measure_distances
from linkmine.network.k_core import compute_core_numbers
from linkmine.network.power_law.goodness_of_fit import power_law
from linkmine.network.triangles import measure_clustering
from linkmine.results.display import format_cell
from linkmine.results.result import Result
from linkmine.runtime.errors import InputError
from linkmine.sparse.traversal import label_strong_components


class Summary(Result):
    """A row for each statistic: its name, ``figure``, and ``value``. `info` holds them too."""

    def preview(self, n: int = 10) -> tuple[pl.DataFrame, int]:
        cells = [
            f"{int(value):,}" if value.is_integer() else format_cell(value, 4)
            for value in self.table["value"]
        ]
        return self.table.with_columns(value=pl.Series(cells)), len(self)


def summary(
    graph: Graph, *, samples: int | None = None, seed: int = 0, threads: int | None = None
) -> Summary:
    """Compute summary statistics: degrees, components, clustering, distances and cores.

    Only ``edges``, ``loops`` and the strong components use direction; the rest describe the simple
    undirected graph. An undefined statistic is None in ``info``, and has no row.

    Parameters
    ----------
    samples
        As for `distances`. If the diameter cannot be determined within seconds, ``diameter`` is
        None, and ``diameter_at_least`` and ``diameter_at_most`` bound it.

    Examples
    --------
    >>> info = summary(Graph.from_edges([(1, 2), (2, 3), (3, 1), (3, 4)])).info
    >>> info["triangles"], info["diameter"], info["largest_strong_component"]
    (1, 2, 3)
    """
    simple = SimpleGraph(graph, threads)
    sizes = np.bincount(simple.components)
    strong_sizes = np.bincount(label_strong_components(graph.incoming)) if graph.directed else sizes
    pairs, distance_statistics = measure_distances(simple, samples, seed)
    min_diameter = max_diameter = max(len(pairs) - 1, 0)
    if not distance_statistics["exact"]:
        lower_bound, max_diameter = bound_diameter(simple)
        min_diameter = max(min_diameter, lower_bound)
    statistics: dict[str, Any] = {
        "nodes": graph.n_nodes,
        "edges": graph.n_edges,
        "loops": graph.n_loops,
        "simple_edges": simple.n_edges,
        **_measure_degrees(simple),
        "components": len(sizes),
        "largest_component": int(sizes.max()),
        "strong_components": len(strong_sizes),
        "largest_strong_component": int(strong_sizes.max()),
        **measure_clustering(simple).statistics,
        "max_core": int(compute_core_numbers(simple.adjacency).max()),
        "mean_distance": distance_statistics["mean_distance"],
        "diameter": min_diameter if min_diameter == max_diameter else None,
    }
    if min_diameter < max_diameter:
        statistics |= {"diameter_at_least": min_diameter, "diameter_at_most": max_diameter}
    notes = [*simple.list_notes(), describe_distances(distance_statistics)]
    power_law_info = None
    with suppress(InputError):  # all degrees are equal
        power_law_info = power_law(simple.adjacency.degrees(), seed=seed, threads=threads).info
        fit_note = " ".join(power_law_info["notes"]).removeprefix("The ")
        notes.append(f"For the degree distribution, the {fit_note}")
    rows = [(name, float(value)) for name, value in statistics.items() if value is not None]
    info = {
        "method": "summary",
        **statistics,
        **distance_statistics,
        "pairs_by_distance": pairs.tolist(),
        "power_law": power_law_info,
        "input": graph.info,
        "notes": notes,
    }
    return Summary(pl.DataFrame(rows, ["figure", "value"], orient="row"), info)


def _measure_degrees(simple: SimpleGraph) -> dict[str, Any]:
    """Return degree statistics, degree assortativity, and measures of the friendship paradox."""
    adjacency = simple.adjacency
    degrees = adjacency.degrees().astype(np.float64)
    statistics = {
        "mean_degree": float(degrees.mean()),
        "median_degree": float(np.median(degrees)),
        "max_degree": int(degrees.max()),
    }
    names = (
        "mean_degree_at_edge_end",
        "mean_neighbour_degree",
        "share_below_neighbours",
        "assortativity",
    )
    if not adjacency.n_entries:
        return statistics | dict.fromkeys(names)
    has_edges = degrees > 0
    neighbour_degree_sums = adjacency.row_sums(degrees[adjacency.indices])
    endpoint_mean = float(np.average(degrees, weights=degrees))
    variance = float(np.average((degrees - endpoint_mean) ** 2, weights=degrees))
    products = (degrees - endpoint_mean) * (neighbour_degree_sums - degrees * endpoint_mean)
    covariance = float(products.sum()) / adjacency.n_entries
    neighbour_means = neighbour_degree_sums[has_edges] / degrees[has_edges]
    values = (
        endpoint_mean,
        float(neighbour_means.mean()),
        float(np.mean(degrees[has_edges] < neighbour_means)),
        covariance / variance if variance > 1e-12 else None,
    )
    return statistics | dict(zip(names, values, strict=True))
