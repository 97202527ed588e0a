"""The table reader, through the edge lists that people really save and type."""

import csv
import gzip
import io
import json

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkmine import InputError, read_graph
from linkmine.io.csv import blocks as streaming
from tests.helpers import list_edges

WEIGHTED = [("ann", "bo", 1.5), ("bo", "cy", 2.0), ("cy", "ann", 0.25)]
CLEAN = "source,target,weight\nann,bo,1.5\nbo,cy,2\ncy,ann,0.25\n"
BODY = CLEAN.partition("\n")[2]
SAME_AS_CLEAN = {
    "clean": CLEAN,
    "no header": BODY,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "colons": CLEAN.replace(",", "::"),
    "blanks": CLEAN.replace(",", " "),
    "aligned": "  source  target \t weight\n  ann     bo   1.5\n bo cy 2 \ncy\tann\t0.25",
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "decimal comma, no header": BODY.replace(",", ";").replace(".", ","),
    "decimal comma among blanks": "ann bo 1,5\nbo cy 2,0\ncy ann 0,25\n",
    "quoted decimal comma": 'source,target,weight\nann,bo,"1,5"\nbo,cy,2\ncy,ann,"0,25"\n',
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "totals": CLEAN + "Total,,3.75\n",
    "old mac": CLEAN.replace("\n", "\r"),
    "empty rows": "\n\n" + CLEAN.replace("\nbo", "\n\n  \n,,\nbo") + ",,\n\n",
    "title": "Friends, as of May\n\n" + CLEAN,
    "padded title": "Friends,,\n,,\n" + CLEAN,
    "title without a header": "Who knows whom\n\n" + BODY,
    "two-row header": "People,,Values\n" + CLEAN,
    "comments": "# exported\n% by hand\n" + CLEAN.replace("\nbo", "\n# a, b, c, d\nbo"),
    "commented header": "# weight,target,source\n1.5,bo,ann\n2,cy,bo\n0.25,ann,cy\n",
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "header case": CLEAN.replace("source,target,weight", " SOURCE , Target ,Edge Weight"),
    "spaces": CLEAN.replace(",", ", ").replace("\n", " \n"),
    "all quoted": "".join(
        f'"{line.replace(",", chr(34) + ", " + chr(34))}" \n' for line in CLEAN.split()
    ),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "other order": "weight,to,note,from\n1.5,bo,x,ann\n2,cy,,bo\n.25,ann,y,cy\n",
    "pandas index": ",a,b,weight\n0,ann,bo,1.5\n1,bo,cy,2\n2,cy,ann,0.25\n",
    "joined files": CLEAN.replace("\ncy", "\nsource,target,weight\ncy"),
    "networkx": "ann bo {'weight': 1.5}\nbo cy {'weight': 2}\ncy ann {'weight': 0.25}\n",
    "json lines": "\n".join(json.dumps({"from": a, "to": b, "weight": w}) for a, b, w in WEIGHTED),
    "json": json.dumps([{"from": a, "to": b, "weight": w} for a, b, w in WEIGHTED]),
}


