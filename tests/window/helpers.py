"""Dated records, a clock to move by hand, and the rule of a window in plain Python."""

import json

from stream_nb.byte_strings import ByteStrings
from stream_nb.settings import ReadOptions
from stream_nb.state import ModelState, snapshot
from tests.keyed.histories import EVERY_KIND, random_row, trained

HOUR = 3_600_000  # in milliseconds, as are all times here
START = 1_790_000_000_000 // HOUR * HOUR


class Clock:
    def __init__(self, now=START + 100 * HOUR):
        self.now = now

    def __call__(self):
        return (self.now + 0.5) / 1000


def dated(rng, count, hours=4, start=START):
    return [random_row(rng) | {"at": start + rng.randrange(hours * HOUR)} for _ in range(count)]


def inside(rows, now, length=HOUR, seen=()):
    """The rows of the newest sixteenth that has begun by `now`, and of the sixteen before it."""
    times = [row["at"] for row in [*rows, *seen] if row["at"] <= now]
    newest = max(times) * 16 // length if times else float("inf")
    return [row for row in rows if 0 <= newest - row["at"] * 16 // length <= 16]


def windowed(clock=None, schema=EVERY_KIND, **options):
    options = ReadOptions(**{"window": "1h", "event_time": "at"} | options)
    return ModelState(schema, options, clock=clock or Clock())


def learn(state, rows):
    batch = state.decoder()(ByteStrings.of([json.dumps(row).encode() for row in rows]))
    assert not batch.errors.any()
    state.learn(batch)
    return state


def encoded(state):
    return b"".join(snapshot.encode(state.snapshot()))


def restarted(state, clock):
    again = windowed(clock, state.schema)
    again.restore(snapshot.decode(encoded(state)))
    return again


def fresh_digest(rows, schema=EVERY_KIND):
    return (trained(rows, schema) if rows else ModelState(schema)).model.digest()
