"""The measures of what a method costs, against counts made by hand."""

from collections import deque
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from avalanche.training.plugins import LwFPlugin, ReplayPlugin
from torch import nn

import clbench
from clbench import MetaStrategy, Strategy
from clbench.models.traffic import Traffic
from tests.helpers.runs import make_data, trained, weights
from tests.training.test_own_models import Gated
from tests.training.test_stock_plugins import with_plugins

# "example 00000" and a label.
EXAMPLE = 13 + 8


@pytest.mark.parametrize(
    ("method", "state_bytes", "forward", "backward"),
    [
        ("naive", 0, 600, 600),
        ("replay", 600 * EXAMPLE, 600, 600),
        ("slda", 8 * (9 + 9 * 16 + 16 * 16), 600, 0),
        # Four episodes of five support batches and a query. MAML takes a gradient on all of them.
        ("oml-er", 600 * EXAMPLE, 600, 100),
        ("maml", 600 * EXAMPLE, 600, 600),
    ],
)
def test_the_built_in_methods(method, state_bytes, forward, backward):
    measures = trained(method).outcome().measures
    assert [measures[name] for name in ("state_bytes", "rows_forward", "rows_backward")] == [
        state_bytes,
        forward,
        backward,
    ]


def test_a_fine_tuned_model_holds_nothing_beyond_itself(toy_encoder):
    assert trained("naive", encoder=toy_encoder).outcome().measures["state_bytes"] == 0


def test_stored_logits_count():
    assert trained("der++").outcome().measures["state_bytes"] == 45 * (EXAMPLE + 4 * 9)


@pytest.mark.parametrize("fine_tuned", [False, True])
def test_a_copy_of_the_model_counts(fine_tuned, toy_encoder):
    run = trained(with_plugins(Strategy, LwFPlugin), encoder=toy_encoder if fine_tuned else None)
    measures, model = run.outcome().measures, run.strategy.model
    assert (measures["rows_forward"], measures["rows_backward"]) == (600 + 400, 600)
    copy_bytes = sum(tensor.nbytes for tensor in [*model.parameters(), *model.buffers()])
    assert 0 <= measures["state_bytes"] - copy_bytes < (3000 if fine_tuned else 200)


def test_state_counts_once_wherever_it_hides():
    class Hides(Strategy):
        def make_plugins(self):
            shared = torch.zeros(100)
            self.nested = {(): [{None: (shared, shared[10:], shared.numpy())}, deque([np.zeros(50)])]}
            self.model.head.weight.extra = torch.zeros(7, dtype=torch.int8)
            self.alias, self.counts = self.model.head.weight.detach(), {"é": 3}
            kept = np.zeros(11, np.int16)
            return [SimpleNamespace(after_update=lambda *_, **__: kept, table=torch.eye(3).to_sparse())]

    assert trained(Hides).outcome().measures["state_bytes"] == 400 + 400 + 7 + (2 + 8) + 22 + 3 * (4 + 16)


def test_a_plugins_examples_count_as_their_text():
    measures = trained(with_plugins(Strategy, lambda: ReplayPlugin(mem_size=30))).outcome().measures
    assert 0 <= measures["state_bytes"] - 30 * EXAMPLE < 500


def test_an_added_module_counts_with_its_adam_state():
    assert trained(Gated).outcome().measures["state_bytes"] == 3 * 4 * (12 * 12 + 12) + 2 * 4


def test_task_aware_accuracy_lets_only_the_tasks_classes_compete():
    data = make_data(train=1000, test=600)
    run = trained("naive", data, order=["yelp", "amazon", "agnews"])
    shares = []
    for task in data.test:
        first = int(task.y.min())
        scores = run.strategy.model(task.x)[:, first : int(task.y.max()) + 1]
        shares.append(float((scores.argmax(1) + first == task.y).double().mean()))
    assert run.outcome().measures["task_aware"] == pytest.approx(100 * fmean(shares))
    assert run.outcome().measures["task_aware"] > run.outcome().average + 10


@pytest.mark.parametrize("method", ["er", "maml-cl-all"])
def test_measuring_changes_no_score(method, monkeypatch):
    measured = trained(method)
    monkeypatch.setattr("clbench.training.run.MEASURES", [])
    monkeypatch.setattr(Traffic, "watch", lambda *_: None)
    monkeypatch.setattr(nn.Module, "__call__", nn.Module._wrapped_call_impl)
    plain = trained(method)
    assert (plain.outcome().measures, plain.outcome().accuracy) == ({}, measured.outcome().accuracy)
    assert torch.equal(weights(plain.strategy.model), weights(measured.strategy.model))


class OwnPooling(nn.Module):
    def __init__(self, transformer):
        super().__init__()
        self.transformer = transformer

    def forward(self, x):
        return self.transformer(input_ids=x.clamp(min=0)).last_hidden_state[:, 1, :9]


def with_layers(**layers):
    def build(model):
        for name, layer in layers.items():
            setattr(model, name, layer)
        return model

    return build


@pytest.mark.parametrize(
    ("template", "build", "costs"),
    [
        (Strategy, with_layers(hidden=nn.Linear(16, 12)), [0, 600, 600]),
        (Strategy, with_layers(hidden=None, head=nn.Linear(16, 9)), [0, 600, 600]),
        (Strategy, lambda model: nn.Sequential(nn.Linear(16, 9)), [0, 600, 600]),
        # 12 more weights, with Adam's two averages of each.
        (Strategy, with_layers(hidden=nn.Sequential(nn.Linear(16, 12), nn.PReLU(12))), [3 * 48, 600, 600]),
        (MetaStrategy, with_layers(head=nn.Sequential(nn.Linear(12, 9))), [0, 600, 100]),
        (Strategy, lambda model: OwnPooling(model.encoder.transformer), [0, 600, 600]),
    ],
    ids=["another layer", "a probe", "another model", "a larger model", "another head", "own pooling"],
)
def test_the_costs_follow_a_changed_model(template, build, costs, toy_encoder, request):
    class Changed(template):
        @clbench.hook
        def build_model(self, model):
            return build(model)

    encoder = toy_encoder if "pooling" in request.node.name else None
    measures = trained(Changed, encoder=encoder).outcome().measures
    assert [measures[name] for name in ("state_bytes", "rows_forward", "rows_backward")] == costs


def test_passes_that_cannot_be_seen_are_unknown_and_not_zero():
    class Bare(Strategy):
        def make_state(self):
            self.weight = nn.Parameter(torch.zeros(16, 9))

        def forward(self):
            return self.predict(self.mb_x)

        def predict(self, x):
            return x @ self.weight

    measures = trained(Bare).outcome().measures
    assert (measures["rows_forward"], measures["rows_backward"]) == (None, None)


def test_a_task_whose_classes_are_all_ruled_out_scores_nothing():
    rules_out = type("Method", (Strategy,), {"predict": lambda _, x: torch.eye(9)[[5] * len(x)].log()})
    assert trained(rules_out).outcome().measures["task_aware"] == pytest.approx(25 / 3)
