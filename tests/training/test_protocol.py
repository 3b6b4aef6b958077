from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from clbench import Strategy, Task
from clbench.records.settings import Settings
from clbench.training.ordering import class_balanced
from clbench.training.seeding import global_state
from tests.helpers.commands import ON_FEATURES
from tests.helpers.runs import hook, make_data, make_run, result, trained, weights


@pytest.mark.parametrize(
    ("method", "steps", "reads", "peak"),
    [
        ("replay", 1383, 3, 34500),
        ("agem", 1380, 3, 34500),
        ("maml", 230, 0, 34500),
        ("oml-er", 230, 3, 34425),
        ("oml-er-limit", 230, 3, 45),
        ("pmr", 249, 3, 45),
        ("maml-cl-all", 299, 299, 45),
        ("maml-cl-random", 299, 299, 45),
    ],
)
def test_counts_at_the_papers_sizes(method, steps, reads, peak):
    outcome = trained(method, make_data(train=11500)).outcome()
    assert (outcome.optimizer_steps, outcome.memory_reads, outcome.memory_peak) == (steps, reads, peak)
    assert list(outcome.unigrams) == ([50, 150, 250][: 2 + (steps > 250)] if peak == 45 else [])


@pytest.mark.parametrize(("method", "steps"), [("replay", [384, 768, 1152]), ("oml-er", [65, 130, 195])])
def test_sparse_replay_runs_on_across_tasks(method, steps):
    reads = []

    def note(strategy):
        if strategy.memory.was_read:
            reads.append(strategy.clock.train_iterations + 1)

    trained(method, make_data(train=11500), plugins=[hook("after_training_iteration", note)])
    assert reads == steps


@pytest.mark.parametrize(
    ("interval", "rate", "schedule"),
    [(9600, 0.01, (3, 384, 65)), (960, 0.01, (1, 38, 7)), (2500, 0.29, (29, 100, 17))],
)
def test_replay_schedule(interval, rate, schedule):
    given = Settings(encoder="x", frozen=True, lr=1, inner_lr=1, replay_interval=interval, replay_rate=rate)
    assert (given.replay_batches, given.batches_between_replays, given.episodes_between_replays) == schedule


@pytest.mark.parametrize("size", [9, 27, 50])
@pytest.mark.parametrize("method", ["replay", "agem", "oml-er-limit", "pmr", "maml-cl-all", "er", "der++"])
def test_memory_fills_its_budget_and_never_exceeds_it(method, size):
    most = []

    def count(strategy):
        if len(strategy.memory):
            most.append(int(strategy.memory.peek()[1].bincount().max()))

    run = trained(method, memory_size=size, plugins=[hook("after_training_iteration", count)])
    assert max(most) == size // 9
    assert run.outcome().memory_peak == size - size % 9


def test_a_method_that_hoards_rows_fails():
    class Hoarder(Strategy):
        memory_size = "auto"

        def make_plugins(self):
            self.kept = []
            return [hook("after_update", lambda _: self.kept.append(self.mb_x.clone()))]

    with pytest.raises(ValueError, match="holds 200 examples, over its memory_size of 45"):
        trained(Hoarder)


@pytest.mark.parametrize("method", ON_FEATURES)
def test_evaluation_leaves_weights_and_random_state_alone(method):
    run = make_run(method)
    run.advance(tasks=1)
    before, state = weights(run.strategy.model), global_state()
    run.score()
    after = global_state()
    assert torch.equal(before, weights(run.strategy.model))
    assert torch.equal(state.pop("torch"), after.pop("torch"))
    assert (state["python"], state["numpy"]) == (after["python"], after["numpy"])


@pytest.mark.parametrize("method", ON_FEATURES)
def test_test_rows_never_reach_training(method):
    data = make_data()
    other = replace(data, test=[Task(task.name, -task.x[:7], task.y[:7].flip(0)) for task in data.test])
    first, second = (trained(method, rows, replay_interval=150) for rows in (data, other))
    assert torch.equal(weights(first.strategy.model), weights(second.strategy.model))
    assert first.outcome().mean_loss == second.outcome().mean_loss
    assert first.outcome().accuracy != second.outcome().accuracy


def test_the_size_of_the_curves_sample_changes_no_final_score():
    few, many = (trained("oml-er", make_data(test=600), curve_size=size).outcome() for size in (10, 600))
    assert few.accuracy == many.accuracy == many.curve[-1]
    assert len(few.curve) == 3
    assert all(value % 10 == 0 for stage in few.curve for value in stage.values())


def test_accuracy_is_the_share_of_right_predictions():
    data = make_data(test=1100)
    run = trained("naive", data, curve_size=700)
    for task in data.test:
        right = run.strategy.model(task.x).argmax(1) == task.y
        assert run.outcome().accuracy[task.name] == 100 * int(right.sum()) / 1100
        assert run.outcome().curve[-1][task.name] == 100 * int(right[:700].sum()) / 700


def stream_of(method, **values):
    batches = []
    watcher = SimpleNamespace(after_stream_batch=lambda strategy, x, y: batches.extend(x.tolist()))
    trained(method, plugins=[watcher], **values)
    return torch.tensor(batches)


def test_a_tasks_shuffle_depends_on_seed_and_task_alone():
    first = stream_of("naive")
    other_order = stream_of("er", order=["amazon", "yelp", "agnews"])
    assert torch.equal(first[:400], other_order[200:])
    assert torch.equal(first, stream_of("maml"))
    assert not torch.equal(first, stream_of("naive", seed=1))
    assert len(first.unique(dim=0)) == 600


def test_balanced_batches_go_on_with_the_classes_that_remain():
    task = Task("t", torch.arange(7), torch.tensor([0, 0, 0, 1, 0, 0, 1]))
    regrouped, sizes = class_balanced(task, 2)
    assert [rows.tolist() for rows in regrouped.x.split(sizes)] == [[0, 1, 3, 6], [2, 4], [5]]


@pytest.mark.parametrize("method", ON_FEATURES)
def test_a_seed_repeats(method):
    assert result(trained(method, replay_interval=150)) == result(trained(method, replay_interval=150))


def test_a_loss_that_is_not_finite_fails_the_run():
    with pytest.raises(FloatingPointError, match="not finite"):
        trained("naive", plugins=[hook("before_backward", lambda strategy: strategy.loss.mul_(torch.nan))])
