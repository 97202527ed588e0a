"""A mutated file is read, or rejected with an InputError that names it."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkmine import InputError
from linkmine.io.formats import FORMAT_KINDS, detect_format
from linkmine.io.source import Source
from linkmine.io.vectors.formats import read_vector_format
from tests.io.format_helpers import read_basket_input, read_edges

VALID_FILES = [
    (
        "graphml",
        '<graphml><key id="k" attr.name="w" attr.type="int"><default>1</default></key>'
        '<key id="v" for="node" attr.type="vector_float"/><graph edgedefault="directed">'
        '<node id="a"><data key="v">1, 2</data><graph><node id="b"/></graph></node>'
        '<node id="c"><data key="y"><Geometry x="1"/><NodeLabel>C</NodeLabel></data></node>'
        '<edge source="a" target="b" directed="false"><data key="k">2</data></edge>'
        '<hyperedge><endpoint node="a"/><endpoint node="b"/><endpoint node="c"/></hyperedge>'
        "</graph></graphml>",
    ),
    (
        "gexf",
        '<gexf><graph defaultedgetype="directed"><attributes class="node">'
        '<attribute id="0" title="v" type="listlong"><default>[1]</default></attribute>'
        '</attributes><nodes><node id="a" label="A" start="1"><color r="1" g="2" b="3"/>'
        '<attvalue for="0" value="[2]" start="1"/><attvalue for="0" value="3|4" end="1"/>'
        '<parent for="b"/></node><node id="b"/></nodes><edges><edge source="a" target="b" '
        'type="mutual" weight="2"><spell start="1"/><attvalue for="weight" value="1" end="2"/>'
        '<attvalue for="weight" value="3" start="2"/></edge></edges></graph></gexf>',
    ),
    (
        "gml",
        'graph [ directed 1 node_attribute [ key "t" name "u" type "boolean" ]\n'
        'node [ id 0 label "a&#233;" t 1 g [ x 1 x 2.5 ] ] # c\nnode [ id 1 label "b" ]\n'
        "edge [ source 0 target 1 value 2 directed 0 ] ]",
    ),
    (
        "node-link",
        '{"directed": true, "graph": {"edge_attributes": {"w": {"name": "x", "type": "long"}}}, '
        '"nodes": [{"id": "a", "name": "A", "v": [1, 2.5]}, {"id": 1, "o": {"p": null}}], '
        '"links": [{"source": "a", "target": 1, "w": 2}]}',
    ),
    (
        "pajek",
        '*Network n\n*Vertices 3 1\n1 "a \\" b" 0.1 0.2 box ic Red\n2 b [1-2]\n*Arcs :1 "r"\n'
        "1 2 2.5 c Red\n2: 1 3\n*Edgeslist\n1 2 3\n*Matrix\n0 1\n*Vector v\n*Vertices 3\n1\n2\n3\n",
    ),
    ("mtx", "%%MatrixMarket matrix coordinate complex hermitian\n3 3 2\n2 1 1 2\n3 3 1D0 0\n"),
    ("mtx", "%%MatrixMarket matrix array real skew-symmetric\n3 3\n1\n0\n-2\n"),
    ("sif", "source\ttype\ttarget\na\tpp\tb\tc\nz\nb\tpd\tc\n"),
    (
        "gdf",
        "nodedef>name,label VARCHAR,n INT default 1\na,'x,y',2\nb,,\n"
        "edgedef>node1,node2,directed BOOLEAN,w\na,b,true,1\n",
    ),
    (
        "arff",
        "@relation r\n@attribute a {x,'y z'}\n@attribute n integer\n@attribute s string\n"
        "@data\nx,1,'p\\'q',{2} % c\n?,2.5,?\n",
    ),
    ("arff", "@relation r\n@attribute a {t,f}\n@attribute n real\n@data\n{0 f,1 2}\n{}\nt,1\n"),
    ("orange-tab", "a\tb\tc\nx y\tc\t\nclass\t\tmeta\nx\t1\t2\n?\t2\tz\n"),
    ("orange-basket", 'a, b=2, "c, d"\nb | e\n'),
    ("word2vec", "2 2\na 0.5 1\nb 1.5 2\n"),
    ("libsvm", "1 qid:1 1:0.5 3:2 # c\n-1 2:1\n"),
]
INSERTIONS = [
    *"\"'\\,;:=|#%*?[]{}<>\t\n\r \0é²٣",
    *[
        "",
        "0",
        "-1",
        "1e999",
        "nan",
        "null",
        "9" * 30,
        "[]",
        "{}",
        '""',
        "&#0;",
        "&x;",
        "^a$",
        "true",
    ],
]


@st.composite
def draw_mutation(draw, text):
    """Replace, insert and copy tokens. Half of the examples keep the syntax valid."""
    keeps_syntax = draw(st.booleans())
    tokens = re.findall(r"[\w.]+|[^\w.]", text)
    words = [index for index, token in enumerate(tokens) if token[0].isalnum()]
    indices = st.sampled_from(words if keeps_syntax else range(len(tokens)))
    for index in draw(st.lists(indices, min_size=1, max_size=4)):
        replacement = draw(
            st.sampled_from([tokens[word] for word in words]) | st.sampled_from(INSERTIONS)
        )
        tokens[index] = replacement + (
            "" if keeps_syntax else draw(st.sampled_from(["", tokens[index]]))
        )
    return "".join(tokens if keeps_syntax else tokens[: draw(st.none() | indices)])


def read_and_validate(path, format):
    if FORMAT_KINDS[format] == "baskets":
        read_basket_input(path, format)
    elif FORMAT_KINDS[format] == "vectors":
        read_vector_format(Source(path), format)
    else:
        edges = read_edges(path, format)
        assert edges.ids.drop_nulls().n_unique() == len(edges.ids)
        assert all((codes < len(edges.ids)).all() for codes in (edges.sources, edges.targets))
        for table, rows in (
            (edges.node_attributes, edges.ids),
            (edges.edge_attributes, edges.sources),
        ):
            assert table is None or table.frame.shape == (len(rows), len(table.names))


@pytest.mark.parametrize(("format", "text"), VALID_FILES, ids=[name for name, _ in VALID_FILES])
def test_mutated_file_raises_only_input_error(write_file, format, text):
    read_and_validate(write_file(text), format)

    @given(draw_mutation(text))
    def check_mutation(mutated):
        try:
            detect_format(Source(write_file(mutated, "edges.tab")))
            read_and_validate(write_file(mutated, "edges.tab"), format)
        except InputError as error:
            assert "edges.tab" in str(error)  # noqa: PT017

    check_mutation()
