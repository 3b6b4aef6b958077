"""The figures. Hatching, markers and line styles tell series apart, so that none depends on colour."""

import io
import itertools
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clbench.records.record import Config
from clbench.reports.captions import provenance, selection
from clbench.reports.paper.tables import FULL_SET_METHODS, MAML_CL
from clbench.reports.results import Cell, Results
from clbench.reports.table import shortfall

# Okabe and Ito's palette.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "----")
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
class _Plot:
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


def draw_all(results: Results, render: bool = True) -> list[Picture]:
    """Those for which there are runs. Without `render`, which takes seconds, they have no bytes."""
    defaults = [(results.label(config.method, config), config) for config, _ in results.rows]
    full = [(results.label(name, None), results.full(name, memory_size="auto")) for name in FULL_SET_METHODS]
    mean = f"mean of {selection(results)}"
    pictures: list[Picture] = []

    def add(name: str, title: str, what: str, plot: _Plot | None, on_full_set: bool = False) -> None:
        if plot:
            marks = f" {_MARKS_EXPLAINED}" if shortfall(plot.cells) else ""
            picture = Picture(name, title, f"{what}{marks} {provenance(results, on_full_set)}")
            pictures.append(_rendered(picture, plot.figure) if render else picture)

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        what = f"Accuracy on each task after the last, {mean}."
        add("figure1", "Figure 1", what, _task_bars(results, defaults))
        what = "Counts of the unigrams in MAML-CL-all's memory on order 1, for the lowest seed."
        add("figure2", "Figure 2", what, _unigrams(results))
        what = f"Accuracy on each task with the full training set, {mean}."
        add("figure3", "Figure 3", what, _task_bars(results, full), on_full_set=True)
        what = f"Order {results.orders[0]}, mean of all seeds."
        add("learning-curves", "Accuracy after each task", what, _curves(results, defaults))
        what = "Order 1: mean and range of all seeds."
        add("memory-size", "Accuracy against memory size", what, _by_memory(results))
    return pictures


def _rendered(picture: Picture, figure: Figure) -> Picture:
    # In the picture itself, since pictures get copied without their captions.
    caption = textwrap.fill(picture.caption, int(figure.get_figwidth() * 19))
    figure.supxlabel(caption, fontsize=6.5, color="0.25")
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=110, metadata={"Software": None})
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return replace(picture, png=png.getvalue(), pdf=pdf.getvalue())


def _panels(count: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((max(width * columns, 6), height * rows + 0.9), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    return figure, panels


def _line_styles() -> Iterator[dict[str, Any]]:
    for colour, marker, dashes in zip(
        itertools.cycle(_COLOURS), itertools.cycle(_MARKERS), itertools.cycle(_DASHES)
    ):
        yield {"color": colour, "marker": marker, "linestyle": dashes, "markersize": 5}


def _legend(figure: Figure, handles: list[Any], labels: list[str]) -> None:
    figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), 6), frameon=False)


def _task_bars(
    results: Results, rows: list[tuple[str, Config]] | list[tuple[str, Config | None]]
) -> _Plot | None:
    cells = {
        order: [(label, cell) for label, config in rows if (cell := results.cell(config, order)).runs]
        for order in results.orders
    }
    if not (cells := {order: found for order, found in cells.items() if found}):
        return None
    figure, panels = _panels(len(cells), 2, 5.5, 2.7)
    titles = results.benchmark.tasks
    width = 0.8 / len(titles)
    for axes, (order, found) in zip(panels, cells.items(), strict=True):
        handles: list[Any] = []
        for index, (task, colour, hatch) in enumerate(
            zip(titles, itertools.cycle(_COLOURS), itertools.cycle(_HATCHES))
        ):
            places = [place - 0.4 + (index + 0.5) * width for place in range(len(found))]
            heights = [fmean(cell.scores(task)) for _, cell in found]
            handles.append(
                axes.bar(places, heights, width, color=colour, hatch=hatch, edgecolor="black", linewidth=0.4)
            )
        handles += axes.plot(
            [fmean(cell.scores()) for _, cell in found],
            "D",
            color="white",
            markeredgecolor="black",
            markersize=5,
        )
        axes.set_xticks(
            range(len(found)),
            [label + shortfall([cell]) for label, cell in found],
            rotation=35,
            ha="right",
            rotation_mode="anchor",
            fontsize=8,
        )
        axes.set(ylim=(0, 100), ylabel="Accuracy (%)")
        axes.set_title(
            f"Order {order}: {', '.join(titles[task] for task in results.benchmark.orders[order - 1])}",
            fontsize=9,
        )
    _legend(figure, handles, [*titles.values(), "Average"])
    return _Plot(figure, [cell for found in cells.values() for _, cell in found])


