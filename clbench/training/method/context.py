"""What a method may ask of its run: the task, the classes so far, a batch's texts, and the tokenizer."""

from typing import Any, NamedTuple

from torch import Tensor

from clbench.support.errors import InputError


class CurrentTask(NamedTuple):
    name: str
    # In the stream, from 0.
    position: int
    classes: list[int]


class Context:
    def __init__(self, strategy: Any) -> None:
        self._strategy = strategy

    @property
    def task(self) -> CurrentTask:
        if (experience := getattr(self._strategy, "experience", None)) is None:
            raise InputError("there is no current task outside training and scoring")
        return CurrentTask(
            experience.task.name, experience.current_experience, experience.classes_in_this_experience
        )

    @property
    def arrived(self) -> Tensor:
        """For each class, whether it competes yet. With a full head, all do."""
        return ~self._strategy._arrivals.is_missing

    @property
    def tokenizer(self) -> Any:
        from clbench.models.tokenizing import load_tokenizer

        return load_tokenizer(self._strategy._encoder_folder)

    def texts(self, x: Tensor) -> list[str]:
        """The text of each row of `x`, which may come from the stream, a test set or memory."""
        return self._strategy._examples.texts(x)


def context(strategy: Any) -> Context:
    """A function, so that `texts`, `task` and `tokenizer` stay free as names of a method's own."""
    return Context(strategy)
