"""What other processes are asked to do. Imports are inside, so that the process that asks needs no torch."""

from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from clbench.discovery.code import MethodFile
from clbench.execution.jobs import RunJob
from clbench.execution.pool import Call, child_for
from clbench.models.inputs import Block, InputFormat, build_blocks


def imported(module: str, function: str, *arguments: Any) -> Any:
    return getattr(import_module(f"clbench.{module}"), function)(*arguments)


def _preloading(function: str, *arguments: Any) -> partial[None]:
    return partial(imported, "execution.preloading", function, *arguments)


def describe(source: MethodFile) -> Call:
    arguments = ("discovery.describe", "describe", source)
    return Call(imported, arguments, child_for(), _preloading("preload_libraries"))


def train(jobs: list[RunJob]) -> Call:
    arguments = ("execution.training", "train", jobs)
    return Call(imported, arguments, child_for(jobs[0].device), _preloading("preload_run", jobs[0]))


def check_method(job: RunJob) -> Call:
    arguments = ("execution.method_checks", "check_method", job)
    return Call(imported, arguments, child_for(), _preloading("preload_run", job))


def apply_metric(*arguments: Any) -> Call:
    arguments = ("execution.own_metrics", "apply_metric", *arguments)
    return Call(imported, arguments, child_for(), _preloading("preload_libraries"))


def build_inputs(form: InputFormat, blocks: list[tuple[Path, Block]], device: str) -> Call:
    place = child_for(device if form.frozen else "cpu")
    return Call(build_blocks, (form, blocks, device), place, _preloading("preload_encoder", form))
