import itertools
import re
from dataclasses import replace

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from clbench.reports.figure_list import draw_all
from clbench.reports.figures.series import style_of
from tests.helpers.records import changed, empty_results, filled, split_results


@pytest.fixture
def saved(monkeypatch):
    figures = {}
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.setdefault(figure))
    monkeypatch.setattr("clbench.reports.figures.drawing._with_palette", lambda _: b"")
    return figures


@pytest.mark.parametrize(
    ("seeds", "marked"), [(5, [""] * 7), (3, ["[3/5]", "", "[3/5]", "[9/15]", "[18/30]", "[9/15]", "[3/5]"])]
)
def test_a_figure_marks_a_method_that_lacks_runs(seeds, marked, saved):
    results = filled(lambda run: None if run.config.method == "maml-cl-all" and run.seed >= seeds else 50)
    pictures = draw_all(results)
    for picture, figure, mark in zip(pictures, saved, marked, strict=True):
        texts = {text.get_text() for text in figure.findobj(Text) if text.get_text().endswith("]")}
        assert texts == ({f"MAML-CL-all {mark}"} if mark else set())
        assert ("A mark such as" in picture.caption) == bool(mark)


def test_no_two_of_thirty_names_overlap_even_at_one_score(saved):
    results = filled(lambda run: 50, replace(split_results(26, more_methods=6), orders=[1], seeds=[0]))
    costs = dict.fromkeys(["state_bytes", "train_flops", "test_flops"], lambda run: 0)
    names = [picture.name for picture in draw_all(changed(results, **costs))]
    figures = dict(zip(names, saved, strict=True))
    by_bytes, so_far = figures["accuracy-by-bytes"], figures["accuracy-so-far"]
    for figure, texts in ((by_bytes, by_bytes.legends[0].texts), (so_far, so_far.axes[0].texts)):
        figure.draw_without_rendering()
        boxes = [Text.get_window_extent(text) for text in texts]
        assert len(boxes) >= 28 and all(
            figure.bbox.contains(*corner) for box in boxes for corner in box.corners()
        )
        assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
    assert "figure1" not in names
    assert {"Joint (all tasks at once)", "ER"} <= {text.get_text() for text in by_bytes.legends[0].texts}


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
    assert [list(line.get_ydata()) for line in axes.lines[:1]] == [[3, 15, 30]]


def test_the_front_holds_what_no_cheaper_method_beats_and_colours_stay(saved):
    points = {"naive": (0, 20), "er": (10, 60), "pmr": (20, 50), "slda": (30, 80), "joint": (0, 90)}
    results = filled(
        lambda run: points.get(run.config.method, [None] * 2)[1], replace(empty_results(), only=list(points))
    )
    pictures = draw_all(changed(results, state_bytes=lambda run: points[run.method.name][0]))
    figures = dict(zip((picture.name for picture in pictures), saved, strict=True))
    costs = figures["accuracy-by-bytes"]
    *dots, front = costs.axes[0].lines
    assert front.get_xydata()[:-1].tolist() == [[0, 20], [10, 60], [30, 80]]
    assert [text.get_text() for text in costs.legends[0].texts if text.get_weight() == "bold"] == [
        "SLDA",
        "ER",
        "Naive",
    ]
    lines = figures["accuracy-so-far"].axes[0].lines
    assert [line.get_color() for line in lines] == [dot.get_color() for dot in dots[1:]]
    assert not any("fingerprint" in text.get_text() for figure in saved for text in figure.findobj(Text))


def test_no_two_built_in_methods_look_alike():
    styles = [style_of(name) for name in empty_results().methods]
    assert len({style["color"] for style in styles}) == len(styles) >= 28
