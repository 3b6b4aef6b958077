"""What a method may ask of its run: the current task, the texts of a batch, and the tokenizer."""

from collections import deque
from collections.abc import Iterable
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import Tensor

from clbench.support.errors import InputError
from clbench.training.data import row_keys
from clbench.training.declarations import declared

if TYPE_CHECKING:
    from clbench.training.data import Data
    from clbench.training.graph import Graph

# For the strategy that is being built. It is no argument, since a method's own __init__ may accept no more.
NEXT_CONTEXT: "ContextVar[Context | None]" = ContextVar("context", default=None)


class CurrentTask(NamedTuple):
    name: str
    # In the stream, from 0.
    position: int
    classes: list[int]


class Context:
    graph: "Graph"
    # The bytes of the model as the harness built it.
    plain_size: int

    def __init__(
        self,
        data: "Data | None" = None,
        encoder_folder: Path | None = None,
        remembered: int = 1,
        code: Iterable[ModuleType] = (),
    ) -> None:
        self.code = list(code)
        self._data, self._encoder_folder = data, encoder_folder
        # The numbers of the examples in the latest batches.
        self.served: deque[list[int]] = deque(maxlen=remembered)
        self.served_for_scoring: deque[list[int]] = deque(maxlen=1)

    @property
    def task(self) -> CurrentTask:
        strategy = self.graph.strategy
        if (experience := strategy.experience) is None:
            raise InputError("there is no current task outside training and scoring")
        if not (strategy.is_training or declared(type(strategy)).uses_task_identity):
            raise undeclared_identity(strategy)
        return CurrentTask(
            experience.task.name, experience.current_experience, experience.classes_in_this_experience
        )

    @property
    def tokenizer(self) -> Any:
        from clbench.models.tokenizing import load_tokenizer

        return load_tokenizer(self._encoder_folder)

    def texts(self, x: Tensor) -> list[str]:
        """The text of each row of `x`, which may come from the stream, a test set or memory."""
        assert self._data is not None
        data, keys = self._data, row_keys(x)
        numbers = [data.index.first.get(key) for key in keys]
        # Different texts can give the same row, so the latest batches are told apart by position.
        latest: list[int] = []
        for batch in reversed(self.served if self.graph.strategy.is_training else self.served_for_scoring):
            latest = batch + latest
            if [data.keys[number] for number in latest[: len(keys)]] == keys[: len(latest)]:
                numbers[: len(latest)] = latest[: len(keys)]
        by_key = {data.keys[number]: number for number in latest}
        found = [
            by_key.get(key) if number is None else number for key, number in zip(keys, numbers, strict=True)
        ]
        if None in found:
            raise InputError("texts() was given a row that is no example; ask before changing the row")
        return [data.texts[number] for number in found if number is not None]


def context(strategy: Any) -> Context:
    """A function, not an attribute, since a method may use any attribute's name for itself."""
    found: Context = strategy._clbench_context
    return found


def undeclared_identity(strategy: Any) -> InputError:
    name = type(strategy).__name__
    return InputError(
        f"{name} uses the task's identity at test time, which other methods are not given. "
        f"Declare it, as in `class {name}(Strategy, uses_task_identity=True)`"
    )
