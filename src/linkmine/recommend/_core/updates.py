"""Reading, validating and describing an update. Validation precedes any change to the model."""

import hashlib
import re
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from linkmine.data.events import Events
from linkmine.data.ids.index import IdIndex
from linkmine.data.interactions import Interactions
from linkmine.io.interactions.reader import read_interactions
from linkmine.recommend._core.fit_result import FitMetadata
from linkmine.recommend._core.interaction_store import InteractionStore, UpdateBatch
from linkmine.recommend._core.training_state import TrainingState, ValueScale
from linkmine.runtime.arrays import subsample
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, pluralize

_SCALE_MAXIMA = (5, 10, 20, 100)
_MAX_DIGEST_COUNT = 1000
_MAX_DIGEST_ROWS = 5000
_DIGEST_BLOCK_SIZE = 1024
_UNNAMED_ORIGIN = re.compile(r"the (\w+|file object|Arrow stream)|standard input")


def read_update(
    data: Any, scale: ValueScale, metadata: FitMetadata, needs_times: bool
) -> Interactions:
    """Read new events with the schema and the repeat rule of the training data."""
    events: Interactions = data
    if not isinstance(data, Interactions):
        options: dict[str, Any] = {"repeats": metadata.repeats, "like": metadata.schema}
        events = read_interactions(data, explicit=scale.explicit, **options)
    _check_values(events, scale)
    if needs_times and events.events.times is None:
        raise InputError(f"this model needs times, and {events.info['origin']} has none")
    return events


def _check_values(events: Interactions, scale: ValueScale) -> None:
    origin = events.info["origin"]
    if events.explicit != scale.explicit:
        expected, actual = ("ratings", "events") if scale.explicit else ("events", "ratings")
        raise InputError(
            f"the model learned from {expected}, and {origin} was read as "
            f"{actual}. Read it with {format_option('explicit', scale.explicit)}"
        )
    if not scale.explicit or (values := events.events.values) is None:
        return
    # The training data may not reach the ends of its scale, so the nearest common scale is allowed.
    magnitude = max(abs(scale.lowest), abs(scale.highest))
    maxima = _SCALE_MAXIMA if scale.lowest >= 1 else (1, *_SCALE_MAXIMA)
    maximum = next((bound for bound in maxima if magnitude <= bound), 2 * magnitude)
    minimum = -maximum if scale.lowest < 0 else 0
    is_invalid = (values > maximum) | (values < minimum) | ((values == 0) & (scale.lowest > 0))
    if is_invalid.any():
        raise InputError(
            f"{origin} has a rating of {values[is_invalid][0]:g}, and the model's run from "
            f"{scale.lowest:g} to {scale.highest:g}. Convert it, or fit the model again"
        )


def compute_digest(data: Interactions) -> str | None:
    """Return a digest of a file whose events would be counted twice if it were applied again.

    Without times, only its name distinguishes it from a later file of identical events.
    """
    events, origin = data.events, data.info["origin"]
    if data.repeats not in ("sum", "mean") or _UNNAMED_ORIGIN.fullmatch(origin):
        return None
    name = PurePath(origin).name if events.times is None else ""
    digest = hashlib.sha256(repr((name, len(events))).encode())
    for ids in events.users, events.items:
        digest.update(ids.to_frame().write_csv().encode())
    for array in events.user_codes, events.item_codes, events.values, events.times:
        if array is not None and len(array):
            # A sample and the sums of blocks cover every row, far faster than hashing them all.
            bits = array.view(f"u{array.itemsize}")
            sums = np.add.reduceat(bits, np.arange(0, len(bits), _DIGEST_BLOCK_SIZE))
            digest.update(subsample(bits, _MAX_DIGEST_ROWS).tobytes() + sums.tobytes())
    if events.returns is not None:
        digest.update(events.returns.write_csv().encode())
    return digest.hexdigest()[:16]


def append_digest(digests: list[str], digest: str | None) -> list[str]:
    """Return the most recent of ``digests``, followed by ``digest`` unless it is None."""
    return digests if digest is None else [*digests[1 - _MAX_DIGEST_COUNT :], digest]


