"""What `pooling=auto` stands for, and how long a text an encoder reads. It needs no torch."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from clbench.models.sentence_models import sentence_model
from clbench.models.weights import Weights, read_description
from clbench.records.settings import Settings
from clbench.support.errors import InputError
from clbench.support.files import cached_json, read_json

_MODES = {
    **dict.fromkeys(["cls", "cls_token"], "first"),
    **dict.fromkeys(["mean", "mean_tokens"], "mean"),
    "lasttoken": "last",
}


class Traits(NamedTuple):
    # Whether a token sees only those before it.
    is_decoder: bool
    # None where positions are relative.
    most_tokens: int | None


# Runs `encoders.examine` in another process.
Examiner = Callable[[Path], Traits]


def traits_of(weights: Weights, examine: Examiner) -> Traits:
    config = read_json(weights.folder / "config.json")
    if config.get("model_type") in ("bert", "albert"):
        return Traits(config.get("is_decoder", False), config.get("max_position_embeddings", 512))
    return Traits(*cached_json("traits", weights.fingerprint, lambda: examine(weights.folder)))


def resolve_pooling(settings: Settings, weights: Weights, examine: Examiner) -> str:
    """To an encoder, a remaining "auto" is its pooler or, if it has none, its first token."""
    if settings.pooling == "first" and traits_of(weights, examine).is_decoder:
        raise InputError(
            f"{settings.encoder} is a decoder, whose first token sees no text; use --set pooling=last or mean"
        )
    if settings.pooling != "auto":
        return settings.pooling
    if prescribed := _prescribed(settings.encoder, weights.folder):
        return prescribed
    # The encoder of an encoder-decoder has no token that stands for the text.
    if settings.frozen or read_json(weights.folder / "config.json").get("is_encoder_decoder"):
        return "mean"
    return "last" if traits_of(weights, examine).is_decoder else "auto"


def _prescribed(encoder: str, folder: Path) -> str | None:
    """By a sentence-transformers model's own configuration."""
    if not (path := sentence_model(folder).pooling):
        return None
    config = read_description(path / "config.json")
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if "_mode_" in key and on]
    mode = config.get("pooling_mode") or "+".join(flags)
    if str(mode) not in _MODES:
        raise InputError(
            f"{encoder} prescribes the pooling {mode}, which clbench lacks; try --set pooling=mean"
        )
    return _MODES[mode]
