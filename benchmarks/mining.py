"""Itemsets and rules, from baskets in memory to a result that holds the items' names.

Each library starts from its native form of the baskets. The checksum is the number of results, the
sum of their counts and the sum of their lengths. The reference is PyFIM; for all rules, rusket.
"""

import gc
import pickle
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.protocol import Case, Contender, Job, Trial

# The minimum count for frequent, closed and maximal sets; then a count and a confidence for rules
# with one consequent item, and for all rules.
REAL_DATASETS = {
    "chess": ("chess.dat", 1300, 1300, 900, (2000, 0.95), (2400, 0.95)),
    "mushroom": ("mushroom.dat.gz", 300, 1, 5, (1000, 0.9), (2000, 0.9)),
    "retail": ("retail.dat.gz", 4, 3, 5, (10, 0.5), (10, 0.5)),
    "T10I4D100K": ("T10I4D100K.dat.gz", 4, 4, 5, (20, 0.5), (100, 0.5)),
    "groceries": ("groceries.csv", 2, 2, 2, (3, 0.5), (4, 0.5)),
    "supermarket": ("supermarket.arff.gz", 93, 93, 93, (140, 0.8), (230, 0.8)),
}
KINDS = ("frequent", "closed", "maximal", "rules", "all-rules")
DENSE_DATASETS = ("chess", "mushroom", "supermarket", "survey")


def generate_survey(row_count: int) -> list[list[str]]:
    """Draw answers to 24 questions from 20 types of people. Dense, and many rows are equal."""
    random = np.random.default_rng(0)
    types = random.choice(3, (20, 24), p=[0.8, 0.15, 0.05])
    answers = types[random.integers(0, 20, row_count)]
    is_noise = random.random(answers.shape) < 0.04
    answers = np.where(is_noise, random.integers(0, 3, answers.shape), answers)
    return [
        [f"q{question}={answer}" for question, answer in enumerate(row)] for row in answers.tolist()
    ]


