"""Figures with one series a method, in a style that follows from the method's name alone."""

import colorsys
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clbench.discovery.groups import EXTRA_METHODS, PAPER_METHODS, REFERENCE_METHODS
from clbench.reports.figures.drawing import new_panels
from clbench.support.files import digest

_BUILT_IN = (*PAPER_METHODS, *REFERENCE_METHODS, *EXTRA_METHODS)
# A user's method has a marker that no built-in has.
_MARKERS, _OWN_MARKERS = "os^Dv<>", "*PX"
_DASHES = ("-", "--", ":", "-.")
# Turning by it, hues that are near in the list are far apart.
_GOLDEN_TURN = 0.381966
# In inches.
_LINE_HEIGHT = 0.165


class Series(NamedTuple):
    method: str
    label: str
    x: Sequence[float]
    y: Sequence[float]
    # Half of each point's interval.
    margins: Sequence[float] | None = None


def style_of(method: str) -> dict[str, Any]:
    is_built_in = method in _BUILT_IN
    number = _BUILT_IN.index(method) if is_built_in else int(digest(method)[:6], 16)
    markers = _MARKERS if is_built_in else _OWN_MARKERS
    colour = colorsys.hsv_to_rgb(
        (0.58 + number * _GOLDEN_TURN) % 1, (0.95, 0.65)[number % 2], (0.75, 0.5, 0.65)[number % 3]
    )
    return {"color": colour, "marker": markers[number % len(markers)], "markersize": 5 if is_built_in else 7}


def _styles(series: Sequence[Series]) -> list[dict[str, Any]]:
    """A method's variants share its colour, and differ in their dashes and filling."""
    styles, seen = [], Counter[str]()
    for one in series:
        number = seen[one.method] % len(_DASHES)
        variant = {"linestyle": _DASHES[number], "fillstyle": ("full", "none", "left", "top")[number]}
        styles.append(style_of(one.method) | variant | {"linewidth": 1.2})
        seen[one.method] += 1
    return styles


def _panel(count: int, axis: dict[str, str]) -> tuple[Figure, Axes]:
    figure, (axes,) = new_panels(1, 1, 7, max(3.0, 0.5 + _LINE_HEIGHT * count))
    axes.set(**axis)
    return figure, axes


def with_legend(series: Sequence[Series], **axis: str) -> tuple[Figure, Axes]:
    """The legend stands beside the plot, in the order of the series."""
    figure, axes = _panel(len(series), axis)
    handles = []
    for one, style in zip(series, _styles(series), strict=True):
        if len(one.x) == 1:
            style["linestyle"] = ""
        handles += axes.plot(one.x, one.y, **style)
        if one.margins:
            axes.errorbar(
                one.x, one.y, one.margins, fmt="none", ecolor=style["color"], capsize=2, linewidth=0.8
            )
    labels = [one.label for one in series]
    figure.legend(handles, labels, loc="outside right upper", frameon=False, fontsize=8, labelspacing=0.35)
    return figure, axes


def labelled_lines(series: Sequence[Series], **axis: str) -> tuple[Figure, Axes]:
    """For lines that end together: each name stands in the margin. Twenty cannot be found from a legend."""
    if len({one.x[-1] for one in series}) > 1:
        return with_legend(series, **axis)
    figure, axes = _panel(len(series), axis)
    styles = _styles(series)
    for one, style in zip(series, styles, strict=True):
        style.update(markersize=0.6 * style["markersize"], markevery=max(len(one.x) // 10, 1))
        axes.plot(one.x, one.y, **style)
    axes.margins(x=0.01)
    low, high = axes.get_ylim()
    ends = sorted(zip(series, styles, strict=True), key=lambda pair: pair[0].y[-1])
    gap = 0.14 / (figure.get_figheight() - 0.6)
    for (one, style), height in zip(
        ends, _spread([(one.y[-1] - low) / (high - low) for one, _ in ends], gap), strict=True
    ):
        tie = {"arrowstyle": "-", "color": style["color"], "linewidth": 0.4, "shrinkA": 0, "relpos": (0, 0.5)}
        edge = axes.get_yaxis_transform()
        axes.annotate(
            one.label,
            (1, one.y[-1]),
            (1.07, height),
            edge,
            "axes fraction",
            tie,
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
