"""From runs to a paper: metrics, published rows, summaries, plots and handing over."""

import contextlib
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import clbench
from clbench.records.tuning import read_tuning
from tests.helpers import docs
from tests.helpers.commands import clbench as command
from tests.helpers.commands import record_files, write
from tests.helpers.corpora import write_csv

OWN = "--benchmark own.toml --orders 1"
MINE = """
    from helper import SCALE

    from clbench import Strategy


    class Mine(Strategy):
        name = "mine"
        weight: float = 1.0

        def before_backward(self):
            self.loss += self.weight * SCALE * self.model.head.weight.square().sum()
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("paper")):
        words = ["horse", "whale", "violin", "rocket"]
        write_csv(
            "all.csv", [["text", "label"], *([f"a {words[n % 4]}, {n}", words[n % 4]] for n in range(200))]
        )
        write("own.toml", '[split]\ntasks = 2\ntrain = "all.csv"\ntext = "text"\nlabel = "label"')
        write("methods/mine.py", MINE)
        write("methods/helper.py", "SCALE = 0.1")
        write("methods/search.toml", "[mine]\nweight = [0.5, 1]")
        docs.write_files("metrics.md")
        command(f"run {OWN} --methods mine,er --seeds 0-1")
        shutil.copytree(folder, pristine := tmp_path_factory.mktemp("pristine"), dirs_exist_ok=True)
    return folder, pristine


@pytest.fixture(autouse=True)
def in_project(project, empty_folder, monkeypatch):
    """Always at one place, since a method's file is imported again wherever it is new."""
    folder, pristine = project
    shutil.rmtree(folder)
    shutil.copytree(pristine, folder)
    monkeypatch.chdir(folder)


def figures(table):
    return {
        name: float(value) for name, value in re.findall(r"^\| (\S+) +\| +\**([\d.]+)", table, re.MULTILINE)
    }


def calibration_error(answers):
    bins = np.minimum(np.floor(answers.confidence * 15), 14)
    gaps = [
        len(one) * abs((one.label == one.predicted).mean() - one.confidence.mean())
        for _, one in answers.groupby(bins)
    ]
    return 100 * sum(gaps) / len(answers)


def test_a_metric_of_ones_own_ranks_stored_runs_and_guides_the_search():
    runs = clbench.load_results()
    errors = runs.run_id.map(
        lambda run: calibration_error(clbench.load_predictions(run, benchmark="own.toml"))
    )
    expected = errors.groupby(runs.method.replace("er", "ER")).mean().sort_values()
    done = command(f"tables leaderboard {OWN} --methods mine,er --seeds 0-1 --run --metric ece")
    assert "0 trained" in done.stderr and "lower is better" in done.stdout
    assert list(figures(done.stdout)) == list(expected.index)
    assert figures(done.stdout) == pytest.approx(expected.to_dict(), abs=0.006)
    command(f"tune {OWN} --methods mine --trials 2 --metric ece")
    search = read_tuning(Path("results/local/own/quick/tuned.toml")).methods["mine"]
    assert search.winner == min(search.trials, key=lambda trial: sum(trial.confirmed)).settings
    assert "for ece on validation data" in command(f"tables leaderboard {OWN} --tuned").stdout


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("return predictions.nothing", "leaderboard --metric bad", "methods/bad.py, line 4: AttributeError"),
        ("return float('nan')", "leaderboard --metric bad", "must be finite"),
        ("return 1", "leaderboard --metric bd", "Did you mean 'bad'"),
        ("return 1", "3 --metric macro_f1", "table 3 is about accuracy"),
    ],
)
def test_a_bad_metric_is_refused(body, options, message):
    write(
        "methods/bad.py",
        f"import clbench\n@clbench.metric(better='higher')\ndef bad(predictions):\n    {body}",
    )
    assert message in command(f"tables {options} {OWN}", status=2).stderr


