import re
from pathlib import Path

import pytest

from tests.helpers import docs
from tests.helpers.commands import BUILT_IN, clbench, exported, write
from tests.helpers.corpora import write_csv


def test_the_worked_example():
    assert len(docs.write_files("own-data.md")) == 4
    summary, tables = (clbench(command).stdout for command in docs.commands("own-data.md"))
    assert re.search(r"tickets +12 +10 +2 +2 .*\nintents +10 +8 +2 +2 ", summary)
    assert "Fingerprint: " in summary
    assert re.search(r"20 samples +\| ER ", tables)
    assert len(exported()) == 3 * 2 * 5


def test_a_stream_shorter_than_an_episode_is_never_scored_silently():
    docs.write_files("own-data.md")
    done = clbench("tables 2 --run --benchmark support.toml --methods maml-cl-all,oml-er,slda --seeds 0")
    assert "warning: maml-cl-all took no training step" in done.stderr
    assert re.findall(r"(\S+) +\|[^|]*2 untrained\]", done.stdout) == ["MAML-CL-all"]
    assert "An untrained run took no step" in done.stdout


@pytest.mark.parametrize(
    ("names", "frozen"), [(["R&D_50%", "../x"], "false"), (["a|b", "<b>", "=1+1", "café", "e"], "true")]
)
def test_every_method_reaches_the_tables_on_unbalanced_tasks(names, frozen, toy_encoder):
    tasks = ""
    for number, name in enumerate(names):
        labels = ["<i>"] * 90 + ["=A1"] * 30 + ["rare é"] * 3
        write_csv(
            f"own/{number}.csv", [["t", "l"], *([f"{n} {label}", label] for n, label in enumerate(labels))]
        )
        tasks += f'[[tasks]]\nname = "{name}"\ntrain = "{number}.csv"\ntext = "t"\nlabel = "l"\n'
    write("own/my set.toml", f"[settings]\nreplay_interval = 100\nfrozen = {frozen}\n{tasks}")
    options = ["--benchmark", "own/my set.toml", "--set", f"encoder={toy_encoder}"]
    first, second = clbench("tables 1 2 --run --seeds 0 --orders 1-2", *options).stdout.split("**Table 2")
    assert len(re.findall(r"\d \[1/5\]", first)) == 2 * len(BUILT_IN)
    assert f"{15 * len(names)} samples" in second
    assert all(f"acc_{name}" in row for row in exported() for name in names)
    page = Path(clbench("report", *options).stdout.strip())
    assert "<b>" not in page.read_text()
    assert page.parts[:2] == ("results", "local")
    assert not any(str(toy_encoder.parent) in path.read_text() for path in page.parent.rglob("*.json"))


def test_a_text_that_the_encoder_cannot_read_is_warned_of(toy_encoder):
    rows = "text,label\n" + "".join(f"{'суп' if n % 2 else 'чай'} {n},{n % 2}\n" for n in range(60))
    write("ru.csv", rows)
    write("ru.toml", '[[tasks]]\nname = "food"\ntrain = "ru.csv"\ntext = "text"\nlabel = "label"\n')
    done = clbench("run --benchmark ru.toml --methods slda --seeds 0 --set", f"encoder={toy_encoder}")
    assert re.search(r"does not know \d\d% of the tokens in a sample of food", done.stderr)
