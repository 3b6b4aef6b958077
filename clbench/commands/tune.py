"""`clbench tune`: the same number of runs for every method, on validation data alone."""

from dataclasses import replace

from clbench.discovery.inputs import changed_inputs
from clbench.discovery.method import Method
from clbench.execution.scheduler import Summary
from clbench.execution.sweep import Execution, Sweep, open_sweep
from clbench.planning.experiment import Experiment
from clbench.planning.request import Numbers, Request, parse_seeds
from clbench.planning.spaces import Space, search_spaces
from clbench.planning.trials import Budget, Trials, changes, conditions
from clbench.planning.winners import published_winners, with_all_runs
from clbench.records.formats import FORMAT_VERSION
from clbench.records.settings import SCORING_KEYS
from clbench.records.store import is_published
from clbench.records.tuning import TUNED_FILE, Search, Tuning, add_searches, stored_tuning
from clbench.reports.budgets import budget_caveats, summarise_searches
from clbench.support.console import say, warn
from clbench.support.errors import InputError, SweepError
from clbench.support.files import editing, write_files

# Its orders are random assignments of the same examples, so a few stand for all.
_ORDERS_OF_A_SPLIT = 3


def tune(
    request: Request, execution: Execution, count: int, orders: Numbers | None, seeds: Numbers
) -> str | None:
    """Gives the table of winners, or None if a round of trials was left to a cluster."""
    with open_sweep(replace(request, validation=True, tuned=False), execution, trains=True) as sweep:
        experiment = sweep.experiment
        chosen = experiment.orders(orders)
        if orders is None and experiment.facts.is_split:
            chosen = chosen[:_ORDERS_OF_A_SPLIT]
        planned = _plan(sweep, Budget(count, chosen, parse_seeds(seeds)))
        summary = _train_in_rounds(sweep, planned)
        if summary.submitted:
            say("When these jobs have finished, the same command goes on with the search.")
            return None
        searches, lost = {}, []
        for trials in planned:
            if trials.wanted():
                lost.append(f"{trials.method.name}: a run failed without diverging")
            elif search := trials.search():
                searches[trials.method.name] = search
            else:
                lost.append(f"{trials.method.name}: every trial diverged")
        searches = with_all_runs(Tuning(format=FORMAT_VERSION, methods=searches), experiment.records).methods
        if searches:
            _write(experiment, searches)
        if lost:
            raise SweepError("\n  ".join(["some methods got no new winner.", *lost, *summary.failures[:10]]))
    return summarise_searches(searches) if searches else ""


def _plan(sweep: Sweep, budget: Budget) -> list[Trials]:
    """Whatever can be refused is refused here, before anything is trained."""
    experiment = sweep.experiment
    for key, values in experiment.overrides.items():
        if len(values) > 1:
            raise InputError(f"--set holds a setting fixed in every trial; give {key} one value")
    experiment.check_overrides(experiment.methods)
    own = stored.methods.keys() if (stored := stored_tuning(experiment.store.folder)) else set()
    planned, published = [], published_winners(experiment.request, experiment.store)
    for method, space in _spaces(experiment):
        trials = Trials(experiment, method, space, budget, conditions(experiment, method, space, budget))
        if method.name in published.keys() - own and trials.would_repeat(published[method.name]):
            say(f"{method.name}: its published search serves")
            continue
        searched = f"searching {', '.join(trials.searched)}" if trials.searched else "nothing to search"
        say(f"{method.name}: {searched}")
        planned.append(trials)
    return planned


def _spaces(experiment: Experiment) -> list[tuple[Method, Space]]:
    folders, known = experiment.request.methods_dirs, experiment.catalog.methods
    spaces = search_spaces(experiment.methods, experiment.grid, folders, known)
    return [(method, spaces[method.name]) for method in experiment.methods]


def _train_in_rounds(sweep: Sweep, planned: list[Trials]) -> Summary:
    """All methods share each round. A run that has failed is not tried again by this command."""
    experiment, total, attempted = sweep.experiment, Summary(), set[str]()
    while not total.submitted:
        wanted = {experiment.identity(run).run_id: run for trials in planned for run in trials.wanted()}
        if not (runs := [run for run_id, run in wanted.items() if run_id not in attempted]):
            break
        attempted.update(wanted)
        summary = sweep.train(runs, announce=False)
        total.trained += summary.trained
        total.failures += summary.failures
        total.submitted += summary.submitted
    counts = f"{total.trained} trained, {len(total.failures)} diverged or failed"
    say(f"{counts}. Records are in {experiment.store.folder / 'runs'}")
    return total


def _write(experiment: Experiment, searches: dict[str, Search]) -> None:
    from clbench.reports.figures.tuning import draw_tuning

    folder = experiment.store.folder
    labels = {name: method.label for name, method in experiment.catalog.methods.items()}
    with editing(folder):
        every = add_searches(folder, searches).methods
        write_files(folder, draw_tuning(every, labels).files())
    say(f"Wrote {TUNED_FILE} and tuning.png to {folder}")
    for caveat in budget_caveats(every):
        warn(caveat)


def review_winners(experiment: Experiment) -> None:
    """Refuses winners that were found on something else, unless --tuned-from has asked for them."""
    request, tuning = experiment.request, experiment.tuning
    if not tuning or request.outdated or is_published(experiment.root):
        return
    searches = {method.name: tuning.methods[method.name] for method in experiment.methods}
    for caveat in budget_caveats(searches):
        warn(caveat)
    if request.tuned is not True:
        return
    stale: dict[str, list[str]] = {}
    as_tuned = replace(request, validation=True, tuned=False, methods=list(searches))
    with open_sweep(as_tuned, trains=experiment.trains, announce=False) as sweep:
        for method, space in _spaces(sweep.experiment):
            then = searches[method.name].tuned_on
            now = conditions(sweep.experiment, method, space, Budget(1, then.orders, then.seeds))
            changed = changes(then, now) + changed_inputs(then.inputs, method)
            changed += [
                f"the settings (then one {key})" for key in experiment.grid.swept if key not in SCORING_KEYS
            ]
            if changed:
                stale.setdefault(", ".join(changed), []).append(method.name)
    if stale:
        causes = [f"changed since {', '.join(names)} was tuned: {what}." for what, names in stale.items()]
        again = ",".join(name for names in stale.values() for name in names)
        raise InputError(
            f"{' '.join(causes)} Run `clbench tune --methods {again}` with the same options, or keep the "
            f"winners with --tuned-from {experiment.store.folder / TUNED_FILE}"
        )
