"""Records with made-up scores, for testing what is derived from them."""

from dataclasses import replace

from clbench.data.spec import load_benchmark
from clbench.planning.grid import Grid
from clbench.records.identity import Identity
from clbench.records.record import BenchmarkFacts, DataFacts, Outcome, Record, RunSpec
from clbench.records.settings import ENGINE_VERSION, PROFILES, make_settings
from clbench.reports.results import Results
from clbench.reports.table import planned_runs
from clbench.reports.table_names import TABLE_NAMES, build_table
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
        rows=dict.fromkeys(tasks, (run.config.settings["train_size"], 7600)),
    )
    if score == "failed":
        return Record.of(spec, None, {}, "ValueError")
    accuracy = dict(
        zip(results.benchmark.tasks, score if isinstance(score, tuple) else [score] * 3, strict=True)
    )
    earlier = [{task: value + 10 for task, value in accuracy.items()}] * 2 * method.continual
    counts = {"optimizer_steps": 1, "memory_reads": 0, "memory_peak": 0, "mean_loss": 1, "seconds": 1}
    return Record.of(
        spec,
        Outcome(accuracy=accuracy, curve=[*earlier, accuracy], unigrams={50: {1: 9, 3: 2}}, **counts),
        {},
    )


def cells(table):
    """Each row's texts, by its labels."""
    return {" / ".join(filter(None, row.labels)): [entry.text for entry in row.entries] for row in table.rows}
