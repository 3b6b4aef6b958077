import io
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clbench import InputError
from clbench.data.cleaning import clean
from clbench.data.sampling import sample_order
from tests.helpers.corpora import ZHANG, open_corpus, sample, write_csv, write_zhang, zhang_rows

NEWS = Path("data/ag_news_csv/train.csv")


def test_nine_classes_share_one_head():
    tasks = sample(open_corpus("maml-cl", write_zhang()), train_size=20, test_size=20)
    counts = {task.name: np.bincount(task.train.labels).tolist() for task in tasks}
    assert counts == {"yelp": [4] * 5, "agnews": [0] * 5 + [5] * 4, "amazon": [4] * 5}
    for text, label in zip(tasks[1].test.texts, tasks[1].test.labels, strict=True):
        row = int(text.rpartition(" ")[2])
        assert (text, label) == (f"title {row}. ag_news_csv test body {row}", 5 + row % 4)


def test_five_tasks_have_33_classes_and_four_orders():
    corpus = open_corpus("five-tasks", write_zhang(sets=ZHANG | {"dbpedia_csv": 14, "yahoo_answers_csv": 10}))
    assert len(corpus.classes) == 33
    assert [order[0] for order in corpus.benchmark.task_orders] == ["yelp", "dbpedia", "yelp", "agnews"]


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        (r"Great!!!\nReally...  WHY??", "great! really. why?"),
        (r"see http://example.org/a?b=1 now", "see now"),
        ("at www.example.org, awww.nice", "at awww.nice"),
        (r"a \"quote\" caf\u00e9 \ud83d\ude00 back\slash", 'a "quote" café 😀 back slash'),
    ],
)
def test_cleaning(raw, cleaned):
    assert clean(raw) == cleaned


def test_an_empty_title_is_left_out_and_null_is_text():
    write_zhang()
    write_csv(NEWS, [[1, "", "Body"], [2, "N/A", "Body"], [3, "null", "Body"], [4, "NaN", "Body"]])
    assert sample(open_corpus("maml-cl", Path("data")))[1].train.texts == [
        *("body", "n/a. body", "null. body", "nan. body")
    ]


@given(st.lists(st.integers(1, 60), min_size=1, max_size=6), st.integers(0, 5))
def test_every_prefix_of_the_sample_order_is_stratified(counts, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    order = sample_order(labels, seed)
    assert sorted(order) == list(range(len(labels)))
    for size in range(len(labels)):
        taken = np.bincount(labels[order[:size]], minlength=len(counts))
        assert np.abs(taken - size * np.array(counts) / len(labels)).max() <= len(counts)


def test_a_smaller_sample_is_part_of_a_larger_one():
    corpus = open_corpus("maml-cl", write_zhang())
    small, large = (sample(corpus, train_size=size)[0].train.texts for size in (10, 30))
    assert small == large[:10]
    with pytest.raises(InputError, match="train_size is 41, but yelp has 40 examples"):
        sample(corpus, train_size=41)


def test_validation_never_opens_a_test_file():
    for path in write_zhang().glob("*/test.csv"):
        path.unlink()
    tasks = sample(open_corpus("maml-cl", Path("data"), validation=True), train_size=23)
    assert [(task.test, task.held_out) for task in tasks] == [(None, 3)] * 3


def test_a_header_and_archives_change_nothing():
    expected = open_corpus("maml-cl", write_zhang()).fingerprint
    write_csv(NEWS, [["Class Index", "Title", "Description"], *zhang_rows("ag_news_csv", "train", 4)])
    for name in ZHANG:
        shutil.make_archive(f"packed/{name}", "gztar", "data", name)
    assert open_corpus("maml-cl", Path("packed")).fingerprint == expected
    write_csv(NEWS, zhang_rows("other", "train", 4))
    assert open_corpus("maml-cl", Path("data")).fingerprint != expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (
            [0, "a", "b"],
            "train.csv, line 3: the label '0' is not among 1-4. Zhang's layout counts classes from 1",
        ),
        ([5, "a", "b"], "line 3: the label '5' is not among 1-4"),
        ([1, "a"], r"line 3: 2 field\(s\) where 3"),
    ],
)
def test_a_wrong_row_is_named(row, message):
    write_zhang()
    write_csv(NEWS, [[1, "a", "b"], [2, "a", "b"], row])
    with pytest.raises(InputError, match=message):
        sample(open_corpus("maml-cl", Path("data")))


def test_an_archive_cut_short_is_named():
    write_zhang()
    archive = Path(shutil.make_archive("data/ag_news_csv", "gztar", "data", "ag_news_csv"))
    shutil.rmtree(NEWS.parent)
    archive.write_bytes(archive.read_bytes()[:-5])
    with pytest.raises(InputError, match=r"ag_news_csv\.tar\.gz is cut short"):
        sample(open_corpus("maml-cl", Path("data")))


def test_an_archive_writes_nothing_outside_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLBENCH_CACHE", "cache")
    expected = open_corpus("maml-cl", write_zhang()).fingerprint
    with tarfile.open("data/ag_news_csv.tgz", "w:gz") as archive:
        archive.add(NEWS, "../../../train.csv")
        archive.add(NEWS.with_name("test.csv"), "../../../out/test.csv")
        archive.addfile(tarfile.TarInfo("../../../stray"), io.BytesIO())
    shutil.rmtree(NEWS.parent)
    assert open_corpus("maml-cl", Path("data")).fingerprint == expected
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "data"]


def test_demo_has_the_papers_shape_and_no_text_in_both_splits():
    corpus = open_corpus("demo")
    assert (len(corpus.classes), corpus.benchmark.synthetic) == (9, True)
    assert corpus.benchmark.task_orders == open_corpus("maml-cl").benchmark.task_orders
    for task in sample(corpus):
        assert set(task.train.texts).isdisjoint(task.test.texts)
