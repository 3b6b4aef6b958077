"""Choosing devices and the number of workers."""

import re

from clbench.execution.pool import Pool
from clbench.support.errors import InputError, unknown
from clbench.support.machine import gpu_count, memory_bytes, usable_cores

RUNS_PER_GPU = 4
_WORKER_BYTES = {"quick": 3 << 29, "small": 2 << 30, "paper": 4 << 30}


def choose_devices(given: str, frozen: bool) -> list[str]:
    if given == "auto":
        # Steps on cached features are too small for a GPU to help.
        given = "cuda" if gpu_count() and not frozen else "cpu"
    devices = []
    for name in map(str.strip, given.split(",")):
        if name == "cpu":
            devices.append(name)
        elif not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
            raise unknown("device", name, ["auto", "cpu", "cuda", "cuda:0"])
        elif not gpu_count():
            raise InputError(f"--device {name}: no CUDA GPU was found; use --device cpu")
        elif (index := int(match[1] or 0)) >= gpu_count():
            raise InputError(f"--device {name}: the last GPU here is cuda:{gpu_count() - 1}")
        else:
            devices.append(f"cuda:{index}")
    if "cpu" in devices and set(devices) != {"cpu"}:
        raise InputError(f"--device {given}: a sweep runs on the CPU or on GPUs, not on both")
    return list(dict.fromkeys(devices))


def default_jobs(devices: list[str], threads: int, profile: str) -> int:
    jobs = min(usable_cores() // threads, memory_bytes() // _WORKER_BYTES[profile])
    return max(1, jobs if devices == ["cpu"] else max(len(devices), min(jobs, RUNS_PER_GPU * len(devices))))


def require_cuda(pool: Pool) -> None:
    """A driver is not enough: torch may be a CPU build."""
    if not pool.ask("torch.cuda:is_available").unwrap():
        raise InputError(
            "a GPU is here, but this torch cannot use it; install a CUDA build, or use --device cpu"
        )
