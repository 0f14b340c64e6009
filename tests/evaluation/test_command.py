import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.evaluation.helpers import noisy

RECORDS = noisy(300)
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.fixture
def evaluate(tmp_path):
    (tmp_path / "words.jsonl").write_text(LINES)

    def run(*arguments, stdin=""):
        command = [Path(sys.executable).with_name("stream-nb"), "evaluate", "--json", *arguments]
        return subprocess.run(command, cwd=tmp_path, input=stdin, capture_output=True, text=True)

    return run


def test_a_file_a_pipe_and_a_database_give_the_same_result(evaluate, tmp_path):
    with closing(sqlite3.connect(tmp_path / "words.db")) as database, database:
        database.execute("create table words (text, label)")
        database.executemany("insert into words values (:text, :label)", RECORDS)
    result = json.loads(evaluate("words.jsonl").stdout)
    assert (result["trained"], result["tested"]) == (240, 60)
    assert result["baseline"]["accuracy"] < result["accuracy"] < 1
    assert json.loads(evaluate("-", stdin=LINES).stdout) == result
    query = "sqlite:///words.db", "--query", "select * from words"
    assert json.loads(evaluate(*query).stdout) == result
    assert {path.name for path in tmp_path.iterdir()} == {"words.jsonl", "words.db"}


def test_with_a_test_source_all_records_are_trained_on(evaluate):
    done = evaluate("words.jsonl", "--test", "-", "--min-probability", "1", stdin="w1 w9\ta\n")
    result = json.loads(done.stdout)
    assert (result["trained"], result["tested"], result["abstained"]) == (300, 1, 1)


def test_a_bad_row_is_named_and_nothing_is_printed(evaluate):
    done = evaluate("-", stdin=LINES + '{"text": "x"}\n')
    assert (done.returncode, done.stdout) == (1, "")
    assert "stdin, line 301" in done.stderr
