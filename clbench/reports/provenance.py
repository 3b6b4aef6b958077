"""Where a table's or a picture's figures come from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provenance:
    # One sentence, for the caption in a paper.
    brief: str = ""
    # All that defines the experiment.
    details: str = ""
    # What would mislead a reader who did not see it.
    caveats: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join(filter(None, [self.details, *self.caveats]))
