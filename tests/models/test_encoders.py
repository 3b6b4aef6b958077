import copy

import pytest
import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

from clbench import InputError, Task
from clbench.commands.bench.plain import PaddedEncoder
from clbench.models.chunks import GraphBudget, Limits
from clbench.models.encoders import load_encoder, load_transformer
from clbench.models.generic import GenericEncoder
from clbench.models.packed import encoder as packed
from clbench.models.packed.encoder import PackedEncoder
from clbench.models.packed.products import Products
from clbench.models.tokenizing import tokenize
from clbench.models.tokens import PADDING
from clbench.models.weights import fetch_weights
from clbench.records.settings import PROFILES
from tests.helpers.commands import PAPER
from tests.helpers.runs import LABELS, GeneratedData, make_data, make_run, relative_error, weights

TEXTS = ["", "word", "The soup was cold, but the waiter apologised.", "an over-long text " * 100, "ok"]


def folder_of(profile):
    return fetch_weights(PROFILES[profile]["encoder"]).folder


def output_and_gradient(encode, model):
    model.zero_grad()
    output = encode()
    (output * torch.randn(output.shape, generator=torch.Generator().manual_seed(0))).sum().backward()
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in model.parameters()]
    return output.detach(), torch.cat([gradient.flatten() for gradient in gradients])


@pytest.mark.parametrize("profile", ["quick", "small", "paper"])
def test_real_weights_match_hugging_face(profile):
    folder, mean_pooled = folder_of(profile), profile == "quick"
    theirs = transformers.AutoModel.from_pretrained(folder, add_pooling_layer=not mean_pooled).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(TEXTS, truncation=True, max_length=200, padding=True, return_tensors="pt")

    def their_output():
        output, mask = theirs(**inputs), inputs["attention_mask"][..., None]
        return (output.last_hidden_state * mask).sum(1) / mask.sum(1) if mean_pooled else output.pooler_output

    ours = copy.deepcopy(load_encoder(folder, "mean" if mean_pooled else "auto")).train()
    rows = torch.from_numpy(tokenize(folder, TEXTS, 200))
    output, gradient = output_and_gradient(lambda: ours(rows), ours)
    expected_output, expected_gradient = output_and_gradient(their_output, theirs)
    assert isinstance(ours, PackedEncoder)
    assert ours._blueprint.describes(ours.transformer)
    assert max(map(relative_error, output, expected_output)) < 1e-4
    assert relative_error(gradient, expected_gradient) < 1e-4
    with torch.no_grad():
        assert max(map(relative_error, ours(rows), expected_output)) < 1e-4


@pytest.mark.parametrize("pooling", ["auto", "first", "last", "mean"])
@pytest.mark.parametrize("kind", [PackedEncoder, GenericEncoder])
def test_small_chunks_and_recomputation_give_the_same_gradient(kind, pooling, toy_encoder):
    rows = make_data(tokens=True).test[0].x
    whole = PackedEncoder(load_transformer(toy_encoder), pooling)
    chunked = kind(load_transformer(toy_encoder), pooling).train()
    chunked.limits = Limits(chunk_tokens=30, graph_bytes=0)
    ours = output_and_gradient(lambda: chunked(rows), chunked)
    expected = output_and_gradient(lambda: whole(rows), whole)
    assert max(map(relative_error, ours, expected)) < 1e-5
    with torch.no_grad():
        assert relative_error(chunked(rows), expected[0]) < 1e-5


@pytest.mark.parametrize("profile", ["small", "paper"])
def test_the_fast_products_match_pytorchs_own_after_an_update(profile, monkeypatch):
    encoder = copy.deepcopy(load_encoder(folder_of(profile), "auto"))
    rows = torch.from_numpy(tokenize(folder_of(profile), TEXTS, 20))
    output_and_gradient(lambda: encoder(rows), encoder)
    # Neither a weight that oneDNN has rearranged nor a looked-up projection may outlive a step.
    with torch.no_grad():
        encoder(rows)
        torch.optim.Adam(encoder.parameters(), 1e-4).step()
        without_graph = encoder(rows)
    fast = output_and_gradient(lambda: encoder(rows), encoder)
    monkeypatch.setattr(packed, "fastest_products", lambda dtype: Products())
    own = output_and_gradient(lambda: encoder(rows), encoder)
    assert max(map(relative_error, [without_graph, *fast], [own[0], *own])) < 1e-4


