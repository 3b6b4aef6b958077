import csv
import io
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image

from clbench.reports.figures.drawing import Picture, rendered
from clbench.reports.figures.series import Series, labelled_lines
from clbench.reports.report import build_report
from clbench.reports.tables.formats import latex_text, one_line, to_csv, to_latex, to_markdown
from clbench.reports.tables.table import Block, Entry, Row, Table
from clbench.support.files import safe_name
from tests.helpers.records import empty_results, filled

ODD = ["R&D_50%", "a|b", "<b>", "=1+1", "../x", "café", "[1] *x* `y` $z$", "\\input{x} #~^", "数据", "--"]
NAMES = st.sampled_from(ODD) | st.text(st.sampled_from("a1 _*|\\`[]()<>&#$~!=+-@;:\n\"'{}%^é"), min_size=1)
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def table_of(*names):
    rows = [Row([name], [Entry("1.00", bold=True)]) for name in names]
    return Table("odd", "Odd", " ".join(names), ["Method", names[0]], [Block(rows)], list(names))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.cells, self.addresses, self._inside = set(), [], [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for key, value in attributes if key in ("src", "href")]
        if tag in ("td", "th"):
            self.cells.append("")
            self._inside = True

    def handle_endtag(self, tag):
        self._inside &= tag not in ("td", "th")

    def handle_data(self, data):
        if self._inside:
            self.cells[-1] += data


def compile_latex(tables):
    body = "\\clearpage\n".join(tables)
    preamble = "\\documentclass{article}\\usepackage{booktabs,graphicx}"
    Path("all.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


@given(NAMES)
def test_a_name_stays_text_in_markdown(name):
    page = Page(MarkdownIt().enable(["table", "strikethrough"]).render(to_markdown(table_of(name))))
    assert page.cells == ["Method", one_line(name).strip(), one_line(name).strip(), "1.00"]
    assert page.tags <= {"p", "strong", "table", "thead", "tbody", "tr", "th", "td"}


@given(NAMES)
def test_a_name_stays_text_in_csv(name):
    label, figure = list(csv.reader(io.StringIO(to_csv(table_of(name)))))[1]
    assert (label in (name, f"'{name}"), figure) == (True, "1.00")
    assert not label.lstrip().startswith(("=", "+", "-", "@"))


@given(NAMES)
def test_no_special_character_reaches_latex_bare(name):
    assert not re.search(r"[&%$#_^~<>|]", re.sub(r"\\[&%$#_]", "", latex_text(name)))


@given(st.text(), st.text())
def test_file_names_are_safe_and_distinct(first, second):
    assert re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", safe_name(first))
    assert (safe_name(first) == safe_name(second)) == (first == second)


@pytest.fixture(scope="module")
def report():
    def score(run):
        return "failed" if (run.order, run.seed) == (2, 1) else 20 + run.seed + len(run.config.method)

    titles = {"yelp": "R&D_50% $x^$", "agnews": "<b>", "amazon": "a|b"}
    return build_report(filled(score, empty_results(titles=titles)))


@needs_latex
def test_pdflatex_compiles_every_table(report):
    done = compile_latex([*map(to_latex, report.tables), to_latex(table_of(*ODD))])
    assert done.returncode == 0, done.stdout[-2000:]
    assert f"({len(report.tables) + 1} pages" in done.stdout


def test_a_latex_caption_is_short_and_the_provenance_is_a_comment(report):
    for latex in map(to_latex, report.tables):
        caption = re.search(r"\\caption\[.*?\]\{(.*)\}", latex)[1]
        assert len(caption) < 250 and caption.count(". ") <= 1 and "(s)" not in latex
        assert "fingerprint ffffffff" in " ".join(re.findall("^% (.*)", latex, re.MULTILINE))


def test_the_page_is_self_contained_and_names_stay_text(report):
    page = Page(report.files()["report.html"].decode())
    assert {"<b>", "a|b", "R&D_50% $x^$"} <= set(page.cells)
    assert "b" not in page.tags
    assert all(address.startswith(("#", "data:")) for address in page.addresses)


def test_the_report_has_every_figure_as_png_and_pdf(report):
    files = report.files()
    for name in ("figure1", "figure2", "figure3", "learning-curves", "memory-size"):
        assert (files[f"{name}.png"][:4], files[f"{name}.pdf"][:4]) == (b"\x89PNG", b"%PDF")
        assert f"({name}.png)" in files["report.md"].decode()


def test_a_png_is_small_and_keeps_the_colours_of_its_figure():
    figure, _ = labelled_lines(
        [Series(f"m{slope}", f"m{slope}", [0, 1, 2], [0, slope, 3]) for slope in range(24)]
    )
    # The layout would move a little at each drawing.
    figure.set_layout_engine("none")
    png, full = rendered(Picture("lines", "Lines", "A caption."), figure).png, io.BytesIO()
    figure.savefig(full, format="png", dpi=150)
    ours, exact = (np.array(Image.open(file).convert("RGB"), int) for file in (io.BytesIO(png), full))
    assert np.abs(ours - exact).max() <= 24
    assert len(png) < len(full.getvalue()) / 2


@pytest.mark.parametrize("runs", [0, 1])
def test_a_report_works_on_a_partial_sweep(runs):
    def score(run):
        return 50 if runs and (run.config.method, run.order, run.seed) == ("er", 2, 0) else None

    assert f"{runs} finished run" in build_report(filled(score)).files()["report.md"].decode()


def test_reading_results_imports_no_torch():
    modules = (
        "clbench.api, clbench.cli, clbench.reports.report, clbench.commands.tables, clbench.commands.check"
    )
    code = f"import sys, {modules}; print({{'torch', 'avalanche', 'transformers'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
