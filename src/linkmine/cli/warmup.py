"""Runs commands on synthetic files in the working directory, to fill the kernel cache.

Numba compiles a kernel per type signature, so the files differ in id type, weights and size.
"""

import io
import sys

import numpy as np
import polars as pl

import linkmine as lm
from linkmine.cli.app import app
from linkmine.generate import demo
from linkmine.recommend.registry import MODELS

_LARGE_ROW_COUNT = 900_000
_GRAPH_INPUTS = (
    "follows.csv",
    "weighted.csv",
    "weighted.csv --undirected",
    "plain.csv --undirected",
)
_INTERACTION_INPUTS = ("ratings.csv", "ratings.csv --implicit", "ratings.csv --no-value --no-time")
_SIDE_DATA_OPTIONS = {
    "SocialMF": "--friends friends.csv",
    "Content": "--item-features films.csv",
    "Hybrid": "--item-features films.csv",
}
_QUERY_COMMANDS = (
    "recommend m.lmk",
    "recommend m.lmk --user user-1 --reasons 2 --block war-1",
    "recommend m.lmk --item war-1 --item drama-1",
    "similar m.lmk",
    "predict m.lmk ratings.csv",
)


def _build_commands(inputs: tuple[str, ...], *commands: str) -> list[str]:
    return [command.replace(" ", f" {file} ", 1) for file in inputs for command in commands]


def _build_model_commands(model: str) -> list[str]:
    inputs = _INTERACTION_INPUTS[: 1 if MODELS[model].learns_from == "ratings" else None]
    supports_update = model != "Content"
    queries = [*_QUERY_COMMANDS, *(["update m.lmk new.csv"] * supports_update)]
    options = f"-o m.lmk --model {model} {_SIDE_DATA_OPTIONS.get(model, '')}"
    return [line for file in inputs for line in (f"train {file} {options}", *queries)]


SCRIPTS = {
    "train recommend similar predict update serve evaluate": [
        *(line for model in MODELS for line in _build_model_commands(model)),
        *_build_commands(
            _INTERACTION_INPUTS, "evaluate --max-users 9", "train --seconds 1 -o m.lmk"
        ),
        *_build_commands(("long-log.csv",), "train --model als --set implicit=true -o m.lmk"),
        "recommend m.lmk --user user-1",
        "evaluate ratings.csv --next-click",
    ],
    "rank describe communities links path": _build_commands(
        (*_GRAPH_INPUTS, "many.csv"),
        "rank --by pagerank,hits,katz,eigenvector,degree",
        "rank --by walk",
        "rank --by betweenness,closeness,harmonic --samples 20",
        "describe --seed 1",
        "describe --show odd-nodes",
        "communities --seed 1",
        "links --top 2",
    )
    + _build_commands(_GRAPH_INPUTS, "describe --show verdict", "rank --by betweenness,harmonic")
    + _build_commands(_GRAPH_INPUTS[1:2], "rank --by betweenness,harmonic --weighted", "path 1"),
    "label cluster embed sparsify stream": [
        *_build_commands(
            ("vectors.csv", "vectors.npy"),
            "cluster -k 3",
            "embed --seed 1",
            "sparsify --seed 1",
            "label labels.csv",
            "label labels.csv --check",
        ),
        *_build_commands(("vectors.csv",), "label --suggest 3", "stream --centres 12"),
    ],
    "influence sensors": [
        *_build_commands(
            _GRAPH_INPUTS, "influence -k 3", "influence -k 3 --model threshold --compare"
        ),
        "influence weighted.csv --probability share -k 3",
        "sensors outbreaks.csv -k 2",
    ],
    "rules itemsets suggest": _build_commands(
        ("orders.csv", "baskets.txt"),
        "rules --holdout 0.2",
        "rules --negative",
        "rules --min-count 9",
        "itemsets --min-count 9 --kind closed",
        "itemsets --min-count 9 --low-memory",
    )
    + _build_commands(
        ("shop.csv", "codes.csv", "long-codes.csv"), "rules --top 9", "itemsets --min-count 9"
    ),
    "search inspect convert generate": [
        "inspect ratings.csv",
        *_build_commands(_GRAPH_INPUTS, "convert -o g.lmk"),
        "rank g.lmk",
        "search documents.csv war",
        "generate erdos-renyi -n 99 -p 0.1",
        "generate barabasi-albert -n 99 -m 2",
        "generate watts-strogatz -n 99 -k 4 -p 0.1",
        "generate copying -n 99 -m 2",
        "generate rmat --scale 7 -m 99",
    ],
    "report": _build_commands(
        (*_GRAPH_INPUTS, *_INTERACTION_INPUTS, "orders.csv", "vectors.csv"), "report -o page.html"
    ),
}


def write_input_files() -> None:
    """Write the input files of `SCRIPTS`, and replace standard input for ``stream``."""
    follows = demo.follows(3000)
    ratings = demo.ratings(3000)
    vectors = demo.vectors(3000, 40)
    edges = lm.generate.barabasi_albert(300, 3).to_polars()
    films = ratings["film"].unique().sort()
    with_reciprocal_edges = pl.concat([edges, edges[:9].select(source="target", target="source")])
    tables = {
        "follows": follows,
        "many": demo.follows(_LARGE_ROW_COUNT),
        "plain": edges,
        "weighted": with_reciprocal_edges.with_columns(weight=1 + pl.col("source") % 3),
        "friends": edges.select(
            pl.format("user-{}", column).alias(column) for column in edges.columns
        ),
        "ratings": ratings,
        "long-log": demo.ratings(_LARGE_ROW_COUNT),
        "new": ratings.tail(30),
        "films": films.to_frame().with_columns(genre=films.str.split("-").list.first()),
        "documents": pl.DataFrame({"id": films, "text": films + " and more"}),
        "orders": (orders := demo.orders(3000)),
        "shop": demo.orders(90_000),
        "codes": orders.with_columns(pl.col("product").rank("dense")),
        "long-codes": orders.with_columns(pl.col("product").rank("dense") * 10**4),
        "outbreaks": edges.select(scenario="source", location="target", time="source"),
        "vectors": vectors.with_columns(id=pl.row_index()),
        "labels": vectors.select(id=pl.row_index(), label="label").drop_nulls(),
    }
    for name, table in tables.items():
        table.write_csv(f"{name}.csv")
    lines = orders.group_by("order", maintain_order=True).agg(pl.col("product").str.join(" "))
    lines.select("product").write_csv("baskets.txt", include_header=False)
    np.save("vectors.npy", vectors[:, 2:].to_numpy().astype(np.float32))
    sys.stdin = io.TextIOWrapper(io.BytesIO(vectors[40:99, 2:].write_csv().encode()))


if __name__ == "__main__":
    write_input_files()
    for line in SCRIPTS[sys.argv[1]]:
        app(line.split(), standalone_mode=False)
