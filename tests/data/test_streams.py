from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from clbench.data.corpus import Corpus
from clbench.data.spec import load_benchmark
from clbench.data.streams import Streams
from clbench.records.settings import PROFILES, make_settings
from clbench.support.errors import InputError
from tests.helpers.commands import write
from tests.helpers.corpora import write_csv

COLUMNS = 'text = "text"\nlabel = "label"\n'


def stream_of(text, order=1, validation=False, **values):
    for name in "ab":
        write_csv(f"{name}.csv", [["text", "label"], *([f"{name} {n}", f"c{n % 8}"] for n in range(800))])
    corpus = Corpus(load_benchmark(write("own.toml", text)), Path(), None, validation)
    settings = make_settings(PROFILES["quick"] | values)
    streams = Streams(corpus, sample := corpus.sample(settings))
    texts = [text for source in sample for part in (source.train, source.test) if part for text in part.texts]
    return streams.of(order, settings), streams.labels, np.array(texts)


def split(tasks):
    return f'[split]\ntasks = {tasks}\ntrain = "a.csv"\n{COLUMNS}'


def two_tasks(top="", space='label_space = "same"\n'):
    return top + "".join(
        f'[[tasks]]\nname = "{name}"\ntrain = "{name}.csv"\n{space}{COLUMNS}' for name in "ab"
    )


@pytest.mark.parametrize("validation", [False, True])
@pytest.mark.parametrize(("tasks", "first"), [([4, 2, 2], None), ([2, 2, 4], 3), (3, 3)])
def test_shots_are_exact_and_spare_only_a_large_first_task(tasks, first, validation):
    whole, labels, _ = stream_of(split(tasks), 2, validation)
    few = stream_of(split(tasks), 2, validation, shots=3)[0]
    assert [len(task.classes) for task in few.examples] == (tasks if isinstance(tasks, list) else [3, 3, 2])
    counts = [set(Counter(labels[task.train]).values()) for task in few.examples]
    assert counts[1:] == [{3}, {3}]
    assert counts[0] == ({first} if first else set(Counter(labels[whole.examples[0].train]).values()))
    assert [task.test.tolist() for task in few.examples] == [task.test.tolist() for task in whole.examples]
    assert few.differs_by_order == (first is None)


@pytest.mark.parametrize("validation", [False, True])
def test_keep_order_serves_a_sample_as_it_stands_in_the_file(validation):
    stream, _, texts = stream_of(two_tasks("keep_order = true\n"), validation=validation, train_size=300)
    for task in stream.examples:
        places = [int(text.split()[1]) for text in texts[task.train]]
        assert places == sorted(places) and places[-1] - places[0] > 700
        assert not set(texts[task.train]) & set(texts[task.test])


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        (split(2), {}, (None, None)),
        (two_tasks(space=""), {}, (None, None)),
        (split(2), {"blur": 0.1}, (50, 25)),
        (two_tasks(), {}, (100, 50)),
        (two_tasks(), {"eval_every": "none", "online_delay": "7"}, (None, 7)),
        (split(2), {"eval_every": 64}, (64, None)),
    ],
)
def test_blurred_streams_and_those_with_shared_classes_are_scored_throughout(text, values, expected):
    stream = stream_of(text, **values)[0]
    assert (stream.eval_every, stream.online_delay) == expected


@pytest.mark.parametrize(
    ("tasks", "values", "message"),
    [
        ([4, 3], {}, "adds up to 7 classes, but the data has 8"),
        ([8], {}, "such as"),
        ([8, 0], {}, "such as"),
        (2, {"shots": 81}, "80 training examples of the class 'c"),
        (2, {"blur": 0.5, "epochs": 2}, "a blurred stream has no tasks"),
        (2, {"blur": 30}, "less than 1"),
        (2, {"eval_every": 641}, "the stream has 640 examples"),
    ],
)
def test_a_stream_that_cannot_be_is_refused(tasks, values, message):
    with pytest.raises(InputError, match=message):
        stream_of(split(tasks), **values)


def test_crisis_is_one_pinned_order_of_events_that_share_their_labels():
    crisis = load_benchmark("crisis")
    (order,) = crisis.task_orders
    assert (len(order), order[0], order[-1], crisis.expected_classes) == (
        26,
        "italy-earthquakes",
        "ny-train-crash",
        6,
    )
    assert sum(task.public_rows["train"] for task in crisis.tasks) == 23376 and crisis.keep_order
    assert all(task.files[task.train].url.endswith(task.train) for task in crisis.tasks)
