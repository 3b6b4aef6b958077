"""The paper's figures."""

import itertools
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from clbench.records.identity import Config
from clbench.reports.captions import selection
from clbench.reports.figures.drawing import COLOURS, HATCHES, Plan, Plot, add_legend, line_styles, new_panels
from clbench.reports.figures.series import style_of
from clbench.reports.paper.protocol import FULL_SET_METHODS, MAML_CL, memory_sizes
from clbench.reports.results import Cell, Results, shortfall


def numbered_figures(results: Results) -> Iterator[Plan]:
    full = [(results.label(name, None), results.full(name, memory_size="auto")) for name in FULL_SET_METHODS]
    mean = f"mean of {selection(results)}"
    what = f"Accuracy on each task after the last, {mean}."
    yield Plan("figure1", "Figure 1", what, _task_bars(results, results.labelled_rows))
    what = "Counts of the unigrams in MAML-CL-all's memory on order 1, for the lowest seed."
    yield Plan("figure2", "Figure 2", what, _unigrams(results))
    what = f"Accuracy on each task with the full training set, {mean}."
    yield Plan("figure3", "Figure 3", what, _task_bars(results, full), on_full_set=True)


def memory_figure(results: Results) -> Plan:
    what = "Order 1: mean and range of all seeds."
    return Plan("memory-size", "Accuracy against memory size", what, _by_memory(results))


def _task_bars(
    results: Results, rows: list[tuple[str, Config]] | list[tuple[str, Config | None]]
) -> Plot | None:
    cells = {
        order: [(label, cell) for label, config in rows if (cell := results.cell(config, order)).runs]
        for order in results.orders
    }
    if not (cells := {order: found for order, found in cells.items() if found}):
        return None
    most = max(map(len, cells.values()))
    figure, panels = new_panels(len(cells), 2 if most <= 16 else 1, max(5.5, 0.34 * most), 2.7)
    titles = results.benchmark.tasks
    width = 0.8 / len(titles)
    for axes, (order, found) in zip(panels, cells.items(), strict=True):
        handles: list[Any] = []
        for index, (task, colour, hatch) in enumerate(
            zip(titles, itertools.cycle(COLOURS), itertools.cycle(HATCHES))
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
    add_legend(figure, handles, [*titles.values(), "Average"])
    return Plot(figure, [cell for found in cells.values() for _, cell in found])


def _unigrams(results: Results) -> Plot | None:
    runs = [
        run
        for run in results.cell(results.config("maml-cl-all"), 1).runs
        if any(run.result.unigrams.values())
    ]
    if not runs:
        return None
    episodes = runs[0].result.unigrams
    figure, (axes,) = new_panels(1, 1, 8, 3)
    handles, labels = [], []
    for (episode, histogram), style in zip(episodes.items(), line_styles(), strict=False):
        counts = [count for count, words in sorted(histogram.items(), reverse=True) for _ in range(words)]
        handles += axes.step(
            range(1, len(counts) + 1), counts, where="post", markevery=[len(counts) - 1], **style
        )
        labels.append(f"Episode {episode}: {len(counts):,} unigrams")
    axes.set(xscale="log", yscale="log", xlabel="Unigram, by falling count", ylabel="Count in memory")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    add_legend(figure, handles, labels)
    return Plot(figure, [])


def _by_memory(results: Results) -> Plot | None:
    figure, (axes,) = new_panels(1, 1, 6.5, 3)
    sizes: list[int | str] = [*memory_sizes(results.grid), "unlimited"]
    handles, labels = [], []
    drawn: list[Cell] = []
    for shift, name in enumerate(("oml-er-limit", *MAML_CL), -1):
        configs = [results.config(name, memory_size=size) for size in memory_sizes(results.grid)]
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
                axes.errorbar(
                    [place + 0.04 * shift for place in scores], means, ranges, capsize=3, **style_of(name)
                )
            )
            labels.append(results.label(name, None).removesuffix("-limit") + shortfall([*cells.values()]))
    if not handles:
        return None
    axes.set_xticks(range(len(sizes)), [*map(str, memory_sizes(results.grid)), "all seen"])
    axes.set(xlabel="Examples in memory", ylabel="Average accuracy (%)")
    add_legend(figure, handles, labels)
    return Plot(figure, drawn)
