import csv
import gzip
import json
import tracemalloc
import uuid
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clbench import InputError
from clbench.data.readers.layout import Layout
from clbench.data.readers.notes import Notes
from clbench.data.readers.scan import check_is_label_column, scan
from clbench.data.readers.table_file import TableFile
from tests.helpers.corpora import examples, one_task, sample, write_csv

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


def workbook(name, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)
    return name


FORMS = {
    "byte-order mark": lambda: write_csv("a.csv", [HEADER, *ROWS], "utf-8-sig"),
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
    "Excel": lambda: workbook(
        "a.xlsx",
        Notes=[["read me"]],
        Tickets=[["March"], [], HEADER, *([a, 3 if b == "3" else b] for a, b in ROWS)],
    ),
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
    path = write_csv("a.csv", [["Title"], HEADER, ["é", "a"], [], ["", "b"], HEADER])
    notes = " | ".join(scan(source(path)).notes)
    for note in ("1 row(s) above the header", "1 blank", "repeated header", "empty text"):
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
        ("a.json", '{"data": [{"body": "a"}]}', "with the keys data.* give this file as `dataset`"),
        ("a.csv", "body,topic\na\n", r"a.csv, line 2: 1 field\(s\) where 2"),
        ("a.csv", "text,topic\na,b\n", "a.csv, line 1: no column 'body'; the columns are 'text', 'topic'"),
        ("a.csv", "body,Body,topic\na,b,c\n", "more than one column is named 'body'"),
        ("a.csv", 'body,topic\na,b\n"c,d\n', "a.csv, line 3: a quote is never closed"),
        ("a.csv", "body,topic\na,\n", "a.csv, line 2: the label is empty"),
        ("a.csv", "body,topic\n", "the file has no rows"),
        ("a.csv", "body,topic\né,a\n".encode() + b"\xe9,b\n", "a.csv, line 3: not valid utf-8"),
        ("a.csv", "body,topic\n" + "x" * 10_000_001 + ",a\n", "line 2 is over the limit"),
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
        ("a.xlsx", b"PK", "not a whole Excel workbook"),
        ("seq.in", "a text", "the name must end in one of .* parallel files"),
        (
            "a.csv",
            "body,topic\nпривет,a\n".encode("cp1251"),
            r'line 2: not valid utf-8.*`encoding`.*"cp1251"',
        ),
        ("a.csv", "body,topic\na,b\n".encode("utf-16"), r'line 1: not valid utf-8.*"utf-16"'),
        ("a.csv", "body,topic\na,b\n".encode("utf-16-le"), r'line 1: not valid utf-8.*"utf-16"'),
        ("a.csv", "body,topic\na,0\nb,-1\nc,1\n", r"line 3: .* unlabelled = -1 .* unlabelled = \[\]"),
        ("a.csv", 'body,topic\na,0\nb,3\nc,"3,0"\n', "line 4: '3,0' lists several labels"),
        ("a.csv", "body,topic\na,sea\nb,dry land\nc,Dry land; sea\n", "line 4: .* multi-label"),
        ("a.csv", "body,topic\na,\"['sea', 'land']\"\n", "line 2: .* multi-label"),
        (
            "a.json",
            '{"sea": [{"tokens": ["a"]}], "land": []}',
            "one object, with the keys sea, land.* classes or ids",
        ),
        ("a.json", '{"7": {"body": "a", "topic": 1}}', "one object, with the keys 7. clbench reads JSON as"),
        ("a.json", '{"body": ["a"], "topic": [1]}', "If these keys are columns, convert"),
        ("a.json", '{"body": {"0": "a"}, "topic": {"0": 1}}', "If these keys are columns, convert"),
        ("a.json", '["a", "b"]', "a single value, and no example. clbench reads JSON as"),
        ("a.json", '{"test": [{"body": "a"}]}', r"an object of splits \(test\), and none is named train"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_file_is_named_with_line_and_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        check_is_label_column(scan(source(saved(name, content))))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding_reads_as_the_clean_file(encoding):
    write_csv("a.csv", [["text", "label"], *ROWS], encoding)
    assert examples(one_task(train="a.csv", encoding=encoding)) == ROWS


@pytest.mark.parametrize(
    ("name", "opening", "filling"),
    [
        ("a.csv.gz", "body,topic\n", "a"),
        ("a.tsv.gz", "body\ttopic\n", "a"),
        ("a.json.gz", '[{"body": "', "a"),
        ("a.json.gz", '[{"body": "', '\\"'),
        ("a.jsonl.gz", '{"body": "a", "topic": 1}\n' * 2, " "),
    ],
)
def test_an_endless_line_is_refused_before_it_is_in_memory(name, opening, filling):
    saved(name, gzip.compress(opening.encode()) + gzip.compress((filling * 2**22).encode()) * 256)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="over the limit of 10,000,000 characters"):
            read(name)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_one_line_of_json_may_hold_more_than_a_field_may():
    rows = [['\\"' * 400_000, "a"]] * 8
    assert read(saved("a.json", json.dumps(objects(rows)))) == rows


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["-1", "1"], ["1", "-1"]),
        (["0,0", "3,0"], ["0", "3"]),
        (["very good", "good"], ["good", "very good"]),
    ],
)
def test_labels_that_mean_one_thing_need_no_key(labels, classes):
    assert scan(source(write_csv("a.csv", [HEADER, *(["x", label] for label in labels)]))).classes == classes


