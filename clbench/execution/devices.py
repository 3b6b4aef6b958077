"""How many workers the devices can hold, and whether torch can use them."""

from clbench.execution import calls
from clbench.execution.pool import Pool
from clbench.support.errors import InputError
from clbench.support.machine import memory_bytes, usable_cores

RUNS_PER_GPU = 4
_WORKER_BYTES = {"quick": 3 << 29, "small": 2 << 30, "paper": 4 << 30}


def default_jobs(devices: list[str], threads: int, profile: str) -> int:
    jobs = min(usable_cores() // threads, memory_bytes() // _WORKER_BYTES[profile])
    return max(1, jobs if devices == ["cpu"] else max(len(devices), min(jobs, RUNS_PER_GPU * len(devices))))


def require_cuda(pool: Pool) -> None:
    """A driver is not enough: torch may be a CPU build."""
    if not pool.ask(calls.has_cuda).unwrap():
        raise InputError(
            "a GPU is here, but this torch cannot use it; install a CUDA build, or use --device cpu"
        )
