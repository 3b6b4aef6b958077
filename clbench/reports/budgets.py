"""Saying how methods were tuned."""

from collections.abc import Mapping
from statistics import fmean

from tabulate import tabulate

from clbench.planning.grid import show
from clbench.records.tuning import Search, Trial
from clbench.reports.wording import counted, numbered


def _budgets(searches: Mapping[str, Search]) -> dict[str, list[str]]:
    """Each budget in words, with the methods that had it."""
    groups: dict[str, list[str]] = {}
    for name, search in searches.items():
        on, is_confirmed = search.tuned_on, any(trial.confirmations for trial in search.trials)
        then = ", the best confirmed on further seeds" if is_confirmed else ""
        budget = (
            f"{counted(search.allowed_trials or len(search.trials), 'trial')} a method for {on.metric} on "
            f"validation data of {on.benchmark}, profile {on.profile}, with {numbered('order', on.orders)} "
            f"and {numbered('seed', on.seeds)}{then}: {counted(search.runs, 'run')} each"
        )
        groups.setdefault(budget, []).append(name)
    return groups


def equal_budget(searches: Mapping[str, Search]) -> str:
    """Empty where the budgets differ, which is a caveat."""
    budgets = list(_budgets(searches))
    return f"Tuned with {budgets[0]}." if len(budgets) == 1 else ""


def tuning_in_brief(searches: Mapping[str, Search]) -> str:
    if not searches:
        return "no method is tuned"
    runs = {search.runs + search.further_runs for search in searches.values()}
    is_equal = len(runs) == 1 and equal_budget(searches)
    return (
        f"each method is tuned with {counted(runs.pop(), 'validation run')}"
        if is_equal
        else "methods are tuned unequally"
    )


def budget_caveats(searches: Mapping[str, Search]) -> list[str]:
    caveats = []
    if len(groups := _budgets(searches)) > 1:
        parts = [f"{budget} ({', '.join(names)})" for budget, names in groups.items()]
        caveats.append(f"Tuned with unequal budgets: {'; '.join(parts)}.")
    if totals := [
        f"{name} {one.runs + one.further_runs:,}" for name, one in searches.items() if one.further_runs
    ]:
        caveats.append(f"These had more validation runs than the budget, in all: {', '.join(totals)}.")
    return caveats


def budget_sentence(searches: Mapping[str, Search]) -> str:
    return " ".join(filter(None, [equal_budget(searches), *budget_caveats(searches)]))


def summarise_searches(searches: Mapping[str, Search]) -> str:
    rows = [
        [
            name,
            _score(search.trials[0]),
            _score(search.best),
            sum(trial.score is None for trial in search.trials),
            show(search.winner) or "nothing to search",
        ]
        for name, search in searches.items()
    ]
    table = tabulate(rows, ["Method", "Defaults", "Best", "Diverged", "Winner"], disable_numparse=True)
    return f"Validation scores on the further seeds. {budget_sentence(searches)}\n{table}\n"


def _score(trial: Trial | None) -> str:
    return f"{fmean(trial.confirmed):.4g}" if trial and trial.confirmed else "diverged"
