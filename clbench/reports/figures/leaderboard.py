"""The leaderboard's figures: accuracy along the stream, and the metric against what it costs."""

import math
from collections.abc import Iterator
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from clbench.records.derived import seen_accuracies
from clbench.reports.costs import BYTES, BYTES_MEANING, Compute, compute_in
from clbench.reports.figures.drawing import Plan, Plot
from clbench.reports.figures.series import Series, labelled_lines, with_legend
from clbench.reports.results import Results
from clbench.reports.standings import Standing, orders_and_seeds, ranked_among, standings
from clbench.reports.wording import numbered

_FRONT = "Grey steps and bold names mark the Pareto front: no ranked method is both cheaper and better."


def leaderboard_figures(results: Results) -> Iterator[Plan]:
    rows, title = [one for one in standings(results) if one.runs], results.metric.title
    orders, _ = orders_and_seeds(results, rows)
    mean = f"Mean of {numbered('order', orders)} and all seeds."
    yield Plan("accuracy-so-far", "Accuracy on the tasks seen so far", mean, _so_far(rows))
    yield Plan(
        "anytime",
        "Accuracy along the stream",
        f"{mean} It is on the test examples of the classes so far.",
        _anytime(rows),
    )
    plot = _by_cost(results, [(one, one.cost(BYTES)) for one in rows], "Bytes stored")
    yield Plan("accuracy-by-bytes", f"{title} against stored bytes", f"{mean} {_FRONT} {BYTES_MEANING}", plot)
    compute = compute_in(results.records)
    plot = _by_cost(results, [(one, _total(one, compute)) for one in rows], compute.axis)
    yield Plan("accuracy-by-compute", f"{title} against compute", f"{mean} {_FRONT} {compute.meaning}", plot)


def _total(one: Standing, compute: Compute) -> float | None:
    first, second = map(one.cost, compute.costs)
    return None if first is None or second is None else first + second


def _so_far(rows: list[Standing]) -> Plot | None:
    left_out = [one.label for one in rows if not all(map(seen_accuracies, one.runs))]
    if not (rows := [one for one in rows if all(map(seen_accuracies, one.runs))]):
        return None
    lines = []
    for one in rows:
        means = [fmean(stage) for stage in zip(*map(seen_accuracies, one.runs), strict=True)]
        lines.append(Series(one.config.method, one.label + one.mark, range(1, len(means) + 1), means))
    figure, axes = labelled_lines(lines, xlabel="Tasks learnt", ylabel="Accuracy on those tasks (%)")
    axes.xaxis.set_major_locator(MaxNLocator(15, integer=True))
    return Plot(figure, [cell for one in rows for cell in one.cells], left_out)


def _anytime(rows: list[Standing]) -> Plot | None:
    left_out = [
        one.label for one in rows if not all("anytime_curve" in run.result.measures for run in one.runs)
    ]
    if not (rows := [one for one in rows if one.label not in left_out]):
        return None
    lines = []
    for one in rows:
        curves, every = (
            [run.result.measures["anytime_curve"] for run in one.runs],
            one.runs[0].result.measures["eval_every"],
        )
        # With shots, orders may differ in length.
        means = list(map(fmean, zip(*curves, strict=False)))
        lines.append(
            Series(
                one.config.method, one.label + one.mark, range(every, every * len(means) + 1, every), means
            )
        )
    figure, _ = labelled_lines(lines, xlabel="Examples learnt", ylabel="Accuracy on the classes so far (%)")
    return Plot(figure, [cell for one in rows for cell in one.cells], left_out)


def _cost_label(one: Standing) -> str:
    """The costs leave out the data itself, all of which such a method needs to have kept."""
    return one.label + ("" if one.runs[0].method.continual else " (all tasks at once)") + one.mark


def pareto_front(points: list[Series], sign: int) -> list[Series]:
    """The cheapest first. Each is better than all that cost no more."""
    front: list[Series] = []
    for point in sorted(points, key=lambda point: (point.x[0], -sign * point.y[0])):
        if not front or sign * point.y[0] > sign * front[-1].y[0]:
            front.append(point)
    return front


def _by_cost(results: Results, costs: list[tuple[Standing, float | None]], title: str) -> Plot | None:
    if not (known := [(one, cost) for one, cost in costs if cost is not None]):
        return None
    rows = [one for one, _ in known]
    points = {
        one.config.key: Series(one.config.method, _cost_label(one), [cost], [fmean(one.scores.values())])
        for one, cost in known
    }
    figure, axes = with_legend(list(points.values()), xlabel=title, ylabel=results.metric.axis)
    _scale_costs(axes, [cost for _, cost in known])
    ranked = [points[one.config.key] for one in ranked_among(results, rows)]
    if front := pareto_front(ranked, results.metric.sign):
        x, y, limits = [point.x[0] for point in front], [point.y[0] for point in front], axes.get_xlim()
        axes.step([*x, limits[1]], [*y, y[-1]], where="post", color="0.7", linewidth=1, zorder=0)
        axes.set_xlim(limits)
    for point, text in zip(points.values(), figure.legends[0].get_texts(), strict=True):
        text.set_fontweight("bold" if point in front else "normal")
    return Plot(
        figure,
        [cell for one in rows for cell in one.cells],
        [one.label for one, cost in costs if cost is None],
    )


def _scale_costs(axes: Axes, values: list[float]) -> None:
    smallest = min(filter(None, values), default=1)
    if max(values) > 20 * smallest:
        # Logarithmic, but with a place for 0.
        decade = 10 ** math.floor(math.log10(smallest))
        axes.set_xscale("symlog", linthresh=decade, linscale=0.5)
        axes.set_xlim(0.8 * decade if min(values) else -0.4 * decade, 1.5 * max(values))
    axes.xaxis.set_major_formatter(EngFormatter())
