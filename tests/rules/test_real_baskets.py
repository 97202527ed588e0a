"""Published and independently computed results on public data."""

import pytest

import linkmine as lm
from linkmine.rules import itemsets, mine, weka

BANK = "bank-data-final.arff"


@pytest.fixture
def read_baskets(real_data):
    return lambda name, **options: lm.read_baskets(real_data / "baskets" / name, **options)


@pytest.mark.parametrize(
    ("name", "shape", "min_count", "itemset_counts", "min_confidence", "rules"),
    [
        (BANK, (600, 25), 60, [821, 821, 372], 0.9, (9, 9)),
        (BANK, (600, 25), 150, [33, 33, 14], 0.5, (49, 43)),
        ("groceries.csv", (9835, 169), 10, [13_492, 13_464, 7794], 0.5, (5829, 5668)),
        ("BreadBasket_DMS.csv.gz", (9531, 95), 10, [537, 537, 298], 0.5, (115, 115)),
        ("supermarket.arff.gz", (4627, 124), 695, [2066, 2066, 1072], 0.9, (16, 16)),
        ("Corel5k-sparse.arff", (5000, 873), 25, [1359, 1312, 942], 0.8, (124, 112)),
        ("chess.dat", (3196, 75), 2557, [8227, 5083, 226], 0.95, (145_035, 36_776)),
        ("mushroom.dat.gz", (8124, 119), 2438, [2735, 427, 63], 0.9, (24_408, 8030)),
        ("retail.dat.gz", (88_162, 16_470), 177, [2691, 2691, 1341], 0.5, (2034, 1886)),
        ("T10I4D100K.dat.gz", (100_000, 870), 500, [1073, 1073, 585], 0.9, (532, 415)),
    ],
)
@pytest.mark.parametrize("method", ["eclat", "apriori"])
def test_reference_counts(
    read_baskets, method, name, shape, min_count, itemset_counts, min_confidence, rules
):
    baskets = read_baskets(name, ignore="income") if name == BANK else read_baskets(name)
    options = {
        "method": method,
        "exclude": baskets.info["first_values"] if min_count == 150 else None,
    }
    assert (baskets.n_baskets, baskets.n_items) == shape
    kinds = ("frequent", "closed", "maximal")
    assert [
        len(itemsets(baskets, min_count, kind=kind, **options)) for kind in kinds
    ] == itemset_counts
    results = (
        mine(baskets, min_count, min_confidence, max_consequent=size, **options)
        for size in (None, 1)
    )
    assert tuple(map(len, results)) == rules


@pytest.mark.parametrize(
    ("name", "frequent", "closed", "maximal"),
    [
        ("chess.dat", (5_764_922, 1300), (1_247_700, 1300), (171_730, 900)),
        ("mushroom.dat.gz", (5_259_785, 300), (238_709, 1), (34_131, 5)),
        ("retail.dat.gz", (4_106_008, 4), (1_172_354, 3), (212_923, 5)),
        ("T10I4D100K.dat.gz", (3_159_067, 4), (1_023_614, 4), (306_389, 5)),
    ],
)
def test_large_reference_counts(read_baskets, name, frequent, closed, maximal):
    baskets = read_baskets(name)
    for kind, (expected, min_count) in {
        "frequent": frequent,
        "closed": closed,
        "maximal": maximal,
    }.items():
        assert len(itemsets(baskets, min_count, kind=kind)) == expected


def test_wekas_bank_run(read_baskets):
    options = {"metric": "lift", "min_metric": 1.1, "min_support": 0.01}
    result = weka(read_baskets(BANK, ignore="income"), drop_first=True, **options)
    assert (result.info["support"], result.info["cycles"], result.info["itemsets_by_size"]) == (
        0.25,
        15,
        [10, 17, 6],
    )
    rules = {
        (" ".join(left), " ".join(right)): metrics for left, right, *metrics in result.table.rows()
    }
    pairs = [
        ("married=YES save_act=YES", "pep=NO"),
        ("age=52_max", "save_act=YES"),
        ("married=YES", "pep=NO save_act=YES"),
        ("married=YES", "pep=NO"),
        ("current_act=YES married=YES", "pep=NO"),
    ]
    assert [set(sides) for sides in rules] == [set(pair) for pair in pairs for _ in range(2)]
    assert rules[pairs[0]][2:] == pytest.approx([0.6318, 1.1628, 0.0408, 1.2402, 1.23], abs=2e-3)
    assert weka(read_baskets(BANK, ignore="income"), **options).info["itemsets_by_size"] == [
        19,
        50,
        16,
    ]
    assert weka(read_baskets(BANK, binning="width"), drop_first=True, **options).info[
        "itemsets_by_size"
    ] == [11, 19, 6]


def test_wekas_default_runs(read_baskets):
    result = weka(read_baskets("supermarket.arff.gz"))
    assert (result.info["min_count"], result.info["cycles"]) == (694, 17)
    assert result.info["itemsets_by_size"] == [44, 380, 910, 633, 105, 1]
    assert result.table["count"].to_list() == [723, 696, 705, 746, 779, 725, 701, 866, 757, 877]
    assert result.table.row(0)[:2] == (
        ["biscuits", "frozen foods", "fruit", "total=high"],
        ["bread and cake"],
    )
    result = weka(read_baskets("weather.nominal.arff"))
    assert (result.info["support"], result.info["cycles"], result.info["itemsets_by_size"]) == (
        0.15,
        17,
        [12, 47, 39, 6],
    )
    assert (["outlook=overcast"], ["play=yes"], 4) in result.table[:2, :3].rows()


def test_the_bank_table_is_equal_as_csv_and_arff(read_baskets):
    assert read_baskets("bank-data.csv").to_lists() == read_baskets("bank-data.arff").to_lists()
