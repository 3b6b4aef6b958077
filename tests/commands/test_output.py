"""Files and listings that could mislead, on stored runs."""

import errno
import os
import shutil
from pathlib import Path

import pytest

import clbench
from clbench.records.store import RunFiles
from clbench.reports import report
from tests.commands.in_process import call
from tests.helpers.commands import SMALL_DEMO, write
from tests.helpers.commands import clbench as run_command
from tests.helpers.corpora import write_csv

FOLDER = Path("results/local/demo/quick")


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    run_command(f"run {SMALL_DEMO} --methods er,pmr --orders 1 --seeds 0 --results", folder)
    return folder


@pytest.fixture(autouse=True)
def stored_runs(swept, monkeypatch):
    shutil.copytree(swept, "results/local")
    # Pictures take seconds, and are not what is tested here.
    monkeypatch.setattr(report, "draw_all", lambda *_: [])


def test_a_narrowed_table_or_report_leaves_the_full_files_alone():
    call("report --benchmark demo")
    full = {path: path.read_bytes() for path in FOLDER.glob("*.*")}
    views = ["--methods er", "--methods pmr", "--orders 1", "--seeds 0", "--set lr=0.1"]
    for view in views:
        call(f"tables 1 --benchmark demo {view}")
    call("tables comparisons --benchmark demo --versus er")
    assert Path(call("report --benchmark demo --methods er").stdout.strip()).parent.parent == FOLDER
    assert {path: path.read_bytes() for path in full} == full
    assert len(list(FOLDER.glob("table1-*.tex"))) == len(views)


@pytest.mark.parametrize("command", ["tables 1", "report"])
def test_no_older_csv_stays_beside_a_table(command):
    write(FOLDER / "table1.csv", "older")
    call(f"{command} --benchmark demo")
    assert (FOLDER / "table1.csv").read_text().startswith("Method,Order 1")


@pytest.mark.parametrize("command", ["tables", "report"])
@pytest.mark.parametrize(
    ("folder", "message"), [("results/locl", "does not exist"), ("results", "holds no runs")]
)
def test_a_mistyped_results_folder_is_refused(command, folder, message):
    with pytest.raises(clbench.InputError, match=message):
        call(f"{command} --benchmark demo --results {folder}")
    assert [path.name for path in Path("results").iterdir()] == ["local"]


def test_a_read_only_folder_is_still_shown(monkeypatch, tmp_path):
    # Permissions do not hold for root, whom CI may run as.
    def refuse(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    mkdir = Path.mkdir
    monkeypatch.setattr(
        Path, "mkdir", lambda path, **how: refuse() if "results" in path.parts else mkdir(path, **how)
    )
    monkeypatch.setattr(RunFiles, "is_running", refuse)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    done = call("tables 1 --benchmark demo")
    assert "**Table 1.**" in done.stdout and "only printed" in done.stderr
    assert "missing" in call("status --benchmark demo").stdout
    assert "Table 1" in Path(call("report --benchmark demo").stdout.strip()).read_text()


def test_two_benchmarks_of_one_name_keep_their_own_tables_but_an_edit_replaces_them():
    def table_of(folder, word):
        write_csv(f"{folder}/a.csv", [["t", "l"], *([f"{word} {n}", n % 2] for n in range(20))])
        write(f"{folder}/own.toml", '[[tasks]]\nname = "a"\ntrain = "a.csv"\ntext = "t"\nlabel = "l"')
        run_command(f"run --benchmark {folder}/own.toml --seeds 0 --methods naive")
        return call(f"tables 1 --benchmark {folder}/own.toml").stdout

    own = Path("results/local/own/quick")
    first, second = table_of("first", "cat"), table_of("second", "dog")
    assert [path.read_text() for path in sorted(own.glob("table1*.md"))] == [second, first]
    assert table_of("first", "bird") == (own / "table1.md").read_text() != first


def test_the_export_leaves_out_the_runs_of_a_replaced_encoder():
    assert len(clbench.load_results()) > 0
    # A folder of the encoder's name is found before the download is.
    for name in ("config.json", "model.safetensors", "tokenizer.json"):
        write(f"sentence-transformers/all-MiniLM-L6-v2/{name}", "{}")
    assert set(clbench.load_results(outdated=True).status) == {"outdated"}
