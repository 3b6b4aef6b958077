"""The measures of what a method costs, against counts made by hand."""

import copy
import sys
import threading
from collections import deque
from dataclasses import dataclass, replace
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from avalanche.training.plugins import LwFPlugin, ReplayPlugin
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy, normalize, scaled_dot_product_attention
from torch.utils.flop_counter import FlopCounterMode

from clbench import InputError, Strategy, context
from clbench.models.encoders import flops_by_length, load_encoder
from clbench.models.flops import flops_so_far
from clbench.training.run import Run
from tests.helpers.runs import built_in, make_data, make_setup, trained
from tests.training.test_own_models import AddsItsGate
from tests.training.test_stock_plugins import with_plugins

# "example 00000" and a label.
EXAMPLE = 13 + 8
# One example through the two layers. Backward, the first layer needs no gradient for its input.
HIDDEN, HEAD = 2 * 16 * 12, 2 * 12 * 9
FORWARD, STEP = HIDDEN + HEAD, 2 * HIDDEN + 3 * HEAD


def costs(method, *names, **values):
    measures = trained(method, **values).outcome().measures
    return [measures[name] for name in names] if names[1:] else measures[names[0]]


def about(size, overhead=150):
    """Serialising adds a few bytes for each object."""
    return pytest.approx(size + overhead / 2, abs=overhead / 2)


@pytest.mark.parametrize(
    ("method", "state_bytes", "train_flops", "test_flops"),
    [
        ("naive", 0, 600 * STEP, 120 * FORWARD),
        ("replay", 600 * EXAMPLE, 600 * STEP, 120 * FORWARD),
        # Each of three test sets gets five inner steps on the head, each of two products.
        (
            "oml-er",
            600 * EXAMPLE,
            500 * (HIDDEN + 2 * HEAD) + 100 * STEP,
            375 * (HIDDEN + 2 * HEAD) + 120 * FORWARD,
        ),
        ("maml", 600 * EXAMPLE, 600 * STEP, 375 * STEP + 120 * FORWARD),
    ],
)
def test_the_built_in_methods(method, state_bytes, train_flops, test_flops):
    assert costs(method, "state_bytes", "train_flops", "test_flops") == [state_bytes, train_flops, test_flops]


def test_running_sums_and_their_products_in_place_count():
    assert costs("slda", "state_bytes", "train_flops") == [
        about(8 * (9 + 9 * 16 + 16 * 16)),
        600 * 2 * 16 * 25,
    ]


