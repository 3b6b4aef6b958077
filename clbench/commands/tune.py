"""`clbench tune`: the same number of trials for every method, on validation data alone."""

from dataclasses import replace

from clbench.discovery.inputs import changed_inputs
from clbench.execution.sweep import Execution, open_sweep
from clbench.planning.experiment import Experiment
from clbench.planning.grid import show
from clbench.planning.request import Numbers, Request, parse_seeds
from clbench.planning.search import SEARCH_FILE, search_spaces
from clbench.planning.trials import Trials, changes, conditions
from clbench.records.store import is_published
from clbench.records.tuning import TUNED_FILE, Search, add_searches, stored_tuning
from clbench.reports.budgets import budgets, summarise_searches
from clbench.support.console import say, warn
from clbench.support.errors import InputError, SweepError
from clbench.support.files import atomic, editing

# Its orders are random assignments of the same examples, so a few stand for all.
_ORDERS_OF_A_SPLIT = 3


def tune(
    request: Request, execution: Execution, count: int, orders: Numbers | None, seeds: Numbers
) -> str | None:
    """Gives the table of winners, or None if the trials were left to a cluster."""
    with open_sweep(replace(request, validation=True, tuned=False), execution, trains=True) as sweep:
        experiment, folder = sweep.experiment, sweep.experiment.store.folder
        chosen = experiment.orders(orders)
        if orders is None and experiment.facts.is_split:
            chosen = chosen[:_ORDERS_OF_A_SPLIT]
        planned = _plan(experiment, count, chosen, parse_seeds(seeds))
        summary = sweep.train([run for trials in planned for run in trials.wanted()])
        if summary.submitted:
            say(f"When the jobs have finished, the same command writes {TUNED_FILE}.")
            return None
        searches = {trials.method.name: search for trials in planned if (search := trials.search())}
        if searches:
            _write(experiment, searches)
            say(f"Wrote {TUNED_FILE} and tuning.png to {folder}")
        for trials in planned:
            if search := searches.get(trials.method.name):
                _warn_of_edges(trials, search)
        if lost := [trials for trials in planned if trials.method.name not in searches]:
            causes = [
                f"{trials.method.name}: "
                + ("every trial diverged" if trials.scored() else "a run failed without diverging")
                for trials in lost
            ]
            raise SweepError(
                "\n  ".join(["some methods got no new winner.", *causes, *summary.failures[:10]])
            )
    return summarise_searches(searches)


def _plan(experiment: Experiment, count: int, orders: list[int], seeds: list[int]) -> list[Trials]:
    """Whatever can be refused is refused here, before anything is trained."""
    for key, values in experiment.overrides.items():
        if len(values) > 1:
            raise InputError(f"--set holds a setting fixed in every trial; give {key} one value")
    methods = experiment.methods
    experiment.check_overrides(methods)
    stored_tuning(experiment.store.folder)
    folders, known = experiment.request.methods_dirs, experiment.catalog.methods
    spaces = search_spaces(methods, experiment.grid, folders, known)
    for name, space in spaces.items():
        say(f"{name}: " + (f"searching {', '.join(space)}" if space else "nothing to search"))
    return [Trials(experiment, method, spaces[method.name], count, orders, seeds) for method in methods]


def _write(experiment: Experiment, searches: dict[str, Search]) -> None:
    from clbench.reports.figures.tuning import draw_tuning

    folder = experiment.store.folder
    labels = {name: method.label for name, method in experiment.catalog.methods.items()}
    with editing(folder):
        every = add_searches(folder, searches).methods
        for name, content in draw_tuning(every, labels).files().items():
            with atomic(folder / name) as file:
                file.write(content)
    _warn_of_unequal(every)


def _warn_of_edges(trials: Trials, search: Search) -> None:
    if edges := {key: value for key, value in search.winner.items() if trials.space[key].is_edge(value)}:
        warn(
            f"the winner of {trials.method.name} lies at the edge of its range ({show(edges)}), "
            f"so a better value may lie beyond; a {SEARCH_FILE} can move the range"
        )


def _warn_of_unequal(searches: dict[str, Search]) -> None:
    if len(groups := budgets(searches)) > 1:
        parts = [f"{', '.join(names)}: {budget}" for budget, names in groups.items()]
        warn(f"these methods were not tuned alike, so give them all one budget. {'; '.join(parts)}.")


def review_winners(experiment: Experiment) -> None:
    """Warns where the winners in use no longer suit the experiment."""
    if not experiment.request.tuned or experiment.request.outdated or is_published(experiment.root):
        return
    methods, tuning = experiment.methods, experiment.grid.tuning
    searches = {method.name: tuning.methods[method.name] for method in methods if tuning}
    _warn_of_unequal(searches)
    request = replace(experiment.request, validation=True, tuned=False, methods=list(searches))
    with open_sweep(request, trains=experiment.trains, announce=False) as sweep:
        for method in methods:
            then = searches[method.name].tuned_on
            now = conditions(sweep.experiment, method, then.orders, then.seeds)
            if changed := changes(then, now) + changed_inputs(then.inputs, method):
                warn(
                    f"changed since {method.name} was tuned: {', '.join(changed)}. Run `clbench tune` again."
                )
