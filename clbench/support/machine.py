"""What this machine has, found without importing torch."""

import ctypes
import os
import platform
import re
import resource
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

_LIBRARIES = ("clbench", "torch", "transformers", "avalanche-lib", "numpy")
_CPU_INFO = Path("/proc/cpuinfo")
# CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR.
_CAPABILITY_ATTRIBUTES = (75, 76)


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
def _nvidia_driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    return None if driver.cuInit(0) else driver


def _ask_driver(function: str, *arguments: int) -> int:
    """0 without a driver, or if it has no answer."""
    driver, answer = _nvidia_driver(), ctypes.c_int(0)
    return (
        0 if driver is None or getattr(driver, function)(ctypes.byref(answer), *arguments) else answer.value
    )


def gpu_count() -> int:
    """As NVIDIA's driver sees it, which honours CUDA_VISIBLE_DEVICES."""
    return _ask_driver("cuDeviceGetCount")


def gpu_capability(device: str) -> tuple[int, int]:
    handle = _ask_driver("cuDeviceGet", int(device.partition(":")[2]))
    major, minor = (_ask_driver("cuDeviceGetAttribute", key, handle) for key in _CAPABILITY_ATTRIBUTES)
    return major, minor


def driver_cuda_version() -> tuple[int, int]:
    """The newest CUDA that the driver can run."""
    version = _ask_driver("cuDriverGetVersion")
    return version // 1000, version % 1000 // 10


def emulates_bf16(device: str) -> bool:
    """False where the system does not tell."""
    if device != "cpu":
        return gpu_capability(device) < (8, 0)
    with suppress(OSError):
        return not re.search(r"\b(avx512_bf16|amx_bf16|bf16)\b", _CPU_INFO.read_text())
    return False


def reset_peak_memory() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory_mb() -> int:
    """This process's peak resident memory: on Linux since `reset_peak_memory`, elsewhere since it started."""
    with suppress(OSError):
        if peak := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return int(peak[1]) >> 10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)


def processor_name() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        if sys.platform == "darwin":
            return subprocess.check_output(
                ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True
            ).strip()
        # On ARM, Linux gives numbers for the maker and the core instead of a name.
        info = _CPU_INFO.read_text()
        for keys in ("model name", "CPU implementer|CPU part"):
            if found := re.findall(rf"(?:{keys})\s*:\s*(.+)", info):
                return " ".join(dict.fromkeys(found))
    return platform.machine()


@cache
def describe_environment(device: str) -> dict[str, str]:
    """Runs in a worker. It holds no host name and no path."""
    import torch

    found = {name: metadata.version(name) for name in _LIBRARIES}
    found |= {"python": platform.python_version(), "system": platform.system(), "cpu": processor_name()}
    found["instructions"] = torch.backends.cpu.get_cpu_capability()
    return found if device == "cpu" else found | {"gpu": torch.cuda.get_device_name(device)}
