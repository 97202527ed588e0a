"""Filters, boosts and diversity caps against brute force, and reloading the catalogue."""

import asyncio
import sqlite3
from collections import Counter
from contextlib import closing

import polars as pl
import pytest

import linkmine as lm
from linkmine import recommend as rc
from tests.recommend import planted
from tests.serve.client import Client

# The items from i85 are missing, and i999 is unknown to the model.
ROWS = {
    f"i{i}": {
        "brand": f"b{i % 7}",
        "tags": [tag for tag, step in (("sale", 2), ("new", 3), ("eco", 5)) if i % step == 0],
        "price": None if i % 11 == 0 else i * 1.5,
        "is_gift": i % 4 == 0,
        "stock": i % 6,
    }
    for i in [*range(85), 999]
}
IN_STOCK = {item for item, row in ROWS.items() if row["stock"]} - {"i999"}
SUBJECTS = [
    ("/recommend", {"user": "u1"}),
    ("/recommend", {"user": "nobody"}),
    ("/recommend", {"user": "u1", "history": ["i2"]}),
    ("/recommend", {"group": ["u1", "u2"]}),
    ("/similar", {"item": "i1"}),
]


def build_frame():
    return pl.DataFrame([{"sku": item, **row} for item, row in ROWS.items()])


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("catalogue") / "model.lmk"
    rc.ALS(factors=4, implicit=True).fit(planted.build_interactions(True)).save(path)
    return path


@pytest.fixture(scope="module", params=["csv", "parquet"])
def client(request, model_path):
    path = model_path.with_suffix(f".{request.param}")
    if request.param == "csv":
        build_frame().with_columns(pl.col("tags").list.join("|")).write_csv(path)
    else:
        build_frame().write_parquet(path)
    return Client(model_path, catalogue=path)


@pytest.mark.parametrize(
    ("conditions", "predicate"),
    [
        ({}, lambda row: True),
        ({"Brand": "b1"}, lambda row: row["brand"] == "b1"),
        ({"brand": "b1' OR 1=1 --"}, lambda row: False),
        ({"tags": ["new", "eco"]}, lambda row: {"new", "eco"} & {*row["tags"]}),
        ({"tags": {"all": ["sale", "eco"]}}, lambda row: {"sale", "eco"} <= {*row["tags"]}),
        ({"tags": {"not_in": ["sale"]}}, lambda row: "sale" not in row["tags"]),
        ({"price": {"gt": 15, "lte": 60}}, lambda row: 15 < (row["price"] or 0) <= 60),
        ({"price": 3, "is_gift": False}, lambda row: row["price"] == 3),
        ({"is_gift": True, "stock": {"gte": 3}}, lambda row: row["is_gift"] and row["stock"] >= 3),
        ({"sku": ["i2", "i6", "absent"]}, lambda row: row["price"] in (3, 9)),
    ],
)
def test_filtered_lists_are_the_best_eligible_items(client, model_path, conditions, predicate):
    model, eligible = lm.load(model_path), {item for item in IN_STOCK if predicate(ROWS[item])}
    for user in "u1", "nobody":
        ranked = model.recommend(user, 90).table["item"]
        expected = [item for item in ranked if item in eligible][:10]
        assert client.fetch_items(user=user, filter=conditions) == expected
    entries = client.fetch_entries("/similar", item="i1", filter=conditions, n=20)
    similar = [item for item in model.similar("i1", 90).table["similar"] if item in eligible]
    assert [entry["item"] for entry in entries if not entry["fallback"]] == similar[:20]
    assert len(entries) == len({e["item"] for e in entries} & eligible - {"i1"})
    assert len(entries) == min(20, len(eligible - {"i1"}))


def test_stock_applies_to_get_requests_and_to_allowed_items(client):
    listed = {entry["item"] for entry in client.send("/similar?item=i0&n=99")[1]["items"]}
    assert listed == IN_STOCK
    assert {entry["item"] for entry in client.send("/recommend?user=x&n=99")[1]["items"]} == listed
    assert client.fetch_items(user="x", allow=["i1", "i2", "i6", "i88"], block=["i2"]) == ["i1"]


