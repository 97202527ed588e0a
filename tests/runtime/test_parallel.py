import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkmine import InputError
from linkmine.runtime.parallel import (
    parallel_map,
    read_ahead,
    run_interruptible,
    split_by_entries,
    split_evenly,
)
from tests.helpers import run_python


def list_covered_indices(chunks):
    return [i for start, stop in chunks for i in range(start, stop)]


@given(st.lists(st.integers(0, 3_000_000), max_size=30))
def test_chunks_cover_every_row_once(lengths):
    indptr = np.cumsum([0, *lengths])
    assert list_covered_indices(split_by_entries(indptr)) == list(range(len(lengths)))
    assert list_covered_indices(split_evenly(len(lengths), cost=1_000_000)) == list(
        range(len(lengths))
    )


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_results_keep_their_order(threads):
    assert parallel_map(lambda x: x * x, range(100), threads=threads) == [x * x for x in range(100)]
    assert list(read_ahead(iter(range(50)), threads=threads)) == list(range(50))


def test_ctrl_c_does_not_wait_for_a_long_task():
    release, ended = threading.Event(), threading.Event()

    def task():
        signal.raise_signal(signal.SIGINT)
        release.wait(30)
        ended.set()

    with pytest.raises(KeyboardInterrupt):
        run_interruptible(task, n_entries=10**7)
    assert not ended.is_set()
    release.set()
    assert ended.wait(30)
    assert run_interruptible(pow, 2, 5, n_entries=10**7) == 32


def test_threads_run_concurrently():
    barrier = threading.Barrier(3, timeout=30)
    assert sorted(parallel_map(lambda _: barrier.wait(), range(3), threads=3)) == [0, 1, 2]


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failure_stops_the_remaining_work(failure):
    completed = []

    def task(item):
        if item == 3:
            raise failure
        completed.append(threading.Event().wait(0.001))

    with pytest.raises(failure):
        parallel_map(task, range(10_000), threads=3)
    assert len(completed) < 5_000


def test_concurrent_and_nested_callers_share_the_pool():
    def sum_nested(n):
        return sum(
            parallel_map(lambda i: sum(parallel_map(abs, range(i), threads=3)), range(n), threads=3)
        )

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(sum_nested, [20] * 8)) == [1140] * 8


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_pool_works_after_a_fork():
    code = """
import os, threading
from linkmine.runtime.parallel import parallel_map
def wait_at_barrier():
    barrier = threading.Barrier(2, timeout=20)
    return sum(parallel_map(lambda _: barrier.wait(), range(2), threads=2))
wait_at_barrier()
if os.fork() == 0:
    os._exit(10 + wait_at_barrier())
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python(code) == "11"


@pytest.mark.parametrize("threads", [0, -1, 1.5, 10_000])
def test_invalid_thread_counts_raise(threads):
    with pytest.raises(InputError, match="threads must be"):
        parallel_map(abs, [1, 2], threads=threads)
