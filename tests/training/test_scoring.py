"""Nothing that a method must not know reaches it."""

import io
import itertools
import re

import pytest
import torch
from avalanche.logging import TextLogger

import clbench
from clbench import InputError, Strategy
from clbench.training.scoring import are_right
from tests.helpers.runs import built_in, hook, make_data, trained
from tests.training.test_own_models import HeadPerTask

EVAL_HOOKS = [name for name in Strategy.HOOKS if "_eval" in name]


@pytest.mark.parametrize("name", EVAL_HOOKS)
def test_no_hook_of_scoring_gives_a_test_label(name):
    with pytest.raises(InputError, match="gets no test labels"):
        trained(Strategy, plugins=[hook(name, lambda strategy: strategy.mb_y)])


def test_a_mask_shared_with_training_is_refused():
    class Masked(Strategy):
        def predict(self, x):
            absent = torch.ones(self.classes, dtype=torch.bool)
            absent[self.mb_y] = False
            return self.model(x).masked_fill(absent, -1e4)

    with pytest.raises(InputError, match="must work from x alone"):
        trained(Masked)


@pytest.mark.parametrize("knows_the_task", [False, True])
def test_nothing_that_a_method_sees_in_scoring_depends_on_the_test_labels(knows_the_task):
    def seen_with(data):
        seen = []

        def note(strategy):
            attributes = [*vars(strategy).values(), *vars(strategy.experience or strategy).values()]
            values = [one for value in attributes for one in (value if type(value) is list else [value])]
            seen.extend(value.tolist() for value in values if isinstance(value, torch.Tensor))
            seen.append(strategy.adapted_dataset)

        method = type(
            "Method",
            (Strategy,),
            {"make_loggers": lambda self: [TextLogger(io.StringIO())]},
            uses_task_identity=knows_the_task,
        )
        trained(method, data, plugins=[hook(name, note) for name in EVAL_HOOKS])
        return seen

    relabelled = make_data()
    for task in relabelled.test:
        task.y.copy_(task.y.roll(1))
    assert seen_with(make_data()) == seen_with(relabelled)


def test_a_logger_gets_the_accuracy():
    log = io.StringIO()
    run = trained(type("Logged", (Strategy,), {"make_loggers": lambda self: [TextLogger(log)]}))
    logged = re.findall(r"Top1_Acc_Exp/eval_phase\S+ = (\S+)", log.getvalue())[-3:]
    assert sum(map(float, logged)) / 3 == pytest.approx(run.outcome().average / 100, abs=1e-4)


@pytest.mark.parametrize(
    "ask",
    [
        lambda strategy: clbench.context(strategy).task,
        lambda strategy: strategy.experience.task,
        lambda strategy: strategy.experience.current_experience,
        lambda strategy: strategy.experience.classes_in_this_experience,
    ],
)
def test_the_task_of_a_test_batch_is_told_only_to_a_method_that_declares_it(ask):
    with pytest.raises(InputError, match="uses_task_identity = True"):
        trained(Strategy, plugins=[hook("before_eval_exp", ask)])
    assert trained(HeadPerTask, plugins=[hook("before_eval_exp", ask)]).outcome().average > 50


def with_equal_rows():
    """Each row stands for two texts of its task, and the second task has the rows of the first."""
    data = make_data(train=300)
    data.train[2].x.copy_(data.train[0].x)
    for task in [*data.train, *data.test]:
        task.x[1::2] = task.x[::2]
    vars(data)["texts"] = [str(number) for number in range(1020)]
    return data


def numbers(strategy, x):
    return list(map(int, clbench.context(strategy).texts(x)))


@pytest.mark.parametrize("method", ["er", "oml-er"])
def test_each_row_leads_to_its_own_text_even_where_rows_are_equal(method):
    data, trained_on, scored = with_equal_rows(), [], []
    rows = torch.cat([task.x for task in data.train])

    def in_training(strategy):
        x = strategy.support_x if method == "oml-er" else strategy.mb_x
        assert torch.equal(rows[numbers(strategy, x)], x)
        trained_on.extend(numbers(strategy, x)[: 125 if method == "oml-er" else 25])

    in_scoring = hook("before_eval_forward", lambda strategy: scored.extend(numbers(strategy, strategy.mb_x)))
    run = trained(
        method, data, memory_size="unlimited", plugins=[hook("before_forward", in_training), in_scoring]
    )
    assert len(set(trained_on)) == len(trained_on) == (750 if method == "oml-er" else 900)
    assert sorted(scored[-120:]) == list(range(900, 1020))
    assert sorted(numbers(run.strategy, run.strategy.memory.all()[0])) == list(range(900))


