import contextlib
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import clbench
from clbench.commands.published_files import stale_files
from clbench.records.store import Store
from clbench.records.tuning import read_tuning
from tests.commands.in_process import call
from tests.helpers.commands import write
from tests.helpers.corpora import write_csv

PLANTED = '''
import math

import torch

from clbench import Strategy


class Planted(Strategy):
    """Nearest class mean, wrong the more often the further `knob` is from 100."""

    name = "planted"
    uses_lr = False
    knob: float = 3.0

    def build_optimizer(self):
        return None

    def make_state(self):
        self.sums = torch.zeros(self.classes, (self.model.hidden or self.model.head).in_features)

    def training_step(self, **kwargs):
        self.sums.index_add_(0, self.mb_y, self.model.encode(self.mb_x).detach())

    def predict(self, x):
        scores = self.model.encode(x) @ torch.nn.functional.normalize(self.sums).T
        scores[: round(len(x) * abs(math.log10(self.knob / 100)) / 4)] *= -1
        return scores * (math.nan if self.knob < 0.05 else 1)
'''
TASKS = {"animals": ["horse", "whale"], "things": ["violin", "rocket"]}
OWN = "--benchmark own.toml"
TUNE = f"tune {OWN} --methods planted,naive --orders 1 --jobs 1 --trials"
RUNS = f"{OWN} --orders 1 --seeds 0-1"
FOLDER = Path("results/local/own/quick")


def write_examples(split, swapped=False):
    for task, words in TASKS.items():
        rows = [[f"a {words[n % 2]}, {split} {n}", words[(n + swapped) % 2]] for n in range(40)]
        write_csv(f"{task}-{split}.csv", [["text", "label"], *rows])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("project")):
        write("methods/planted.py", PLANTED)
        write("methods/search.toml", "[planted]\nknob = { low = 1e-4, high = 1e5 }")
        write_examples("train")
        write_examples("test")
        tasks = [
            f'[[tasks]]\nname = "{task}"\ntrain = "{task}-train.csv"\ntest = "{task}-test.csv"\n'
            'text = "text"\nlabel = "label"\n'
            for task in TASKS
        ]
        write("own.toml", "".join(["[settings]\nvalidation_share = 0.5\n", *tasks]))
        done = call(f"tables leaderboard {RUNS} --methods planted,naive --run --tuned --trials 6 --jobs 1")
        shutil.copytree(folder, pristine := tmp_path_factory.mktemp("pristine"), dirs_exist_ok=True)
    return folder, pristine, done


@pytest.fixture(autouse=True)
def in_project(project, empty_folder, monkeypatch):
    """Always at one place, since a method's file is imported again wherever it is new."""
    folder, pristine, _ = project
    shutil.rmtree(folder)
    shutil.copytree(pristine, folder)
    monkeypatch.chdir(folder)
    # Pictures take seconds, and the project has drawn one.
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    monkeypatch.setattr("clbench.reports.figures.drawing._with_palette", lambda _: b"")


def winner():
    return read_tuning(FOLDER / "tuned.toml").methods["planted"].winner["knob"]


def validation_runs():
    return Counter(run.method.name for run in Store(FOLDER).load() if run.identity.split == "validation")


def test_the_search_finds_a_planted_optimum_past_diverged_trials(project):
    planted, naive = (read_tuning(FOLDER / "tuned.toml").methods[name] for name in ("planted", "naive"))
    assert planted.winner == {"knob": pytest.approx(100, rel=0.1)}
    assert any(trial.score is None for trial in planted.trials)
    assert (len(naive.trials), naive.trials[0].settings) == (6, {"lr": 3e-4})
    assert re.search(r"planted.* +\| +\*\*100.00\*\*", project[2].stdout)
    assert re.search("Tuned with 6 trials a method.*: 14 runs each", project[2].stdout)
    assert validation_runs() == {"planted": 14, "naive": 14}
    seeds = {(run.identity.split, run.identity.seed) for run in Store(FOLDER).load()}
    assert seeds == {
        ("validation", 1000),
        ("validation", 1001),
        ("validation", 1002),
        ("test", 0),
        ("test", 1),
    }
    assert (FOLDER / "tuning.png").read_bytes().startswith(b"\x89PNG")


