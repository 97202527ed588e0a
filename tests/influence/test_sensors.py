import pytest

import linkmine as lm
from linkmine.influence import sensors

IMPACTS = "scenario,sensor,impact\n1,a,2\n1,b,6\n1,-1,10\n2,b,1\n2,c,0\n2,-1,20\n3,-1,3\n"
CASCADES = [
    ("flu", "ann", "2020-01-01"),
    ("flu", "bo", "2020-01-02"),
    ("flu", "cy", "2020-01-02"),
    ("flu", "di", "2020-01-09"),
    ("flu", "ann", "2020-01-20"),
    ("cat", "cy", "2020-02-01"),
    ("cat", "di", "2020-02-03"),
    ("tax", "di", "2020-03-01"),
]


def test_impact_is_the_minimum_over_detecting_sensors(write_file):
    result = sensors(write_file(IMPACTS, "impacts.csv"), 2, swap=False)
    assert result.table["location"].to_list() == ["b", "a"]
    assert result.table["impact"].to_list() == pytest.approx([10 / 3, 6 / 3])
    stats = [result.info[name] for name in ("impact_before", "detected", "lower_bound")]
    assert stats == pytest.approx([11, 2 / 3, 5 / 3])
    swapped = sensors(write_file(IMPACTS, "impacts.csv"), 2)
    assert (swapped.info["greedy_impact"], swapped.info["impact"]) == pytest.approx((2, 5 / 3))


def test_selection_constraints(write_file):
    data = lm.read_scenarios(write_file(IMPACTS, "impacts.csv"))
    assert sensors(data, 1, barred=["b"]).table["location"].to_list() == ["c"]
    assert sensors(data, 1, chosen=["c"]).table.rows() == [pytest.approx(("a", 8 / 3, 5 / 3))]
    assert sensors(data, costs={"a": 1, "b": 5, "c": 1}, budget=2).info["impact"] == pytest.approx(
        5 / 3
    )
    assert sensors(data).table["location"].to_list() == ["b", "a", "c"]
    with pytest.raises(lm.InputError, match="only 3 locations"):
        sensors(data, 4)


@pytest.mark.parametrize(
    "text",
    [
        IMPACTS.replace(",", ";")
        .replace("-1", "None")
        .upper()
        .replace(";A", ";a")
        .replace(";B;", ";b;")
        .replace(";C;", ";c;"),
        IMPACTS.partition("\n")[2].replace(",", "\t"),
        "Water study\n\n"
        + "".join(",".join(row.split(",")[::-1]) + "\r\n" for row in IMPACTS.split()),
        IMPACTS + "1,a,9\n",
    ],
)
def test_table_format_variants(write_file, text):
    assert (
        sensors(write_file(text, "b.csv")).table.rows()
        == sensors(write_file(IMPACTS, "a.csv")).table.rows()
    )


def test_undetected_impact_defaults_to_the_maximum():
    rows = [(1, "a", 2), (1, "b", 6), (2, "b", 1)]
    assert sensors(rows).info["impact_before"] == 6
    assert "impact is the maximum" in lm.read_scenarios(rows).info["notes"][-1]
    assert sensors(lm.read_scenarios(rows, undetected=100)).info["impact_before"] == 100


@pytest.mark.parametrize(
    ("objective", "location", "before", "after"),
    [(None, "cy", 7 / 3, 2 / 3), ("time", "cy", 8 * 86400, 3 * 86400), ("detection", "di", 1, 0)],
)
def test_cascade_objectives(objective, location, before, after):
    result = sensors(lm.read_scenarios(CASCADES, objective=objective), 1)
    assert result.table["location"].to_list() == [location]
    assert (result.info["impact_before"], result.info["impact"]) == pytest.approx((before, after))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scenario,sensor,impact\n1,a,-2\n", "line 2: the impact -2 is negative"),
        ("scenario,sensor,impact\n1,a,1\n1,b,lots\n", "line 3: 'impact' holds 'lots'"),
        ("scenario,sensor,x,y\n1,a,1,2\n", "cannot infer which columns"),
        ("a\nb\n", "cannot infer which columns"),
    ],
)
def test_invalid_tables_are_rejected(write_file, text, message):
    with pytest.raises(lm.InputError, match=message):
        lm.read_scenarios(write_file(text, "bad.csv"))


@pytest.mark.parametrize("undetected_marker", ["none", "-1", "-1.0"])
@pytest.mark.parametrize(("objective", "impact"), [(None, 77.5), ("detection", 0.75)])
def test_undetected_marker_is_not_a_location(write_file, undetected_marker, objective, impact):
    text = "scenario,sensor,minutes\nA,x,10\nB,y,20\n" + "".join(
        f"{s},{undetected_marker},100\n" for s in "ABCD"
    )
    result = sensors(lm.read_scenarios(write_file(text, "t.csv"), objective=objective), 1)
    assert result.table.select("location", "impact").rows() == [("x", impact)]


def test_header_and_row_numbers_are_not_data(write_file):
    assert (
        str(lm.read_scenarios(write_file("event,guest\nE,ann\nF,bo\n", "a.csv")))
        == "2 scenarios and 2 locations"
    )
    named = lm.read_scenarios(write_file("wer,was\nann,E\nbo,E\n", "b.csv"), scenario="was")
    assert named.locations.to_list() == ["ann", "bo"]
    numbered = write_file("id,story,site\n1,s,a\n2,s,b\n3,t,b\n4,t,c\n", "c.csv")
    assert sensors(numbered, 1).table["location"].to_list() == ["b"]
