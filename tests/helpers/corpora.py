"""Small data files, and reading them."""

import csv
import json
from pathlib import Path

import numpy as np

from clbench.data.corpus import Corpus
from clbench.data.spec import benchmark_path, load_benchmark
from clbench.records.settings import Settings

ZHANG = {"yelp_review_full_csv": 5, "ag_news_csv": 4, "amazon_review_full_csv": 5}


def write_csv(path, rows, encoding="utf-8", **dialect):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def zhang_rows(name, split, classes, count=40):
    return [[row % classes + 1, f"Title {row}", f"{name} {split} body {row}"] for row in range(count)]


def write_zhang(folder="data", sets=ZHANG):
    for name, classes in sets.items():
        for split in ("train", "test"):
            rows = zhang_rows(name, split, classes)
            write_csv(Path(folder, name, f"{split}.csv"), rows, quoting=csv.QUOTE_ALL)
    return Path(folder)


def open_corpus(benchmark, data=None, validation=False):
    return Corpus(load_benchmark(benchmark), benchmark_path(benchmark).parent, data, validation)


def settings(**sizes):
    return Settings(encoder="x", frozen=True, lr=1, inner_lr=1, **sizes)


def sample(corpus, **sizes):
    return corpus.sample(settings(**sizes))


def one_task(*lines, table='[[tasks]]\nname = "t"', validation=False, **keys):
    """The corpus of a benchmark file with these keys. `text` and `label` name themselves by default."""
    keys = {"text": "text", "label": "label"} | keys
    written = [f"{key} = {json.dumps(value)}" for key, value in keys.items() if value is not None]
    Path("own.toml").write_text("\n".join([table, *written, *lines]), encoding="utf-8")
    return open_corpus("own.toml", validation=validation)


def examples(corpus, split="train"):
    """Every [text, label] that the first task's split gives, in the order of its files."""
    found = corpus.scans[corpus.benchmark.tasks[0].name, split]
    texts = found.texts(np.arange(len(found.labels)))
    return [[text, found.classes[label]] for text, label in zip(texts, found.labels, strict=True)]


def write_counts(path, counts):
    """A table with as many examples of each label as `counts` says."""
    rows = [[f"{path} {label} {n}", label] for label, count in counts.items() for n in range(count)]
    return str(write_csv(path, [["text", "label"], *rows]))
