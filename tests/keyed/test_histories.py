"""After any history, a keyed model equals a fresh one of the rows that remain."""

import json
import random

import msgpack
import numpy as np
import pytest

from stream_nb import NaiveBayes
from stream_nb.errors import MergeError, UsageError
from stream_nb.settings import ReadOptions, Schema
from stream_nb.state import ModelState, SnapshotStore, snapshot
from tests.keyed.histories import EVERY_KIND, Message, history, teach, trained

KEYED = ReadOptions(keyed=True)


def put(key, partition=0, **row):
    return Message(partition, str(key).encode(), json.dumps(row).encode() if row else None)


def encoded(state):
    return b"".join(snapshot.encode(state.snapshot()))


@pytest.mark.parametrize("seed", range(12))
def test_any_history_in_any_batches_gives_the_digest_of_what_remains(seed):
    rng = random.Random(seed)
    messages, rows = history(rng, 700, keys=rng.choice([2, 40, 400]))
    state, done = ModelState(EVERY_KIND, KEYED), 0
    while done < len(messages):
        size = rng.choice([1, 7, 300])
        teach(state, messages[done : done + size], done)
        done += size
        if rng.random() < 0.2:
            state.snapshot()
    stored, fresh = snapshot.decode(encoded(state)), trained(rows)
    assert stored.statistics.digest() == fresh.model.digest()
    assert stored.statistics.records == len(rows)
    assert sorted(stored.statistics.classes) == sorted(fresh.labels)
    sampled = stored.statistics.sample.identities
    assert sampled.tolist() == fresh.snapshot().statistics.sample.identities.tolist()
    assert state.model.statistics.table.cells == stored.statistics.counts.cells()


@pytest.mark.parametrize("seed", range(3))
def test_compaction_changes_nothing(seed):
    messages, rows = history(random.Random(seed), 500, keyless=False)
    latest = {(each.partition, each.key): each for each in messages}
    state = ModelState(EVERY_KIND, KEYED)
    teach(state, [each for each in latest.values() if each.value is not None])
    assert state.model.digest() == trained(rows).model.digest()


def test_keys_updates_and_erasures_are_counted():
    state = ModelState(Schema(), KEYED)
    first = [put(1, text="a", label="x"), put(1, 1, text="a", label="x"), put(2, text="b")]
    later = [put(2, text="b", label="y"), put(1), put(1), put(9), Message(1, b"1", b"{")]
    assert teach(state, first + later) == ["the record is not valid JSON"]
    assert (state.records, state.keys) == (1, (1, 1, 2, 1))
    assert teach(state, [Message(0, None, None)], 8) == ["the record is empty"]