@pytest.mark.parametrize(("path", "subject"), SUBJECTS)
def test_boosts_and_caps_match_brute_force(client, model_path, path, subject):
    state = lm.load(model_path)._fitted.state
    popularity = dict(zip(state.items, state.popularity, strict=True))
    boosts = [
        {"filter": {"tags": "sale"}, "factor": 3},
        {"filter": {"brand": ["b1", "b2"]}, "factor": 0.2},
    ]

    def compute_key(entry):
        row = ROWS[entry["item"]]
        factor = (3 if "sale" in row["tags"] else 1) * (0.2 if row["brand"] in ("b1", "b2") else 1)
        score = popularity[entry["item"]] if entry["fallback"] else entry["score"]
        return entry["fallback"], -(score * factor if score > 0 else score / factor), -factor

    entries = client.fetch_entries(path, n=99, **subject)
    expected = [entry["item"] for entry in sorted(entries, key=compute_key)]
    for n in 5, 99:
        assert client.fetch_items(path, n=n, boosts=boosts, **subject) == expected[:n]
    counts, diverse = Counter(), []
    for item in expected:
        caps = {ROWS[item]["brand"]: 2} | dict.fromkeys(ROWS[item]["tags"], 1)
        if all(counts[value] < cap for value, cap in caps.items()):
            counts.update(caps.keys())
            diverse.append(item)
    for n in 3, 6, 99:
        options = {"n": n, "boosts": boosts, "max_per": {"brand": 2, "tags": 1}}
        assert client.fetch_items(path, **options, **subject) == diverse[:n]


def test_a_boost_raises_a_negative_score(client):
    last = client.fetch_entries(user="u1", n=99)[-1]
    boosts = [{"filter": {"sku": last["item"]}, "factor": 4}]
    entries = client.fetch_entries(user="u1", n=99, boosts=boosts, reasons=1)
    boosted = next(entry for entry in entries if entry["item"] == last["item"])
    assert last["score"] < boosted["score"] == last["score"] / 4


def test_only_a_json_content_type_is_parsed(client):
    body = {"user": "u1", "filter": {"price": {"lt": 60}}}
    routed = client.send("/recommend", body, content_type="application/ld+json")
    assert routed[0] == 200
    assert client.send("/recommend", body) == routed
    assert client.send("/recommend", body, content_type="text/plain")[0] == 422


def test_concurrent_requests_get_their_own_lists_and_errors(client):
    bodies = [
        {
            "user": f"u{i}",
            "n": 5 + i % 2,
            "include_seen": i % 3 == 0,
            "filter": {"price": {"lt": i}},
        }
        for i in range(70)
    ]
    bodies[9]["filter"], bodies[20]["user"] = {"colour": "red"}, "nobody"

    async def send_all():
        return await asyncio.gather(*(client.send_async("/recommend", body) for body in bodies))

    routed = [client.send("/recommend", b, content_type="application/ld+json") for b in bodies]
    assert asyncio.run(send_all()) == routed
    assert [index for index, (status, _) in enumerate(routed) if status != 200] == [9]


def test_a_batch_equals_its_requests(client):
    requests = [{**subject, "filter": {"tags": "new"}} for _, subject in SUBJECTS[:-1]]
    expected = [client.send("/recommend", request)[1] for request in requests]
    assert client.send("/recommend/batch", {"requests": requests}) == (200, {"results": expected})
    status, error = client.send(
        "/recommend/batch", {"requests": [*requests, {"history": {"i1": 9}}]}
    )
    assert (status, error["field"]) == (422, "requests.4.history")


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"filter": "price < 3"}, "filter"),
        ({"filter": {"colour": "red"}}, "filter.colour"),
        ({"filter": {"price": "3"}}, "filter.price"),
        ({"filter": {"price": True}}, "filter.price"),
        ({"filter": {"price": {}}}, "filter.price"),
        ({"filter": {"price": None}}, "filter.price.in.0"),
        ({"filter": {"price": {"lt": "3"}}}, "filter.price.lt"),
        ({"filter": {"price": {"below": 3}}}, "filter.price.below"),
        ({"filter": {"brand": 3}}, "filter.brand"),
        ({"filter": {"brand": {"lt": 3}}}, "filter.brand"),
        ({"filter": {"is_gift": "yes"}}, "filter.is_gift"),
        ({"filter": {"sku": 1.5}}, "filter.sku"),
        ({"boosts": [{"filter": {"colour": "red"}, "factor": 2}]}, "boosts.0.filter.colour"),
        ({"boosts": [{"filter": {}, "factor": 0}]}, "boosts.0.factor"),
        ({"max_per": {"colour": 1}}, "max_per.colour"),
        ({"max_per": {"brand": 0}}, "max_per.brand"),
    ],
)
def test_an_invalid_rule_reports_its_field(client, options, field):
    for path, subject in SUBJECTS[0], SUBJECTS[-1]:
        status, error = client.send(path, subject | options)
        assert (status, error["field"]) == (422, field)


