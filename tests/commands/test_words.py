"""docs/words.md, as a user follows it."""

import pytest

import clbench as api
from tests.helpers import docs
from tests.helpers.commands import clbench, exported
from tests.helpers.corpora import write_csv


@pytest.fixture(autouse=True)
def tickets():
    docs.write_files("words.md")
    topics = [[f"{'xy'[n % 2] * 3}", f"ticket {n}", ["billing", "delivery"][n % 2]] for n in range(60)]
    write_csv("topics.csv", [["subject", "body", "topic"], *topics])
    write_csv(
        "moods.csv",
        [["body", "mood"], *([f"{n} {'.!'[n % 2]}", ["calm", "angry"][n % 2]] for n in range(60))],
    )


def test_own_prompts_and_an_own_method_reach_the_leaderboard(toy_writers):
    table = clbench(f"{docs.commands('words.md')[-1]} --orders 1 --set encoder={toy_writers['t5']}").stdout
    assert "answering in words" in table and "adapter-rehearsal" in table
    # The prompt lists the options, so it competes with the others.
    assert "O-LoRA" in table and "given the task" not in table


def test_predictions_are_words_and_methods_that_need_scores_are_skipped(toy_writers):
    options = (
        f"--profile t5 --benchmark tickets.toml --orders 1 --seeds 0 --set encoder={toy_writers['gpt2']}"
    )
    done = clbench(
        f"run {options} --methods joint,der++,maml,slda --set lr=0.01 --set epochs=12 --tensorboard"
    )
    assert "they need class scores, and this model answers in words: der++, maml, slda" in done.stderr
    (run,) = exported()
    answers = api.load_predictions(run["run_id"], benchmark="tickets.toml", profile="t5")
    assert answers.text.str.fullmatch(r"Is it \w+ or \w+\? .*\nAnswer:").all()
    right = answers.label == answers.predicted
    assert 0 < float(run["average"]) == pytest.approx(100 * right.groupby(answers.task).mean().mean())
    assert 0 < answers.confidence[right].min() < 1


def test_a_method_can_be_checked_and_timed_in_words(toy_writers):
    options = f"--profile t5 --benchmark tickets.toml --set encoder={toy_writers['t5']}"
    # A random model's adapters cannot learn to spell from so few examples.
    checks = clbench(f"methods test adapter-rehearsal {options}", status=1).stdout.splitlines()
    assert [line for line in checks if "FAIL" in line] == [line for line in checks if "learns one" in line]
    rows = [line.split("|") for line in clbench(f"bench {options} --rows 8").stdout.splitlines()]
    differences = {row[1].strip(): float(row[-2]) for row in rows[4:6]}
    assert differences["LoRA"] < 1e-2 and differences["Evaluation"] == 0


def test_what_cannot_work_is_refused_before_any_run(toy_writers):
    run = "run --benchmark tickets.toml --methods naive"
    assert "use --profile t5" in clbench(f"{run} --profile small --set answers_in=words", status=2).stderr
    decoder = f"{run} --profile t5 --set encoder={toy_writers['gpt2']}"
    assert "at most 974 tokens" in clbench(f"{decoder} --set max_tokens=1024", status=2).stderr
    assert "raise max_tokens" in clbench(f"{decoder} --set max_tokens=30", status=2).stderr
    data = f"data --benchmark tickets.toml --profile t5 --set encoder={toy_writers['gpt2']}"
    assert "at most 974 tokens" in clbench(f"{data} --set max_tokens=1024", status=2).stderr
    write_csv("moods.csv", [["body", "mood"], *([f"{n}", ["calm", "fâché"][n % 2]] for n in range(60))])
    assert "cannot spell the label 'fâché'" in clbench(data, status=2).stderr
