"""Timing the plain loop and the harness. Runs in a worker."""

import gc
import time
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from clbench.commands.bench.plain import PLAIN_LOOPS, PaddedEncoder, add_lora
from clbench.commands.bench.plain_words import PlainAdapter
from clbench.commands.bench.workloads import Timing, Workload
from clbench.discovery.loading import load_method
from clbench.execution.training import set_up_process
from clbench.models.flops import flops_so_far
from clbench.records.predictions import NO_ANSWER
from clbench.support.machine import peak_memory_mb, reset_peak_memory
from clbench.training.answer_kinds import Classes
from clbench.training.data import Data, load_data
from clbench.training.method.strategy import Strategy
from clbench.training.ordering import shuffled
from clbench.training.run import Run
from clbench.training.scoring import answers

_MATRIX_SECONDS = 2


def time_plain(work: Workload) -> Timing:
    job, data, settings = work.job, _rows(work), work.job.settings
    torch.set_num_threads(settings.threads)
    # The careful loop gets every advantage that a worker has.
    torch.set_flush_denormal(work.careful)
    encoder, width = None, data.train[0].x.shape[1]
    if not settings.frozen:
        from clbench.models.encoders import load_transformer

        encoder = PaddedEncoder(load_transformer(job.encoder_folder), work.careful)
        width = encoder.transformer.config.hidden_size
    model = Classes(job.setup).classifier_on(encoder, width, load_method(job.method).hidden_layer)
    model.bf16 &= work.careful
    if work.lora:
        add_lora(model)
    loop = PLAIN_LOOPS[job.method.name](model, settings)
    scores: list[Tensor] = []
    by_name = {task.name: shuffled(task, job.spec.identity.seed) for task in data.train}

    def run() -> None:
        for name in job.stream.order if work.train_rows != 0 else job.stream.order[-1:]:
            if work.train_rows != 0:
                loop.train(by_name[name])
            rows = None if name == job.stream.order[-1] else settings.curve_size
            later = job.stream.order[job.stream.order.index(name) + 1 :]
            scores.extend(loop.predict(test.x[:rows]) for test in data.test if test.name not in later)

    timing = _timed(work, run, model, scores)
    return replace(timing, rows=loop.rows or sum(map(len, data.test)))


def time_harness(work: Workload) -> Timing:
    job = work.job
    set_up_process(job)
    method = load_method(job.method)
    run = Run(_with_lora(method) if work.lora else method, job.setup, _rows(work))
    scores: list[Tensor] = []

    def score() -> None:
        scores.extend(task.x for task in run.score())

    return _timed(
        work, run.advance if work.train_rows != 0 else score, run.strategy.model, scores, counted=True
    )


def time_plain_words(work: Workload) -> Timing:
    job, data = work.job, _rows(work)
    set_up_process(job)
    loop, by_name = PlainAdapter(job.setup), {task.name: task for task in data.train}

    def train() -> None:
        for name in job.stream.order:
            loop.train(shuffled(by_name[name], job.spec.identity.seed))

    timing = _timed_words(work, loop.model, train, lambda: [loop.predict(test.x) for test in data.test])
    return replace(timing, rows=sum(map(len, data.test or data.train)))


def time_harness_words(work: Workload) -> Timing:
    job, data = work.job, _rows(work)
    set_up_process(job)
    run = Run(load_method(job.method), job.setup, data)
    # So that training scores nothing.
    run.data = replace(data, test=[])

    def score() -> list[Tensor]:
        run.data = data
        return [answers(task) for task in run.score()]

    return _timed_words(work, run.strategy.model, run.advance, score, counted=True)


def _timed_words(
    work: Workload,
    model: nn.Module,
    train: Callable[[], None],
    score: Callable[[], list[Tensor]],
    counted: bool = False,
) -> Timing:
    adapters = nn.ParameterList(weight for weight in model.parameters() if weight.requires_grad)
    if not work.test_rows:
        return _timed(work, train, adapters, [], counted)
    # An untrained model writes on and on, which would flatter the harness for stopping it.
    train()
    given: list[Tensor] = []
    timing = _timed(work, lambda: given.extend(score()), adapters, [], counted)
    return replace(
        timing, result=one_hot(torch.cat(given) - NO_ANSWER, work.job.setup.classes + 1).float().numpy()
    )


def matrix_rate(work: Workload) -> float:
    """The most operations a second that a large matrix product reaches, with the run's threads."""
    job = work.job
    set_up_process(job)
    dtype = torch.bfloat16 if job.settings.precision == "bf16" else torch.float32
    size = 1536 if job.device == "cpu" else 8192
    left, right, product = torch.randn(3, size, size, dtype=dtype, device=job.device)
    times: list[float] = []
    while sum(times) < _MATRIX_SECONDS:
        times.append(_seconds(lambda: torch.mm(left, right, out=product), job.device))
    return 2 * size**3 / min(times)


def _with_lora(method: type[Strategy]) -> type[Strategy]:
    def build_model(self: Strategy, model: nn.Module) -> nn.Module:
        add_lora(model)
        return model

    return type("WithLora", (method,), {"build_model": build_model})


def _rows(work: Workload) -> Data:
    data = load_data(work.job.inputs, work.job.stream.examples)
    if work.train_rows is None:
        return data
    train = [task.take(slice(work.train_rows)) for task in data.train]
    test = [task.take(slice(work.test_rows)) for task in data.test if work.test_rows]
    return replace(data, train=train, test=test)


def _timed(
    work: Workload, run: Callable[[], None], model: nn.Module, scores: list[Tensor], counted: bool = False
) -> Timing:
    """Counting FLOPs slows every matrix product, so the plain loop goes without."""
    device, before = work.job.device, _weights(model)
    gc.collect()
    reset_peak_memory()
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats(device)
    flops = flops_so_far() if counted else 0
    seconds = _seconds(run, device)
    peak = peak_memory_mb() if device == "cpu" else torch.cuda.max_memory_allocated(device) >> 20
    result = torch.cat(scores).cpu() if work.train_rows == 0 else _weights(model) - before
    return Timing(seconds, peak, result.numpy(), flops=flops_so_far() - flops if counted else 0)


def _weights(model: nn.Module) -> Tensor:
    return nn.utils.parameters_to_vector(model.parameters()).detach().cpu()


def _seconds(run: Callable[[], object], device: str) -> float:
    started = time.perf_counter()
    run()
    if device != "cpu":
        torch.cuda.synchronize(device)
    return time.perf_counter() - started
