"""The words that say where a figure comes from."""

from clbench.planning.grid import show
from clbench.records.settings import VARIANT_KEYS
from clbench.reports.paper.protocol import BEST_RUNS
from clbench.reports.results import Results

_NAMED_ELSEWHERE = ("encoder", "frozen", "train_size", "test_size", "precision", *VARIANT_KEYS)


def provenance(results: Results, full: bool = False) -> str:
    """Profile, encoder, data and sizes."""
    settings, benchmark = results.grid.experiment, results.benchmark
    state = "frozen" if settings["frozen"] else f"fine-tuned in {settings['precision']}"
    changed = {
        key: value
        for key, value in settings.items()
        if key not in _NAMED_ELSEWHERE and value != results.grid.defaults[key]
    }
    about = benchmark.description or ", ".join(benchmark.tasks.values())
    source = {"synthetic": "Synthetic data", "public": "Data", "local": "Data from local files"}[
        results.data.origin
    ]
    fingerprint = f", fingerprint {results.data.fingerprint[:8]}" if results.data.fingerprint else ""
    return (
        f"Profile {results.profile}: {settings['encoder']}, {state}. "
        f"{source}: {about}; benchmark {benchmark.name}{fingerprint}; {_sizes(results, full)}."
        + (f" Settings: {show(changed)}." if changed else "")
    )


def _sizes(results: Results, full: bool) -> str:
    settings = results.grid.experiment
    sizes = {
        "train_size": results.full_size if full else settings["train_size"],
        "test_size": settings["test_size"],
    }
    same = (record for record in results.records if sizes.items() <= record.identity.config.settings.items())
    record = None if full and results.full_size is None else next(same, None)
    if record is None:
        train, test = (f"{size:,}" if isinstance(size, int) else "all" for size in sizes.values())
    else:
        train, test = (_span(counts) for counts in zip(*record.rows.values(), strict=True))
    return f"{train} training and {test} test rows a task"


def _span(counts: tuple[int, ...]) -> str:
    return f"{min(counts):,}" if min(counts) == max(counts) else f"{min(counts):,} to {max(counts):,}"


def selection(results: Results) -> str:
    seeds = len(results.seeds)
    return (
        f"all {seeds} seed(s)"
        if results.all_seeds or seeds <= BEST_RUNS
        else f"the best {BEST_RUNS} of {seeds} seeds"
    )