def test_erased_records_leave_nothing_in_the_snapshot_or_in_memory():
    """There are enough for the sample to overflow, and one of them is a flood."""
    schema, rng = Schema.of(text="text", number="size"), random.Random(0)
    rows = [{"text": f"kept {n}", "size": n % 50, "label": "ab"[n % 2]} for n in range(7000)]
    secrets = [{"text": f"жук{n}щ", "size": rng.random(), "label": "secret"} for n in range(3000)]
    secrets += [{"text": "щщщ", "size": 0.123456789, "label": "a"}] * 900
    messages = [put(n, **row) for n, row in enumerate(rows)]
    messages += [put(f"private{n}", **row) for n, row in enumerate(secrets)]
    rng.shuffle(messages)
    state = ModelState(schema, KEYED)
    for first in range(0, len(messages), 500):
        teach(state, messages[first : first + 500], first)
    features = trained(secrets, schema).snapshot().statistics
    hashes = set(np.concatenate([block.keys for block in features.counts.blocks]).tolist())
    kept = trained(rows, schema).snapshot().statistics
    hashes -= set(np.concatenate([block.keys for block in kept.counts.blocks]).tolist())
    hashes |= set(features.sample.identities.tolist())
    hashes |= set(np.array([row["size"] for row in secrets]).view(np.int64).tolist())

    def traces(data):
        words = (np.frombuffer(data, "<i8", (len(data) - at) // 8, at) for at in range(8))
        header = msgpack.unpackb(data)["header"]
        in_header = [header["ceiling"], *header["weights"][6]]
        return hashes.intersection(np.concatenate([*words, in_header]).tolist())

    before = encoded(state)
    assert b"secret" in before
    assert len(traces(before)) > 3000
    assert state.model.statistics.floods

    teach(state, [put(f"private{n}") for n in range(len(secrets))], len(messages))
    after = encoded(state)
    assert b"secret" not in after
    assert not traces(after)
    assert snapshot.decode(after).statistics.digest() == kept.digest()
    table = state.latest._table._memory.heap.tobytes()
    assert b"kept 69" in table
    assert not any(text.encode() in table for text in ("private", "secret", "щ"))
    assert hashes.isdisjoint(state.model.statistics.table.store.heap.tolist())


def test_a_flood_that_stays_is_still_counted_whole_after_other_erasures():
    rows = [{"text": f"word {n}", "label": "ab"[n % 2]} for n in range(300)]
    rows += [{"text": "again", "label": "a"}] * 500
    state = ModelState(Schema(), KEYED)
    teach(state, [put(n, **row) for n, row in enumerate(rows)])
    state.snapshot()
    teach(state, [put(n) for n in (0, 1, 799)], 800)
    for _ in range(2):
        assert state.snapshot().statistics.digest() == trained(rows[2:-1], Schema()).model.digest()
    assert state.model.statistics.floods


def test_weights_are_fitted_again_when_updates_leave_the_number_of_records_alone():
    state, rng = ModelState(Schema(), KEYED), random.Random(0)
    teach(state, [put(n, text=f"{'ab'[n % 2] * 3} {n}", label="ab"[n % 2]) for n in range(400)])
    before = state.snapshot().weights
    teach(state, [put(n, text=f"x {n}", label=rng.choice("ab")) for n in range(400)], 400)
    assert state.snapshot().weights.components != before.components


def test_memory_follows_the_live_keys_and_not_the_history():
    state, keys = ModelState(Schema(), KEYED), 20_000
    for turn in range(6):
        for first in range(0, keys, 500):
            some = [
                put(10_000 + n, text=f"word{turn}", label="a") for n in range(first, first + 500)
            ]
            teach(state, some, turn * keys + first)
    assert state.latest.size / keys - len("10000" + "word0" + "a") < 64


def test_keyed_models_merge_only_by_whole_partitions():
    messages, rows = history(random.Random(0), 300)

    def part(chosen, first=0):
        teach(state := ModelState(EVERY_KIND, KEYED), chosen, first)
        return state

    whole = part([each for each in messages if each.partition == 0])
    whole.merge(part([each for each in messages if each.partition != 0]).snapshot())
    assert whole.model.digest() == trained(rows).model.digest()
    assert whole.keys == part(messages).keys
    with pytest.raises(MergeError, match="overlap in partition 0"):
        whole.merge(part(messages, 1000).snapshot())
    for one, other in (whole, trained(rows)), (trained(rows), whole):
        with pytest.raises(MergeError, match="not keyed"):
            one.merge(other.snapshot())


def test_python_predicts_with_a_keyed_model_and_refuses_to_teach_it(tmp_path):
    state, path = ModelState(Schema(), KEYED), tmp_path / "keyed.msgpack"
    teach(state, [put(1, text="red", label="a"), put(2, text="blue", label="b")])
    SnapshotStore(path).save(state.snapshot())
    model = NaiveBayes.load(path)
    assert model.predict_many(["red", "blue"]) == ["a", "b"]
    for count in 1, 200_000:
        with pytest.raises(UsageError, match="only from its topic"):
            model.learn_many(["green"] * count, ["a"] * count)
    with pytest.raises(UsageError, match="only from its topic"):
        model.learn_one("green", "a")
    model.save(path)
    assert SnapshotStore(path).load().coverage == state.coverage
