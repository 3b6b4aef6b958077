"""What figures share. Hatching, markers and line styles tell series apart, so none depends on colour."""

import io
import itertools
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clbench.reports.captions import provenance
from clbench.reports.results import Cell, Results
from clbench.reports.table import shortfall

# Okabe and Ito's palette.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "----")
_MARKERS, _DASHES = "os^Dv*P", ("-", "--", ":", "-.")
_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,
    "hatch.linewidth": 0.5,
}
_MARKS_EXPLAINED = (
    "A mark such as [2/5] gives the runs behind a name, out of those that the protocol asks for."
)


@dataclass(frozen=True)
class Plot:
    figure: Figure
    # Those whose scores are averaged in it.
    cells: list[Cell]


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: str
    png: bytes = b""
    pdf: bytes = b""


@dataclass(frozen=True)
class Plan:
    """A picture before it has its full caption. Without runs it has no plot."""

    name: str
    title: str
    what: str
    plot: Plot | None
    on_full_set: bool = False


def draw(results: Results, plans: Iterator[Plan], render: bool) -> list[Picture]:
    """The plans are made here, under the style. Without `render`, which takes seconds, there are no bytes."""
    pictures = []
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for plan in plans:
            if plan.plot:
                marks = f" {_MARKS_EXPLAINED}" if shortfall(plan.plot.cells) else ""
                caption = f"{plan.what}{marks} {provenance(results, plan.on_full_set)}"
                picture = Picture(plan.name, plan.title, caption)
                pictures.append(_rendered(picture, plan.plot.figure) if render else picture)
    return pictures


def _rendered(picture: Picture, figure: Figure) -> Picture:
    # In the picture itself, since pictures get copied without their captions.
    caption = textwrap.fill(picture.caption, int(figure.get_figwidth() * 19))
    figure.supxlabel(caption, fontsize=6.5, color="0.25")
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=110, metadata={"Software": None})
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return replace(picture, png=png.getvalue(), pdf=pdf.getvalue())


def new_panels(count: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((max(width * columns, 6), height * rows + 0.9), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    return figure, panels


def line_styles() -> Iterator[dict[str, Any]]:
    for colour, marker, dashes in zip(
        itertools.cycle(COLOURS), itertools.cycle(_MARKERS), itertools.cycle(_DASHES)
    ):
        yield {"color": colour, "marker": marker, "linestyle": dashes, "markersize": 5}


def add_legend(figure: Figure, handles: list[Any], labels: list[str]) -> None:
    figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), 6), frameon=False)
