"""How much tuning matters: the best validation score after each trial."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.ticker import MaxNLocator

from clbench.records.tuning import Search
from clbench.reports.budgets import budget_sentence
from clbench.reports.figures.drawing import Picture, rendered, styled
from clbench.reports.figures.series import Series, labelled_lines


def best_so_far(search: Search) -> list[float]:
    """After each trial. It is NaN until one has finished."""
    scores = [math.nan if trial.score is None else trial.score for trial in search.trials]
    return list((np.fmin if search.tuned_on.lower_is_better else np.fmax).accumulate(scores))


def draw_tuning(searches: Mapping[str, Search], labels: Mapping[str, str], render: bool = True) -> Picture:
    caption = (
        "The best validation score after each trial, before the finalists are confirmed. The first trial is "
        f"the defaults. {budget_sentence(searches)}"
    )
    picture = Picture("tuning", "What tuning gains", caption)
    if not render:
        return picture
    most, lines = max(len(search.trials) for search in searches.values()), []
    for method, search in searches.items():
        scores = best_so_far(search)
        # A search that ran out of points stays at its best.
        scores += scores[-1:] * (most - len(scores))
        lines.append(Series(method, labels.get(method, method), range(1, most + 1), scores))
    metrics = " or ".join(sorted({search.tuned_on.metric for search in searches.values()}))
    with styled():
        figure, axes = labelled_lines(lines, xlabel="Trials", ylabel=f"Best validation {metrics}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        return rendered(picture, figure)
