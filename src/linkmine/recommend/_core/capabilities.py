"""The optional operations that a model class can declare."""

from enum import Flag, auto


class Capability(Flag):
    """Each member names the `Model` hook that it enables. All models fold in a history."""

    NONE = 0
    EXPLANATION = auto()
    """Scores depend on the user's items, and `_explain` attributes them to those items."""
    PARTIAL_FIT = auto()
    """`_create_updater` applies an update without a refit."""
    ATTRIBUTE_FOLD_IN = auto()
    """`_fold_in_attributes` scores a cold-start user from attributes."""
    ITEM_FEATURES = auto()
    """`_update_item_features` accepts the ``item_features`` of an update."""
