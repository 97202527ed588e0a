"""The validation split on which `auto` compares models for an objective."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

from linkmine.data.interactions import Interactions
from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.objectives import (
    MIN_TEMPORAL_USER_COUNT,
    has_calendar_times,
    is_order_informative,
)
from linkmine.recommend.evaluation.bootstrap import Bootstrap
from linkmine.recommend.evaluation.evaluator import Evaluator
from linkmine.recommend.evaluation.splits import Split, split, split_histories
from linkmine.runtime.messages import format_option

_MIN_PAIR_COUNT = 200
_MAX_RANKED_USER_COUNT = 10_000
_MAX_HELD_OUT_PAIR_COUNT = 300_000
_MIN_NOTED_REPEAT_FRACTION = 0.15


class Validation:
    """A split and its evaluator, which ranks only the users that models can tell apart."""

    def __init__(
        self, partition: Split, objective: str, k: int, seed: int, threads: int | None
    ) -> None:
        self.partition, self.k, self.seed, self.threads = partition, k, seed, threads
        self.includes_repeats = objective == "next-basket"
        self.bootstrap = Bootstrap(partition.test.users, seed)
        self.evaluator = Evaluator(
            partition,
            self.bootstrap,
            k=k,
            relevance_threshold=None,
            max_users=_MAX_RANKED_USER_COUNT,
            seed=seed,
            include_seen=self.includes_repeats,
            returning_only=True,
        )
        self.notes = [partition.note]
        if not self.includes_repeats:
            self._note_repeats()

    @classmethod
    def create(
        cls, data: Interactions, objective: str, k: int, seed: int, threads: int | None
    ) -> Self | None:
        """Take the first split that can distinguish models. Return None for too little data."""
        if data.n_pairs < _MIN_PAIR_COUNT:
            return None
        validation, prefix = None, ""
        for partition in _iter_splits(data, objective, seed):
            previous = validation
            validation = cls(
                replace(partition, note=prefix + partition.note), objective, k, seed, threads
            )
            if previous is not None and len(validation.notes) == 1:  # a random split has no repeats
                validation.notes += previous.notes[1:]
            is_temporal = partition.method == "time"
            min_user_count = MIN_TEMPORAL_USER_COUNT if is_temporal else 1
            if validation.evaluator.counts["warm_ranked_users"] >= min_user_count:
                return validation
            prefix = "Too few users act on both sides of a cut in time. " if is_temporal else prefix
        return None

    def _note_repeats(self) -> None:
        counts = self.evaluator.counts
        pair_count = counts["test_pairs"] + counts["repeated_pairs"] - counts["cold_user_pairs"]
        fraction = counts["repeated_pairs"] / max(pair_count, 1)
        if fraction >= _MIN_NOTED_REPEAT_FRACTION:
            self.notes.append(
                f"Repeats are {fraction:.0%} of what returning users do next, and these lists "
                f"leave them out. For them too, pass {format_option('objective', 'next-basket')}."
            )


def _iter_splits(data: Interactions, objective: str, seed: int) -> Iterator[Split]:
    """Yield the splits that suit ``objective``, the most realistic first."""
    log, fraction = (
        EventLog.from_events(data.events),
        min(0.2, _MAX_HELD_OUT_PAIR_COUNT / data.n_pairs),
    )
    if objective != "next-item" and has_calendar_times(log):
        yield split(data, "time", share=fraction)
    # Ratings are often entered in bulk, long after their items were used.
    is_ordered = objective != "next-period" or (
        not data.explicit and is_order_informative(log, data.items)
    )
    if is_ordered and (partition := split_histories(data, log, objective)):
        yield partition
    yield split(data, "random", share=fraction, seed=seed)
