import csv
import gzip
import json
import uuid
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clbench import InputError
from clbench.data.readers.layout import Layout
from clbench.data.readers.notes import Notes
from clbench.data.readers.scan import check_is_label_column, scan
from clbench.data.readers.table_file import TableFile
from tests.helpers.corpora import write_csv

ROWS = [["café, “au” lait", "3"], ["N/A", "billing"], ['two\nlines; "quoted"', "3"], ["null", "billing"]]
HEADER = ["body", "topic"]


def source(path):
    return TableFile(Path(path), Layout(("body",), ("topic",)))


def read(path):
    return [[text, label] for _, label, text in source(path).rows(Notes())]


def saved(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def objects(rows):
    return [dict(zip(HEADER, row, strict=True)) for row in rows]


def parquet(name, rows):
    pd.DataFrame(rows, columns=HEADER).to_parquet(name)
    return name


def arrow(name, rows):
    pd.DataFrame(rows, columns=HEADER).to_feather(name)
    return name


FORMS = {
    "byte-order mark": lambda: write_csv("a.csv", [HEADER, *ROWS], "utf-8-sig"),
    "Windows-1252": lambda: write_csv("a.csv", [HEADER, *ROWS], "cp1252"),
    "UTF-16": lambda: write_csv("a.txt", [HEADER, *ROWS], "utf-16", delimiter="\t"),
    "CRLF inside quotes": lambda: write_csv(
        "a.csv", [HEADER, *([a.replace("\n", "\r\n"), b] for a, b in ROWS)]
    ),
    "semicolons": lambda: write_csv("a.csv", [HEADER, *ROWS], delimiter=";"),
    "tabs": lambda: write_csv("a.tsv", [HEADER, *ROWS], delimiter="\t"),
    "blank rows": lambda: write_csv("a.csv", [[], HEADER, ["", ""], *ROWS, []]),
    "title": lambda: write_csv("a.csv", [["Tickets, March"], [], HEADER, *ROWS]),
    "header's case and spaces": lambda: write_csv("a.csv", [[" Body", "TOPIC "], *ROWS]),
    "other columns": lambda: write_csv("a.csv", [[7, *row[::-1]] for row in [HEADER, *ROWS]]),
    "labels' spelling": lambda: write_csv(
        "a.csv",
        [HEADER, *zip([text for text, _ in ROWS], ["3.0", " Billing", "3.000e+00", "BILLING "], strict=True)],
    ),
    "JSON": lambda: saved("a.json", json.dumps(objects(ROWS), indent=2)),
    "JSON Lines": lambda: saved("a.jsonl", "\n".join(map(json.dumps, objects(ROWS))).replace('"3"', "3.0")),
    "indented JSON Lines": lambda: saved(
        "a.jsonl", "\n".join(json.dumps(row, indent=1) for row in objects(ROWS))
    ),
    "gzip": lambda: saved("a.csv.gz", gzip.compress(write_csv("b.csv", [HEADER, *ROWS]).read_bytes())),
    "Parquet": lambda: parquet("a.parquet", ROWS),
    "Arrow": lambda: arrow("a.arrow", ROWS),
    "JSON object of splits": lambda: saved(
        "a.json", json.dumps({"v": 1, "test": [], "train": objects(ROWS)})
    ),
    "unnamed columns": lambda: write_csv(
        "a.csv", [["", *HEADER, "", ""], *([n, *row, "", "seen" * n] for n, row in enumerate(ROWS))]
    ),
    "gzipped Parquet": lambda: saved("a.parquet.gz", gzip.compress(Path(parquet("b", ROWS)).read_bytes())),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_file_reads_as_the_clean_one(form):
    clean = write_csv("clean.csv", [HEADER, *ROWS], lineterminator="\n")
    assert read(clean) == ROWS
    assert scan(source(FORMS[form]())).content_hash == scan(source(clean)).content_hash


def test_what_is_skipped_or_assumed_is_noted():
    path = write_csv("a.csv", [["Title"], HEADER, ["é", "a"], [], ["", "b"], HEADER], "cp1252")
    notes = " | ".join(scan(source(path)).notes)
    for note in ("Windows-1252", "1 row(s) above the header", "1 blank", "repeated header", "empty text"):
        assert note in notes


def test_a_very_long_field_is_read_whole():
    assert read(write_csv("a.csv", [HEADER, ["x" * 500_000, "a"]])) == [["x" * 500_000, "a"]]


def test_stray_quotes_in_a_tsv_join_no_rows():
    assert read(saved("a.tsv", 'body\ttopic\n"so\ta\ngood"\tb\n')) == [['"so', "a"], ['good"', "b"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'body,topic\n"a\nb",x\nc,d,e\n', r"a.csv, line 4: 3 field\(s\) where 2"),
        ("a.csv", "body,topic,\na,x,\nb, c,x,\n", r"a.csv, line 3: 4 field\(s\) where 2"),
        ("a.csv", "body,topic,\na,x,\nb, c,x\n", "a.csv, line 3: the label seems to have moved"),
        ("a.json", '{"data": [{"body": "a"}]}', r"an object of splits \(data\), and none is named train"),
        ("a.csv", "body,topic\na\n", r"a.csv, line 2: 1 field\(s\) where 2"),
        ("a.csv", "text,topic\na,b\n", "a.csv, line 1: no column 'body'; the columns are 'text', 'topic'"),
        ("a.csv", "body,Body,topic\na,b,c\n", "more than one column is named 'body'"),
        ("a.csv", 'body,topic\na,b\n"c,d\n', "a.csv, line 3: a quote is never closed"),
        ("a.csv", "body,topic\na,\n", "a.csv, line 2: the label is empty"),
        ("a.csv", "body,topic\n", "the file has no rows"),
        ("a.csv", "body,topic\né,a\n".encode() + b"\xe9,b\n", "a.csv, line 3: not valid utf-8"),
        ("a.csv", "body,topic\n" + "x" * 10_000_001 + ",a\n", "line 2: a field is over the limit"),
        ("a.csv", "body,topic\na," + "x" * 201, "line 2: the label is over 200 characters"),
        (
            "a.csv",
            "body,topic\n" + "".join(f"a,{n}\n" for n in range(6000)),
            "line 5002: there are over 5,000",
        ),
        (
            "a.csv",
            "body,topic\n" + "".join(f"a,{n}\n" for n in range(20)),
            "20 rows have 20 different labels",
        ),
        ("a.csv.gz", gzip.compress(b"body,topic\na,b\n", mtime=0)[:-6], "cut short"),
        ("a.jsonl", '{"body": "a", "topic": 1}\n{"body": ', "a.jsonl, line 2: not valid JSON"),
        ("a.json", '[\n{"body": "a", "topic": 1},\n{"body": "b"}]', "a.json, line 3: no column 'topic'"),
        ("a.json", '[{"body": "a", "topic": [1, 2]}]', "line 1: 'topic' holds a list"),
        ("a.parquet", b"PAR1 and no more", "not a whole Parquet file"),
        ("a.xlsx", b"PK", "the name must end in one of"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_file_is_named_with_line_and_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        check_is_label_column(scan(source(saved(name, content))))


TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\r\0") | st.sampled_from(',;|"\n\\ '))
TABLES = st.lists(st.tuples(TEXTS, st.sampled_from(["a", "b c", "7", "N/A"])), min_size=1, max_size=6)


@given(
    TABLES,
    st.sampled_from(",;|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_text_survives_any_csv_dialect(rows, delimiter, encoding, quoting, ending):
    path = write_csv(
        "a.csv", [HEADER, *rows], encoding, delimiter=delimiter, quoting=quoting, lineterminator=ending
    )
    assert read(path) == [[text.strip(), label] for text, label in rows]


@given(TABLES, st.booleans())
def test_any_text_survives_json(rows, as_lines):
    lines = "\n".join(json.dumps(row, ensure_ascii=False) for row in objects(rows))
    path = saved("a.json", lines if as_lines else json.dumps(objects(rows), indent=1))
    assert read(path) == [[text.strip(), label] for text, label in rows]


@given(
    st.binary(max_size=60),
    st.sampled_from([b"", b"body,topic\n", b'[{"body":']),
    st.sampled_from(["csv", "json"]),
)
def test_any_bytes_give_rows_or_a_clear_error(noise, opening, suffix):
    name = saved(f"{uuid.uuid4().hex}.{suffix}", opening + noise)
    try:
        assert len(scan(source(name)).labels) > 0
    except InputError as error:
        assert name in str(error)
