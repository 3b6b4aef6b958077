import math

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, mse_loss

from clbench.baselines.agem import project
from clbench.baselines.prototypes import prototype_loss, select
from tests.helpers.runs import hook, make_data, make_run, result, trained, weights


@pytest.mark.parametrize(
    ("gradient", "reference", "expected"),
    [
        ((1, -3), (1, 1), (2, -2)),
        ((3, -1), (1, 1), (3, -1)),
        ((-2, 0), (4, 0), (0, 0)),
        ((1, 2), (0, 0), (1, 2)),
    ],
)
def test_agem_projection_by_hand(gradient, reference, expected):
    gradients, references = (torch.tensor(values).float().split(1) for values in (gradient, reference))
    project(gradients, references)
    assert tuple(map(float, gradients)) == expected


def test_agem_differs_from_naive_only_once_a_replay_is_due():
    naive = weights(trained("naive").strategy.model)
    assert torch.equal(weights(trained("agem").strategy.model), naive)
    assert not torch.equal(weights(trained("agem", replay_interval=50).strategy.model), naive)


def test_replays_extra_step_is_clipped():
    run, norms = make_run("replay", replay_interval=250, clip_norm=0.01), []
    parameters = list(run.strategy.model.parameters())
    run.strategy.optimizer.register_step_pre_hook(
        lambda *_: norms.append(float(torch.cat([weight.grad.flatten() for weight in parameters]).norm()))
    )
    run.advance()
    assert [step for step, norm in enumerate(norms) if norm <= 0.01] == [10, 21]


POINTS = torch.tensor([[0.0, 3], [10, 1], [1, 0], [10, 9], [2, 2], [14, 0], [-4, 0]])
CLASSES, PROTOTYPES = torch.tensor([0, 1, 0, 1, 0, 1, 0]), torch.tensor([[0.0, 0], [10, 0]])


@pytest.mark.parametrize(("rule", "kept"), [("nearest", [2, 4, 1, 5]), ("farthest", [6, 0, 3, 5])])
def test_selection_by_hand(rule, kept):
    assert select(POINTS, CLASSES, PROTOTYPES, 2, rule).tolist() == kept


def test_random_selection_draws_anew_within_each_class():
    draws = torch.stack([select(POINTS, CLASSES, PROTOTYPES, 2, "random") for _ in range(40)])
    assert draws[:, :2].unique().tolist() == [0, 2, 4, 6]
    assert draws[:, 2:].unique().tolist() == [1, 3, 5]


def test_classes_outside_the_support_set_are_left_alone():
    run, stars = make_run("maml-cl-all", make_data(train=500)), torch.arange(5)
    run.advance(tasks=1)
    before = run.strategy.memory.peek(stars)[0]
    run.advance(tasks=2)
    assert torch.equal(run.strategy.memory.peek(stars)[0], before)
    run.advance()
    assert not torch.equal(run.strategy.memory.peek(stars)[0], before)


def test_prototype_loss_by_hand():
    # Prototypes at 0 and 4. The queries, at 1 and 4, are 2 and 4 nearer to their own.
    support, queries = torch.tensor([[[-1.0], [1]], [[3], [5]]]), torch.tensor([[[1.0]], [[4]]])
    expected = math.log(1 + math.exp(-2)) + math.log(1 + math.exp(-4))
    assert float(prototype_loss(support, queries)) == pytest.approx(expected, rel=1e-5)


def test_the_prototype_loss_acts_only_as_part_of_the_outer_loss():
    literal = result(trained("maml-cl-all"))
    assert result(trained("maml-cl-all", prototype_query=3)) == literal
    assert result(trained("maml-cl-all", prototype_loss="outer"))[1] != literal[1]
    # No class has that many support rows, so all are skipped.
    assert result(trained("maml-cl-all", prototype_loss="outer", prototype_query=30)) == literal


@pytest.mark.parametrize(("method", "sizes"), [("maml-cl-all", {25, 45}), ("maml-cl-random", {25})])
def test_maml_cl_queries_come_from_memory(method, sizes):
    seen = set()

    def check(strategy):
        stored = strategy.memory.peek()[0]
        assert (strategy.mb_x[:, None] == stored).all(2).any(1).all()
        seen.add(len(strategy.mb_y))

    trained(method, plugins=[hook("before_forward", check)])
    assert seen == sizes


def test_er_joins_a_memory_batch_to_every_step_but_the_first():
    sizes = []
    run = trained("er", plugins=[hook("before_forward", lambda strategy: sizes.append(len(strategy.mb_y)))])
    assert (sizes[0], sizes[-1], run.outcome().memory_reads) == (25, 50, 23)


def one_more_step(method, **values):
    """A strategy that has learned the stars, with a batch of topics before it and all of memory in a draw."""
    run = make_run(method, **values)
    run.advance(tasks=1)
    strategy, news = run.strategy, make_data().train[1]
    strategy.mbatch = [news.x[:8], news.y[:8], torch.zeros(8)]
    strategy.mb_output = strategy.forward()
    return strategy


def test_er_ace_keeps_new_rows_from_pushing_old_classes_down():
    strategy = one_more_step("er-ace")
    x, y = strategy.memory.all()
    expected = cross_entropy(strategy.mb_output[:, 5:], strategy.mb_y - 5) + cross_entropy(
        strategy.model(x), y
    )
    assert strategy.criterion().item() == pytest.approx(expected.item(), rel=1e-5)
    cosines = torch.cosine_similarity(strategy.model.embed(x)[:, None], strategy.model.head.weight, dim=2)
    torch.testing.assert_close(strategy.model(x), 10 * cosines)


def test_der_adds_the_stored_logits_and_labels_to_the_loss():
    strategy = one_more_step("der++", alpha=0.2, beta=0.7)
    x, y, logits = strategy.memory.all()
    strategy.loss = torch.zeros(())
    strategy.before_backward()
    expected = 0.2 * mse_loss(strategy.model(x), logits) + 0.7 * cross_entropy(strategy.model(x), y)
    assert strategy.loss.item() == pytest.approx(expected.item(), rel=1e-5)
    assert not logits.requires_grad


def test_slda_is_batch_lda():
    data = make_data()
    run = trained("slda", data, shrinkage=0.1)
    x, y = (np.concatenate([getattr(task, name).numpy() for task in data.train]) for name in "xy")
    means = np.stack([x[y == label].mean(0, dtype=float) for label in range(9)])
    precision = np.linalg.inv(0.9 * np.cov((x - means[y]).T, bias=True) + 0.1 * np.eye(16))
    test = data.test[0].x
    expected = test.numpy() @ precision @ means.T - np.diag(means @ precision @ means.T) / 2
    np.testing.assert_allclose(run.strategy.predict(test), expected, atol=1e-8)
    assert (run.outcome().optimizer_steps, run.outcome().memory_peak) == (0, 0)


def test_joint_ignores_the_order_and_beats_naive_which_forgets():
    data, order = make_data(train=1000), ["yelp", "amazon", "agnews"]
    joint, naive = trained("joint", data, order=order), trained("naive", data, order=order).outcome()
    assert result(joint) == result(trained("joint", data))
    assert naive.curve[1]["yelp"] > naive.curve[2]["yelp"] + 20
    assert joint.outcome().average > naive.average + 10
