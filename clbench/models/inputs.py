"""The cache of what models read: token ids, or a frozen encoder's features.

Rows are cached in fixed blocks named by their content. A block's values therefore never depend on
the number of workers or on what was built before, and samples that share a prefix share its blocks.
"""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clbench.data.readers.prompts import Pieces
from clbench.models.weights import Weights
from clbench.support.files import atomic, cache_dir, digest, read_cached

BLOCK_ROWS = 250
_CHUNK_TOKENS = 1024
# Raise this when a block's values change.
INPUTS_VERSION = 2

Block = list[str | Pieces]


@dataclass(frozen=True)
class InputFormat:
    weights: Weights
    # A hash of what the tokenizer does. The same files behave differently under some library versions.
    tokenizer: str
    max_tokens: int
    frozen: bool
    device_type: str = "cpu"
    pooling: str = "mean"

    def blocks(self, texts: Block) -> dict[Path, Block]:
        """The distinct blocks that hold `texts`."""
        return dict(zip(self.paths(texts), _in_blocks(texts), strict=True))

    def paths(self, texts: Block) -> list[Path]:
        kind = f"features-{self.device_type}" if self.frozen else "tokens"
        kind += f"-{self.pooling}" if self.frozen and self.pooling != "mean" else ""
        name = f"{kind}-{self.weights.fingerprint}-{self.tokenizer}-{self.max_tokens}-v{INPUTS_VERSION}"
        folder = cache_dir() / "inputs" / name
        return [folder / f"{digest(block)}.npz" for block in _in_blocks(texts)]


@dataclass(frozen=True)
class SplitInputs:
    blocks: tuple[Path, ...]
    # As 32-bit integers: each example's place in the blocks, and its class.
    places: bytes
    labels: bytes
    text_file: Path

    @classmethod
    def of(
        cls, blocks: list[Path], places: NDArray[np.int64], labels: NDArray[np.int64], text_file: Path
    ) -> Self:
        return cls(
            tuple(blocks), places.astype(np.int32).tobytes(), labels.astype(np.int32).tobytes(), text_file
        )


def _in_blocks(texts: Block) -> list[Block]:
    return [texts[start : start + BLOCK_ROWS] for start in range(0, len(texts), BLOCK_ROWS)]


def is_built(path: Path) -> bool:
    return read_cached(path, _read_block) is not None


def load_blocks(paths: list[Path]) -> NDArray[Any]:
    return np.concatenate([_read_block(path) for path in paths])


def _read_block(path: Path) -> NDArray[Any]:
    # A zip file checks its CRC as it is read.
    with zipfile.ZipFile(path) as archive:
        return np.load(io.BytesIO(archive.read("rows.npy")), allow_pickle=False)


def build_blocks(form: InputFormat, blocks: list[tuple[Path, Block]], device: str) -> None:
    """Runs in a worker."""
    for path, texts in blocks:
        if not path.exists():
            _build_block(form, path, texts, device)


def _build_block(form: InputFormat, path: Path, texts: Block, device: str) -> None:
    import torch

    from clbench.models.chunks import Limits
    from clbench.models.encoders import load_encoder
    from clbench.models.tokenizing import tokenize

    rows: NDArray[Any] = tokenize(form.weights.folder, texts, form.max_tokens)
    if form.frozen:
        torch.set_num_threads(1)
        encoder = load_encoder(form.weights.folder, form.pooling).to(device)
        encoder.limits = Limits(_CHUNK_TOKENS, graph_bytes=0)
        with torch.no_grad():
            features = encoder(torch.from_numpy(rows))
            rows = torch.nn.functional.layer_norm(features, features.shape[1:]).cpu().numpy()
    with atomic(path) as file:
        np.savez(file, rows=rows)
