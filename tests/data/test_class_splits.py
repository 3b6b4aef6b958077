import json
from pathlib import Path

import numpy as np
import pytest

from clbench import InputError
from clbench.data.spec import load_benchmark
from clbench.data.summary import describe_data
from tests.helpers.commands import write
from tests.helpers.corpora import one_task, open_corpus, sample, settings, write_counts

# Seven classes in three tasks. The left-over class goes to the first.
PINNED = [
    [[1, 2, 6], [0, 3], [4, 5]],
    [[0, 1, 6], [3, 4], [2, 5]],
    [[3, 5, 6], [1, 2], [0, 4]],
    [[2, 3, 5], [1, 4], [0, 6]],
    [[2, 5, 6], [3, 4], [0, 1]],
    [[1, 4, 6], [2, 3], [0, 5]],
]


def split(labels="abcdefg", *lines, tested=None, **keys):
    train = write_counts("train.csv", dict.fromkeys(labels, 12))
    test = write_counts("test.csv", dict.fromkeys(tested or labels, 6))
    return one_task(*lines, table="[split]", train=train, test=test, **keys)


def groups(corpus):
    orders = range(1, len(corpus.benchmark.task_orders) + 1)
    return [list(corpus.class_groups(order).values()) for order in orders]


def test_the_orders_never_change():
    assert groups(split(tasks=3)) == PINNED


def test_every_order_has_the_same_task_names_and_one_pool():
    corpus = split(tasks=3)
    assert corpus.benchmark.titles == {"task1": "Task 1", "task2": "Task 2", "task3": "Task 3"}
    assert corpus.benchmark.task_orders == (("task1", "task2", "task3"),) * 6
    assert corpus.training_rows() == {"task1": 28, "task2": 28, "task3": 28}
    (pool,) = sample(corpus, train_size=14, test_size=7)
    assert np.bincount(pool.train.labels).tolist() == [6] * 7
    assert np.bincount(pool.test.labels).tolist() == [3] * 7
    assert one_task(train="train.csv").class_groups(1) is None


def test_order_one_can_be_given_by_hand():
    drawn, by_hand = split(tasks=3), split(classes=[["G", "a", "b"], ["c", "d"], ["e", "f"]])
    assert groups(by_hand) == [[[0, 1, 6], [2, 3], [4, 5]], *PINNED[1:]]
    assert len({drawn.fingerprint, by_hand.fingerprint, split(tasks=2).fingerprint}) == 3


@pytest.mark.parametrize(
    ("classes", "orders"), [([[1], [2]], 2), ([[2], [1, 3]], 3), ([[1, 2], [3, 4]], 6), ([[3], [1], [2]], 6)]
)
def test_no_assignment_comes_twice(classes, orders):
    found = groups(split("1234"[: sum(map(len, classes))], classes=classes))
    assert len(found) == len(set(map(str, found))) == orders
    assert all(list(map(len, order)) == list(map(len, classes)) for order in found)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tasks": 4}, "4 tasks but only 3 classes"),
        ({"tasks": 2}, r'in only 3 ways, not 6. Add classes = \[\["a", "b"\], \["c"\]\]'),
        ({"tasks": 1}, "split.tasks: .* greater than or equal to 2"),
        ({}, "split.tasks: Field required"),
        ({"classes": [["a"], ["b"]]}, r"leaves out 1 class\(es\), such as 'c'"),
        ({"classes": [["a", "b"], ["c", "A"]]}, "lists 'a' twice"),
        ({"classes": [["a", "b"], ["cc"]]}, "'cc'. Did you mean 'c'"),
        ({"classes": ["a", "b", "c"]}, "must list the labels of each task"),
        ({"classes": [["a", "b"], ["c"]], "tasks": 3}, "lists 2 tasks, but `tasks` is 3"),
        ({"tasks": 3, "tested": "ab"}, r"test.csv: task \d of order 1 would have no example to score"),
    ],
)
def test_a_split_that_cannot_be_is_explained(keys, message):
    with pytest.raises(InputError, match=message):
        sample(split("abc", **keys))


def test_a_split_takes_no_tasks_or_orders_beside_it():
    with pytest.raises(InputError, match="needs either"):
        split("abc", '[[tasks]]\nname = "t"\ntrain = "t.csv"', tasks=3)
    with pytest.raises(InputError, match="takes no `orders`"):
        load_benchmark(write("own.toml", 'extends = "banking77"\norders = [["task1"]]'))


def test_the_summary_lists_each_order():
    corpus = split(classes=[list("gab"), list("cdef")])
    summary = describe_data(
        corpus, settings(), corpus.sample(settings()), lambda texts, most: [1] * len(texts), 200
    )
    assert "Order 1, Task 1: a, b, g\nOrder 1, Task 2: c, d, e, f\nOrder 2, " in summary


@pytest.mark.parametrize(
    ("name", "tasks", "classes", "share"), [("banking77", 7, 77, 1429), ("clinc150", 15, 150, 1000)]
)
def test_the_open_benchmarks_know_their_shape_without_their_data(name, tasks, classes, share):
    corpus = open_corpus(name)
    benchmark = corpus.benchmark
    assert (len(benchmark.titles), len(benchmark.task_orders), corpus.is_local) == (tasks, 6, False)
    assert (benchmark.expected_classes, benchmark.expected_training_rows) == (classes, share)


def test_clinc_reads_its_own_splits_and_can_be_split_anew():
    names = ("oos_train", "train", "val", "test")
    splits = {name: [[f"{name} {n}", f"intent{n % 15}"] for n in range(30)] for name in names}
    write("data/clinc150/data_full.json", json.dumps(splits))
    for validation, scored in ((False, "test"), (True, "val")):
        corpus = open_corpus("clinc150", Path("data"), validation)
        (pool,) = sample(corpus)
        assert {text.split()[0] for text in pool.train.texts} == {"train"}
        assert ({text.split()[0] for text in pool.test.texts}, pool.held_out) == ({scored}, 0)
        assert corpus.origin == "local"
    anew = open_corpus(write("own.toml", 'extends = "clinc150"\n[split]\ntasks = 5'), Path("data"))
    assert list(map(len, groups(anew)[0])) == [3] * 5
    with pytest.raises(InputError, match="data holds no folder banking77"):
        sample(open_corpus("banking77", Path("data")))
