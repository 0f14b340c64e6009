"""Compressed files, JSON arrays, Parquet and workbooks give the records of the clean file."""

import bz2
import datetime
import gzip
import io
import json
import lzma
import pickle
import random
import sys
import tracemalloc
import zipfile
from compression import zstd
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_nb import limits
from stream_nb.errors import InputError, StreamNBError
from stream_nb.settings import Schema
from stream_nb.sources import read, streams
from tests.sources.helpers import places, records, source_options

WORDS = [{"text": "红烧肉, hot", "label": "food"}, {"text": "disk", "label": "IT"}]
ROWS = [["text", "label"], *(list(word.values()) for word in WORDS)]
TEXT_FILES = {
    "w.csv": 'text,label\n"红烧肉, hot",food\ndisk,IT\n',
    "w.txt": "红烧肉, hot\tfood\ndisk\tIT\n",
    "w.jsonl": "\n".join(map(json.dumps, WORDS)),
    "w.json": json.dumps(WORDS),
}


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def compressed(name, content, suffix):
    if suffix == "zip":
        return zipped({"in/": "", f"in/{name}": content, f"__MACOSX/in/._{name}": "x"})
    return {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}[suffix].compress(content)


def parquet(table):
    out = io.BytesIO()
    pq.write_table(table, out)
    return out.getvalue()


def xlsx(hidden=(), **sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def ods(rows):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    body = "".join(
        f"<table:table-row>{''.join(map(cell.format, r))}</table:table-row>" for r in rows
    )
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f'<table:table table:name="Words">{body}</table:table>',
        }
    )


SUFFIXES = ["gz", "bz2", "xz", "zst", "zip"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("name", TEXT_FILES)
def test_a_compressed_file_reads_as_the_file_inside(saved, name, suffix):
    path = saved(f"{name}.{suffix.upper()}", compressed(name, TEXT_FILES[name].encode(), suffix))
    assert records(path) == WORDS
    columns = ("text", "kind") if name == "w.txt" else None
    assert records(path, label_from="file", columns=columns)[1] == {"text": "disk", "label": "w"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_that_expands_too_far_is_refused_before_any_record(saved, monkeypatch, suffix):
    monkeypatch.setattr(streams, "MAX_EXPANSION_BYTES", 4 << 20)
    path = saved(f"w.txt.{suffix}", compressed("w.txt", b"a\tb\n" + b"\n" * (5 << 20), suffix))
    with pytest.raises(InputError, match="expands past the limit of 500 times"):
        next(read(path, source_options()))


def test_a_zip_of_several_files_is_refused(saved):
    with pytest.raises(InputError, match=r"w\.zip holds 2 files"):
        records(saved("w.zip", zipped({"a.csv": "", "b.csv": ""})))


def binary_files():
    content = TEXT_FILES["w.csv"].encode()
    files = {f"w.csv.{suffix}": compressed("w.csv", content, suffix) for suffix in SUFFIXES}
    files["w.parquet"] = parquet(pa.Table.from_pylist(WORDS))
    return files | {"w.xlsx": xlsx(Words=ROWS), "w.ods": ods(ROWS)}


@pytest.mark.parametrize("name", binary_files())
def test_a_file_is_read_whole_or_named_as_damaged(saved, name):
    content, rng = binary_files()[name], random.Random(0)
    assert records(saved(name, content)) == WORDS
    (chunk,) = read(name, source_options())
    assert pickle.loads(pickle.dumps(chunk)).done == chunk.done > 0
    for length in rng.sample(range(1, len(content)), 20):
        with pytest.raises(InputError, match=name):
            records(saved(name, content[:length]))


@pytest.mark.parametrize("indent", [None, 2, "\t"])
@pytest.mark.parametrize("piece", [3, 64, 1 << 16])
def test_json_arrays_and_indented_objects_give_each_record(saved, monkeypatch, indent, piece):
    monkeypatch.setattr(streams, "READ_BYTES", piece)
    rng = random.Random(3)
    rows = [
        {"text": "".join(rng.choices('a肉"\\[]{},\n', k=rng.randrange(30))), "n": [{"a": n / 7}]}
        for n in range(50)
    ]
    assert records(saved("w.json", json.dumps(rows, indent=indent, ensure_ascii=False))) == rows
    assert places("w.json")[49] == "w.json, record 50"
    assert records(saved("w.json", "\n".join(json.dumps(r, indent=indent) for r in rows))) == rows


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_a_json_array_is_known_on_stdin(monkeypatch, indent):
    content = json.dumps(WORDS, indent=indent).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert records("-") == WORDS


def test_an_array_keeps_each_number_as_it_was_written(saved):
    (chunk,) = read(saved("w.json", '[{"n":1.10},\n{"n":NaN}]'), source_options())
    assert chunk.jsonl == b'{"n":1.10}\n{"n":NaN}\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"a":1},{"a":', "record 2: this is not JSON"),
        ('[{"a":1},{a:1},{"a":1}]', "record 2: this is not JSON"),
        ('[{"a":1},{"a":1}', "cut short"),
        ('[{"a":1},"tea"]', "record 2: this is not a JSON object"),
        ('[[{"a":1}]]', "record 1: this is not a JSON object"),
    ],
)
def test_a_broken_array_is_refused_with_its_place(saved, content, message):
    with pytest.raises(InputError, match=message):
        records(saved("w.json", content))


