"""Each kind of input, in each export variant (Excel, Windows, ...), reads as the clean file."""

import csv
import io
import unicodedata
from collections.abc import Callable
from datetime import date
from typing import NamedTuple

import numpy as np
import openpyxl
import polars as pl
import pytest

import linkmine as lm
from linkmine.data.ids.index import IdIndex
from linkmine.io.documents import read_documents
from linkmine.io.features import read_features, read_titles
from linkmine.io.id_lists import expand_ids, read_values
from linkmine.io.interactions.pairs import read_pairs
from linkmine.io.labels import read_labels
from linkmine.io.scenarios import read_scenarios
from linkmine.io.source import Source
from tests.helpers import infer_kind

PEOPLE = ["Zoë", "Ann Lee", "José", "Bo", "Cy", "O'Neil", "Di", "Ed", "Flo", "Gus", "Hal", "Ivy"]
PRODUCTS = ["tea", "café", "oat milk", "jam", "rye", "eggs", "salt"]
TITLE = "Export of March 2021"
KNOWN = pl.Series(PEOPLE)


def build_rows(make, n_rows=12):
    return [list(make(i)) for i in range(n_rows)]


def get_person(i):
    return PEOPLE[i % 12]


def get_product(i):
    return PRODUCTS[i % 7]


def get_date(i):
    return date(2021, 3, 5 + 2 * i)


def load_graph(path, **options):
    return lm.read_graph(path, **options).to_polars().rows()


def load_baskets(path, **options):
    return [
        sorted(map(str.lower, basket)) for basket in lm.read_baskets(path, **options).to_lists()
    ]


def load_fimi(path, **options):
    return lm.read_baskets(path, **options).to_lists()


def load_ratings(path, **options):
    data = lm.read_interactions(path, **options)
    return data.explicit, data.to_polars().rows()


def load_vectors(path, **options):
    data = lm.read_vectors(path, **options)
    return data.ids.to_list(), data.values.tolist(), data.labels is None or data.labels.to_list()


def load_labels(path, **options):
    return read_labels(path, KNOWN, [], options).decode().to_list()


def load_ids(path, encoding=None):
    return expand_ids([f"@{path}"], KNOWN, encoding)


def load_costs(path, **options):
    return read_values(path, KNOWN, options)


def load_targets(path, **options):
    return read_values(path, KNOWN, options, alone=1.0)


def load_features(path, **options):
    attributes = read_features(path, **options).attributes
    return [
        (attribute.kind, attribute.ids.to_list(), attribute.cells.to_list())
        for attribute in attributes
    ]


def load_titles(path, **options):
    return read_titles(path, **options).rows()


def load_pairs(path, **options):
    return read_pairs(path, {}, {}, None, options)[0].rows()


def load_documents(path, **options):
    data = read_documents(path, **options)
    return data.ids.to_list(), data.texts.to_list()


def load_scenarios(path, **options):
    data = read_scenarios(path, **options)
    return data.locations.to_list(), data.impacts.indices.tolist(), data.impacts.weights.tolist()


class Sample(NamedTuple):
    read: Callable
    header: str
    rows: list
    kind: str | None = None


