"""What a worker loads once, so that the children forked from it need not."""

import gc
from functools import cache
from importlib import import_module

import torch

from clbench.execution.jobs import RunJob
from clbench.support.machine import describe_environment
from clbench.training.data import load_data


@cache
def preload_libraries() -> None:
    import_module("clbench.training.run")
    # Building an optimiser imports much of torch.
    torch.optim.Adam([torch.zeros(1)], fused=True).zero_grad()
    _keep()


def preload(job: RunJob) -> None:
    preload_libraries()
    data = load_data(job.tasks, job.training_groups)
    is_new = "index" not in vars(data)
    data.index, data.text_bytes  # noqa: B018
    describe_environment("cpu")
    if not job.settings.frozen:
        from clbench.models.encoders import load_encoder

        load_encoder(job.encoder_folder, job.pooling)
    if is_new:
        _keep()


def _keep() -> None:
    # A child's garbage collector would touch every object, and so copy every page.
    gc.freeze()
