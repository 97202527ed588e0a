"""The sections that describe interactions: the input, users, items, and time."""

from collections.abc import Mapping
from functools import cache, partial

import numpy as np
import polars as pl

from linkmine.data.interactions import Interactions
from linkmine.io.table.times import are_dates, format_time
from linkmine.recommend import overview
from linkmine.report.components import (
    CommandFormatter,
    Leaderboard,
    Section,
    Table,
    compute_sections,
)
from linkmine.results.display import format_cell
from linkmine.results.plots import plot_ccdf, plot_time_series
from linkmine.results.result import Result
from linkmine.runtime.messages import pluralize

_TOP_COUNT = 10
_MIN_RATINGS = 5


def build_sections(data: Interactions, cli: CommandFormatter) -> list[Section]:
    """Describe the data, without fitting anything."""
    get_users = cache(partial(overview.users, data))
    get_items = cache(partial(overview.items, data))
    format_describe = partial(cli.format, "describe", "--show")
    return [
        *compute_sections(
            "What was read", lambda: _build_input_section(data, get_users(), get_items(), cli)
        ),
        *compute_sections(
            "Users", lambda: _build_user_section(data, get_users(), format_describe("users"))
        ),
        *compute_sections(
            "Items", lambda: _build_item_section(data, get_items(), format_describe("items"))
        ),
        *compute_sections("Over time", _build_time_sections, data, format_describe("periods")),
    ]


def _get_noun(data: Interactions) -> str:
    return "rating" if data.explicit else "interaction"


def _build_input_section(
    data: Interactions, users: Result, items: Result, cli: CommandFormatter
) -> Section:
    per_user, per_item = users["items"].to_numpy(), items["users"].to_numpy()
    density, noun = 100 * data.n_pairs / (data.n_users * data.n_items), _get_noun(data)
    record_count = len(data.events)
    facts = {
        "users": f"{data.n_users:,}",
        "items": f"{data.n_items:,}",
        "records": f"{record_count:,}",
        f"{noun}s": f"{data.n_pairs:,}",
        "of all pairs": f"{density:.3g}%",
        "repeats merged": f"{data.info['repeats_merged']:,}",
    }
    if data.explicit:
        facts["mean rating"] = f"{data.by_user.values().mean():.3g}"
    finding = (
        f"There are {data}, which fill {density:.3g}% of all pairs. The median user has "
        f"{np.median(per_user):,g} and the median item {np.median(per_item):,g}."
    )
    if record_count > data.n_pairs:
        finding += f" They come from {pluralize(record_count, 'record')}."
    figure = plot_ccdf(
        {"users": per_user, "items": per_item}, f"{noun}s", "share with at least this many"
    )
    command = "\n".join(cli.format("describe", "--show", part) for part in ("users", "items"))
    notes = [" ".join(data.info["notes"])]
    table = _list_event_counts(data.info.get("event_counts") or {})
    return Section("What was read", [finding], facts, notes, figure, table=table, command=command)


def _list_event_counts(event_counts: Mapping[object, int]) -> Table | None:
    sorted_counts = sorted(event_counts.items(), key=lambda item: -item[1])
    rows = [[format_cell(event_type), f"{row_count:,}"] for event_type, row_count in sorted_counts]
    return Table(["event type", "rows"], rows, text_column_count=1) if rows else None


def _build_user_section(data: Interactions, users: Result, command: str) -> Section:
    noun, decile_size = _get_noun(data), max(data.n_users // 10, 1)
    fraction = users["items"].top_k(decile_size).sum() / data.n_pairs
    finding = (
        f"{fraction:.0%} of the {noun}s come from the {pluralize(decile_size, 'most active user')}."
    )
    boards = [_build_leaderboard("most active", f"The number of {noun}s.", users.table, "items")]
    if data.explicit:
        is_eligible = pl.col("items") >= _MIN_RATINGS
        constant_raters = users.table.filter(is_eligible, lowest=pl.col("highest"))
        description = (
            f"Users with {_MIN_RATINGS} or more ratings that are all equal, by their number."
        )
        boards.append(
            _build_leaderboard("always the same rating", description, constant_raters, "items")
        )
        if constant_raters.height:
            finding += (
                f" {pluralize(constant_raters.height, 'user')} gave everything the same rating."
            )
    return Section("Users", [finding], leaderboards=boards, command=command)


def _build_item_section(data: Interactions, items: Result, command: str) -> Section:
    title = "most rated" if data.explicit else "most popular"
    boards = [_build_leaderboard(title, "The number of users.", items.table, "users")]
    if data.explicit:
        eligible = items.table.filter(pl.col("users") >= _MIN_RATINGS)
        for column, measure in ("loved", "mean"), ("divisive", "standard deviation"):
            description = (
                f"The {measure} of its ratings, with {overview.PSEUDO_COUNT} average ones added, "
                f"where there are {_MIN_RATINGS} or more."
            )
            boards.append(_build_leaderboard(f"most {column}", description, eligible, column))
    leaders = [f"“{board.rows[0][0]}” the {board.title}" for board in boards if board.rows]
    finding = f"Of the items, {', '.join(leaders).replace('” the', '” is the', 1)}."
    return Section("Items", [finding], leaderboards=boards, command=command)


def _build_leaderboard(
    title: str, description: str, table: pl.DataFrame, column: str
) -> Leaderboard:
    best = Result(table.select(pl.first(), column), {}, [column]).top(_TOP_COUNT)
    rows = [(format_cell(name), score) for name, score in best.rows()]
    return Leaderboard(title, description, rows, "" if rows else "There are none.")


def _build_time_sections(data: Interactions, command: str) -> list[Section]:
    times, ratings = data.events.times, data.events.values if data.explicit else None
    if times is None or times.min() == times.max():
        return []
    periods = overview.periods(data).table
    label = "events" if ratings is None else "mean rating"
    first, last = format_time(times.min()), format_time(times.max())
    if are_dates(times.max()) and first[:7] != last[:7]:  # across months, omit the time of day
        first, last = first.partition(" ")[0], last.partition(" ")[0]
    finding = f"The {_get_noun(data)}s run from {first} to {last}."
    if ratings is not None:
        early, late = np.quantile(times, [0.25, 0.75])
        finding += (
            f" The first quarter of the ratings average {ratings[times <= early].mean():.3g}, "
            f"and the last {ratings[times >= late].mean():.3g}."
        )
    drawn = periods.drop_nulls()
    figure = plot_time_series(drawn["middle"].to_numpy(), drawn[:, -1].to_numpy(), label)
    paragraphs = [f"The {label} in each of {periods.height} equal periods."]
    return [Section("Over time", [finding], {}, paragraphs, figure, command=command)]
