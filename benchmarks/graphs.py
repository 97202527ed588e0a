"""Graphs to benchmark on: real ones from the data directory, and generated ones."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

REAL_GRAPHS = {
    "wiki-Vote": ("graphs/wiki-Vote.txt.gz", True),
    "wikispeedia": ("graphs/wikispeedia-links.tsv.gz", True),
    "facebook": ("graphs/facebook_combined.txt.gz", False),
    "NetPHY": ("influence/netphy.txt.gz", False),
    "NDwww": ("graphs/NDwww.net.gz", True),
}

EdgeFactory = Callable[[], tuple[np.ndarray, np.ndarray]]


def all_graphs(data: Path | None, scale: float) -> Iterator[tuple[str, EdgeFactory]]:
    """Yield names, each with a function that returns sources and targets, numbered from 0."""
    for name, (file, directed) in REAL_GRAPHS.items():
        if data is not None and (data / file).exists():
            yield name, partial(_read_edges, data / file, directed)
    n_edges = int(16e6 * scale)
    yield f"R-MAT {n_edges / 1e6:g}M", partial(generate_rmat, n_edges)
    yield f"sites {n_edges / 2e6:g}M", partial(generate_sites, n_edges // 2)


def _read_edges(path: Path, directed: bool) -> tuple[np.ndarray, np.ndarray]:
    import linkmine as lm

    return lm.read_graph(path, directed).to_scipy().tocoo().coords


@cache
def generate_rmat(n_edges: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw Graph500's skewed graph: about 16 edges per node, ids shuffled, so no locality."""
    rng, levels = np.random.default_rng(0), max(round(np.log2(n_edges / 16)), 1)
    sources, targets = np.zeros((2, n_edges), np.int32)
    for _ in range(levels):
        quadrant = rng.random(n_edges, np.float32)
        sources = 2 * sources + (quadrant >= 0.76)
        targets = 2 * targets + ((quadrant >= 0.57) & (quadrant < 0.76) | (quadrant >= 0.95))
    is_used = np.zeros(1 << levels, bool)
    is_used[sources] = is_used[targets] = True
    new_ids = np.zeros(1 << levels, np.int32)
    new_ids[is_used] = rng.permutation(is_used.sum())
    return new_ids[sources], new_ids[targets]


@cache
def generate_sites(n_edges: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw a slowly mixing web graph: 7 links per page, 95% within its site of 200 pages."""
    rng, n_pages = np.random.default_rng(0), max(n_edges // 1400, 1) * 200
    sources = np.sort(rng.integers(0, n_pages, n_edges, np.int32))
    local_targets = sources // 200 * 200 + (200 * rng.random(n_edges) ** 2).astype(np.int32)
    global_targets = (n_pages * rng.random(n_edges) ** 4).astype(np.int32)
    return sources, np.where(rng.random(n_edges) < 0.95, local_targets, global_targets)


def write_edge_list(build_edges: EdgeFactory, path: Path, *, text_ids: bool) -> Path:
    import polars as pl

    table = pl.DataFrame(dict(zip("ab", build_edges(), strict=True)))
    if text_ids:
        table = table.select(pl.format("user_{}", name).alias(name) for name in "ab")
    table.write_csv(path, separator="\t", include_header=False)
    return path