def test_a_row_that_a_method_has_copied_never_gives_a_text_of_a_later_task():
    later = []
    note = hook(
        "after_training_exp",
        lambda strategy: later.append(min(numbers(strategy, strategy.memory.all()[0].clone()))),
    )
    trained("er", with_equal_rows(), plugins=[note], order=["amazon", "agnews"])
    assert later == [pytest.approx(750, abs=150), pytest.approx(450, abs=150)]


def test_a_row_that_has_not_arrived_gives_no_text():
    data = make_data()
    with pytest.raises(InputError, match="no example so far"):
        trained(
            Strategy, data, plugins=[hook("after_update", lambda one: numbers(one, data.train[2].x.clone()))]
        )


def scored_numbers(method, **settings):
    """For each call of predict(), the numbers of its examples. Test examples have 900 to 1,019."""
    batches = []
    note = hook("before_eval_forward", lambda strategy: batches.append(numbers(strategy, strategy.mb_x)))
    trained(method, with_equal_rows(), plugins=[note], **settings)
    return batches


def test_the_tasks_so_far_are_scored_in_one_pass_of_mixed_batches():
    batches = scored_numbers("naive")
    assert [sorted(batch) for batch in batches] == [list(range(900, end)) for end in (940, 980, 1020)]
    tasks = [(number - 900) // 40 for number in batches[-1]]
    assert sum(left != right for left, right in itertools.pairwise(tasks)) > 60


def test_a_meta_learner_draws_once_a_task_and_each_draw_scores_all_tasks():
    *_, first, second, third = batches = scored_numbers("oml-er")
    assert [len(batch) for batch in batches] == [40, 80, 40, 40, 40]
    assert sorted(first + second + third) == list(range(900, 1020))
    assert all({(number - 900) // 40 for number in batch} == {0, 1, 2} for batch in (first, second, third))


def test_a_method_that_is_given_the_task_gets_one_at_a_time():
    assert scored_numbers(HeadPerTask)[-3:] == [list(range(start, start + 40)) for start in (900, 940, 980)]


def test_a_vote_over_the_batch_does_not_find_the_task():
    class Votes(built_in("ncm")):
        def predict(self, x):
            scores = super().predict(x)
            is_topic = torch.arange(9) >= 5
            return scores.masked_fill(is_topic != is_topic[scores.argmax(1)].mode().values, -torch.inf)

    assert trained("ncm").outcome().accuracy["agnews"] > 80
    assert trained(Votes).outcome().accuracy["agnews"] == 0


@pytest.mark.parametrize("head", ["growing", "full"])
@pytest.mark.parametrize("score", [0.0, -torch.inf])
def test_a_row_without_an_answer_is_wrong_and_nothing_more(score, head):
    class Abstains(built_in("ncm")):
        def predict(self, x):
            return super().predict(x).masked_fill(x[:, :1] > self.above, score)

    data = make_data()
    usual, some, none = (trained(Abstains, data, head=head, above=above) for above in (99, 1, -99))
    for test, theirs, ours in zip(data.test, usual.scored, some.scored, strict=True):
        assert torch.equal(are_right(ours), are_right(theirs) & (test.x[:, 0] <= 1))
    outcome = none.outcome()
    assert {outcome.measures["task_aware"], *(one for stage in outcome.curve for one in stage.values())} == {
        0
    }


def test_an_answer_outside_the_task_is_not_the_tasks_first_class():
    method = type("Topic", (Strategy,), {"predict": lambda self, x: torch.eye(9)[[8] * len(x)]})
    assert trained(method).outcome().measures["task_aware"] == pytest.approx(25 / 3)


def test_saturated_scores_are_warned_of():
    saturated = type("Saturated", (Strategy,), {"predict": lambda self, x: (1e4 * self.model(x)).sigmoid()})
    assert "no single best score" in trained(saturated).outcome().warnings[0]
