"""Windows in the commands that read files, and in Python."""

import json
import pickle
import random
import time
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from stream_nb import NaiveBayes
from stream_nb.errors import InputError, UsageError
from tests.stream.helpers import digest_of, jsonl, words
from tests.support.commands import stream_nb
from tests.window.helpers import HOUR, START, inside

ROWS = [row | {"at": START + 37_000 * n} for n, row in enumerate(words(300))]
INSIDE = inside(ROWS, ROWS[-1]["at"])
WINDOW = "--window", "1h", "--event-time", "at"


@pytest.fixture
def run(tmp_path):
    return lambda *arguments, **options: stream_nb(*arguments, cwd=tmp_path, **options)


def in_order(run, rows, *options):
    done = run("evaluate", "-", "--in-order", "--json", *options, input=jsonl(rows))
    return json.loads(done.stdout)


def test_train_keeps_its_window_and_inspect_shows_it(run, tmp_path):
    pd.DataFrame(ROWS[100:]).to_csv(tmp_path / "later.csv", index=False)
    run("train", "later.csv", *WINDOW)
    run("train", "-", input=jsonl(ROWS[:100]))
    facts = json.loads(run("inspect", "--json").stdout)
    assert (facts["digest"], facts["window"]) == (digest_of(INSIDE), "1h")
    start, end = (datetime.fromisoformat(facts[f"window_{side}"]) for side in ("start", "end"))
    assert (end - start).total_seconds() == 3600 * 17 / 16
    assert start.timestamp() * 1000 <= INSIDE[0]["at"] < ROWS[-1]["at"] < end.timestamp() * 1000
    assert facts["late_records"] == len(ROWS) - len(INSIDE)
    assert "1h" in run("inspect").stdout
    assert json.loads(run("predict", "-", input="红烧肉\n").stdout)["label"] == "food"
    assert "--window 1h" in run("train", "later.csv", "--window", "2h", status=2).stderr
    assert "'at'" in run("train", "-", input=jsonl(words(1)), status=1).stderr


def test_train_keeps_a_snapshot_whose_records_all_wait_for_the_clock(run):
    run("train", "-", *WINDOW, input=jsonl([ROWS[0] | {"at": time.time() + 3000}]))
    run("train", "-", input=jsonl(ROWS))
    assert json.loads(run("inspect", "--json").stdout)["digest"] == digest_of(INSIDE)


@pytest.mark.parametrize("window", ["7x", "0", "0s", "-1d", "1e3", "d", "", "99999d"])
def test_a_malformed_window_is_wrong_usage(run, window):
    done = run("train", "-", f"--window={window}", input=jsonl(ROWS), status=2)
    assert "--window takes" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("train", "-", "--window", "1h"), "--event-time"),
        (("train", "-", "--event-time", "at"), "needs a --window"),
        (("evaluate", "-", "--window", "50"), "--in-order"),
    ],
)
def test_options_that_do_not_go_together_say_what_to_give(run, arguments, advice):
    assert advice in run(*arguments, input=jsonl(ROWS), status=2).stderr


@pytest.mark.parametrize(
    "spelled",
    [
        lambda ms: ms / 1000,
        lambda ms: datetime.fromtimestamp(ms / 1000, UTC),
        lambda ms: datetime.fromtimestamp(ms / 1000, UTC).isoformat(),
        lambda ms: np.datetime64(ms * 10**6, "ns"),
        lambda ms: pd.Timestamp(ms, unit="ms", tz="Asia/Kolkata"),
    ],
)
def test_python_takes_times_as_it_has_them(spelled):
    rows = [row | {"at": spelled(row["at"])} for row in ROWS]
    singly, listed, framed = (NaiveBayes(window="1h", event_time="at") for _ in range(3))
    for row in rows:
        singly.learn_one(row, row["label"])
    listed.learn_many(rows)
    framed.learn_many(pd.DataFrame(rows))
    assert {each.digest() for each in (singly, listed, framed)} == {digest_of(INSIDE)}


def test_python_counts_rows_through_single_calls_batches_and_pickles(tmp_path):
    rows, model = [row | {"at": n} for n, row in enumerate(words(400))], NaiveBayes(window=96)
    for row in rows[:150]:
        model.learn_one(row["text"], row["label"])
    model.learn_many(rows[150:330])
    model.save(tmp_path / "model")
    model = pickle.loads(pickle.dumps(NaiveBayes.load(tmp_path / "model")))
    model.learn_many(rows[330:])
    assert model.digest() == digest_of(inside(rows, 400, 96))


@pytest.mark.parametrize("change", [{"_was": "IT"}, {"_weight": -1}])
def test_a_window_of_rows_refuses_a_correction_that_would_outlast_its_original(change):
    with pytest.raises(InputError, match="record 2: a window of rows"):
        (model := NaiveBayes(window=16)).learn_many([*words(2), words(1)[0] | change])
    assert model.records == 0


def test_python_refuses_a_call_with_no_time_and_learns_none_of_it():
    model = NaiveBayes(window="1h", event_time="at")
    with pytest.raises(InputError, match="'at'"):
        model.learn_many([*ROWS, *words(1)])
    assert model.records == 0
    with pytest.raises(UsageError, match="event-time"):
        NaiveBayes(window="1h").learn_one("red", "a")


@pytest.mark.parametrize("window", ["none", "40"])
def test_in_order_no_record_sees_its_own_label_or_a_later_one(run, window):
    """Only a record itself, or its copy, could give its label away."""
    rng = random.Random(0)
    rows = [{"id": f"v{n}", "label": rng.choice("ab")} for n in range(1500)]
    result = in_order(run, rows, "--category", "id", "--window", window)
    assert (result["tested"], result["accuracy"]) == (1500, 0)
    twice = [row for row in rows[:200] for _ in range(2)]
    assert 0.4 < in_order(run, twice, "--category", "id", "--window", window)["accuracy"] <= 0.5


def test_in_order_agrees_with_a_loop_of_single_calls(run):
    rng, model, right = random.Random(0), NaiveBayes(window=32, weighting="off"), 0
    rows = [{"text": rng.choice(["red", "blue sky"]), "label": rng.choice("aab")} for _ in ROWS]
    for row in rows:
        right += model.predict_one(row["text"]) == row["label"]
        model.learn_one(row["text"], row["label"])
    result = in_order(run, rows, "--window", "32", "--weighting", "off")
    repeats = sum(rows[n]["label"] == rows[n - 1]["label"] for n in range(1, len(rows)))
    assert result["accuracy"] == right / len(rows)
    assert result["baseline"]["previous_accuracy"] == repeats / len(rows)


def test_compare_finds_that_a_window_follows_drift(run, tmp_path):
    rng = random.Random(0)
    rows = [
        {"text": ["red", "blue"][side], "label": "ab"[side ^ (n // 600 % 2)]}
        | {"at": START + n * HOUR // 100}
        for n, side in enumerate(rng.choices([0, 1], k=1800))
    ]
    by_rows = in_order(run, rows, "--compare")["comparison"]
    assert list(by_rows) == ["100", "1000", "10000", "none"]
    assert by_rows["100"]["accuracy"] > 0.9 > 0.7 > by_rows["none"]["accuracy"]
    options = "--in-order", "--compare", "--event-time", "at", "--plot", "plot.svg"
    shown = run("evaluate", "-", *options, input=jsonl(rows)).stdout
    assert all(each in shown for each in ("Previous-label baseline", "1h", "30d", "none"))
    assert "<svg" in (tmp_path / "plot.svg").read_text()
