import csv
import errno
import json

import openpyxl
import polars as pl
import pytest

from linkmine import InputError
from linkmine.io.atomic_write import open_atomic
from linkmine.io.writers import write_table


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "disk full"), InputError)],
)
def test_an_existing_file_survives_a_failed_write(write_file, failure, raised):
    path = write_file("precious")

    def write_half():
        with open_atomic(path) as draft:
            draft.write(b"half")
            raise failure

    with pytest.raises(raised):
        write_half()
    assert path.read_text() == "precious"
    assert list(path.parent.iterdir()) == [path]


def test_replacing_keeps_permissions_and_links(write_file, tmp_path):
    (path := write_file("old", "private.csv")).chmod(0o600)
    (link := tmp_path / "link.csv").symlink_to(path)
    write_table(pl.DataFrame({"a": [1]}), link)
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == (
        "a\n1\n",
        0o600,
        True,
    )


def test_invalid_destinations_are_reported(tmp_path):
    with pytest.raises(InputError, match=r"must be one of \.csv"):
        write_table(pl.DataFrame(), tmp_path / "out.doc")
    with pytest.raises(InputError, match="there is no directory"):
        write_table(pl.DataFrame(), tmp_path / "missing" / "out.csv")


def test_csv_escapes_only_formulas(tmp_path):
    risky, plain = ["=1+1", "+cmd|x", "-A1!B", "@SUM(1)", "'=x"], ["-5", "@ann", "+44 20", "a=b"]
    write_table(pl.DataFrame({"id": risky + plain}), path := tmp_path / "out.csv")
    cells = [row[0] for row in csv.reader(path.read_text().splitlines()[1:])]
    assert cells == [f"'{text}" for text in risky] + plain


def test_workbook_cells_hold_text_as_text_and_every_digit_of_an_id(tmp_path):
    table = pl.DataFrame({"id": ["=1+1", "{=A1}", "http://localhost"], "n": [2**60, 1, 2]})
    write_table(table, path := tmp_path / "out.xlsx")
    cells = list(openpyxl.load_workbook(path).active.iter_rows(min_row=2))
    assert [(a.value, int(b.value)) for a, b in cells] == table.rows()
    assert {(a.data_type, a.hyperlink) for a, _ in cells} == {("s", None)}


def test_too_many_rows_for_a_sheet_are_rejected(tmp_path):
    with pytest.raises(InputError, match="do not fit a sheet"):
        write_table(pl.DataFrame({"n": range(1 << 20)}), tmp_path / "out.xlsx")


def test_json_is_valid_even_with_nan(tmp_path):
    write_table(pl.DataFrame({"x": [float("nan"), 1.0]}), path := tmp_path / "out.json")
    assert json.loads(path.read_text(), parse_constant=pytest.fail) == [{"x": None}, {"x": 1.0}]
