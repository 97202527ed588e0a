"""Prequential (test-then-train) evaluation on a log in time order."""

from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from linkmine.data.interactions import Interactions, as_interactions
from linkmine.io.table.times import format_time
from linkmine.recommend.base import Model
from linkmine.recommend.evaluation.bootstrap import Bootstrap, MetricAccumulator
from linkmine.recommend.evaluation.evaluator import Evaluator
from linkmine.recommend.evaluation.splits import Split
from linkmine.recommend.models.als.model import ALS
from linkmine.results.result import Result
from linkmine.runtime.errors import InputError
from linkmine.runtime.progress import Progress, suppress_progress
from linkmine.runtime.validation import check_float, check_int

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POLICIES = ("frozen", "updated", "refitted")


class Replay(Result):
    """A row for each ``step``, with the nDCG of a model that is frozen, updated or refitted."""

    def plot(self, n: int = 20) -> Figure:
        """Draw each policy's nDCG, step by step."""
        from linkmine.results.plots import plot_lines

        rows = self.table.select("step", *(name for name in POLICIES if name in self.table))
        return plot_lines(rows, "step", f"nDCG@{self.info['k']}")


def replay(
    data: Interactions,
    model: Model[Any] | None = None,
    *,
    share: float = 0.5,
    steps: int = 20,
    k: int = 10,
    refit: bool = True,
    max_users: int | None = 5000,
    seed: int = 0,
    threads: int | None = None,
) -> Replay:
    """Run a prequential evaluation: at each step, test on the next events and then train on them.

    The models are first fitted on the start of the log. The gap between the ``frozen`` model and
    the others measures the drift.

    Parameters
    ----------
    model
        By default, implicit `ALS`.
    share, steps
        The fraction of the log to replay, and the number of steps of about equal event count.
    refit
        Also refit at each step, to compare with the accuracy and time of updating.
    max_users
        Evaluate a sample of this many users at each step.

    Returns
    -------
    Replay
        Also ``start``, ``events``, the ``users`` evaluated, the fraction of pairs with
        ``new_items`` that the frozen model lacks, ``update_seconds`` and ``refit_seconds``.
        ``info`` has the nDCG of each policy over all steps.
    """
    data = as_interactions(data)
    model, times = model or ALS(implicit=True, seed=seed), data.events.times
    model.check_no_leakage()
    if times is None:
        raise InputError(f"a replay needs times, and {data.info['origin']} has none")
    share = check_float("share", share, 1e-9, 1 - 1e-9)
    k = check_int("k", k, 1, 2**31)
    quantiles = np.linspace(1 - share, 1, check_int("steps", steps, 1, 10_000), endpoint=False)
    cuts = np.unique(np.quantile(times, quantiles, method="higher"))
    if not len(cuts := cuts[cuts > times.min()]):
        raise InputError(f"the times of {data.info['origin']} leave nothing to start from")
    initial, rows = data.select(times < cuts[0]), []
    models = {name: replace(model).fit(initial, threads=threads) for name in POLICIES[: 2 + refit]}
    with Progress("Replaying") as progress:
        for step, (cut, end) in enumerate(zip(cuts, [*cuts[1:], np.inf], strict=True), 1):
            past = data.select(times < cut)
            window = data.select((times >= cut) & (times < end))
            bootstrap = Bootstrap(window.users, seed)
            evaluator = Evaluator(
                Split(past, window, "time", ""),
                bootstrap,
                k=k,
                relevance_threshold=None,
                max_users=max_users,
                seed=seed,
            )
            row = {"step": step, "start": format_time(cut), "events": len(window.events)}
            row |= {
                "users": evaluator.counts["ranked_users"],
                "new_items": _compute_new_item_fraction(initial, window),
            }
            with suppress_progress():
                for name, fitted in models.items():
                    evaluator.measure_ranking(fitted, result := MetricAccumulator(), threads)
                    row[name] = (
                        result.totals["ndcg"][0].sum() / row["users"] if row["users"] else None
                    )
                row["update_seconds"] = _time_training(models["updated"].update, window, threads)
                if refit:
                    row["refit_seconds"] = _time_training(
                        models["refitted"].fit, data.select(times < end), threads
                    )
            rows.append(row)
            progress.update(step / len(cuts))
    table = pl.DataFrame(rows, infer_schema_length=None)
    if not (user_count := int(table["users"].sum())):
        raise InputError("nothing can be measured: no later pair is new and liked")
    means = {name: float((table[name] * table["users"]).sum()) / user_count for name in models}
    scores = ", ".join(f"{value:.4f} {name}" for name, value in means.items())
    notes = [f"Replayed {model.label} in {len(cuts):,} steps. Its nDCG@{k} is {scores}."]
    if refit:
        seconds = (table[name].median() for name in ("update_seconds", "refit_seconds"))
        notes.append("An update usually took {:.3g} s, and a refit {:.3g} s.".format(*seconds))
    return Replay(table, {"method": "replay", "k": k, **means, "input": data.info, "notes": notes})


def _compute_new_item_fraction(initial: Interactions, window: Interactions) -> float:
    is_known = window.items.is_in(initial.items.implode()).to_numpy()
    return 1 - float(is_known[window.by_user.indices].mean())


def _time_training(train: Any, data: Interactions, threads: int | None) -> float:
    start = perf_counter()
    train(data, threads=threads)
    return perf_counter() - start
