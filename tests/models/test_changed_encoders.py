"""Whatever a method does to its encoder must reach the output."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model, inject_adapter_in_model
from torch import nn

from clbench.commands.bench.plain import PaddedEncoder
from clbench.models.chunks import Limits
from clbench.models.encoders import examine, load_encoder, load_transformer
from clbench.models.generic import GenericEncoder
from clbench.models.packed.encoder import PackedEncoder
from clbench.models.pooling import resolve_pooling, traits_of
from clbench.models.weights import Weights
from clbench.records.settings import make_settings
from clbench.support.errors import InputError
from tests.helpers.commands import write
from tests.helpers.runs import make_data, relative_error

FEED_FORWARD = "encoder.layer.0.intermediate"


def with_lora(encoder, wrapped=False, dropout=0.0, **options):
    options = {"target_modules": ["query", "value"], "init_lora_weights": False} | options
    config = LoraConfig(r=2, lora_dropout=dropout, **options)
    if wrapped:
        encoder.transformer = get_peft_model(encoder.transformer, config)
    else:
        inject_adapter_in_model(config, encoder.transformer)


def setting(path, name, value):
    return lambda encoder, _: setattr(encoder.transformer.get_submodule(path), name, value)


def patch_class(encoder, monkeypatch):
    kind = type(encoder.transformer.get_submodule(FEED_FORWARD))
    monkeypatch.setattr(kind, "forward", lambda self, x: self.dense(x))


CHANGES = {
    "LoRA": lambda encoder, _: with_lora(encoder),
    "another activation": setting(FEED_FORWARD, "intermediate_act_fn", nn.Tanh()),
    "a forward of its own": setting("pooler", "forward", lambda tokens: tokens[:, 1]),
    "another epsilon": setting("encoder.layer.1.output.LayerNorm", "eps", 1.0),
    "another weight": setting("embeddings.LayerNorm", "weight", nn.Parameter(torch.full((16,), 2.0))),
    "a layer less": lambda encoder, _: encoder.transformer.encoder.layer.pop(1),
    "a patched class": patch_class,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_encoder_gives_what_its_own_forward_pass_gives(change, toy_encoder, monkeypatch):
    rows, encoder = make_data(tokens=True).test[0].x, PackedEncoder(load_transformer(toy_encoder), "auto")
    before = encoder(rows)
    CHANGES[change](encoder, monkeypatch)
    assert relative_error(encoder(rows), PaddedEncoder(encoder.transformer)(rows)) < 1e-5
    assert relative_error(encoder(rows), before) > 1e-3


def query_of(encoder):
    return next(module for name, module in encoder.named_modules() if name.endswith("0.attention.self.query"))


def add_an_adapter(encoder):
    config = LoraConfig(r=3, lora_alpha=1, target_modules=["query", "key"], init_lora_weights=False)
    encoder.transformer.add_adapter("more", config)
    encoder.transformer.base_model.set_adapter(["default", "more"])


def hook_an_adapter(encoder):
    query_of(encoder).lora_A["default"].register_forward_hook(lambda _, given, output: output.relu())


# The options, what happens afterwards, and whether the fast path may serve it.
ADAPTERS = {
    "injected": ({"wrapped": False}, None, True),
    "wrapped": ({}, None, True),
    "for features": ({"task_type": "FEATURE_EXTRACTION"}, None, True),
    "on every layer": ({"target_modules": "all-linear", "use_rslora": True}, None, True),
    "two at once": ({}, add_an_adapter, True),
    "one of two": ({}, lambda one: (add_an_adapter(one), one.transformer.set_adapter("more")), True),
    "DoRA": ({"use_dora": True}, None, False),
    "with a bias": ({"lora_bias": True}, None, False),
    "on the embeddings": ({"target_modules": ["word_embeddings"]}, None, False),
    "merged": ({}, lambda one: query_of(one).merge(), False),
    "disabled": ({}, lambda one: query_of(one).enable_adapters(False), False),
    "hooked": ({}, hook_an_adapter, False),
    "a hooked wrapper": ({}, lambda one: one.transformer.register_forward_hook(lambda *_: None), False),
}


@pytest.mark.parametrize("name", ADAPTERS)
def test_the_fast_path_serves_plain_lora_alone_and_gives_pefts_gradients(name, toy_encoder, monkeypatch):
    (options, afterwards, is_fast), slow_passes = ADAPTERS[name], []
    rows, encoder = make_data(tokens=True).test[0].x, PackedEncoder(load_transformer(toy_encoder), "auto")
    with_lora(encoder, **{"wrapped": True} | options)
    if afterwards:
        afterwards(encoder)
    # In float32, random adapters on every layer round even PEFT's own gradient by more than 1e-4.
    encoder.double()
    slow = GenericEncoder._pooled
    monkeypatch.setattr(GenericEncoder, "_pooled", lambda *given: slow_passes.append(1) or slow(*given))
    trained = [weight for weight in encoder.parameters() if weight.requires_grad]
    ours, theirs = encoder(rows), PaddedEncoder(encoder.transformer)(rows)
    gradients = [
        torch.cat(
            [part.flatten() for part in torch.autograd.grad(one.sum(), trained, materialize_grads=True)]
        )
        for one in (ours, theirs)
    ]
    with torch.no_grad():
        assert relative_error(encoder(rows), theirs) < 1e-10
    assert relative_error(ours, theirs) < 1e-10
    assert relative_error(*gradients) < 1e-10
    assert is_fast == (not slow_passes)


def test_a_hook_sees_the_whole_batch_in_its_order(toy_encoder):
    rows, encoder = make_data(tokens=True).test[0].x, PackedEncoder(load_transformer(toy_encoder), "auto")
    encoder.limits, seen = Limits(30, 0), []
    encoder.transformer.embeddings.word_embeddings.register_forward_pre_hook(
        lambda _, given: seen.append(given[0])
    )
    encoder(rows).sum().backward()
    assert [ids.tolist() for ids in seen] == [rows.clamp(min=0).tolist()]


def test_dropout_in_an_adapter_is_never_drawn_again_for_the_gradient(toy_encoder):
    rows, encoder = make_data(tokens=True).test[0].x, PackedEncoder(load_transformer(toy_encoder), "auto")
    with_lora(encoder, dropout=0.5)
    gradients = []
    for graph_bytes in (0, 1 << 30):
        encoder.train().limits = Limits(100, graph_bytes)
        torch.manual_seed(0)
        trained = [weight for weight in encoder.parameters() if weight.requires_grad]
        gradients.append(
            torch.cat([part.flatten() for part in torch.autograd.grad(encoder(rows).sum(), trained)])
        )
    assert torch.equal(*gradients)


SMALL = {"vocab_size": 80, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
MODELS = {
    "gpt2": lambda: transformers.GPT2Model(transformers.GPT2Config(**SMALL, n_positions=40)),
    "roberta": lambda: transformers.RobertaModel(
        transformers.RobertaConfig(**SMALL, intermediate_size=16, max_position_embeddings=42)
    ),
    "t5": lambda: transformers.T5Model(
        transformers.T5Config(vocab_size=80, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
    ),
}


def settings_of(folder, **values):
    return make_settings({"encoder": folder.name, "frozen": False, "lr": 1, "inner_lr": 1} | values)


@pytest.mark.parametrize(
    ("name", "pooling", "most"), [("gpt2", "last", 40), ("roberta", "auto", 40), ("t5", "mean", None)]
)
def test_each_kind_of_model_is_pooled_where_it_has_seen_the_text(name, pooling, most, tmp_path):
    theirs = MODELS[name]().eval()
    theirs.save_pretrained(tmp_path)
    found, rows = Weights(tmp_path, f"test-{name}"), make_data(tokens=True).test[0].x
    assert traits_of(found, examine) == (name == "gpt2", most)
    assert resolve_pooling(settings_of(tmp_path), found, examine) == pooling
    assert resolve_pooling(settings_of(tmp_path, frozen=True), found, examine) == "mean"
    outputs = [(theirs.encoder if name == "t5" else theirs)(row[row >= 0][None].long()) for row in rows]
    pooled = {
        "last": lambda output: output.last_hidden_state[:, -1],
        "mean": lambda output: output.last_hidden_state.mean(1),
        "auto": lambda output: output.pooler_output,
    }[pooling]
    encoder = load_encoder(tmp_path, pooling)
    assert relative_error(encoder(rows), torch.cat([*map(pooled, outputs)])) < 1e-5
    assert encoder(torch.full((1, most or 600), 7)).isfinite().all()
    if name == "gpt2":
        with pytest.raises(InputError, match="first token sees no text"):
            resolve_pooling(settings_of(tmp_path, pooling="first"), found, examine)
        with pytest.raises(InputError, match="no pretrained pooler"):
            load_encoder(tmp_path, "pooler")


@pytest.mark.parametrize(
    ("config", "pooling"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, "first"),
        ({"pooling_mode": "lasttoken"}, "last"),
    ],
)
def test_a_sentence_transformers_model_is_pooled_as_it_prescribes(config, pooling, toy_encoder):
    folder = Path(shutil.copytree(toy_encoder, "model"))
    write(folder / "1_Pooling/config.json", json.dumps(config))
    for frozen in (True, False):
        assert resolve_pooling(settings_of(folder, frozen=frozen), Weights(folder, ""), examine) == pooling
    assert resolve_pooling(settings_of(folder), Weights(toy_encoder, ""), examine) == "auto"