def test_labels_that_look_like_lists_may_be_declared_classes():
    write_csv("a.csv", [["text", "label"], ["x", "fare"], ["y", "trip"], ["z", "fare#trip"]])
    assert len(one_task(train="a.csv", compound_labels=True).classes) == 3


def test_each_split_of_a_workbook_has_its_sheet():
    rows = {
        name: [["text", "label"], [f"{name} a", 0], [f"{name} b", 1]] for name in ("Train", "Test", "Old")
    }
    workbook("a.xlsx", **rows)
    workbook("b.xlsx", One=rows["Old"], Two=rows["Test"])
    by_name = one_task(train="a.xlsx", test="a.xlsx")
    assert [examples(by_name, split)[0][0] for split in ("train", "test")] == ["Train a", "Test a"]
    chosen = one_task('sheet = { train = "one", test = "two" }', train="b.xlsx", test="b.xlsx")
    assert [examples(chosen, split)[0][0] for split in ("train", "test")] == ["Old a", "Test a"]
    with pytest.raises(InputError, match="has the sheets 'One', 'Two'; choose one"):
        sample(one_task(train="b.xlsx"))
    with pytest.raises(InputError, match="tested on its training examples"):
        sample(one_task(train="b.xlsx", test="b.xlsx", sheet="One"))


def test_a_workbook_is_read_as_it_is_shown():
    book = openpyxl.Workbook()
    for row in (HEADER, ["a", 1.1], ["b", 1.1], ["c", 1.234], ["d", "#N/A"]):
        book.active.append(row)
    book.active["B3"].number_format = book.active["B4"].number_format = "0.00"
    book.save("a.xlsx")
    assert read("a.xlsx") == [["a", "1.1"], ["b", "1.10"], ["c", "1.234"], ["d", ""]]


def test_parallel_files_get_advice_that_applies():
    Path("train").mkdir()
    saved("train/seq.in", "a text\n"), saved("train/label", "sea\n")
    with pytest.raises(InputError, match=r"holds label, seq\.in, .* join them into one table"):
        sample(one_task(train="train"))


def test_all_test_labels_that_training_lacks_are_listed_with_the_way_on():
    write_csv("a.csv", [["text", "label"], ["a", "sea"], ["b", "land"]])
    write_csv(
        "b.csv",
        [["text", "label"], ["c", "sea"], ["d", "sky"], ["e", "moon"], ["f", "land"], ["g", "sea#land"]],
    )
    with pytest.raises(InputError, match=r'line 3: .* unlabelled = \["sky", "moon", "sea#land"\]'):
        sample(one_task(train="a.csv", test="b.csv"))
    assert sample(one_task(train="a.csv", test="b.csv", unlabelled=["sky", "moon", "sea#land"]))[
        0
    ].test.labels.tolist() == [0, 1]


TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\r\0") | st.sampled_from(',;|"\n\\ '))
TABLES = st.lists(st.tuples(TEXTS, st.sampled_from(["a", "b c", "7", "N/A"])), min_size=1, max_size=6)


@given(
    TABLES,
    st.sampled_from(",;|"),
    st.sampled_from(["utf-8", "utf-8-sig"]),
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
