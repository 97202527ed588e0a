"""Whitespace and Unicode normalisation of string ids."""

from typing import Final

import polars as pl

from linkmine.runtime.messages import format_values

ID_WHITESPACE: Final = " \t"
UNICODE_FORMS: Final = ("NFC", "NFD")
"""The composed form (é is one code point) and the decomposed form, which macOS often writes."""


def normalise_ids(ids: pl.Series, *, strip: bool = True) -> pl.Series:
    """Strip whitespace and apply `normalise_equivalent_ids`. Return ``ids`` if unchanged."""
    if strip and not (stripped := ids.str.strip_chars(ID_WHITESPACE)).equals(ids):
        ids = stripped
    return normalise_equivalent_ids(ids)


def normalise_equivalent_ids(ids: pl.Series) -> pl.Series:
    """Convert ids to NFC if they are canonically equivalent to another, as both forms of é are."""
    if is_ascii(ids):
        return ids
    composed = ids.str.normalize("NFC")
    is_duplicate = composed.is_duplicated()
    return composed.zip_with(is_duplicate, ids) if is_duplicate.any() else ids


def describe_similar_ids(ids: pl.Series, noun: str = "ids") -> list[str]:
    """Return a note on ids that differ only in letter case or width, which may be intended."""
    if ids.dtype != pl.String:
        return []
    folded = (ids if is_ascii(ids) else ids.str.normalize("NFKC")).str.to_lowercase()
    if folded.equals(ids) or folded.hash().n_unique() == len(ids):
        return []
    is_similar = folded.is_duplicated()
    example = ids.filter(folded == folded.filter(is_similar).first())
    return [
        f"{is_similar.sum():,} {noun} differ from another only in letter case or width, "
        f"and were not merged: {format_values(example, 3)}."
    ]


def is_ascii(text: pl.Series) -> bool:
    """Test whether ``text`` is all ASCII, and so needs no Unicode normalisation."""
    return text.str.len_bytes().sum() == text.str.len_chars().sum()
