import pytest

from linkmine import InputError
from linkmine.io.formats import detect_format
from linkmine.io.source import Source

LONG_COMMENT = "a long licence " * 200


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.gml", "<?xml version='1.0'?>\n<graphml>", "graphml"),
        ("a.xml", f"<!-- <graphml> {LONG_COMMENT} -->\n<g:gexf >", "gexf"),
        ("a.txt", 'Creator "me"\nVersion 1\ngraph\n[', "gml"),
        ("a.txt", f"% {LONG_COMMENT}\n@RELATION r\n", "arff"),
        ("a.txt", "\ufeff% x\r*Vertices 3\r", "pajek"),
        ("a.txt", "nodedef>name\n", "gdf"),
        ("a.json", f'{{"graph": {{"x": ["{LONG_COMMENT}"]}}, "nodes": []}}', "node-link"),
        ("a.json", '{"id": 1, "links": [{"to": 2}]}\n{"id": 2, "links": []}\n', "json"),
        ("a.json", '[{"source": 1, "target": 2}]', "json"),
        ("a.json", '{"data": [{"id": 1, "links": [{"to": 2}]}]}', "json"),
        ("a.adj", "1 2 3\n", "adjlist"),
        ("a.bin", b"\x93NUMPY\x01", "numpy"),
        ("a.lmk", "x", "saved"),
        ("a.tab", "colour\tsize\tsold\nd\td\td\n\t\tclass\nred\tbig\tyes\n", "orange-tab"),
        ("a.tab", "a\tb\nc\td\nd\tc\n", "text"),
        ("a.tab", "from\tto\nc\td\n", "text"),
        ("a.tab", "1\t2\n", "text"),
        ("a.emb", "2 3\n246 4.142 -0.188 0.360\n122 0.043 4.356 0.202", "word2vec"),
        ("a.txt", "2 2\n1 2 0.5\n2 1 2.5\n", "text"),
        ("a.txt", "3 3\n1 2 0.5 1.5\n2 3 2.5 1.5\n3 1 1.5 1.5\n", "text"),
        ("a.txt", "3 1\n1 2\n", "text"),
        ("a.txt", "2 2\na b 0.5\nb a 2.5\n", "text"),
        ("a.txt", "1 1:0.5 3:0.2\n-1 2:0.1 3:0.9\n", "libsvm"),
        ("a.txt", "+1 1:1 2:1", "libsvm"),
        ("a.txt", "1 2 10:30 11:45\n", "text"),
        ("a.txt", "1 10:30\n2 11:45\n", "text"),
        ("a.txt", "<urn:a> <urn:b>\n", "text"),
        ("a.txt", "graph theory\nnodes edges\n", "text"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_format_is_detected_from_content_then_extension(write_file, name, content, expected):
    assert detect_format(Source(write_file(content, name))) == expected


@pytest.mark.parametrize(("name", "content"), [("a.dot", "digraph {}"), ("a", "c x\np sp 2 1\n")])
def test_unsupported_graph_formats_are_rejected_by_name(write_file, name, content):
    with pytest.raises(InputError, match="LGL, DOT or DIMACS"):
        detect_format(Source(write_file(content, name)))
