"""One run in the caller's own process, which is left as it was found."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from clbench.discovery.code import BUILT_IN_FOLDERS
from clbench.discovery.loading import load_method
from clbench.discovery.method import Method
from clbench.execution.jobs import RunJob
from clbench.execution.training import start_run
from clbench.training.data import load_data
from clbench.training.method.strategy import Strategy
from clbench.training.run import Run
from clbench.training.seeding import shielded


def train_here(job: RunJob, method: type[Strategy] | None) -> Run:
    """Without a class, the job's file is imported as it is now."""
    with _as_in_a_worker():
        run = start_run(job, method=method or _freshly_loaded(job.method))
        run.advance()
    return run


def _freshly_loaded(method: Method) -> type[Strategy]:
    """Its helpers may have been edited since an earlier call imported them."""
    files = {path for path in method.source.read() if path.parent not in BUILT_IN_FOLDERS.values()}
    for name, module in list(sys.modules.items()):
        if Path(str(vars(module).get("__file__") if hasattr(module, "__dict__") else "")) in files:
            del sys.modules[name]
    loaded: type[Strategy] = load_method(method)
    return loaded


@contextmanager
def _as_in_a_worker() -> Iterator[None]:
    threads, dtype, products = (
        torch.get_num_threads(),
        torch.get_default_dtype(),
        torch.get_float32_matmul_precision(),
    )
    path, writes_no_bytecode = list(sys.path), sys.dont_write_bytecode
    torch.set_default_dtype(torch.float32)
    torch.set_float32_matmul_precision("highest")
    sys.dont_write_bytecode = True
    try:
        with shielded(), torch.enable_grad(), threadpool_limits(1, "blas"):
            yield
    finally:
        # The method may have changed its examples in place.
        load_data.cache_clear()
        torch.set_num_threads(threads)
        torch.set_flush_denormal(False)
        torch.set_default_dtype(dtype)
        torch.set_float32_matmul_precision(products)
        sys.path[:], sys.dont_write_bytecode = path, writes_no_bytecode
