"""Complete reports on each type of data: their commands, and their layout in a browser."""

import html
import json
import os
import re
import shlex
import shutil
import subprocess

import pytest

from linkmine.generate import demo
from linkmine.report import vectors as vector_sections

KINDS = {"follows": "a graph", "orders": "baskets", "ratings": "ratings", "vectors": "vectors"}
WIDTHS = (360, 1280)
# The page allows no script, so it is measured from a wrapper page.
MEASUREMENT_SCRIPT = """
<script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    const all = selector => [...page.querySelectorAll(selector)];
    const box = element => element.getBoundingClientRect();
    const fontSize = text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a;
    return {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      findingsFirst: box(all(".findings")[0]).bottom <= box(all("section")[0]).top,
      minFontSize: Math.min(...all("svg text").map(text => Math.abs(fontSize(text)) || 99)),
      figures: all("figure svg").filter(svg => box(svg).height > 100).length,
      fetched: page.defaultView.performance.getEntriesByType("resource").length,
    };
  }));
</script><pre></pre>
"""


@pytest.fixture(params=KINDS)
def page(request, linkmine, tmp_path, monkeypatch):
    monkeypatch.setattr(vector_sections, "_MAX_VECTORS", 1000)
    table = (
        demo.vectors(1500, 60) if request.param == "vectors" else getattr(demo, request.param)(3000)
    )
    long_id = f"{table[0, 0]}-{'x' * 120}"
    table.with_columns(table[:, 0].replace(table[0, 0], long_id)).write_csv("my data.csv")
    code, _, notes = linkmine("report", "my data.csv", "-o", "page.html")
    assert code == 0, notes
    text = (tmp_path / "page.html").read_text("utf-8")
    assert f"Read as {KINDS[request.param]}" in text
    assert ("--sample" in text) == (request.param == "vectors")
    return text


def strip_markup(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup))


def test_every_table_and_plot_has_a_command_that_gives_its_rows(page, linkmine):
    for section in re.findall(r"(?s)<section.*?</section>", page):
        output = ""
        for command in re.findall(r"<code>(.*)</code>", section):
            code, rows, notes = linkmine(*shlex.split(strip_markup(command))[1:])
            assert code == 0, notes
            output += rows
        assert output or not re.search("<table|<figure", section)
        for name in re.findall(r'</td><th scope="row">([^ :<…]{1,30})', section):
            assert html.unescape(name) in output


def test_browser_layout_at_wide_and_narrow_viewports(page, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium")
    frames = (f'<iframe src="page.html" width={width} height=900></iframe>' for width in WIDTHS)
    (wrapper := tmp_path / "wrapper.html").write_text("".join(frames) + MEASUREMENT_SCRIPT)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
    ] + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", wrapper.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    views = json.loads(re.search(r"<pre>(.*)</pre>", dom)[1])
    assert len(views) == len(WIDTHS)
    for view in views:
        assert (view["overflow"], view["findingsFirst"], view["fetched"]) == (0, True, 0)
        assert view["figures"] == page.count("<figure>") > 0
        assert view["minFontSize"] >= 8