def test_passes_share_one_budget_until_their_graphs_are_freed():
    weight, calls = torch.ones(3, requires_grad=True), []

    def encode(name):
        calls.append(name)
        return weight.square()

    def one_pass(name):
        return GraphBudget(Limits(10, graph_bytes=1 << 40), 1 << 36).call(10, encode, name).sum()

    loss = one_pass("kept") + one_pass("recomputed")
    loss.backward()
    one_pass("dropped")
    one_pass("after both").backward()
    assert calls == ["kept", "recomputed", "recomputed", "dropped", "after both"]
    assert weight.grad.tolist() == [6, 6, 6]


@pytest.mark.parametrize("activation", ["gelu", "gelu_new"])
def test_second_derivatives_match_hugging_face(activation, toy_encoder):
    rows, config = make_data(tokens=True).test[0].x, load_transformer(toy_encoder).config
    config.hidden_act = activation
    model = transformers.BertModel(config)

    def of_the_gradients_norm(encoder):
        with sdpa_kernel(SDPBackend.MATH):
            first = torch.autograd.grad(
                encoder(rows).sum(), model.parameters(), create_graph=True, materialize_grads=True
            )
        second = torch.autograd.grad(
            sum(part.square().sum() for part in first), model.parameters(), materialize_grads=True
        )
        return torch.cat([part.flatten() for part in second])

    assert (
        relative_error(*map(of_the_gradients_norm, (PackedEncoder(model, "auto"), PaddedEncoder(model))))
        < 1e-4
    )


@pytest.mark.parametrize("has_graph", [False, True])
@pytest.mark.parametrize("kind", [PackedEncoder, GenericEncoder])
def test_a_dropped_token_leaves_the_others_in_place(kind, has_graph, toy_encoder):
    rows = make_data(tokens=True).test[0].x
    rows[:, 3] = PADDING
    model = load_transformer(toy_encoder)
    with torch.set_grad_enabled(has_graph):
        assert relative_error(kind(model, "auto")(rows), PaddedEncoder(model)(rows)) < 1e-5


@pytest.mark.parametrize("has_graph", [False, True])
@pytest.mark.parametrize("name", ["embeddings", "embeddings.LayerNorm", "encoder.layer.0.intermediate"])
def test_a_hook_inside_the_encoder_has_its_effect(name, has_graph, toy_encoder):
    rows, model = make_data(tokens=True).test[0].x, load_transformer(toy_encoder)
    ours = PackedEncoder(model, "auto")
    unhooked = ours(rows)
    model.get_submodule(name).register_forward_hook(lambda module, inputs, output: output / 2)
    with torch.set_grad_enabled(has_graph):
        assert relative_error(ours(rows), PaddedEncoder(model)(rows)) < 1e-5
        assert relative_error(ours(rows), unhooked) > 0.01


def test_another_architecture_runs_through_its_own_forward_pass(tmp_path):
    config = transformers.DistilBertConfig(vocab_size=80, dim=16, n_layers=2, n_heads=2, hidden_dim=32)
    theirs = transformers.DistilBertModel(config).eval()
    theirs.save_pretrained(tmp_path)
    ours, rows = load_encoder(tmp_path, "auto").train(), make_data(tokens=True).test[0].x
    expected = torch.cat([theirs(row[row >= 0][None].long()).last_hidden_state[:, 0] for row in rows])
    assert type(ours) is GenericEncoder
    assert relative_error(ours(rows), expected) < 1e-5


@pytest.mark.parametrize("method", PAPER)
def test_each_method_trains_the_real_albert(method):
    folder = folder_of("paper")

    def task(name):
        labels = [*LABELS[name]]
        texts = [f"{name} {label}" for label in labels]
        return Task(name, torch.from_numpy(tokenize(folder, texts, 8)), torch.tensor(labels))

    data = GeneratedData([task("yelp"), task("agnews")], [task("agnews")], [])
    small = {"batch_size": 3, "support_batches": 1, "replay_interval": 9, "lr": 3e-5, "inner_lr": 3e-3}
    run = make_run(method, data, folder, order=["yelp", "agnews"], **small)
    before = weights(run.strategy.model.encoder)
    run.advance()
    moved = (weights(run.strategy.model.encoder) - before).abs()
    assert run.outcome().optimizer_steps >= 1
    assert 0 < moved.max() < 1e-3
    assert (moved > 0).sum() > 5_000_000


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="is not a folder with config"):
        fetch_weights(str(tmp_path))
