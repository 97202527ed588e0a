"""Item and length constraints on itemsets and rules, and the validation of thresholds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any, TypedDict

import numpy as np

from linkmine.data.baskets import BasketSource
from linkmine.data.ids.mapping import Id, as_ids, find_codes
from linkmine.data.shapes import list_members
from linkmine.rules._mining.itemset_table import UNLIMITED_LENGTH
from linkmine.runtime.arrays import BoolArray, ByteArray, IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_values
from linkmine.runtime.validation import check_int

type Items = Id | Iterable[Id]

# Bit flags of an item. An excluded item is allowed on neither side.
REQUIRED, NOT_ANTECEDENT, NOT_CONSEQUENT = 1, 2, 4
_FLAGS_BY_OPTION = {
    "include": REQUIRED,
    "antecedent": REQUIRED | NOT_CONSEQUENT,
    "consequent": REQUIRED | NOT_ANTECEDENT,
    "exclude": NOT_ANTECEDENT | NOT_CONSEQUENT,
    "not_antecedent": NOT_ANTECEDENT,
    "not_consequent": NOT_CONSEQUENT,
}
_LENGTH_OPTIONS = ("min_length", "max_length", "max_antecedent", "max_consequent")


class ItemsetLimits(TypedDict, total=False):
    """Constraints on itemsets. None equals omitting the option, unless a function has a default.

    Attributes
    ----------
    min_length, max_length
        The number of items, on both sides together for a rule.
    include
        Items that must all be present.
    exclude
        Items that must be absent. They are treated as if no basket contained them.
    """

    min_length: int | None
    max_length: int | None
    include: Items | None
    exclude: Items | None


class RuleLimits(ItemsetLimits, total=False):
    """Constraints on rules, in addition to `ItemsetLimits`.

    Attributes
    ----------
    max_antecedent, max_consequent
        The number of items on that side.
    antecedent, consequent
        Items that must all be on that side.
    not_antecedent, not_consequent
        Items that must not be on that side.
    """

    max_antecedent: int | None
    max_consequent: int | None
    antecedent: Items | None
    consequent: Items | None
    not_antecedent: Items | None
    not_consequent: Items | None


@dataclass(frozen=True)
class Constraints:
    """Validated length limits, and the flags of each item code."""

    min_length: int
    max_length: int
    max_antecedent: int
    max_consequent: int
    flags: ByteArray

    @classmethod
    def from_limits(cls, baskets: BasketSource, limits: Any, schema: type) -> Constraints:
        """Validate the keyword arguments ``limits`` against the TypedDict ``schema``."""
        check_baskets(baskets)
        if unknown := limits.keys() - schema.__annotations__.keys():
            raise TypeError(f"unknown option {format_values(sorted(unknown))}")
        options = {name: value for name, value in limits.items() if value is not None}
        for name in _LENGTH_OPTIONS:
            if name in options:
                options[name] = min(check_count(name, options[name]), UNLIMITED_LENGTH)
        flags = np.zeros(baskets.n_items, np.uint8)
        for name in options.keys() & _FLAGS_BY_OPTION.keys():
            codes = find_codes(baskets.items, as_id_list(options[name]), "item")
            flags[codes] |= _FLAGS_BY_OPTION[name]
        if len(conflicting := np.flatnonzero(flags == REQUIRED | NOT_ANTECEDENT | NOT_CONSEQUENT)):
            raise InputError(
                f"{format_values(baskets.items.gather(conflicting))} is both required and excluded"
            )
        max_length, max_antecedent, max_consequent = (
            options.get(name, UNLIMITED_LENGTH) for name in _LENGTH_OPTIONS[1:]
        )
        if (min_length := options.get("min_length", 1)) > max_length:
            raise InputError(f"min_length={min_length} is above max_length={max_length}")
        max_length = min(max_length, max_antecedent + max_consequent)
        return cls(min_length, max_length, max_antecedent, max_consequent, flags)

    @property
    def is_allowed(self) -> BoolArray:
        return np.not_equal(self.flags, NOT_ANTECEDENT | NOT_CONSEQUENT)

    @property
    def required(self) -> IndexArray:
        return np.flatnonzero(self.flags & REQUIRED).astype(np.uint32)


def check_baskets(baskets: object) -> None:
    """Raise `InputError` unless ``baskets`` is a non-empty `BasketSource`."""
    if not isinstance(baskets, BasketSource):
        raise InputError(f"expected Baskets, not {type(baskets)}: see read_baskets and from_lists")
    if baskets.n_baskets == 0:
        raise InputError("there are no baskets")


def as_id_list(items: Items) -> list[Id]:
    """Return one id, or a collection of ids, as a list."""
    return as_ids(list_members(items) if isinstance(items, Mapping) else items, "item").to_list()


def check_count(name: str, value: Any) -> int:
    """Validate a positive integer. Integral floats such as 1e6 pass, and huge values saturate."""
    if isinstance(value, int | float) and value.is_integer():
        value = min(int(value), 2**62)
    return check_int(name, value, 1)


def resolve_min_count(
    min_count: int | None, min_support: float | None, basket_count: int
) -> int | None:
    """Return ``min_count``, or the lowest count whose support reaches ``min_support``."""
    if min_count is not None and min_support is not None:
        raise InputError(
            f"pass {format_option('min_count')} or {format_option('min_support')}, not both"
        )
    if min_count is not None:
        return min(check_count("min_count", min_count), basket_count + 1)
    if min_support is None:
        return None
    if not 0 < min_support <= 1:
        raise InputError(
            f"min_support must be a fraction above 0 and at most 1, not {min_support}. "
            f"For a number of baskets, use {format_option('min_count')}"
        )
    # 0.07 * 100 is just over 7, but 7 / 100 is exactly the float 0.07.
    estimate = ceil(min_support * basket_count)
    candidates = (estimate - 1, estimate, estimate + 1)
    return next(count for count in candidates if count / basket_count >= min_support)
