"""Time one contender on one case, in a separate process to isolate its peak memory."""

import json
import pickle
import re
import resource
import statistics
import sys
import warnings
from contextlib import redirect_stdout
from importlib import import_module
from io import StringIO
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks.protocol import Case, Job, Trial

_MIN_RUNS, _MAX_RUNS = 3, 200
_MIN_SECONDS, _MAX_SECONDS = 1.0, 5.0


def measure_contender(job: Job, name: str, case: Case) -> dict[str, object]:
    """Time warm runs of the first setting that meets the tolerance, or else the most accurate."""
    contender = job.contenders[name]
    best = None
    for setting in contender.settings:
        try:
            trial = contender.prepare(case, setting)
        except ImportError:
            return {"problem": "not installed"}
        outcome = trial.run()
        peak = get_peak_bytes()
        answer = np.asarray(trial.extract_answer(outcome))
        error = job.error(answer, case.reference)
        del outcome
        if best is None or error < best[0]:
            best = error, answer, trial
        if error <= job.tolerance:
            break
    error, answer, trial = best
    formatted_error = f"{answer:.4f}" if job.is_accuracy_metric else f"{error:.0e}"
    return {
        "seconds": measure_median_seconds(trial),
        "peak": peak,
        "error": error,
        "formatted_error": formatted_error,
    }


def measure_median_seconds(trial: Trial) -> float:
    times: list[float] = []
    while len(times) < _MIN_RUNS or (sum(times) < _MIN_SECONDS and len(times) < _MAX_RUNS):
        start = perf_counter()
        outcome = trial.run()
        times.append(perf_counter() - start)
        del outcome
        if sum(times) > _MAX_SECONDS:
            break
    return statistics.median(times)


def get_peak_bytes() -> int:
    """Return this process's peak resident memory."""
    if sys.platform == "linux":  # where getrusage would include the parent's
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the answers are checked anyway
    module, job_name, contender_name, case_file = sys.argv[1:]
    job = import_module(module).JOBS[job_name]
    with redirect_stdout(StringIO()):  # some peers print their progress there
        metrics = measure_contender(job, contender_name, pickle.loads(Path(case_file).read_bytes()))
    print(json.dumps(metrics))
