"""Copies of a text never stand on both sides of a hold-out."""

from collections import Counter

import pytest

from clbench import InputError
from tests.helpers.corpora import one_task, sample, write_csv

SPELLINGS = [str, str.upper, lambda text: f" {text} ", lambda text: text.replace(" ", "  ")]


def write(path, numbers, copies=1):
    rows = [[spell(f"text {n} here"), "ab"[n % 2]] for spell in SPELLINGS[:copies] for n in numbers]
    return str(write_csv(path, [["text", "label"], *rows]))


def sides(tasks):
    """The numbers of the texts that are trained on, and of those that are scored."""
    trained, scored = [], []
    for task in tasks:
        cut = len(task.train.texts) - task.held_out
        trained += task.train.texts[:cut]
        scored += task.test.texts if task.test else task.train.texts[cut:]
    return [Counter(int(text.split()[1]) for text in texts) for texts in (trained, scored)]


def second_task(path, space, *lines):
    keys = ['name = "u"', f'train = "{path}"', 'text = "text"', 'label = "label"', f'label_space = "{space}"']
    return ["[[tasks]]", *keys, *lines]


@pytest.mark.parametrize("validation", [False, True])
def test_copies_stay_together_whatever_their_case_and_spacing(validation):
    corpus = one_task(train=write("a.csv", range(100), copies=4), validation=validation)
    trained, scored = sides(sample(corpus, validation_share=0.25))
    assert not trained.keys() & scored.keys()
    assert (len(trained), len(scored)) == (60 if validation else 80, 20)
    assert set((trained + scored).values()) == {4}


def test_validation_never_holds_a_test_text():
    path = write("a.csv", range(100), copies=4)
    test = sides(sample(one_task(train=path)))[1]
    assert not any(test.keys() & side.keys() for side in sides(sample(one_task(train=path, validation=True))))


def test_a_repeated_text_is_as_likely_to_be_held_out_as_any_other():
    write("part1.csv", range(500), copies=4), write("part2.csv", range(500, 1000))
    scored = sides(sample(one_task(train="part*.csv")))[1]
    assert sum(number < 500 for number in scored) == pytest.approx(100, abs=20)


def test_texts_that_cleaning_makes_equal_are_copies():
    rows = [[f"text {n} http://x.example/{copy}", "ab"[n % 2]] for n in range(50) for copy in range(3)]
    path = str(write_csv("a.csv", [["text", "label"], *rows]))
    trained, scored = sides(sample(one_task(train=path, table='clean = true\n[[tasks]]\nname = "t"')))
    assert (len(trained), len(scored)) == (40, 10)


@pytest.mark.parametrize("validation", [False, True])
@pytest.mark.parametrize("own_test", [False, True])
def test_copies_stay_together_across_tasks_that_share_their_labels(own_test, validation):
    test = [f'test = "{write("test.csv", range(900, 910))}"'] * own_test
    other = second_task(write("b.csv", range(50, 150)), "same", *test)
    corpus = one_task(*other, train=write("a.csv", range(100)), label_space="same", validation=validation)
    trained, scored = sides(sample(corpus))
    assert len(scored) > 10
    assert not trained.keys() & scored.keys()


def test_a_class_of_one_repeated_text_is_trained_on():
    rows = [[f"text {n}", "common"] for n in range(50)] + [["text 99", "rare"]] * 30
    path = str(write_csv("a.csv", [["text", "label"], *rows]))
    assert all(sides(sample(one_task(train=path), sample_seed=seed))[0][99] == 30 for seed in range(20))


def test_a_file_of_nothing_but_copies_is_refused():
    with pytest.raises(InputError, match=r"too few training examples with a text of their own \(2\)"):
        sample(one_task(train=write("a.csv", range(2), copies=4)))


def test_the_overlap_of_a_test_file_is_measured_in_any_spelling():
    corpus = one_task(train=write("a.csv", range(100)), test=write("b.csv", range(95, 115), copies=4))
    assert corpus.overlap(sample(corpus)) == {"t": 0.25}
