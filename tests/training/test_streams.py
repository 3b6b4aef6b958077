"""Blurred streams, and the scores that are taken inside a stream."""

import copy
from statistics import fmean

import pytest
import torch
from avalanche.training.plugins import ReplayPlugin
from torch.nn.functional import cross_entropy

from clbench import InputError, Strategy, context
from clbench.training.method.rows import numbers_of
from clbench.training.ordering import blurred, class_balanced
from tests.helpers.commands import ON_FEATURES
from tests.helpers.runs import catalog, hook, make_data, make_run, trained, weights

THROUGHOUT = {"eval_every": 150, "online_delay": 50}
BLURRED = {"blur": 0.3, **THROUGHOUT}
WITHOUT_BOUNDARIES = [name for name in ON_FEATURES if name not in ("ewc", "lwf", "seq-star", "ranpac")]


def plain_loop(model, stream, tests, delay, every):
    """Adam on each batch of 25, with a growing head. It knows nothing of the harness."""
    optimizer, seen = torch.optim.Adam(model.parameters(), 1e-2, eps=1e-6), torch.zeros(9, dtype=torch.bool)
    right, count, anytime = 0, 0, []

    def is_right(x, y):
        return (model(x).masked_fill(~seen, -torch.inf).argmax(1) == y) & seen[y]

    for task in stream:
        for start in range(0, len(task), 25):
            if start % delay == 0:
                right += int(is_right(task.x[start : start + delay], task.y[start : start + delay]).sum())
            x, y = task.x[start : start + 25], task.y[start : start + 25]
            seen[y] = True
            optimizer.zero_grad()
            cross_entropy(model(x).masked_fill(~seen, -torch.inf), y).backward()
            optimizer.step()
            count += len(y)
            if count % every == 0:
                parts = [is_right(test.x, test.y)[seen[test.y]].double() for test in tests]
                anytime.append(100 * fmean(float(part.mean()) for part in parts if len(part)))
    return 100 * right / count, anytime


@pytest.mark.parametrize("stream", [THROUGHOUT, BLURRED, {"eval_every": 25, "online_delay": 25}])
def test_online_and_anytime_agree_with_a_plain_loop(stream):
    run = make_run("naive", head="growing", stream=stream)
    model = run.strategy.model
    plain = torch.nn.Sequential(torch.nn.Linear(16, 12), torch.nn.ReLU(), torch.nn.Linear(12, 9))
    plain[0].load_state_dict(model.hidden.state_dict())
    plain[2].load_state_dict(model.head.state_dict())
    online, anytime = plain_loop(
        plain, run.stream, run.data.test, stream["online_delay"], stream["eval_every"]
    )
    run.advance()
    measures = run.outcome().measures
    assert 15 < online < 95 and len(anytime) == 600 // stream["eval_every"]
    assert (measures["online"], measures["anytime"]) == pytest.approx((online, fmean(anytime)))
    assert measures["anytime_curve"] == pytest.approx(anytime, abs=1e-3)


@pytest.mark.parametrize("name", ON_FEATURES)
def test_scoring_inside_the_stream_changes_nothing_that_is_learned(name):
    blur = {"blur": 0.3} if name in WITHOUT_BOUNDARIES else {}
    assert catalog().methods[name].needs_boundaries == (not blur)
    options = {"head": "growing", "support_batches": 2, "replay_interval": 100}
    scored, quiet = (
        trained(name, stream=blur | more, **options) for more in ({"eval_every": 70, "online_delay": 60}, {})
    )
    assert torch.equal(weights(scored.strategy.model), weights(quiet.strategy.model))
    assert all(torch.equal(one.x, other.x) for one, other in zip(scored.scored, quiet.scored, strict=True))
    ours, theirs = scored.outcome(), quiet.outcome()
    assert (ours.memory_reads, ours.measures["train_flops"]) == (
        theirs.memory_reads,
        theirs.measures["train_flops"],
    )
    assert ("online" in ours.measures) == (name != "joint")
    assert not any("blurred" in text for text in ours.warnings)


