import torch

from clbench.commands.bench import timing
from clbench.models.structure import has_hooks


def test_operations_are_counted_on_the_path_that_is_timed(monkeypatch):
    """Any hook turns the fast path off."""
    hooked = []

    def run(work):
        hooked.append(has_hooks())
        torch.nn.Linear(5, 7)(torch.ones(3, 5))

    monkeypatch.setattr(timing, "time_harness", run)
    assert timing.count_operations(None) == 2 * 3 * 5 * 7
    assert hooked == [False]
