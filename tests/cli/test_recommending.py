import io

import polars as pl
import pytest

import linkmine as lm
from tests.recommend import planted


@pytest.fixture
def ratings_path(write_file):
    return write_file(planted.build_table(True).write_csv(separator=";"), "ratings.csv")


def parse_csv(output):
    return pl.read_csv(io.StringIO(output))


def test_train_and_query_with_defaults(linkmine, ratings_path):
    exit_code, _, stderr = linkmine("train", ratings_path)
    assert (exit_code, stderr.splitlines()[-1]) == (0, "Wrote ratings.lmk.")
    assert "for Popularity" in stderr
    model = lm.load("ratings.lmk")
    for arguments, expected in [
        (["recommend"], model.recommend()),
        (["recommend", "--user", "u1,who", "-n", 30], model.recommend(["u1", "who"], 30)),
        (
            ["recommend", "--history", "i1", "--history", "i4"],
            model.recommend(history=["i1", "i4"]),
        ),
        (["recommend", "--item", "i1"], model.audience("i1")),
        (["similar", "i1", "i2", "-n", 3], model.similar(["i1", "i2"], 3)),
        (["predict", ratings_path], model.predict(planted.build_table(True))),
    ]:
        exit_code, output, _ = linkmine(arguments[0], "ratings.lmk", *arguments[1:])
        assert (exit_code, parse_csv(output).rows()) == (0, expected.table.rows())


def test_train_accepts_hyperparameters_and_trust_graph(linkmine, ratings_path, write_file):
    friends = write_file(planted.build_friend_graph().to_polars().write_csv(), "friends.csv")
    hyperparameters = ["--set", "factors=8", "--set", "Implicit=TRUE", "--set", "strength=.5"]
    assert (
        linkmine("train", ratings_path, "--friends", friends, *hyperparameters, "-o", "m.lmk")[0]
        == 0
    )
    assert lm.load("m.lmk").label == "SocialMF(factors=8, implicit=True, strength=0.5)"


def test_evaluate_matches_the_python_api(linkmine, ratings_path):
    exit_code, output, stderr = linkmine(
        "evaluate", ratings_path, "--model", "item-knn,EASE", "--at", "2021-06-01"
    )
    models = [lm.recommend.ItemKNN(), lm.recommend.EASE()]
    assert (
        parse_csv(output).rows()
        == lm.recommend.evaluate(
            planted.build_interactions(True), models, at="2021-06-01"
        ).table.rows()
    )
    assert (exit_code, "Everything from 2021-06-01 on was held out." in stderr) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--model", "magic"], "no model 'magic': use Popularity"),
        (["train", "--model", "ease", "--set", "factors=3"], "no setting 'factors', only regul"),
        (["train", "--model", "als", "--set", "factors=many"], "factors must be an integer"),
        (["train", "--set", "factors=3"], "--set needs --model"),
        (["train", "--model", "social-mf"], "need each other"),
        (["train", "-o", "model.csv"], ".lmk"),
        (["evaluate", "--no-time", "--split", "time"], "needs times"),
        (["recommend"], "not a valid linkmine"),
    ],
)
def test_bad_input_exits_with_one_message(linkmine, ratings_path, arguments, message):
    exit_code, output, stderr = linkmine(arguments[0], ratings_path, *arguments[1:])
    assert (exit_code, output) == (2, "")
    assert message in stderr.splitlines()[-1]


def test_attributes_groups_reasons_and_updates(linkmine, write_file):
    events = write_file("user,item\nann,a\nann,b\nbo,a\nbo,c\ncy,c\n", "events.csv")
    items = write_file(
        "item,title,colour\na,Apple,red\nb,Berry,red\nc,Corn,gold\nd,Date,gold\n", "items.csv"
    )
    assert (
        linkmine("train", events, "--model", "content", "--item-features", items, "-o", "c.lmk")[0]
        == 0
    )
    output = linkmine(
        "recommend", "c.lmk", "--user", "cy", "-n", 1, "--reasons", 1, "--titles", items
    )[1]
    assert all(word in output for word in ("cy,1,d,Date", "Corn"))
    assert linkmine("recommend", "c.lmk", "--group", "ann,bo")[1].startswith(
        "rank,item,score,fallback\n1,d,"
    )
    assert (
        "cannot be used with --group"
        in linkmine("recommend", "c.lmk", "--group", "ann", "--reasons", 1)[2]
    )
    assert (
        "Hybrid was taken" in linkmine("train", events, "--item-features", items, "-o", "h.lmk")[2]
    )
    assert (
        "1 new user"
        in linkmine("update", "h.lmk", write_file("user,item\ndi,a\n"), "-o", "h.lmk")[2]
    )
    assert (
        linkmine("recommend", "h.lmk", "--user", "di", "--allow", "b,c", "--block", "c")[1].count(
            "\n"
        )
        == 2
    )


def test_next_click_and_replay(linkmine, write_file):
    events_path = write_file(
        "session,item,time\n" + "".join(f"{t // 3},{t * t % 7},{t}\n" for t in range(90))
    )
    assert "SessionKNN,hit_rate" in linkmine("evaluate", events_path, "--next-click")[1]
    assert linkmine("evaluate", events_path, "--replay", 3)[1].count("\n") == 4
    assert (
        "--folds cannot be used with --replay"
        in linkmine("evaluate", events_path, "--replay", 3, "--folds", 2)[2]
    )


def test_feature_type_can_be_overridden(linkmine, write_file):
    events_path = write_file("user,item\nann,a\nbo,b\nbo,c\n", "log.csv")
    years = write_file("item,Year\na,1990\nb,1991\nc,2020\n", "years.csv")
    train = ["train", events_path, "--model", "content", "--item-features", years]
    assert "number in 'Year'" in linkmine(*train)[2]
    assert "category in 'Year'" in linkmine(*train, "--item-kind", "Year=category")[2]
    assert "needs --user-features" in linkmine(*train, "--user-kind", "age=number")[2]
