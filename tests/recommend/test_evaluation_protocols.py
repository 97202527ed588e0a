"""User segments, target events, repeats and other systems' lists, against set arithmetic."""

import io
from collections import defaultdict
from dataclasses import replace
from functools import cache
from math import log2

import numpy as np
import polars as pl
import pytest

import linkmine as lm
from linkmine import recommend as rc
from linkmine.recommend.evaluation.bootstrap import Bootstrap, MetricAccumulator
from linkmine.recommend.evaluation.evaluator import Evaluator
from tests.recommend import planted

CUT, K = 700, 4


@cache
def build_log():
    """Users from 60 on, and items from 120 on, occur only after the cut."""
    rng = np.random.default_rng(0)
    times = np.arange(1000)
    users = rng.integers(np.where(times < CUT, 60, 90))
    items = 100 + users % 2 * 8 + rng.integers(np.where(times < CUT, 12, 15))
    types = rng.choice(["View", "cart", "PURCHASE"], len(times), p=[0.5, 0.2, 0.3])
    return pl.DataFrame({"user": users, "item": items, "event": types, "time": times})


@cache
def read_log():
    return lm.read_interactions(build_log())


def collect_items(is_test, types=None):
    items = defaultdict(set)
    for user, item, event, time in build_log().rows():
        if (time >= CUT) == is_test and (types is None or event.lower() in types):
            items[user].add(item)
    return items


def compute_expected(rankings, types, include_seen):
    """Return ``{(segment, metric): (value, count)}`` for the full ranking of each user."""
    history, seen, samples = collect_items(False), collect_items(False, types), defaultdict(list)
    catalogue = set().union(*history.values())
    for user, items in collect_items(True, types).items():
        excluded = set() if include_seen else seen[user]
        top = [item for item in dict.fromkeys(rankings.get(user, [])) if item not in excluded][:K]
        if relevant := items - excluded:
            gain = sum(1 / log2(rank + 2) for rank, item in enumerate(top) if item in relevant)
            ideal = sum(1 / log2(rank + 2) for rank in range(min(K, len(relevant))))
            for segment in "all", "returning" if user in history else "cold-start":
                samples[segment].append((gain / ideal, len(relevant & {*top}) / len(relevant), top))
    expected = {}
    for segment, rows in samples.items():
        ndcgs, recalls, lists = zip(*rows, strict=True)
        coverage = len(catalogue & set().union(*lists)) / len(catalogue)
        values = {"ndcg": np.mean(ndcgs), "recall": np.mean(recalls), "coverage": coverage}
        for metric, value in values.items():
            expected[segment, metric] = (pytest.approx(value), len(rows))
    return expected


def collect_values(result, model):
    rows = result.by_segment().filter(
        pl.col("metric").is_in(["ndcg", "recall", "coverage"]), model=model
    )
    return {
        (row["segment"], row["metric"]): (row["value"], row["count"]) for row in rows.to_dicts()
    }


@cache
def recommend_all_items():
    model = rc.ItemKNN().fit(rc.split(read_log(), at=CUT).train)
    return model.recommend(range(90), 100, include_seen=True)


@cache
def build_external_lists():
    """Some users are missing, and some items are duplicates, new in the test, or unknown."""
    rng = np.random.default_rng(1)
    return {
        user: rng.integers(100, 126, 2 + user % 7).tolist() for user in range(5, 95) if user % 9
    }


@pytest.mark.parametrize("include_seen", [False, True])
@pytest.mark.parametrize("types", [None, ["purchase"], ["cart", "purchase"]])
def test_segments_match_the_oracle(types, include_seen):
    lists = build_external_lists()
    result = rc.evaluate(
        read_log(),
        rc.ItemKNN(),
        at=CUT,
        k=K,
        target_event=types and [name.title() for name in types],
        include_seen=include_seen,
        lists={"other": lists, "copy": recommend_all_items()},
    )
    rankings = dict(recommend_all_items().table.group_by("user").agg("item").rows())
    assert collect_values(result, "ItemKNN") == compute_expected(rankings, types, include_seen)
    assert collect_values(result, "other") == compute_expected(lists, types, include_seen)
    own, copy = (
        result.by_segment().filter(model=name).drop("model") for name in ("ItemKNN", "copy")
    )
    assert own.equals(copy)
    assert result.table.equals(result.by_segment().filter(segment="all").drop("segment", "count"))


