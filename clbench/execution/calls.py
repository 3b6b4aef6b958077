"""What workers are asked to do. Imports are inside, so that the process that asks needs no torch."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from clbench.discovery.code import Source
from clbench.execution.gpus import free_bytes
from clbench.execution.isolation import in_child
from clbench.execution.jobs import RunJob, RunStatus
from clbench.models.pooling import Traits

if TYPE_CHECKING:
    from clbench.execution.method_checks import Check


def describe(source: Source) -> dict[str, Any]:
    from clbench.discovery.describe import describe
    from clbench.execution.preloading import preload_libraries

    preload_libraries()
    return in_child(describe, source)


def execute(jobs: list[RunJob]) -> list[RunStatus]:
    from clbench.execution.execute import execute

    return execute(jobs)


def check_method(job: RunJob) -> list["Check"]:
    from clbench.execution.method_checks import check_method

    return check_method(job)


def ask_tokenizer(question: str, folder: Path, *arguments: Any) -> Any:
    """`question` names a function of `tokenizing`."""
    from clbench.models import tokenizing

    return getattr(tokenizing, question)(folder, *arguments)


def examine(folder: Path) -> Traits:
    from clbench.models.encoders import examine

    return examine(folder)


def free_gpu_bytes(devices: list[str]) -> int:
    return in_child(free_bytes, devices, fork=False)
