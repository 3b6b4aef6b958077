"""The words that say where a figure comes from."""

from collections.abc import Iterable

from clbench.discovery.inputs import changed_inputs
from clbench.planning.grid import show
from clbench.records.derived import machine_of
from clbench.records.identity import Planned
from clbench.records.record import SIZEABLE_OVERLAP
from clbench.records.settings import VARIANT_KEYS, profile_defaults
from clbench.records.tuning import without_none
from clbench.reports.budgets import budget_caveats, equal_budget, tuning_in_brief
from clbench.reports.provenance import Provenance
from clbench.reports.results import BEST_RUNS, Results
from clbench.reports.wording import counted

_NAMED_ELSEWHERE = ("encoder", "frozen", "precision", *VARIANT_KEYS)
_IN_THE_DETAILS = ("encoder", "frozen", "precision", "head", "train_size", "test_size", "shots", "blur")


def provenance(results: Results, full: bool = False) -> Provenance:
    settings, benchmark, searches = results.grid.experiment, results.benchmark, results.searches
    state = "frozen" if settings["frozen"] else f"fine-tuned in {settings['precision']}"
    changed = {
        key: "all" if value is None and key.endswith("_size") else value
        for key, value in settings.items()
        if key not in _NAMED_ELSEWHERE and value != results.grid.defaults[key]
    }
    tasks = f"classes split into {len(benchmark.tasks)} tasks" if benchmark.is_split else None
    about = benchmark.description or tasks or ", ".join(benchmark.tasks.values())
    source = {"synthetic": "Synthetic data", "public": "Data", "local": "Data from local files"}[
        results.data.origin
    ]
    fingerprint = f", fingerprint {results.data.fingerprint[:8]}" if results.data.fingerprint else ""
    stream = "".join(f", {key} {settings[key]}" for key in ("shots", "blur") if settings[key])
    in_words = settings["answers_in"] == "words"
    answers = "answering in words, scored by exact match" if in_words else f"{settings['head']} head"
    details = (
        f"Profile {results.profile}: {settings['encoder']}, {state}, {answers}. "
        f"{source}: {about}; benchmark {benchmark.name}{fingerprint}; {_sizes(results, full)}{stream}. "
        + _benchmark_defaults(results)
        + _borrowed(results)
        + (equal_budget(searches) if searches else "No method is tuned.")
    )
    data = f"{benchmark.name} (synthetic data)" if benchmark.synthetic else benchmark.name
    brief = (
        f"On {data} with {str(settings['encoder']).rpartition('/')[2]}, {state}; {tuning_in_brief(searches)}."
    )
    caveats = [
        _outdated(results),
        f"Settings: {show(changed)}." if changed else "",
        _overlap(results),
        *_tuning(results),
    ]
    return Provenance(brief, details.strip(), tuple(filter(None, caveats)))


def _benchmark_defaults(results: Results) -> str:
    """No row's name shows these, since every row has them."""
    usual = profile_defaults(results.profile)
    own = {
        key: value
        for key, value in results.grid.defaults.items()
        if key not in _IN_THE_DETAILS and value != usual[key]
    }
    return f"Defaults that differ from the profile's: {show(own)}. " if own else ""


def _borrowed(results: Results) -> str:
    names = {
        run.method.label: None
        for run in results.borrowed
        if run.identity.seed in results.seeds and results.planned(run.identity.config, run.identity.order)
    }
    return f"These have clbench's published runs: {', '.join(names)}. " if names else ""


def _overlap(results: Results) -> str:
    sizes = {key: results.grid.experiment[key] for key in ("train_size", "test_size", "sample_seed")}
    runs = [run for run in results.records if sizes.items() <= run.identity.config.settings.items()]
    shares = {name: share for run in runs for name, share in run.overlap.items() if share > SIZEABLE_OVERLAP}
    titles = {} if results.benchmark.is_split else results.benchmark.tasks
    parts = [
        f"{share:.1%}" + (f" in {titles[name]}" if name in titles else "") for name, share in shares.items()
    ]
    return f"Test texts that are also trained on: {', '.join(parts)}." if parts else ""


def _outdated(results: Results) -> str:
    if not results.is_outdated:
        return ""
    releases = sorted({run.environment["clbench"] for run in results.records if "clbench" in run.environment})
    return f"Outdated runs{' of clbench ' if releases else ''}{' and '.join(releases)}."