def test_segment_intervals_and_rating_errors_match_a_test_of_that_segment_alone():
    table = planted.build_table(True)
    is_cold = pl.col("user").str.slice(1).cast(int) >= 140
    train = lm.Interactions.from_table(table[:5000].filter(~is_cold))
    result = rc.evaluate(train, rc.ItemKNN(), test=lm.Interactions.from_table(table[5000:]))
    for segment, rows in ("returning", ~is_cold), ("cold-start", is_cold):
        test = lm.Interactions.from_table(table[5000:].filter(rows))
        expected = rc.evaluate(train, rc.ItemKNN(), test=test).table
        actual = result.by_segment().filter(segment=segment)
        for column in "value", "gain":
            assert actual[column].to_list() == pytest.approx(expected[column].to_list())
        for width in pl.col("high") - pl.col("low"), pl.col("gain_high") - pl.col("gain_low"):
            widths = [
                rows.select(width).drop_nulls().to_series().to_list() for rows in (actual, expected)
            ]
            assert widths[0] == pytest.approx(widths[1], rel=0.2)
        assert actual.filter(metric="rmse")["count"][0] == test.n_pairs


def test_segments_appear_in_verdicts_previews_and_the_report():
    result = rc.evaluate(read_log(), rc.ItemKNN(), at=CUT, k=K)
    counts = {key[0]: count for key, (_, count) in compute_expected({}, None, False).items()}
    overall, returning, cold = result.info["verdicts"]
    assert overall.startswith("ItemKNN has nDCG@4")
    assert returning.startswith(f"ItemKNN, for {counts['returning']} returning users, has nDCG@4")
    assert f"{result.summary('returning')['ndcg'][1]:.4f}, " in returning
    assert cold.endswith("the same as Popularity.")
    assert result.preview()[0]["segment"].unique(maintain_order=True).to_list() == [
        "all",
        "returning",
        "cold-start",
    ]
    assert result.plot(segment="returning").axes[0].get_xlabel() == "nDCG@4, returning users"
    sampled = rc.evaluate(read_log(), rc.ItemKNN(), at=CUT, max_users=9)
    assert "too few users" in sampled.info["verdicts"][1]
    assert ">cold-start</td>" in lm.report.render(read_log())


def test_a_single_segment_is_not_repeated():
    result = rc.evaluate(planted.build_interactions(False), rc.ItemKNN(), folds=2)
    assert (len(result.info["verdicts"]), result.preview()[0].height) == (1, 2)
    assert result.summary("returning").equals(result.summary())
    with pytest.raises(lm.InputError, match="segment must be one of 'all', 'returning', not"):
        result.summary("cold-start")


def test_note_gives_the_fraction_of_repeats():
    seen, test = collect_items(False), collect_items(True)
    repeat_count = sum(len(items & seen[user]) for user, items in test.items())
    fraction = repeat_count / sum(map(len, test.values()))
    (note,) = (text for text in rc.evaluate(read_log(), [], at=CUT).info["notes"] if "Left" in text)
    assert f"{fraction:.1%} of the test pairs" in note
    assert "include_seen=True (--include-seen)" in note


def test_returning_only_applies_before_sampling_and_the_model_default_is_overridden():
    class RepeatingPopularity(rc.Popularity):
        recommends_repeats = True

    split = rc.split(read_log(), at=CUT)
    options = {"k": K, "relevance_threshold": None, "max_users": 30, "seed": 0}
    evaluator = Evaluator(split, Bootstrap(split.test.users, 0), **options, returning_only=True)
    assert (evaluator.counts["ranked_users"], evaluator.counts["warm_ranked_users"]) == (30, 30)
    expected, actual = MetricAccumulator(), MetricAccumulator()
    evaluator.measure_ranking(rc.Popularity().fit(split.train), expected, None)
    evaluator.measure_ranking(RepeatingPopularity().fit(split.train), actual, None)
    assert np.array_equal(actual.totals["ndcg"], expected.totals["ndcg"])


