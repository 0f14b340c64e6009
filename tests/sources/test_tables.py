import csv
import io
import random
from contextlib import suppress
from itertools import permutations

import pytest

from stream_nb.errors import InputError
from stream_nb.settings import Schema
from stream_nb.sources import streams
from tests.sources.helpers import places, records

WORDS = [{"text": "tea, green", "label": "food"}, {"text": "disk", "label": "IT"}]
PRICE = Schema.of(number="price")


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"tea, green",food\ndisk,IT\n',
        "text;label\ntea, green;food\ndisk;IT\n",
        "text\tlabel\ntea, green\tfood\ndisk\tIT\n",
        "label|note|text\nfood||tea, green\nIT|x|disk\n",
        "sep=:\ntext:label\ntea, green:food\ndisk:IT\n",
        ' Text , LABEL \n "tea, green" , food\ndisk ,IT\n',
        'My words, 2024\n,\ntext,label\n\n"tea, green",food\n,\ndisk,IT\n,,\n',
        ',text,label,\n,"tea, green",food,\n,disk,IT,,\n',
        'text,label,,,\n"tea, green",food,,note,\ndisk,IT,,,\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved, content):
    assert records(saved("W.CSV", content)) == WORDS


@pytest.mark.parametrize(
    "above", ["", "text;label\n", "Words\nTEXT;Label\n", "Word;Type\n", "text;topic\n"]
)
def test_columns_names_a_table_with_or_without_a_header(saved, above):
    saved("w.csv", above + "tea, green;food\ndisk;IT\n")
    assert records("w.csv", columns=("text", "label")) == WORDS


@pytest.mark.parametrize("separator", ",;\t")
def test_whatever_the_csv_module_writes_comes_back_with_its_line(saved, monkeypatch, separator):
    monkeypatch.setattr(streams, "READ_BYTES", 64)
    rng = random.Random(1)
    texts = [
        "a" + "".join(rng.choices('b肉,;" \n\\', k=rng.randrange(9))) + "z" for _ in range(500)
    ]
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows([("text", "label"), *((t, "x") for t in texts)])
    assert [record["text"] for record in records(saved("w.csv", out.getvalue()))] == texts
    assert places("w.csv")[-1] == f"w.csv, line {501 + ''.join(texts[:-1]).count(chr(10))}"


def test_a_long_cell_is_read_whole(saved):
    assert records(saved("w.csv", f"text,label\n{'x' * 500_000},a\n"))[0]["text"] == "x" * 500_000


def test_stray_quotes_in_tsv_are_text(saved):
    texts = ['"open', "plain", 'close"', '"Hi" he said', '"never closed']
    saved("w.tsv", "label\ttext\n" + "".join(f"a\t{value}\n" for value in texts))
    assert [record["text"] for record in records("w.tsv")] == texts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('text,label\na,b\n"open,b\nc,d\n', "line 3: a quoted value"),
        ("text,label\na,b\ntea, green,food\n", "line 3: 3 values"),
        ("text,label,\ntea, green,food,\n", "line 2: 4 values"),
        ("label,text\na,b\nTotal: 1\n", "line 3: 1 value "),
        ("Title\nword;kind\na;b\n", "no column 'text', 'label' among 'word', 'kind'"),
        ("text,label,label\na,b,c\n", "2 columns are named 'label'"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(saved, content, message):
    with pytest.raises(InputError, match=rf"^w\.csv.*{message}"):
        records(saved("w.csv", content))


def test_only_wanted_columns_are_carried(saved):
    saved("w.csv", "ID,text,note,other,_weight,_was,label\n7,tea,hot,x,2,IT,food\n")
    carried = {"id": "7", "text": "tea", "_weight": "2", "_was": "IT"}
    assert records("w.csv", keep=("note",)) == [{**carried, "note": "hot", "label": "food"}]
    assert records("w.csv", labeled=False) == [carried]


def test_any_column_name_can_be_a_field(saved):
    saved("w.csv", '"12"" pipe",label\na,b\n')
    assert records("w.csv", Schema.of(category='12" pipe')) == [{'12" pipe': "a", "label": "b"}]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["1,5", "1,234", "", "NA", "-2,5e3"], ["1.5", "1.234", "", "NA", "-2.5e3"]),
        (["1.234,5", "2.000", "1 000,25"], ["1234.5", "2000", "1000.25"]),
        (["1,234.5", "2,000", "1.234"], ["1234.5", "2000", "1.234"]),
        (["0,125", "1,125"], ["0.125", "1.125"]),
        (["1.234", "7"], ["1.234", "7"]),
        (["1 234", "1'234.5"], ["1234", "1234.5"]),
        (["１２３", "－１．５", "−2", "１，２３４", "10²"], ["123", "-1.5", "-2", "1234", "10²"]),
    ],
)
def test_a_file_shows_its_own_decimal_mark(saved, written, meant):
    saved("n.csv", "price;label\n" + "".join(f"{cell};1,5\n" for cell in written))
    assert records("n.csv", PRICE) == [{"price": cell, "label": "1,5"} for cell in meant]


