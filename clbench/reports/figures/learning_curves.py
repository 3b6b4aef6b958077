"""Each task's accuracy after each task, in a panel for each method."""

import textwrap
from math import nan
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clbench.records.identity import Config
from clbench.reports.figures.drawing import MOST_LINES, Plan, Plot, add_legend, line_styles, new_panels
from clbench.reports.results import Results, shortfall

# For each task, in stream order, its accuracy after each task. It is NaN before the task has come.
Curves = dict[str, list[float]]


def learning_curves(results: Results) -> Plan:
    what = f"Order {results.orders[0]}, mean of all seeds."
    return Plan("learning-curves", "Accuracy after each task", what, _curves(results, results.labelled_rows))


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
    for axes, label in zip(panels, runs, strict=True):
        axes.set_title(textwrap.fill(label + shortfall([cells[label]]), 28), fontsize=9)
    curves = [
        {
            task: [
                fmean(run.result.curve[stage].get(task, nan) for run in found) for stage in range(len(tasks))
            ]
            for task in tasks
        }
        for found in runs.values()
    ]
    if len(tasks) <= MOST_LINES:
        _as_lines(figure, panels, curves, titles)
    else:
        _as_shades(figure, panels, curves)
    left_out = [label for label, cell in cells.items() if cell.runs and label not in runs]
    return Plot(figure, [cells[label] for label in runs], left_out)


def _as_lines(figure: Figure, panels: list[Axes], curves: list[Curves], titles: dict[str, str]) -> None:
    for axes, curve in zip(panels, curves, strict=True):
        handles = [
            axes.plot(curve[task], **style)[0] for task, style in zip(titles, line_styles(), strict=False)
        ]
        axes.set_xticks(range(len(curve)), [titles[task] for task in curve], rotation=25, fontsize=8)
        axes.set(ylim=(-4, 104), xmargin=0.1)
    figure.supylabel("Accuracy (%) after training on the task below", fontsize=9)
    add_legend(figure, handles, list(titles.values()))


def _as_shades(figure: Figure, panels: list[Axes], curves: list[Curves]) -> None:
    for axes, curve in zip(panels, curves, strict=True):
        end = len(curve) + 0.5
        shades = axes.imshow(list(curve.values()), "cividis", vmin=0, vmax=100, extent=(0.5, end, end, 0.5))
        axes.locator_params(integer=True, nbins=5)
        axes.set_xlabel("Tasks learnt", fontsize=8)
    figure.supylabel("Task scored, by its place in the stream", fontsize=9)
    figure.colorbar(shades, ax=panels, label="Accuracy (%)", shrink=min(1, 4 / figure.get_figheight()))
