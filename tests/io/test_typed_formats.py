"""JSON records that Polars misreads, and the limits on JSON and workbooks."""

import json
import math

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkmine.io.table.json_records import MAX_DEPTH
from linkmine.runtime.errors import InputError
from tests.io.source_helpers import ROWS, build_zip, read_rows

BIG = 1294030472427835393
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text('a"\\[{', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@pytest.mark.parametrize("template", ["{}\n{}\n{}", "[{},\n{}, {}]"])
def test_large_ids_stay_distinct_beside_floats(write_file, template):
    records = [json.dumps({"id": value, "ids": [value]}) for value in (BIG, BIG + 1, 2.0)]
    expected = [(value, [value]) for value in (BIG, BIG + 1, 2)]
    assert read_rows(write_file(template.format(*records))) == expected


def test_nan_is_read(write_file):
    first, second = read_rows(write_file('{"user": 1, "price": NaN}\n{"user": 2, "price": 1.5}\n'))
    assert (first[0], math.isnan(first[1]), second) == (1, True, (2, 1.5))


@given(st.lists(json_values, min_size=1, max_size=5))
def test_an_unused_field_may_hold_anything(write_file, values):
    text = "\n".join(json.dumps({"id": BIG + n, "other": value}) for n, value in enumerate(values))
    assert [row[0] - BIG for row in read_rows(write_file(text))] == list(range(len(values)))


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_json_depth_is_limited(write_file, opening, closing):
    def write_record(depth):
        return write_file(
            f'{{"text": "\\\\\\"{"[" * 99}", "x": {opening * depth}1{closing * depth}}}'
        )

    assert len(read_rows(write_record(MAX_DEPTH - 1))) == 1
    with pytest.raises(InputError, match="nested 501 levels deep, and the limit is 32"):
        read_rows(write_record(500))


@pytest.mark.parametrize("reference", ["XFD1048576", "XFD3", "Z1048576"])
def test_a_distant_cell_is_rejected_only_if_its_sheet_is_loaded(tmp_path, reference):
    workbook = openpyxl.Workbook()
    for row in [("source", "target"), *ROWS]:
        workbook.active.append(row)
    workbook.active[reference].number_format = "0.00"  # a style alone takes no memory
    workbook.create_sheet("R&D <1>")[reference] = "x"
    workbook.save(path := tmp_path / "a.xlsx")
    assert read_rows(path, sheet=1) == ROWS
    for sheet in (None, 2):
        with pytest.raises(InputError, match=r"only 1 value in .* too sparse"):
            read_rows(path, sheet=sheet)


def test_keys_that_are_ids_do_not_become_columns(write_file):
    maps = [json.dumps({f"key{number}": 1}) for number in range(5000)]
    rows = read_rows(write_file("\n".join(f'{{"id": 1, "counts": {text}}}' for text in maps)))
    assert rows == [(1, text) for text in maps]
    with pytest.raises(InputError, match="too few keys in common"):
        read_rows(write_file("\n".join(maps)))


def test_a_distant_cell_in_an_ods_file_is_rejected(write_file):
    def format_row(*values):
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        return f"<table:table-row>{''.join(map(cell.format, values))}</table:table-row>"

    def write_ods(last_row):
        rows = "".join(format_row(*row) for row in [("source", "target"), *ROWS])
        padding = """<table:table-row table:number-rows-repeated="1048000">\
<table:table-cell table:number-columns-repeated="1024"/></table:table-row>"""
        members = {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f'<table:table table:name="S">{rows}{padding}{last_row}</table:table>',
        }
        return write_file(build_zip(members), "a.ods")

    assert read_rows(write_ods("")) == ROWS
    with pytest.raises(InputError, match="1,048,004 rows and 3 columns"):
        read_rows(write_ods(format_row("x", "y", "z")))
