"""What a sentence-transformers model does around its transformer, as its own files say. It needs no torch."""

from pathlib import Path
from typing import NamedTuple

from clbench.models.weights import read_description
from clbench.support.errors import InputError


class SentenceModel(NamedTuple):
    # The folder of its pooling module.
    pooling: Path | None
    # The modules after that: a Dense layer's folder, or None for a normalisation.
    layers: list[Path | None]
    most_tokens: int | None
    lower_cases: bool
    prompt: str


def sentence_model(folder: Path) -> SentenceModel:
    """For any other model, one that does nothing."""
    modules = [
        (one["type"].rpartition(".")[2], folder / one["path"])
        for one in read_description(folder / "modules.json")
    ]
    kinds = [kind for kind, _ in modules]
    if modules and (kinds[:2] != ["Transformer", "Pooling"] or set(kinds[2:]) - {"Dense", "Normalize"}):
        raise InputError(
            f"the encoder has the modules {', '.join(kinds)}. clbench applies a Transformer, a Pooling, "
            "and then Dense and Normalize modules alone."
        )
    pooling = modules[1][1] if modules else folder / "1_Pooling"
    layers = [path if kind == "Dense" else None for kind, path in modules[2:]]
    # Features get a normalisation of ours.
    while layers and layers[-1] is None:
        layers.pop()
    options = read_description(folder / "sentence_bert_config.json")
    tokenizer = read_description(folder / "tokenizer_config.json") if modules else {}
    prompts = read_description(folder / "config_sentence_transformers.json")
    prompt = (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name")) or ""
    if prompt and not read_description(pooling / "config.json").get("include_prompt", True):
        raise InputError("the encoder leaves its prompt out of its pooling, which clbench cannot do")
    return SentenceModel(
        pooling if modules or (pooling / "config.json").is_file() else None,
        layers,
        options.get("max_seq_length") or tokenizer.get("model_max_length"),
        options.get("do_lower_case", False),
        prompt,
    )


def tokens_read(folder: Path, max_tokens: int) -> int:
    return min(max_tokens, int(sentence_model(folder).most_tokens or max_tokens))
