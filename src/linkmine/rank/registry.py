"""The centrality measures by name, for the command line and the report."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from linkmine.data.graph import Graph
from linkmine.rank.betweenness import betweenness
from linkmine.rank.closeness import closeness, harmonic_centrality
from linkmine.rank.degree import degree
from linkmine.rank.eigenvector import eigenvector
from linkmine.rank.ergodicity import diagnose_walk
from linkmine.rank.hits import hits
from linkmine.rank.katz import katz
from linkmine.rank.pagerank import pagerank
from linkmine.rank.rank_correlation import agreement, get_score_column
from linkmine.rank.trustrank import spam_mass, trustrank
from linkmine.results.result import Result
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_value


class Measure(NamedTuple):
    """A centrality measure: its function, the parameters that it takes, and its score column."""

    title: str
    description: str
    function: Callable[..., Result]
    parameters: tuple[str, ...] = ()
    column: str | None = None


_SOLVER_PARAMETERS = ("tol", "max_iterations", "threads")
_ENGINE_PARAMETERS = ("engine", *_SOLVER_PARAMETERS)
_PATH_PARAMETERS = ("samples", "weighted", "seed", "threads")
_TRUST_PARAMETERS = ("trusted", "damping", *_SOLVER_PARAMETERS)

MEASURES = {
    "pagerank": Measure(
        "PageRank",
        "Stationary probability of a random walk with teleportation.",
        pagerank,
        ("damping", "restart", "iterations", *_ENGINE_PARAMETERS),
    ),
    "hits": Measure("HITS", "Hubs and authorities.", hits, _ENGINE_PARAMETERS),
    "authority": Measure(
        "authority", "Linked to by the best hubs.", hits, _ENGINE_PARAMETERS, "authority"
    ),
    "hub": Measure("hub score", "Links to the best authorities.", hits, _ENGINE_PARAMETERS, "hub"),
    "katz": Measure(
        "Katz centrality", "Reached by the most short walks.", katz, ("alpha", *_ENGINE_PARAMETERS)
    ),
    "eigenvector": Measure(
        "eigenvector centrality",
        "Linked to by nodes that score high themselves.",
        eigenvector,
        _SOLVER_PARAMETERS,
    ),
    "degree": Measure("degree", "Number of incident edges.", degree),
    "in-degree": Measure("in-degree", "Number of in-edges.", partial(degree, direction="in")),
    "out-degree": Measure("out-degree", "Number of out-edges.", partial(degree, direction="out")),
    "strength": Measure("strength", "Total edge weight.", partial(degree, weighted=True)),
    "betweenness": Measure(
        "betweenness",
        "Lies on the most shortest paths.",
        betweenness,
        ("engine", *_PATH_PARAMETERS),
    ),
    "closeness": Measure("closeness", "Inverse mean distance.", closeness, _PATH_PARAMETERS),
    "harmonic": Measure(
        "harmonic centrality", "Sum of inverse distances.", harmonic_centrality, _PATH_PARAMETERS
    ),
    "trustrank": Measure(
        "TrustRank", "PageRank personalised to trusted nodes.", trustrank, _TRUST_PARAMETERS
    ),
    "spam-mass": Measure(
        "spam mass", "Fraction of PageRank from untrusted nodes.", spam_mass, _TRUST_PARAMETERS
    ),
    "walk": Measure("the random walk", "Dead ends and spider traps.", diagnose_walk),
}


_TIE_DECIMALS = 7


class Ranker:
    """Rank one graph by any measures, passing each the settings that it accepts."""

    def __init__(self, graph: Graph, settings: Mapping[str, object]) -> None:
        self._graph = graph
        self._settings = settings
        self._results: dict[Callable[..., Result], Result] = {}  # hub and authority share a run

    def __call__(self, name: str) -> Result:
        measure = MEASURES[name]
        if measure.function not in self._results:
            arguments = {
                key: value for key, value in self._settings.items() if key in measure.parameters
            }
            self._results[measure.function] = measure.function(self._graph, **arguments)
        result = self._results[measure.function]
        return Result(result.table, result.info, [measure.column]) if measure.column else result

    def compute_agreement(self, names: Sequence[str]) -> Result:
        """Compare measures pair by pair. Scores that differ by solver error alone count as tied."""
        ids = self._graph.ids
        rounded = (pl.nth(1) / pl.nth(1).max()).fill_nan(0).round(_TIE_DECIMALS)
        rankings = {
            name: pl.DataFrame([ids, get_score_column(self(name))]).with_columns(rounded)
            for name in names
        }
        threads: Any = self._settings.get("threads")
        return agreement(rankings, min(10, self._graph.n_nodes), threads=threads)

    def build_comparison(self, names: Sequence[str]) -> Result:
        """Return one measure's result, or a column for each of several and how far they agree."""
        if len(names) == 1:
            return self(names[0])
        columns = {name: get_score_column(self(name)) for name in names}
        notes = list(dict.fromkeys(note for name in names for note in self(name).info["notes"]))
        for first, second, tau, _ in self.compute_agreement(names).table.rows():
            notes.append(f"Kendall's tau between {first} and {second} is {tau:.3f}.")
        table = self._graph.ids.to_frame().with_columns(**columns)
        return Result(table, {"method": ", ".join(names), "notes": notes}, names[:1])


def check_measures(names: Sequence[str], settings: Mapping[str, object]) -> None:
    """Raise for an unknown measure, a setting that no measure accepts, or a missing setting."""
    for name in names:
        if name not in MEASURES:
            raise InputError(f"cannot rank by {format_value(name)}: use {', '.join(MEASURES)}")
        if "trusted" in MEASURES[name].parameters and "trusted" not in settings:
            raise InputError(
                f"{name} requires the ids of trusted nodes: give {format_option('trusted')}"
            )
    if "walk" in names and len(names) > 1:
        raise InputError("walk is a diagnosis and has no scores to compare: request it alone")
    for key in settings.keys() - {"threads"}:
        if not any(key in MEASURES[name].parameters for name in names):
            raise InputError(f"{format_option(key)} has no effect on {' or '.join(names)}")
