"""Saying how methods were tuned."""

from collections.abc import Mapping, Sequence

from tabulate import tabulate

from clbench.planning.grid import show
from clbench.records.tuning import Search, Trial, best_trial


def number_list(numbers: Sequence[int]) -> str:
    """As --orders and --seeds take it."""
    is_range = len(numbers) > 1 and list(numbers) == list(range(numbers[0], numbers[-1] + 1))
    return f"{numbers[0]}-{numbers[-1]}" if is_range else ",".join(map(str, numbers))


def budgets(searches: Mapping[str, Search]) -> dict[str, list[str]]:
    """Each budget in words, with the methods that had it."""
    groups: dict[str, list[str]] = {}
    for name, search in searches.items():
        on = search.tuned_on
        budget = (
            f"{len(search.trials)} trial(s) a method on validation data of {on.benchmark}, profile "
            f"{on.profile}, with order(s) {number_list(on.orders)} and seed(s) {number_list(on.seeds)}"
        )
        groups.setdefault(budget, []).append(name)
    return groups


def budget_sentence(searches: Mapping[str, Search]) -> str:
    further = [f"{name} ({one.further_trials})" for name, one in searches.items() if one.further_trials]
    caveat = f" Further trials outside this budget: {', '.join(further)}." if further else ""
    if len(groups := budgets(searches)) < 2:
        return f"Tuned with {next(iter(groups), 'no trials')}.{caveat}"
    parts = [f"{budget} ({', '.join(names)})" for budget, names in groups.items()]
    return f"Tuned with unequal budgets: {'; '.join(parts)}.{caveat}"


def summarise_searches(searches: Mapping[str, Search]) -> str:
    rows = [
        [
            name,
            _score(search.trials[0]),
            _score(best_trial(search.trials)),
            sum(trial.score is None for trial in search.trials),
            show(search.winner) or "nothing to search",
        ]
        for name, search in searches.items()
    ]
    table = tabulate(rows, ["Method", "Defaults", "Best", "Diverged", "Winner"], disable_numparse=True)
    return f"Validation accuracy (%). {budget_sentence(searches)}\n{table}\n"


def _score(trial: Trial | None) -> str:
    return "diverged" if trial is None or trial.score is None else f"{trial.score:.2f}"
