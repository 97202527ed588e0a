"""A mutable copy of the training state, for incremental updates."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkmine.data.ids.index import IdIndex
from linkmine.data.interactions import Interactions
from linkmine.recommend._core.decay import ALS_MAX_IDLE_AGE, Decay
from linkmine.recommend._core.scorer import Scorer
from linkmine.recommend._core.training_state import MergeState, PairTimes, TrainingState
from linkmine.runtime.arrays import BoolArray, Float32Array, Float64Array, IndexArray, Int64Array
from linkmine.runtime.errors import InputError
from linkmine.sparse.csr import CSRMatrix
from linkmine.sparse.dynamic_csr import DynamicCSR, ensure_capacity

_VALUE, _STATE, _TIME = 0, 1, -1  # the columns of a pair's cells
_DECAY_INTERVAL = 0.25  # in half-lives, between two passes over all pairs


class ItemEmbeddings(NamedTuple):
    """Item vectors that were predicted from attributes."""

    ids: pl.Series
    vectors: Float32Array


@dataclass(frozen=True)
class UpdateBatch:
    """The pairs that an update changed."""

    users: IndexArray
    items: IndexArray
    old_user_count: int
    old_item_count: int
    needs_full_refresh: bool
    """Whether the reference time of the decay has entered a new interval."""
    embedded_items: tuple[Int64Array, Float32Array] | None = None
    """The codes and the vectors of any `ItemEmbeddings`."""
    returning_users: IndexArray = field(default_factory=lambda: np.empty(0, np.uint32))
    """The users whose earlier amounts were reduced by returns."""


type Updater = Callable[[UpdateBatch, int], Scorer]
"""Takes a recorded batch and a thread count, and returns the updated scorer."""


class InteractionStore:
    """A growable user-item matrix and its transpose. The constructor copies ``state``."""

    def __init__(self, state: TrainingState, repeats: str, half_life: float | None) -> None:
        seen, pair_times = state.seen, state.pair_times
        if (state.scale.explicit and seen.weights is None) or (half_life and pair_times is None):
            raise InputError("this model was saved without its ratings or times. Fit it again")
        self.repeats, self._half_life = repeats, half_life
        self._scale, self._baseline = state.scale, state.baseline
        self.has_times = pair_times is not None
        self.has_merge_state = state.merge_state is not None
        self.users, self.items = IdIndex(state.users), IdIndex(state.items)
        columns = [seen.values()]
        columns += [] if state.merge_state is None else [state.merge_state.values]
        columns += [] if pair_times is None else [pair_times.times]
        self.by_user = DynamicCSR(seen, np.column_stack(columns))
        self.by_item = DynamicCSR(
            seen.unweighted().transpose(threads=None), np.empty((seen.n_entries, 0))
        )
        self._latest_time = 0.0 if pair_times is None else float(pair_times.times.max())
        self.is_warm = state.is_warm.copy()
        self._positive_counts = state.popularity * seen.n_rows
        self.decay: Decay | None = None
        self._fit_decay()
        if baseline := state.baseline:
            self._user_biases, self._item_biases = (
                baseline.user_biases.copy(),
                baseline.item_biases.copy(),
            )

    @property
    def shape(self) -> tuple[int, int]:
        return self.by_user.n_rows, self.by_item.n_rows

    def record(self, data: Interactions | None, embeddings: ItemEmbeddings | None) -> UpdateBatch:
        """Add the events of ``data``, and the items of ``embeddings``."""
        old_shape = len(self.users.ids), len(self.items.ids)
        users = items = np.empty(0, np.uint32)
        if data is not None and data.n_pairs:
            users = self.users.extend(data.users).astype(np.uint32)[data.by_user.row_indices()]
            items = self.items.extend(data.items).astype(np.uint32)[data.by_user.indices]
        embedded_items = None
        if embeddings is not None:
            embedded_items = self.items.extend(embeddings.ids), embeddings.vectors
        user_count, item_count = len(self.users.ids), len(self.items.ids)
        self.by_user.resize(user_count, item_count)
        self.by_item.resize(item_count, user_count)
        self.is_warm = ensure_capacity(self.is_warm, user_count)
        self._positive_counts = ensure_capacity(self._positive_counts, item_count)
        if self._baseline:
            self._user_biases = ensure_capacity(self._user_biases, user_count)
            self._item_biases = ensure_capacity(self._item_biases, item_count)
        interval = self._get_decay_interval()
        if data is not None and data.n_pairs:
            self._insert_pairs(users, items, data)
        is_new_interval = interval != self._get_decay_interval()
        return UpdateBatch(users, items, *old_shape, is_new_interval, embedded_items)

    def subtract_returns(self, returns: pl.DataFrame) -> tuple[TrainingState | None, IndexArray]:
        """Return a copy of the state minus ``returns``, and the user of each return that matched.

        The state is None if no return matched. The store does not change.
        """
        users, items = self.users.find(returns["user"]), self.items.find(returns["item"])
        rows = np.flatnonzero((users >= 0) & (items >= 0))
        pairs = users[rows].astype(np.uint32), items[rows].astype(np.uint32)
        is_stored = self.by_user.find(*pairs, threads=1) >= 0
        if not is_stored.any():
            return None, pairs[0][is_stored]
        state = self.get_state().materialise()
        amounts = state.seen.values().copy()
        indices = state.seen.find(*pairs, threads=1)[is_stored]
        np.subtract.at(amounts, indices, returns["value"].to_numpy()[rows[is_stored]])
        # A stored amount may have been rounded to single precision.
        if not (is_kept := amounts > 1e-6 * state.seen.values()).any():
            raise InputError("the returns cancel every event that the model holds. Fit it again")
        seen = replace(state.seen, weights=amounts).select(is_kept)
        remaining = replace(
            state,
            seen=seen,
            is_warm=state.is_warm & (np.diff(seen.indptr) > 0),
            popularity=np.bincount(seen.indices, minlength=seen.n_columns) / seen.n_rows,
            scale=replace(state.scale, lowest=float(seen.values().min())),
            pair_times=state.pair_times and PairTimes(state.pair_times.times[is_kept]),
            merge_state=state.merge_state and MergeState(state.merge_state.values[is_kept]),
        )
        return remaining, pairs[0][is_stored]

    def _insert_pairs(self, users: IndexArray, items: IndexArray, data: Interactions) -> None:
        """Merge the pairs of ``data``, and update the scale, the popularity and ``is_warm``."""
        is_new = self.by_user.find(users, items, threads=1) < 0
        self.by_user.add(users[is_new], items[is_new], keep_sorted=True)
        self.by_item.add(items[is_new], users[is_new], keep_sorted=False)
        entries = self.by_user.find(users, items, threads=1)
        old = self.by_user.values[entries]
        new = self._merge_cells(old, is_new, data)
        self.by_user.values[entries] = new
        scale, values = self._scale, new[:, _VALUE]
        lowest = values.min(initial=scale.lowest)
        highest = values.max(initial=scale.highest)
        self._scale = replace(scale, lowest=float(lowest), highest=float(highest))
        if not self._advance_time(float(new[:, _TIME].max())):
            change = self._weigh_positives(new) - self._weigh_positives(old) * ~is_new
            np.add.at(self._positive_counts, items, change)
        threshold = scale.positive_threshold
        self.is_warm[users[(values >= threshold) | (self._baseline is not None)]] = True
        if self._baseline is None:
            for user in np.unique(users[~is_new & (values < threshold)])[:, None]:
                self.is_warm[user] = (self.by_user.take(user)[1][:, _VALUE] >= threshold).any()

    def _merge_cells(
        self, old: Float64Array, is_new: BoolArray, data: Interactions
    ) -> Float64Array:
        """Merge the pairs of ``data`` with their ``old`` cells, as reading all rows would."""
        new, old_values, new_values = old.copy(), old[:, _VALUE], data.by_user.values()
        # Events without times come after all that the model holds.
        times = np.full(len(old), self._latest_time) if data.times is None else data.times
        is_later = times >= old[:, _TIME] if self.has_times else True
        has_state = self.has_merge_state
        state = MergeState.compute(data) if has_state else None
        match self.repeats:
            case "sum":
                merged = old_values + new_values
            case "max":
                merged = np.maximum(old_values, new_values)
            case "last":
                merged = np.where(is_later, new_values, old_values)
            case "first" if has_state:
                first_times = times if state is None else state.values
                merged = np.where(first_times < old[:, _STATE], new_values, old_values)
                new[:, _STATE] = np.where(
                    is_new, first_times, np.minimum(first_times, old[:, _STATE])
                )
            case "first":
                merged = old_values
            case _:
                old_counts = np.where(is_new, 0, old[:, _STATE] if has_state else 1)
                counts = 1 if state is None else state.values
                merged = (old_values * old_counts + new_values * counts) / (old_counts + counts)
                if has_state:
                    new[:, _STATE] = old_counts + counts
        new[:, _VALUE] = np.where(is_new, new_values, merged)
        if self.has_times:
            new[:, _TIME] = np.where(is_new, times, np.maximum(old[:, _TIME], times))
        return new

    def _advance_time(self, time: float) -> bool:
        """Advance the decay to ``time``. Return whether the positives were recounted."""
        self._latest_time = max(self._latest_time, time)
        if (decay := self.decay) is None or time <= decay.reference_time:
            return False
        interval, self.decay = self._get_decay_interval(), replace(decay, reference_time=time)
        if interval == self._get_decay_interval():
            self._positive_counts *= self.decay.compute_weights(np.array(decay.reference_time))
            return False
        self._fit_decay()
        return True

    def _get_decay_interval(self) -> float | None:
        """Return the index of a fixed interval of time, so that reloading a model skips none."""
        if self.decay is None:
            return None
        return self.decay.reference_time // (_DECAY_INTERVAL * self.decay.half_life)

    def _fit_decay(self) -> None:
        """Choose the reference time as a fit does, and recount the positives with it."""
        if self._half_life:
            rows, cells = self.by_user.take(np.arange(self.by_user.n_rows))
            self.decay = Decay.fit(cells[:, _TIME], self._half_life)
            weights, capacity = self._weigh_positives(cells), len(self._positive_counts)
            self._positive_counts = np.bincount(rows.indices, weights, capacity).astype(np.float64)

    def _weigh_positives(self, cells: Float64Array) -> NDArray[Any]:
        """Return the decay weight of each positive pair, and 0 for each other."""
        weights = 1.0 if self.decay is None else self.decay.compute_weights(cells[:, _TIME])
        return (cells[:, _VALUE] >= self._scale.positive_threshold) * weights

    def get_feedback(self, rows: NDArray[Any], *, by_item: bool, threads: int) -> CSRMatrix:
        """Return users' or items' ratings, or their positives weighted by strength and age."""
        matrix, cells = (self.by_item if by_item else self.by_user).take(rows)
        scale = self._scale
        if scale.lowest == scale.highest and not scale.explicit and self.decay is None:
            return matrix
        if by_item:
            pairs = matrix.indices, rows.astype(np.uint32).take(matrix.row_indices())
            cells = self.by_user.values.take(self.by_user.find(*pairs, threads=threads), axis=0)
        matrix = replace(matrix, weights=cells[:, _VALUE])
        if self._baseline is not None:
            return matrix
        positives = scale.select_positives(matrix)
        if self.decay is None:
            return positives
        times = cells[cells[:, _VALUE] >= scale.positive_threshold, _TIME]
        weights = (
            self.decay.compute_weights(times)
            if by_item
            else self.decay.compute_group_weights(times, positives.row_indices(), ALS_MAX_IDLE_AGE)
        )
        return replace(positives, weights=positives.values() * weights)

    def get_state(self) -> TrainingState:
        """Return a view that is valid until the next update."""
        (user_count, item_count), baseline = self.shape, self._baseline
        if baseline is not None:
            baseline = replace(
                baseline,
                user_biases=self._user_biases[:user_count],
                item_biases=self._item_biases[:item_count],
            )
        view = _StoreView(
            self.users.ids,
            self.items.ids,
            CSRMatrix.empty(0, 0),
            self.is_warm[:user_count],
            self._positive_counts[:item_count].clip(0) / user_count,
            self._scale,
            baseline,
            None,
            self,
        )
        vars(view).update(user_index=self.users, item_index=self.items)
        return view


@dataclass(frozen=True)
class _StoreView(TrainingState):
    """A state whose ``seen``, ``pair_times`` and ``merge_state`` are held by ``store``."""

    store: InteractionStore = field(repr=False)

    @property
    def has_times(self) -> bool:
        return self.store.has_times

    def get_seen(self, users: IndexArray) -> CSRMatrix:
        rows, cells = self.store.by_user.take(users)
        return replace(rows, weights=cells[:, _VALUE])

    def materialise(self) -> TrainingState:
        rows, cells = self.store.by_user.take(np.arange(len(self.users)))
        return TrainingState(
            self.users,
            self.items,
            replace(rows, weights=cells[:, _VALUE]),
            self.is_warm,
            self.popularity,
            self.scale,
            self.baseline,
            PairTimes(cells[:, _TIME]) if self.store.has_times else None,
            merge_state=MergeState(cells[:, _STATE]) if self.store.has_merge_state else None,
        )
