"""Fuzzing: any text or saved file gives either a result or a `LinkmineError`.

Search further with ``LINKMINE_EXAMPLES=5000 NUMBA_BOUNDSCHECK=1``.
"""

import io
import sys
from contextlib import suppress
from functools import cache, partial
from unittest.mock import patch
from warnings import catch_warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import linkmine as lm
from linkmine import recommend as rc
from linkmine.io.features import read_titles
from linkmine.io.id_lists import expand_ids, read_values
from linkmine.io.interactions.pairs import read_pairs
from linkmine.io.labels import read_labels
from linkmine.io.lmk.container import read_container, write_container
from linkmine.io.point_stream import read_points
from linkmine.io.source import Source
from linkmine.io.table.times import read_times
from linkmine.recommend.registry import MODELS
from linkmine.runtime.errors import LinkmineError
from tests.helpers import infer_kind
from tests.recommend import planted

KNOWN = pl.Series(["a", "b", "1", "é"])


def read_point_file(path, **options):
    with patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes()))):
        return list(read_points(["x", "y"], 2, options))


READERS = {
    "graph": lm.read_graph,
    "adjlist": partial(lm.read_graph, format="adjlist"),
    "baskets": lm.read_baskets,
    "streamed baskets": lm.stream_baskets,
    "one-hot": partial(lm.read_baskets, layout="onehot"),
    "interactions": lm.read_interactions,
    "vectors": lm.read_vectors,
    "features": lm.read_features,
    "titles": read_titles,
    "documents": lm.read_documents,
    "scenarios": lm.read_scenarios,
    "points": read_point_file,
    "labels": lambda path, **options: read_labels(path, KNOWN, [], options),
    "ids": lambda path, **options: expand_ids([f"@{path}"], KNOWN, None),
    "values": lambda path, **options: read_values(path, KNOWN, options, alone=1.0),
    "pairs": lambda path, **options: read_pairs(path, {}, {}, None, options),
    "kind": lambda path, **options: str(lm.infer_schema(path, **options)),
    "graph or vectors": lambda path, **options: infer_kind(path, ["graph", "vectors"], **options),
}
SEEDS = [
    'Title\n\nfrom;to;weight\na;b;1,5\nb;"c;d";2\n# note\nc;a;3\n',
    "# Nodes: 3 Edges: 3\n1\t2\n2\t3\n3\t1\n",
    "% bip\n% 2 2 2\n1 2 1\n2 1 5\n",
    "4 3\n0 1\n1 2\n2 3\n",
    "a b {'weight': 2}\nb c {}\n",
    "1 2 3 4\n2 3\n3\n4 1 2\n5\n6 1\n",
    '*Vertices 3\n1 "a"\n2 "b"\n*Arcs\n1 2 0.5\n*Edgeslist\n1 2 3\n',
    "*Vertices 3 1\n*Matrix\n1 2\n*Partition\n*Vertices 3\n1\n",
    "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 0.5\n3 3 1\n",
    "%%MatrixMarket matrix array integer general\n2 2\n1\n0\n2\n3\n",
    "@relation r\n@attribute a {x,y}\n@attribute b integer\n@attribute c date\n@data\n?,1,5\n",
    "@relation r\n@attribute a {0,1}\n@attribute b real\n@data\n{0 1}\n{0 1,1 2.5}\n",
    "@CONVERTED_FROM_TEXT\n@ITEM=1=tea\n1 2\n1\n",
    "order,item\n1,tea\n1,jam\n2,tea\n",
    "id,items\n1,\"['a', 'b']\"\n2,[a]\n",
    "tea,jam,rye\n1,0,1\n0,1,1\n",
    "age,sex,town\n" + "".join(f"{20 + i},{'mf'[i % 2]},t{i % 3}\n" for i in range(12)),
    "user,item,rating,date\na,1,4,31/12/2020 8:26 AM\nb,1,2.5,1/2/2021 9:00 PM\n",
    "1::2::5::978300760\n2::2::3::978302109\n",
    "user,Heat,Up\na,4,\nb,,3\n",
    "id,x,y,label\na,0.5,1,cat\nb,2,-3e2,\n",
    'item,vector,price,tags\na,"[0.1, 2]",$5,x|y\nb,"[3, 4]",7,y\n',
    "scenario,sensor,impact\n1,a,5\n1,-1,9\n2,b,3\n",
    "cascade,site,time\n1,a,2020-12-31T08:26:00+01:00\n1,b,2021-01-01\n",
    ".I 1\n.T\nOne\n.B\nMay 1960\n.X\n2\t5\t1\n.I 2\n.W\nTwo\n",
    '{"id": "a", "x": 1, "y": 2, "label": "b"}\n{"id": "b", "x": 0.5, "y": 3}\n',
    '[{"user": 1, "items": [1, 2]}, {"user": 2, "items": []}]',
]
PUNCTUATION = [*"\n\n\r\t ,,;|\"'#%*@{}[]:.-?\x1f\x0b\xa0\ufeff", "::", "sep=", "```", '""', "\n\n"]
NUMBERS = [
    "0",
    "1",
    "2",
    "-1",
    "007",
    "1.5",
    "1,5",
    "1.234",
    "1e999",
    "1e-999",
    "nan",
    "inf",
    "²",
    "٣",
]
NUMBERS += ["20201231", "1600000000", str(2**32), str(2**63), "9" * 19, "9" * 400, "9" * 5000]
WORDS = [
    "",
    "a",
    "b",
    "é",
    "NA",
    "null",
    "true",
    "total",
    "[]",
    "[1]",
    "[1, 2]",
    "{}",
    "'=x",
    "^a$",
]
WORDS += ["31/12/20", "2020-02-30", "Dec 1, 2020", "9999-12-31 24:00", "1 1 1 1:11 pm", "*"]
WORDS += ["id", "user", "item", "items", "order", "rating", "date", "source", "target", "weight"]
WORDS += ["label", "text", "x", "y", "a 2"]

