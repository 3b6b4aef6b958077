"""Rows of token ids: one tensor of fixed width, filled up with PADDING.

Methods import `on_host` and `to_device` from here or from `clbench`: both places are public.
"""

import torch
from torch import Tensor

PADDING = -1
HOST_COPY = "_clbench_host_copy"


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Moves a tensor without waiting for the device, and remembers its copy on the host.

    Packing needs each row's length on the host; reading it back would stall the GPU at every step.
    """
    if tensor.device.type != "cpu" or device.type == "cpu":
        return tensor.to(device)
    moved = (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)
    # An inference tensor does not count its edits.
    if not moved.is_inference():
        setattr(moved, HOST_COPY, (tensor, moved._version))
    return moved


def on_host(tensor: Tensor) -> Tensor:
    """The tensor's values on the CPU: free after `to_device`, unless they were edited since."""
    if tensor.is_cpu:
        return tensor.detach() if tensor.requires_grad else tensor
    copy, version = getattr(tensor, HOST_COPY, (None, None))
    return copy if copy is not None and version == tensor._version else tensor.detach().cpu()


def longest_first(rows: Tensor) -> tuple[Tensor, list[int], Tensor]:
    """The rows on the host by falling length, their lengths, and the index that undoes the sort."""
    rows = on_host(rows)
    lengths, order = (rows != PADDING).sum(1).sort(descending=True, stable=True)
    return rows[order], lengths.tolist(), order.argsort()