def _tuning(results: Results) -> list[str]:
    searches = results.searches
    caveats = {
        "Winners edited by hand": [name for name, search in searches.items() if search.is_edited],
        "Winners found on another benchmark or profile": [
            name
            for name, search in searches.items()
            if (search.tuned_on.benchmark, search.tuned_on.profile)
            != (results.benchmark.name, results.profile)
        ],
        "Settings given after tuning": [name for name in searches if _is_set_after_tuning(results, name)],
        "Code changed since tuning": [
            name
            for name, search in searches.items()
            if search.tuned_on.code != results.methods[name].code
            or changed_inputs(search.tuned_on.inputs, results.methods[name])
        ],
    }
    return budget_caveats(searches) + [
        f"{caveat}: {'all' if len(names) == len(searches) > 1 else ', '.join(names)}."
        for caveat, names in caveats.items()
        if names
    ]


def _is_set_after_tuning(results: Results, name: str) -> bool:
    method, fixed = results.methods[name], results.searches[name].tuned_on.fixed
    return any(
        without_none(results.grid.departures(method, config)).items() - fixed.items()
        for config in results.grid.asked(method)
    )


def _sizes(results: Results, full: bool) -> str:
    settings = results.grid.experiment
    sizes = {
        "train_size": results.full_size if full else settings["train_size"],
        "test_size": settings["test_size"],
        "shots": settings["shots"],
    }
    # Each order of a class split has tasks of other sizes.
    tasks = [
        counts
        for run in results.records
        if run.identity.order in results.orders and sizes.items() <= run.identity.config.settings.items()
        for counts in run.rows.values()
    ]
    if not tasks or (full and results.full_size is None):
        train, test = (
            f"{size:,}" if isinstance(size, int) else "all"
            for size in (sizes["train_size"], sizes["test_size"])
        )
    else:
        train, test = (_span(counts) for counts in zip(*tasks, strict=True))
    return f"{train} training and {test} test examples a task"


def _span(counts: tuple[int, ...]) -> str:
    return f"{min(counts):,}" if min(counts) == max(counts) else f"{min(counts):,} to {max(counts):,}"


def selection(results: Results) -> str:
    seeds = len(results.seeds)
    return (
        counted(seeds, "seed")
        if results.all_seeds or seeds <= BEST_RUNS
        else f"the best {BEST_RUNS} of {seeds} seeds"
    )


def orders_note(results: Results) -> str:
    benchmark = results.benchmark
    if benchmark.is_split:
        return f"Each order is another assignment of the classes to {len(benchmark.tasks)} tasks."
    orders = [
        f"{order}: {', '.join(benchmark.tasks[task] for task in benchmark.orders[order - 1])}"
        for order in results.orders
    ]
    return f"Order {'; '.join(orders)}."


def machine_notes(results: Results, planned: Iterable[Planned]) -> list[str]:
    """Fine-tuning amplifies differences in rounding, which a frozen encoder's runs hardly feel."""
    runs = results.stored(planned)
    machines = sorted({machine for run in runs if (machine := machine_of(run))})
    if results.grid.experiment["frozen"] or len(machines) < 2:
        return []
    return [
        f"These runs were fine-tuned on different processors: {'; '.join(machines)}. "
        "Their rounding alone can move a score by several points."
    ]


def method_notes(*boards: Results) -> list[str]:
    rows = [(board, config, board.methods[config.method]) for board in boards for config, _ in board.rows]
    notes = [
        f"{method.label} sees all tasks at once: it is a ceiling for its own learner, and never bold."
        for _, _, method in rows
        if not method.continual
    ]
    notes += [
        f"{method.label} is told each test example's task, which the others are not, so it is never bold."
        for _, _, method in rows
        if method.uses_task_identity
    ]
    notes += [
        f"{board.label(config.method, config)} takes more passes than the others, so it is never bold."
        for board, config, _ in rows
        if board.has_more_passes(config)
    ]
    groups = {
        "These read the frozen encoder's features": [
            method.label
            for board, _, method in rows
            if not (board.grid.experiment["frozen"] or method.trains_encoder)
        ],
        "These let classes compete in training before they arrive": [
            method.label
            for board, _, method in rows
            if board.grid.experiment["head"] == "growing" and method.trains_all_classes
        ],
    }
    notes += [f"{fact}: {', '.join(dict.fromkeys(labels))}." for fact, labels in groups.items() if labels]
    notes += [
        f"The file of {method.label} was not found, so its latest runs are shown as they are."
        for board, _, method in rows
        if method.name in board.unverified
    ]
    return list(dict.fromkeys(notes))