@pytest.mark.parametrize("gap", [0, 50])
@pytest.mark.parametrize(
    "written", [("1.234", "2,5"), ("1.234", "1,234"), ("1,234", "2,5", "2.5")], ids=" ".join
)
def test_numbers_that_disagree_are_refused_in_any_order(saved, monkeypatch, written, gap):
    monkeypatch.setattr(streams, "READ_BYTES", 64)
    for order in permutations(written):
        saved("n.csv", "price;label\n" + ("7;a\n" * gap).join(f"{cell};a\n" for cell in order))
        with pytest.raises(InputError, match=r"line \d+: '1.234' in 'price' could hold"):
            records("n.csv", PRICE)


def test_no_order_of_rows_changes_a_number(saved, monkeypatch):
    monkeypatch.setattr(streams, "READ_BYTES", 16)
    rng = random.Random(2)
    spellings = ["1.234", "1,234", "2,5", "2.5", "1.234,5", "1,234.5", "1.234.567", "7"]
    files_read = 0
    for _ in range(60):
        results = set()
        for order in permutations(rng.sample(spellings, 3)):
            saved("n.csv", "price;label\n" + "".join(f"{cell};{cell}\n" for cell in order))
            with suppress(InputError):
                results.add(frozenset(tuple(row.values()) for row in records("n.csv", PRICE)))
        assert len(results) <= 1
        files_read += len(results)
    assert files_read > 20


@pytest.mark.parametrize("options", [{"label_from": "file"}, {"labeled": False}])
@pytest.mark.parametrize("content", ["tea,food\nrice,food\nText,IT\n", "tea\nrice\ntext\ndisk\n"])
def test_a_record_that_resembles_a_header_loses_no_rows_above_it(saved, content, options):
    with pytest.raises(InputError, match=r"line 3: .* a header or a record.*--columns"):
        records(saved("w.csv", content), **options)
    columns = ("text", "kind")[: 1 + ("," in content)]
    assert len(records("w.csv", columns=columns, **options)) == content.count("\n")


def test_rows_above_a_header_are_counted_in_a_warning(saved, caplog):
    assert len(records(saved("w.csv", "Made by,Ann\n\ntext,label\na,b\n"), labeled=False)) == 1
    assert "line 3: skipped the 1 row(s) above" in caplog.text


def test_a_repeated_header_is_no_record_when_one_column_is_read(saved):
    saved("w.csv", "text,label\ntext,IT\n" * 2)
    assert records("w.csv", labeled=False) == [{"text": "text"}] * 2


def test_a_number_that_reads_two_ways_is_refused(saved):
    with pytest.raises(InputError, match="line 3: '1,234' in 'price'"):
        records(saved("n.csv", "price;label\n7;a\n1,234;b\n"), PRICE)
