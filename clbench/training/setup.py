"""What a run needs to know."""

from dataclasses import dataclass
from pathlib import Path

from clbench.data.streams import Stream
from clbench.models.chunks import Limits
from clbench.records.settings import Settings, Value


@dataclass(frozen=True)
class Setup:
    settings: Settings
    options: dict[str, Value]
    classes: int
    seed: int
    stream: Stream
    device: str
    encoder_folder: Path
    pooling: str = "auto"
    # Whether one training serves every order. It is then scored only at its end.
    is_trained_once: bool = False
    # What the cached features of one example would cost to compute.
    feature_flops: float = 0.0
    # None for the device's default.
    limits: Limits | None = None
    # They are the answers of a model that answers in words.
    class_names: tuple[str, ...] = ()
