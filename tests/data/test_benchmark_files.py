from pathlib import Path

import numpy as np
import pytest

from clbench import InputError
from clbench.data.spec import default_orders, load_benchmark
from tests.helpers.commands import write
from tests.helpers.corpora import open_corpus, sample, write_csv


def task(name, more=""):
    return f'[[tasks]]\nname = "{name}"\ntrain = "{name}.csv"\ntext = "body"\nlabel = "topic"\n{more}\n'


def rows(name, labels):
    write_csv(f"{name}.csv", [["body", "topic"], *([f"{name} {n}", label] for n, label in enumerate(labels))])


def test_without_a_test_file_a_stratified_fifth_is_held_out():
    rows("a", ["x"] * 80 + ["y"] * 20)
    (split,) = sample(open_corpus(write("own.toml", task("a"))))
    assert np.bincount(split.test.labels).tolist() == [16, 4]
    assert len({*split.train.texts, *split.test.texts}) == 100
    (tuning,) = sample(open_corpus("own.toml", validation=True))
    assert tuning.train.texts == split.train.texts


def test_tasks_share_classes_only_within_a_label_space():
    for name, labels in (("a", "xxyy"), ("b", "yyzz"), ("c", "xxyy")):
        rows(name, labels)
    shared = 'label_space = "s"'
    corpus = open_corpus(write("own.toml", task("a", shared) + task("b", shared) + task("c")))
    assert [sorted(set(split.train.labels)) for split in sample(corpus)] == [[0, 1], [1, 2], [3, 4]]


def test_users_text_is_not_cleaned():
    write_csv("a.csv", [["body", "topic"], *[[f"WHY?? \\n{n}", "xy"[n % 2]] for n in range(4)]])
    assert {text[:-1] for text in sample(open_corpus(write("own.toml", task("a"))))[0].train.texts} == {
        "WHY?? \\n"
    }


def test_a_test_label_that_training_lacks_is_named():
    rows("a", "xy")
    rows("b", "xyz")
    with pytest.raises(InputError, match=r"b\.csv, line 4: the label 'z' is in no training example"):
        sample(open_corpus(write("own.toml", task("a", 'test = "b.csv"'))))


@pytest.mark.parametrize(("tasks", "orders"), [(1, 1), (2, 2), (3, 6), (4, 6), (9, 6)])
def test_default_orders(tasks, orders):
    names = list("abcdefghi"[:tasks])
    found = default_orders(names)
    assert len(set(found)) == len(found) == orders
    assert all(sorted(order) == names for order in found)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[tasks.a]\ntrain = "a.csv"', r"tasks: must be a list; start each entry with \[\[tasks\]\]"),
        (task("a", 'lable = "x"'), "unknown key 'lable'. Did you mean 'label'"),
        (task("a") * 2, "two tasks are named 'a'"),
        ('orders = [["a"]]\n' + task("a") + task("b"), "order 1 must list each task once"),
        (task("a", 'test = "a.csv"'), "would be tested on its training examples"),
        (task("a", 'test = "./a.csv"'), "would be tested on its training examples"),
        (task("a", 'validation = "a.csv"'), "would be validated on its training examples"),
        (task("a", 'validation = "b.csv"\ntest = "b.csv"'), "would be tuned on its test examples"),
        (
            task("a").replace('train = "a.csv"', 'dataset = "d"\ntest = "train"'),
            "would be tested on its training",
        ),
        (task("a").replace('"body"', "0"), "a position counted from 1, and 0 is neither"),
        (task("a", "header = false"), "must be positions"),
        (task("a", 'encoding = { tset = "utf-8" }'), "'tset', which is no split or file name"),
        (task("a", 'encoding = { test = "utf-9" }'), "unknown encoding 'utf-9'"),
        (task("a") + task("b", 'label_space = "a"\ncase_sensitive = true'), "differ in `case_sensitive`"),
        ("", r"needs either \[\[tasks\]\] or one \[split\]"),
        (task("a").replace('"topic"', '"Body"'), "as both text and label"),
        ("format = 2\n" + task("a"), "has format 2, and this clbench reads up to 1"),
        ('name = "demo"\n' + task("a"), "'demo' is a built-in benchmark"),
        ("[[tasks]\n", "is not valid TOML.*line 1"),
    ],
)
def test_a_wrong_benchmark_file_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        load_benchmark(write("own.toml", text))


def encoder_of(name):
    return load_benchmark(write("sets/own.toml", f'[settings]\nencoder = "{name}"\n{task("a")}')).settings[
        "encoder"
    ]


def test_an_encoder_folder_is_relative_to_the_benchmark_file():
    Path("sets/models/mine").mkdir(parents=True)
    assert encoder_of("models/mine") == str(Path("sets/models/mine").absolute())
    assert encoder_of("./gone") == str(Path("sets/gone").absolute())
    assert encoder_of("owner/model") == "owner/model"


def test_an_encoder_in_the_working_folder_is_never_swapped_for_another(capsys):
    Path("models/mine").mkdir(parents=True)
    assert encoder_of("models/mine") == str(Path("models/mine").absolute())
    assert "is not beside this file" in capsys.readouterr().err
    Path("sets/models/mine").mkdir(parents=True)
    with pytest.raises(InputError, match=r"may be .*sets/models/mine or .*; write its full path"):
        encoder_of("models/mine")
