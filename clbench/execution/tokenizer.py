"""What an encoder's tokenizer does, asked of a worker once and then cached."""

from functools import cached_property
from importlib import metadata
from typing import Any

from clbench.execution.calls import imported
from clbench.execution.pool import Pool
from clbench.models.weights import Weights
from clbench.support.files import cached_json


class Tokenizer:
    def __init__(self, pool: Pool, weights: Weights) -> None:
        self._pool, self._weights = pool, weights

    @cached_property
    def behaviour(self) -> str:
        versions = [metadata.version(name) for name in ("transformers", "tokenizers")]
        return str(self._ask(versions, "checked_behaviour"))

    def count_tokens(self, texts: list[str], most: int) -> list[int]:
        return list(self._ask(self.behaviour, "count_tokens", texts, most))

    def length_moments(self, texts: list[str], max_tokens: int) -> list[float]:
        return list(self._ask(self.behaviour, "length_moments", texts, max_tokens))

    def unknown_share(self, texts: list[str], max_tokens: int) -> float:
        return float(self._ask(self.behaviour, "unknown_share", texts, max_tokens))

    def _ask(self, depends_on: Any, question: str, *arguments: Any) -> Any:
        def answer() -> Any:
            return self._pool.ask(imported, "models.tokenizing", question, self._weights.folder, *arguments)

        return cached_json("tokenizer", [self._weights.fingerprint, depends_on, question, arguments], answer)
