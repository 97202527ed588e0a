"""Content-based filtering, which also scores items without any interactions."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from linkmine.data.features import Features
from linkmine.data.ids.index import IdIndex
from linkmine.data.interactions import Interactions
from linkmine.io.features import read_features
from linkmine.linalg.spgemm import accumulate_product, multiply_transposed
from linkmine.linalg.top_k import TopK
from linkmine.recommend._core.capabilities import Capability
from linkmine.recommend._core.explanations import Contributions, ExplanationQuery
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend._core.scorer import Scorer
from linkmine.recommend._core.state_dict import saved_as
from linkmine.recommend.base import Model
from linkmine.recommend.models.feature_space import FeatureSpace
from linkmine.runtime.arrays import Float32Array, IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, pluralize
from linkmine.sparse.csr import CSRMatrix


@saved_as("content_profiles", "positives", "features")
@dataclass(frozen=True)
class ProfileScorer(Scorer):
    """Scores ``positives @ features @ features.T``, where a row of ``positives`` sums to 1."""

    positives: Annotated[CSRMatrix, "users", "items"]
    features: Annotated[CSRMatrix, "items", "terms"]

    @property
    def n_items(self) -> int:
        return self.features.n_rows

    def fill_rows(self, users: IndexArray, out: Float32Array) -> None:
        profiles = np.zeros((len(users), self.features.n_columns), np.float32)
        accumulate_product(self.positives.take(users), self.features, profiles)
        multiply_transposed(profiles, self.features, out)

    def top_k(self, users: IndexArray, n: int, excluded: CSRMatrix, *, threads: int | None) -> TopK:
        return super().top_k(users, n, excluded, threads=threads).drop_nonpositive()

    def check(self) -> None:
        if not 0 < self.features.n_columns <= 1 << 20:  # more than a FeatureSpace keeps
            raise ValueError("the number of terms is out of range")


@dataclass(eq=False, repr=False)
class Content(Model[ProfileScorer]):
    """Content-based filtering: score an item by its mean cosine with the user's liked items.

    The cosine is between the items' attribute vectors.

    Parameters
    ----------
    item_features
        `Features`, or what `linkmine.read_features` takes. Items without events are added.
    text_model
        Embed texts with this sentence model, named on the Hugging Face hub or in a directory,
        instead of weighting their words by tf-idf.
    """

    item_features: Any = None
    text_model: str | None = None

    learns_from = "likes"
    capabilities = Capability.EXPLANATION | Capability.ITEM_FEATURES

    def _update_item_features(self, item_features: Any, threads: int) -> None:
        self.item_features = load_features(item_features, "item", self.name)

    def _add_cold_entities(self, data: Interactions) -> Interactions:
        self.item_features = load_features(self.item_features, "item", self.name)
        return add_feature_ids(data, items=self.item_features)

    def _fit(self, context: FitContext) -> ProfileScorer:
        items, threads = context.data.items, context.threads
        _, rows = FeatureSpace.fit(self.item_features, items, self.text_model, threads)
        note_coverage(context, rows, context.data.by_user.unweighted().column_sums, "item")
        return ProfileScorer(_normalise_rows(context.positives), rows)

    def _fold_in_user(self, history: CSRMatrix) -> ProfileScorer:
        return replace(self._fitted.scorer, positives=_normalise_rows(history))

    def _find_similar_items(self, items: IndexArray, n: int, threads: int) -> TopK:
        one_hot = CSRMatrix.one_hot(items, len(self.items))
        return self._fold_in_user(one_hot).top_k(
            np.arange(len(items), dtype=np.uint32), n, one_hot, threads=threads
        )

    def _explain(self, query: ExplanationQuery) -> Contributions:
        scorer = self._fold_in_user(CSRMatrix.one_hot(query.items, len(self.items)))
        cosines = scorer.score_rows(np.arange(len(query.items), dtype=np.uint32))
        sources = query.history.indices
        return Contributions(sources, cosines[:, sources] * query.history.values())


def _normalise_rows(matrix: CSRMatrix) -> CSRMatrix:
    """Scale each row to sum to 1."""
    totals = matrix.row_sums(matrix.values())
    return replace(matrix, weights=matrix.values() / totals[matrix.row_indices()])


def load_features(source: Any, role: str, model_name: str) -> Features:
    """Read attributes from one source, or from a list of files or tables."""
    if source is None:
        raise InputError(f"{model_name} needs attributes: pass {format_option(f'{role}_features')}")
    is_source_list = isinstance(source, list | tuple) and not any(
        isinstance(row, dict | tuple) for row in source
    )
    return read_features(*(source if is_source_list else [source]), of=role)


def add_feature_ids(
    data: Interactions, users: Features | None = None, items: Features | None = None
) -> Interactions:
    """Add the users and items that have features but no events."""
    for features, known, role in (users, data.users, "user"), (items, data.items, "item"):
        if features is not None:
            index = IdIndex(known)
            if not (index.extend(features.ids) < len(known)).any():
                raise InputError(
                    f"no id of {features.info['origin']} is among the {role}s "
                    f"of {data.info['origin']}"
                )
            data = data.with_ids(**{f"{role}s": index.ids.rechunk()})
    return data


def note_coverage(context: FitContext, rows: CSRMatrix, counts: Any, role: str) -> None:
    """Note how many users or items have attributes, and how many of those have no events."""
    has_features = rows.degrees() > 0
    context.notes.append(
        f"Attributes describe {pluralize(int(has_features.sum()), role)} of {rows.n_rows:,}, by "
        f"{pluralize(rows.n_columns, 'term')}; "
        f"{int(np.sum(has_features & (counts == 0))):,} have no events."
    )
