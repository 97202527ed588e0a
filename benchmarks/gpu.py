"""The GPU engine: ``python -m benchmarks.gpu pagerank|als|search SIZE``. It checks each answer."""

import sys
from functools import partial

import cupy
import numba
import numpy as np
import polars as pl
from cupyx.scipy.sparse import csr_matrix

import linkmine as lm
from benchmarks.production import generate_timed_events
from benchmarks.scaling import (
    ALS_HYPERPARAMETERS,
    compare_als,
    compare_pagerank,
    fit_linkmine,
    time_call,
)
from linkmine.runtime.parallel import run_chunks, split_evenly
from linkmine.runtime.random import random_float64
from linkmine.sparse.csr import CSRMatrix

DAMPING, KEY = 0.85, np.uint64(7)
MAX_NODES_FOR_PEERS = 2 * 10**8  # cuSPARSE takes 32-bit offsets, and the CPU takes minutes


@numba.njit(nogil=True)
def draw_degrees(start, stop, degrees):
    """Follow a power law of exponent 2.4 and mean 7."""
    for node in range(start, stop):
        degrees[node] = min(2.15 * (1 - random_float64(KEY, node)) ** (-1 / 1.4), len(degrees) / 99)


@numba.njit(nogil=True)
def draw_sources(start, stop, indptr, sources):
    """Take half of a page's sources from the 2,000 nearest, and half from anywhere."""
    n_nodes = len(indptr) - 1
    for node in range(start, stop):
        row = sources[indptr[node] : indptr[node + 1]]
        for position in range(len(row)):
            draw = random_float64(KEY, n_nodes + indptr[node] + position)
            is_near = draw < 0.5 and len(row) < 500
            source = node + draw * 4000 - 1000 if is_near else draw % 0.5 * 2 * n_nodes
            row[position] = int(source) % (n_nodes - len(row))
        if len(row) > 16:
            row.sort()
        for position in range(1, len(row)):  # an insertion sort, which allocates nothing
            while position and row[position] < row[position - 1]:
                row[position], row[position - 1] = row[position - 1], row[position]
                position -= 1
        for position in range(1, len(row)):
            row[position] = max(row[position], row[position - 1] + 1)


@numba.njit(nogil=True)
def find_marked(start, stop, sources, marks):
    """List the sources whose remainder is marked."""
    return np.array(
        [source for source in sources[start:stop] if marks[source % np.uint32(len(marks))]]
    )


def generate_web_graph(n_nodes):
    """Draw each node's in-edges directly, since a list of 7e9 edges would take 100 GB more."""
    indptr, chunks = np.zeros(n_nodes + 1, np.int64), split_evenly(n_nodes)
    run_chunks(draw_degrees, chunks, indptr[1:], threads=None)
    sources = np.empty(np.cumsum(indptr, out=indptr)[-1], np.uint32)
    run_chunks(draw_sources, chunks, indptr, sources, threads=None)
    adjacency, ids = CSRMatrix(indptr, sources, None, n_nodes), pl.int_range(n_nodes, eager=True)
    return lm.Graph(ids, adjacency, directed=True, info=lm.generate.copying(10, 1).info)


def compute_sampled_residual(adjacency, scores):
    """Return the mean PageRank residual of 300 nodes, relative to the mean score."""
    rows = adjacency.take(nodes := np.random.default_rng(0).integers(adjacency.n_rows, size=300))
    marks = np.zeros(1 << 20, np.bool_)
    marks[rows.indices % len(marks)] = True
    marked_sources = run_chunks(
        find_marked, split_evenly(adjacency.n_entries), adjacency.indices, marks, threads=None
    )
    sources, out_degrees = np.unique(np.concatenate(marked_sources), return_counts=True)
    propagated = rows.row_sums(
        scores[rows.indices] / out_degrees[sources.searchsorted(rows.indices)]
    )
    teleport = scores[nodes] - DAMPING * propagated  # which is the same for all
    return np.abs(teleport - np.median(teleport)).mean() * adjacency.n_rows


