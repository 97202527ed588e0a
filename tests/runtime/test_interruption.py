"""Ctrl-C at any moment raises ``KeyboardInterrupt``, and a fork never causes a hang."""

import os
import signal
import sys

import pytest

from linkmine.runtime.signals import TerminationHandler
from tests.helpers import run_python

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and fork")

INTERRUPT = """
import random, signal, sys, time, traceback

discarded = []
sys.unraisablehook = lambda report: discarded.append(report.exc_type)
signal.signal(signal.SIGALRM, signal.default_int_handler)
random.seed(0)

def interrupt(job, duration):
    discarded.clear()
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-5 + random.random() * duration)
        job()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return True
    except Exception as error:
        # Polars's native code discards a KeyboardInterrupt that is raised while it reads the name
        # of a type, and raises an error of its own. Nothing else may replace one.
        origin = traceback.extract_tb(error.__traceback__)[-1].filename
        if KeyboardInterrupt not in discarded or "/polars/" not in origin:
            raise
    return False
"""

INTERRUPT_JOBS = """
import numpy as np
import linkmine as lm
from linkmine import generate, influence, learn, network, rank, recommend, rules

graph = lm.read_graph(generate.demo.follows(20_000))
path = lm.Graph.from_edges(np.column_stack([np.arange(1500), np.arange(1, 1501)]), directed=False)
baskets = lm.read_baskets(generate.demo.orders(20_000))
log = lm.read_interactions(generate.demo.ratings(20_000))
vectors = lm.read_vectors(generate.demo.vectors(1500))
similar = learn.knn_graph(vectors)
jobs = {{
    "rank": [
        lambda: rank.pagerank(graph),
        lambda: rank.closeness(path),
        lambda: rank.betweenness(graph),
    ],
    "network": [
        lambda: network.summary(path),
        lambda: network.distances(path),
        lambda: network.communities(graph),
        lambda: network.links(graph),
    ],
    "mining": [
        lambda: influence.seeds(graph, 5),
        lambda: rules.top(baskets),
        lambda: rules.itemsets(baskets, 2, max_length=3),
    ],
    "learning": [
        lambda: recommend.ALS(iterations=3).fit(log).recommend(),
        lambda: recommend.ItemKNN().fit(log).recommend(),
        lambda: learn.label(similar, vectors.labels),
        lambda: learn.neighbours(vectors),
    ],
}}[{group!r}]
interruption_count = 0
for job in jobs:
    job()
    start, expected = time.monotonic(), job().table
    duration = time.monotonic() - start
    interruption_count += sum(interrupt(job, duration) for _ in range(15))
    assert job().table.equals(expected)
print(interruption_count)
"""


@pytest.mark.parametrize("group", ["rank", "network", "mining", "learning"])
def test_jobs_raise_keyboard_interrupt_and_then_return_the_same_result(group):
    assert int(run_python(INTERRUPT + INTERRUPT_JOBS.format(group=group))) > 0


def test_an_interruption_that_leaks_the_blas_lock_does_not_block_later_calls():
    code = """
from threadpoolctl import OpenBLASController, ThreadpoolController
from linkmine.linalg.gemm import limit_blas_threads

lock = OpenBLASController._SHARED_STATE.lock

def leak_lock(*_, **__):
    lock.acquire()
    raise KeyboardInterrupt

ThreadpoolController.limit = leak_lock
try:
    with limit_blas_threads():
        pass
except KeyboardInterrupt:
    print(lock.locked())
"""
    assert run_python(code) == "False"


def test_every_public_job_can_be_interrupted(tmp_path):
    code = f"""
import os
from benchmarks.public_api import FUNCTIONS, Inputs

os.chdir({os.fspath(tmp_path)!r})
inputs, interruption_count = Inputs(5000), 0
for job in FUNCTIONS.values():
    start = time.monotonic()
    job(inputs)
    duration = min(time.monotonic() - start, 0.5)
    interruption_count += sum(interrupt(lambda: job(inputs), duration / n) for n in (1, 10))
print(interruption_count / len(FUNCTIONS))
"""
    assert float(run_python(INTERRUPT + code)) > 0.5


def test_a_command_exits_as_interrupted_if_a_library_replaces_the_exception():
    def replace_interruption():
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            raise TypeError from None

    with pytest.raises(KeyboardInterrupt), TerminationHandler().install():
        replace_interruption()


@pytest.mark.parametrize("constructor", ["", "Pair"])
def test_a_signal_during_a_kernel_that_returns_arrays(tmp_path, constructor):
    (tmp_path / "slow.py").write_text(f"""
from collections import namedtuple
import numpy as np
from linkmine.runtime.jit import kernel

Pair = namedtuple("Pair", "first second")

@kernel
def compute(count):
    total = 0.0
    for index in range(count):
        total = np.sin(total + index)
    return {constructor}(np.full(1, total), np.zeros(1))
""")
    code = """
import signal, slow
slow.compute(1)
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    first, second = slow.compute(5_000_000)
    signal.pause()
except KeyboardInterrupt:
    print("interrupted")
"""
    for _ in "compiled", "cached":
        assert run_python(code, PYTHONPATH=str(tmp_path)) == "interrupted"


FORK = """
import os, signal, warnings
import linkmine as lm
warnings.simplefilter("ignore", DeprecationWarning)

def run_in_child(job):
    if not (pid := os.fork()):
        signal.alarm(300)
        try:
            job()
            print("worked", flush=True)
        except lm.LinkmineError as error:
            print("raised" * ("--preload" in str(error)), flush=True)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0

run_in_child(lambda: lm.rank.pagerank(lm.read_graph("examples/les-miserables.csv")).top())
result = lm.rank.pagerank(lm.read_graph("examples/les-miserables.csv"))
model = lm.recommend.Popularity().fit(lm.read_interactions("examples/southern-women.csv"))
baskets = lm.Baskets.from_lists([["a", "b"], ["a"]])
result.top()
run_in_child(lambda: lm.read_graph("examples/les-miserables.csv"))
run_in_child(result.top)
run_in_child(lambda: repr(result))
run_in_child(lambda: model.recommend("Flora Price"))
run_in_child(lambda: lm.rules.top(baskets))
run_in_child(lambda: sum(range(9)))
print(len(result.top()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere any import of Polars counts")
def test_a_forked_child_works_or_fails_immediately(working_directory):
    output = run_python(f"import os; os.chdir({os.fspath(working_directory)!r})\n{FORK}")
    assert output.split() == ["worked", *["raised"] * 5, "worked", "10"]


def test_thousands_of_interruptions_leave_the_pool_usable():
    code = """
import random, signal
from linkmine.runtime.parallel import parallel_map, run_with_polling
signal.signal(signal.SIGALRM, signal.default_int_handler)
run_with_polling(lambda: parallel_map(abs, range(9), threads=9), int)
for _ in range(5000):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-6 + 2e-4 * random.random())
        run_with_polling(int, int), parallel_map(abs, [1, 2], threads=2)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        pass
print(run_with_polling(lambda: sum(parallel_map(abs, [-1, 2], threads=2)), int))
"""
    assert run_python(code) == "3"
