"""The shapes in which people keep their examples."""

import json
from pathlib import Path

import pytest

from clbench import InputError
from tests.helpers.commands import write
from tests.helpers.corpora import examples, one_task, sample, write_counts, write_csv

HEADER = ["text", "label"]
PETS = [[f"a {kind} naps, hour {hour}", kind] for kind in ("cat", "dog") for hour in range(3)]
OTHERS = [["a cat yawns", "cat"], ["a dog digs", "dog"]]
BY_POSITION = {"text": 1, "label": 2}


def write_classes(folder, rows):
    for number, (text, label) in enumerate(rows):
        write(f"{folder}/{label}/{number}.txt", f"{text}\n")


@pytest.mark.parametrize(("name", "delimiter"), [("a.tsv", "\t"), ("a.csv", ",")])
def test_a_file_without_a_header_is_read_by_position(name, delimiter):
    write_csv(name, PETS, delimiter=delimiter)
    assert examples(one_task(train=name, **BY_POSITION)) == PETS
    with pytest.raises(
        InputError, match=r"columns are 'a cat naps, hour 0', 'cat'\. If the file has no header"
    ):
        sample(one_task(train=name))


def test_two_possible_delimiters_are_not_guessed_between():
    write_csv("a.csv", PETS, delimiter=";")
    with pytest.raises(InputError, match="both ',' and ';' may separate its columns"):
        sample(one_task(train="a.csv", **BY_POSITION))
    assert examples(one_task(train="a.csv", delimiter=";", **BY_POSITION)) == PETS


def test_a_header_never_becomes_a_class():
    write_csv("a.csv", [HEADER, *PETS, HEADER])
    with pytest.raises(InputError, match="line 1: no other example has the label 'label'"):
        sample(one_task(train="a.csv", **BY_POSITION))
    assert examples(one_task(train="a.csv", header=True, **BY_POSITION)) == PETS
    write_csv("a.csv", [["Pets", ""], HEADER, *PETS])
    with pytest.raises(InputError, match=r"line 2: no other example .* give a column by its name"):
        sample(one_task(train="a.csv", header=True, **BY_POSITION))
    write_csv("a.csv", [["an owl hoots", "owl"], *PETS])
    assert examples(one_task(train="a.csv", header=False, **BY_POSITION))[0] == ["an owl hoots", "owl"]


def test_a_column_without_a_name_is_given_by_position():
    write_csv("a.csv", [["label", ""], *(row[::-1] for row in PETS)])
    assert examples(one_task(train="a.csv", text=2)) == PETS
    with pytest.raises(InputError, match="one column by both its name and its position"):
        sample(one_task(train="a.csv", text=1))


@pytest.mark.parametrize(
    "content", [json.dumps(PETS), json.dumps(PETS, indent=1), "\n".join(map(json.dumps, PETS))]
)
def test_pairs_as_arrays(content):
    write("a.json", content)
    assert examples(one_task(train="a.json", **BY_POSITION)) == PETS
    with pytest.raises(
        InputError, match="is an array, not an object with names; give the columns by position"
    ):
        sample(one_task(train="a.json"))


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_object_of_splits(indent):
    write("a.json", json.dumps({"val": OTHERS[:1], "train": PETS, "test": OTHERS}, indent=indent))
    keys = {"train": "a.json", "test": "a.json", **BY_POSITION}
    corpus = one_task('validation = "a.json"', **keys)
    assert (examples(corpus), examples(corpus, "test")) == (PETS, OTHERS)
    assert examples(one_task('validation = "a.json"', validation=True, **keys), "validation") == OTHERS[:1]
    assert examples(one_task(dataset="a.json", test="val", **BY_POSITION), "test") == OTHERS[:1]


@pytest.mark.parametrize("key", ["train", "dataset"])
def test_a_folder_for_each_class(key):
    write_classes("pets", PETS)
    write("pets/cat/.DS_Store", "litter")
    write("pets/README.txt", "about")
    corpus = one_task(**{key: "pets"}, text=None, label=None)
    assert examples(corpus) == PETS
    (note,) = corpus.notes()
    assert "pets: skipped 1 file(s) outside the folders of the classes" in note


def test_a_data_set_may_hold_folders_of_classes_for_each_split():
    write_classes("pets/train", PETS)
    write_classes("pets/test", OTHERS)
    corpus = one_task(dataset="pets", test="test")
    assert (examples(corpus), examples(corpus, "test")) == (PETS, OTHERS)
    with pytest.raises(InputError, match="pets/test/cat is not a text file"):
        sample(one_task(train="pets"))


def test_a_folder_of_tables_is_not_read_whole():
    write_csv("pets/train.csv", [HEADER, *PETS])
    with pytest.raises(InputError, match=r'pets holds train.csv.* a pattern such as "pets/\*\.csv"'):
        sample(one_task(train="pets"))


def test_a_pattern_reads_its_files_in_order_and_names_the_faulty_one():
    write_csv("parts/2.csv", [HEADER[::-1], [], *(row[::-1] for row in PETS[2:]), []])
    write_csv("parts/1.csv", [HEADER, [], *PETS[:2]])
    write_csv("whole[1].csv", [HEADER, *PETS])
    corpus = one_task(train="parts/*.csv")
    assert corpus.fingerprint == one_task(train="whole[1].csv").fingerprint
    parts = Path("parts").absolute()
    assert corpus.notes() == [f"{parts}/*.csv: skipped 3 blank row(s) (first: {parts}/1.csv, line 2)"]
    write_csv("parts/3.csv", [HEADER, ["a", "cat"], ["b", ""]])
    with pytest.raises(InputError, match=r"parts/3\.csv, line 3: the label is empty"):
        sample(one_task(train="parts/*.csv"))
    with pytest.raises(InputError, match=r"no data file matches .*parts/\*\.tsv"):
        sample(one_task(train="parts/*.tsv"))