def _unigrams(results: Results) -> _Plot | None:
    runs = [
        run
        for run in results.cell(results.config("maml-cl-all"), 1).runs
        if any(run.result.unigrams.values())
    ]
    if not runs:
        return None
    episodes = runs[0].result.unigrams
    figure, (axes,) = _panels(1, 1, 8, 3)
    handles, labels = [], []
    for (episode, histogram), style in zip(episodes.items(), _line_styles(), strict=False):
        counts = [count for count, words in sorted(histogram.items(), reverse=True) for _ in range(words)]
        handles += axes.step(
            range(1, len(counts) + 1), counts, where="post", markevery=[len(counts) - 1], **style
        )
        labels.append(f"Episode {episode}: {len(counts):,} unigrams")
    axes.set(xscale="log", yscale="log", xlabel="Unigram, by falling count", ylabel="Count in memory")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    _legend(figure, handles, labels)
    return _Plot(figure, [])


def _curves(results: Results, rows: list[tuple[str, Config]]) -> _Plot | None:
    tasks, titles = results.benchmark.orders[results.orders[0] - 1], results.benchmark.tasks
    cells = {label: results.cell(config, results.orders[0]) for label, config in rows}
    runs = {
        label: [run for run in cell.runs if run.method.continual and len(run.result.curve) == len(tasks)]
        for label, cell in cells.items()
    }
    if not (runs := {label: found for label, found in runs.items() if found}):
        return None
    figure, panels = _panels(len(runs), 5, 2.2, 2.1)
    for axes, (label, found) in zip(panels, runs.items(), strict=True):
        handles = []
        for task, style in zip(titles, _line_styles(), strict=False):
            handles += axes.plot(
                [fmean(run.result.curve[stage][task] for run in found) for stage in range(len(tasks))],
                **style,
            )
        axes.set_xticks(range(len(tasks)), [titles[task] for task in tasks], rotation=25, fontsize=8)
        axes.set(ylim=(-4, 104), xmargin=0.1)
        axes.set_title(textwrap.fill(label + shortfall([cells[label]]), 28), fontsize=9)
    figure.supylabel("Accuracy (%) after training on the task below", fontsize=9)
    _legend(figure, handles, list(titles.values()))
    return _Plot(figure, [cells[label] for label in runs])


def _by_memory(results: Results) -> _Plot | None:
    figure, (axes,) = _panels(1, 1, 6.5, 3)
    sizes: list[int | str] = [*results.memory_sizes, "unlimited"]
    handles, labels = [], []
    drawn: list[Cell] = []
    for shift, (name, style) in enumerate(zip(("oml-er-limit", *MAML_CL), _line_styles(), strict=False), -1):
        configs = [results.config(name, memory_size=size) for size in results.memory_sizes]
        configs.append(
            None
            if name == "maml-cl-all"
            else results.config(name.removesuffix("-limit"), memory_size="unlimited")
        )
        cells = {
            place: cell for place, config in enumerate(configs) if (cell := results.cell(config, 1)).runs
        }
        drawn += cells.values()
        if scores := {place: [run.result.average for run in cell.runs] for place, cell in cells.items()}:
            means = [fmean(values) for values in scores.values()]
            ranges = [[abs(end(values) - fmean(values)) for values in scores.values()] for end in (min, max)]
            handles.append(
                axes.errorbar([place + 0.04 * shift for place in scores], means, ranges, capsize=3, **style)
            )
            labels.append(results.label(name, None).removesuffix("-limit") + shortfall([*cells.values()]))
    if not handles:
        return None
    axes.set_xticks(range(len(sizes)), [*map(str, results.memory_sizes), "all seen"])
    axes.set(xlabel="Rows in memory", ylabel="Average accuracy (%)")
    _legend(figure, handles, labels)
    return _Plot(figure, drawn)
