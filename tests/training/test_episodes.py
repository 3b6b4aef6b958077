import copy

import pytest
import torch
from torch.nn.functional import cross_entropy

from clbench.commands.bench.plain import PLAIN_LOOPS, PaddedEncoder
from clbench.models.encoders import load_transformer
from clbench.training.answer_kinds import Classes
from clbench.training.ordering import shuffled
from tests.helpers.runs import built_in, hook, make_data, make_setup, relative_error, trained, weights


def adapted_copy(model, x, y, everything):
    model = copy.deepcopy(model)
    inner = torch.optim.SGD((model if everything else model.head).parameters(), lr=0.1)
    for rows, labels in zip(x.split(25), y.split(25), strict=True):
        model.zero_grad()
        cross_entropy(model(rows), labels).backward()
        inner.step()
    model.zero_grad()
    return model


@pytest.mark.parametrize("fine_tuned", [False, True])
@pytest.mark.parametrize("method", ["oml-er", "maml"])
def test_the_outer_gradient_is_the_querys_under_the_adapted_copy(method, fine_tuned, toy_encoder):
    errors, queries = [], []

    def compare(strategy):
        model = adapted_copy(strategy.model, strategy.support_x, strategy.support_y, method == "maml")
        batches = zip(strategy.mb_x.split(25), strategy.mb_y.split(25), strict=True)
        sum(cross_entropy(model(x), y) for x, y in batches).backward()
        ours, theirs = (
            torch.cat([p.grad.flatten() for p in m.parameters()]) for m in (strategy.model, model)
        )
        errors.append(relative_error(ours, theirs))
        queries.append(len(strategy.mb_y))

    encoder, plugins = toy_encoder if fine_tuned else None, [hook("after_backward", compare)]
    trained(method, encoder=encoder, plugins=plugins, replay_interval=250, replay_rate=0.3)
    assert queries == ([25] * 4 if method == "maml" else [25, 75, 25, 75])
    assert max(errors) < 1e-5


@pytest.mark.parametrize("method", ["oml-er", "maml"])
def test_predictions_come_from_a_copy_adapted_on_memory(method):
    strategy, x = trained(method).strategy, make_data().test[0].x
    torch.manual_seed(1)
    strategy.prepare_to_predict()
    torch.manual_seed(1)
    expected = adapted_copy(strategy.model, *strategy.memory.sample(125), method == "maml")(x)
    assert relative_error(strategy.predict(x), expected) < 1e-5
    assert relative_error(strategy.model(x), expected) > 1e-3


def test_an_episode_spans_tasks_and_an_incomplete_one_makes_no_update():
    labels = []
    note = hook("after_inner_updates", lambda strategy: labels.append(strategy.support_y.unique().tolist()))
    assert trained("maml", make_data(train=125), plugins=[note]).outcome().optimizer_steps == 2
    assert labels == [[0, 1, 2, 3, 4], [0, 1, 2, 3, 4, 5, 6, 7, 8]]


@pytest.mark.parametrize("fine_tuned", [False, True])
@pytest.mark.parametrize("name", PLAIN_LOOPS)
def test_a_whole_run_matches_the_plain_loop(name, fine_tuned, toy_encoder):
    encoder, data = toy_encoder if fine_tuned else None, make_data(train=300, tokens=fine_tuned)
    values = {"lr": 1e-3, "replay_interval": 250, "replay_rate": 0.2}
    run = trained(name, data, encoder, **values)
    job = make_setup(built_in(name), encoder, **values)
    padded = PaddedEncoder(load_transformer(encoder), careful=True) if fine_tuned else None
    plain = PLAIN_LOOPS[name](
        Classes(job).classifier_on(padded, 16, built_in(name).hidden_layer), job.settings
    )
    start = weights(plain.model)
    for task in data.train:
        plain.train(shuffled(task, 0))
    assert run.outcome().memory_reads >= 3
    assert relative_error(weights(run.strategy.model) - start, weights(plain.model) - start) < 1e-3


@pytest.mark.parametrize(("examples", "warned"), [(100, True), (150, False)])
def test_a_task_in_which_no_episode_ends_is_reported(examples, warned):
    warnings = trained("oml-er", make_data(train=examples)).outcome().warnings
    assert ["a task got no update" in text for text in warnings] == [True] * warned
