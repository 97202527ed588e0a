"""Accuracy and cost of `auto` with a budget of 120 s, on the field's published splits.

Run one task in each process, so that the peak memory is its own.
"""

import argparse
import gzip
import resource
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import polars as pl

import linkmine as lm
from linkmine.recommend.metrics import ndcg

BUDGET_SECONDS = 120
RETAIL_CUTOFF = datetime(2011, 11, 10, tzinfo=UTC).timestamp()


def read_lines(path):
    """Read a user and their items from each line, in order."""
    with gzip.open(path, "rt") as lines:
        rows = [(int(user), int(i)) for user, *items in map(str.split, lines) for i in items]
    return pl.DataFrame(rows, ["user", "item"], orient="row")


def load_task(data_directory, task):
    """Return the training data, the test pairs, the objective and the length of the lists."""
    name, _, variant = task.partition("-")
    if name == "retail":
        data = lm.read_interactions(data_directory / "exports/online-retail.csv.gz")
        train = data.select(data.events.times < RETAIL_CUTOFF)
        test = data.select(data.events.times >= RETAIL_CUTOFF).to_polars()
        test = test.filter(pl.col("user").is_in(train.users.implode()))
        if variant == "all":
            return train, test, "next-basket", 10
        return train, test.join(train.to_polars(), ["user", "item"], "anti"), "next-period", 10
    if name in ("gowalla", "yelp2018"):
        directory = data_directory / "ratings" / name
        parts = [read_lines(p) for p in sorted(directory.glob("*.gz")) if "test" not in p.name]
        train = lm.Interactions.from_table(pl.concat(parts))
        return train, read_lines(directory / "test.txt.gz"), "next-period", 20
    table = read_lines(data_directory / f"sequences/{name}.txt.gz")
    age = pl.int_range(pl.len()).reverse().over("user")
    train = lm.Interactions.from_table(table.filter(age > (variant == "published")))
    objective = "next-period" if variant == "plain" else "next-item"
    return train, table.filter(age <= (variant == "published")), objective, 10


def measure_ndcg(model, test, k, has_validation_item):
    """Average over the test users. A validation item is history, and is not trained on."""
    groups = test.group_by("user", maintain_order=True).agg("item")
    if has_validation_item:
        return np.mean(
            [
                ndcg(model.recommend(user, k, history=items[:1])["item"].to_list(), items[1:], k)
                for user, items in groups.rows()
            ]
        )
    lists = model.recommend(groups["user"], k)["item"].reshape((-1, k)).to_list()
    return np.mean([ndcg(*pair, k) for pair in zip(lists, groups["item"].to_list(), strict=True)])


def time_query(model):
    """Return the median milliseconds of one user's top 10."""
    durations = []
    for user in model.users.sample(500, seed=0):
        start = perf_counter()
        model.recommend(user)
        durations.append(perf_counter() - start)
    return 1000 * median(durations)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    tasks = "Beauty Beauty-published Beauty-plain LastFM gowalla yelp2018 retail-new retail-all"
    parser.add_argument("task", choices=tasks.split())
    parser.add_argument("--data", type=Path, required=True, help="see docs/benchmarks.md")
    parser.add_argument("--save", type=Path, help="where to write the model")
    arguments = parser.parse_args()
    train, test, objective, k = load_task(arguments.data, arguments.task)
    start = perf_counter()
    model = lm.recommend.auto(train, BUDGET_SECONDS, objective=objective)
    seconds = perf_counter() - start
    value = measure_ndcg(model, test, k, arguments.task.endswith("published"))
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"| {arguments.task} | {model.label} | nDCG@{k} {value:.4f} | {seconds:.0f} s "
        f"| {gigabytes:.1f} GB | {time_query(model):.2f} ms |"
    )
    print(*model.info["notes"], *model.info["trials"], sep="\n")
    if arguments.save:
        model.save(arguments.save)


if __name__ == "__main__":
    main()
