"""What the server loads once, so that the children forked from it need not."""

import gc
from functools import cache
from importlib import import_module

import torch

from clbench.execution.jobs import RunJob
from clbench.models.flops import flops_so_far
from clbench.models.inputs import InputFormat
from clbench.support.machine import describe_environment


@cache
def preload_libraries() -> None:
    for module in ("clbench.execution.training", "clbench.discovery.describe"):
        import_module(module)
    # Building an optimiser imports much of torch.
    torch.optim.Adam([torch.zeros(1)], fused=True).zero_grad()
    flops_so_far()
    _keep()


def preload_run(job: RunJob) -> None:
    from clbench.training.answer_kinds import answer_kind
    from clbench.training.data import load_data

    preload_libraries()
    data = load_data(job.inputs, job.trained_stream.examples)
    is_new = "index" not in vars(data)
    data.index, data.text_bytes  # noqa: B018
    describe_environment("cpu")
    answer_kind(job.setup).pretrained()
    if is_new:
        _keep()


def preload_encoder(form: InputFormat) -> None:
    from clbench.models.encoders import load_encoder
    from clbench.models.tokenizing import load_tokenizer

    load_tokenizer(form.weights.folder)
    if form.frozen:
        load_encoder(form.weights.folder, form.pooling)


def _keep() -> None:
    # A child's garbage collector would touch every object, and so copy every page.
    gc.freeze()