tokens = st.sampled_from(PUNCTUATION + NUMBERS + WORDS)
cells = st.sampled_from(NUMBERS + WORDS)
options = st.fixed_dictionaries({}) | st.fixed_dictionaries(
    {},
    optional={
        "separator": st.sampled_from([",", " ", "tab", "::", "é", "#", "1"]),
        "header": st.booleans(),
        "skip_rows": st.integers(0, 3),
        "comment": st.sampled_from(["", "a", ","]),
        "quotes": st.booleans(),
        "decimal": st.sampled_from(".,"),
    },
)


@st.composite
def draw_mutated_text(draw):
    text = draw(st.sampled_from(SEEDS))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(tokens) + text[start + draw(st.sampled_from([0, 1, 2, 5, 99])) :]
    return text


@st.composite
def draw_table(draw):
    """Each column repeats a few cells, so that it looks like something."""
    columns = draw(st.lists(st.lists(cells, min_size=2, max_size=4), min_size=1, max_size=5))
    rows = [[column[0] for column in columns]]
    for row in range(draw(st.sampled_from([0, 1, 2, 3, 7, 25, 110]))):
        rows.append([column[1 + row % (len(column) - 1)] for column in columns])
    return "\n".join(map(draw(st.sampled_from(",;\t ")).join, rows))


texts = draw_mutated_text() | draw_table() | st.lists(tokens, max_size=12).map("".join)


def run_all_readers(path, options):
    """Return the errors that are not linkmine's, by reader."""
    errors = {}
    for name, read in READERS.items():
        try:
            read(path, **options)
        except LinkmineError:
            pass
        except (Exception, pl.exceptions.PanicException) as error:
            errors[name] = error
    return errors


@given(content=texts | st.binary(max_size=30), options=options)
def test_any_file_is_read_or_rejected(write_file, content, options):
    assert run_all_readers(write_file(content), options) == {}


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(("9" * 20_000 + "x,1\n") * 3, id="a long run of digits"),
        pytest.param(f"{'9' * 5000},{'9' * 5000}\ndate,1", id="more digits than int takes"),
        "²,1,7\n³,2,8\n",
        "1e999,0",
        "?",
        'it\rm,vector,price2ags\na,"[0.1,2]",$5,x|y\nb,"[3, 4\n,7,y\n',
        "id,[1]\nid,[1]",
        "a,b,c\nx,inf,y\nz,1e999,w",
        "@relation r\n",
        "@relation r\n@attribute a integer\n@data\n9999999999999999999\n",
        "user,item,date\n,tea,1/2/20\n",
        '{"id": "a", "user": 1, "^a$": "b", "*": 2}',
        '[{"user": 1, "items": [1, 2]}, {"user": 2, "items": []}]',
        '[{"id": 1, "title": [1, 2]}, {"id": 2, "title": []}]',
    ],
)
def test_reader_crash_and_timeout_regressions(write_file, text):
    assert run_all_readers(write_file(text), {}) == {}