@pytest.mark.parametrize("block_size", [5, 1 << 20])
@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_ordinary_files_read_like_a_clean_one(write_file, monkeypatch, form, block_size):
    monkeypatch.setattr(streaming, "BLOCK_SIZE", block_size)
    assert list_edges(read_graph(write_file(SAME_AS_CLEAN[form]))) == WEIGHTED


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\nc,d\n", [("a", "b"), ("c", "d")]),
        ("1 2", [(1, 2)]),
        ("who,whom\n1,2\n2,3\n", [(1, 2), (2, 3)]),
        ("My graph\nwho whom\n1 2\n2 3\n", [(1, 2), (2, 3)]),
        ("The first of my graphs\n1 2\n2 3\n", [(1, 2), (2, 3)]),
        ("#no space\n1 2\n#3 4\n2 3\n", [(1, 2), (2, 3)]),
        ("followee,follower\nx,y\n", [("y", "x")]),
        ("user_id,follower_id\nx,y\n", [("y", "x")]),
        ("id,left,right\n0,x,y\n", [("x", "y")]),
        ("user1,user2\nann,bo\n", [("ann", "bo")]),
        ("user1,user2\nuser3,user4\n", [("user1", "user2"), ("user3", "user4")]),
        ("abc,7\n007,7\n", [("007", "7"), ("abc", "7")]),
        ("NA,null\nnull,NaN\n", [("NA", "null"), ("null", "NaN")]),
        ("#tag,%C3\n%C3,#tag\n", [("#tag", "%C3"), ("%C3", "#tag")]),
        ("x^2,y\n", [("x^2", "y")]),
        ("Ann Lee,Bo Ng\nBo Ng,Cy\n", [("Ann Lee", "Bo Ng"), ("Bo Ng", "Cy")]),
        ("Lee, A\tNg, B\n", [("Lee, A", "Ng, B")]),
        ('12" pan,lid\nlid,"nuts, salted"\n', [('12" pan', "lid"), ("lid", "nuts, salted")]),
        ('from,to\n"two\n# lines",x\n', [("two\n# lines", "x")]),
        ("1 2 1600000000\n2 3 1600000500\n", [(1, 2), (2, 3)]),
        ("1,2,2020-01-02 10:00\n", [(1, 2)]),
        ("1\t2 5\n2\t3 6\n", [(1, 2, 5.0), (2, 3, 6.0)]),
        ("a,b,year\n1,2,7\n", [(1, 2)]),
        ("1.0,2\n2.0,3\n3.0,1\n", [(1, 2), (2, 3), (3, 1)]),
        ("1.0,1\n1,2\n2,1\n", [("1", "2"), ("1.0", "1"), ("2", "1")]),
        ("Zo\u00eb,x\nZoe\u0308,e\u0301\n", [("Zo\u00eb", "e\u0301"), ("Zo\u00eb", "x")]),
        ("node1,node2,source\na,b,survey\n", [("a", "b")]),
        ("user_a,user_b,start,end\na,b,x,y\n", [("a", "b")]),
        ("a_id,b_id,friend_count\n1,2,9\n", [(1, 2)]),
        ("tweet_id,user_id,in_reply_to_user_id\n7,1,2\n8,2,3\n", [(1, 2), (2, 3)]),
        ("subject,predicate,object\na,likes,b\n", [("a", "b")]),
        ("match_id,winner,loser\n1,1,2\n", [(1, 2)]),
        ("srcip,sport,dstip,dsport\na,80,b,81\n", [("a", "b")]),
        ("id,name,parent_id\n2,x,1\n", [(2, 1)]),
        ("start lat,start station,end lat,end station\n0.1,a,0.2,b\n", [("a", "b")]),
        ("a -> b\nb -> c\n", [("a", "b"), ("b", "c")]),
        ("source,target,0\na,b,5\n", [("a", "b")]),
        (",0,1\n0,10,20\n", [(10, 20)]),
        ("source_forum,target_forum\na,b\n", [("a", "b")]),
        ("user1,user2,messages\nuser3,user4,5\n", [("user3", "user4")]),
        ("#my graph\na b\n", [("a", "b")]),
        ("a,b\nb,a\n\nfrom,to\nx,y\n", [("a", "b"), ("b", "a"), ("from", "to"), ("x", "y")]),
        ("1 2 {}\n", [(1, 2)]),
        ("1 2 {}\n2 3 {'c': 'r', 'weight': np.float64(3.0)}\n", [(1, 2, 1.0), (2, 3, 3.0)]),
        ("-1,2\n2,-1\n", [(-1, 2), (2, -1)]),
    ],
)
def test_headers_ids_and_roles_are_inferred(write_file, text, expected):
    assert list_edges(read_graph(write_file(text))) == expected


def test_ids_are_preserved(write_file):
    graph = read_graph(write_file("9007199254740992,9007199254740993\n007,7\n"))
    assert graph.ids.to_list() == ["9007199254740992", "9007199254740993", "007", "7"]
    assert read_graph(write_file("9007199254740992 9007199254740993\n")).ids.to_list() == [
        2**53,
        2**53 + 1,
    ]


def test_a_late_non_integer_id_makes_all_ids_strings(write_file, monkeypatch):
    monkeypatch.setattr(streaming, "BLOCK_SIZE", 200)
    graph = read_graph(write_file("".join(f"{n} {n + 1}\n" for n in range(300)) + "007 7\n"))
    assert graph.n_nodes == 302
    assert ("007", "7") in list_edges(graph)


names = st.text("ab01 ,;\"'\n#=é", min_size=1, max_size=5).map(lambda name: f"n{name}.")


@given(
    rows=st.lists(st.tuples(names, names), min_size=1, max_size=12),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block_size=st.sampled_from([1, 17, 1000]),
)
def test_whatever_the_csv_module_writes_is_read_back(
    write_file, monkeypatch, rows, separator, quoting, block_size
):
    monkeypatch.setattr(streaming, "BLOCK_SIZE", block_size)
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("from", "to"), *rows])
    assert list_edges(read_graph(write_file(text.getvalue()), separator=separator)) == sorted(
        set(rows)
    )


