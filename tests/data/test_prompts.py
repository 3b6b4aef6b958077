import json
from pathlib import Path

import pytest

from clbench.data.corpus import Corpus
from clbench.data.label_spaces import answer_key
from clbench.data.spec import load_benchmark
from clbench.models.tokenizing import load_tokenizer, tokenize
from clbench.support.errors import InputError
from tests.helpers.corpora import one_task, sample, write_csv

ROWS = [["Title", "body", "topic"], *([f" T{n} ", f"{{b{n}}}", "xy"[n % 2]] for n in range(10))]


def prompted(prompt, text=None, **keys):
    write_csv("a.csv", ROWS)
    return one_task(train="a.csv", label="topic", text=text, prompt=prompt, **keys)


def test_a_prompt_is_filled_from_the_columns_and_a_cell_stays_text():
    (task,) = sample(prompted("{{Which}} topic? {title}: {body}\nAgain, {TITLE}?"))
    texts = task.train.texts + task.test.texts
    assert sorted(texts) == [f"{{Which}} topic? T{n}: {{b{n}}}\nAgain, T{n}?" for n in range(10)]


def test_columns_may_be_positions_and_only_those_in_text_may_be_cut():
    (task,) = sample(prompted("{1}! {2}?", text=2, header=True))
    assert ("T3! ", "{b3}", "?") in task.train.as_cached + task.test.as_cached


def test_another_prompt_is_other_data():
    assert prompted("A {body}").fingerprint != prompted("B {body}").fingerprint


@pytest.mark.parametrize(
    ("prompt", "text", "message"),
    [
        ("{body} is about {Topic}", None, "both text and label"),
        ("{body} is about {3}", None, "by both its name and its position"),
        ("Which topic?", "body", "names no column"),
        ("{title}", "body", "lacks the column 'body'"),
        ("{body", None, "brace without its partner"),
        ('Answer as {"topic": 1}. {body}', None, "braces that name no column"),
        ("{bdy}", None, "no column 'bdy'"),
    ],
)
def test_a_bad_prompt_is_refused(prompt, text, message):
    with pytest.raises(InputError, match=message):
        sample(prompted(prompt, text))


def as_read(folder, pieces, most):
    return load_tokenizer(folder).decode(
        [token for token in tokenize(folder, [pieces], most)[0] if token >= 0]
    )


def test_the_longest_texts_lose_their_middles_and_the_prompt_nothing(toy_writers):
    pieces = (
        "Which topic? ",
        "Short",
        ": ",
        "abcdefghijklmnopqrstuvwxyz",
        " - ",
        "0123456789" * 3,
        "\nAnswer:",
    )
    assert as_read(toy_writers["t5"], pieces, 200) == "".join(pieces) + "</s>"
    assert (
        as_read(toy_writers["t5"], pieces, 52) == "Which topic? Short: abcdevwxyz - 0123456789\nAnswer:</s>"
    )
    assert as_read(toy_writers["gpt2"], pieces, 49) == "Which topic? Short: abcdvwxyz - 012356789\nAnswer:"
    with pytest.raises(InputError, match="needs 48 tokens"):
        as_read(toy_writers["t5"], pieces, 47)


def test_answers_match_whatever_their_case_punctuation_and_spacing():
    assert answer_key(" Very-negative.\n") == answer_key("very  negative") != answer_key("negative")
    assert answer_key("«Café»") == answer_key("CAFE\u0301") != answer_key("cafe")


def in_words(**labels):
    lines = []
    for task, names in labels.items():
        write_csv(f"{task}.csv", [["text", "label"], *([f"{task} {n}", names[n % 2]] for n in range(10))])
        lines += [
            "[[tasks]]",
            f'name = "{task}"',
            f'train = "{task}.csv"',
            'text = "text"',
            'label = "label"',
        ]
    Path("own.toml").write_text("\n".join(lines))
    return Corpus(load_benchmark("own.toml"), Path(), None, False, in_words=True)


def test_the_same_words_are_one_class_in_every_task():
    corpus = in_words(news=["Sports", "World"], forum=["health", "sports"])
    assert corpus.class_names == ["Sports", "World", "health"]
    assert [sorted(set(task.train.labels)) for task in sample(corpus)] == [[0, 1], [0, 2]]


@pytest.mark.parametrize("names", [["A+", "A"], ["no table", "notable"], ["+", "good"]])
def test_labels_that_exact_match_cannot_tell_apart_are_refused(names):
    with pytest.raises(InputError, match="cannot be told from"):
        sample(in_words(grades=names))


def test_labels_of_two_tasks_that_only_look_alike_are_refused():
    with pytest.raises(InputError, match="'c#' of second cannot be told from the label 'c' of first"):
        sample(in_words(first=["C", "Go"], second=["C#", "Java"]))


def test_a_numbers_sign_and_point_are_no_punctuation():
    corpus = in_words(polarity=["-2", "1.5"], stars=["2", "15"])
    assert sorted(corpus.class_names) == ["-2", "1.5", "15", "2"]
    assert answer_key("(-1).") == answer_key("-1") != answer_key("1.") == answer_key("1")


def test_the_built_in_benchmarks_test_on_dev_and_validate_on_training_examples():
    standard, long = load_benchmark("standard-cl"), load_benchmark("long-sequence")
    assert [len(one.tasks) for one in (standard, long)] == [4, 15]
    assert [len(one.task_orders) for one in (standard, long)] == [3, 3]
    for task in standard.tasks:
        rows = [
            {"instruction": "Which?\n", "input": f"{task.name} {n}", "output": "xy"[n % 2]} for n in range(40)
        ]
        (path := Path("long-sequence", task.train)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(rows))
    # No dev file is here, so none can have been opened.
    first = sample(Corpus(standard, Path(), Path(), validation=True))[0]
    assert first.held_out and first.scored.texts[0].startswith("Which?\ndbpedia ")
    assert all(task.test == f"dev/{task.name}.json" and task.test in task.files for task in long.tasks)
