"""The figures that suit any benchmark, and the list of all figures."""

import textwrap
from collections.abc import Iterator
from statistics import fmean

from clbench.records.identity import Config
from clbench.reports.drawing import Picture, Plan, Plot, add_legend, draw, line_styles, new_panels
from clbench.reports.paper.figures import memory_figure, numbered_figures
from clbench.reports.results import Results
from clbench.reports.table import shortfall


def draw_all(results: Results, render: bool = True) -> list[Picture]:
    """Those for which there are runs."""
    return draw(results, _plans(results), render)


def _plans(results: Results) -> Iterator[Plan]:
    yield from numbered_figures(results)
    what = f"Order {results.orders[0]}, mean of all seeds."
    yield Plan("learning-curves", "Accuracy after each task", what, _curves(results, results.labelled_rows))
    yield memory_figure(results)


def _curves(results: Results, rows: list[tuple[str, Config]]) -> Plot | None:
    tasks, titles = results.benchmark.orders[results.orders[0] - 1], results.benchmark.tasks
    cells = {label: results.cell(config, results.orders[0]) for label, config in rows}
    runs = {
        label: [run for run in cell.runs if run.method.continual and len(run.result.curve) == len(tasks)]
        for label, cell in cells.items()
    }
    if not (runs := {label: found for label, found in runs.items() if found}):
        return None
    figure, panels = new_panels(len(runs), 5, 2.2, 2.1)
    for axes, (label, found) in zip(panels, runs.items(), strict=True):
        handles = []
        for task, style in zip(titles, line_styles(), strict=False):
            handles += axes.plot(
                [fmean(run.result.curve[stage][task] for run in found) for stage in range(len(tasks))],
                **style,
            )
        axes.set_xticks(range(len(tasks)), [titles[task] for task in tasks], rotation=25, fontsize=8)
        axes.set(ylim=(-4, 104), xmargin=0.1)
        axes.set_title(textwrap.fill(label + shortfall([cells[label]]), 28), fontsize=9)
    figure.supylabel("Accuracy (%) after training on the task below", fontsize=9)
    add_legend(figure, handles, list(titles.values()))
    return Plot(figure, [cells[label] for label in runs])
