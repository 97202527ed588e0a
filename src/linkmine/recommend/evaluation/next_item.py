"""Next-item evaluation of session-based recommenders."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from linkmine.data.ids.index import IdIndex
from linkmine.data.interactions import Interactions, as_interactions
from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.predictor import Predictor
from linkmine.recommend._core.training_state import ValueScale
from linkmine.recommend.base import Model
from linkmine.recommend.evaluation.bootstrap import Bootstrap, MetricAccumulator, compare_models
from linkmine.recommend.evaluation.holdout import Evaluation, label_models
from linkmine.recommend.models.popularity import Popularity
from linkmine.recommend.models.sequential.euclidean import EuclideanEmbedding
from linkmine.recommend.models.sequential.sessions import Markov, SessionKNN
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize
from linkmine.runtime.validation import check_float, check_int, check_seed

_MAX_HISTORY_LENGTH = 50


def evaluate_next(
    data: Interactions,
    models: Model[Any] | Iterable[Model[Any]] | Mapping[str, Model[Any]] | None = None,
    *,
    share: float = 0.2,
    k: int = 20,
    include_seen: bool = True,
    max_clicks: int = 20_000,
    seed: int = 0,
    threads: int | None = None,
) -> Evaluation:
    """Evaluate next-item prediction on held-out sessions.

    Models are fitted on the earlier sessions, and predict each click of the later ones from the 50
    before it. The metrics are ``hit_rate`` and ``mrr``. `Popularity` and `Markov` are always
    included as baselines. A click on an item that is not in the training data counts as a miss.

    Parameters
    ----------
    models
        By default, `SessionKNN` and `EuclideanEmbedding`. Any model is accepted.
    share
        The fraction of sessions to hold out: those that start last.
    include_seen
        Whether repeated clicks on an item in a session count, as they do in most papers.
    max_clicks
        Evaluate a random sample of this many clicks.
    """
    data, k = as_interactions(data), check_int("k", k, 1, 2**31)
    train, test = _split_sessions(data, check_float("share", share, 1e-9, 1 - 1e-9))
    clicks, rng = EventLog.from_events(test.events), np.random.default_rng(check_seed(seed))
    positions = np.arange(len(clicks.items)) - clicks.indptr[clicks.users]
    is_first_visit = clicks.previous_events < 0
    targets = np.flatnonzero((positions > 0) & (is_first_visit | include_seen))
    if not len(targets):
        raise InputError(f"no held-out session of {data.info['origin']} has a second click")
    targets = np.sort(rng.permutation(targets)[: check_int("max_clicks", max_clicks, 1)])
    lengths = positions[targets].clip(max=_MAX_HISTORY_LENGTH)
    rows = np.repeat(np.arange(len(targets)), lengths)
    history = np.arange(len(rows)) + (targets - lengths.cumsum())[rows]

    bootstrap = Bootstrap(test.users, seed)
    groups, results = bootstrap.get_groups(test.users)[clicks.users[targets]], {}
    defaults = [SessionKNN(), EuclideanEmbedding(seed=seed)]
    labelled = label_models(defaults if models is None else models, [Popularity(), Markov()])
    for name, model in labelled.items():
        model.check_no_leakage()
        fitted = replace(model).fit(train, threads=threads)
        codes = IdIndex(fitted.items).find(test.items)
        items = codes[clicks.items[history]]
        histories = EventLog(
            np.cumulative_sum(lengths, include_initial=True),
            items.astype(np.uint32),
            np.full(len(items), ValueScale.from_interactions(train).default_value),
            clicks.times[history],
            len(fitted.items),
            clicks.has_times,
        ).select(items >= 0)
        top = Predictor.for_ranking(fitted, threads).recommend_next(histories, k, include_seen)
        hits = top.indices == codes[clicks.items[targets], None]
        reciprocal_ranks = hits @ (1 / np.arange(1, hits.shape[1] + 1))
        result = results[name] = MetricAccumulator()
        result.add("hit_rate", hits.any(axis=1) * 1.0, groups, bootstrap.group_count)
        result.add("mrr", reciprocal_ranks, groups, bootstrap.group_count)

    table, summaries = compare_models(results, bootstrap, k)
    cold_count = int(np.sum(IdIndex(train.items).find(test.items)[clicks.items[targets]] < 0))
    note = (
        f"Predicted {pluralize(len(targets), 'click')} of the last "
        f"{pluralize(test.n_users, 'session')}, {'with' if include_seen else 'without'} returns "
        f"to an item. {cold_count:,} are on new items."
    )
    statistics = {"k": k, "clicks": len(targets), "cold_clicks": cold_count, "verdicts": summaries}
    return Evaluation(
        table,
        {"method": "evaluate_next", **statistics, "input": data.info, "notes": [note, *summaries]},
    )


def _split_sessions(data: Interactions, test_fraction: float) -> tuple[Interactions, Interactions]:
    """Split by time, or by row if times are absent or only relative to each session."""
    sessions, rows = data.events.user_codes, np.arange(len(data.events), dtype=float)
    for times in (data.events.times, rows):
        if times is not None:
            starts = np.full(data.n_users, np.inf)
            np.minimum.at(starts, sessions, times)
            if (cut := np.quantile(starts, 1 - test_fraction, method="higher")) > starts.min():
                return data.select(times < cut), data.select(starts[sessions] >= cut)
    raise InputError(f"{data.info['origin']} has no earlier sessions to learn from")