SAMPLES = {
    "edges": Sample(
        load_graph,
        "source,target,weight",
        build_rows(lambda i: (get_person(i), get_person(i * i + 1), 0.25 + i)),
        "graph",
    ),
    "bare edges": Sample(
        load_graph, "", build_rows(lambda i: (i % 5, i * i % 7, 0.25 + i)), "graph"
    ),
    "bare named edges": Sample(
        load_graph, "", build_rows(lambda i: (get_person(i), get_person(i * i + 1))), "graph"
    ),
    "oddly named edges": Sample(
        load_graph, "von,nach", build_rows(lambda i: (i, i * i % 7)), "graph"
    ),
    "orders": Sample(
        load_baskets,
        "order id,product,price,date",
        build_rows(lambda i: (100 + i // 3, get_product(i), 1.5 + i, get_date(i // 3))),
        "baskets",
    ),
    "basket lines": Sample(
        load_baskets,
        "",
        build_rows(lambda i: map(get_product, range(i, i + 1 + (i + 2) % 4))),
        "baskets",
    ),
    "numbered lines": Sample(
        load_fimi, "", build_rows(lambda i: range(i % 3, i % 3 + 1 + (i + 2) % 4)), "baskets"
    ),
    "one-hot": Sample(
        load_baskets,
        "tea,café,jam,rye",
        build_rows(lambda i: ((i + 1) >> bit & 1 for bit in range(4))),
        "baskets",
    ),
    "attributes": Sample(
        load_baskets,
        "age,region,married,car,drink",
        build_rows(
            lambda i: (20 + i, "NSW"[i % 3], ["yes", "no"][i % 2], "AB"[i // 6], get_product(i))
        ),
        "baskets",
    ),
    "ratings": Sample(
        load_ratings,
        "user,item,rating,date",
        build_rows(lambda i: (get_person(i // 3), get_product(i), 0.5 + i % 5, get_date(i))),
        "ratings",
    ),
    "bare ratings": Sample(
        load_ratings, "", build_rows(lambda i: (i // 3, i % 7, 0.5 + i % 5, 10**9 + i)), "ratings"
    ),
    "events": Sample(
        load_ratings,
        "customer id,product,quantity,date",
        build_rows(lambda i: (i // 3, get_product(i), 1 + i % 2, get_date(i))),
        "ratings",
    ),
    "grid": Sample(
        load_ratings,
        "user,Heat,Amélie,Up",
        build_rows(lambda i: (get_person(i), *("" if i % 3 == c else 1.5 + c for c in range(3)))),
    ),
    "vectors": Sample(
        load_vectors,
        "id,length,width,species",
        build_rows(lambda i: (get_person(i), i / 4, -1.5 * i, ["rosé", "red", ""][i % 3])),
        "vectors",
    ),
    "bare vectors": Sample(
        load_vectors, "", build_rows(lambda i: (i / 4, 0.5 - i, i * 0.75)), "vectors"
    ),
    "labels": Sample(
        load_labels, "node,label", build_rows(lambda i: (get_person(i), get_product(i % 2)), 8)
    ),
    "bare labels": Sample(
        load_labels, "", build_rows(lambda i: (get_person(i), get_product(i % 2)), 8)
    ),
    "ids": Sample(load_ids, "node", build_rows(lambda i: [get_person(i)], 6)),
    "bare ids": Sample(load_ids, "", build_rows(lambda i: [get_person(i)], 6)),
    "targets": Sample(load_targets, "node", build_rows(lambda i: [get_person(i)], 6)),
    "costs": Sample(load_costs, "node,cost", build_rows(lambda i: (get_person(i), 1.5 + i))),
    "bare costs": Sample(load_costs, "", build_rows(lambda i: (get_person(i), 1.5 + i))),
    "features": Sample(
        load_features,
        "item,genres,price",
        build_rows(lambda i: (get_product(i), f"{get_person(i)}|{get_person(i + 1)}", 1.5 + i), 7),
    ),
    "titles": Sample(
        load_titles, "item,title", build_rows(lambda i: (i, f"{get_person(i)}, part {i}"))
    ),
    "pairs": Sample(load_pairs, "user,item", build_rows(lambda i: (get_person(i), get_product(i)))),
    "documents": Sample(
        load_documents,
        "id,text",
        build_rows(lambda i: (i, f'{get_person(i)} said "{get_product(i)}", and left')),
    ),
    "texts": Sample(
        load_documents,
        "text",
        build_rows(lambda i: [f"{get_person(i)} likes {get_product(i)} a lot"]),
    ),
    "scenarios": Sample(
        load_scenarios,
        "scenario,sensor,impact",
        build_rows(lambda i: (i // 3, get_person(i), 0.5 + i)),
    ),
    "cascades": Sample(
        load_scenarios,
        "cascade,site,date",
        build_rows(lambda i: (i // 3, get_person(i % 5), get_date(i))),
    ),
}


def as_text(rows, separator=",", decimal=".", dates="%Y-%m-%d", **dialect):
    def format_cell(cell):
        if isinstance(cell, float):
            return str(cell).replace(".", decimal)
        return cell.strftime(dates) if isinstance(cell, date) else cell

    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n", **dialect)
    writer.writerows(map(format_cell, row) for row in rows)
    return text.getvalue()


def as_workbook(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append([None if cell == "" else cell for cell in row])
    workbook.save(content := io.BytesIO())
    return content.getvalue()


def pad_rows(rows, extra=0):
    """A spreadsheet makes all rows as long as the longest."""
    width = max(map(len, rows)) + extra
    return [[*row, *[""] * (width - len(row))] for row in rows]


def add_title(rows):
    return [[TITLE], [], *rows]


def add_empty_rows(rows):
    return [[], *rows[:4], [], *rows[4:], [], []]


def add_empty_column(rows):
    return [["", *row] for row in rows]


def as_german_csv(rows):
    return as_text(pad_rows(rows), ";", ",", "%d.%m.%Y")


VARIANTS = {
    "CRLF": lambda rows: as_text(rows).replace("\n", "\r\n"),
    "CR": lambda rows: as_text(rows).replace("\n", "\r"),
    "no last line end": lambda rows: as_text(rows).rstrip("\n"),
    "BOM": lambda rows: "\ufeff" + as_text(rows),
    "tabs": lambda rows: as_text(pad_rows(rows), "\t"),
    "semicolons": as_german_csv,
    "tabs and decimal commas": lambda rows: as_text(rows, "\t", ","),
    "quoted decimal commas": lambda rows: as_text(rows, ",", ","),
    "sep line": lambda rows: "sep=;\n" + as_german_csv(rows),
    "all quoted": lambda rows: as_text(rows, quoting=csv.QUOTE_ALL),
    "whitespace around cells": lambda rows: as_text(rows, "\t").replace("\t", " ; "),
    "title": lambda rows: as_text(add_title(rows)),
    "padded title": lambda rows: as_german_csv(add_title(rows)),
    "empty lines": lambda rows: as_text(add_empty_rows(rows)),
    "empty rows": lambda rows: as_text(pad_rows(add_empty_rows(rows))),
    "empty last columns": lambda rows: as_text(pad_rows(rows, 2)),
    "empty first column": lambda rows: as_text(pad_rows(add_empty_column(rows))),
    "all Excel quirks": lambda rows: (
        "\ufeffsep=;\n" + as_german_csv(pad_rows(add_title(add_empty_rows(rows)), 2))
    ).replace("\n", "\r\n"),
    "decomposed accents": lambda rows: unicodedata.normalize("NFD", as_text(rows)),
    "Markdown fence": lambda rows: f"```csv\n{as_text(rows)}```\n",
    "workbook": as_workbook,
    "untidy workbook": lambda rows: as_workbook(add_empty_column(add_title(add_empty_rows(rows)))),
}
TITLED_VARIANTS = ["title", "padded title", "all Excel quirks", "untidy workbook"]
HEADER_STYLES = {
    "upper": str.upper,
    "title": str.title,
    "spaced": " {} ".format,
    "snake": lambda name: name.replace(" ", "_"),
}
DATE_FORMATS = ["%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%b-%y", "%B %d, %Y", "%Y/%m/%d", "%Y%m%d"]
DATE_FORMATS += [
    "%d %b %Y",
    "%A, %B %d, %Y",
    "%m/%d/%Y %I:%M %p",
    "%d.%m.%Y %H:%M:%S",
    "%Y-%m-%dT%H:%MZ",
]


def build_table(name, format_name=str):
    sample = SAMPLES[name]
    return [list(map(format_name, sample.header.split(",")))] * bool(sample.header) + sample.rows


def read_with_kind(name, path, **options):
    """Return what is read, and the kind that the file is taken for where it has one."""
    sample = SAMPLES[name]
    kind = sample.kind and infer_kind(path, **options)
    # Ids keep their Unicode normalisation form.
    return unicodedata.normalize("NFC", repr(sample.read(path, **options))), kind


@pytest.fixture
def expected(write_file, name):
    return repr(SAMPLES[name].read(write_file(as_text(build_table(name))))), SAMPLES[name].kind


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", SAMPLES)
def test_result_is_independent_of_export_variant(write_file, expected, name, variant):
    content = VARIANTS[variant](build_table(name))
    path = write_file(content, "saved.xlsx" if "workbook" in variant else "saved.csv")
    if name == "bare ids" and variant in TITLED_VARIANTS:
        # This title is indistinguishable from a mistyped id, which commands report as unknown.
        assert load_ids(path) == [TITLE, *PEOPLE[:6]]
    else:
        assert read_with_kind(name, path) == expected


@pytest.mark.parametrize("style", HEADER_STYLES)
@pytest.mark.parametrize("name", [n for n in SAMPLES if SAMPLES[n].header and n != "grid"])
def test_result_is_independent_of_header_style(write_file, expected, name, style):
    assert (
        read_with_kind(name, write_file(as_text(build_table(name, HEADER_STYLES[style]))))
        == expected
    )


@pytest.mark.parametrize("dates", DATE_FORMATS)
@pytest.mark.parametrize("name", ["ratings", "events", "cascades"])
def test_result_is_independent_of_date_format(write_file, expected, name, dates):
    assert read_with_kind(name, write_file(as_text(build_table(name), dates=dates))) == expected


@pytest.mark.parametrize("name", SAMPLES)
def test_unicode_text_is_read_once_its_encoding_is_named(write_file, expected, name):
    path = write_file(as_text(build_table(name), "\t").replace("\n", "\r\n").encode("utf-16"))
    with pytest.raises(lm.InputError, match="--encoding"):
        SAMPLES[name].read(path)
    assert read_with_kind(name, path, encoding="utf-16") == expected


@pytest.mark.parametrize("shown", ["\u2212{}", "({})", "{}-", "${}", "{} %"])
def test_formatted_numbers_are_never_skipped(write_file, shown):
    with pytest.raises(lm.InputError, match="line 2: 'b' holds"):
        load_vectors(
            write_file(as_text([["a", "b"], *build_rows(lambda i: (i / 4, shown.format(i / 4)))]))
        )
    with pytest.raises(lm.InputError, match="line 1: column 2 holds"):
        load_costs(
            write_file(as_text([["Zoë", shown.format(0.5)], *build_table("bare costs")[1:]]))
        )


def test_lookups_match_composed_and_decomposed_accents():
    composed, decomposed = (unicodedata.normalize(form, "Zoë") for form in ("NFC", "NFD"))
    for known, query in (composed, decomposed), (decomposed, composed):
        index = IdIndex(pl.Series(["Bo", known]))
        for _ in ("by a join", "by a dictionary"):
            assert index.find(pl.Series([query, "Chloë", "Bo"])).tolist() == [1, -1, 0]


def test_a_list_of_ids_keeps_those_that_look_like_something_else(write_file):
    known = pl.Series(["page", "Smith, J.", '"Al" Y', "# 1"])
    for listed in (known.to_list(), ["user7", *known], ["page", "# 1", "nobody"]):
        assert expand_ids([f"@{write_file(chr(10).join(listed))}"], known, None) == listed


RANDOM_COLUMNS = np.random.default_rng(0).integers(0, 5000, (5, 400))
WEIGHTS, YEARS, LENGTHS = (
    RANDOM_COLUMNS[2] % 4 + 1,
    RANDOM_COLUMNS[3] % 30 + 1990,
    RANDOM_COLUMNS[4] % 800 + 100,
)


@pytest.mark.parametrize(
    ("header", "columns", "kind"),
    [
        ("von,nach,anzahl,jahr,km", [*RANDOM_COLUMNS[:2], WEIGHTS, YEARS, LENGTHS], "graph"),
        (
            "von,nach,anzahl,jahr,km",
            [np.arange(400) // 9, RANDOM_COLUMNS[1], WEIGHTS, YEARS, LENGTHS],
            "graph",
        ),
        ("nr,von,nach,anzahl", [range(400), *RANDOM_COLUMNS[:2], WEIGHTS], "graph"),
        ("rot,gelb,blau,grau,lila", RANDOM_COLUMNS, "vectors"),
        (
            "rot,gelb,blau,grau,lila,class",
            [*RANDOM_COLUMNS[:2], WEIGHTS, YEARS, LENGTHS, WEIGHTS],
            "vectors",
        ),
        ("", [np.arange(400) // 9, RANDOM_COLUMNS[1], (RANDOM_COLUMNS[2] % 6 + 5) / 2], "ratings"),
        (
            "session,user,item",
            [np.arange(400) // 3, np.arange(400) // 9, RANDOM_COLUMNS[0]],
            "ratings",
        ),
    ],
)
def test_tables_of_numbers_are_distinguished(write_file, header, columns, kind):
    source = Source(write_file(f"{header}\n{as_text(zip(*columns, strict=True))}"))
    assert infer_kind(source) == kind
    assert infer_kind(source, ["graph", "vectors"]) == ("vectors" if kind == "vectors" else "graph")
