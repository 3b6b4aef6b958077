"""Whether torch can use a GPU, and how runs share its memory."""

import re
from dataclasses import dataclass

from clbench.support.errors import InputError
from clbench.support.machine import driver_cuda_version, gpu_capability

_MOST_RUNS = 4
# With less, a base-sized encoder recomputes most of a batch's activations, and sharing gains nothing.
_BYTES_A_RUN = 6 << 30
_OTHER_BUILD = "Install another build of torch (see docs/installing.md), or use --device cpu"


@dataclass(frozen=True)
class Build:
    """Of torch."""

    # None for a CPU build.
    cuda: str | None
    # Such as "sm_80 sm_90a compute_120".
    kernels: str

    def refuse_unless_it_runs_on(self, device: str) -> None:
        if self.cuda is None:
            raise InputError(f"a GPU is here, but this torch is built for the CPU alone. {_OTHER_BUILD}")
        major, minor = capability = gpu_capability(device)
        # Compiled kernels serve their own generation. Those in PTX are compiled for any later one.
        if not any(
            (int(high), int(low)) <= capability and (kind == "compute" or int(high) == major)
            for kind, high, low in re.findall(r"(sm|compute)_(\d+)(\d)", self.kernels)
        ):
            raise InputError(
                f"this torch has no kernels for {device}, whose compute capability is {major}.{minor}; "
                f"it has {self.kernels}. {_OTHER_BUILD}"
            )
        if (driver := driver_cuda_version())[0] < int(self.cuda.partition(".")[0]):
            raise InputError(
                f"this torch needs a driver for CUDA {self.cuda}, and NVIDIA's driver here runs CUDA "
                f"{driver[0]}.{driver[1]} at most. Update the driver. Otherwise: {_OTHER_BUILD}"
            )


def torch_build() -> Build:
    """Runs in a worker."""
    import torch

    # The public get_arch_list() is empty where the driver is too old.
    return Build(torch.version.cuda, torch._C._cuda_getArchFlags() or "" if torch.version.cuda else "")


def free_bytes(devices: list[str]) -> int:
    """On the GPU that has least. Runs in a process of its own, since it opens a context on each."""
    import torch

    try:
        return min(torch.cuda.mem_get_info(device)[0] for device in devices)
    except RuntimeError as error:
        raise InputError(f"torch cannot open the GPU: {str(error).partition(chr(10))[0]}") from error


def runs_that_fit(free: int) -> int:
    return max(1, min(free // _BYTES_A_RUN, _MOST_RUNS))