def test_one_variant_in_stock_must_match_the_whole_filter(model_path, write_file):
    path = write_file(
        "product_id,size,price,In stock?,sold_out\n"
        "i1,S,$5.00,yes,\ni1,L,$9.00,yes,no\ni2,S,$9.00,no,\ni2,L,$5.00,yes,\n"
        "i3,S,$5.00,,\ni4,S,$5.00,yes,yes\n",
        "variants.csv",
    )
    client = Client(model_path, catalogue=path)
    assert sorted(client.fetch_items(user="x")) == ["i1", "i2"]
    assert client.fetch_items(user="x", filter={"size": "S"}) == ["i1"]
    assert client.fetch_items(user="x", filter={"size": "L", "price": {"lt": 6}}) == ["i2"]


def test_a_database_catalogue_with_named_columns(model_path, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop.sqlite", autocommit=True)) as database:
        database.execute("CREATE TABLE products (id, code, units)")
        database.execute("INSERT INTO products VALUES (1, 'i1', 0), (2, 'i2', 4)")
    options = {"query": "SELECT * FROM products", "item": "code", "stock": "units"}
    client = Client(model_path, catalogue=path, catalogue_options=options)
    assert client.fetch_items(user="x") == ["i2"]


def test_a_bad_catalogue_keeps_the_old_one(model_path, tmp_path):
    text = "item,price,stock\n" + "".join(f"i{i},{i}.5,10\n" for i in range(20))
    (path := tmp_path / "catalogue.csv").write_text(text)
    client = Client(model_path, catalogue=path)
    expected = client.fetch_items(user="x", n=99, filter={"price": {"lt": 99}})
    assert len(expected) == 20
    for content in (
        "",
        text[:17],
        text[:-2],
        text[: text.index("i5")],
        text.replace("stock", "units"),
        text.replace(".5", " and a half"),
        text.replace(",10\n", ",plenty\n", 1),
        text.replace("\ni", "\nother"),
    ):
        path.write_text(content)
        client.reload_files()
        assert client.send("/health")[1]["status"] == "stale", content
        assert client.fetch_items(user="x", n=99, filter={"price": {"lt": 99}}) == expected
    path.write_text(text.replace("i3,3.5,10", "i3,3.5,0"))
    client.reload_files()
    expected.remove("i3")
    assert client.fetch_items(user="x", n=99, filter={"price": {"lt": 99}}) == expected
    (tmp_path / "new.csv").write_text(text[: text.index("i1,")])
    (tmp_path / "new.csv").replace(path)
    client.reload_files()
    assert client.fetch_items(user="x") == ["i0"]
    health = client.send("/health")[1]
    assert (health["status"], health["catalogue_version"]) == ("ok", 3)


def test_filters_follow_the_item_codes_of_a_swapped_model(tmp_path):
    def save_model(*items):
        pairs = [(f"user {item}", item) for item in items]
        rc.Popularity().fit(lm.read_interactions(pairs)).save(tmp_path / "model.lmk")

    save_model(2, 3)
    catalogue = pl.DataFrame({"item": ["1", "2", "3"], "colour": ["red", "blue", "red"]})
    client = Client(tmp_path / "model.lmk", catalogue=catalogue)
    assert client.fetch_items(user="x", filter={"colour": "red"}) == [3]
    save_model(1, 2, 4)
    client.reload_files()
    assert client.fetch_items(user="x", filter={"colour": "red"}) == [1]
