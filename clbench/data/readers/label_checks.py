"""Labels that could mean two things, and so need the user's word."""

import re
from collections.abc import Callable, Mapping

from clbench.data.readers.rows import fold, label_key
from clbench.support.errors import InputError

_SEPARATORS = re.compile(r"[,;|+#/\s]+")
_WRITTEN_AS_A_LIST = re.compile(r"\[.*,.*\]|\{.*,.*\}", re.DOTALL)


def refuse_minus_one(first_rows: Mapping[str, int], place: Callable[[int], str]) -> None:
    """Beside 1 alone it is the negative class. Elsewhere it often marks an example without a label."""
    if "-1" in first_rows and first_rows.keys() - {"-1", "1", "+1"}:
        raise InputError(
            f"{place(first_rows['-1'])}: the label -1 may be a class, or mean that there is none; "
            "set unlabelled = -1 to skip such examples, or unlabelled = [] if it is a class"
        )


def refuse_label_lists(
    first_rows: Mapping[str, int], place: Callable[[int], str], is_trained_on: bool
) -> None:
    """`first_rows` has the labels as they are spelt: `3,0` is a list only beside both `3` and `0`."""
    known = set(map(fold, first_rows))
    for label, row in first_rows.items():
        # In a file to score, any other list is a label that training lacks, and is named with its like.
        if not is_trained_on and label_key(label) == fold(label):
            continue
        parts = [part for part in _SEPARATORS.split(fold(label)) if part]
        # A label of several words may stand in a list too.
        phrases = [part.strip() for part in re.split(r"[,;|+#]", fold(label))]
        is_list = any(len(some) > 1 and known.issuperset(some) for some in (parts, phrases))
        if is_list or _WRITTEN_AS_A_LIST.fullmatch(label.strip()):
            raise InputError(
                f"{place(row)}: '{label[:60]}' lists several labels, and clbench does not read multi-label "
                "data. Keep the examples that have one label, or set compound_labels = true if each such "
                "cell is one class."
            )