def test_published_runs_serve_only_the_same_code_and_are_never_copied():
    board = "tables leaderboard --benchmark demo --methods maml,pmr --orders 1 --seeds 0-1"
    published = command(f"{board} --results", Path(clbench.__file__).parents[1] / "results/published").stdout
    done = command(f"{board} --with-published --run")
    assert "0 trained, 4 already done" in done.stderr and figures(done.stdout) == figures(published) != {}
    assert not list(Path("results/local/demo").glob("**/runs*"))
    write("methods/pmr.py", "from clbench import Strategy\nclass Pmr(Strategy):\n    name = 'pmr'")
    done = command(f"{board} --with-published")
    assert list(figures(done.stdout)) == ["MAML"] and "published runs of pmr are of other" in done.stderr
    assert not figures(command(f"{board} --with-published --set train_size=500").stdout)
    assert "maml" in set(clbench.load_results(benchmark="demo", with_published=True).method)


def test_a_summary_has_a_column_for_each_board():
    boards = "own.toml/quick,own.toml/quick:max_tokens=4"
    done = command(f"tables summary --boards {boards} --orders 1 --seeds 0-1 --methods mine,er --run")
    assert re.search(r"Method +\| +own/quick \| +own/quick, max_tokens=4 \| +Mean rank", done.stdout)
    assert figures(done.stdout) == figures(command(f"tables leaderboard {OWN} --seeds 0-1").stdout)
    written = sorted(path.suffix for path in Path("results/local").glob("summary-*"))
    assert written == [".md", ".pdf", ".png", ".tex"]
    assert "add --run" in command("tables summary --boards own.toml/small", status=2).stderr


@pytest.mark.parametrize(("setting", "values"), [("mine.weight", "0,1,100"), ("train_size", "20,40")])
def test_a_plot_shows_the_mean_of_each_values_runs(setting, values):
    done = command(f"plot {setting} {OWN} --methods mine --seeds 0-1 --run --set {setting}={values}")
    runs = clbench.load_results().query("method == 'mine'")
    by_value = (
        runs.train_size
        if setting == "train_size"
        else runs.variant.replace("", "weight=1").str[7:].astype(float)
    )
    shown = {float(x): float(y) for x, y in re.findall(r"\| mine +\| (\d+) +\| +([\d.]+)", done.stdout)}
    assert shown == pytest.approx(runs.average.groupby(by_value).mean().to_dict(), abs=0.006)
    assert {path.suffix for path in Path("results/local/own/quick").glob("plot-*")} == {".png", ".pdf"}
    assert "no method has runs that differ in lr" in command(f"plot lr {OWN}", status=2).stderr


def test_a_report_on_other_data_has_errors_but_none_of_the_papers_tables():
    page = Path(command(f"report {OWN} --seeds 0-1").stdout.strip()).with_suffix(".md").read_text()
    best = next(iter(figures(page)))
    assert "Where methods err" in page and "(confusion.png)" in page and f"minus that of {best}," in page
    assert "Table 1" not in page and "MAML-CL" not in page


def test_a_second_folder_reproduces_what_was_handed_over(tmp_path_factory, monkeypatch):
    command(f"tables leaderboard {OWN} --methods mine --seeds 0 --run --tuned --trials 2")
    command(f"run {OWN} --methods mine --seeds 0 --tuned --set weight=7")
    theirs = tmp_path_factory.mktemp("coauthor")
    write(theirs / "README.md", "Their own.")
    command("publish --benchmark own.toml --to", theirs)
    assert "weight=7" in "".join(path.read_text() for path in theirs.glob("own/quick/report*.md"))
    assert {path.name for path in (theirs / "own/quick/code").iterdir()} == {
        "calibration.py",
        "mine.py",
        "helper.py",
        "search.toml",
    }
    assert not [path for path in theirs.glob("**/*") if path.suffix in (".csv", ".npz")]
    readme, count = (theirs / "README-clbench.md").read_text(), len(record_files()) - 6
    assert "put all.csv into `own/quick/benchmark`" in readme and "torch 2" in readme
    shutil.copy("all.csv", theirs / "own/quick/benchmark")
    monkeypatch.chdir(theirs)
    check = shlex.split(re.search("```sh\nclbench (.*)", readme)[1])
    assert "runs only if you name it" in command(*check[:-2], status=2).stderr
    assert f"Checked {count} run(s)" in command(*check).stdout
    assert Path("README.md").read_text() == "Their own."
