"""The leaderboard's figures: accuracy along the stream, and against what it costs."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from matplotlib.ticker import EngFormatter, MaxNLocator

from clbench.records.identity import Config
from clbench.reports.costs import BYTES, BYTES_MEANING, Compute, compute_in
from clbench.reports.derived import seen_accuracies
from clbench.reports.figures.drawing import Plan, Plot, Series, labelled_lines
from clbench.reports.results import Results
from clbench.reports.standings import Standing, orders_and_seeds, standing_of, standings
from clbench.reports.wording import number_list

_ACCURACY = "Final accuracy (%)"


def leaderboard_figures(results: Results) -> Iterator[Plan]:
    rows = [one for one in standings(results) if one.runs]
    orders, _ = orders_and_seeds(results, rows)
    mean = f"Mean of order(s) {number_list(orders)} and all seeds."
    yield Plan("accuracy-so-far", "Accuracy on the tasks seen so far", mean, _so_far(rows))
    plot = _by_cost([(one, one.cost(BYTES)) for one in rows], "Bytes stored")
    yield Plan("accuracy-by-bytes", "Accuracy against stored bytes", f"{mean} {BYTES_MEANING}", plot)
    compute = compute_in(results.records)
    plot = _by_cost([(one, _total(one, compute)) for one in rows], compute.axis)
    yield Plan("accuracy-by-compute", "Accuracy against compute", f"{mean} {compute.meaning}", plot)
    yield _by_memory(results)


def _total(one: Standing, compute: Compute) -> float | None:
    first, second = map(one.cost, compute.costs)
    return None if first is None or second is None else first + second


def _plot(series: list[Series], rows: list[Standing], **axis: str) -> Plot:
    figure, _ = labelled_lines(series, **axis)
    return Plot(figure, [cell for one in rows for cell in one.cells])


def _accuracy(one: Standing) -> float:
    return fmean(one.scores.values())


def _so_far(rows: list[Standing]) -> Plot | None:
    left_out = [one.label for one in rows if not all(map(seen_accuracies, one.runs))]
    if not (rows := [one for one in rows if all(map(seen_accuracies, one.runs))]):
        return None
    lines = []
    for one in rows:
        means = [fmean(stage) for stage in zip(*map(seen_accuracies, one.runs), strict=True)]
        lines.append(Series(one.label + one.mark, range(1, len(means) + 1), means))
    plot = _plot(lines, rows, xlabel="Tasks learnt", ylabel="Accuracy on those tasks (%)")
    plot.figure.axes[0].xaxis.set_major_locator(MaxNLocator(15, integer=True))
    return replace(plot, left_out=left_out)


def _cost_label(one: Standing) -> str:
    """The costs leave out the data itself, all of which such a method needs to have kept."""
    return one.label + ("" if one.runs[0].method.continual else " (all tasks at once)") + one.mark


def _by_cost(costs: list[tuple[Standing, float | None]], title: str) -> Plot | None:
    if not (known := [(one, cost) for one, cost in costs if cost is not None]):
        return None
    points = [Series(_cost_label(one), [cost], [_accuracy(one)]) for one, cost in known]
    plot = _plot(points, [one for one, _ in known], xlabel=title, ylabel=_ACCURACY)
    axes, values = plot.figure.axes[0], [cost for _, cost in known]
    smallest = min(filter(None, values), default=1)
    if max(values) > 20 * smallest:
        # Logarithmic, but with a place for 0.
        decade = 10 ** math.floor(math.log10(smallest))
        axes.set_xscale("symlog", linthresh=decade, linscale=0.5)
        axes.set_xlim(0.8 * decade if min(values) else -0.4 * decade, 1.5 * max(values))
    axes.xaxis.set_major_formatter(EngFormatter())
    return replace(plot, left_out=[one.label for one, cost in costs if cost is None])


def _memory_sweeps(results: Results) -> dict[str, dict[int | str, Config]]:
    """For each method, the stored runs that differ from its own row in memory size alone."""
    sweeps: dict[str, dict[int | str, Config]] = {}
    for config in {run.identity.config.key: run.identity.config for run in results.records}.values():
        size, own = config.options.get("memory_size"), results.config(config.method)
        if own and isinstance(size, int | str) and own.values | {"memory_size": size} == config.values:
            sweeps.setdefault(config.method, {})[size] = config
    return {name: sizes for name, sizes in sweeps.items() if len(sizes) > 1}


def _by_memory(results: Results) -> Plan:
    name, title, sweeps = "accuracy-by-memory", "Accuracy of the methods swept over memory size", {}
    found = _memory_sweeps(results)
    covered = [standing_of(results, config).orders for sizes in found.values() for config in sizes.values()]
    if not (counts := Counter(order for orders in covered for order in sorted(orders))):
        return Plan(name, title, "", None)
    # Orders differ in difficulty, so every point rests on the same ones.
    commonest = counts.most_common(1)[0][0]
    shared = sorted(set.intersection(*(orders for orders in covered if commonest in orders)))
    results = replace(results, orders=shared)
    for method, sizes in found.items():
        points = {size: standing_of(results, config) for size, config in sizes.items()}
        if len(points := {size: one for size, one in points.items() if len(one.orders) == len(shared)}) > 1:
            sweeps[method] = points
    return Plan(
        name, title, f"Mean of order(s) {number_list(shared)} and all seeds.", _sweeps(results, sweeps)
    )


def _sweeps(results: Results, sweeps: dict[str, dict[int | str, Standing]]) -> Plot | None:
    if not sweeps:
        return None
    sizes = sorted(
        {size for points in sweeps.values() for size in points},
        key=lambda size: (isinstance(size, str), size),
    )
    lines = []
    for method, points in sweeps.items():
        places = [place for place, size in enumerate(sizes) if size in points]
        rows = [points[sizes[place]] for place in places]
        whole = replace(rows[0], cells=[cell for one in rows for cell in one.cells])
        label = results.label(method, results.config(method), "memory_size") + whole.mark
        lines.append(Series(label, places, [_accuracy(one) for one in rows]))
    rows = [one for points in sweeps.values() for one in points.values()]
    plot = _plot(lines, rows, xlabel="Examples in memory", ylabel=_ACCURACY)
    names = [f"{size:,}" if isinstance(size, int) else "all seen" for size in sizes]
    plot.figure.axes[0].set_xticks(range(len(sizes)), names)
    return plot
