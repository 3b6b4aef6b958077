"""Finding an encoder's files and fingerprinting them, without importing torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clbench.support.console import say, warn
from clbench.support.errors import InputError
from clbench.support.files import cached_json, digest, file_hash, read_json, stamp
from clbench.support.network import require_reachable

# The profiles' encoders, so that an edit on the Hub changes no result.
PINNED = {
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "google/bert_uncased_L-2_H-128_A-2": "30b0a37ccaaa32f332884b96992754e246e48c5f",
    "albert/albert-base-v2": "8e2f239c5f8a2c0f253781ca60135db913e5c80c",
    "google-t5/t5-small": "df1b051c49625cf57a3d0d8d3863ed4d13564fe4",
}
_VOCABULARIES = ["tokenizer.json", "vocab.txt", "merges.txt", "*.model", "bpe.codes"]
_DESCRIPTIONS = [
    *_VOCABULARIES,
    *("config.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "vocab.json"),
    # Of a sentence-transformers model.
    *("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"),
    *("[0-9]_*/config.json", "[0-9]_*/*.safetensors", "[0-9]_*/*.bin"),
]
_WEIGHTS = ["model*.safetensors", "pytorch_model*.bin"]


@dataclass(frozen=True)
class Weights:
    folder: Path
    fingerprint: str


def public_name(encoder: str) -> str:
    """The name that records hold: never a local path."""
    return Path(encoder).resolve().name if Path(encoder).is_dir() else encoder


def find_weights(encoder: str) -> Weights | None:
    """The encoder, if it is a local folder or has been downloaded."""
    if Path(encoder).is_dir():
        return _fingerprinted(Path(encoder).resolve())
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(encoder, "config.json", revision=PINNED.get(encoder))
    except ValueError:
        return None
    return _fingerprinted(Path(config).parent, encoder in PINNED) if isinstance(config, str) else None


def fetch_weights(encoder: str) -> Weights:
    if not (weights := find_weights(encoder)):
        weights = _download(encoder)
    elif not Path(encoder).is_dir():
        _complete(encoder, weights.folder)
        weights = find_weights(encoder) or weights
    _refuse_more_than_weights(encoder, weights.folder)
    return weights


def _download(encoder: str) -> Weights:
    if Path(encoder).is_dir() or encoder.startswith((".", "/", "~")):
        raise InputError(f"encoder '{encoder}' is not a folder with config.json, weights and a tokenizer")
    advice = "Check the name, or copy the model to a folder and pass --set encoder=FOLDER."
    say(f"Downloading the encoder {encoder}")
    try:
        for pattern in _WEIGHTS:
            folder = _snapshot(encoder, PINNED.get(encoder), pattern, f"{pattern}.index.json")
            if weights := _fingerprinted(folder, encoder in PINNED):
                cached_json("snapshots", str(folder), lambda: True)
                return weights
    except Exception as error:  # The Hub client's errors share no base class.
        reason = str(error).strip().split("\n")[0]
        raise InputError(f"cannot download the encoder '{encoder}' ({reason}). {advice}") from error
    raise InputError(f"the encoder '{encoder}' has no PyTorch weights or no tokenizer. {advice}")


def _complete(encoder: str, folder: Path) -> None:
    """Asks the Hub once for each model, since another client may have left files out of the cache."""
    if encoder in PINNED and (not encoder.startswith("sentence-") or (folder / "modules.json").is_file()):
        return
    try:
        cached_json("snapshots", str(folder), lambda: bool(_snapshot(encoder, folder.name)))
    except Exception as error:  # The Hub client's errors share no base class.
        warn(
            f"cannot ask the Hub whether {encoder} has more files than are here ({type(error).__name__}), "
            "such as those that say how it pools"
        )


def _snapshot(encoder: str, revision: str | None, *weights: str) -> Path:
    from huggingface_hub import constants, snapshot_download

    require_reachable(f"{constants.ENDPOINT}/api/models/{encoder}")
    return Path(snapshot_download(encoder, revision=revision, allow_patterns=[*_DESCRIPTIONS, *weights]))


def _refuse_more_than_weights(encoder: str, folder: Path) -> None:
    if (folder / "adapter_config.json").exists():
        raise InputError(
            f"{encoder} also holds an adapter, which would be loaded on top and would freeze the encoder. "
            "Merge it with peft's merge_and_unload() and save the result, or move the adapter's files away."
        )
    for name in ("config.json", "tokenizer_config.json"):
        if read_description(folder / name).get("auto_map"):
            raise InputError(
                f"{encoder} needs code of its own, which clbench does not run. If transformers has this very "
                f"architecture, remove `auto_map` from a copy's {name}; otherwise choose another encoder."
            )


def read_description(path: Path) -> Any:
    """One of a model's JSON files, or an empty one."""
    try:
        return read_json(path) if path.is_file() else {}
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def _fingerprinted(folder: Path, is_pinned: bool = False) -> Weights | None:
    def matching(*patterns: str) -> list[Path]:
        return [path for pattern in patterns for path in sorted(folder.glob(pattern)) if path.is_file()]

    tensors = next(filter(None, map(matching, _WEIGHTS)), [])
    if not (tensors and (vocabularies := matching(*_VOCABULARIES)) and matching("config.json")):
        return None
    files = [folder / "config.json", vocabularies[0], *tensors, *matching("tokenizer_config.json")]
    names = []
    # Other clients download only some of the rest, and a pinned revision settles it anyway.
    if not is_pinned:
        indexes = matching("*.index.json")
        named = [name for index in indexes for name in read_description(index).get("weight_map", {}).values()]
        named.append(read_description(folder / "config.json").get("transformers_weights") or "config.json")
        more = sorted({*matching(*_DESCRIPTIONS, *set(named), "adapter_*"), *indexes} - set(files))
        files, names = files + more, [path.relative_to(folder).as_posix() for path in more]
    stamps = [stamp(path) for path in files]
    return Weights(
        folder, cached_json("weights", stamps + names, lambda: digest([*map(file_hash, files), *names]))
    )
