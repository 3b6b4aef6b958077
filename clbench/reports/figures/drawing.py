"""What figures share. Hatching, markers and line styles tell series apart, so none depends on colour."""

import io
import itertools
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from clbench.reports.captions import provenance
from clbench.reports.results import Cell, Results, shortfall

# Okabe and Ito's palette.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "----")
# Beyond this many tasks, a bar or a line for each cannot be told from the others.
MOST_LINES = 5
_MARKERS, _DASHES = "os^Dv*P", ("-", "--", ":", "-.")
_DPI = 110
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
    # The names of those that have runs, but not what is drawn. The best may be among them.
    left_out: Sequence[str] = ()

    @property
    def notes(self) -> list[str]:
        notes = [_MARKS_EXPLAINED] if shortfall(self.cells) else []
        if self.left_out:
            notes.append(f"Left out, because their runs do not record this: {'; '.join(self.left_out)}.")
        return notes


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: str
    png: bytes = b""
    pdf: bytes = b""

    def files(self) -> dict[str, bytes]:
        return {f"{self.name}.png": self.png, f"{self.name}.pdf": self.pdf}


class Series(NamedTuple):
    label: str
    x: Sequence[float]
    y: Sequence[float]


@dataclass(frozen=True)
class Plan:
    """A picture before it has its full caption. Without runs it has no plot."""

    name: str
    title: str
    what: str
    plot: Plot | None
    on_full_set: bool = False


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def draw(results: Results, plans: Iterator[Plan], render: bool) -> list[Picture]:
    """The plans are made here, under the style. Without `render`, which takes seconds, there are no bytes."""
    pictures = []
    with styled():
        for plan in plans:
            if plan.plot:
                caption = " ".join([plan.what, *plan.plot.notes, provenance(results, plan.on_full_set)])
                picture = Picture(plan.name + results.suffix, plan.title, caption)
                pictures.append(rendered(picture, plan.plot.figure) if render else picture)
    return pictures


def rendered(picture: Picture, figure: Figure) -> Picture:
    # In the picture itself, since pictures get copied without their captions.
    caption = textwrap.fill(picture.caption, int(figure.get_figwidth() * 19))
    figure.supxlabel(caption, fontsize=6.5, color="0.25")
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=_DPI)
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return replace(picture, png=_with_palette(png), pdf=pdf.getvalue())


def _with_palette(png: io.BytesIO) -> bytes:
    """A plot looks the same in 256 colours, at a third of the size."""
    smaller = io.BytesIO()
    palette = Image.open(png).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    palette.save(smaller, "png", optimize=True, dpi=(_DPI, _DPI))
    return smaller.getvalue()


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


def labelled_lines(series: Sequence[Series], **axis: str) -> tuple[Figure, Axes]:
    """Each name stands in the margin, tied to its last point. With twenty lines a legend cannot be read."""
    figure, (axes,) = new_panels(1, 1, 8, max(3.2, 0.8 + 0.19 * len(series)))
    # Yellow is too faint for a line or a name.
    styles = [
        style | {"color": "black"} if style["color"] == COLOURS[-1] else style
        for style, _ in zip(line_styles(), series, strict=False)
    ]
    for one, style in zip(series, styles, strict=True):
        axes.plot(one.x, one.y, **style | {"markersize": 3.5 if len(one.x) > 1 else 7, "linewidth": 1.2})
    axes.set(**axis)
    low, high = axes.get_ylim()
    ends = sorted(zip(series, styles, strict=True), key=lambda pair: pair[0].y[-1])
    gap = 0.15 / (figure.get_figheight() - 1.4)
    for (one, style), height in zip(
        ends, _spread([(one.y[-1] - low) / (high - low) for one, _ in ends], gap), strict=True
    ):
        # The tie runs level from the point, and slants only in the margin.
        tie = {
            "arrowstyle": "-",
            "color": style["color"],
            "linewidth": 0.5,
            "alpha": 0.6,
            "shrinkA": 0,
            "shrinkB": 0,
        }
        edge, margin = axes.get_yaxis_transform(), (1, one.y[-1])
        axes.annotate("", (one.x[-1], one.y[-1]), margin, textcoords=edge, arrowprops=tie)
        axes.annotate(
            one.label,
            margin,
            (1.06, height),
            edge,
            "axes fraction",
            tie | {"relpos": (0, 0.5)},
            color=style["color"],
            fontsize=8,
            va="center",
        )
    return figure, axes


def _spread(heights: list[float], gap: float) -> list[float]:
    """The nearest rising heights that are `gap` apart, between 0 and 1."""
    from scipy.optimize import isotonic_regression

    steps = gap * np.arange(len(heights))
    return list(isotonic_regression(np.array(heights) - steps).x.clip(0, 1 - steps[-1]) + steps)


def add_legend(figure: Figure, handles: list[Any], labels: list[str]) -> None:
    figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), 6), frameon=False)
