"""A windowed model equals a fresh one of the records inside its window."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

from stream_nb.errors import MergeError
from stream_nb.settings import Schema
from stream_nb.state import snapshot
from tests.keyed.histories import EVERY_KIND, UNAVAILABLE, Message, event, teach, trained
from tests.model.helpers import probabilities, retracted
from tests.window.helpers import (
    HOUR,
    START,
    Clock,
    dated,
    encoded,
    fresh_digest,
    inside,
    learn,
    restarted,
    windowed,
)


def text(words, label, hours):
    return {"text": words, "label": label, "at": START + int(hours * HOUR)}


@pytest.mark.parametrize("seed", range(8))
def test_any_order_batches_and_restarts_give_the_digest_of_what_is_inside(seed):
    rng, clock = random.Random(seed), Clock()
    schema = replace(EVERY_KIND, hash_bits=rng.choice([None, 10]))
    rows, disorder = dated(rng, 500), rng.choice([1, HOUR // 4, 9 * HOUR])
    rows.sort(key=lambda row: row["at"] + rng.randrange(disorder))
    state, done = windowed(clock, schema), 0
    while done < len(rows):
        learn(state, rows[done : (done := done + rng.choice([1, 9, 120]))])
        if rng.random() < 0.3:
            state = restarted(state, clock)
            assert state.model.digest() == fresh_digest(inside(rows[:done], clock.now), schema)
    kept = inside(rows, clock.now)
    ours, fresh = state.snapshot().statistics, trained(kept, schema).snapshot().statistics
    assert 100 < len(kept) < 200
    assert (ours.digest(), ours.records) == (fresh.digest(), len(kept))
    assert sorted(ours.classes) == sorted(fresh.classes)
    assert ours.sample.identities.tolist() == fresh.sample.identities.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_the_fitted_weights_and_answers_are_those_of_a_fresh_model(seed):
    rng, state = random.Random(seed), windowed()
    rows = sorted(dated(rng, 900, hours=3), key=lambda row: row["at"])
    for first in range(0, len(rows), 300):
        learn(state, rows[first : first + 300]).model.fit_weights()
    fresh = trained(inside(rows, Clock().now))
    fresh.model.fit_weights()
    asked = dated(rng, 30)
    np.testing.assert_allclose(
        probabilities(state.model, asked), probabilities(fresh.model, asked), atol=1e-4
    )


def test_the_weights_follow_a_window_whose_number_of_records_stays_the_same():
    rng, state = random.Random(0), windowed(schema=Schema())
    learn(state, [text(f"{'ab'[n % 2] * 3} {n}", "ab"[n % 2], 0) for n in range(400)])
    before = state.snapshot().weights
    learn(state, [text(f"x {n}", rng.choice("ab"), 2) for n in range(400)])
    assert state.snapshot().weights.components != before.components


@pytest.mark.parametrize("seed", range(4))
def test_workers_merge_to_one_window_though_each_has_its_own_newest_record(seed):
    rng, clock = random.Random(seed), Clock()
    shards = [dated(rng, 120, hours=rng.randint(1, 3)) for _ in range(4)]
    whole = windowed(clock)
    for shard in shards:
        whole.merge(snapshot.decode(encoded(learn(windowed(clock), shard))))
    rows = [row for shard in shards for row in shard]
    assert whole.model.digest() == fresh_digest(inside(rows, clock.now))
    later = dated(rng, 20, hours=1, start=max(row["at"] for row in rows) - HOUR // 2)
    assert learn(whole, later).model.digest() == fresh_digest(inside(rows + later, clock.now))


def test_different_windows_and_windows_of_rows_do_not_merge():
    rows = dated(random.Random(0), 5)
    with pytest.raises(MergeError, match="different windows"):
        windowed().merge(learn(windowed(window="2h"), rows).snapshot())
    one, other = (learn(windowed(window="9", event_time=None), rows) for _ in range(2))
    with pytest.raises(MergeError, match="no common order"):
        one.merge(other.snapshot())


@pytest.mark.parametrize("seed", range(4))
def test_records_wait_for_the_clock_and_silence_forgets_nothing(seed):
    rng, clock = random.Random(seed), Clock(START)
    state, rows = windowed(clock), []
    for _ in range(10):
        rows += (new := dated(rng, rng.choice([1, 30]), hours=1, start=clock.now - HOUR // 3))
        learn(state, new)
        clock.now += rng.randrange(HOUR // 2)
        if rng.random() < 0.3:
            state = restarted(state, clock)
        state.advance()
        assert state.model.digest() == fresh_digest(inside(rows, clock.now))
    clock.now += 1000 * HOUR
    state.advance()
    assert state.records == len(inside(rows, clock.now)) > 0


def test_dates_in_1970_or_far_ahead_move_nothing_and_take_no_room():
    clock = Clock(START + HOUR)
    rows = [text("red", "a", 0.5), text("blue", "b", 0.9)]
    state = learn(windowed(clock, Schema()), rows)
    size = len(encoded(state))
    wild = [text(f"w{n}", f"c{n}", 3 + 50 * n) for n in range(300)]
    wild += [row | {"at": n} for n, row in enumerate(wild)]
    learn(state, wild)
    assert state.model.digest() == fresh_digest(rows, Schema())
    assert (state.window.late, state.window.early) == (300, 300)
    assert len(encoded(state)) < size + 20


@pytest.mark.parametrize("seed", range(3))
def test_a_retraction_lands_in_the_bucket_of_its_own_time(seed):
    rng, clock = random.Random(seed), Clock()
    rows = dated(rng, 300, hours=2)
    state = learn(learn(windowed(clock), rows), retracted(rows[:150]))
    later = dated(rng, 10, hours=1, start=START + 3 * HOUR // 2)
    expected = inside(rows[150:] + later, clock.now, seen=rows)
    assert learn(state, later).model.digest() == fresh_digest(expected)


@pytest.mark.parametrize("count", [4, 90])
@pytest.mark.parametrize("seed", range(4))
def test_with_keys_the_window_is_that_of_the_records_that_remain(seed, count):
    rng, clock = random.Random(seed), Clock()
    rows = sorted(dated(rng, 500, hours=3), key=lambda row: row["at"] + rng.randrange(HOUR))
    rows = [row if rng.random() < 0.7 else None for row in rows]
    keys = [b"%d" % rng.randrange(count) for _ in rows]
    messages = [
        Message(0, key, row and json.dumps(row).encode())
        for key, row in zip(keys, rows, strict=True)
    ]
    state, done = windowed(clock, keyed=True), 0
    while done < len(messages):
        first, done = done, done + rng.choice([3, 3, 60])
        assert not teach(state, messages[first:done], first)
        latest = filter(None, dict(zip(keys[:done], rows[:done], strict=True)).values())
        assert state.records == len(expected := inside(list(latest), clock.now))
    assert snapshot.decode(encoded(state)).statistics.digest() == fresh_digest(expected)


def keyed(*rows):
    return [Message(0, key, row and json.dumps(row).encode()) for key, row in rows]


def test_to_erase_the_newest_record_brings_back_what_it_pushed_out():
    old, state = [text("red", "a", 0), text("blue", "b", 3)], windowed(None, Schema(), keyed=True)
    teach(state, keyed((b"1", old[0]), (b"2", old[1]), (b"3", text("green", "c", 5.01))))
    assert state.records == 1
    teach(state, keyed((b"3", None)), 3)
    assert state.model.digest() == fresh_digest(old[1:], Schema())
    teach(state, keyed((b"2", None)), 4)
    assert state.model.digest() == fresh_digest(old[:1], Schema())
    assert state.window.late == 2


@pytest.mark.parametrize("size", [1, 6])
def test_classes_that_have_left_make_room_for_others_in_any_batches(size):
    messages = keyed(*((b"%d" % n, text("x", f"c{n}", 3 * n)) for n in range(6)))
    state = windowed(None, Schema(), max_classes=1)
    for first in range(0, 6, size):
        teach(state, messages[first : first + size], first)
    assert state.model.class_sizes() == {"c5": 1}


def test_no_value_is_taken_from_an_event_that_is_rejected_as_too_far_ahead():
    rows = text("long", "a", 9000), text(UNAVAILABLE, "a", 1)
    messages = keyed(*((b"1", event("u", row)) for row in rows))
    together, apart = (windowed(None, Schema(), keyed=True, envelope="debezium") for _ in "12")
    reasons = teach(apart, messages[:1]) + teach(apart, messages[1:], 1)
    assert (teach(together, messages), together.records) == (reasons, 0)


def test_what_leaves_the_window_leaves_the_snapshot_and_a_flood_goes_with_it():
    old = [text(f"жук{n}щ", "secret", n / 400) for n in range(200)] + [text("щщщ", "a", 0)] * 900
    new = [text(f"kept {n}", "ab"[n % 2], 0.9 + n / 400) for n in range(300)]
    state = learn(windowed(schema=Schema()), old + new[:30])
    gone = trained(old, Schema()).snapshot().statistics
    hashes = np.concatenate([gone.sample.identities, *(each.keys for each in gone.counts.blocks)])
    kept = trained(new, Schema()).snapshot().statistics
    hashes = np.setdiff1d(hashes, np.concatenate([each.keys for each in kept.counts.blocks]))

    def traces(data):
        words = [np.frombuffer(data, "<i8", (len(data) - at) // 8, at) for at in range(8)]
        return np.isin(hashes, np.concatenate(words)).sum()

    assert traces(encoded(state)) > 200
    assert state.model.statistics.floods
    after = encoded(learn(state, new[30:]))
    assert b"secret" not in after
    assert not traces(after)
    assert sorted(state.labels) == ["a", "b"]
    assert state.model.digest() == kept.digest()


def test_memory_is_flat_over_many_windows_of_new_words():
    state, cells = windowed(schema=Schema.of(tokens="text")), []
    for step in range(80):
        learn(state, [text(f"w{step}-{n}", "ab"[n % 2], step / 4) for n in range(2000)])
        cells.append(state.model.statistics.table.cells)
    assert max(cells) < 40_000


@pytest.mark.parametrize("size", [1, 5, 96, 100])
def test_a_window_of_rows_holds_the_last_ones_in_any_batches(size):
    rng = random.Random(size)
    rows = [row | {"at": number} for number, row in enumerate(dated(rng, 260))]
    state, done = windowed(window=str(size), event_time=None), 0
    while done < len(rows):
        learn(state, rows[done : (done := done + rng.choice([1, 3, 150]))])
        state = restarted(state, Clock())
    assert state.model.digest() == fresh_digest(inside(rows, len(rows), size))
    assert size <= state.records <= size * 17 / 16 + 1
