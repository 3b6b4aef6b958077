"""The cache of what models read: token ids, or a frozen encoder's features.

Rows are cached in fixed blocks named by their content. A block's values therefore never depend on
the number of workers or on what was built before, and samples that share a prefix share its blocks.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clbench.models.weights import Weights
from clbench.support.files import atomic, cache_dir, digest, read_cached

BLOCK_ROWS = 250
_CHUNK_TOKENS = 1024
# Raise this when a block's values change.
INPUTS_VERSION = 1


@dataclass(frozen=True)
class InputFormat:
    weights: Weights
    max_tokens: int
    frozen: bool
    device_type: str = "cpu"

    def blocks(self, texts: list[str]) -> dict[Path, list[str]]:
        """The distinct blocks that hold `texts`."""
        return dict(zip(self.paths(texts), _in_blocks(texts), strict=True))

    def paths(self, texts: list[str]) -> list[Path]:
        kind = f"features-{self.device_type}" if self.frozen else "tokens"
        name = f"{kind}-{self.weights.fingerprint}-{self.max_tokens}-v{INPUTS_VERSION}"
        folder = cache_dir() / "inputs" / name
        return [folder / f"{digest(block)}.npy" for block in _in_blocks(texts)]


@dataclass(frozen=True)
class SplitInputs:
    blocks: tuple[Path, ...]
    # Classes as 16-bit integers.
    labels: bytes


@dataclass(frozen=True)
class TaskInputs:
    name: str
    train: SplitInputs
    # Under validation there are no test rows, and the last `held_out` training rows stand in for them.
    test: SplitInputs | None
    held_out: int
    text_file: Path


def _in_blocks(texts: list[str]) -> list[list[str]]:
    return [texts[start : start + BLOCK_ROWS] for start in range(0, len(texts), BLOCK_ROWS)]


def is_built(path: Path) -> bool:
    return read_cached(path, lambda file: np.load(file, mmap_mode="r", allow_pickle=False)) is not None


def load_blocks(paths: list[Path]) -> NDArray[Any]:
    return np.concatenate([np.load(path, allow_pickle=False) for path in paths])


def build_block(form: InputFormat, path: Path, texts: list[str], device: str) -> None:
    """Runs in a worker."""
    import torch

    from clbench.models.chunks import Limits
    from clbench.models.encoders import load_encoder, tokenize

    if path.exists():
        return
    rows: NDArray[Any] = tokenize(form.weights.folder, texts, form.max_tokens)
    if form.frozen:
        torch.set_num_threads(1)
        encoder = load_encoder(form.weights.folder, mean_pooled=True).to(device)
        encoder.limits = Limits(_CHUNK_TOKENS, graph_bytes=0)
        with torch.no_grad():
            features = encoder(torch.from_numpy(rows))
            rows = torch.nn.functional.layer_norm(features, features.shape[1:]).cpu().numpy()
    with atomic(path) as file:
        np.save(file, rows, allow_pickle=False)