def test_other_test_labels_change_no_winner():
    write_examples("test", swapped=True)
    assert "12 trained" in call(f"{TUNE} 6 --methods planted --results anew").stderr
    anew, before = (read_tuning(folder / "tuned.toml") for folder in (Path("anew/own/quick"), FOLDER))
    assert anew.methods["planted"] == before.methods["planted"]
    call(f"status {RUNS} --tuned")


def test_trials_are_kept_and_another_budget_is_pointed_out():
    assert "0 trained, 0 diverged or failed" in call(f"{TUNE} 6").stderr
    assert "unequal budgets" in call(f"{TUNE} 1 --methods planted").stderr
    assert "unequal budgets" in call(f"tables leaderboard {RUNS} --tuned").stdout


def test_a_short_list_gets_as_many_runs_as_a_range():
    write("methods/search.toml", "[planted]\nknob = [100, 3]")
    shutil.rmtree(FOLDER)
    assert re.search("Tuned with 3 trials a method.*: 9 runs each", call(f"{TUNE} 3").stdout)
    assert validation_runs() == {"planted": 9, "naive": 9}
    assert read_tuning(FOLDER / "tuned.toml").methods["planted"].winner == {"knob": 100}


def test_every_validation_run_of_a_method_counts_against_its_budget(project):
    assert "more validation runs" not in project[2].stdout
    call(f"run {OWN} --validation --methods planted --orders 1 --seeds 0 --set batch_size=4,5,6 --jobs 1")
    caveat = "more validation runs than the budget, in all: planted 17."
    assert caveat in call(f"tables leaderboard {RUNS} --tuned").stdout
    call(f"publish {OWN}")
    assert caveat in call(f"tables leaderboard {RUNS} --tuned --results results/published").stdout


def test_a_caption_names_the_orders_and_seeds_that_have_runs():
    board = call(f"tables leaderboard {OWN} --tuned").stdout
    assert "over order 1 and 2 seeds" in board
    assert "[2/10]" in board


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_text("def broken(")])
def test_the_export_says_when_it_cannot_tell_whether_runs_are_current(lose):
    assert "as they are" not in call("export --tuned").stderr
    lose(Path("methods/planted.py"))
    done = call("export --tuned")
    assert done.stdout.count("planted") == 2
    assert re.findall(r"The file of (\S+) was not found or did not load", done.stderr) == ["planted"]


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda: write_examples("train", swapped=True), "", "the data"),
        (lambda: write("methods/search.toml", "[planted]\nknob = [1, 2]"), "", "its search space"),
        (lambda: write("methods/planted.py", PLANTED.replace("/ 4", "/ 5")), "", "its code"),
        (lambda: None, "--set max_tokens=9", r"the settings \(then max_tokens=200\)"),
    ],
)
def test_a_winner_serves_only_what_it_was_found_on_unless_it_is_asked_for(change, options, cause):
    change()
    with pytest.raises(clbench.InputError, match=f"planted.* tuned: {cause}.*--tuned-from"):
        call(f"tables leaderboard {RUNS} --tuned --run {options}")
    assert "planted" in call(f"status {RUNS} {options} --tuned-from", FOLDER / "tuned.toml").stdout


def test_a_winner_needs_what_its_trials_held_fixed():
    call(f"{TUNE} 1 --methods planted --set batch_size=5")
    with pytest.raises(clbench.InputError, match="the trials had batch_size=5"):
        call(f"status {RUNS} --tuned")
    call(f"status {RUNS} --tuned --set planted.batch_size=5 --set test_size=10")


