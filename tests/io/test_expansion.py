"""Small files that would take gigabytes are rejected, under a cap on memory and processor time."""

import gzip
import json
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import linkmine as lm
from linkmine.io.csv.blocks import MAX_LINE_LENGTH
from tests.helpers import run_python

WHITESPACE, RATIO = "whitespace that exceeds the limit of 1 MiB", "over 64 MiB and over 500 times"
PREFIXES = {
    "csv": b"a,b\n1,2\n",
    "json": b'[{"a":1,"b":2}',
    "jsonl": b'{"a":1,"b":2}\n',
    "graphml": b'<graphml><graph><node id="a"/>',
    "gml": b"graph [ node [ id 1 ]",
    "net": b"*Vertices 2\n*Edges\n1 2\n",
    "mtx": b"%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n",
    "sif": b"a pp b\n",
}
READ_UNDER_CAPS = """
import json, pathlib, resource
import linkmine as lm
for name in "b.csv", "b.json":  # so that threads are started and kernels are loaded
    lm.read_graph(pathlib.Path({directory!r}).parent / name)
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(resource.getrusage(0)[:2])) + 90,) * 2)
messages = {{}}
for path in pathlib.Path({directory!r}).iterdir():
    try:
        (lm.read_vectors if path.suffix == ".npz" else lm.read_graph)(path)
    except lm.InputError as error:
        messages[path.name] = str(error)
print(json.dumps(messages))
"""


def write_files(directory):
    """Write each file, and return a part of the error that it has to give."""
    expected = {}
    spaces, zeros = (gzip.compress(byte * (1 << 24)) * 256 for byte in (b" ", b"\0"))  # 4 GiB
    for suffix, prefix in PREFIXES.items():
        (directory / f"blank.{suffix}.gz").write_bytes(gzip.compress(prefix) + spaces)
        expected[f"blank.{suffix}.gz"] = WHITESPACE
    (directory / "zero.parquet.gz").write_bytes(gzip.compress(b"PAR1") + zeros)
    with zipfile.ZipFile(directory / "blank.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", b"a,b\n" + b"\n" * (65 << 20))
    np.savez_compressed(directory / "zero.npz", np.zeros((9000, 1000)))
    ones = pl.repeat(1, 40_000_000, dtype=pl.Int8, eager=True)
    pl.DataFrame({"a": ones, "b": ones}).write_parquet(
        directory / "a.parquet", row_group_size=10**7
    )
    (directory / "a.net").write_text("*Vertices 9000000\n*Edges\n1 2\n")
    expected |= dict.fromkeys(
        ["zero.parquet.gz", "blank.zip", "zero.npz", "a.parquet", "a.net"], RATIO
    )
    (directory / "deep.jsonl").write_text('{"a":1,"b":' + "[" * 500 + "]" * 500 + "}")
    with xlsxwriter.Workbook(directory / "far.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["from", "to"])
        sheet.write(1_048_575, 16_383, "x")
    return expected | {"deep.jsonl": "the limit is 32", "far.xlsx": "too sparse"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits")
def test_each_file_is_rejected_within_the_caps(tmp_path):
    (directory := tmp_path / "files").mkdir()
    (tmp_path / "b.csv").write_bytes(PREFIXES["csv"])
    (tmp_path / "b.json").write_bytes(PREFIXES["json"] + b"]")
    expected = write_files(directory)
    messages = json.loads(run_python(READ_UNDER_CAPS.format(directory=str(directory))))
    assert {
        name: messages.get(name)
        for name, part in expected.items()
        if part not in messages.get(name, "")
    } == {}


def test_the_documented_limit_of_a_line(write_file):
    assert MAX_LINE_LENGTH == 33_554_432
    assert lm.read_graph(write_file("a,b\n" + "c" * 17_000_000 + ",d\n"), header=False).n_edges == 2
    with pytest.raises(lm.InputError, match="limit of 33,554,432 characters"):
        lm.read_graph(write_file("a,b\n" + "c" * MAX_LINE_LENGTH + ",d\n"))
