"""Decisions about GPUs, with their properties faked."""

import subprocess
import sys

import pytest
import torch

from clbench import InputError
from clbench.execution import devices, gpus
from clbench.execution.training import _is_out_of_memory
from clbench.models.chunks import Limits
from clbench.records.settings import Settings
from clbench.support import machine

V100, T4, A100, RTX_40, H100, FUTURE = (7, 0), (7, 5), (8, 0), (8, 9), (9, 0), (14, 0)
DEFAULT_WHEEL = gpus.Build("13.0", "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120")
GB = 1 << 30


@pytest.fixture
def plug_in(monkeypatch):
    def plug(*cards, cuda=13000):
        def driver(function, *given):
            if function == "cuDeviceGetAttribute":
                return cards[given[1]][given[0] - 75]
            return given[0] if function == "cuDeviceGet" else cuda

        monkeypatch.setattr(machine, "_ask_driver", driver)

    return plug


@pytest.mark.parametrize("card", [T4, A100, RTX_40, H100, FUTURE])
def test_a_card_needs_kernels_of_its_generation_or_older_ptx(card, plug_in):
    plug_in(card, V100)
    DEFAULT_WHEEL.refuse_unless_it_runs_on("cuda:0")
    with pytest.raises(InputError, match=r"no kernels for cuda:1, whose compute capability is 7\.0"):
        DEFAULT_WHEEL.refuse_unless_it_runs_on("cuda:1")


def test_an_old_driver_and_a_cpu_build_are_named(plug_in):
    plug_in(A100, cuda=12040)
    with pytest.raises(InputError, match=r"needs a driver for CUDA 13\.0.* runs CUDA 12\.4"):
        DEFAULT_WHEEL.refuse_unless_it_runs_on("cuda:0")
    gpus.Build("12.6", "sm_80").refuse_unless_it_runs_on("cuda:0")
    with pytest.raises(InputError, match="built for the CPU alone"):
        gpus.Build(None, "").refuse_unless_it_runs_on("cuda:0")


def test_the_installed_build_can_be_read_without_a_gpu():
    build = gpus.torch_build()
    assert ("sm_" in build.kernels) == (build.cuda is not None)


@pytest.mark.parametrize(
    ("flags", "warned"), [("avx2 avx512f", True), ("avx512_bf16", False), ("amx_bf16", False)]
)
def test_an_emulated_precision_is_warned_of(flags, warned, plug_in, monkeypatch, tmp_path, capsys):
    plug_in(T4, H100)
    (tmp_path / "cpuinfo").write_text(f"flags : fpu {flags} sse")
    monkeypatch.setattr(machine, "_CPU_INFO", tmp_path / "cpuinfo")
    for precision in ("fp32", "bf16"):
        settings = Settings(encoder="toy", frozen=False, lr=1, inner_lr=1, precision=precision)
        devices.warn_of_emulation(["cpu", "cuda:0", "cuda:1"], [settings])
        said = capsys.readouterr().err
        expected = [warned, True, False] if precision == "bf16" else [False] * 3
        assert [f"{name} only emulates" in said for name in ("cpu", "cuda:0", "cuda:1")] == expected


@pytest.mark.parametrize(
    ("free", "runs", "kept"), [(3, 1, 0), (7, 1, 2), (15, 2, 2), (39, 4, 3), (78, 4, 8), (139, 4, 12)]
)
def test_runs_and_their_activations_fit_the_free_memory(free, runs, kept, monkeypatch):
    monkeypatch.setattr(devices, "usable_cores", lambda: 16)
    monkeypatch.setattr(devices, "memory_bytes", lambda: 128 * GB)
    assert devices.default_jobs(["cuda:0", "cuda:1"], free * GB, 1, "paper") == 2 * runs
    assert Limits.within(free * GB // runs).graph_bytes == kept * GB


@pytest.mark.parametrize(
    ("error", "is_memory"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"), True),
        (torch.AcceleratorError("CUDA error: out of memory"), True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), True),
        (torch.AcceleratorError("CUDA error: device-side assert triggered"), False),
    ],
)
def test_each_way_to_run_out_of_memory_is_retried(error, is_memory):
    assert _is_out_of_memory(error) == is_memory


def test_windows_gets_one_line():
    program = "import sys; sys.platform = 'win32'; import clbench"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "WSL" in done.stderr
