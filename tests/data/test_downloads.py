"""Every address here is a server of the test's own, on loopback."""

import hashlib
import shutil
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import datasets
import pandas as pd
import pytest

from clbench import InputError
from clbench.data.download import HubSplit
from clbench.support import network
from tests.helpers.commands import clbench, write
from tests.helpers.corpora import open_corpus, sample, write_zhang, zhang_rows


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("CLBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")


@pytest.fixture
def server(tmp_path):
    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            served.requests.append(self.command)

    write_zhang(sets={"news_csv": 4})
    shutil.make_archive("news", "gztar", "data", "news_csv")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as served:
        served.requests = []
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture
def unused_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def archive(server, name="news.tar.gz", md5=None):
    content = Path("news.tar.gz").read_bytes()
    md5 = md5 or hashlib.md5(content).hexdigest()
    return (
        f'{{ url = "http://127.0.0.1:{server.server_port}/{name}", bytes = {len(content)}, md5 = "{md5}" }}'
    )


def benchmark(*downloads, rows=40):
    return write(
        "news.toml",
        f"""
        [[tasks]]
        name = "news"
        zhang = "news_csv"
        classes = 4
        public_rows = {{ train = {rows}, test = 40 }}
        downloads = [{", ".join(downloads)}]
        """,
    )


def test_an_archive_is_downloaded_once(server):
    path = benchmark(archive(server))
    expected = open_corpus(path, Path("data")).fingerprint
    assert [open_corpus(path).fingerprint for _ in range(2)] == [expected] * 2
    assert server.requests.count("GET") == 1


def test_a_wrong_checksum_keeps_nothing(server):
    with pytest.raises(InputError, match=r"MD5 [0-9a-f]{32}, not"):
        sample(open_corpus(benchmark(archive(server, md5="0" * 32))))
    assert not list(Path("cache/downloads").iterdir())


def test_a_wrong_number_of_rows_is_refused(server):
    with pytest.raises(InputError, match="has 40 train rows, not 41"):
        sample(open_corpus(benchmark(archive(server), rows=41)))


def test_a_hub_copy_stands_in_for_a_missing_archive(server, monkeypatch, capsys):
    def fetch(self):
        rows = pd.DataFrame(zhang_rows("news_csv", self._split, 4), columns=["label", "title", "content"])
        rows.assign(label=rows.label - 1).to_parquet(f"{self._split}.parquet")
        return Path(f"{self._split}.parquet")

    monkeypatch.setattr(HubSplit, "fetch", fetch)
    path = benchmark(archive(server, "gone.tgz"), '{ dataset = "a/b", text = ["title", "content"] }')
    assert open_corpus(path).fingerprint == open_corpus(path, Path("data")).fingerprint
    assert "trying the next source" in capsys.readouterr().err


def test_a_data_set_is_read_through_datasets_with_its_class_names():
    features = datasets.Features(body=datasets.Value("string"), kind=datasets.ClassLabel(names=["z", "a"]))
    for split in ("train", "test"):
        rows = {"body": [f"{split} z", f"{split} a"], "kind": [0, 1]}
        datasets.Dataset.from_dict(rows, features).to_parquet(f"local-set/{split}.parquet")
    task = 'name = "t"\ndataset = "local-set"\ntest = "test"\ntext = "body"\nlabel = "kind"'
    corpus = open_corpus(write("own.toml", f"[[tasks]]\n{task}"))
    assert corpus.classes == {("t", "a"): 0, ("t", "z"): 1}
    assert sample(corpus)[0].test.texts == ["test a", "test z"]


def test_with_no_data_and_no_network_the_error_says_what_to_do(unused_port):
    address = f"http://127.0.0.1:{unused_port.getsockname()[1]}"
    error = clbench("data", status=2, HF_ENDPOINT=address).stderr
    assert "cannot download Yelp (no answer from 127.0.0.1" in error
    assert "Pass --data DIR" in error


def test_a_server_that_never_answers_is_given_up(unused_port, monkeypatch):
    unused_port.listen()
    monkeypatch.setattr(network, "DEADLINE_SECONDS", 0.2)
    with pytest.raises(ConnectionError, match="no answer"):
        network.require_reachable(f"http://127.0.0.1:{unused_port.getsockname()[1]}")
