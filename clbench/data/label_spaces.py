"""Which output of the head each label has."""

import itertools
import json
import re
import string
import unicodedata

from clbench.data.readers.scan import Scan, class_order
from clbench.data.task_spec import Split, TaskSpec
from clbench.support.errors import InputError

Scans = dict[tuple[str, Split], Scan]


def head_classes(tasks: tuple[TaskSpec, ...], scans: Scans) -> dict[tuple[str, str], int]:
    """The head's output for each (label space, label)."""
    spaces: dict[str, set[str]] = {}
    for task in tasks:
        spaces.setdefault(task.space, set()).update(scans[task.name, "train"].classes)
    keys = [(space, label) for space, labels in spaces.items() for label in sorted(labels, key=class_order)]
    if len(keys) < 2:
        raise InputError(f"the benchmark has a single class, '{keys[0][1]}'; it needs two or more")
    _check_names_meet(tasks, scans)
    by_name = {task.name: task for task in tasks}
    for (name, _), found in scans.items():
        rows = dict(zip(found.classes, found.first_rows, strict=True))
        if unseen := sorted(rows.keys() - spaces[by_name[name].space], key=rows.__getitem__):
            listed = json.dumps([*(by_name[name].unlabelled or ()), *unseen], ensure_ascii=False)
            advice = f"Add training examples of them, or skip theirs with unlabelled = {listed}."
            if found.named != scans[name, "train"].named:
                advice = "Only one of the files names its classes, so try class_names = false."
            raise InputError(
                f"{found.source.place(rows[unseen[0]])}: the label '{unseen[0]}' is in no training example"
                + (f", and nor are {len(unseen) - 1:,} more. " if unseen[1:] else ". ")
                + advice
            )
    return {key: index for index, key in enumerate(keys)}


def _check_names_meet(tasks: tuple[TaskSpec, ...], scans: Scans) -> None:
    """Tasks whose files name their classes differently would silently share none of them."""
    for task, other in itertools.permutations(tasks, 2):
        own, others = scans[task.name, "train"], scans[other.name, "train"]
        undecided = own.named and task.class_names is None and not task.dataset
        if undecided and task.space == other.space and set(own.classes) != set(others.classes):
            raise InputError(
                f"{own.source.name} names its classes, and {other.subject} in the same label space has "
                f"others. Set class_names = true for {task.subject} to share classes by name, or false to "
                "share them by number."
            )


def answer_key(text: str) -> str:
    """Answers in words match if their keys are equal: case, punctuation and spacing are left out."""
    letters = "".join(unicodedata.normalize("NFKD", text).casefold().split())
    # A number's sign and point stay, or -1 would be a right answer for 1, and 1.5 for 15.
    return "".join(one for one in re.findall(r"[-.]\d|.", letters) if not _is_punctuation(one[-1]))


def _is_punctuation(character: str) -> bool:
    return character in string.punctuation or unicodedata.category(character)[0] == "P"


def answer_classes(labels: list[tuple[str, str]]) -> dict[tuple[str, str], int]:
    """For answers in words, each (label space, label)'s class. The same words are one class everywhere."""
    matching: dict[str, list[tuple[str, str]]] = {}
    for space, label in labels:
        earlier = matching.setdefault(answer_key(label), [])
        clashes = [
            f"the label '{other}' of {other_space}"
            for other_space, other in earlier
            if other_space == space or other.casefold() != label.casefold()
        ]
        earlier.append((space, label))
        if clashes or not answer_key(label):
            alike = clashes[0] if clashes else "no answer"
            raise InputError(
                f"answers match without their case, punctuation and spacing, so the label '{label}' of "
                f"{space} cannot be told from {alike}; name the classes in words, each in one way"
            )
    classes = {key: number for number, key in enumerate(matching)}
    return {(space, label): classes[answer_key(label)] for space, label in labels}