@given(st.lists(st.lists(tokens, max_size=3).map("".join) | cells, min_size=1, max_size=3))
def test_any_times_are_finite_or_rejected(written):
    with suppress(lm.InputError):
        assert np.isfinite(read_times(pl.Series(written))).all()


MISSING = object()
VALUES = [
    MISSING,
    None,
    True,
    0,
    -1,
    1,
    3,
    16,
    64,
    2**31,
    2**70,
    10**400,
    0.5,
    1e300,
    np.nan,
    np.inf,
]
VALUES += ["", "x", "Factors", "Product", [], [[]], [None, 1], {}, {"x": {}}]
ARRAY_MUTATIONS = {
    "cut": lambda array: array[:-1],
    "emptied": lambda array: array[:0],
    "reversed": lambda array: array[::-1],
    "flattened": lambda array: array.reshape(-1),
    "nested": lambda array: array[None],
    "as floats": lambda array: array.astype(np.float64),
    "as integers": lambda array: array.astype(np.int64),
    "zeros": np.zeros_like,
    "negated": lambda array: (-1.0 * array).astype(array.dtype),
    "all bits set": lambda array: np.full_like(array.view(np.uint8), 255).view(array.dtype),
    "huge": lambda array: np.full_like(array.view(np.uint8), 126).view(array.dtype),
    "missing": lambda array: MISSING,
}


def use_graph(graph):
    yield graph.to_polars
    for analyse in (lm.rank.pagerank, lm.rank.hits, lm.rank.betweenness, lm.network.communities):
        yield partial(analyse, graph)


def use_log(log):
    yield log.to_polars
    yield partial(lm.recommend.split, log, "last")
    for model in lm.recommend.ALS(iterations=1), lm.recommend.ItemKNN(), lm.recommend.Markov():
        yield lambda model=model: model.fit(log).recommend()


def use_learner(learner):
    for step in range(30):
        yield partial(learner.step, [step / 7, step % 3], None if step % 5 else "new")
    yield partial(learner.stream, [[0, 0], [1, 1]])


def use_model(model):
    pairs, items = planted.build_table(model.learned_from_ratings)[:200], model.items[:2]
    yield partial(repr, model)
    yield partial(model.recommend, n=3)
    yield partial(model.recommend, history=items, reasons=1)
    yield partial(model.recommend, history=dict.fromkeys(items, 4))
    yield partial(model.predict, pairs)
    yield model.similar
    yield partial(model.audience, items)


def fit_model(name):
    rated = name == "RankAndRate" or MODELS[name].learns_from != "likes"
    few = pl.col("user").str.len_chars() <= 3, pl.col("item").is_in([f"i{i}" for i in range(23)])
    data = lm.Interactions.from_table(planted.build_table(rated).filter(*few))
    if name == "RankAndRate":
        return rc.RankAndRate(rc.EASE(), rc.Biases()).fit(data)
    sides = {
        "Content": planted.build_item_features,
        "Hybrid": planted.build_item_features,
        "SocialMF": planted.build_friend_graph,
    }
    return (MODELS[name](sides[name]()) if name in sides else MODELS[name]()).fit(data)


TRIANGLE = [("a", "b", 1.0), ("b", "c", 2.0), ("c", "a", 3.0), ("c", "d", 1.0)]
SAVED = {
    "directed": (partial(lm.Graph.from_edges, TRIANGLE), use_graph),
    "undirected": (partial(lm.Graph.from_edges, TRIANGLE, directed=False), use_graph),
    "ratings": (partial(planted.build_interactions, True), use_log),
    "events": (partial(planted.build_interactions, False), use_log),
    "learner": (
        lambda: lm.learn.OnlineHarmonic(centres=6).fit(np.eye(4)[:, :2], ["a", "b", None, None]),
        use_learner,
    ),
    **{name: (partial(fit_model, name), use_model) for name in [*MODELS, "RankAndRate"]},
}


