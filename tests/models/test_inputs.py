from pathlib import Path

import numpy as np
import transformers

from clbench.data.streams import TaskExamples
from clbench.models import tokenizing
from clbench.models.inputs import InputFormat, SplitInputs, build_blocks, is_built
from clbench.models.weights import fetch_weights
from clbench.records.settings import PROFILES
from clbench.support.files import cache_file, cached_json
from clbench.training.data import load_data


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_a_block_with_one_wrong_bit_is_named_and_not_used(toy_encoder, capsys):
    path = Path("block.npz")
    build_blocks(
        InputFormat(fetch_weights(str(toy_encoder)), "", 20, frozen=True), [(path, ["a text"] * 50)], "cpu"
    )
    assert is_built(path)
    flip_a_bit(path)
    assert not is_built(path)
    assert "block.npz is damaged" in capsys.readouterr().err


def test_so_is_any_other_cached_value():
    cached_json("test", "key", lambda: list(range(500)))
    flip_a_bit(cache_file("test", "key"))
    assert cached_json("test", "key", lambda: ["built again"]) == ["built again"]


def test_more_classes_than_16_bits_hold():
    np.savez("block.npz", rows=np.zeros((2, 4), np.float32))
    split = SplitInputs.of([Path("block.npz")], np.arange(2), np.array([5, 40_000]), Path())
    task = TaskExamples("task", (), np.arange(2).tobytes(), b"")
    assert load_data((split,), (task,)).train[0].y.tolist() == [5, 40_000]


def test_the_same_files_are_tokenised_again_when_the_library_treats_them_otherwise(toy_encoder, monkeypatch):
    def paths(**options):
        tokenizer = transformers.AutoTokenizer.from_pretrained(toy_encoder, **options)
        monkeypatch.setattr(tokenizing, "load_tokenizer", lambda folder: tokenizer)
        form = InputFormat(
            fetch_weights(str(toy_encoder)), tokenizing.checked_behaviour(toy_encoder), 20, frozen=False
        )
        return form.paths(["The Soup was Cold"])

    assert paths() == paths() != paths(do_lower_case=False)


def test_bert_tiny_lower_cases():
    folder = fetch_weights(PROFILES["small"]["encoder"]).folder
    assert tokenizing.unknown_share(folder, ["The Soup was Cold"], 200) == 0
    assert tokenizing.unknown_share(folder, ["soup 🙂"], 200) == 0.5
