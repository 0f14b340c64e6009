"""Reading a record's time, against the `datetime` module."""

import json
import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from stream_nb.byte_strings import ByteStrings
from stream_nb.settings import Schema
from tests.window.helpers import windowed

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def read(values):
    """Each one's time, or the reason for its rejection."""
    decoder = windowed(schema=Schema()).decoder()
    rows = [json.dumps({"text": "x", "label": "a", "at": value}).encode() for value in values]
    batch = decoder(ByteStrings.of(rows))
    pairs = zip(batch.errors, batch.labeled().times.tolist(), strict=True)
    return [decoder.message(error) if error else time for error, time in pairs]


def milliseconds(moment):
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(milliseconds=1)


def random_date(rng):
    zone = rng.choice([None, UTC, timezone(timedelta(minutes=rng.randrange(-800, 800)))])
    moment = (EPOCH + timedelta(seconds=rng.uniform(-9e9, 2e10))).replace(tzinfo=zone)
    written = moment.isoformat(rng.choice("T "), rng.choice(["minutes", "seconds", "auto"]))
    return rng.choice([written, written.replace("+00:00", "Z"), written[:10]])


def test_iso_8601_is_read_as_python_reads_it():
    rng = random.Random(0)
    dates = [random_date(rng) for _ in range(5000)]
    dates += ["2024-02-29", "2026-01-05T10:00:00+0530", "2026-01-05 10:00:00,5-03"]
    assert read(dates) == [milliseconds(datetime.fromisoformat(each)) for each in dates]


def test_a_damaged_date_is_rejected_or_read_as_python_reads_it():
    rng, dates = random.Random(1), []
    for _ in range(5000):
        at = rng.randrange(len(date := random_date(rng)))
        dates.append(date[:at] + rng.choice(["", "9", "x", "é"]) + date[at + 1 :])
    results = dict(zip(dates, read(dates), strict=True))
    accepted = {date: time for date, time in results.items() if isinstance(time, int)}
    assert 500 < len(accepted) < 4000
    for date, time in accepted.items():
        assert time == milliseconds(datetime.fromisoformat(date)), date


def test_a_number_s_size_tells_its_unit():
    values = ["1790000000.25", 1_790_000_000_250, 1_790_000_000_250_400, 1_790_000_000_250_400_000]
    assert read([*values, 0, 20261399]) == [1_790_000_000_250] * 4 + [0, 20_261_399_000]


def test_eight_digits_that_make_a_date_are_one():
    assert read([20240229, "20260301"]) == read(["2024-02-29", "2026-03-01"])


@pytest.mark.parametrize("value", [None, "", "soon", "2026-02-30", "05/01/2026", True, [1], {}])
def test_a_missing_or_unreadable_time_is_a_rejection_that_names_the_field(value):
    reason, neighbour = read([value, 5])
    assert "'at'" in reason
    assert neighbour == 5000
