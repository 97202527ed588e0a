"""Matplotlib figures. They bypass pyplot, so they need no display and are garbage-collected."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.typing import NDArray

from linkmine.io.atomic_write import FIGURE_SUFFIXES, check_destination, open_atomic
from linkmine.io.source import PathLike, get_suffix
from linkmine.results.display import format_cell
from linkmine.runtime.arrays import Int64Array

_COLOURS = ("#1f6fb2", "#d9730d", "#2e8b57", "#8e5ea2", "#7a828a")
_MAX_DRAWN_EDGES = 1500


class _Figure(Figure):
    def _repr_svg_(self) -> str:  # notebooks display only pyplot figures automatically
        return render_svg(self)


def _create_axes(height: float, **margins: float) -> tuple[Figure, Axes]:
    """Create a figure ``height`` inches high. Without ``margins``, its layout is constrained."""
    figure = _Figure(figsize=(7, height), layout=None if margins else "constrained")
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    if margins:
        figure.subplots_adjust(**{"left": 0.13, "right": 0.97, "top": 0.97} | margins)
    return figure, axes


def plot_bars(rows: pl.DataFrame, value: str, title: str) -> Figure:
    """Draw one bar per row, labelled by the first column or, for rules and lists, by both sides."""
    figure, axes = _create_axes(1.2 + 0.25 * rows.height)
    label_columns = rows[:, 0:3:2] if "rank" in rows else rows[:, :1]
    if "consequent" in rows:
        label_columns = rows.select("antecedent", "consequent")
    labels = [
        " → ".join(format_cell(name)[:40] for name in row) for row in label_columns.iter_rows()
    ]
    axes.barh(range(rows.height), rows[value].to_numpy(), color=_COLOURS[0])
    axes.set_yticks(range(rows.height), labels, parse_math=False)  # "$" in an id is literal
    axes.invert_yaxis()
    axes.set(xlabel=value, title=title)
    return figure


def plot_intervals(rows: pl.DataFrame, x_label: str) -> Figure:
    """Draw each row's ``value`` on a line from ``low`` to ``high``, named by the first column."""
    figure, axes = _create_axes(0.9 + 0.3 * rows.height)
    positions = range(rows.height)
    axes.hlines(positions, rows["low"].to_numpy(), rows["high"].to_numpy(), color=_COLOURS[0])
    axes.plot(rows["value"].to_numpy(), positions, "o", color=_COLOURS[0])
    axes.set_yticks(positions, [format_cell(name)[:40] for name in rows[:, 0]], parse_math=False)
    axes.set(xlabel=x_label, ylim=(rows.height - 0.5, -0.5))
    axes.grid(axis="x", color="#e6eaef")
    return figure


def plot_ccdf(series: Mapping[str, Int64Array], x_label: str, y_label: str) -> Figure:
    """Draw the complementary CDF of each series at its positive values, on log-log axes."""
    figure, axes = _create_axes(3.8, bottom=0.13)
    for (name, values), colour in zip(series.items(), _COLOURS, strict=False):
        distinct, counts = np.unique(values[values > 0], return_counts=True)
        fractions = np.cumsum(counts[::-1])[::-1] / len(values)
        marker = "." if len(distinct) < 100 else ""
        axes.plot(distinct, fractions, marker=marker, color=colour, label=name)
    axes.set(xscale="log", yscale="log", xlabel=x_label, ylabel=y_label)
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.yaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:.10g}%")
    axes.minorticks_off()
    axes.grid(color="#e6eaef")
    if len(series) > 1:
        axes.legend(loc="upper right", frameon=False)
    return figure


def plot_histogram(sizes: Int64Array, x_label: str, y_label: str) -> Figure:
    """Draw a histogram of the integers ``sizes``, up to their 99.5th percentile."""
    figure, axes = _create_axes(2.8, bottom=0.18)
    counts = np.bincount(sizes[sizes <= np.quantile(sizes, 0.995, method="higher")])
    axes.stairs(counts, np.arange(len(counts) + 1) - 0.5, fill=True, color=_COLOURS[0])
    axes.set(xlabel=x_label, ylabel=y_label)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True))
        axis.set_major_formatter("{x:,.0f}")
    return figure


def plot_time_series(times: NDArray[Any], values: NDArray[Any], y_label: str) -> Figure:
    """Draw a value over dates or plain numbers."""
    figure, axes = _create_axes(2.8, bottom=0.15)
    axes.plot(times, values, marker=".", color=_COLOURS[0])
    if times.dtype.kind == "M":
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    axes.set(ylabel=y_label)
    axes.grid(color="#e6eaef")
    return figure


