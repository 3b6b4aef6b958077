import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from clbench.reports.figures import draw_all
from tests.helpers.records import filled


@pytest.mark.parametrize(("seeds", "marked"), [(5, [""] * 5), (3, ["[3/5]", "", "[3/5]", "[3/5]", "[9/15]"])])
def test_a_figure_marks_a_method_that_lacks_runs(seeds, marked, monkeypatch):
    saved = {}
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: saved.setdefault(figure))
    results = filled(lambda run: None if run.config.method == "maml-cl-all" and run.seed >= seeds else 50)
    pictures = draw_all(results)
    for picture, figure, mark in zip(pictures, saved, marked, strict=True):
        texts = {text.get_text() for text in figure.findobj(Text) if text.get_text().endswith("]")}
        assert texts == ({f"MAML-CL-all {mark}"} if mark else set())
        assert ("A mark such as" in picture.caption) == bool(mark)