def test_event_types_survive_shards_selection_and_saving(write_file, tmp_path):
    shards = build_log().sort("event", maintain_order=True).partition_by("event")
    data = lm.read_interactions(
        [write_file(rows.write_csv(), f"{index}.csv") for index, rows in enumerate(shards)]
    )
    lm.save(data.select(data.events.times % 3 > 0), tmp_path / "log.lmk")
    events = lm.load(tmp_path / "log.lmk").events
    types = [events.type_names[code] for code in events.type_codes]
    expected = {time: event.lower() for *_, event, time in build_log().rows() if time % 3}
    assert dict(zip(events.times, types, strict=True)) == expected

    lm.save(lm.Interactions.assemble(replace(data.events, type_codes=None)), tmp_path / "old.lmk")
    with pytest.raises(lm.InputError, match="saved without them"):
        rc.evaluate(lm.load(tmp_path / "old.lmk"), [], target_event="cart")
    lm.save(lm.Interactions.assemble(replace(data.events, type_names=("a",))), tmp_path / "bad.lmk")
    with pytest.raises(lm.InputError, match="not a valid linkmine"):
        lm.load(tmp_path / "bad.lmk")


def test_a_separate_test_has_its_own_type_codes():
    train = lm.read_interactions(build_log()[:CUT])
    test = lm.read_interactions(build_log()[CUT:].filter(event="PURCHASE"))
    expected = rc.evaluate(read_log(), [], at=CUT, target_event="purchase")
    actual = rc.evaluate(train, [], test=test, target_event="purchase")
    assert actual["value"].to_list() == pytest.approx(expected["value"].to_list())
    with pytest.raises(lm.InputError, match="the test has no event of type 'cart'"):
        rc.evaluate(train, [], test=test, target_event="cart")


def build_list_sources():
    lists = build_external_lists()
    wide = pl.DataFrame({"user": list(lists), "items": list(lists.values())})
    long = wide.explode("items").rename({"items": "item"})
    ranked = long.with_columns(rank=pl.int_range(pl.len()).over("user") + 1)
    ranked = ranked.with_columns(score=0.5 - pl.col("rank")).sample(
        fraction=1, shuffle=True, seed=0
    )
    joined = wide.with_columns(pl.col("items").cast(pl.List(pl.String)).list.join("|"))
    columns = [
        pl.col("items").list.get(index, null_on_oob=True).alias(f"rank_{index + 1}")
        for index in range(8)
    ]
    return {
        "row order": long.write_csv(),
        "row order without header": long.write_csv(include_header=False),
        "rank first": ranked.select("rank", "item", "user").write_csv(),
        "score": ranked.select(customer_id="user", sku="item", predicted_score="score").write_csv(),
        "rank without header": ranked.drop("score").write_csv(include_header=False),
        "score without header": ranked.drop("rank").write_csv(include_header=False),
        "pandas index": ranked.with_row_index("").write_csv(),
        "float ids": ranked.cast({"user": pl.Float64, "item": pl.Float64}).write_csv(),
        "ragged lines": "".join(
            f"{user} {' '.join(map(str, items))}\n" for user, items in lists.items()
        ),
        "joined lists": joined.write_csv(),
        "JSON lists": "user,recommendations\n"
        + "".join(f'{user},"{items}"\n' for user, items in lists.items()),
        "column per rank": wide.select("user", *columns).write_csv(),
        "text ids": ranked.cast({"user": pl.String, "item": pl.String}),
        "list column": wide,
        "list columns": wide.with_columns(
            scores=pl.col("items").list.eval(pl.element().cum_count() * -0.5)
        ),
        "pandas": ranked.drop("rank").to_pandas(),
        "pandas series": wide.to_pandas().set_index("user")["items"],
        "arrays": {user: np.array(items) for user, items in lists.items()},
        "tuples": ranked.drop("rank").rows(),
        "scores by item": {
            user: {item: -items.index(item) for item in sorted(items)}
            for user, items in lists.items()
        },
    }


