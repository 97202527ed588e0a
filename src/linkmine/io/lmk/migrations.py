"""Upgrading the contents of a saved file, one format version at a time."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

type SavedArrays = Mapping[str, NDArray[Any]]
type Sections = tuple[dict[str, Any], SavedArrays]
"""A file's parameters and arrays."""

# Up to version 2, a model's keys and type tags were the names of Python fields and classes.
_VERSION_3_KEYS = {
    "ages": "pair_times",
    "catalogue": "state",
    "columns": "indices",
    "held": "histories",
    "informed": "is_warm",
    "item_placement": "item_regression",
    "item_traits": "item_covariates",
    "led_by": "rules_by_item",
    "liked": "positive_threshold",
    "likes": "positives",
    "mixes": "dual_weights",
    "n_columns": "column_count",
    "n_tastes": "factor_count",
    "offsets": "indptr",
    "own": "history_weights",
    "rarities": "idf",
    "spread": "standard_deviation",
    "tilts": "level_coefficients",
    "traces": "implicit_factors",
    "user_placement": "user_regression",
    "user_traits": "user_covariates",
    "usual": "typical_value",
}
_VERSION_3_TAGS = {
    "Adjacency": "csr",
    "Ages": "pair_times",
    "Baseline": "baseline",
    "BestRules": "association_rules",
    "Catalogue": "training_state",
    "Effects": "global_effects",
    "Factors": "factors",
    "FeatureSpace": "feature_space",
    "Interpolation": "interpolation",
    "Machine": "rbm",
    "MergeState": "merge_state",
    "NearestSessions": "session_knn",
    "OverItems": "primal_ease",
    "OverUsers": "dual_ease",
    "PlacedFactors": "hybrid_factors",
    "Placement": "feature_regression",
    "Posterior": "posterior",
    "Product": "sparse_product",
    "Profiles": "content_profiles",
    "Scale": "value_scale",
    "WeightedMean": "weighted_mean",
}


def migrate_sections(version: int, kind: str, sections: Sections) -> Sections:
    """Convert the ``sections`` of a file of format ``version`` to the current format."""
    for migration in _MIGRATIONS[version - 1 :]:
        sections = migration(kind, *sections)
    return sections


def _migrate_version_1(kind: str, parameters: dict[str, Any], arrays: SavedArrays) -> Sections:
    """Add the metadata of graphs, the merge state of models and the digest of online learners."""
    added: dict[str, Any] = {}
    if kind == "graph":
        names = "weight_name", "weight_role", "cost_name", "repeats", "modes"
        added["metadata"] = dict.fromkeys(names) | {
            "has_summed_weights": "weights" in arrays and parameters["info"]["repeats_merged"] > 0,
            "node_attributes": [],
            "edge_attributes": [],
        }
    elif kind == "model":
        states = [key[:-1] for key in parameters if key.endswith(".catalogue:")]
        added = {f"{state}.merge_state": None for state in states}
    elif kind == "online harmonic":
        added["origin_digest"] = None
    return parameters | added, arrays


def _migrate_version_2(kind: str, parameters: dict[str, Any], arrays: SavedArrays) -> Sections:
    """Rename the keys and type tags of models."""
    if kind != "model":
        return parameters, arrays

    def rename_key(key: str) -> str:
        path, colon, _ = key.partition(":")
        return ".".join(_VERSION_3_KEYS.get(part, part) for part in path.split(".")) + colon

    renamed = {
        rename_key(key): _VERSION_3_TAGS.get(value, value) if key.endswith(":") else value
        for key, value in parameters.items()
    }
    return renamed, {rename_key(key): array for key, array in arrays.items()}


def _migrate_version_3(
    kind: str, parameters: dict[str, Any], arrays: Mapping[str, NDArray[Any]]
) -> Sections:
    """Add the event log of models."""
    states = [key[:-1] for key in parameters if kind == "model" and key.endswith(".state:")]
    return parameters | {f"{state}.event_log": None for state in states}, arrays


_MIGRATIONS: tuple[Callable[..., Sections], ...] = (
    _migrate_version_1,
    _migrate_version_2,
    _migrate_version_3,
)
FORMAT_VERSION = len(_MIGRATIONS) + 1
