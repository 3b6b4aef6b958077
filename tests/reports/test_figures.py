import itertools
import re
from dataclasses import replace
from statistics import fmean

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from clbench.reports.figure_list import draw_all
from clbench.reports.figures.tuning import expected_best
from tests.helpers.records import changed, empty_results, filled, split_results


@pytest.fixture
def saved(monkeypatch):
    figures = {}
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.setdefault(figure))
    monkeypatch.setattr("clbench.reports.figures.drawing._with_palette", lambda _: b"")
    return figures


@pytest.mark.parametrize(
    ("seeds", "marked"), [(5, [""] * 7), (3, ["[3/5]", "", "[3/5]", "[3/5]", "[9/15]", "[18/30]", "[9/15]"])]
)
def test_a_figure_marks_a_method_that_lacks_runs(seeds, marked, saved):
    results = filled(lambda run: None if run.config.method == "maml-cl-all" and run.seed >= seeds else 50)
    pictures = draw_all(results)
    for picture, figure, mark in zip(pictures, saved, marked, strict=True):
        texts = {text.get_text() for text in figure.findobj(Text) if text.get_text().endswith("]")}
        assert texts == ({f"MAML-CL-all {mark}"} if mark else set())
        assert ("A mark such as" in picture.caption) == bool(mark)


def test_no_two_of_twenty_names_overlap_even_at_one_score(saved):
    results = filled(lambda run: 50, replace(split_results(15, more_methods=6), orders=[1], seeds=[0]))
    costs = dict.fromkeys(["state_bytes", "train_flops", "test_flops"], lambda run: 0)
    names = [picture.name for picture in draw_all(changed(results, **costs))]
    figure = dict(zip(names, saved, strict=True))["accuracy-by-bytes"]
    figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in figure.axes[0].texts if text.get_text()]
    assert len(boxes) == len(results.methods) >= 20
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
    assert "figure1" not in names
    assert {"Joint (all tasks at once)", "ER"} <= {text.get_text() for text in figure.axes[0].texts}


def test_a_figure_names_the_methods_whose_runs_it_cannot_draw():
    results = filled(lambda run: 50, replace(empty_results(), only=["pmr", "er", "joint"]))
    costs = ["state_bytes", "train_flops", "test_flops"]
    measured = changed(results, **dict.fromkeys(costs, lambda run: 1)).records
    records = [
        old if old.method.name == "pmr" else new for old, new in zip(results.records, measured, strict=True)
    ]
    assert {
        picture.name: names
        for picture in draw_all(replace(results, records=records), render=False)
        for names in re.findall(r"Left out, [^:]*: (.*?)\.", picture.caption)
    } == {
        "learning-curves": "Joint",
        "accuracy-so-far": "Joint",
        "accuracy-by-bytes": "PMR",
        "accuracy-by-compute": "PMR",
    }


def test_any_method_that_was_swept_has_a_line_over_memory_size(saved):
    swept = replace(empty_results(overrides={"er.memory_size": ["90", "9", "45"]}), only=["er"])
    results = filled(lambda run: run.config.options["memory_size"] / 3, swept)
    names = [picture.name for picture in draw_all(replace(results, grid=empty_results().grid))]
    (axes,) = dict(zip(names, saved, strict=True))["accuracy-by-memory"].axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["9", "45", "90"]
    assert [list(line.get_ydata()) for line in axes.lines] == [[3, 15, 30]]


@pytest.mark.parametrize("draws", [1, 2, 3])
def test_the_expected_best_is_the_mean_over_every_possible_draw(draws):
    scores = [40, 0, 55, 40, 70]
    assert expected_best(scores, draws) == pytest.approx(
        fmean(map(max, itertools.product(scores, repeat=draws)))
    )