def test_only_tuned_methods_are_shown_and_untuned_tables_show_no_winner():
    assert "4 done, 0 running, 0 failed, 0 outdated, 0 missing" in call(f"status {RUNS} --tuned").stdout
    assert "knob" not in call(f"tables 1 {RUNS}").stdout
    frame = clbench.load_results(tuned=True, validation=True).query("method == 'planted'")
    assert (list(frame.variant), list(frame.average)) == ([f"knob={winner()}"] * 5, [100] * 5)
    with pytest.raises(clbench.InputError, match="no winner for er"):
        call(f"run {RUNS} --tuned --methods er,planted")
    with pytest.raises(clbench.InputError, match="there are no winners"):
        call("run --benchmark demo --tuned")
    elsewhere = call(
        "run --benchmark demo --orders 1 --seeds 0 --dry-run --tuned-from", FOLDER / "tuned.toml"
    )
    assert f"planted (knob={winner()}), order 1, seed 0" in elsewhere.stdout


def test_tuned_runs_are_published_with_their_trials_and_can_be_checked():
    before = call(f"tables leaderboard {RUNS} --tuned").stdout
    call(f"publish {OWN}")
    published = Path("results/published/own/quick")
    assert (published / "tuned.toml").read_text() == (FOLDER / "tuned.toml").read_text()
    assert len(Store(published).load()) == 4
    assert {path.name for path in published.glob("[!.]*")} == {
        "runs.jsonl.xz",
        "manifest.json",
        "tuned.toml",
        "report-tuned.md",
        "benchmark",
        "code",
    }
    # Two seeds have no best three, so each table is there once.
    assert (published / "report-tuned.md").read_text().count("**Leaderboard.**") == 1
    assert not any(stale_files(Path("results/published")).values())
    assert call(f"tables leaderboard {OWN} --orders 1 --tuned --results results/published").stdout == before
    assert "Checked 2 run(s)" in call(f"check {OWN} --tuned --methods planted --update --jobs 1").stdout
    assert all(run.tuned for run in Store(published).load() if run.method.name == "planted")


def test_an_update_keeps_a_variant_of_a_winner_among_the_tuned_runs():
    variant = f"{OWN} --methods planted --orders 1 --seeds 0 --set knob=10 --jobs 1"
    call(f"run {variant} --tuned")
    call(f"publish {OWN}")
    report = Path("results/published/own/quick/report-tuned.md")
    assert "knob=10" in (before := report.read_text())
    assert "Checked 1 run(s)" in call(f"check {variant} --update").stdout
    assert report.read_text() == before


def test_the_published_summary_follows_the_boards_that_have_winners_of_their_own():
    root, own = Path("results/published"), Path("own.toml").read_text()
    readme = write("README.md", "<!-- published: summary-quick: Naive -->\n<!-- end -->\n")
    call(f"publish {OWN}")
    borrowing = f"--benchmark {write('borrower.toml', own)} --tuned-from {FOLDER}/tuned.toml"
    call(f"run {borrowing} --methods naive --orders 1 --seeds 0 --jobs 1")
    call(f"publish {borrowing}")
    assert not list(root.glob("summary*"))

    other = f"--benchmark {write('Other.toml', own)}"
    done = call(
        f"tables leaderboard {other} --orders 1 --seeds 0 --methods naive --run --tuned --trials 1 --jobs 1"
    )
    call(f"publish {other}")
    score = re.search(r"\| Naive.*?(\d+\.\d\d)", done.stdout)[1]
    assert re.search(r"Method +\| +Other \| +own \| +Mean rank", readme.read_text())
    assert re.search(rf"\| Naive +\| +\**{score}\** \|", readme.read_text())
    assert "planted" not in readme.read_text()
    page = root / "summary-quick.md"
    assert "planted" in page.read_text()
    assert not any(stale_files(root).values())

    page.write_text(page.read_text().replace(score, "1.00"))
    (root / "summary-quick.png").unlink()
    readme.write_text(readme.read_text().replace(": Naive", ": Naive; ER"))
    stale = {Path(name).name for name, problem in stale_files(root).items() if problem}
    assert stale == {"summary-quick.md", "summary-quick.png", "README.md"}