def test_an_array_may_pass_the_size_limit_of_one_record(saved, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 1000)
    monkeypatch.setattr(streams, "READ_BYTES", 100)
    assert len(records(saved("w.json", json.dumps(WORDS * 100)))) == 200
    with pytest.raises(InputError, match="record 1: the record is past the limit"):
        records(saved("w.json", json.dumps([{"text": "x" * 5000}])))


@pytest.mark.parametrize("name", ["w.json", "w.json.gz", "w.parquet"])
def test_memory_does_not_grow_with_the_file(saved, name):
    def peak(count):
        rng = random.Random(0)
        rows = [{"text": rng.randbytes(50).hex(), "label": "a"} for _ in range(count)]
        text = json.dumps(rows).encode()
        saved(name, gzip.compress(text, 1) if name.endswith("gz") else text)
        if name == "w.parquet":
            pq.write_table(pa.Table.from_pylist(rows), name, use_dictionary=False)
        tracemalloc.start()
        try:
            assert sum(map(len, read(name, source_options()))) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(80_000) < 1.5 * peak(20_000)


def test_parquet_values_become_what_json_would_hold(saved):
    ticket = pa.struct([("tags", pa.list_(pa.string())), ("at", pa.list_(pa.float32(), 1))])
    table = pa.table(
        {
            "Text": pa.array([" tea "]).dictionary_encode(),
            "ticket": pa.array([{"tags": ["a"], "at": [0.1]}], ticket),
            "extra": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
            "x": pa.array([0.1], pa.float32()),
            "gap": [float("nan")],
            "price": [Decimal("1.50")],
            "day": pa.array([86_400 * 10**9 + 1], pa.timestamp("ns")),
            "unread": [b"\xff"],
            "label": [7],
        }
    )
    schema = Schema.of(
        text=["text", "ticket.tags.*"], number=["x", "gap", "price", "extra.k"], category="day"
    )
    assert records(saved("w.parquet", parquet(table)), schema) == [
        {
            "text": "tea",
            "ticket": {"tags": ["a"], "at": [0.1]},
            "extra": {"k": 1},
            "x": 0.1,
            "gap": None,
            "price": 1.5,
            "day": "1970-01-02T00:00:00",
            "label": 7,
        }
    ]


def test_a_parquet_column_that_is_spelled_with_dots_wins(saved):
    saved("w.parquet", parquet(pa.table({"a": [{"b": "rice"}], "a.b": ["tea"], "label": ["x"]})))
    assert records("w.parquet", Schema.of(text="a.b")) == [{"a.b": "tea", "label": "x"}]


def test_parquet_takes_the_options_of_a_table(saved):
    saved("food.parquet", parquet(pa.table({"word": ["tea", "rice"], "count": [1, 2]})))
    with pytest.raises(InputError, match="no column 'text', 'label' among 'word', 'count'"):
        records("food.parquet")
    options = {"columns": ("text",), "label_from": "file"}
    assert records("food.parquet", **options)[0] == {"text": "tea", "label": "food"}
    assert places("food.parquet", **options)[1] == "food.parquet, row 2"


@pytest.mark.parametrize("name", ["w.parquet", "w.xlsx"])
def test_parquet_and_workbooks_may_not_expand_too_far(saved, monkeypatch, name):
    monkeypatch.setattr(streams, "MAX_EXPANSION_BYTES", 1 << 20)
    table = pa.table({"text": ["a" * 1000] * 20_000, "label": ["b"] * 20_000})
    saved(name, parquet(table) if name == "w.parquet" else zipped({"a.xml": " " * (9 << 20)}))
    with pytest.raises(InputError, match="expands past the limit"):
        records(name)


def test_a_sheet_is_read_by_the_rules_of_a_table(saved):
    rows = [[], ["Words"], [None, "Text", "LABEL"], [None, *ROWS[1], "note"], [], [None, *ROWS[2]]]
    assert records(saved("w.xlsx", xlsx(Words=rows))) == WORDS
    assert places("w.xlsx") == [f"w.xlsx, sheet 'Words', row {number}" for number in (4, 6)]
    assert records(saved("w.xlsx", xlsx(Words=ROWS[1:])), columns=("text", "label")) == WORDS


def test_a_cell_becomes_the_text_that_csv_would_hold(saved):
    cells = {7: "7", 2.5: "2.5", "007": "007", True: "true", "#DIV/0!": "#DIV/0!"}
    cells[datetime.date(2024, 2, 1)] = "2024-02-01"
    saved("w.xlsx", xlsx(Words=[ROWS[0], *([cell, "a"] for cell in cells)]))
    assert [row["text"] for row in records("w.xlsx")] == list(cells.values())


def test_the_one_visible_sheet_with_the_columns_is_read(saved, caplog):
    saved("w.xlsx", xlsx(["Old"], Notes=[["by Ann"]], Old=ROWS, Words=ROWS))
    assert records("w.xlsx") == WORDS
    assert "lack the wanted columns: 'Notes'" in caplog.text
    with pytest.raises(InputError, match="each of the sheets 'Train', 'Test'"):
        records(saved("w.xlsx", xlsx(Train=ROWS, Test=ROWS)))


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("w.xlsx", "python_calamine", "excel"), ("w.parquet", "pyarrow", "parquet")],
)
def test_a_missing_library_names_its_extra(saved, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(StreamNBError, match=f"'{extra}' extra"):
        records(Path(saved(name, "")))
