"""What figures share. Hatching, markers and line styles tell series apart, so none depends on colour."""

import io
import itertools
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import matplotlib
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
_DPI = 150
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
                caption = " ".join([plan.what, *plan.plot.notes, str(provenance(results, plan.on_full_set))])
                picture = Picture(plan.name + results.suffix, plan.title, caption)
                pictures.append(rendered(picture, plan.plot.figure) if render else picture)
    return pictures


def rendered(picture: Picture, figure: Figure) -> Picture:
    """The caption is only in the PDF's properties, since a paper sets its own."""
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=_DPI)
    figure.savefig(
        pdf, format="pdf", metadata={"CreationDate": None, "Title": picture.title, "Subject": picture.caption}
    )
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
    figure = Figure((max(width * columns, 6), height * rows + 0.4), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    return figure, panels


def line_styles() -> Iterator[dict[str, Any]]:
    for colour, marker, dashes in zip(
        itertools.cycle(COLOURS), itertools.cycle(_MARKERS), itertools.cycle(_DASHES)
    ):
        yield {"color": colour, "marker": marker, "linestyle": dashes, "markersize": 5}


def add_legend(figure: Figure, handles: list[Any], labels: list[str]) -> None:
    figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), 6), frameon=False)
