"""Small data files, and reading them."""

import csv
from pathlib import Path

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


def sample(corpus, **sizes):
    return corpus.sample(Settings(encoder="x", frozen=True, lr=1, inner_lr=1, **sizes))
