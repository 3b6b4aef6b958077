"""An encoder's folder is read whole, or refused by cause."""

import json
import shutil
import string
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import save_file

from clbench import InputError
from clbench.models import tokenizing
from clbench.models.encoders import load_encoder, load_transformer
from clbench.models.sentence_models import tokens_read
from clbench.models.weights import PINNED, fetch_weights
from clbench.records.settings import PROFILES
from tests.helpers.commands import write

WORDS = ["the", "soup", "was", "cold", *(a + b for a in string.ascii_lowercase for b in "a")]
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


@pytest.fixture
def folder(toy_encoder):
    return shutil.copytree(toy_encoder, Path("copy").absolute())


def edit(path, **changes):
    write(path, json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


def with_modules(folder, *kinds):
    modules = [{"path": f"{n}_{kind}" * (n > 0), "type": f"x.models.{kind}"} for n, kind in enumerate(kinds)]
    write(folder / "modules.json", json.dumps(modules))
    edit(folder / "1_Pooling/config.json", pooling_mode_mean_tokens=True)


@pytest.mark.parametrize(
    "name",
    [
        "vocab.txt",
        "added_tokens.json",
        "special_tokens_map.json",
        "1_Pooling/config.json",
        "2_Dense/model.safetensors",
    ],
)
def test_the_fingerprint_covers_all_that_loading_reads(name, folder):
    fingerprints = {fetch_weights(str(folder)).fingerprint}
    for content in ("{}", '{"a": 1}'):
        write(folder / name, content)
        fingerprints.add(fetch_weights(str(folder)).fingerprint)
    write(folder / "README.md", "notes")
    assert len(fingerprints) == 3
    assert fetch_weights(str(folder)).fingerprint in fingerprints


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("adapter_config.json", {"peft_type": "LORA"}, "also holds an adapter"),
        ("config.json", {"auto_map": {"AutoModel": "own.Model"}}, "needs code of its own"),
        (
            "tokenizer_config.json",
            {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}},
            "needs code of its own",
        ),
        ("config.json", {"model_type": "unheard-of"}, "cannot be loaded: .*unheard-of"),
    ],
)
def test_a_folder_that_holds_more_than_a_known_model_is_refused(name, values, cause, folder):
    edit(folder / name, **values)
    with pytest.raises(InputError, match=cause):
        load_transformer(fetch_weights(str(folder)).folder)


@pytest.mark.parametrize(
    ("words", "lower_cases", "rows", "cause"),
    [
        ([*WORDS, *map(str.title, WORDS)], True, 65, "cased vocabulary, but its tokenizer lower-cases"),
        (["US", "IT", "WHO"], True, 8, "cased vocabulary"),
        (WORDS, False, 35, "lower-case vocabulary, but its tokenizer keeps capitals"),
        (WORDS, True, 30, "35 tokens and its weights have 30"),
        (WORDS, True, 77, "35 tokens and its weights have 77"),
        ([*WORDS, *map(str.title, WORDS)], False, 65, None),
        (WORDS, True, 36, None),
    ],
)
def test_a_tokenizer_must_suit_its_weights(words, lower_cases, rows, cause, folder):
    vocabulary = {word: index for index, word in enumerate(SPECIAL + words)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=lower_cases).save_pretrained(folder)
    edit(folder / "config.json", vocab_size=rows)
    if cause:
        with pytest.raises(InputError, match=cause):
            tokenizing.checked_behaviour(folder)
    else:
        assert tokenizing.checked_behaviour(folder)


def test_a_sentence_model_has_its_dense_layers_and_its_length_limit(folder, toy_encoder):
    with_modules(folder, "Transformer", "Pooling", "Normalize", "Dense", "Normalize")
    edit(
        folder / "3_Dense/config.json",
        in_features=16,
        out_features=5,
        activation_function="torch.nn.modules.activation.Tanh",
    )
    weight, bias = torch.randn(5, 16), torch.randn(5)
    save_file({"linear.weight": weight, "linear.bias": bias}, folder / "3_Dense/model.safetensors")
    edit(folder / "sentence_bert_config.json", max_seq_length=6)
    assert [tokens_read(folder, 200), tokens_read(folder, 4), tokens_read(toy_encoder, 200)] == [6, 4, 200]
    rows = torch.randint(5, 70, (3, 6))
    pooled = load_transformer(toy_encoder)(rows).last_hidden_state.mean(1)
    expected = (torch.nn.functional.normalize(pooled) @ weight.T + bias).tanh()
    torch.testing.assert_close(load_encoder(folder, "mean")(rows), expected)
    assert load_encoder(folder, "mean").width == 5


def test_a_module_that_would_be_left_out_is_refused(folder):
    with_modules(folder, "Transformer", "CNN", "Pooling")
    with pytest.raises(InputError, match="has the modules Transformer, CNN, Pooling"):
        load_encoder(folder, "mean")


@pytest.mark.parametrize("profile", PROFILES)
def test_a_profiles_encoder_is_pinned(profile):
    name = PROFILES[profile]["encoder"]
    assert fetch_weights(name).folder.name == PINNED[name]


@pytest.mark.parametrize("filling", ["some words ", "x" * 150 + " ", " " * 900 + "a", "你好"])
def test_a_long_text_gives_the_tokens_of_the_whole_from_a_part(filling, toy_encoder):
    text, tokenizer = filling * (1_000_000 // len(filling)), tokenizing.load_tokenizer(toy_encoder)
    whole = tokenizer(text, truncation=True, max_length=20)["input_ids"]
    assert tokenizing.tokenize(toy_encoder, [text], 20)[0].tolist() == whole
    assert len(tokenizing._enough_of(text, 20, tokenizer)) < (300_000 if " " * 900 in filling else 60_000)
