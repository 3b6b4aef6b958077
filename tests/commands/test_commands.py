import json
import os
import re
import shutil
import tomllib
from pathlib import Path

import pytest

import clbench as package
from clbench.records.settings import ENGINE_VERSION
from clbench.records.store import Store
from clbench.support.files import safe_name
from clbench.support.machine import gpu_count
from tests.helpers.commands import CHECKOUT, PAPER, SMALL_DEMO, clbench, exported, record_files
from tests.helpers.corpora import write_csv, write_zhang

SWEEP = f"run {SMALL_DEMO} --methods paper --orders 1-2 --seeds 0 --set replay_interval=250"
SIZES = {"train_size": 250, "test_size": 250, "replay_interval": 250}
RUNS = Path("results/local/demo/quick/runs")


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    clbench(f"{SWEEP} --jobs 1 --results", folder)
    return folder


@pytest.fixture
def results(swept):
    shutil.copytree(swept, "results/local")


def test_arithmetic_changes_only_with_the_engine_version(swept):
    """If this fails, raise ENGINE_VERSION and store new records: see CONTRIBUTING.md."""
    (stored,) = Store.all_under(CHECKOUT / f"tests/fixtures/engine-{ENGINE_VERSION}")
    now = {record.identity.place: record.result for record in Store.all_under(swept)[0].load()}
    records = stored.load()
    assert {record.method.name for record in records} == set(PAPER)
    for record in records:
        assert now[record.identity.place].mean_loss == pytest.approx(record.result.mean_loss, rel=2e-5)
        assert now[record.identity.place].accuracy == pytest.approx(record.result.accuracy, abs=0.81)


def test_finished_runs_are_not_trained_again(results):
    before = {path: path.read_bytes() for path in record_files()}
    done = clbench(SWEEP)
    assert done.stderr.startswith("Profile quick") and "synthetic" in done.stderr.splitlines()[0]
    assert "0 trained, 16 already done" in done.stderr
    listed = clbench(f"{SWEEP} --methods pmr --orders 1 --seeds 0-1 --dry-run").stdout
    assert listed == "pmr (replay_interval=250), order 1, seed 1\n1 run(s) would be trained; 1 are done.\n"
    assert {path: path.read_bytes() for path in record_files()} == before


def test_a_seed_repeats_whatever_the_jobs_and_whatever_ran_before(swept):
    frame = package.run(PAPER[::-1], 2, [0], benchmark="demo", settings=SIZES, jobs=2)
    assert frame.method.tolist() == PAPER[::-1]
    assert exported() == [row for row in exported(f"--results {swept}") if row["order"] == "2"]
    assert sorted(package.load_results().average) == sorted(frame.average)


def test_the_export_and_the_record(results):
    row = exported()[0]
    columns = "run_id benchmark profile method variant train_size split order seed average acc_yelp"
    assert list(row)[:11] == columns.split()
    tasks = [float(row[f"acc_{task}"]) for task in ("yelp", "agnews", "amazon")]
    assert float(row["average"]) == pytest.approx(sum(tasks) / 3)
    text = record_files()[0].read_text()
    assert len(json.loads(text)["outcome"]["curve"]) == 3
    assert not re.search(r'"/|parliament|excellent', text)


def test_tables_are_printed_and_written(results):
    done = clbench(f"tables {SMALL_DEMO}", PYTHONIOENCODING="ascii")
    assert done.stdout.count("Synthetic data") == 6
    assert "run(s) are missing" in done.stderr
    assert "\\toprule" in clbench(f"tables 2 {SMALL_DEMO} --all-seeds --format latex").stdout
    view = safe_name("test_size 250 train_size 250")
    names = {path.name.replace(f"-{view}", "") for path in RUNS.parent.glob(f"table*-{view}.*")}
    assert names == {f"table{name}.{kind}" for name in [*"123456", "2-all-seeds"] for kind in ("md", "tex")}


def test_a_table_never_mixes_sizes(results):
    done = clbench("tables 1 --benchmark demo")
    assert "[1/5]" not in done.stdout
    assert "also holds runs for: --set train_size=250 --set test_size=250" in done.stderr


def test_validation_runs_and_variants_stay_apart(results):
    before = clbench(f"tables 1 {SMALL_DEMO}").stdout
    done = clbench(f"run {SMALL_DEMO} --validation --methods er --orders 1 --seeds 0 --set memory_size=9,50")
    assert re.search(r"Best for er: memory_size=\d+ ", done.stdout)
    assert "memory_size 50 does not divide among 9 classes" in done.stderr
    assert clbench(f"tables 1 {SMALL_DEMO}").stdout == before
    added = [row for row in exported("--validation") if row not in exported()]
    assert [(row["split"], row["variant"]) for row in added] == [
        ("validation", "memory_size=50"),
        ("validation", "memory_size=9"),
    ]


