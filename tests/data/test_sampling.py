import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clbench.data.sampling import Sampler
from clbench.support.files import digest
from tests.helpers.corpora import one_task, open_corpus, sample, settings, write_counts

# One class of 80%, which is the head's first, and 200 small ones.
LONG_TAIL = {0: 3200} | dict.fromkeys(range(1, 201), 4)


def share_of_first(labels):
    return np.mean(labels == 0)


@pytest.fixture
def long_tail():
    return one_task(train=write_counts("a.csv", LONG_TAIL), test=write_counts("b.csv", LONG_TAIL))


def test_samples_are_proportional_with_many_small_classes(long_tail):
    (task,) = sample(long_tail, train_size=500, test_size=250)
    assert share_of_first(task.train.labels) == share_of_first(task.test.labels) == 0.8
    (smaller,) = sample(long_tail, train_size=100)
    assert smaller.train.texts == task.train.texts[:100]


def test_the_start_of_the_test_set_is_proportional_for_learning_curves(long_tail):
    (task,) = sample(long_tail, curve_size=300)
    assert (len(task.test.labels), share_of_first(task.test.labels[:300])) == (4000, 0.8)


def test_what_is_held_out_is_proportional():
    name = write_counts("a.csv", LONG_TAIL)
    (task,) = sample(one_task(train=name))
    assert share_of_first(task.train.labels) == share_of_first(task.test.labels) == 0.8
    assert len({*task.train.texts, *task.test.texts}) == 4000
    (tuning,) = sample(one_task(train=name, validation=True), validation_share=0.25)
    assert set(tuning.train.texts) == set(task.train.texts)
    assert share_of_first(tuning.train.labels[-tuning.held_out :]) == 0.8


def test_a_class_without_a_training_example_is_warned_of(long_tail):
    (note,) = long_tail.sample_notes(settings(train_size=250))
    assert "a.csv: 150 of the 201 classes of task 't' get no training example" in note
    assert long_tail.sample_notes(settings()) == []


def test_many_small_errors_do_not_add_up_to_a_bias():
    labels = np.repeat(np.arange(200), [10] * 100 + [30] * 100)
    sampler = Sampler(labels, 0)
    assert np.sum(labels[sampler.first(sampler.order, 200)] < 100) == pytest.approx(50, abs=1)


@given(st.lists(st.integers(1, 9) | st.integers(1, 900), min_size=1, max_size=40), st.floats(0, 1))
def test_any_sample_is_near_each_class_share(counts, share):
    labels = np.repeat(np.arange(len(counts)), counts)
    size = max(1, int(share * len(labels)))
    sampler = Sampler(labels, 3)
    rows = sampler.first(sampler.order, size)
    assert len(set(rows)) == size
    taken = np.bincount(labels[rows], minlength=len(counts))
    assert np.abs(taken - size * np.array(counts) / len(labels)).max() < 1.5


@given(st.integers(2, 40), st.integers(1, 200), st.integers(0, 200))
def test_even_classes_are_cut_from_one_order(classes, size, held_out):
    sampler = Sampler(np.tile(np.arange(classes), 100), 0)
    rows = sampler.first(sampler.order, size)
    assert (
        np.concatenate(sampler.hold_out(rows, min(held_out, size))).tolist() == sampler.order[:size].tolist()
    )


def drawn(corpus, **sizes):
    return digest([[task.train.texts, task.test and task.test.texts] for task in sample(corpus, **sizes)])


def test_ordinary_samples_stay_the_same():
    """If they change, so do results: raise ENGINE_VERSION."""
    own = one_task(train=write_counts("a.csv", {"x": 90, "y": 41, "z": 23}))
    assert drawn(own, train_size=50) == "d52a7ef23e2b7a7b"
    assert drawn(open_corpus("demo"), train_size=203, test_size=57) == "e120d121a7333647"
