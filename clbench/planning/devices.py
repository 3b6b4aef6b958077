"""From --device to devices."""

import re

from clbench.support.errors import InputError, unknown
from clbench.support.machine import gpu_count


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