@pytest.fixture(scope="module")
def valid_contents(tmp_path_factory):
    @cache
    def load_contents(name):
        lm.save(SAVED[name][0](), path := tmp_path_factory.mktemp("saved") / "valid.lmk")
        return read_container(Source(path))

    return load_contents


def iter_key_paths(tree):
    for key, branch in tree.items():
        yield (key,)
        if isinstance(branch, dict):
            yield from ((key, *rest) for rest in iter_key_paths(branch))


def replace_at_path(tree, path, value):
    key, *rest = path
    changed = {**tree, key: replace_at_path(tree[key], rest, value) if rest else value}
    return {key: branch for key, branch in changed.items() if branch is not MISSING}


def forge_parameter(contents, path, value):
    return contents._replace(parameters=replace_at_path(contents.parameters, path, value))


def forge_array(contents, name, change):
    with np.errstate(all="ignore"):
        array = ARRAY_MUTATIONS[change](contents.arrays[name])
    return contents._replace(arrays=replace_at_path(contents.arrays, [name], array))


def forge_length(contents, old, new):
    """Change every axis of one length, so that the arrays still agree."""
    arrays = {
        name: np.resize(array, [new if size == old else size for size in array.shape])
        for name, array in contents.arrays.items()
    }
    return contents._replace(arrays=arrays)


def list_forgeries(contents):
    """List the ways to change one thing, each as a function and its arguments."""
    paths = list(iter_key_paths(contents.parameters))
    lengths = sorted({size for array in contents.arrays.values() for size in array.shape})
    return [
        *((forge_array, name, change) for name in contents.arrays for change in ARRAY_MUTATIONS),
        *((forge_length, old, new) for old in lengths for new in (0, 1, old + 16, 2 * old)),
        *((forge_parameter, path, value) for path in paths for value in VALUES),
    ]


def load_and_use(name, forged, path):
    """Return the error, if it is not linkmine's. Absurd numbers may overflow, and warn of it."""
    write_container(forged, path)
    try:
        with suppress(LinkmineError), catch_warnings(action="ignore", category=RuntimeWarning):
            for use in SAVED[name][1](lm.load(path)):
                with suppress(LinkmineError):
                    use()
    except (Exception, pl.exceptions.PanicException) as error:
        return error
    return None


@pytest.mark.parametrize("name", SAVED)
@given(data=st.data())
@settings(max_examples=settings().max_examples // 6)
def test_any_forged_file_is_rejected_or_safe_to_use(valid_contents, tmp_path, name, data):
    forge, *arguments = data.draw(st.sampled_from(list_forgeries(valid_contents(name))))
    assert (
        load_and_use(name, forge(valid_contents(name), *arguments), tmp_path / "forged.lmk") is None
    )


@pytest.mark.parametrize(
    ("name", "forge", "arguments"),
    [
        ("directed", forge_parameter, (["directed"], False)),
        ("directed", forge_parameter, (["info", "repeats_merged"], np.inf)),
        ("undirected", forge_array, ("weights", "reversed")),
        ("Popularity", forge_parameter, (["model.info", "input"], None)),
        ("Biases", forge_parameter, (["model.state.baseline:"], MISSING)),
        ("SGD", forge_parameter, (["model.scorer.factor_count"], 64)),
        ("learner", forge_array, ("codes", "nested")),
        ("learner", forge_array, ("codes", "as floats")),
        ("learner", forge_array, ("points", "zeros")),
        ("learner", forge_parameter, (["radius"], 1e180)),
        ("learner", forge_parameter, (["radius"], 5e-324)),
        ("SVD", forge_parameter, (["model.scorer.factor_count"], -1)),
        ("BPR", forge_parameter, (["model.scorer.factor_count"], 2**31)),
        ("RBM", forge_length, (64, 2048)),
        ("BayesianMF", forge_length, (4, 1)),
        ("BayesianMF", forge_length, (16, 0)),
        ("BellKoren", forge_array, ("model.state.is_warm", "all bits set")),
        ("Content", forge_parameter, (["model.scorer.features.column_count"], 2**31)),
    ],
)
def test_forged_file_regressions(valid_contents, tmp_path, name, forge, arguments):
    write_container(forge(valid_contents(name), *arguments), path := tmp_path / "forged.lmk")
    with pytest.raises(lm.InputError, match=r"forged\.lmk"):
        lm.load(path)
