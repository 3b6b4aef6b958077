import pytest
import torch

from clbench.training.ledger import Ledger
from clbench.training.method.memory import Memory
from tests.helpers.runs import make_data

LEDGER = Ledger(make_data())


def new_memory(size):
    return Memory(size, 1, torch.device("cpu"), LEDGER)


def offer(memory, rows, **options):
    for batch in torch.arange(rows).split(7):
        memory.add(batch, torch.zeros_like(batch), **options)
    return memory.peek()[0]


def test_the_reservoir_keeps_every_row_equally_often():
    shares = torch.cat([offer(new_memory(5), 20) for _ in range(2000)]).bincount() / 2000
    assert (shares - 5 / 20).abs().max() < 0.035


def test_a_ring_keeps_the_latest_rows():
    assert sorted(offer(new_memory(3), 20, rule="ring").tolist()) == [17, 18, 19]


def test_unlimited_memory_keeps_everything_and_draws_with_replacement():
    memory = new_memory(None)
    assert offer(memory, 20).tolist() == list(range(20))
    assert not memory.was_read
    assert len(memory.sample(50)[0]) == 50
    assert sorted(memory.sample(50, replace=False)[0].tolist()) == list(range(20))
    assert memory.was_read


def test_stored_rows_are_copies():
    memory, rows = new_memory(None), torch.ones(2, 3)
    memory.add(rows, torch.zeros(2, dtype=torch.long))
    rows.zero_()
    memory.all()[0].zero_()
    assert memory.all()[0].sum() == 6


@pytest.mark.parametrize(
    ("size", "misuse", "message"),
    [
        (0, lambda memory: offer(memory, 1), "has no memory; declare one"),
        (2, lambda memory: memory.sample(1), "the memory is empty"),
        (2, lambda memory: memory.replace(torch.ones(3), torch.zeros(3)), "3 examples of one class exceed"),
    ],
)
def test_misuse_is_explained(size, misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(new_memory(size))