@pytest.mark.parametrize(
    ("train", "test"),
    [("a.csv", "link.csv"), ("a*.csv", "a.csv"), ("a.csv", "{}/a.csv"), ("a.json", "a.json")],
)
def test_one_file_under_two_names_is_not_both_trained_and_tested_on(train, test):
    write_csv("a.csv", PETS)
    write("a.json", json.dumps(PETS))
    Path("link.csv").symlink_to("a.csv")
    with pytest.raises(InputError, match="would be tested on its training examples"):
        sample(one_task(train=train, test=test.format(Path.cwd()), **BY_POSITION))


def test_one_json_array_is_not_both_tuned_and_tested_on():
    write("a.json", json.dumps(PETS))
    write("b.json", json.dumps(OTHERS))
    with pytest.raises(InputError, match="would be tuned on its test examples"):
        sample(
            one_task('validation = "b.json"', train="a.json", test="b.json", validation=True, **BY_POSITION)
        )


def test_a_copy_of_the_training_file_is_warned_of():
    for name in ("a.csv", "b.csv"):
        write_csv(name, [HEADER, *PETS])
    (note,) = one_task(train="a.csv", test="b.csv").notes()
    assert note.endswith("b.csv: its test examples are the very ones that are trained on")


def test_a_label_joined_from_two_columns():
    rows = [["a", "Pets", "1.0"], ["b", "pets", "1"], ["c", "x / y", "z"], ["d", "x", "y / z"]]
    write_csv("a.csv", [["text", "area", "kind"], *rows])
    labels = [label for _, label in examples(one_task(train="a.csv", label=["area", "kind"]))]
    assert labels == ["pets / 1", "pets / 1", r"x \/ y / z", r"x / y \/ z"]
    write_csv("a.csv", [["text", "area", "kind"], ["a", "pets", ""]])
    with pytest.raises(InputError, match="line 2: the label is empty"):
        sample(one_task(train="a.csv", label=["area", "kind"]))


def test_each_file_may_have_its_own_encoding():
    rows = [["кот спит", "кот"], ["пёс лает", "пёс"]]
    for name, encoding in (("a1.csv", "cp1251"), ("a2.csv", "koi8-r"), ("b.csv", "utf-8")):
        write_csv(name, [HEADER, *rows], encoding)
    corpus = one_task('encoding = { train = "cp1251", "a2.csv" = "koi8-r" }', train="a?.csv", test="b.csv")
    assert (examples(corpus), examples(corpus, "test")) == (rows * 2, rows)


def test_labels_that_differ_in_case_can_be_kept_apart():
    name = write_counts("a.csv", {"US": 2, "us": 2, "them": 2})
    merged, apart = one_task(train=name), one_task(train=name, case_sensitive=True)
    assert [label for _, label in merged.classes] == ["them", "us"]
    assert "case_sensitive = true" in merged.notes()[0]
    assert ([label for _, label in apart.classes], apart.notes()) == (["US", "them", "us"], [])


def test_a_row_of_totals_is_no_silent_class():
    write_csv("a.csv", [HEADER, *PETS, ["Total", "6"]])
    (note,) = one_task(train="a.csv").notes()
    assert note.endswith("a.csv: 1 label(s) have a single example; check that they are classes (line 8, '6')")


def test_repeated_headers_give_one_note():
    path = write_csv("a.csv", [line for row in PETS for line in (HEADER, row)]).absolute()
    corpus = one_task(train="a.csv")
    assert examples(corpus) == PETS
    assert corpus.notes() == [f"{path}: skipped 5 repeated header(s) (first: line 3)"]


def test_minus_one_in_a_plain_file_is_what_the_user_says():
    name = write_counts("a.csv", {-1: 2, 0: 2, 1: 2})
    kept, skipped = one_task(train=name, unlabelled=[]), one_task(train=name, unlabelled=-1)
    assert (len(kept.classes), kept.notes()) == (3, [])
    assert examples(skipped) == [[f"a.csv {label} {n}", label] for label in "01" for n in range(2)]
    assert "skipped 2 unlabelled example(s)" in skipped.notes()[0]
    with pytest.raises(InputError, match=r"b\.csv: the test split of task 't' has no labels"):
        sample(one_task(train=write_counts("c.csv", {0: 2, 1: 2}), test=write_counts("b.csv", {-1: 3})))


def test_a_validation_source_is_scored_whole_and_no_test_file_is_opened():
    write_csv("a.csv", [HEADER, *PETS])
    write_csv("b.csv", [HEADER, *OTHERS])
    (task,) = sample(one_task('validation = "b.csv"', train="a.csv", test="gone.csv", validation=True))
    assert (len(task.train.texts), task.test.texts, task.held_out) == (6, ["a cat yawns", "a dog digs"], 0)
    with_key = one_task('validation = "gone.csv"', train="a.csv", test="b.csv")
    assert with_key.fingerprint == one_task(train="a.csv", test="b.csv").fingerprint
