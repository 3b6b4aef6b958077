"""Every address here is a server of the test's own, on loopback."""

import hashlib
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest

from clbench import InputError
from clbench.data.sources import download
from clbench.data.sources.hub import HubSplit
from clbench.support import network
from tests.helpers.commands import clbench, write
from tests.helpers.corpora import one_task, open_corpus, sample, write_counts, write_zhang, zhang_rows


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("CLBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(download, "PAUSE_SECONDS", 0)


class Handler(BaseHTTPRequestHandler):
    """Serves the working folder. Each GET suffers the next of the server's `faults`."""

    def do_HEAD(self):
        if self.server.answers_head:
            self.send_response(200)
            self.end_headers()

    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        self.server.starts.append(start)
        fault = self.server.faults.pop(0) if self.server.faults else None
        path = Path(self.path.removeprefix("/moved").lstrip("/"))
        if fault == "hang up":
            return
        if fault == "redirect":
            self.answer(302, 0, Location=f"/moved{self.path}")
        elif fault == "busy" or not path.is_file():
            self.answer(503 if fault else 404, 0)
        elif start >= path.stat().st_size:
            self.answer(416, 0)
        else:
            start = 0 if fault == "ignore range" else start
            body = path.read_bytes()[start:]
            self.answer(206 if start else 200, len(body))
            self.wfile.write(body[:100] if fault in ("drop", "stall") else body)
            if fault == "stall":
                self.rfile.read(1)

    def answer(self, status, length, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    write_zhang(sets={"news_csv": 4})
    shutil.make_archive("news", "gztar", "data", "news_csv")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.starts, served.faults, served.answers_head = [], [], True
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture
def unused_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def archive(server, name="news.tar.gz", md5=None, size=None):
    content = Path("news.tar.gz").read_bytes()
    md5 = md5 or hashlib.md5(content).hexdigest()
    url = f"http://127.0.0.1:{server.server_port}/{name}"
    return f'{{ url = "{url}", bytes = {size or len(content)}, md5 = "{md5}" }}'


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
    assert server.starts == [0]


def is_fetched_whole(path):
    return open_corpus(path).fingerprint == open_corpus(path, Path("data")).fingerprint


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        (["drop", "drop"], [0, 100, 200]),
        (["stall"], [0, 100]),
        (["redirect", "drop", "redirect"], [0, 0, 100, 100]),
        (["drop", "busy", "hang up"], [0, 100, 100, 100]),
        (["drop", "ignore range"], [0, 100]),
    ],
)
def test_a_broken_download_goes_on_where_it_stopped(server, monkeypatch, faults, starts):
    if "stall" in faults:
        monkeypatch.setattr(download, "STALL_SECONDS", 1)
    server.faults = list(faults)
    assert is_fetched_whole(benchmark(archive(server)))
    assert server.starts == starts


def test_only_attempts_that_bring_nothing_count_towards_giving_up(server, monkeypatch):
    monkeypatch.setattr(download, "RETRIES", 1)
    server.faults = ["drop"] * 3 + ["busy"]
    with pytest.raises(InputError, match=r"failed 2 times in a row .* the 300 bytes so far are kept"):
        sample(open_corpus(benchmark(archive(server))))
    assert is_fetched_whole("news.toml")
    assert server.starts == [0, 100, 200, 300, 300]


def test_a_dropped_first_contact_is_not_taken_for_no_network(server):
    server.answers_head = False
    assert is_fetched_whole(benchmark(archive(server)))


@pytest.mark.parametrize(("suffix", "size"), [(".tgz.part", 50), (".tgz.part", 50_000), (".tgz", 50)])
def test_a_damaged_file_in_the_cache_is_fetched_again(server, suffix, size):
    md5 = hashlib.md5(Path("news.tar.gz").read_bytes()).hexdigest()
    write(f"cache/downloads/{md5}{suffix}", "x" * size)
    assert is_fetched_whole(benchmark(archive(server)))
    assert server.starts[-1] == 0


def test_an_archive_is_judged_by_its_checksum_and_not_its_listed_size(server):
    assert is_fetched_whole(benchmark(archive(server, size=12)))
    assert server.starts == [0]


def pinned(server, sha256=None):
    files = []
    for name in ("train.csv", "test.csv"):
        path = Path(write_counts(f"data/pets/{name}", dict.fromkeys("abcd", 3)))
        url = f"http://127.0.0.1:{server.server_port}/{path.as_posix()}"
        checksum = sha256 or hashlib.sha256(path.read_bytes()).hexdigest()
        files.append(f'files."{name}" = {{ url = "{url}", sha256 = "{checksum}" }}')
    return one_task(*files, table="[split]", tasks=2, folder="pets", train="train.csv", test="test.csv")


def test_pinned_files_are_public_however_they_came(server):
    fetched, given = pinned(server), open_corpus("own.toml", Path("data"))
    assert (fetched.is_local, given.is_local) == (False, True)
    assert (fetched.origin, given.origin, given.notes()) == ("public", "public", [])
    assert fetched.fingerprint == given.fingerprint
    write_counts("data/pets/test.csv", dict.fromkeys("abcd", 2))
    edited = open_corpus("own.toml", Path("data"))
    assert edited.origin == "local"
    assert "pets/test.csv: its SHA-256 is not the published file's" in edited.notes()[0]


def test_a_pinned_file_with_another_checksum_is_refused(server):
    with pytest.raises(InputError, match=r"cannot download pets/train.csv \(.* SHA-256 [0-9a-f]{64}, not 0"):
        sample(pinned(server, "0" * 64))


def test_a_wrong_checksum_keeps_nothing(server):
    with pytest.raises(InputError, match=r"MD5 [0-9a-f]{32}, not"):
        sample(open_corpus(benchmark(archive(server, md5="0" * 32))))
    assert not list(Path("cache/downloads").iterdir())


def test_a_wrong_number_of_rows_is_refused(server):
    with pytest.raises(InputError, match="has 40 train examples, not 41"):
        sample(open_corpus(benchmark(archive(server), rows=41)))


def test_a_hub_copy_stands_in_for_a_missing_archive(server, monkeypatch, capsys):
    def fetch(self):
        rows = pd.DataFrame(zhang_rows("news_csv", self.split, 4), columns=["label", "title", "content"])
        rows.assign(label=rows.label - 1).to_parquet(f"{self.split}.parquet")
        return Path(f"{self.split}.parquet")

    monkeypatch.setattr(HubSplit, "fetch", fetch)
    path = benchmark(archive(server, "gone.tgz"), '{ dataset = "a/b", text = ["title", "content"] }')
    assert is_fetched_whole(path)
    assert server.starts == [0, 0]
    assert "trying the next source" in capsys.readouterr().err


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