def describe_update(
    batch: UpdateBatch, store: InteractionStore, returns: pl.DataFrame | None
) -> str:
    """Return the note on a batch that ``store`` has recorded, without a full stop."""
    user_count, item_count = store.shape
    note = _format_counts(
        len(batch.users),
        user_count - batch.old_user_count,
        item_count - batch.old_item_count,
        len(batch.returning_users),
        returns,
    )
    if batch.embedded_items and (count := int(np.sum(~batch.embedded_items[1].any(axis=1)))):
        note += f". No known attribute describes {pluralize(count, 'item')}"
    return note


def _format_counts(
    pair_count: int,
    new_user_count: int,
    new_item_count: int,
    matched_count: int,
    returns: pl.DataFrame | None,
) -> str:
    note = (
        f"Took in {pluralize(pair_count, 'pair')}, {pluralize(new_user_count, 'new user')} and "
        f"{pluralize(new_item_count, 'new item')}"
    )
    if returns is not None:
        total = pluralize(returns.height, "return")
        note += f". Subtracted {matched_count:,} of {total} from earlier events"
    return note


def extend_event_log(
    state: TrainingState, data: Interactions | None, metadata: FitMetadata
) -> tuple[Interactions, str]:
    """Return the events of a sequential model followed by ``data``, and the note on them."""
    if (log := state.event_log) is None:
        raise InputError("this model was saved without the order of its events: fit it on all")
    users, items = IdIndex(state.users), IdIndex(state.items)
    table = pl.DataFrame(
        {"user": log.users, "item": log.items, "value": log.values, "time": log.times}
    ).sort("time", maintain_order=True)
    has_values, returns, matched_count = (log.values != 1).any() or state.scale.explicit, None, 0
    if data is not None:
        events, returns = data.events, data.events.returns
        has_values |= events.values is not None
        if returns is not None:
            codes = {"user": users.find(returns["user"]), "item": items.find(returns["item"])}
            table, matched_count = _subtract_returns(table, returns.with_columns(**codes))
        times = events.times if log.has_times else log.times.max() + 1 + np.arange(len(events))
        columns = {
            "user": users.extend(data.users).astype(np.uint32)[events.user_codes],
            "item": items.extend(data.items).astype(np.uint32)[events.item_codes],
            "value": np.ones(len(events)) if events.values is None else events.values,
            # Events without times come after all that the model holds.
            "time": np.full(len(events), log.times.max()) if times is None else times,
        }
        table = pl.concat([table, pl.DataFrame(columns)])
    if table.is_empty():
        raise InputError("the returns cancel every event that the model holds. Fit it again")
    merged = Events(
        metadata.input_info["origin"],
        users.ids.rechunk(),
        items.ids.rechunk(),
        table["user"].to_numpy(),
        table["item"].to_numpy(),
        table["value"].to_numpy() if has_values else None,
        table["time"].to_numpy() if log.has_times else None,
    ).select(np.ones(table.height, np.bool_))
    note = _format_counts(
        0 if data is None else data.n_pairs,
        len(users.ids) - len(state.users),
        len(items.ids) - len(state.items),
        matched_count,
        returns,
    )
    return state.assemble_interactions(merged, metadata.input_info, metadata.repeats), note


def _subtract_returns(table: pl.DataFrame, returns: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Subtract each return from its pair's latest events. Also count the returns that match."""
    pair, value = ["user", "item"], pl.col("value")
    returns = returns.with_columns(pl.col(pair).cast(pl.UInt32, strict=False))
    returned = returns.group_by(pair).agg(returned=value.sum())
    remaining = value.cum_sum(reverse=True).over(pair) - pl.col("returned").fill_null(0)
    kept = (
        table.join(returned, pair, "left", maintain_order="left")
        .with_columns(remaining=remaining)
        .filter(pl.col("remaining") > 1e-9 * value)
        .select(*pair, pl.min_horizontal(value, "remaining"), "time")
    )
    return kept, returns.join(table, pair, "semi").height