@given(st.text('019 ,;\t"\n\n\n#%a.-*', max_size=40), st.sampled_from(["e.txt", "e.adj", "e.net"]))
def test_any_text_is_read_or_rejected_cleanly(write_file, text, name):
    try:
        graph = read_graph(write_file("*Vertices 9\n*Arcs\n" * name.endswith("net") + text, name))
    except InputError as error:
        assert name in str(error)  # noqa: PT017
    else:
        assert graph.n_nodes > 0


LONG = "".join(f"{n},{n + 1},1\n" for n in range(150))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n# nothing\n", "no rows of data"),
        ("source,target\n", "no rows of data"),
        (bytes(range(256)), "not UTF-8 text"),
        (b"\x01\x02\x00\x00" * 9, "binary"),
        (LONG.encode() * 99 + b"\0" * 99, "binary or damaged"),
        ("é,b\n".encode("cp1252"), "--encoding"),
        (gzip.compress(LONG.encode(), mtime=0)[:-20], "truncated or damaged"),
        ("1\n2\n3\n", "two columns"),
        ("A B C\nB C D\nC A\nD A\nE A B\nF A\n", "line 3.*--format adjlist"),
        ("".join(f"{n} 500 600 700\n" for n in range(200)), "--format adjlist"),
        ("1\t2,3,4\n2\t1,3\n3\t1\n", "seems to hold lists"),
        ("0 1 1 0\n1 0 0 1\n0 1 0 1\n1 1 1 0\n", "adjacency matrix"),
        ("p sp 2 1\na 1 2 5\n", "DIMACS"),
        ("order,buyer,seller\n1,a,x\n2,b,y\n", "cannot tell which"),
        ('{"source": "a", "target": ["b", "c"]}', "holds lists or records"),
        ("source,weight\na,1\n", "two columns"),
        ('{"a": "x", "b": ""}', "row 1: there is no id in 'b'"),
        ("1,2\n2,3,4\n3,1\n", "line 2: the row has 3 fields, but the table has 2 columns"),
        ("1,2\n\n2\n3,1\n", "line 3: the row has 1 field"),
        ("a\nb,c\nc,d\n", "line 1: the row has 1 field"),
        ("1 2\n2 3 4 5\n3\n", "line 2.*--format adjlist"),
        (LONG + "7,8", "line 151: the row has 2 fields"),
        (LONG + "\n7,8,-2\n", "line 152: the weight -2 is negative.*--no-weight"),
        ("a,b,nan\nb,c,1\n", "line 1: the weight is NaN"),
        ("a,b,weight\nx,y,n/a\n", "line 2: 'weight' holds 'n/a', not a number"),
        (CLEAN + "di,,3.75\n", "line 5: there is no id in 'target'"),
        ('a,b\n"c,d\ne,f\n', "line 2: a quoted field is never closed"),
        ("a;b;1,234\nb;c;2\n", "line 1: '1,234' could be.*--decimal"),
        ("a;b;1.234\nb;c;2\n", "line 1: '1.234' could be.*--decimal"),
        ("a;b;0,5\nb;c;1.23\n", "line 2.*not a number"),
        ("a,b;c\nd,e;f\n", "either semicolons or commas"),
        ("boss,worker\nann,bo\nbo,cy\ncy,di\ndi,ann\n", "could be a header or an edge"),
        ('{"a": 1, "b": 2}\n{"a": 1, ', "not a valid json file"),
        (b"PAR1\x15 cut short", "not a valid parquet file"),
        (b"PK\x03\x04 cut short", "not a valid workbook file"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_files_get_one_clear_error(write_file, content, message):
    with pytest.raises(InputError, match=f"edges.txt.*{message}"):
        read_graph(write_file(content))


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("é,b\n".encode("cp1252"), {"encoding": "cp1252"}, [("é", "b")]),
        ("é\tb\r\n".encode("utf-16"), {"encoding": "utf-16"}, [("é", "b")]),
        ("a,b;c\n", {"separator": ";"}, [("a,b", "c")]),
        ("a->b\n", {"separator": "->"}, [("a", "b")]),
        ("x,y\na,b\n", {"header": True}, [("a", "b")]),
        ("from,to\n", {"header": False}, [("from", "to")]),
        ("x,y\na,b\n", {"skip_rows": 1}, [("a", "b")]),
        ("; x\na,b\n;c,d\n", {"comment": ";"}, [("a", "b")]),
        ("# a,b\n", {"comment": ""}, [("# a", "b")]),
        ('"a,b\n', {"quotes": False}, [('"a', "b")]),
        ("a;b;1,234\n", {"decimal": ","}, [("a", "b", 1.234)]),
        ("a,b,-1\n", {"weight": False}, [("a", "b")]),
        ("x,y,km\na,b,3\n", {"weight": "KM", "source": "y"}, [("b", "a", 3.0)]),
        ("9,a,b\n", {"source": 3, "target": 2}, [("b", "a", 9.0)]),
    ],
)
def test_every_detected_option_can_be_overridden(write_file, content, options, expected):
    assert list_edges(read_graph(write_file(content), **options)) == expected


