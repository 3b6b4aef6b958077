"""clbench as a package outside the checkout, used from an empty folder."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import docs
from tests.helpers.commands import CHECKOUT, OWN_FILES, SMALL_DEMO, clbench, exported

PIP = [sys.executable, "-m", "pip", "--quiet"]
ALONE = ["--no-deps", "--no-build-isolation"]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    for name in ("clbench", "baselines", "results/published"):
        shutil.copytree(CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "methods").mkdir()
    for name in ("pyproject.toml", "README.md", "LICENSE", *OWN_FILES):
        shutil.copy(CHECKOUT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Sources"]):
        subprocess.run(["git", *command], cwd=folder, check=True)
    return folder


def install(package, site, monkeypatch):
    subprocess.run([*PIP, "install", *ALONE, "--target", site, package], check=True)
    monkeypatch.setenv("PYTHONPATH", str(site))
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "clbench"}


def test_the_page_on_adding_a_method_works_from_a_wheel(sources, tmp_path_factory, monkeypatch):
    wheels, site = tmp_path_factory.mktemp("wheels"), tmp_path_factory.mktemp("site")
    subprocess.run([*PIP, "wheel", *ALONE, "--wheel-dir", wheels, sources], check=True)
    install(next(wheels.iterdir()), site, monkeypatch)
    replay, *_ = docs.write_files("adding-a-method.md")
    assert len(replay.read_text().splitlines()) <= 30
    commands = [line.replace("--benchmark demo", SMALL_DEMO) for line in docs.commands("adding-a-method.md")]
    tested, tuned, tables, _, listing, ewc, lora, _ = [clbench(command) for command in commands]
    assert tested.stdout.count("ok ") == 7
    assert "Best for my-replay:" in tuned.stdout
    assert "| my-replay" in next(Path("results/local/demo/quick").glob("table1-*.md")).read_text()
    assert "my-replay" in tables.stdout.partition("45 samples")[2]
    assert f"{site}/clbench/baselines/er.py" in listing.stdout
    assert "weight = 1.0  (number)" in listing.stdout
    assert "1 trained" in lora.stderr
    assert "No samples" in ewc.stdout
    assert list(Path("results").glob("**/tensorboard/ewc-*/events.*"))
    assert {row["method"] for row in exported()} == {
        "er",
        "my-replay",
        "ewc",
        "lora",
        "memory-query",
        "my-idea",
    }


def test_it_installs_from_a_git_url(sources, tmp_path_factory, monkeypatch):
    site = tmp_path_factory.mktemp("site")
    install(f"git+{sources.as_uri()}", site, monkeypatch)
    # In real processes, so that a worker has to find the installed package itself.
    clbench(f"run {SMALL_DEMO} --methods maml-cl-all --orders 1 --seeds 0", PYTHONPATH=str(site))
    beside = clbench("tables leaderboard --benchmark demo --methods pmr --with-published").stdout
    assert re.search(r"PMR +\| +\*\*\d", beside)
    page = Path(clbench(f"report {SMALL_DEMO}").stdout.strip()).read_text()
    assert "1 finished run;" in page