def prepare_cusparse_pagerank(adjacency):
    """Return a power iteration to the same error bound, with its matrix already on the GPU."""
    n, out_degrees = adjacency.n_rows, adjacency.column_sums
    arrays = (
        DAMPING / out_degrees[adjacency.indices],
        adjacency.indices.view("i4"),
        adjacency.indptr.astype("i4"),
    )
    matrix = csr_matrix(tuple(map(cupy.asarray, arrays)), (n, n))

    def run():
        scores, change = cupy.full(n, 1 / n), 1.0
        while change * DAMPING / (1 - DAMPING) > 1e-6:
            next_scores = matrix @ scores
            next_scores += (1 - next_scores.sum()) / n
            scores, change = next_scores, float(cupy.abs(next_scores - scores).sum())
        return scores

    return run


def benchmark_pagerank(n_nodes):
    """Time the first run, which uploads the matrix, and a later one, beside the peers."""
    lm.rank.pagerank(generate_web_graph(10_000), engine="gpu")
    graph = generate_web_graph(n_nodes)
    first, _ = time_call(partial(lm.rank.pagerank, graph, engine="gpu"))
    print(f"{graph}, at most {graph.incoming.degrees().max():,} into one. First run: {first:.2f} s")
    has_peers = n_nodes <= MAX_NODES_FOR_PEERS
    scores = compare_pagerank(graph, ["gpu", *["disk"] * has_peers])
    if has_peers:
        (run := prepare_cusparse_pagerank(graph.incoming))().get()
        solve_seconds, device_scores = time_call(run)
        transfer_seconds, actual = time_call(device_scores.get)
        distance = np.abs(actual - scores).sum()
        print(f"| cuSPARSE | {solve_seconds + transfer_seconds:.2f} | | {distance:.0e} |")
        print(f"Of cuSPARSE's time, {transfer_seconds:.2f} s fetch the scores.")
    error = compute_sampled_residual(graph.incoming, scores)
    print(f"Sampled equations hold to {error:.0e}.")
    assert error < 1e-6


def benchmark_als(n_events):
    """Time a whole fit, with its preparation and transfers, beside two cores."""
    contenders = {"2 cores": {"engine": "memory", "threads": 2}, "gpu": {"engine": "gpu"}}
    fits = {
        f"{name}, {factors} factors": partial(fit_linkmine, **options, factors=factors)
        for factors in (64, 128)
        for name, options in contenders.items()
    }
    compare_als(n_events, fits)


def benchmark_search(n_rows):
    """Time every user's top 10, and exact neighbours in 64 dimensions, beside two cores."""
    model = lm.recommend.ALS(**ALS_HYPERPARAMETERS).fit(
        generate_timed_events(30 * n_rows), engine="gpu"
    )
    points = np.random.default_rng(0).standard_normal((n_rows, 64), np.float32)
    jobs = {
        f"top 10 of {len(model.items):,} for {len(model.users):,}": model.recommend,
        f"10 neighbours of {n_rows:,}": partial(lm.learn.neighbours, points, exact=True),
    }
    print("| job | 2 cores | gpu | equal entries |\n|---|--:|--:|--:|")
    for name, job in jobs.items():
        runs = partial(job, threads=2), partial(job, engine="gpu")
        (cpu_seconds, exact), (gpu_seconds, actual) = (
            [time_call(run), time_call(run)][1] for run in runs
        )
        equal = (exact.table[:, 2] == actual.table[:, 2]).mean()
        print(f"| {name} | {cpu_seconds:.2f} | {gpu_seconds:.2f} | {equal:.2%} |", flush=True)
        assert equal > 0.999


if __name__ == "__main__":
    globals()[f"benchmark_{sys.argv[1]}"](int(float(sys.argv[2])))
