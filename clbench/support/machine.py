"""What this machine has, found without importing torch."""

import ctypes
import os
import platform
import re
import resource
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

_LIBRARIES = ("clbench", "torch", "transformers", "avalanche-lib", "numpy")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, max(1, quota // period))
    return cores


def memory_bytes() -> int:
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


@cache
def gpu_count() -> int:
    """As NVIDIA's driver sees it, which honours CUDA_VISIBLE_DEVICES."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def reset_peak_memory() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory_mb() -> int:
    """This process's peak resident memory: on Linux since `reset_peak_memory`, elsewhere since it started."""
    with suppress(OSError):
        if peak := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return int(peak[1]) >> 10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)


def write_calls() -> int:
    """How often this process has written to a file or a stream. 0 where the system does not tell."""
    with suppress(OSError):
        if calls := re.search(r"syscw:\s*(\d+)", Path("/proc/self/io").read_text()):
            return int(calls[1])
    return 0


def processor_name() -> str:
    with suppress(OSError):
        if name := re.search(r"model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text()):
            return name[1]
    return platform.machine()


@cache
def describe_environment(device: str) -> dict[str, str]:
    """Runs in a worker. It holds no host name and no path."""
    import torch

    found = {name: metadata.version(name) for name in _LIBRARIES}
    found |= {"python": platform.python_version(), "system": platform.system(), "cpu": processor_name()}
    found["instructions"] = torch.backends.cpu.get_cpu_capability()
    return found if device == "cpu" else found | {"gpu": torch.cuda.get_device_name(device)}