class Mean(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.members = nn.ModuleList([copy.deepcopy(model) for _ in range(5)])

    def forward(self, x):
        return sum(member(x) for member in self.members) / 5


@pytest.mark.parametrize("fine_tuned", [False, True])
def test_equal_arithmetic_costs_the_same_however_it_is_laid_out(fine_tuned, toy_encoder):
    class Inside(Strategy):
        def build_model(self, model):
            return Mean(model)

    class Apart(Inside):
        def forward(self):
            return sum(member(self.mb_x) for member in self.model.members) / 5

    one, inside, apart = (
        costs(method, "train_flops", encoder=toy_encoder if fine_tuned else None)
        for method in (Strategy, Inside, Apart)
    )
    assert inside == apart == 5 * one


def test_training_at_test_time_counts():
    class FitsAtTest(Strategy):
        def prepare_to_predict(self):
            task = make_data().train[0]
            with torch.enable_grad():
                cross_entropy(copy.deepcopy(self.model)(task.x), task.y).backward()

    assert costs(FitsAtTest, "test_flops") == 200 * STEP + 120 * FORWARD


def flops_of(work):
    before = flops_so_far()
    work()
    return flops_so_far() - before


@pytest.mark.parametrize(
    "make",
    [
        lambda: (nn.Conv1d(6, 4, 3, stride=2, groups=1), torch.randn(5, 6, 20)),
        lambda: (nn.ConvTranspose2d(3, 4, 3), torch.randn(2, 3, 5, 5)),
        lambda: (nn.TransformerEncoderLayer(8, 2, 16, dropout=0), torch.randn(7, 3, 8)),
    ],
    ids=["convolution", "transposed", "attention"],
)
def test_the_count_is_that_of_torchs_own_counter(make):
    layer, x = make()
    ours = flops_of(lambda: layer(x).sum().backward())
    # It does not know the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as theirs:
        layer(x).sum().backward()
    assert ours == theirs.get_total_flops() > 0


def test_kernels_that_are_built_on_others_count_once():
    left, right, square = torch.randn(3, 40, 7), torch.randn(3, 7, 30), torch.eye(30) * 2
    assert (
        flops_of(lambda: left @ right) == flops_of(lambda: torch.vmap(torch.mm)(left, right)) == 2 * 840 * 30
    )
    assert flops_of(lambda: scaled_dot_product_attention(*[left[None]] * 3)) == 2 * 2 * 840 * 40
    assert flops_of(lambda: torch.linalg.solve(square, right[0].T)) == 2 * 30**3 / 3 + 2 * 30**2 * 7


def test_the_packed_kernels_count_as_the_products_that_they_stand_for(toy_encoder, monkeypatch):
    from clbench.models.packed import encoder, products

    def work():
        # 64 tokens, so that no filler is added.
        load_encoder(toy_encoder, "auto")(torch.arange(5, 69).view(2, 32)).sum().backward()

    fastest = flops_of(work)
    monkeypatch.setattr(encoder, "fastest_products", lambda _: products.Products())
    assert fastest == flops_of(work) > 64 * 3 * 2 * 8 * 16 * 16


def test_the_encoders_cost_follows_the_length(toy_encoder):
    # Two layers, each of eight square matrices' worth, and of two products in attention.
    assert flops_by_length(toy_encoder, "mean") == pytest.approx(
        [2 * 4 * 16, 2 * 2 * 8 * 16 * 16, 0], abs=1e-6
    )


@pytest.mark.parametrize(
    ("name", "served", "scored"), [("ncm", 600, 120), ("er", 600 + 21 + 22 * 25, 120), ("naive-bayes", 0, 0)]
)
def test_cached_features_cost_their_encoder_each_time_they_are_handed_out(name, served, scored):
    run = Run(built_in(name), replace(make_setup(built_in(name)), feature_flops=1e9), make_data())
    run.advance()
    measures = run.outcome().measures
    assert (measures["train_flops"] // 1e9, measures["test_flops"] // 1e9) == (served, scored)


def test_a_fine_tuned_model_holds_nothing_beyond_itself(toy_encoder):
    assert costs("naive", "state_bytes", encoder=toy_encoder) == 0


def test_stored_logits_count_as_memory():
    assert costs("der++", "state_bytes", "bytes_outside_memory") == [45 * (EXAMPLE + 4 * 9), 0]


@pytest.mark.parametrize("fine_tuned", [False, True])
def test_a_copy_of_the_model_counts(fine_tuned, toy_encoder):
    run = trained(with_plugins(Strategy, LwFPlugin), encoder=toy_encoder if fine_tuned else None)
    model = run.strategy.model
    copy_bytes = sum(tensor.nbytes for tensor in [*model.parameters(), *model.buffers()])
    assert run.outcome().measures["state_bytes"] == about(copy_bytes, 8000 if fine_tuned else 600)


def test_an_array_counts_once_wherever_it_hides():
    class Hides(Strategy):
        def make_plugins(self):
            shared, kept = torch.zeros(1000), np.zeros(1100, np.int16)
            self.nested = {(): [{None: (shared, shared[10:])}, deque([np.zeros(500)])]}
            self.alias, self.row = self.model.head.weight.detach(), torch.zeros(50, 300)[0]
            self.lock, self.tokenizer = threading.Lock(), None
            return [SimpleNamespace(after_update=lambda *_, **__: kept, table=torch.eye(100).to_sparse())]

    assert costs(Hides, "state_bytes") == about(4000 + 4000 + 1200 + 2200 + 100 * (4 + 16), 300)


@dataclass
class Example:
    text: str
    label: int


KEPT = []


def keeping(pack, place=lambda method: method.kept, **body):
    def make_state(self):
        self.kept = []

    def after_stream_batch(self, x, y):
        place(self).extend(map(pack, context(self).texts(x), y.tolist()))

    return type(
        "Keeps",
        (Strategy,),
        body | {"__module__": __name__, "make_state": make_state, "after_stream_batch": after_stream_batch},
    )


@pytest.mark.parametrize(
    "place",
    [
        lambda method: method.kept,
        lambda method: method.shared,
        lambda method: KEPT,
        lambda method: vars(method.model).setdefault("kept", []),
    ],
    ids=["on the method", "on its class", "in its file", "on the model"],
)
@pytest.mark.parametrize("pack", [Example, lambda *pair: pair], ids=["dataclass", "tuple"])
def test_texts_count_however_and_wherever_they_are_kept(pack, place, monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "KEPT", [])
    total, outside = costs(keeping(pack, place, shared=[]), "state_bytes", "bytes_outside_memory")
    assert 600 * 13 < total == outside < 600 * 40


def test_features_outside_the_memory_count_as_what_they_are():
    def keeps(change):
        body = {"make_state": lambda self: setattr(self, "kept", [])}
        return type(
            "Keeps",
            (Strategy,),
            body | {"after_stream_batch": lambda self, x, y: self.kept.append(change(x))},
        )

    raw, unit = (costs(keeps(change), "state_bytes") for change in (torch.clone, normalize))
    assert raw == unit == about(600 * 16 * 4, 400)
    assert costs(with_plugins(Strategy, lambda: ReplayPlugin(mem_size=30)), "state_bytes") == about(
        30 * 72, 900
    )


def test_a_budget_that_limits_nothing_is_refused():
    with pytest.raises(
        InputError, match=r"gathers [\d,]+ bytes in self.kept; keep its examples in self.memory"
    ):
        trained(keeping(Example, memory_size="auto"))


def test_a_state_that_cannot_be_serialised_is_unknown_and_not_zero():
    class Opaque:
        def __reduce__(self):
            raise TypeError("a handle")

    outcome = trained(
        type("Method", (Strategy,), {"make_state": lambda self: setattr(self, "index", Opaque())})
    ).outcome()
    assert outcome.measures["state_bytes"] is None
    assert outcome.warnings == ["its bytes are unknown, because self.index cannot be serialised (a handle)"]


def test_an_added_module_counts_with_its_adam_state():
    assert costs(AddsItsGate, "state_bytes") == about(3 * 4 * (12 * 12 + 12), 200)


def test_a_layer_that_takes_anothers_place_costs_what_it_adds():
    def with_hidden(layer):
        return type("Method", (Strategy,), {"make_state": lambda self: setattr(self.model, "hidden", layer)})

    assert costs(with_hidden(nn.Linear(16, 12)), "state_bytes") == 0
    # 12 more weights, with Adam's two averages of each.
    assert costs(with_hidden(nn.Sequential(nn.Linear(16, 12), nn.PReLU(12))), "state_bytes") == about(3 * 48)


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


def test_a_task_whose_classes_are_all_ruled_out_scores_nothing():
    rules_out = type("Method", (Strategy,), {"predict": lambda _, x: torch.eye(9)[[5] * len(x)].log()})
    assert trained(rules_out).outcome().measures["task_aware"] == pytest.approx(25 / 3)


def test_what_is_gathered_during_a_task_counts_though_it_is_dropped_at_its_end():
    class Gathers(Strategy):
        def make_state(self):
            self.rows = []

        def after_stream_batch(self, x, y):
            self.rows.append(x)

        def after_training_exp(self):
            self.rows = []

    assert costs(Gathers, "state_bytes") == pytest.approx(200 * 16 * 4, rel=0.05)
