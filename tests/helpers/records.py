"""Records with made-up scores, for testing what is derived from them."""

from dataclasses import replace

from clbench.data.spec import load_benchmark
from clbench.planning.grid import Grid
from clbench.records.identity import Identity
from clbench.records.record import BenchmarkFacts, DataFacts, Outcome, Record, RunSpec
from clbench.records.settings import ENGINE_VERSION, PROFILES, make_settings
from clbench.records.tuning import Conditions, Search, Trial, Tuning
from clbench.reports.paper.protocol import ablations
from clbench.reports.results import Results
from clbench.reports.table_names import TABLE_NAMES, build_table
from clbench.reports.tables.table import planned_runs
from tests.helpers.runs import catalog


def empty_results(available=115000, overrides=None, titles=None):
    spec = load_benchmark("maml-cl")
    defaults = make_settings(PROFILES["quick"] | {"train_size": 11500, "test_size": 7600}).model_dump()
    return Results(
        benchmark=BenchmarkFacts(
            name=spec.name,
            description=spec.description,
            synthetic=False,
            tasks={task.name: task.title for task in spec.tasks} | (titles or {}),
            orders=spec.task_orders,
        ),
        profile="quick",
        data=DataFacts(fingerprint="f" * 16, origin="local", classes=9, available=available),
        grid=Grid(defaults, overrides or {}, 9),
        full_size=115000,
        methods=dict(catalog().methods),
        records=[],
        orders=[1, 2, 3, 4, 5, 6],
        seeds=[0, 1, 2, 3, 4],
        ablations=ablations(Grid(defaults, overrides or {}, 9), catalog().methods),
    )


def needed_runs(results, tables=TABLE_NAMES):
    runs = planned_runs(build_table(name, results) for name in tables)
    return list({(run.config.key, run.order, run.seed): run for run in runs}.values())


def filled(score, results=None):
    """`score(run)` gives a number, three numbers (Yelp, AG News, Amazon), None (missing) or "failed"."""
    results = results or empty_results()
    scores = [(run, score(run)) for run in needed_runs(results)]
    return replace(results, records=[_record(results, *pair) for pair in scores if pair[1] is not None])


def _record(results, run, score):
    method, tasks = results.methods[run.config.method], results.benchmark.orders[run.order - 1]
    identity = Identity(
        **run._asdict(),
        tasks=tasks,
        split="test",
        data=results.data.fingerprint,
        encoder="e",
        code=method.code,
        engine=ENGINE_VERSION,
    )
    spec = RunSpec(
        identity=identity,
        profile="quick",
        variant="",
        method=method.facts(),
        benchmark=results.benchmark,
        data=results.data,
        rows={
            task: (run.config.settings["train_size"], 100 * number if results.benchmark.is_split else 7600)
            for number, task in enumerate(tasks, 1)
        },
        tuned=results.grid.is_moved_by_winner(method),
    )
    if score == "failed":
        return Record.of(spec, None, {}, "ValueError")
    accuracy = dict(
        zip(results.benchmark.tasks, score if isinstance(score, tuple) else [score] * len(tasks), strict=True)
    )
    earlier = [{task: value + 10 for task, value in accuracy.items()}] * (len(tasks) - 1) * method.continual
    counts = {"optimizer_steps": 1, "memory_reads": 0, "memory_peak": 0, "mean_loss": 1, "seconds": 1}
    return Record.of(
        spec,
        Outcome(accuracy=accuracy, curve=[*earlier, accuracy], unigrams={50: {1: 9, 3: 2}}, **counts),
        {},
    )


def split_results(tasks=15, more_methods=0):
    """A class split whose tasks have 100, 200, ... test examples."""
    results, names = empty_results(), [f"task{number}" for number in range(1, tasks + 1)]
    benchmark = BenchmarkFacts(
        name="intents",
        description="",
        synthetic=False,
        is_split=True,
        tasks={name: name for name in names},
        orders=[names] * 6,
    )
    more = {
        f"mine-{n}": results.methods["er"].model_copy(update={"name": f"mine-{n}", "label": f"My method {n}"})
        for n in range(more_methods)
    }
    return replace(results, benchmark=benchmark, methods=results.methods | more, full_size=None)


def changed(results, environment=lambda run: {}, **outcome):
    """Each argument gives a new value from a record."""
    records = [
        run.model_copy(
            update={
                "outcome": run.outcome
                and run.outcome.model_copy(update={k: f(run) for k, f in outcome.items()}),
                "environment": environment(run),
            }
        )
        for run in results.records
    ]
    return replace(results, records=records)


def tuned(results, winners, trials=2):
    """Under --tuned. Each winner is the last and best of its method's trials."""
    searches = {
        name: Search(
            winner=winner,
            trials=[*[Trial(settings={}, score=10)] * (trials - 1), Trial(settings=winner, score=20)],
            tuned_on=Conditions(
                benchmark=results.benchmark.name,
                profile="quick",
                orders=[2, 5],
                seeds=[1000],
                data="d",
                encoder="e",
                code=results.methods[name].code,
                engine=ENGINE_VERSION,
                settings={},
            ),
        )
        for name, winner in winners.items()
    }
    grid = replace(results.grid, tuning=Tuning(format=1, methods=searches))
    return replace(results, grid=grid, methods={name: results.methods[name] for name in winners})


def cells(table):
    """Each row's texts, by its labels."""
    return {" / ".join(filter(None, row.labels)): [entry.text for entry in row.entries] for row in table.rows}
