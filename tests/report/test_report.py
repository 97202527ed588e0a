from html.parser import HTMLParser

import networkx as nx
import pytest

import linkmine as lm
from tests.helpers import parse_graph
from tests.recommend import planted


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_the_report_states_the_facts_and_needs_no_network():
    network = nx.les_miserables_graph()
    page = Page(lm.report.render(lm.Graph.from_networkx(network)))
    assert "77 nodes and 254 undirected, weighted edges" in page.text
    assert "“Valjean” ranks first by PageRank, degree" in page.text
    assert f"{nx.pagerank(network, tol=1e-12, max_iter=999)['Valjean']:.4g}" in page.text
    assert "Kendall's tau" in page.text
    assert "svg" in page.tags
    links = [value for name, value in page.attributes if name.endswith(("href", "src"))]
    assert all(link.startswith("#") for link in links)


def test_ids_column_names_and_file_names_are_escaped(write_file):
    attack = "<script>alert(1)</script>"
    path = write_file(
        f"from,to,<img src=x>\n{attack},b,x\nb,{attack},x\nc,{attack},x\n", "<iframe>.csv"
    )
    page = Page(lm.report.render(lm.read_graph(path), arguments=[attack]))
    assert not page.tags & {"script", "img", "iframe"}
    assert f"“{attack}” ranks first" in page.text
    assert f"linkmine rank '{attack}' --by pagerank" in page.text
    assert str(path.parent) not in page.text


def test_an_undefined_measure_is_omitted_with_its_reason():
    assert "Left out: eigenvector centrality is undefined" in lm.report.render(
        parse_graph("a>b b>c")
    )


@pytest.mark.parametrize(
    "network",
    [nx.empty_graph(1), nx.empty_graph(3, nx.DiGraph), nx.cycle_graph(5), nx.Graph([(1, 1)])],
)
def test_degenerate_graphs_give_no_nan_or_false_leader(network):
    page = Page(lm.report.render(lm.Graph.from_networkx(network)))
    assert "How far the measures agree" in page.text
    assert "nan" not in page.text.split()
    assert len(network) == 1 or "ranks first" not in page.text


def test_the_same_graph_gives_the_same_page(tmp_path):
    graph = lm.Graph.from_networkx(nx.karate_club_graph())
    lm.report.write(graph, path := tmp_path / "report.html", threads=1)
    assert path.read_text(encoding="utf-8") == lm.report.render(graph, threads=3)


def test_a_report_on_ratings_names_outlier_users_and_items():
    outliers = [("<flat>", f"i{item}", 3.0, 1.6e9) for item in range(9)]
    outliers += [(f"u{user}", "$love$", 5.0, 1.6e9) for user in range(40)]
    outliers += [(f"u{user}", "marmite", 1.0 + 4 * (user % 2), 1.6e9) for user in range(60)]
    page = lm.report.render(lm.Interactions.from_table(planted.build_table(True).rows() + outliers))
    assert "“$love$” the most loved, “marmite” the most divisive" in page
    assert "1 user gave everything the same rating" in page
    assert ("&lt;flat&gt;" in page, "<flat>" in page) == (True, False)
    assert all(title in page for title in ("Over time", "A map of the items", "BayesianMF"))


@pytest.mark.parametrize(
    "rows", [[("u", "a")], [("u", "a", -1.5), ("v", "a", 0.0)], planted.build_table(False)]
)
def test_a_report_on_any_interactions(rows):
    assert "Recommending" in lm.report.render(lm.Interactions.from_table(rows))
