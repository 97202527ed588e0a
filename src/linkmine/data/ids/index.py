"""Repeated lookups of small batches of ids, without the fixed cost of a join."""

import re
from functools import cached_property
from unicodedata import normalize

import numpy as np
import polars as pl

from linkmine.data.ids.mapping import Id, check_id_capacity, decode_ids, find_indices
from linkmine.data.ids.unicode_normalization import ID_WHITESPACE, UNICODE_FORMS
from linkmine.runtime.arrays import Int64Array

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,18})(\.0)?")
_MIN_JOIN_SIZE = 256


class IdIndex:
    """An id-to-code map that matches as `find_indices` does. The second query builds a dict."""

    def __init__(self, ids: pl.Series) -> None:
        self.ids = ids
        self._query_count = 0
        self._are_strings = ids.dtype == pl.String

    def find(self, queries: pl.Series) -> Int64Array:
        """Return the code of each of ``queries``, or -1 for an unknown id."""
        self._query_count += 1
        if self._query_count == 1 or len(queries) > _MIN_JOIN_SIZE + len(self.ids) // 8:
            return find_indices(self.ids, queries).cast(pl.Int64).fill_null(-1).to_numpy()
        codes, keys = self._codes, queries.to_list()
        if queries.dtype != self.ids.dtype or self._are_floats:
            keys = list(map(self._to_key, keys))
        return np.array(
            [codes[key] if key in codes else self._find_normalised(key) for key in keys], int
        )

    def get_code(self, query: Id) -> int:
        """Return the code of one id, or -1, without building a series."""
        code = self._codes.get(key := self._to_key(query))
        return self._find_normalised(key) if code is None else code

    def normalise_id(self, query: Id) -> Id:
        """Return the stored id that ``query`` matches, or else one form for all equivalent ids."""
        if (code := self.get_code(query)) >= 0:
            return self.id_list[code]
        text = normalize("NFC", str(query).strip(ID_WHITESPACE))
        return text and self._to_key(text)

    def extend(self, queries: pl.Series) -> Int64Array:
        """Return the codes of the distinct ids ``queries``, after appending the unknown ones."""
        codes = self.find(queries).copy()
        if len(new_indices := np.flatnonzero(codes < 0)):
            check_id_capacity(len(self.ids) + len(new_indices), "the update")
            added = [self._to_key(key) for key in decode_ids(queries, new_indices).to_list()]
            if not self._are_strings and any(isinstance(key, str) for key in added):
                self.ids, self._are_strings = self.ids.cast(pl.String), True
                added = list(map(str, added))
                self.__dict__.pop("_codes", None)
                self.__dict__.pop("id_list", None)
            codes[new_indices] = len(self.ids) + np.arange(len(new_indices))
            self._codes.update(zip(added, codes[new_indices].tolist(), strict=True))
            self.id_list += added
            self.ids = pl.concat([self.ids, pl.Series(self.ids.name, added, self.ids.dtype)])
            self.ids = self.ids.rechunk() if self.ids.n_chunks() > 64 else self.ids
        return codes

    @cached_property
    def id_list(self) -> list[Id]:
        """The ids as Python objects."""
        return self.ids.to_list()

    @cached_property
    def _codes(self) -> dict[Id, int]:
        return dict(zip(self.id_list, range(len(self.ids)), strict=True))

    @cached_property
    def _are_floats(self) -> bool:
        """Whether every id ends in ``.0``, as pandas writes integer columns with nulls."""
        return (
            self._are_strings and self.ids[0].endswith(".0") and self.ids.str.ends_with(".0").all()
        )

    def _find_normalised(self, key: Id) -> int:
        """Return the code of the id equal to ``key`` up to Unicode form and whitespace, or -1."""
        text = str(key).strip(ID_WHITESPACE)
        variants = (self._to_key(normalize(form, text)) for form in UNICODE_FORMS)
        matches = (self._codes[variant] for variant in variants if variant in self._codes)
        return next(matches, self._padded_codes.get(text, -1))

    @cached_property
    def _padded_codes(self) -> dict[str, int]:
        """The codes of the ids that have surrounding whitespace, by their stripped text."""
        if not self._are_strings:
            return {}
        stripped = self.ids.str.strip_chars(ID_WHITESPACE)
        return {stripped[code]: code for code in (stripped != self.ids).arg_true().reverse()}

    def _to_key(self, query: Id) -> Id:
        """Convert ``query`` to the type and format of the stored ids, if possible."""
        if self._are_strings:
            return f"{str(query).removesuffix('.0')}.0" if self._are_floats else str(query)
        match = _INTEGER.fullmatch(query) if isinstance(query, str) else None
        return int(match[1]) if match and -(2**63) <= int(match[1]) < 2**63 else query