@pytest.mark.parametrize(
    ("layout", "source"),
    build_list_sources().items(),
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_every_layout_of_lists_matches_the_oracle(layout, source, write_file):
    source = write_file(source, "lists.csv") if isinstance(source, str) else source
    result = rc.evaluate(read_log(), [], at=CUT, k=K, lists={layout: source})
    assert collect_values(result, layout) == compute_expected(build_external_lists(), None, False)


def test_lists_are_paired_with_models_and_missing_users_are_noted():
    lists = {"other": build_external_lists(), "copy": recommend_all_items()}
    result = rc.evaluate(read_log(), rc.ItemKNN(), at=CUT, k=K, lists=lists, baseline="copy")
    assert set(
        result.table.filter(model="ItemKNN").select("gain", "gain_low", "gain_high").rows()
    ) == {(0, 0, 0), (0, None, None)}
    seen = collect_items(False)
    users = {user for user, items in collect_items(True).items() if items - seen[user]}
    missing = users - lists["other"].keys()
    note = f"no list for {len(missing)} of {len(users)} users ({sum(u >= 60 for u in missing)} cold"
    assert any(note in text for text in result.info["notes"])
    assert any(" for other (a gain of" in text for text in result.info["verdicts"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"target_event": "buy"},
            "names 'buy', but the event types are 'cart', 'purchase', 'view'",
        ),
        ({"target_event": []}, "names no type"),
        ({"include_seen": "no"}, "include_seen must be True or False"),
        ({"baseline": "ALS"}, "baseline must be one of 'Popularity'"),
        ({"lists": {"x": {1: [100]}}, "at": None}, "leakage"),
        ({"lists": {"x": {1: [100]}}, "at": None, "folds": 2}, "leakage"),
        ({"lists": "lists.csv"}, "must be a mapping from names"),
        ({"lists": {"Popularity": {1: [100]}}}, "the name of a model"),
        ({"lists": {"x": {"u1": [100]}}}, "no user of the lists 'x' is in the data"),
        ({"lists": {"x": {1: ["sku"]}}}, "no item of the lists 'x' is in the data"),
        ({"lists": {"x": {1: {100, 101}}}}, "must be in order"),
        ({"lists": {"x": {1: "100"}}}, "must be a sequence of items"),
        ({"lists": {"x": {1: {100: "high"}}}}, "score of 100"),
        ({"lists": {"x": None}}, "expected a file, a table or"),
        ({"lists": {"x": {}}}, "every list is empty"),
        ({"lists": {"x": [(1, 100, 3), (1, 101, 7)]}}, "could hold ranks or scores"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(lm.InputError, match=message):
        rc.evaluate(read_log(), [], **{"at": CUT} | options)


def test_target_event_needs_event_types():
    with pytest.raises(lm.InputError, match="needs event types"):
        rc.evaluate(planted.build_interactions(False), [], target_event="purchase")


def test_command_matches_the_python_api(linkmine, write_file):
    log = write_file(build_log().write_csv(), "log.csv")
    lists = write_file(build_list_sources()["score"], "day=1.csv")
    options = ["--model", "item-knn", "--at", CUT, "--lists", lists, "--lists", f"live={lists}"]
    options += ["--target-event", "Cart,purchase", "--include-seen", "--baseline", "live"]
    exit_code, output, stderr = linkmine("evaluate", log, *options, "--by-segment")
    expected = rc.evaluate(
        read_log(),
        rc.ItemKNN(),
        at=CUT,
        lists=dict.fromkeys(["day=1", "live"], build_external_lists()),
        target_event=["cart", "purchase"],
        include_seen=True,
        baseline="live",
    )
    assert (exit_code, pl.read_csv(io.StringIO(output)).rows()) == (0, expected.by_segment().rows())
    assert all(verdict in stderr for verdict in expected.info["verdicts"])
    assert "is the input" in linkmine("evaluate", log, *options, "-o", lists)[2]
    assert (
        "cannot be used with --replay"
        in linkmine("evaluate", log, "--replay", 2, "--include-seen")[2]
    )
