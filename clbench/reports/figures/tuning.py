"""How much tuning matters: the best validation score to expect from a number of trials."""

from collections.abc import Mapping, Sequence

from matplotlib.ticker import MaxNLocator

from clbench.records.tuning import Search
from clbench.reports.budgets import budget_sentence
from clbench.reports.figures.drawing import Picture, Series, labelled_lines, rendered, styled


def expected_best(scores: Sequence[float], draws: int) -> float:
    """The mean of the best of that many draws from the scores, with replacement (Dodge et al., 2019)."""
    count = len(scores)
    return sum(
        score * (((rank + 1) / count) ** draws - (rank / count) ** draws)
        for rank, score in enumerate(sorted(scores))
    )


def draw_tuning(searches: Mapping[str, Search], labels: Mapping[str, str], render: bool = True) -> Picture:
    caption = (
        "The best validation accuracy to expect from a number of trials, estimated from all of a method's "
        f"trials (Dodge et al., 2019). A diverged trial scores 0. {budget_sentence(searches)}"
    )
    picture = Picture("tuning", "What tuning gains", caption)
    if not render:
        return picture
    lines = []
    for method, search in searches.items():
        scores, counts = [trial.score or 0 for trial in search.trials], range(1, len(search.trials) + 1)
        lines.append(Series(labels.get(method, method), counts, [expected_best(scores, n) for n in counts]))
    with styled():
        figure, axes = labelled_lines(lines, xlabel="Trials", ylabel="Expected best validation accuracy (%)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        return rendered(picture, figure)
