"""Run jobs beside their peers, check that the answers agree, and print a Markdown table."""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    accuracy,
    generators,
    influence,
    learning,
    loading,
    mining,
    network,
    online,
    production,
    ranking,
    recommenders,
    serving,
    startup,
)
from benchmarks.protocol import Case, Job

SUITES = {
    name: module
    for module in (
        loading,
        ranking,
        network,
        generators,
        mining,
        recommenders,
        influence,
        learning,
    )
    for name in module.JOBS
}
STANDALONE_SUITES = {
    "accuracy": accuracy,
    "online": online,
    "production": production,
    "serving": serving,
}
# Where these are set, they hold NumPy to old instructions and would slow BLAS-bound peers.
ENVIRONMENT = {
    k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
} | {"TQDM_DISABLE": "1"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benchmarks", description=__doc__)
    jobs = [*SUITES, "startup", *STANDALONE_SUITES]
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"{', '.join(jobs)}; default: all")
    parser.add_argument("--data", type=Path, help="real data directory; see docs/benchmarks.md")
    parser.add_argument("--scale", type=float, default=1, help="the size of generated inputs")
    parser.add_argument("--only", default="", help="run only inputs whose name contains this")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one contender")
    parser.add_argument("--no-peers", action="store_true", help="run only linkmine")
    parser.add_argument(
        "--python",
        action="append",
        default=[],
        metavar="PEER=PATH",
        help="another interpreter for a peer that pip cannot install, such as graph-tool",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(jobs):
        parser.error(f"unknown job: {', '.join(unknown)}")
    arguments.jobs = arguments.jobs or jobs
    arguments.python = dict(pair.split("=", 1) for pair in arguments.python)
    return arguments


def run_worker(job: str, contender: str, case_file: Path, python: str, timeout: float) -> dict:
    command = [python, "-m", "benchmarks.worker", SUITES[job].__name__, job, contender, case_file]
    root = Path(__file__).parents[1]
    try:
        output = subprocess.check_output(command, cwd=root, env=ENVIRONMENT, timeout=timeout)
    except subprocess.TimeoutExpired:
        return {"problem": f"not done after {timeout:g} s"}
    except subprocess.CalledProcessError:
        return {"problem": "FAILED"}
    return json.loads(output.splitlines()[-1])


def format_comparison(
    job: Job, case: Case, contender: str, peer_result: dict, linkmine_result: dict
) -> str:
    if peer_result["error"] > job.tolerance and not job.is_accuracy_metric:
        return "WRONG ANSWER"
    if contender.startswith("linkmine") or "seconds" not in linkmine_result:
        return ""
    ratio = peer_result["seconds"] / linkmine_result["seconds"]
    target = job.contenders[contender].target
    if target is None:
        target = job.targets_by_input.get(case.name.split()[0], job.target)
    remarks = [f"misses {target:g}x"] * (ratio < target)
    if abs(peer_result["error"]) > job.tolerance:
        remarks.append("less accurate" if peer_result["error"] > 0 else "MORE ACCURATE")
    return f"{ratio:.1f}x" + (f" ({', '.join(remarks)})" if remarks else "")


def compare_contenders(name: str, case: Case, scratch: Path, arguments: argparse.Namespace) -> bool:
    """Print a row for each contender. Return whether linkmine's answer was correct."""
    job, case_file = SUITES[name].JOBS[name], scratch / "case.pickle"
    case_file.write_bytes(pickle.dumps(case))
    results = {}
    for contender in ["linkmine"] if arguments.no_peers else job.contenders:
        python = arguments.python.get(contender, sys.executable)
        result = results[contender] = run_worker(
            name, contender, case_file, python, arguments.timeout
        )
        if "seconds" in result:
            cells = f"{1000 * result['seconds']:,.2f} | {result['peak'] / 1e6:,.0f} | "
            ratio = format_comparison(job, case, contender, result, results["linkmine"])
            cells += f"{result['formatted_error']} | {ratio}"
        else:
            cells = f"| | | {result['problem']}"
        print(f"| {name} | {case.name} | {contender} | {cells} |", flush=True)
    return results["linkmine"].get("error", float("inf")) <= job.tolerance


def main() -> None:
    arguments, is_correct = parse_arguments(), True
    data = arguments.data and arguments.data.resolve()
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        if compared := [name for name in arguments.jobs if name in SUITES]:
            print("| job | input | library | ms | peak MB | error or accuracy | ratio |")
            print("|---|---|---|--:|--:|--:|---|")
        for name in compared:
            job = SUITES[name].JOBS[name]
            for case_name, prepare_case in job.cases(data, scratch, arguments.scale):
                if arguments.only in case_name:
                    case = Case(case_name, *prepare_case())
                    is_correct &= compare_contenders(name, case, scratch, arguments)
        if "startup" in arguments.jobs:
            startup.run(scratch, arguments.scale)
    for name, module in STANDALONE_SUITES.items():
        if name in arguments.jobs and data is not None:
            module.run(data, arguments.scale)
    sys.exit(0 if is_correct else "linkmine gave a wrong answer")


if __name__ == "__main__":
    main()
