"""Every public function and command at three sizes: ``python -m benchmarks.public_api [WORD]...``.

The inputs are linkmine's demo tables, with text ids and skewed counts. Each WORD selects the jobs
whose name contains it.
"""

import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial
from time import perf_counter

import polars as pl

import linkmine as lm
from linkmine import generate, influence, learn, network, rank, recommend, rules
from linkmine.generate import demo
from linkmine.recommend import overview
from linkmine.recommend.registry import MODELS

SIZES = (10_000, 200_000, 2_000_000)
SEED = 2027
SINGLE_RUN_SECONDS = 0.5  # a slower job is timed only once


class Inputs:
    """Input files of one size in the working directory, and their datasets.

    The number of vectors is a tenth of ``row_count``.
    """

    def __init__(self, row_count):
        self.row_count, self.node_count = row_count, row_count // 10
        for name in "follows", "orders", "ratings":
            getattr(demo, name)(row_count, seed=SEED).write_csv(f"{name}.csv")
        demo.vectors(self.node_count, seed=SEED).write_csv("vectors.csv")
        demo.vectors(self.node_count, 0, seed=SEED + 1).write_csv("stream.csv")
        orders = pl.read_csv("orders.csv")
        orders.group_by(id="order").agg(text=pl.col("product").str.join(" ")).write_csv("texts.csv")
        orders.select(cascade="product", node="order", time=pl.row_index()).write_csv("cases.csv")
        self.graph, self.baskets = lm.read_graph("follows.csv"), lm.read_baskets("orders.csv")
        self.interactions, self.vectors = (
            lm.read_interactions("ratings.csv"),
            lm.read_vectors("vectors.csv"),
        )
        self.hub_ids, self.models = rank.degree(self.graph, "in").top(5)["node"].to_list(), {}
        self.knn_graph, self.rules = learn.knn_graph(self.vectors), rules.top(self.baskets)
        self.films = pl.DataFrame([self.interactions.items]).with_columns(
            genre=pl.col("item").str.split("-").list.first()
        )
        self.pairs = (
            self.interactions.to_polars().sample(row_count // 10, seed=0).select("user", "item")
        )

    def fit(self, name):
        trust_edges = pl.DataFrame(
            {"source": self.interactions.users, "target": self.interactions.users.shuffle(0)}
        )
        side_data = {"SocialMF": [lm.Graph.from_edges(trust_edges)], "Content": [self.films]}
        model = MODELS[name](*side_data.get(name.replace("Hybrid", "Content"), []))
        self.models[name] = model.fit(self.interactions)

    def get_model(self, name):
        return self.models.get(name) or self.fit(name) or self.models[name]


def _build_jobs(package, names, call):
    prefix = package.__name__.removeprefix("linkmine.")
    return {f"{prefix}.{name}": partial(call, getattr(package, name)) for name in names.split()}


def _build_model_jobs(name):
    return {
        f"{name}.fit": lambda d: d.fit(name),
        f"{name}.recommend": lambda d: d.get_model(name).recommend(),
        f"{name}.recommend, a newcomer": lambda d: d.get_model(name).recommend(
            history={"war-1": 5, "drama-2": 4}, reasons=2
        ),
        f"{name}.similar": lambda d: d.get_model(name).similar(),
        f"{name}.predict": lambda d: d.get_model(name).predict(d.pairs),
    }


FUNCTIONS = {
    "read_graph": lambda d: lm.read_graph("follows.csv"),
    "read_baskets": lambda d: lm.read_baskets("orders.csv"),
    "stream_baskets": lambda d: lm.stream_baskets("orders.csv"),
    "read_interactions": lambda d: lm.read_interactions("ratings.csv"),
    "read_vectors": lambda d: lm.read_vectors("vectors.csv"),
    "read_documents": lambda d: lm.read_documents("texts.csv"),
    "read_features": lambda d: lm.read_features("texts.csv"),
    "read_scenarios": lambda d: lm.read_scenarios("cases.csv"),
    "write_graph, CSV": lambda d: lm.write_graph(d.graph, "copy.csv"),
    "write_graph, Pajek": lambda d: lm.write_graph(d.graph, "copy.net"),
    "save and load": lambda d: (lm.save(d.graph, "graph.lmk"), lm.load("graph.lmk")),
    "scale.convert": lambda d: lm.scale.convert("follows.csv", "graph.lmk", memory=0.1),
    "Graph.subgraph": lambda d: d.graph.subgraph(d.graph.ids[::2]),
    "Graph.to_undirected": lambda d: d.graph.to_undirected(),
    "Graph.to_scipy": lambda d: d.graph.to_scipy(),
    **_build_jobs(
        rank, "pagerank hits katz eigenvector degree diagnose_walk", lambda f, d: f(d.graph)
    ),
    **_build_jobs(rank, "trustrank spam_mass", lambda f, d: f(d.graph, d.hub_ids)),
    **_build_jobs(rank, "betweenness closeness harmonic_centrality", lambda f, d: f(d.graph, 512)),
    "rank.agreement": lambda d: rank.agreement(
        {direction: rank.degree(d.graph, direction) for direction in ("in", "out")}
    ),
    "rank.search": lambda d: rank.search(lm.read_documents("texts.csv"), "tea fish"),
    **_build_jobs(
        network,
        "summary clustering components cores diameter distances power_law odd_nodes communities "
        "links evaluate_links verdict",
        lambda f, d: f(d.graph),
    ),
    "network.path": lambda d: network.path(d.graph, d.graph.ids[0], d.hub_ids[4]),
    "network.distances_from": lambda d: network.distances_from(d.graph, d.graph.ids[0]),
    **_build_jobs(generate, "barabasi_albert copying", lambda f, d: f(d.node_count, 10)),
    "generate.erdos_renyi": lambda d: generate.erdos_renyi(d.node_count, m=d.row_count),
    "generate.watts_strogatz": lambda d: generate.watts_strogatz(d.node_count, 20, 0.1),
    "generate.rmat": lambda d: generate.rmat(d.node_count.bit_length(), d.row_count),
    "generate.chung_lu": lambda d: generate.chung_lu(d.graph.incoming.degrees()),
    "generate.stochastic_blocks": lambda d: generate.stochastic_blocks(
        [d.node_count // 10] * 10, [[20 / d.node_count] * 10] * 10
    ),
    "generate.fiedler, a thousandth of the edges": lambda d: generate.fiedler(
        generate.watts_strogatz(d.row_count // 2000 + 10, 4, 0.1)
    ),
    "generate.rewire": lambda d: generate.rewire(d.graph),
    **_build_jobs(rules, "top sizes", lambda f, d: f(d.baskets)),
    "rules.top, by lift": lambda d: rules.top(d.baskets, metric="lift"),
    "rules.top, negative": lambda d: rules.top(d.baskets, negative=True),
    **_build_jobs(rules, "itemsets mine", lambda f, d: f(d.baskets, min_support=0.001)),
    "rules.weka": lambda d: rules.weka(d.baskets, min_support=0.001),
    "rules.check": lambda d: rules.check(d.rules, d.baskets),
    "rules.suggest": lambda d: rules.suggest(d.rules, ["tea-1"]),
    **{label: job for name in MODELS for label, job in _build_model_jobs(name).items()},
    "recommend.auto, given 5 s": lambda d: recommend.auto(d.interactions, 5),
    "recommend.folds": lambda d: list(recommend.folds(d.interactions)),
    "recommend.metrics.ndcg": lambda d: recommend.metrics.ndcg(d.graph.ids, d.graph.ids[::9]),
    "recommend.metrics.rmse": lambda d: recommend.metrics.rmse(*[d.interactions.events.values] * 2),
    "ALS.audience": lambda d: d.get_model("ALS").audience("war-1"),
    "ALS.recommend_group": lambda d: d.get_model("ALS").recommend_group(["user-1", "user-2"]),
    "ALS.update": lambda d: d.get_model("ALS").update([("user-1", "war-1", 4.0)]),
    **_build_jobs(recommend, "split evaluate evaluate_next replay", lambda f, d: f(d.interactions)),
    **_build_jobs(overview, "users items periods item_map", lambda f, d: f(d.interactions)),
    **_build_jobs(influence, "seeds compare", lambda f, d: f(d.graph, reverse=True)),
    "influence.seeds, threshold": lambda d: influence.seeds(d.graph, 50, "threshold", reverse=True),
    "influence.spread": lambda d: influence.spread(d.graph, d.hub_ids, 1000, reverse=True),
    "influence.celf": lambda d: influence.celf(d.graph, 10, runs=64, reverse=True),
    "influence.lazy_greedy": lambda d: influence.lazy_greedy(
        influence.Coverage(dict(enumerate(d.baskets.to_lists()))), 10
    ),
    "influence.sensors": lambda d: influence.sensors(lm.read_scenarios("cases.csv"), 10),
    **_build_jobs(learn, "neighbours knn_graph", lambda f, d: f(d.vectors)),
    "learn.epsilon_graph": lambda d: learn.epsilon_graph(d.vectors, 2.2),
    **_build_jobs(
        learn, "label harmonic poisson check_labels", lambda f, d: f(d.knn_graph, d.vectors.labels)
    ),
    **_build_jobs(
        learn,
        "suggest spectral_clustering embed laplacian resistances sparsify",
        lambda f, d: f(d.knn_graph),
    ),
    "GraphClassifier.fit": lambda d: learn.GraphClassifier().fit(
        d.vectors.values, d.vectors.labels.rank("dense").cast(int).fill_null(-1).to_numpy()
    ),
    "OnlineHarmonic.fit": lambda d: learn.OnlineHarmonic().fit(d.vectors),
}

COMMANDS = [
    *(f"{name} follows.csv" for name in ["rank", "describe", "communities", "links", "influence"]),
    "path follows.csv @art-2",
    "convert follows.csv -o graph.lmk",
    "search texts.csv tea",
    "generate rewire --like follows.csv",
    "rules orders.csv -o rules.csv",
    "suggest rules.csv tea-1",
    "itemsets orders.csv --min-support 0.001",
    "train ratings.csv --model als -o model.lmk",
    *(f"{name} model.lmk" for name in ("recommend", "similar")),
    "predict model.lmk ratings.csv",
    "update model.lmk ratings.csv -o newer.lmk",
    "evaluate ratings.csv",
    "sensors cases.csv -k 10",
    *(f"{name} vectors.csv" for name in ["label", "cluster", "embed", "sparsify", "stream"]),
    *(f"report {name}.csv -o page.html" for name in ["follows", "orders", "ratings", "vectors"]),
]


def _run_command(line, inputs):
    with open("stream.csv") as points:  # noqa: PTH123
        command = [sys.executable, "-m", "linkmine", *line.split()]
        process = subprocess.run(command, stdin=points, capture_output=True)
    if process.returncode:
        raise lm.InputError(process.stderr.decode().splitlines()[-1])


def _time_job(job, inputs):
    start = perf_counter()
    job(inputs)
    return perf_counter() - start


def _time_best_run(job, inputs, *, is_warm):
    first = _time_job(job, inputs)
    return first if is_warm and first > SINGLE_RUN_SECONDS else min(first, _time_job(job, inputs))


def main(filters):
    jobs = FUNCTIONS | {f"linkmine {line}": partial(_run_command, line) for line in COMMANDS}
    jobs = {
        name: job
        for name, job in jobs.items()
        if any(substring in name for substring in filters or [""])
    }
    print(f"| seconds | {' | '.join(f'{row_count:,}' for row_count in SIZES)} | growth |")
    print("|---|" + "--:|" * (len(SIZES) + 1))
    with tempfile.TemporaryDirectory() as scratch:
        directories = [tempfile.mkdtemp(dir=scratch) for _ in SIZES]
        inputs = []
        for directory, row_count in zip(directories, SIZES, strict=True):
            with chdir(directory):
                inputs.append(Inputs(row_count))
        for name, job in jobs.items():
            times = []
            try:
                for directory, sized_inputs in zip(directories, inputs, strict=True):
                    with chdir(directory):
                        times.append(_time_best_run(job, sized_inputs, is_warm=bool(times)))
                growth = f"{times[-1] / times[-2]:.1f}"
            except lm.LinkmineError as error:
                growth = f"refused: {error}"
            print(f"| {name} | {' | '.join(f'{t:.3g}' for t in times)} | {growth} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
