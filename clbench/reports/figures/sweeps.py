"""The metric against a swept setting, with intervals."""

import math
from dataclasses import replace
from statistics import fmean

from matplotlib.axes import Axes

from clbench.records.settings import Value
from clbench.reports.figures.drawing import Plan, Plot
from clbench.reports.figures.series import Series, with_legend
from clbench.reports.results import Results
from clbench.reports.standings import Standing
from clbench.reports.sweeps import Sweeps
from clbench.reports.wording import numbered

_AXES = {"memory_size": "Examples in memory"}
_MOST_TICKS = 9


def sweep_figure(results: Results, sweeps: Sweeps, name: str) -> Plan:
    title = f"{results.metric.title} against {sweeps.setting}"
    what = f"Mean of {numbered('order', sweeps.orders)} and all seeds, with 95% intervals over seeds."
    return Plan(name, title, what, _plot(results, sweeps) if sweeps.points else None)


def value_text(value: Value) -> str:
    if isinstance(value, bool | str) or value is None:
        return {"unlimited": "all seen", "None": "none"}.get(str(value), str(value))
    return f"{value:,}" if isinstance(value, int) else f"{value:g}"


def _plot(results: Results, sweeps: Sweeps) -> Plot:
    values = sweeps.values
    numbers = [value for value in values if isinstance(value, int | float) and not isinstance(value, bool)]
    places = dict(zip(values, numbers if numbers == values else range(len(values)), strict=True))
    lines = []
    for method, points in sweeps.points.items():
        rows = [points[value] for value in values if value in points]
        whole = replace(rows[0], cells=[cell for one in rows for cell in one.cells])
        label = results.label(method, results.config(method), sweeps.setting) + whole.mark
        x = [places[value] for value in values if value in points]
        lines.append(
            Series(method, label, x, [fmean(one.scores.values()) for one in rows], list(map(_margin, rows)))
        )
    figure, axes = with_legend(
        lines, xlabel=_AXES.get(sweeps.setting, sweeps.setting), ylabel=results.metric.axis
    )
    _scale(axes, list(places.values()), list(map(value_text, values)), is_numeric=numbers == values)
    cells = [cell for points in sweeps.points.values() for one in points.values() for cell in one.cells]
    return Plot(figure, cells)


def _margin(one: Standing) -> float:
    interval = one.mean and one.mean.interval()
    return (interval[1] - interval[0]) / 2 if interval else math.nan


def _scale(axes: Axes, places: list[float], names: list[str], is_numeric: bool) -> None:
    positive = [place for place in places if place > 0]
    if is_numeric and min(places) >= 0 and max(positive) >= 8 * min(positive):
        # Logarithmic, but with a place for 0.
        axes.set_xscale("log") if min(places) else axes.set_xscale(
            "symlog", linthresh=min(positive), linscale=0.5
        )
        axes.minorticks_off()
    along = axes.xaxis.get_transform().transform(places)
    gaps = (along[1:] - along[:-1]) / (along[-1] - along[0])
    # Otherwise the names would run into each other, and the axis's own ticks stay.
    if not is_numeric or gaps.min() >= 1 / _MOST_TICKS:
        is_long = sum(map(len, names)) > 50
        axes.set_xticks(places, names, rotation=25 * is_long, ha="right" if is_long else "center")