def plot_labelled_points(
    points: NDArray[Any], names: Sequence[str], x_label: str, y_label: str
) -> Figure:
    """Draw ``points``, and label up to 40 of the first whose labels do not overlap."""
    figure, axes = _create_axes(5, left=0.08, bottom=0.1)
    axes.scatter(points[:, 0], points[:, 1], s=9, color=_COLOURS[0], alpha=0.45, linewidths=0)
    fractions = (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(1e-30)
    label_boxes: list[tuple[float, float, float]] = []
    style: dict[str, Any] = {"size": 8, "va": "center", "parse_math": False}
    for point, (x, y), name in zip(points, fractions, (name[:24] for name in names), strict=True):
        width = 0.012 * len(name) + 0.02
        left = x - width if x > 0.75 else x
        if len(label_boxes) < 40 and not any(
            abs(y - box_y) < 0.05 and box_left - width < left < box_left + box_width
            for box_left, box_y, box_width in label_boxes
        ):
            label_boxes.append((left, y, width))
            align = "right" if x > 0.75 else "left"
            text_offset = (-3 if x > 0.75 else 3, 0)
            axes.annotate(name, point, text_offset, textcoords="offset points", ha=align, **style)
    axes.set(xlabel=x_label, ylabel=y_label, xticks=[0], yticks=[0])
    axes.grid(color="#e6eaef")
    return figure


def plot_scatter(xs: pl.Series, ys: pl.Series, groups: pl.Series | None) -> Figure:
    """Draw points, with a colour for each of the ten largest groups and grey for the rest."""
    figure, axes = _create_axes(5, left=0.1, bottom=0.1)
    names = pl.repeat(None, len(xs), eager=True) if groups is None else groups
    sizes = names.drop_nulls().rename("name").to_frame().group_by("name", maintain_order=True).len()
    top_groups = sizes.sort("len", descending=True, maintain_order=True)["name"][:10].sort()
    style: dict[str, Any] = {"linestyle": "", "marker": "o", "markeredgewidth": 0, "alpha": 0.7}
    style["markersize"] = 5 if len(xs) < 500 else 3
    is_other = (
        ~names.is_in(top_groups.implode()).fill_null(False) if len(top_groups) else names.is_null()
    )
    colour = "#b4bcc5" if len(top_groups) else _COLOURS[0]
    axes.plot(xs.filter(is_other), ys.filter(is_other), color=colour, **style)
    handles = [
        axes.plot(xs.filter(names == name), ys.filter(names == name), **style)[0]
        for name in top_groups
    ]
    if handles:
        titles = [format_cell(name)[:14] for name in top_groups]
        style = {"frameon": False, "markerscale": 2, "handletextpad": 0}
        legend = axes.legend(handles, titles, loc="upper left", bbox_to_anchor=(1, 1), **style)
        figure.subplots_adjust(right=0.78)
        for text in legend.get_texts():
            text.set_parse_math(False)
    axes.set(xlabel=xs.name, ylabel=ys.name)
    return figure


def plot_lines(
    rows: pl.DataFrame, x_label: str, y_label: str, margins: pl.DataFrame | None = None
) -> Figure:
    """Draw each later column against the first, which holds integers, with optional error bars."""
    figure, axes = _create_axes(3.8, bottom=0.13)
    steps, *lines = rows.get_columns()
    marker = "." * (len(steps) <= 20)
    for index, (line, colour) in enumerate(zip(lines, _COLOURS, strict=False)):
        axes.plot(steps, line, marker=marker, color=colour, label=line.name, zorder=9 - index)
        if margins is not None:
            margin = margins[line.name]
            axes.vlines(steps, line - margin, line + margin, color=colour, linewidth=0.8)
    axes.set(xlabel=x_label, ylabel=y_label, ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.grid(color="#e6eaef")
    if len(lines) > 1:
        axes.legend(loc="upper left", frameon=False)
    return figure


def plot_groups(groups: NDArray[Any], edges: NDArray[Any], labels: Sequence[str]) -> Figure:
    """Draw each group as a disc of its points, first ones innermost, with the discs on a ring."""
    figure, axes = _create_axes(6, left=0, right=1, bottom=0, top=1)
    ranks = np.arange(len(groups)) - np.searchsorted(groups, groups)
    centres = np.exp(1j * (np.pi / 2 - 2 * np.pi * np.arange(len(labels)) / len(labels)))
    radius = min(0.8 * np.sin(np.pi / max(len(labels), 2)), 0.4)
    golden_angle = np.pi * (3 - np.sqrt(5))
    radii = radius * np.sqrt(ranks / (ranks.max() + 1))
    positions = centres[groups] + radii * np.exp(1j * golden_angle * ranks)
    endpoints = positions[np.unique(np.sort(edges), axis=0)]
    endpoints = endpoints[:: len(endpoints) // _MAX_DRAWN_EDGES + 1]
    lines = np.column_stack([endpoints, np.full(len(endpoints), np.nan + 1j * np.nan)]).ravel()
    axes.plot(lines.real, lines.imag, color="#9aa4af", linewidth=0.4, alpha=0.45, zorder=1)
    colours = [f"C{group}" for group in groups]
    axes.scatter(positions.real, positions.imag, s=12 + 50 / (1 + ranks), c=colours, linewidths=0)
    for centre, label in zip(centres, labels, strict=True):
        height = centre.imag + np.copysign(radius + 0.07, centre.imag + 1e-9)
        axes.text(centre.real, height, label, size=9, ha="center", va="center", parse_math=False)
    axes.set(aspect="equal", xlim=(-1.7, 1.7), ylim=(-1.55, 1.55))
    axes.set_axis_off()
    return figure


def write_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure in the format of the extension of ``path``, atomically."""
    check_destination(path, FIGURE_SUFFIXES)
    with open_atomic(path) as file:
        figure.savefig(file, format=get_suffix(path)[1:], dpi=150)


def render_svg(figure: Figure) -> str:
    """Render a figure as an ``<svg>`` element that is the same on every run."""
    buffer = io.StringIO()
    settings = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "linkmine"})
    with settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(buffer, format="svg", metadata=metadata)
    svg = buffer.getvalue()
    return svg[svg.index("<svg") :]
