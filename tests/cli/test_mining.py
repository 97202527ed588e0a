import io
import sys

import polars as pl
import pytest

import linkmine as lm

SHOP = "tea,milk\n" * 30 + "tea\n" * 10 + "jam,bread,<b>\n" * 20 + "jam,bread\n" * 40


@pytest.fixture
def shop_path(write_file):
    return write_file(SHOP * 2, "shop.csv")


def parse_first_two_columns(text):
    return pl.read_csv(io.StringIO(text)).select(pl.nth(0, 1)).rows()


def test_default_rules_need_no_threshold_and_report_the_layout(linkmine, shop_path):
    exit_code, stdout, stderr = linkmine("rules", shop_path)
    assert (exit_code, set(parse_first_two_columns(stdout)[0])) == (0, {'["jam"]', '["bread"]'})
    assert len(parse_first_two_columns(stdout)) == len(lm.rules.top(lm.read_baskets(shop_path)))
    assert "200 baskets of 5 items." in stderr
    assert "Each line is a basket." in stderr


def test_threshold_mines_all_rules_in_memory_and_streaming(linkmine, shop_path):
    arguments = [
        "rules",
        shop_path,
        "--min-support",
        "0.1",
        "--min-confidence",
        "1",
        "--consequent",
        "jam",
    ]
    all_rules = sorted(parse_first_two_columns(linkmine(*arguments)[1]))
    assert [antecedent for antecedent, _ in all_rules] == [
        '["<b>","bread"]',
        '["<b>"]',
        '["<b>"]',
        '["bread"]',
    ]
    assert sorted(parse_first_two_columns(linkmine(*arguments, "--low-memory")[1])) == all_rules
    assert len(parse_first_two_columns(linkmine(*arguments, "--no-redundant")[1])) == 3


def test_a_terminal_shows_the_main_columns(linkmine, shop_path, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = linkmine("rules", shop_path, "-n", "1", "--antecedent", "milk", "--holdout", "0.5")[
        1
    ].splitlines()
    assert lines[0].split() == [
        "antecedent",
        "consequent",
        "count",
        "confidence",
        "lift",
        "leverage",
        "p_adjusted",
        "holds",
    ]
    assert lines[1].split()[:3] == ["milk", "tea", "30"]


def test_itemsets_weka_and_checking_on_another_file(linkmine, shop_path, write_file):
    assert parse_first_two_columns(
        linkmine("itemsets", shop_path, "--kind", "maximal", "--min-count", "50")[1]
    ) == [
        ('["bread","jam"]', 120),
        ('["milk","tea"]', 60),
    ]
    assert (
        "support 0.6 (120 baskets) after 8 cycles"
        in linkmine("rules", shop_path, "--weka", "-n", "2")[2]
    )
    assert (
        "hold in 100 other baskets"
        in linkmine("rules", shop_path, "--check", write_file(SHOP, "later.csv"))[2]
    )


def test_saved_rules_suggest_items(linkmine, shop_path):
    assert linkmine("rules", shop_path, "-o", "rules.xlsx")[0] == 0
    assert parse_first_two_columns(linkmine("suggest", "rules.xlsx", "milk")[1]) == [
        ("tea", '["milk"]')
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--min-support", "10"], "at most 1"),
        (["--consequent", "gin"], "unknown item id: 'gin'"),
        (["--drop-first"], "--drop-first cannot be used with top-k mining"),
        (["--weka", "--include", "tea"], "--include cannot be used with --weka"),
        (["--metric", "fame"], "cannot rank rules by 'fame'"),
        (["--min-count", "1", "--limit", "5"], "would fit"),
    ],
)
def test_invalid_options_exit_with_one_error(linkmine, shop_path, arguments, message):
    exit_code, stdout, stderr = linkmine("rules", shop_path, *arguments)
    assert (exit_code, stdout) == (2, "")
    assert message in stderr.splitlines()[-1]


def test_report_detects_baskets(linkmine, shop_path, tmp_path):
    assert "Detected baskets" in linkmine("report", shop_path)[2]
    page = (tmp_path / "shop.html").read_text("utf-8")
    assert "There are 200 baskets of 5 items" in page
    assert "100% also hold" in page
    assert "they share 0 baskets, where chance predicts 48" in page
    assert "<b>" not in page
    assert linkmine("report", shop_path, "--as", "graph")[0] == 2