def generate_order_lines(
    line_count: int, product_count: int = 100_000
) -> tuple[np.ndarray, np.ndarray]:
    """Draw orders of about five lines over skewed products, some of which go in pairs."""
    random = np.random.default_rng(0)
    orders = np.sort(random.integers(0, line_count // 5, line_count))
    products = (product_count * random.random(line_count) ** 3).astype(np.int64)
    paired = np.flatnonzero((random.random(line_count - 1) < 0.15) & (orders[1:] == orders[:-1]))
    products[paired + 1] = products[paired] ^ 1
    return orders, products


def generate_shop_baskets(line_count: int) -> list[list[str]]:
    orders, products = generate_order_lines(line_count)
    baskets = np.split(products, np.flatnonzero(np.diff(orders)) + 1)
    return [sorted({f"sku{product}" for product in basket.tolist()}) for basket in baskets]


def generate_cases(kind, data_directory, scratch_directory, scale):
    def read_lists(path):
        import linkmine as lm

        return lm.read_baskets(path).to_lists()

    def build_case(load_lists, thresholds):
        lists, threshold = load_lists(), thresholds[KINDS.index(kind)]
        (path := scratch_directory / "baskets.pickle").write_bytes(pickle.dumps(lists))
        count, confidence = threshold if kind.endswith("rules") else (threshold, None)
        case = Case("", path, {"kind": kind, "count": count, "confidence": confidence})
        trial = (prepare_rusket if kind == "all-rules" else prepare_pyfim)("fpgrowth", case, None)
        return path, case.parameters, np.asarray(trial.extract_answer(trial.run()))

    for name, (file, *thresholds) in REAL_DATASETS.items():
        if data_directory is not None and (path := data_directory / "baskets" / file).exists():
            yield name, partial(build_case, partial(read_lists, path), thresholds)
    rows, lines = int(50_000 * scale), int(2e6 * scale)
    counts = [rows // 10, rows // 8, rows // 10, (rows // 5, 0.95), (rows // 3, 0.95)]
    yield f"survey {rows / 1000:g}k", partial(build_case, partial(generate_survey, rows), counts)
    yield (
        f"shop {lines / 1e6:g}M",
        partial(build_case, partial(generate_shop_baskets, lines), [2, 2, 2, (20, 0.1), (20, 0.1)]),
    )


def prepare_linkmine(case: Case, _) -> Trial:
    import linkmine as lm

    baskets = lm.Baskets.from_lists(pickle.loads(case.path.read_bytes()))
    kind, count, confidence = case.parameters.values()

    def run():
        uncached = lm.Baskets(
            baskets.ids, baskets.items, replace(baskets.contents), baskets.info, baskets.layout
        )
        if confidence is not None:
            return lm.rules.mine(
                uncached, count, confidence, max_consequent=1 if kind == "rules" else None
            ).table
        return lm.rules.itemsets(uncached, count, kind=kind).table

    def summarise(table):
        return [len(table), table["count"].sum(), table.to_series().list.len().sum()]

    return Trial(run, summarise)


def prepare_pyfim(algorithm, case: Case, _) -> Trial:
    import fim

    gc.disable()  # otherwise the collector repeatedly scans the growing list of tuples
    # Without an empty basket, PyFIM omits the itemsets that are in every basket.
    lists = [*pickle.loads(case.path.read_bytes()), []]
    kind, count, confidence = case.parameters.values()
    mine = partial(getattr(fim, algorithm), lists, supp=-count)
    if kind == "rules":
        run = partial(mine, target="r", conf=100 * confidence, zmin=2, report="ascl", mode="o")
        return Trial(
            run, lambda rules: [len(rules), sum(r[2] for r in rules), sum(len(r[1]) for r in rules)]
        )
    run = partial(mine, target={"frequent": "s", "closed": "c", "maximal": "m"}[kind])
    return Trial(
        run, lambda sets: [len(sets), sum(s[1] for s in sets), sum(len(s[0]) for s in sets)]
    )


def prepare_pyfim_counting(algorithm, case: Case, _) -> Trial:
    """Only count the sets by length and support, so that PyFIM builds no Python tuples."""

    def summarise(spectrum):
        lengths, counts = np.array(list(spectrum), np.int64).T
        frequencies = np.array(list(spectrum.values()), np.int64)
        return [frequencies.sum(), counts @ frequencies, lengths @ frequencies]

    return Trial(partial(prepare_pyfim(algorithm, case, None).run, report="#"), summarise)


def prepare_rusket(algorithm, case: Case, _) -> Trial:
    import rusket

    lists = pickle.loads(case.path.read_bytes())
    table = rusket.from_transactions([[str(item) for item in basket] for basket in lists])
    kind, count, confidence = case.parameters.values()
    mine = partial(getattr(rusket, algorithm), table, (count - 0.5) / len(lists))

    def summarise(found, column):
        counts = (found["support"] * len(lists)).round()
        return [len(found), round(counts.sum()), found[column].map(len).sum()]

    if kind == "frequent":
        return Trial(mine, lambda sets: summarise(sets, "itemsets"))
    metrics = ["support", "confidence", "lift", "leverage", "conviction"]
    generate_rules = partial(
        rusket.association_rules, min_threshold=confidence - 1e-9, return_metrics=metrics
    )
    return Trial(
        lambda: generate_rules(mine(), len(lists)), lambda rules: summarise(rules, "antecedents")
    )


def build_job(kind, target):
    contenders = {"linkmine": Contender(prepare_linkmine)}
    for algorithm in ("eclat", "fpgrowth"):
        if kind != "all-rules":  # PyFIM's consequents have one item
            contenders[f"PyFIM {algorithm}"] = Contender(partial(prepare_pyfim, algorithm))
        if kind in ("frequent", "all-rules"):  # rusket's closed sets are wrong on some inputs
            contenders[f"rusket {algorithm}"] = Contender(partial(prepare_rusket, algorithm))
        if kind == "frequent":
            counting = Contender(partial(prepare_pyfim_counting, algorithm), target=0)
            contenders[f"PyFIM {algorithm}, counts only"] = counting
    dense_targets = dict.fromkeys(DENSE_DATASETS, 12) if kind == "frequent" else {}
    return Job(partial(generate_cases, kind), contenders, target, targets_by_input=dense_targets)


JOBS = {kind: build_job(kind, target) for kind, target in zip(KINDS, (5, 3, 3, 6, 6), strict=True)}
