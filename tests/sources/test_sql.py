import sqlite3
import traceback
from contextlib import closing

import pytest

from stream_nb.errors import InputError, StreamNBError, UsageError
from stream_nb.settings import Schema
from stream_nb.sources import read, shown
from tests.sources.helpers import places, records, source_options
from tests.support.postgres import PASSWORD, postgres_server


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "words.db")) as database:
        database.executescript(
            "CREATE TABLE words (word, type); INSERT INTO words VALUES ('tea', 'food'), (42, 7);"
        )
    return f"sqlite:///{tmp_path}/words.db"


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue(request.param)


def test_a_table_of_words_is_read_by_its_own_names_or_by_columns(sqlite):
    query = "SELECT * FROM words"
    assert records(sqlite, Schema.of(text="word"), label="type", query=query) == [
        {"word": "tea", "type": "food"},
        {"word": "42", "type": 7},
    ]
    found = records(sqlite, columns=("text", "label"), query=query)
    assert found[0] == {"text": "tea", "label": "food"}
    with pytest.raises(InputError, match="among 'word', 'type'"):
        records(sqlite, query=query)


def test_the_query_runs_as_typed(url):
    query = "SELECT ' 100% :off %s ? ' AS TEXT, 'sale' AS Label;"
    assert records(url, query=query) == [{"text": "100% :off %s ?", "label": "sale"}]


def test_rows_are_numbered_across_fetches(url):
    query = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500)
               SELECT 'w' AS text, i AS label FROM n"""
    assert [record["label"] for record in records(url, query=query)] == list(range(1, 501))
    assert places(url, query=query) == [f"query row {n}" for n in range(1, 501)]


def test_a_bad_query_gets_the_databases_reason(url):
    with pytest.raises(InputError, match=r"^cannot read the \w+ database: [^\n]*absent[^\n]*$"):
        records(url, query="SELECT * FROM absent")
    with pytest.raises(UsageError, match="--query"):
        records(url)


def test_a_query_cannot_change_the_database(sqlite):
    with pytest.raises(InputError, match="readonly"):
        records(sqlite, query="DROP TABLE words")
    assert len(records(sqlite, columns=("text", "label"), query="SELECT * FROM words")) == 2


@pytest.mark.parametrize("form", ["sqlite:///{}/typo.db", "sqlite:///file:{}/typo.db?uri=true"])
def test_a_mistyped_sqlite_path_makes_no_file(tmp_path, form):
    with pytest.raises(InputError):
        records(form.format(tmp_path), query="SELECT 1")
    assert not list(tmp_path.iterdir())


def test_postgres_values_keep_their_meaning(postgres):
    query = """SELECT 1.50 AS a, 'NaN'::numeric AS b, 'Infinity'::float AS c, NULL AS d,
        date '2024-02-01' AS day, 'ab'::bytea AS image, 'tea'::bytea AS text,
        ARRAY['x', 'y'] AS tokens, 'food'::char(9) AS label, inet '127.0.0.1' AS id"""
    schema = Schema.of(
        number=list("abcd"), category="day", image="image", text="text", tokens="tokens"
    )
    assert records(postgres.replace("postgresql", "postgres"), schema, query=query) == [
        {"a": 1.5, "b": None, "c": "inf", "d": None, "day": "2024-02-01", "image": "YWI=",
         "text": "tea", "tokens": ["x", "y"], "label": "food", "id": "127.0.0.1"}
    ]  # fmt: skip


def test_postgres_rows_arrive_before_the_query_has_finished(postgres):
    query = "SELECT 'w' AS text, 1 / (5000 - i) AS label FROM generate_series(1, 5000) AS i"
    chunks = read(postgres, source_options(query=query))
    assert next(chunks).jsonl.startswith(b'{"text":"w","label":0}\n')
    with pytest.raises(InputError, match="division by zero"):
        list(chunks)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("horse", "horse-wrong"),
        ("horse", "@horse"),
        ("@127.0.0.1:", "/"),
        ("/postgres", f"/{PASSWORD}"),
        ("postgresql", "postgress"),
        ("postgresql", "jdbc:postgresql"),
    ],
)
def test_no_failure_shows_the_password(postgres, caplog, old, new):
    caplog.set_level("DEBUG")
    source = postgres.replace(old, new)
    with pytest.raises(StreamNBError) as caught:
        records(source, query="SELECT 1")
    said = "".join(traceback.format_exception(caught.value)) + caplog.text + shown(source)
    assert "s3cr3t" not in said and "horse" not in said


def test_a_path_brings_the_json_column_that_it_starts_with():
    query = """SELECT '{"subject":\n"tea"}' AS ticket, 'x' AS "a.b", 'y' AS a, 'food' AS label"""
    schema = Schema.of(text=["ticket.subject", "a.b"])
    assert records("sqlite://", schema, query=query) == [
        {"ticket": {"subject": "tea"}, "a.b": "x", "label": "food"}
    ]
