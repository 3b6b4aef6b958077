"""Finding an encoder's files and fingerprinting them, without importing torch."""

from dataclasses import dataclass
from pathlib import Path

from clbench.support.console import say, warn
from clbench.support.errors import InputError
from clbench.support.files import cached_json, digest, file_hash, stamp
from clbench.support.network import require_reachable

_DESCRIPTIONS = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
]
# Where a sentence-transformers model says how it pools.
_POOLING = "1_Pooling/config.json"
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
        config = try_to_load_from_cache(encoder, "config.json")
    except ValueError:
        return None
    return _fingerprinted(Path(config).parent) if isinstance(config, str) else None


def fetch_weights(encoder: str) -> Weights:
    if weights := find_weights(encoder):
        return weights
    if Path(encoder).is_dir() or encoder.startswith((".", "/", "~")):
        raise InputError(f"encoder '{encoder}' is not a folder with config.json, weights and a tokenizer")
    from huggingface_hub import constants, snapshot_download

    advice = "Check the name, or copy the model to a folder and pass --set encoder=FOLDER."
    say(f"Downloading the encoder {encoder}")
    try:
        require_reachable(f"{constants.ENDPOINT}/api/models/{encoder}")
        for pattern in _WEIGHTS:
            wanted = [*_DESCRIPTIONS, _POOLING, pattern, f"{pattern}.index.json"]
            if weights := _fingerprinted(Path(snapshot_download(encoder, allow_patterns=wanted))):
                return weights
    except Exception as error:  # The Hub client's errors share no base class.
        reason = str(error).strip().split("\n")[0]
        raise InputError(f"cannot download the encoder '{encoder}' ({reason}). {advice}") from error
    raise InputError(f"the encoder '{encoder}' has no PyTorch weights or no tokenizer. {advice}")


def pooling_file(folder: Path) -> Path | None:
    return folder / _POOLING if (folder / _POOLING).is_file() else None


def fetch_pooling_file(encoder: str, weights: Weights) -> None:
    """Asks the Hub once for each model, since another client may have left the file out of the cache."""

    def fetch() -> bool:
        from huggingface_hub import constants, hf_hub_download, list_repo_files

        require_reachable(f"{constants.ENDPOINT}/api/models/{encoder}")
        if _POOLING in list_repo_files(encoder, revision=weights.folder.name):
            hf_hub_download(encoder, _POOLING, revision=weights.folder.name)
        return True

    if Path(encoder).is_dir() or pooling_file(weights.folder):
        return
    try:
        cached_json("pooling", str(weights.folder), fetch)
    except Exception as error:  # The Hub client's errors share no base class.
        warn(
            f"cannot ask the Hub whether {encoder} prescribes a pooling ({type(error).__name__}), "
            "so none is assumed; if it does, choose it with --set pooling=..."
        )


def _fingerprinted(folder: Path) -> Weights | None:
    tensors = next((found for pattern in _WEIGHTS if (found := sorted(folder.glob(pattern)))), [])
    descriptions = [folder / name for name in _DESCRIPTIONS if (folder / name).is_file()]
    has_vocabulary = any(path.name == "tokenizer.json" or path.suffix != ".json" for path in descriptions)
    if not (tensors and has_vocabulary and (folder / "config.json").is_file()):
        return None
    # Only what every client downloads counts, so one model has one fingerprint.
    vocabulary = next(
        path for path in descriptions if path.name == "tokenizer.json" or path.suffix != ".json"
    )
    files = [folder / "config.json", vocabulary, *tensors]
    if (folder / "tokenizer_config.json").is_file():
        files.append(folder / "tokenizer_config.json")
    fingerprint = cached_json(
        "weights", [stamp(path) for path in files], lambda: digest([*map(file_hash, files)])
    )
    return Weights(folder, fingerprint)
