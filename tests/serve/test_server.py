import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

import linkmine as lm
from linkmine import recommend as rc
from tests.recommend import planted

KEY = "a-long-enough-secret"


@contextmanager
def run_server(*arguments, **environment):
    command = [sys.executable, "-m", "linkmine", "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            yield next(
                int(match[1])
                for line in process.stderr
                if (match := re.search(r"127.0.0.1:(\d+)", line))
            )
        finally:
            process.terminate()


def send_request(port, path, body=None, **headers):
    content = body if isinstance(body, bytes | None) else json.dumps(body)
    headers = {"Content-Type": "application/json"} | {
        name.replace("_", "-"): value for name, value in headers.items()
    }
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, content, headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())


@pytest.fixture(scope="module")
def model():
    return rc.ALS(factors=4).fit(planted.build_interactions(True))


@pytest.fixture(scope="module")
def port(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("served")
    model.save(directory / "model.lmk")
    (directory / "titles.csv").write_text(
        "item,title\n" + "".join(f"i{i},<b>{i}\n" for i in range(90))
    )
    with run_server(directory / "model.lmk", "--titles", directory / "titles.csv") as server_port:
        yield server_port


def get_scored_items(response):
    return [(entry["item"], entry["score"]) for entry in response[1]["items"]]


def test_responses_match_the_model(port, model):
    def get_rows(result, column="item"):
        return result.table.select(column, "score").rows()

    assert get_scored_items(send_request(port, "/recommend?user=u1&n=3")) == get_rows(
        model.recommend("u1", 3)
    )
    for body in (
        {"history": {"i1": 5, "i2": 1}},
        {"history": {"i1": 5}, "include_seen": True, "n": 90},
        {"history": ["i1"], "allow": ["i4", "i7"], "block": ["i4"]},
    ):
        assert get_scored_items(send_request(port, "/recommend", body)) == get_rows(
            model.recommend(**body)
        )
    continued = send_request(port, "/recommend", {"user": "u1", "history": ["i2", "i5"]})
    assert get_scored_items(continued) == get_rows(model.recommend("u1", history=["i2", "i5"]))
    group = send_request(port, "/recommend", {"group": ["u1", "u2"], "strategy": "least-misery"})
    assert get_scored_items(group) == get_rows(
        model.recommend_group(["u1", "u2"], strategy="least-misery")
    )
    assert get_scored_items(send_request(port, "/similar?item=i1")) == get_rows(
        model.similar("i1"), "similar"
    )
    pairs = [{"user": "u1", "item": "i1"}, {"user": 7, "item": "i2"}]
    predictions = send_request(port, "/predict", {"pairs": pairs})[1]["predictions"]
    assert [(entry["user"], entry["fallback"]) for entry in predictions] == [
        ("u1", False),
        (7, True),
    ]
    assert predictions[0]["prediction"] == model.predict([("u1", "i1")]).table["prediction"].item()


def test_titles_explanations_unknown_users_and_openapi_schema(port, model):
    first = send_request(port, "/recommend", {"user": "u1", "reasons": 2})[1]["items"][0]
    assert first["title"] == f"<b>{first['item'][1:]}"
    assert [entry["item"] for entry in first["because"]] == model.recommend("u1", reasons=2).table[
        "because"
    ][0].to_list()
    unknown_user_response = send_request(port, "/recommend?user=nobody")[1]
    assert (
        unknown_user_response["items"][0]["fallback"],
        "'nobody'" in unknown_user_response["notes"][0],
    ) == (True, True)
    assert set(send_request(port, "/openapi.json")[1]["paths"]) == {
        "/recommend",
        "/recommend/batch",
        "/similar",
        "/predict",
        "/metrics",
        "/health",
    }


@pytest.mark.parametrize(
    ("path", "body", "status", "field"),
    [
        ("/recommend", None, 422, "user"),
        ("/recommend?user=u1&n=1001", None, 422, "n"),
        ("/recommend?user=u1&block=i1", None, 422, "block"),
        ("/similar?item=i1&reasons=2", None, 422, "reasons"),
        ("/similar?item=nothing", None, 404, "item"),
        ("/recommend", b"{not json", 422, "body"),
        ("/recommend", b'"\xff"', 400, "body"),
        ("/recommend", b"[" * 100_000, 400, "body"),
        ("/recommend", {}, 422, "body"),
        ("/recommend", {"user": "u1", "group": ["u2"]}, 422, "body"),
        ("/recommend", {"user": "u1", "top": 3}, 422, "top"),
        ("/recommend", {"user": 1.5}, 422, "user"),
        ("/recommend", {"user": 2**64}, 422, "user"),
        ("/recommend", {"user": "\ud800"}, 422, "user"),
        ("/recommend", {"history": ["i1", None]}, 422, "history.1"),
        ("/recommend", {"history": {"i1": float("nan")}}, 422, "history.i1"),
        ("/recommend", {"history": {"\ud800": 3}}, 422, "history"),
        ("/recommend", {"history": {"i1": 99}}, 422, "history"),
        ("/recommend", {"history": [1] * 10_001}, 422, "history"),
        ("/recommend", {"attributes": {"age": 3}}, 422, "attributes"),
        ("/recommend", {"group": []}, 422, "group"),
        ("/recommend", {"user": "u1", "filter": {"colour": "red"}}, 422, "filter"),
        ("/similar", {"item": "i1", "max_per": {"colour": 1}}, 422, "max_per"),
        ("/recommend/batch", {"requests": [{"user": "u1"}, {"n": 3}]}, 422, "requests.1"),
        ("/recommend/batch", {"requests": [{"user": 1, "n": 1000}] * 101}, 422, "body"),
        ("/events", {"events": [{"user": "u1", "item": "i1"}]}, 404, "path"),
        ("/predict", {"pairs": [{"user": "u1"}]}, 422, "pairs.0.item"),
        ("/predict", {"pairs": [{"user": "", "item": "i1"}]}, 422, "pairs"),
        ("/predict", b" " * (2**20 + 1), 413, "body"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_invalid_request_reports_its_field(port, path, body, status, field):
    actual_status, response = send_request(port, path, body)
    assert (actual_status, response["field"][: len(field)]) == (status, field)


def test_without_a_key_only_loopback_hosts_are_served(port):
    assert send_request(port, "/health", Host="shop.example")[0] == 403
    assert send_request(port, "/health", Host=f"localhost:{port}")[0] == 200


def test_non_loopback_host_requires_a_key(tmp_path):
    with pytest.raises(lm.InputError, match="Set an API key"):
        lm.serve.run(tmp_path / "missing.lmk", host="192.0.2.1")


def test_authentication_and_reload_under_load(tmp_path, model):
    model.save(path := tmp_path / "model.lmk")
    rc.Popularity().fit(planted.build_interactions(True)).save(other := tmp_path / "other.lmk")

    def wait_for_health(**expected):
        deadline = time.monotonic() + 120
        while not expected.items() <= send_request(port, "/health")[1].items():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def send_requests_until_done():
        statuses = set()
        while not is_done:
            statuses.add(send_request(port, "/recommend?user=u1", X_API_Key=KEY)[0])
        return statuses

    with run_server(path, LINKMINE_API_KEY=KEY) as port, ThreadPoolExecutor() as pool:
        assert (
            send_request(port, "/recommend?user=u1")[0]
            == send_request(port, "/similar?item=i1", X_API_Key="x")[0]
            == 401
        )
        is_done = False
        load_future = pool.submit(send_requests_until_done)
        try:
            path.write_bytes(b"cut short in place")
            wait_for_health(status="stale", model="ALS", version=1)
            other.replace(path)
            wait_for_health(status="ok", model="Popularity", version=2)
        finally:
            is_done = True
        assert load_future.result() == {200}
