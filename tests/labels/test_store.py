"""The state file of join, against a dict."""

import sqlite3
from random import Random

import numpy as np
import pytest

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import StreamNBError
from stream_nb.jobs.join import index, store
from stream_nb.jobs.join.blocks import Entries
from stream_nb.jobs.join.store import Store


def put(table, values, flags, time):
    keys = ByteStrings.of(list(values))
    entries = Entries(keys, ByteStrings.of(list(values.values())), table.get(keys).slots)
    table.put(entries, np.array(flags, np.int64), time)


@pytest.mark.parametrize("tags", ["own", "shared"])
def test_it_holds_what_a_dict_does_through_growth_expiry_and_restarts(tmp_path, monkeypatch, tags):
    random, keys = Random(tags), [b"%d" % n for n in range(4000)]
    if tags == "shared":  # long runs that wrap around the table, and many false candidates
        own = index._tags
        monkeypatch.setattr(index, "_tags", lambda keys: own(keys) | 0x7E00FFFF)
    table, expected, committed = Store(tmp_path / "state"), {}, {}
    table._newest = 2**30 - 300  # block numbers outgrow their bits in the index
    for time in range(120):
        chosen = random.sample(keys, random.randrange(1, 300))
        # Large values are each a block, where keys with one tag cannot be told apart at expiry.
        sizes = [1000] if tags == "shared" else [0, 20, 50, 2000]
        values = {key: random.randbytes(random.choice(sizes)) for key in chosen}
        put(table, values, flags := [random.randrange(4) for _ in chosen], time)
        expected |= {
            key: (values[key], flag, time) for key, flag in zip(chosen, flags, strict=True)
        }
        if time % 7 == 0:
            dropped = set()
            while entries := table.drop_oldest(time - 30, 2):
                dropped |= set(entries.keys.tolist())
            old = {key for key, (*_, at) in expected.items() if at < time - 30}
            assert dropped == {key for key in old if expected[key][1] & 2}
            expected = {key: each for key, each in expected.items() if key not in old}
        match random.choice(["commit", "commit", "nothing", "roll back", "restart"]):
            case "commit":
                table.commit(b"")
                committed = dict(expected)
            case "roll back":
                table.roll_back()
                expected = dict(committed)
            case "restart":
                table.__exit__()
                table, expected = Store(tmp_path / "state"), dict(committed)
        found = table.get(ByteStrings.of(keys))
        assert found.values.tolist() == [expected.get(key, [b""])[0] for key in keys]
        assert (found.slots != 0).tolist() == [key in expected for key in keys]
        assert table.counts.tolist() == [
            [e[1] for e in expected.values()].count(f) for f in range(4)
        ]
    assert len(expected) > 1000
    table.__exit__()


def test_too_much_to_read_at_once_is_refused_but_one_key_never_is(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_READ_BYTES", 1000)
    with Store(tmp_path / "state") as table:
        put(table, {b"a": bytes(5000), b"b": bytes(5000)}, [0, 0], 0)
        assert table.get(ByteStrings.of([b"a", b"b"])) is None
        assert table.get(ByteStrings.of([b"a"])).values.tolist() == [bytes(5000)]


def test_a_file_that_is_in_use_or_is_not_its_own_is_left_alone(tmp_path):
    with Store(tmp_path / "state"), pytest.raises(StreamNBError, match="another join has it open"):
        Store(tmp_path / "state")
    assert (tmp_path / "state").stat().st_mode & 0o077 == 0
    (tmp_path / "notes").write_text("not a database " * 20)
    (other := sqlite3.connect(tmp_path / "shop")).executescript("CREATE TABLE blocks (a)")
    other.close()
    for name, reason in ("notes", "not a database"), ("shop", "another program's"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StreamNBError, match=reason):
            Store(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    with pytest.raises(StreamNBError, match="No such file"):
        Store(tmp_path / "no" / "folder")
