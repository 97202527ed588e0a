"""Full-text search with link-based reranking."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.graph import Graph, check_graph
from linkmine.data.ids.mapping import find_indices
from linkmine.io.documents import Documents, read_documents
from linkmine.rank._inverted_index import InvertedIndex
from linkmine.rank.hits import hits
from linkmine.rank.pagerank import pagerank
from linkmine.results.result import Result
from linkmine.runtime.arrays import Float64Array, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, pluralize
from linkmine.runtime.validation import check_choice, check_float, check_int

# Each reranking's description and default weight, relative to a top text score of 1.
RERANKINGS = {
    "neighbours": ("the best match among its neighbours", 0.3),
    "pagerank": ("the logarithm of its PageRank", 0.1),
    "hits": ("its authority among the best matches and their neighbours", 0.1),
}
_ROOT_SET_SIZE = 50
_PREVIEW_LENGTH = 80


class SearchIndex:
    """A full-text search index over documents, reusable for any number of queries.

    Parameters
    ----------
    documents
        What `linkmine.read_documents` returns, or anything that it reads without options.
    links
        A graph over the documents' ids. By default, any that their source holds.
    scoring
        ``bm25``, or ``tfidf`` for the cosine of logarithmic term frequencies times IDF.
    language
        The stemmer's language, or None for no stemming. English also drops stop words.
    """

    def __init__(
        self,
        documents: Any,
        links: Graph | None = None,
        *,
        scoring: str = "bm25",
        language: str | None = "english",
    ) -> None:
        if not isinstance(documents, Documents):
            documents = read_documents(documents)
        self.documents: Documents = documents
        self._inverted_index = InvertedIndex(documents.texts, scoring, language)
        self._scoring = scoring
        links = documents.links if links is None else check_graph(links)
        self._graph = None if links is None else _build_document_graph(documents.ids, links)

    def search(
        self, query: str, n: int = 10, *, rerank: str | None = None, weight: float | None = None
    ) -> Result:
        """Find the ``n`` best documents.

        Parameters
        ----------
        rerank
            ``neighbours``, the default where there are links; ``pagerank``; ``hits``; or ``none``.
        weight
            The weight of the link score. Both it and the text score are scaled to a maximum of 1.

        Returns
        -------
        Result
            ``node``, ``score``, its parts ``text_score`` and ``link_score``, and ``start``.
        """
        rerank = rerank or ("none" if self._graph is None else "neighbours")
        rerank = check_choice("rerank", rerank, ["none", *RERANKINGS])
        n = check_int("n", n, 1)
        text_scores = self._inverted_index.score_documents(str(query))
        scores = _normalise_by_max(text_scores)
        link_scores = np.zeros(len(text_scores))
        total = pluralize(len(text_scores), "document")
        notes = [f"Found a query term in {np.count_nonzero(text_scores):,} of {total}."]
        if rerank == "none" and weight is not None:
            raise InputError(
                f"{format_option('weight')} is for reranking, which needs {format_option('links')}"
            )
        if rerank != "none":
            if self._graph is None:
                raise InputError(f"reranking by {rerank} needs {format_option('links')}")
            description, default_weight = RERANKINGS[rerank]
            weight = default_weight if weight is None else check_float("weight", weight)
            link_scores = _normalise_by_max(self._compute_link_scores(self._graph, rerank, scores))
            scores = scores + weight * link_scores
            notes.append(f"Each score is {self._scoring} plus {weight:g} times {description}.")
        top_indices = _select_top_indices(scores, n)
        previews = (
            self.documents.texts.gather(top_indices)
            .str.slice(0, 4 * _PREVIEW_LENGTH)
            .str.replace_all(r"\s+", " ")
            .str.slice(0, _PREVIEW_LENGTH)
        )
        table = {
            "node": self.documents.ids.gather(top_indices),
            "score": scores[top_indices],
            "text_score": text_scores[top_indices],
            "link_score": link_scores[top_indices],
            "start": previews,
        }
        info = {
            "method": "search",
            "scoring": self._scoring,
            "rerank": rerank,
            "input": self.documents.info,
            "notes": notes,
        }
        return Result(pl.DataFrame(table), info)

    def _compute_link_scores(
        self, graph: Graph, rerank: str, text_scores: Float64Array
    ) -> Float64Array:
        if rerank == "pagerank":
            return self._log_pagerank * (text_scores > 0)
        root_set = _select_top_indices(text_scores, _ROOT_SET_SIZE)
        scores = np.zeros(len(text_scores))
        for adjacency in graph.incoming, graph.outgoing():
            root_rows = adjacency.take(root_set)
            np.maximum.at(scores, root_rows.indices, text_scores[root_set][root_rows.row_indices()])
        if rerank == "neighbours" or not scores.any():
            return scores
        in_base_set, adjacency = scores > 0, graph.incoming
        in_base_set[root_set] = True
        is_kept = in_base_set[adjacency.row_indices()] & in_base_set[adjacency.indices]
        base_graph = Graph(graph.ids, adjacency.select(is_kept), directed=True, info=graph.info)
        return hits(base_graph).table["authority"].to_numpy()

    @cached_property
    def _log_pagerank(self) -> Float64Array:
        ranks = pagerank(check_graph(self._graph)).table["score"].to_numpy()
        return np.log(ranks / ranks.min())  # type: ignore[no-any-return]


def search(
    documents: Any,
    query: str,
    links: Graph | None = None,
    n: int = 10,
    *,
    rerank: str | None = None,
) -> Result:
    """Run one full-text query on a temporary `SearchIndex`.

    Examples
    --------
    >>> pages = {"a": "Green teas", "b": "Black coffee", "c": "Tea and coffee, and more"}
    >>> search(pages, "tea").table["node"].to_list()
    ['a', 'c']
    """
    return SearchIndex(documents, links).search(query, n, rerank=rerank)


def _build_document_graph(ids: pl.Series, graph: Graph) -> Graph:
    """Return the edges between distinct documents, as a graph with a node for every document."""
    labels = find_indices(ids, graph.ids).cast(pl.Int64).fill_null(-1).to_numpy()
    incoming = graph.incoming.unweighted().relabel(labels, len(ids), threads=None)
    if not incoming.n_entries:
        raise InputError(f"no edge of {graph.info['origin']} joins two of the documents")
    return Graph(ids, incoming, directed=True, info=graph.info)


def _normalise_by_max(scores: Float64Array) -> Float64Array:
    return scores / (scores.max() or 1)


def _select_top_indices(scores: Float64Array, n: int) -> Int64Array:
    positive_indices = np.flatnonzero(scores > 0)
    return positive_indices[np.argsort(-scores[positive_indices], kind="stable")[:n]]
