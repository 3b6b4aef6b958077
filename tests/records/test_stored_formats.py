"""What users stored with a release must open whole in every later one. Never edit these fixtures."""

import json
import re

import pytest

import clbench as package
from clbench.records.record import read_record
from clbench.support.files import digest
from tests.helpers.commands import CHECKOUT, record_files, write
from tests.helpers.corpora import open_corpus

FORMAT_1 = CHECKOUT / "tests/fixtures/format-1"


def test_format_1_records_open_whole():
    paths = record_files(FORMAT_1 / "results")
    assert len(paths) == 2
    for path in paths:
        record = read_record(path)
        assert record.model_dump(mode="json") == json.loads(path.read_text())
        assert record.identity.run_id == record.run_id


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        (r'"seed": \d+', '"seed": 7', "identity was changed"),
        (r'("accuracy": \{"\w+": )[\d.]+', r"\1NaN", "finite number"),
        (r'Z"', '"', "timezone"),
    ],
)
def test_an_edited_record_is_damaged(right, wrong, cause):
    (text,) = [path.read_text() for path in record_files(FORMAT_1 / "results") if "failed" not in path.name]
    with pytest.raises(ValueError, match=cause):
        read_record(write("edited.json", re.sub(right, wrong, text)))


def test_a_record_keeps_its_id_when_todays_identity_would_hash_otherwise():
    values = json.loads(record_files(FORMAT_1 / "results")[1].read_text())
    # Today this value is implied, and so is left out of a hash.
    values["identity"]["config"]["settings"]["epochs"] = 1
    values["run_id"] = digest(values["identity"])
    assert read_record(write("other.json", json.dumps(values))).run_id == values["run_id"]


def test_a_format_1_folder_loads():
    frame = package.load_results(FORMAT_1 / "results", failed=True, outdated=True)
    assert frame.average.isna().tolist() == [False, True]
    assert {"acc_fruit", "acc_tools"} <= set(frame.columns)


def test_a_format_1_benchmark_gives_the_data_that_its_records_name():
    corpus, record = open_corpus(FORMAT_1 / "shop.toml"), read_record(record_files(FORMAT_1 / "results")[0])
    assert corpus.fingerprint == record.identity.data
    assert corpus.benchmark.task_orders == (("tools", "fruit"),)


def test_the_public_names():
    names = "InputError MemorySize MetaStrategy StoreStream Strategy SweepError Task load_results run"
    assert set(names.split()) <= set(package.__all__)
    assert all(getattr(package, name) is not None for name in package.__all__)
