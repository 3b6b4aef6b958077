"""CUDA against the CPU, on texts of real lengths. `make test-gpu` fails where the others would skip."""

import os

import pytest
import torch

from clbench.models.packed import attention
from clbench.models.tokens import PADDING
from tests.helpers.commands import FINE_TUNED
from tests.helpers.runs import make_data, make_run, relative_error, trained, weights

pytestmark = pytest.mark.skipif(
    not (torch.cuda.is_available() or os.environ.get("CLBENCH_NEEDS_GPU")), reason="needs a CUDA GPU"
)
# Some above 128, where torch would choose another kernel.
LENGTHS = [200, 200, 173, 129, 128, 64, 31, 5, 1]


def long_texts():
    data, generator = make_data(tokens=True), torch.Generator().manual_seed(1)
    for task in [*data.train, *data.test]:
        x = torch.randint(20, 70, (len(task), 200), generator=generator, dtype=torch.int32)
        x[:, 1] = task.y + 5
        beyond = torch.arange(200) >= torch.randint(7, 201, (len(task), 1), generator=generator)
        task.x.set_(x.masked_fill(beyond, PADDING))
    return data


@pytest.mark.parametrize("method", FINE_TUNED)
def test_a_gpu_run_stays_near_the_cpus(method, toy_encoder):
    values = {"data": long_texts(), "encoder": toy_encoder, "lr": 1e-3, "replay_interval": 150}
    values["head"] = "growing"
    cpu = trained(method, **values)
    x = cpu.data.test[0].x
    for precision, tolerance in [("fp32", 2e-3), ("bf16", 0.03)]:
        gpu = trained(method, device="cuda:0", precision=precision, **values)
        assert gpu.outcome().optimizer_steps == cpu.outcome().optimizer_steps
        assert relative_error(weights(gpu.strategy.model).cpu(), weights(cpu.strategy.model)) < tolerance
        if precision == "fp32":
            with torch.no_grad():
                ours, theirs = gpu.strategy.predict(x.cuda()).cpu(), cpu.strategy.predict(x)
            assert (ours.argmax(1) == theirs.argmax(1)).float().mean() >= 0.9


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 0.05)])
def test_the_encoders_gradient_is_the_cpus(precision, tolerance, toy_encoder):
    data, gradients = long_texts(), []
    for device, kind in [("cuda:0", precision), ("cpu", "fp32")]:
        model = make_run("naive", data, toy_encoder, device=device, precision=kind).strategy.model
        model(data.train[0].x[:25].to(device)).square().sum().backward()
        gradients.append(torch.cat([weight.grad.flatten().cpu() for weight in model.parameters()]))
    assert relative_error(*gradients) < tolerance


@pytest.mark.parametrize("kind", ["t5", "gpt2"])
def test_answers_in_words_are_the_cpus(kind, toy_writers):
    values = {"data": long_texts(), "encoder": toy_writers[kind], "answers_in": "words", "batch_size": 8}
    cpu, gpu = (trained("lora-replay", device=device, **values).outcome() for device in ("cpu", "cuda:0"))
    assert gpu.mean_loss == pytest.approx(cpu.mean_loss, rel=1e-2)
    assert gpu.average == pytest.approx(cpu.average, abs=10)


def test_attention_and_its_gradient_are_the_cpus_and_never_cudnns():
    qkv, outer = torch.randn(sum(LENGTHS), 3, 12, 64), torch.randn(sum(LENGTHS), 768)

    def attended(values):
        context = attention.attend(values.requires_grad_(), attention.Packing(LENGTHS, values.device))
        return [
            one.float().cpu() for one in (context, *torch.autograd.grad(context, values, outer.to(values)))
        ]

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        ours = attended(qkv.cuda().bfloat16())
    assert not [event.key for event in profile.key_averages() if "cudnn" in event.key]
    for found, expected in zip(ours, attended(qkv), strict=True):
        assert relative_error(found, expected) < 0.02