class Memoriser(Strategy):
    """Right on exactly the examples that it has been given."""

    def make_state(self):
        self.known = {}

    def learn(self, x, y):
        self.known[x.numpy().tobytes()] = int(y)

    def after_stream_batch(self, x, y):
        for row, label in zip(x, y, strict=True):
            self.learn(row, label)

    def predict(self, x):
        answers = [self.known.get(row.numpy().tobytes(), 9) for row in x]
        return torch.nn.functional.one_hot(torch.tensor(answers), 10)[:, :9].float()


class ReadsAhead(Memoriser):
    def before_training_exp(self):
        for row, label, _ in self.experience.dataset:
            self.learn(row, label)


class WithItsOwnLoader(Memoriser):
    def make_plugins(self):
        return [ReplayPlugin(20)]


@pytest.mark.parametrize(
    ("method", "values"),
    [(Memoriser, {"batch_size": 35}), (Memoriser, {"epochs": 2}), (ReadsAhead, {}), (WithItsOwnLoader, {})],
)
def test_no_example_is_predicted_after_the_method_has_had_it(method, values):
    run = trained(method, stream=THROUGHOUT, **values)
    assert (len(run.strategy.known), run.progress.predicted, run.progress.predicted_right) == (600, 600, 0)


def test_the_work_of_predicting_online_counts_in_the_test_flops():
    online, quiet = (trained("naive", stream=more).outcome().measures for more in (THROUGHOUT, {}))
    # All but the first block, through two layers.
    assert online["test_flops"] - quiet["test_flops"] == 550 * 2 * (16 * 12 + 12 * 9)


def test_a_run_resumes_inside_a_blurred_stream():
    states, run = [], make_run("er", stream=BLURRED)
    run.save_if_due = lambda: states.append(copy.deepcopy(run.state_dict()))
    run.advance()
    resumed = make_run("er", stream=BLURRED)
    resumed.load_state_dict(states[8])
    resumed.advance()
    assert resumed.outcome().model_dump(exclude={"seconds"}) == run.outcome().model_dump(exclude={"seconds"})


def test_blur_moves_that_share_of_each_task_into_the_other_periods():
    tasks = make_data(train=2000).train
    numbers = torch.from_numpy(numbers_of(blurred(tasks, 0.3, seed=0).x))
    assert torch.equal(numbers.sort().values, torch.arange(6000))
    shares = torch.stack([(period // 2000).bincount() for period in numbers.split(2000)]) / 2000
    assert torch.allclose(shares, torch.full((3, 3), 0.15).fill_diagonal_(0.7), atol=1e-3)
    assert not torch.equal(numbers, torch.from_numpy(numbers_of(blurred(tasks, 0.3, seed=1).x)))


def test_a_blurred_stream_gives_no_task_and_no_future_away():
    told = set()
    trained(
        "naive",
        stream=BLURRED,
        plugins=[hook("before_forward", lambda one: told.add(str(context(one).task)))],
    )
    assert told == {"CurrentTask(name='stream', position=0, classes=[0, 1, 2, 3, 4, 5, 6, 7, 8])"}
    for method in (ReadsAhead, WithItsOwnLoader):
        with pytest.raises(InputError, match="needs_boundaries = True"):
            trained(method, stream=BLURRED)

    class Consolidates(Strategy):
        def after_training_exp(self):
            pass

    assert "fires only once" in trained(Consolidates, stream=BLURRED).outcome().warnings[0]


def test_balancing_classes_on_a_timeline_moves_no_example_far():
    stream = blurred(make_data(train=1000).train, 0.1, seed=0)
    balanced, sizes = class_balanced(stream, 5, has_timeline=True)
    assert all(
        set(numbers_of(balanced.x)[end - 250 : end]) == set(numbers_of(stream.x)[end - 250 : end])
        for end in range(250, 3001, 250)
    )
    assert all(labels.bincount().max() <= 5 for labels in balanced.y.split(sizes))