def test_damaged_records_and_caches_are_named_and_rebuilt(results, swept, monkeypatch):
    shutil.copytree(os.environ["CLBENCH_CACHE"], "cache", ignore=shutil.ignore_patterns(".*"))
    monkeypatch.setenv("CLBENCH_CACHE", "cache")
    record = next(RUNS.glob("pmr-*"))
    for path in [record, *Path("cache").glob("[is]*/**/*.*"), RUNS.parent / "manifest.json"]:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    done = clbench(SWEEP)
    for name in (record.name, ".npz", ".json.gz", "manifest.json"):
        assert f"{name} is damaged" in done.stderr
    assert exported() == exported(f"--results {swept}")


def test_folders_merge_by_copying(results, swept):
    Path("other/demo/quick/runs").mkdir(parents=True)
    for path in RUNS.glob("*-o2-*"):
        path.rename(Path("other/demo/quick/runs", path.name))
    assert len(exported()) == len(exported("--results other")) == 8
    shutil.copytree("other", "results/local", dirs_exist_ok=True)
    assert exported() == exported(f"--results {swept}")


def test_the_export_counts_what_it_leaves_out(results):
    manifest = RUNS.parent / "manifest.json"
    manifest.write_text(re.sub(r'"fingerprint": "', '"fingerprint": "other', manifest.read_text()))
    done = clbench("export")
    assert len(done.stdout.splitlines()) == 1
    assert "16 outdated run(s) are left out; --outdated adds them" in done.stderr
    assert "left out" not in clbench("export --outdated").stderr


def test_an_empty_status_points_to_the_folders_other_runs(results):
    assert "has runs only for: demo/quick" in clbench("status").stderr
    assert "only for" not in clbench(f"status {SMALL_DEMO}").stderr


def test_the_version():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert clbench("--version").stdout == f"clbench {project['version']}\n"
    assert f"\nversion: {project['version']}\n" in (CHECKOUT / "CITATION.cff").read_text()


def test_a_record_of_a_newer_format_is_explained_and_kept(results):
    path = record_files()[0]
    path.write_text(path.read_text().replace('"format": 1', '"format": 99'))
    assert "has format 99, and this clbench reads up to 1" in clbench(SWEEP, status=2).stderr
    assert path.exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --methods oml_er", "unknown method 'oml_er'. Did you mean 'oml-er'?"),
        ("run --profile smal", "Did you mean 'small'?"),
        ("run --set inner_rl=1", "Did you mean 'inner_lr'?"),
        (
            "run --methods naive --set inner_lr=1",
            "no chosen method has the setting inner_lr; these have: maml",
        ),
        ("run --set lr=fast", "bad setting lr"),
        ("run --set pmr.selection=closest", "Choose from: nearest, farthest, random"),
        ("run --set lr=1 --set lr=2", "--set lr is given twice; keep one, or sweep with --set lr=1,2"),
        ("run --orders 7", "there is no order 7; choose from 1-6"),
        ("run --seeds x", "cannot read the seed 'x'"),
        ("run --benchmark demo --set memory_size=8", "less than the 9 classes"),
        ("run --benchmark demo --set train_size=9999", "try --set train_size=5000"),
        ("run --benchmark gone.toml", "gone.toml does not exist"),
        ("run --data gone", "the data folder gone does not exist"),
        ("run --data data", "line 2: the label '9' is not among 1-4"),
        ("run --jobs 0", "--jobs must be 1 or more"),
        ("run --no-wait", "need --backend slurm"),
        ("tables 7", "unknown table '7'"),
        ("tables --run --format html", "unknown format 'html'"),
        pytest.param(
            "run --device cuda",
            "no CUDA GPU was found",
            marks=pytest.mark.skipif(gpu_count(), reason="has one"),
        ),
    ],
)
def test_bad_input_is_refused_before_any_training(command, message, monkeypatch):
    write_csv(write_zhang() / "ag_news_csv/train.csv", [[1, "a", "b"], [9, "a", "b"]])
    # With --data, so that nothing could be downloaded.
    monkeypatch.setenv("CLBENCH_DATA", "data")
    done = clbench(command, status=2)
    assert message in done.stderr.partition("error: ")[2]
    assert len(done.stderr.splitlines()) <= 3
    assert not Path("results").exists()


def test_the_benchmark_compares_equal_work(toy_encoder):
    command = f"bench {SMALL_DEMO} --profile small --rows 100 --repeats 1 --set threads=1 --set max_tokens=20"
    output = clbench(command, "--project", "--set", f"encoder={toy_encoder}").stdout
    ratios, _, projection = output.partition("Difference:")
    assert all(f"| {name} " in projection for name in PAPER)
    assert "minutes: 240 runs" in projection
    lines = ratios.splitlines()
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("| ")]
    assert [row[0] for row in rows[1:]] == ["Replay", "OML-ER", "MAML-CL", "LoRA", "Evaluation"]
    assert all(float(row[-1]) < 1e-2 for row in rows[1:])
