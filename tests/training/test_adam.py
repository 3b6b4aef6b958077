import pytest
import torch

from clbench.training.method import adam
from tests.helpers.runs import trained


def nothing(optimizer, table):
    pass


def edit_an_unseen_gradient(optimizer, table):
    table.grad.data[4500] = 1e-30


def edit_an_unseen_moment(optimizer, table):
    optimizer.state[table]["exp_avg"].data[4600] = 0.5


def decay_for_a_step(optimizer, table):
    optimizer.param_groups[0]["weight_decay"] = 0.1


def see_every_word(optimizer, table):
    table.grad += 1e-3


def steps(kind, change):
    torch.manual_seed(0)
    table, other = torch.nn.Embedding(5000, 32), torch.nn.Linear(32, 1)
    optimizer = kind([table.weight, *other.parameters()], lr=0.01, eps=1e-6, fused=True)
    for step in range(8):
        optimizer.zero_grad()
        other(table(torch.randint(4000, (37,)))).square().sum().backward()
        if step == 4:
            change(optimizer, table.weight)
        optimizer.step()
        optimizer.param_groups[0]["weight_decay"] = 0
    return [table.weight, table.weight.grad, other.weight, *optimizer.state[table.weight].values()]


@pytest.mark.parametrize(
    ("change", "skipping"),
    [
        (nothing, 8),
        (edit_an_unseen_gradient, 8),
        (edit_an_unseen_moment, 4),
        (decay_for_a_step, 4),
        (see_every_word, 4),
    ],
)
def test_skipping_unseen_words_gives_torchs_step_bit_for_bit(change, skipping, monkeypatch):
    calls, step = [], adam.adam
    monkeypatch.setattr(adam, "adam", lambda *given, **options: calls.append(step(*given, **options)))
    for ours, theirs in zip(steps(adam.Adam, change), steps(torch.optim.Adam, change), strict=True):
        assert torch.equal(ours, theirs)
    assert len(calls) == skipping


def test_measuring_a_run_does_not_end_the_skipping(toy_encoder, monkeypatch):
    calls, step = [], adam.adam
    monkeypatch.setattr(adam, "adam", lambda *given, **options: calls.append(step(*given, **options)))
    monkeypatch.setattr(adam, "_FEWEST_ROWS", 500)
    # The table of positions has 512 rows.
    assert trained("naive", encoder=toy_encoder).outcome().optimizer_steps == len(calls) == 24
