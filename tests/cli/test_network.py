import pytest

ROADS = "from,to,weight\na,b,1\nb,c,1\na,c,5\nc,d,1\n"


@pytest.fixture
def roads_path(write_file):
    return write_file(ROADS, "roads.csv")


def test_describe(linkmine, roads_path):
    exit_code, output, stderr = linkmine("describe", roads_path)
    assert (exit_code, "triangles,1.0" in output, "ignores direction and weights" in stderr) == (
        0,
        True,
        True,
    )
    assert (
        linkmine("describe", roads_path, "--show", "cores")[1] == "node,core\na,2\nb,2\nc,2\nd,1\n"
    )
    assert linkmine("describe", roads_path, "--show", "Strong-Components")[1].endswith("d,3,1\n")
    assert (
        "--samples cannot be used with cores"
        in linkmine("describe", roads_path, "--show", "cores", "--samples", 200)[2]
    )


def test_path(linkmine, roads_path):
    assert (
        linkmine("path", roads_path, "a", "c")[1]
        == "step,node,distance\n0,a,0.0\n1,b,1.0\n2,c,2.0\n"
    )
    assert (
        linkmine("path", roads_path, "b", "--no-weight")[1]
        == "node,distance,via\nb,0,\nc,1,b\nd,2,c\na,,\n"
    )
    assert "no path from 'd' to 'a'" in linkmine("path", roads_path, "d", "a")[2]
    assert linkmine("path", roads_path, "a", "z")[0] == 2


def test_rank_by_betweenness(linkmine, roads_path):
    unweighted, weighted = (
        linkmine("rank", roads_path, "--by", "betweenness", "-n", 2, *options)[1]
        for options in ([], ["--weighted"])
    )
    assert (unweighted, weighted) == ("node,score\nc,2.0\na,0.0\n", "node,score\nb,2.0\nc,2.0\n")


def test_communities_and_links(linkmine, roads_path):
    assert linkmine("communities", roads_path)[1].startswith("node,community,size\na,0,")
    assert linkmine("links", roads_path, "--node", "d", "--by", "Jaccard")[1].endswith(
        "d,2,b,0.5\n"
    )
    assert "too few edges" in linkmine("links", roads_path, "--evaluate")[2]


def test_generate(linkmine, roads_path):
    triangle = linkmine("generate", "erdos-renyi", "-n", 3, "-p", 1)[1]
    assert triangle == "source,target,Type\n0,1,Undirected\n0,2,Undirected\n1,2,Undirected\n"
    blocks = ["--blocks", 2, "--blocks", 2, "-p", 1, "--between", 0, "--directed"]
    output = linkmine("generate", "stochastic-blocks", *blocks)[1]
    assert sorted(output.split()) == ["0,1", "1,0", "2,3", "3,2", "source,target"]
    for model in ("rewire", "chung-lu"):
        assert (
            "Generated 4 nodes"
            in linkmine("generate", model, "--like", roads_path, "-o", "like.gml")[2]
        )
    assert "watts-strogatz takes -n -k -p" in linkmine("generate", "watts-strogatz", "-n", 9)[2]


def test_search(linkmine, write_file):
    pages = write_file(
        "url,title,body\na,Tea,Green leaves\nb,Coffee,Beans\nc,Pots,For brewing\n", "pages.csv"
    )
    assert [row[0] for row in linkmine("search", pages, "green", "teas")[1].splitlines()[1:]] == [
        "a"
    ]
    reranked = linkmine(
        "search", pages, "tea", "--links", write_file("from,to\na,c\n", "links.csv")
    )[1]
    assert [row[0] for row in reranked.splitlines()[1:]] == ["a", "c"]
    assert "needs links=" in linkmine("search", pages, "tea", "--rerank", "hits")[2]
