"""Which task's classes each task's examples are answered with, in a panel for each method."""

import textwrap

import numpy as np

from clbench.reports.figures.drawing import MOST_LINES, Plan, Plot, new_panels
from clbench.reports.mistakes import mistakes_of
from clbench.reports.results import Results, shortfall
from clbench.reports.standings import standings


def confusion_figure(results: Results) -> Plan:
    order = results.orders[0]
    what = (
        f"Order {order}, all seeds, after the last task. A class that tasks share counts for the example's "
        "own task if that has it, and otherwise for the latest that does."
    )
    return Plan("confusion", "Confusion between tasks", what, _plot(results, order))


def _plot(results: Results, order: int) -> Plot | None:
    cells = {one.label: cell for one in standings(results) if (cell := results.cell(one.config, order)).runs}
    shares = {
        label: 100
        * np.sum([run.confusion for run in found], 0)
        / np.sum([run.examples for run in found], 0)[:, None]
        for label, cell in cells.items()
        if (found := mistakes_of(results, cell.runs))
    }
    if not shares:
        return None
    figure, panels = new_panels(len(shares), 5, 2.1, 2.0)
    titles = [results.benchmark.tasks[task] for task in results.benchmark.orders[order - 1]]
    end = len(titles) + 0.5
    for axes, (label, matrix) in zip(panels, shares.items(), strict=True):
        shades = axes.imshow(matrix, "cividis", vmin=0, vmax=100, extent=(0.5, end, end, 0.5))
        axes.set_title(textwrap.fill(label + shortfall([cells[label]]), 26), fontsize=9)
        axes.locator_params(integer=True, nbins=5)
        if len(titles) <= MOST_LINES and not results.benchmark.is_split:
            axes.set_xticks(range(1, len(titles) + 1), titles, rotation=30, ha="right", fontsize=7)
            axes.set_yticks(range(1, len(titles) + 1), titles, fontsize=7)
    figure.supylabel("Task of the example", fontsize=9)
    figure.supxlabel("Task of the class that was answered", fontsize=9)
    figure.colorbar(shades, ax=panels, label="Examples (%)", shrink=min(1, 4 / figure.get_figheight()))
    return Plot(figure, [cells[label] for label in shares], [label for label in cells if label not in shares])
