"""The GPU path, as far as a CPU can follow it."""

import pytest
import torch

from clbench import InputError, Strategy
from clbench.models.packed import attention
from clbench.models.tokens import on_host, to_device
from clbench.planning import devices
from clbench.training.method.strategy import train_task
from clbench.training.method.stream import Batches, Experience
from tests.helpers.runs import make_data, make_run, relative_error, trained, weights

LENGTHS = [9, 5, 5, 1]


def test_the_masked_kernels_match_those_by_length():
    packing = attention.Packing(LENGTHS, torch.device("cpu"))
    qkv, probes, tokens = torch.randn(20, 3, 2, 8), torch.randn(4, 2, 16), torch.randn(20, 16)
    torch.testing.assert_close(
        attention.attend_masked(qkv, packing), attention.attend_by_length(qkv, packing)
    )
    torch.testing.assert_close(
        attention.pool_masked(probes, tokens, packing), attention.pool(probes, tokens, packing)
    )


def test_so_do_the_buckets_of_short_texts():
    packing = attention.Packing([30, 16, 14, 9, 5, 5, 1], torch.device("cpu"), multiple=64)
    qkv, outer = torch.randn(128, 3, 2, 8, requires_grad=True), torch.randn(80, 16)
    ours, theirs = (
        one(qkv, packing)[:80] for one in (attention.attend_in_buckets, attention.attend_by_length)
    )
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(one, qkv, outer) for one in (ours, theirs)))


def test_pooling_in_several_groups_ignores_the_filler():
    packing = attention.Packing([500, 400, 300, 7, 7], torch.device("cpu"), multiple=64)
    arguments = torch.randn(5, 2, 16), torch.randn(1216, 16), packing
    torch.testing.assert_close(attention.pool_in_groups(*arguments), attention.pool_masked(*arguments))


def test_the_fused_kernel_accepts_our_arguments():
    qkv = torch.empty(20, 3, 2, 8, dtype=torch.bfloat16, device="meta")
    assert attention.attend_fused(qkv, attention.Packing(LENGTHS, qkv.device)).shape == (20, 16)


def test_the_host_copy_is_dropped_after_an_edit():
    moved = to_device(torch.arange(3), torch.device("meta"))
    assert on_host(moved).tolist() == [0, 1, 2]
    moved += 1
    with pytest.raises(NotImplementedError, match="meta"):
        on_host(moved)


def test_rows_can_be_moved_in_inference_mode():
    with torch.inference_mode():
        assert to_device(torch.arange(3), torch.device("meta")).is_meta


@pytest.mark.parametrize(
    "method", ["naive", "replay", "agem", "maml", "oml-er", "oml-er-limit", "er", "er-ace"]
)
def test_a_step_never_reads_from_the_device(method, toy_encoder, monkeypatch):
    # Tensors on the meta device have no values, so whatever would wait for a GPU raises.
    monkeypatch.setattr(Strategy, "build_optimizer", lambda self: torch.optim.SGD(self.model.parameters()))
    monkeypatch.setattr(Strategy, "_check_loss", lambda self: None)
    data = make_data(train=300 if "ml" in method else 75, test=0, tokens=True)
    strategy = make_run(method, data, toy_encoder, device="meta", replay_interval=50, head="growing").strategy
    batches = Batches(lambda _: (data.train[0], 25), strategy._examples, strategy._arrivals)
    train_task(strategy, Experience(batches, 0, lambda: None, lambda: None))
    assert strategy.clock.train_iterations >= 2


@pytest.mark.parametrize("method", ["replay", "maml", "maml-cl-all"])
def test_bf16_stays_near_fp32_and_keeps_fp32_weights(method, toy_encoder):
    half, full = (trained(method, encoder=toy_encoder, lr=1e-3, precision=kind) for kind in ("bf16", "fp32"))
    assert weights(half.strategy.model).dtype == torch.float32
    assert 0 < relative_error(weights(half.strategy.model), weights(full.strategy.model)) < 0.02


def test_choosing_among_gpus(monkeypatch):
    monkeypatch.setattr(devices, "gpu_count", lambda: 2)
    assert devices.choose_devices("cuda:0, cuda:1", frozen=False) == ["cuda:0", "cuda:1"]
    assert devices.choose_devices("auto", frozen=False) == ["cuda:0"]
    assert devices.choose_devices("auto", frozen=True) == ["cpu"]
    with pytest.raises(InputError, match="the last GPU here is cuda:1"):
        devices.choose_devices("cuda:2", frozen=False)
