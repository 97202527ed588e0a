"""The input and the result of label propagation."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.graph import Graph
from linkmine.data.labels import EncodedLabels
from linkmine.data.notes import SummaryNote
from linkmine.io.labels import read_labels
from linkmine.learn.laplacian import AffinityGraph
from linkmine.results.result import Result
from linkmine.runtime.arrays import BoolArray, Float64Array, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.memory import check_memory
from linkmine.runtime.messages import format_value, pluralize

COARSE_TOLERANCE = 1e-4  # for solutions that are only used to rank nodes and classes


def check_class_count(classes: list[Any]) -> None:
    """Raise `InputError` unless there are at least two classes."""
    if len(classes) < 2:
        actual = f"is only {format_value(classes[0])}" if classes else "are none"
        raise InputError(f"labels of at least two classes are needed, and there {actual}")


class Labelling(Result):
    """A ``label`` and a ``confidence`` for each ``node``. Both are null where no label reaches.

    Attributes
    ----------
    classes
        The distinct input labels, sorted.
    shares
        The class scores: a row for each node and a column for each class. ``confidence`` is the
        maximum of a row.
    given
        Whether each node was labelled in the input.
    """

    def __init__(
        self,
        table: pl.DataFrame,
        info: Mapping[str, Any],
        classes: pl.Series,
        shares: Float64Array,
        given: BoolArray,
    ) -> None:
        super().__init__(table, info)
        self.classes, self.shares, self.given = classes, shares, given


class LabellingProblem:
    """A partly labelled graph. ``codes`` holds each node's index into ``classes``, or -1."""

    def __init__(
        self, affinity: AffinityGraph, classes: pl.Series, codes: Int64Array, notes: list[str]
    ) -> None:
        self.affinity, self.classes, self.codes, self.notes = affinity, classes, codes, notes
        self.labelled = np.flatnonzero(codes >= 0)

    @classmethod
    def from_labels(cls, graph: Graph, labels: Any, threads: int | None) -> LabellingProblem:
        """Read and validate the ``labels`` argument of a public function."""
        affinity, notes = AffinityGraph(graph, threads), list[str]()
        classes, codes = read_labels(labels, graph.ids, notes, {})
        check_class_count(classes.to_list())
        purpose = f"{len(classes):,} classes on {graph.n_nodes:,} nodes"
        check_memory(32 * len(classes) * graph.n_nodes, purpose)
        return cls(affinity, classes, codes, notes)

    @cached_property
    def components(self) -> Int64Array:
        """Each node's component, numbered among those with a label, or -1 if it has none."""
        components = self.affinity.components
        has_label = np.bincount(components[self.labelled], minlength=components.max() + 1) > 0
        return np.where(has_label, has_label.cumsum() - 1, -1)[components]

    @cached_property
    def class_counts(self) -> Float64Array:
        """The number of labels in each of `components` (rows) and each class (columns)."""
        counts = np.zeros((self.components.max() + 1, len(self.classes)))
        np.add.at(counts, (self.components[self.labelled], self.codes[self.labelled]), 1)
        return counts

    def find_free_nodes(self) -> Int64Array:
        """Return the unlabelled nodes whose component has a label."""
        return np.flatnonzero((self.codes < 0) & (self.components >= 0))

    def build_one_hot(self) -> Float64Array:
        """Return the one-hot labels, with a row of zeros for an unlabelled node."""
        one_hot = np.zeros((len(self.codes), len(self.classes)))
        one_hot[self.labelled, self.codes[self.labelled]] = 1
        return one_hot

    def build_result(
        self,
        method: str,
        scores: Float64Array,
        is_reached: BoolArray,
        notes: list[str],
        **stats: object,
    ) -> Labelling:
        """Assign each reached node its highest-scoring class. ``notes[0]`` is the summary."""
        codes = scores.argmax(axis=1)
        confidences = pl.Series(scores[np.arange(len(codes)), codes])
        notes = [*self.notes, SummaryNote(notes[0]), *notes[1:]]
        if len(unreached := np.flatnonzero(~is_reached)):
            codes[unreached], scores[unreached] = -1, 0
            confidences = confidences.scatter(unreached, None)
            notes.append(f"No label reaches {pluralize(len(unreached), 'node')}, left unlabelled.")
        stats |= {"labelled": len(self.labelled), "unreached": len(unreached)}
        table = {
            "node": self.affinity.graph.ids,
            "label": EncodedLabels(self.classes, codes).decode(),
            "confidence": confidences,
        }
        info = self.affinity.build_info(method, notes, **stats)
        return Labelling(pl.DataFrame(table), info, self.classes, scores, self.codes >= 0)

    def __str__(self) -> str:
        return f"{pluralize(len(self.labelled), 'label')} of {len(self.classes):,} classes"
