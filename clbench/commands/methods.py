"""`clbench methods`: listing methods, and trying them out on a small slice of `demo`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from clbench.data.spec import load_benchmark
from clbench.discovery.code import short_path
from clbench.discovery.finding import Catalog, discover
from clbench.discovery.method import describe_type
from clbench.execution import calls
from clbench.execution.pool import Pool
from clbench.execution.sweep import Execution, describer, open_sweep
from clbench.planning.request import Overrides, Request
from clbench.support.console import say, warn
from clbench.support.machine import usable_cores

_SMALL: Overrides = {"train_size": [1000], "test_size": [250], "replay_interval": [600]}


def try_methods(request: Request) -> Iterator[tuple[str, list[tuple[str, bool, str]]]]:
    """Yields each method's name and checks, on `demo` by default. Nothing is stored."""
    benchmark = load_benchmark(request.benchmark or "demo")
    # A schedule of the benchmark's own stays, if it is shorter.
    small = {
        key: [min(value, benchmark.settings.get(key) or value)]
        for key, (value,) in _SMALL.items()
        if not isinstance(benchmark.settings.get(key), str)
    }
    request = replace(
        request, benchmark=request.benchmark or "demo", overrides=small | request.overrides, device="cpu"
    )
    with open_sweep(request, Execution(min(usable_cores(), 4)), trains=True, announce=False) as sweep:
        jobs = sweep.prepare(sweep.experiment.plan(1, 0))
        for index, checks in sweep.pool.map([calls.check_method(job) for job in jobs]):
            yield jobs[index].method.name, checks


def find_methods(folders: Sequence[Path]) -> Catalog:
    with Pool() as pool:
        catalog = discover(folders, describer(pool))
    for problem in catalog.problems:
        warn(problem)
    for note in catalog.replacements:
        say(note)
    return catalog


def list_methods(catalog: Catalog) -> str:
    lines = []
    for method in catalog.methods.values():
        lines.append(
            f"{method.name}  ({'episodic' if method.episodic else 'plain'}, {short_path(method.source.path)})"
        )
        if method.summary:
            lines.append(f"    {method.summary}")
        lines += [
            f"    {key} = {value}  ({describe_type(method.schemas[key])})"
            for key, value in method.defaults.items()
        ]
    lines += [f"{metric.name}  (metric, {short_path(metric.source.path)})" for metric in catalog.metrics]
    return "\n".join(lines)
