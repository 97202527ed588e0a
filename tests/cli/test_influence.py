import pytest

FOLLOWS = "follower,followed,p\n" + "".join(
    f"{follower},{hub},1\n"
    for hub, followers in {"A": "1234", "B": "123", "C": "56"}.items()
    for follower in followers
)


@pytest.fixture
def run_influence(linkmine, write_file):
    return lambda *options: linkmine("influence", write_file(FOLLOWS, "follows.csv"), *options)


def test_seeds_of_a_follower_list(run_influence):
    for probability in ("1", "100%", "P"):
        exit_code, output, stderr = run_influence(
            "-k", 2, "--reverse", "--probability", probability
        )
        assert (exit_code, output) == (0, "node,gain,spread\nA,5.0,5.0\nC,3.0,8.0\n")
        assert "against the edges" in stderr


@pytest.mark.parametrize(
    "costs", ["A,10\nB,5\nC,5\n", "Wer;Preis\r\nA;10,0\r\nB;4,5\r\n\r\nC;5\r\n"]
)
def test_costs_and_targets_come_from_files(run_influence, write_file, costs):
    common_arguments = ["--reverse", "--probability", 1]
    _, output, _ = run_influence(
        *common_arguments, "--costs", write_file(costs, "costs.csv"), "--budget", 10
    )
    assert [line[0] for line in output.splitlines()[1:]] == ["B", "C"]
    for targets in ("5\n6\n", "node\n5\n6\n", "5,1\n6,1\n"):
        assert run_influence(*common_arguments, "-k", 1, "--targets", write_file(targets, "t.csv"))[
            1
        ].endswith("C,2.0,2.0\n")


def test_spread_estimation_and_baselines(run_influence, tmp_path):
    _, output, stderr = run_influence("--seeds", "A,C", "--reverse", "--probability", 1)
    assert ("B,0.0" in output, "reaches 8.00 of 9 nodes" in stderr) == (True, True)
    _, output, _ = run_influence("--compare", "-k", 2, "--reverse", "--plot", "spread.svg")
    assert len(output.splitlines()) == 1 + 5 * 2
    assert "closeness" in (tmp_path / "spread.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-k", 99], "only 9 nodes"),
        (["--probability", 2], "from 0 to 1"),
        (["--probability", "chance"], "no column 'chance'"),
        (["--seeds", "Z"], "unknown seed id: 'Z'"),
        (["--seeds", "A", "-k", 1], "--k cannot be used with --seeds"),
        (["--compare", "--celf"], "cannot be used with"),
        (["--model", "threshold", "--probability", 1, "--no-reverse"], "add up to 4"),
    ],
)
def test_bad_input_exits_with_one_message(run_influence, options, message):
    exit_code, output, stderr = run_influence(*options)
    assert (exit_code, output, message in stderr.splitlines()[-1]) == (2, "", True)


def test_sensors(linkmine, write_file):
    table = write_file("story,blog,hours\nx,ann,1\nx,bo,2\ny,bo,5\ny,cy,9\n", "stories.csv")
    assert linkmine("sensors", table, "-k", 1)[1] == "location,gain,impact\nbo,1.5,0.5\n"
    assert linkmine("sensors", table, "-k", 1, "--barred", "bo")[1].splitlines()[1][:3] == "ann"


def test_targets_and_costs_with_spaces_and_decimal_commas(linkmine, write_file):
    graph = write_file("from,to\nAnn Lee,Bo Ek\nCy Oh,Di Wu\n", "g.csv")
    common_arguments = ["influence", graph, "-k", 1]
    assert (
        "Cy Oh,2.0"
        in linkmine(*common_arguments, "--targets", write_file("Cy Oh\nDi Wu\n", "t.txt"))[1]
    )
    assert (
        "unknown target id: 'cy oh'"
        in linkmine(*common_arguments, "--targets", write_file("cy oh\nDi Wu\n", "t.txt"))[2]
    )
    costs = write_file("price;city;who\n1,200;Rome;Ann Lee\n9,000;Oslo;Cy Oh\n", "c.csv")
    assert (
        "Ann Lee,2.0,2.0,1.2"
        in linkmine(*common_arguments, "--costs", costs, "--budget", 2, "--decimal", ",")[1]
    )
