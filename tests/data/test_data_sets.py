"""A file gives the same examples through `dataset` as through `train`."""

import json
import zipfile

import datasets
import pytest

from clbench import InputError
from tests.helpers.commands import write
from tests.helpers.corpora import examples, one_task, open_corpus, sample, write_counts, write_csv

HEADER = ["text", "label"]
AWKWARD = [["N/A", "1.1"], ['"so it began', "1.10"], ["null", "2"], ['and ended"', "1.1"], ["007", "1.10"]]
ROUTES = {
    "dataset": {"dataset": "set", "test": "test"},
    "files": {"train": "set/train.parquet", "test": "set/test.parquet"},
}


@pytest.fixture(autouse=True)
def own_datasets_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "EXTRACTED_DATASETS_PATH", tmp_path / "extracted")


def write_coded(split, codes, names=("owl", "bat")):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=list(names)))
    rows = {"text": [f"{split} {n}" for n in range(len(codes))], "label": codes}
    datasets.Dataset.from_dict(rows, features).to_parquet(f"set/{split}.parquet")


def write_card(card):
    write("set/README.md", f"---\n{json.dumps(card)}\n---\n")


def write_awkward(suffix):
    name = f"set/train.{suffix}"
    if suffix == "csv":
        write_csv(name, [HEADER, *AWKWARD])
    elif suffix == "tsv":
        write(name, "".join(f"{text}\t{label}\n" for text, label in [HEADER, *AWKWARD]))
    elif suffix == "jsonl":
        write(name, "".join(f'{{"text": {json.dumps(text)}, "label": {label}}}\n' for text, label in AWKWARD))
    else:
        table = datasets.Dataset.from_list([dict(zip(HEADER, row, strict=True)) for row in AWKWARD])
        table.to_parquet(name)
    return name


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
def test_quotes_missing_value_words_and_decimals_are_kept(suffix):
    files, data_set = one_task(train=write_awkward(suffix)), one_task(dataset="set")
    assert examples(files) == examples(data_set) == AWKWARD
    assert (files.fingerprint, files.notes()) == (data_set.fingerprint, data_set.notes())
    assert data_set.origin == "local"


def test_a_zipped_table_is_read_like_a_plain_one_and_named_in_messages(tmp_path):
    (tmp_path / "set").mkdir()
    with zipfile.ZipFile("set/train.zip", "w") as archive:
        archive.write(write_csv("inner.csv", [HEADER, *AWKWARD]))
    assert examples(one_task(dataset="set")) == AWKWARD
    with pytest.raises(InputError, match=r"set/train\.zip/inner\.csv, line 1: no column 'body'"):
        sample(one_task(dataset="set", text="body"))


@pytest.mark.parametrize("route", ROUTES)
def test_numbers_stand_for_declared_names_and_minus_one_for_none(route):
    write_coded("train", [0, -1, 1, -1])
    write_coded("test", [-1, 1])
    corpus = one_task(**ROUTES[route])
    assert examples(corpus) == [["train 0", "owl"], ["train 2", "bat"]]
    assert examples(corpus, "test") == [["test 1", "bat"]]
    assert corpus.classes == {("t", "bat"): 0, ("t", "owl"): 1}
    assert corpus.notes()[0].endswith("set/train.parquet: skipped 2 unlabelled example(s) (first: row 2)")


@pytest.mark.parametrize("route", ROUTES)
def test_a_split_with_hidden_labels_is_refused_by_name(route):
    write_coded("train", [0, 1])
    write_coded("test", [-1, -1])
    with pytest.raises(InputError, match=r"set/test\.parquet: the test split of task 't' has no labels"):
        sample(one_task(**ROUTES[route]))


def test_declared_names_that_are_numbers_are_not_mistaken_for_codes():
    write_coded("train", [0, 1, 2], names="123")
    assert [label for _, label in examples(one_task(train="set/train.parquet"))] == ["1", "2", "3"]


def test_declared_classes_are_never_merged():
    write_coded("train", [0, 1], names=("US", "us"))
    with pytest.raises(InputError, match="declares the classes 'US' and 'us'"):
        sample(one_task(train="set/train.parquet"))
    assert len(one_task(train="set/train.parquet", case_sensitive=True).classes) == 2


def test_names_beside_numbers_are_refused_until_the_user_chooses():
    write_coded("train", [0, 1, 0, 1])
    keys = {"train": "set/train.parquet", "label_space": "s"}
    numbered = write_counts("b.csv", {0: 2, 1: 2})
    with pytest.raises(
        InputError, match="Only one of the files names its classes, so try class_names = false"
    ):
        sample(one_task(test=numbered, **keys))
    other = '[[tasks]]\nname = "u"\ntrain = "b.csv"\ntext = "text"\nlabel = "label"\nlabel_space = "s"'
    with pytest.raises(InputError, match="to share classes by name, or false to share them by number"):
        sample(one_task(other, **keys))
    assert list(one_task(other, class_names=False, **keys).classes) == [("s", "0"), ("s", "1")]


def test_a_card_gives_columns_delimiter_and_class_names():
    write("set/rows.csv", "1;squeaks, softly\n0;hoots, loudly\n-1;is silent, mostly\n")
    features = [
        {"name": "label", "dtype": {"class_label": {"names": ["owl", "bat"]}}},
        {"name": "text", "dtype": "string"},
    ]
    config = {"config_name": "default", "data_files": "rows.csv", "sep": ";", "column_names": HEADER[::-1]}
    write_card({"configs": [config], "dataset_info": {"features": features}})
    assert examples(one_task(dataset="set")) == [["squeaks, softly", "bat"], ["hoots, loudly", "owl"]]
    write_card({"configs": [config | {"skiprows": 1}]})
    with pytest.raises(InputError, match="its card sets `skiprows`"):
        sample(one_task(dataset="set"))


def test_splits_can_be_sliced_and_added():
    write_coded("train", [0, 1] * 5)
    write_coded("test", [0])
    corpus = one_task(dataset="set", train="train[:20%]+test", test="train[-2:]")
    assert [text for text, _ in examples(corpus)] == ["train 0", "train 1", "test 0"]
    assert [text for text, _ in examples(corpus, "test")] == ["train 8", "train 9"]
    with pytest.raises(InputError, match="would be tested on its training examples"):
        sample(one_task(dataset="set", train="train[:8]", test="train[7:]"))
    with pytest.raises(InputError, match="it has no split 'dev', only train, test"):
        sample(one_task(dataset="set", test="dev"))


def test_an_edited_data_set_is_read_again():
    write_counts("set/train.csv", {"a": 2, "b": 2})
    assert len(one_task(dataset="set").classes) == 2
    write_counts("set/train-2.csv", {"c": 2})
    assert len(open_corpus("own.toml").classes) == 3