def test_bad_options_and_paths_are_rejected(write_file, tmp_path):
    with pytest.raises(InputError, match=r"no column 'who'.*'source', 'target', 'weight'"):
        read_graph(write_file(CLEAN), source="who")
    with pytest.raises(InputError, match="unknown encoding"):
        read_graph(write_file(CLEAN), encoding="klingon")
    with pytest.raises(TypeError, match="'sep'"):
        read_graph(write_file(CLEAN), sep=",")
    (tmp_path / "empty").mkdir()
    for path in (tmp_path / "empty", tmp_path / "missing.csv"):
        with pytest.raises(InputError, match="cannot read"):
            read_graph(path)


def test_a_line_past_the_limit_is_rejected(write_file, monkeypatch):
    monkeypatch.setattr(streaming, "MAX_LINE_LENGTH", 100)
    with pytest.raises(InputError, match="exceeds the limit"):
        read_graph(write_file("a," + "b" * 200))


def test_notes_describe_the_detected_layout(write_file):
    text = "Title\n\nfrom;to;count;note\na;b;1,5;x\n# skip\na;b;1;y\n"
    assert read_graph(write_file(text)).info["notes"] == [
        "Read as a table separated by semicolons, with a header, after 1 title row.",
        "Edges run from 'from' to 'to', weighted by 'count'; attributes: 'note'.",
        "Skipped 1 comment line among the data. To read such lines as data, set comment= (--comment) to nothing.",  # noqa: E501
        "Commas in numbers were read as decimal marks.",
        "Repeated edges (1) were merged by adding their weights.",
    ]


def test_similar_ids_stay_distinct_and_are_reported(write_file):
    graph = read_graph(write_file("Ann,bo\nann,bo\n"))
    assert graph.n_nodes == 3
    assert "not merged: 'Ann', 'ann'" in graph.info["notes"][-1]


def test_gephi_tables_declare_direction_edge_by_edge(write_file):
    text = "Source,Target,Type\n1,2,Undirected\n"
    assert not read_graph(write_file(text)).directed
    assert list_edges(read_graph(write_file(text + "2,3,Directed\n"))) == [(1, 2), (2, 1), (2, 3)]


def test_parquet_is_read_even_with_brackets_in_its_name(tmp_path):
    path = tmp_path / "edges[1].parquet"
    pl.DataFrame(WEIGHTED, ["source", "target", "weight"], orient="row").write_parquet(path)
    assert list_edges(read_graph(path)) == WEIGHTED


def test_workbooks_skip_notes_and_titles_and_keep_ids_and_digits(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Links")
    for row in ([], ["Links"], [], ["From", "To", "Weight"], ["007", 7, 1e-12], [], [7, 8, 1 / 3]):
        sheet.append([None, *row])
    book.save(path := tmp_path / "links.xlsx")
    assert list_edges(read_graph(path)) == [("007", "7", 1e-12), ("7", "8", 1 / 3)]
    book.create_sheet("Nodes", 0).append(["Id", "Label"])
    sheet.append([None, "From", "To", "Weight"])
    book.save(path)
    assert read_graph(path).n_edges == 2
    with pytest.raises(InputError, match="no sheet 'x'; it has 'Nodes', 'Sheet', 'Links'"):
        read_graph(path, sheet="x")
    sheet.append([None, 1, 2, -1])
    book.save(path)
    with pytest.raises(InputError, match="sheet 'Links', row 9: the weight -1"):
        read_graph(path, sheet=3)


def test_a_bad_cell_in_a_named_column_does_not_advise_dropping_it(tmp_path):
    (path := tmp_path / "edges.csv").write_text("a,b,chance\nx,y,0.5\ny,z,-1\n")
    with pytest.raises(InputError, match=r"line 3: the weight -1 is negative$"):
        read_graph(path, weight="chance")
