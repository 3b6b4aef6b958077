"""Making devices ready for runs: how many workers they can hold, and what they cannot do well."""

from collections.abc import Iterable

from clbench.execution.gpus import free_bytes, runs_that_fit, torch_build
from clbench.execution.pool import Call, Pool
from clbench.records.settings import Settings
from clbench.support.console import warn
from clbench.support.machine import emulates_bf16, memory_bytes, usable_cores

# Above the peak of each profile's published runs.
_WORKER_BYTES = {"quick": 3 << 29, "small": 2 << 30, "paper": 6 << 30, "t5": 8 << 30}


def examine_devices(pool: Pool, devices: list[str]) -> int | None:
    """Refuses GPUs that torch cannot use. Gives the free bytes of each, or None for the CPU."""
    if devices == ["cpu"]:
        return None
    build = pool.ask(torch_build)
    for device in devices:
        build.refuse_unless_it_runs_on(device)
    return int(pool.call(Call(free_bytes, (devices,), "new process")).unwrap())


def warn_of_emulation(devices: list[str], settings: Iterable[Settings]) -> None:
    if any(one.precision == "bf16" for one in settings):
        for device in filter(emulates_bf16, devices):
            warn(f"{device} only emulates bf16, which is usually slower than --set precision=fp32")


def default_jobs(devices: list[str], gpu_bytes: int | None, threads: int, profile: str) -> int:
    jobs = min(usable_cores() // threads, memory_bytes() // _WORKER_BYTES[profile])
    if gpu_bytes is None:
        return max(1, jobs)
    return max(len(devices), min(jobs, runs_that_fit(gpu_bytes) * len(devices)))
