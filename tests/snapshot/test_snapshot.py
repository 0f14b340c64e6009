import errno
import os
import random
from dataclasses import replace

import msgpack
import numpy as np
import pytest
from crc32c import crc32c
from numpy.testing import assert_array_equal

from stream_nb.errors import SnapshotError
from stream_nb.features.hashing import HASH_BITS
from stream_nb.model.model import Model
from stream_nb.model.table import CountColumns
from stream_nb.settings import ReadOptions, ScoringOptions
from stream_nb.snapshot import Origin, Snapshot, SnapshotFile, layout, load
from tests.model.helpers import SCHEMAS, probabilities, random_records, teach, trained

RECORDS = random_records(90)
ORIGIN = Origin("words", "id-1", {0: ((0, 5), (9, 2**40)), 3: ((2, 4),)}, files=True)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.msgpack"


@pytest.fixture(scope="module")
def small():
    return Snapshot(trained(RECORDS[:2], SCHEMAS["category"]).export(), origin=ORIGIN)


def save(path, snapshot):
    with SnapshotFile(path) as file:
        file.save(snapshot)


def encoded(snapshot):
    return b"".join(layout.encode(snapshot))


def sealed(data):
    """With a checksum that matches, so that the checks behind it are reached."""
    return data[:-4] + crc32c(data[:-12]).to_bytes(4)


def assert_refused_and_kept(path, data, message, snapshot):
    path.write_bytes(data)
    with pytest.raises(SnapshotError, match=message):
        load(path)
    with pytest.raises(SnapshotError, match=message):
        save(path, snapshot)
    assert path.read_bytes() == data


@pytest.mark.parametrize("kind", SCHEMAS)
def test_a_loaded_model_scores_and_goes_on_learning_as_the_saved_one(kind, path):
    model, rules = trained(RECORDS[:80], SCHEMAS[kind]), ReadOptions("y", "text", ("a", "b"), 7)
    model.fit_weights()
    save(path, Snapshot(model.export(), rules, ORIGIN, model.weights, {"note": [1]}))
    snapshot = load(path)
    assert (snapshot.rules, snapshot.origin, snapshot.python) == (rules, ORIGIN, {"note": [1]})
    loaded = snapshot.model(ScoringOptions())
    for _ in range(2):
        assert (loaded.digest(), loaded.records) == (model.digest(), model.records)
        assert_array_equal(probabilities(loaded, RECORDS), probabilities(model, RECORDS))
        for each in (model, loaded):
            teach(each, RECORDS[80:]).fit_weights()


@pytest.mark.parametrize("kind", SCHEMAS)
def test_an_empty_model_comes_back(kind, path):
    model = Model(SCHEMAS[kind])
    save(path, Snapshot(model.export()))
    assert load(path).model(ScoringOptions()).digest() == model.digest()


def test_stored_weights_of_the_wrong_length_are_not_used():
    model = trained(RECORDS)
    model.fit_weights()
    short = model.weights._replace(channels=model.weights.channels[:1])
    loaded = layout.decode(encoded(Snapshot(model.export(), weights=short))).model(ScoringOptions())
    loaded.fit_weights()
    assert loaded.weights == model.weights


def test_plain_msgpack_reads_a_snapshot_and_finds_no_learned_text():
    data = encoded(Snapshot(trained([{"text": "secret", "label": "a"}]).export(), origin=ORIGIN))
    stored = msgpack.unpackb(data)
    assert (stored["format"], stored["version"]) == ("stream-nb", layout.VERSION)
    assert stored["header"]["classes"] == ["a"]
    assert b"secret" not in data


def test_any_changed_byte_or_truncation_is_noticed(small):
    data = encoded(small)
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            with pytest.raises(SnapshotError):
                layout.decode(damaged)


def test_damage_under_a_matching_checksum_is_refused_or_gives_a_working_model():
    model = trained(RECORDS[:3], SCHEMAS["number"])
    rng, data, refused = random.Random(0), encoded(Snapshot(model.export(), origin=ORIGIN)), 0
    places = [at for at, byte in enumerate(data) if byte]
    for _ in range(1500):
        changed = bytearray(data)
        changed[rng.choice(places)] = rng.randrange(256)
        try:
            loaded = layout.decode(sealed(bytes(changed))).model(ScoringOptions())
        except SnapshotError:
            refused += 1
        else:
            assert len(probabilities(loaded, RECORDS[:2])) == 2
    assert 0 < refused < 1500


@pytest.mark.parametrize("data", [b"", b"my notes\n", msgpack.packb({"format": "other"})])
def test_a_foreign_file_is_never_overwritten(data, path, small):
    assert_refused_and_kept(path, data, "is not a stream-nb snapshot", small)


def test_a_truncated_file_is_never_overwritten(path, small):
    assert_refused_and_kept(path, encoded(small)[:-20], "is damaged", small)


@pytest.mark.parametrize("version", [b"version", b"featuriser"])
def test_a_newer_file_asks_for_an_upgrade(version, path, small):
    data = encoded(small)
    at = data.index(version) + len(version)
    newer = sealed(data[:at] + bytes([data[at] + 1]) + data[at + 1 :])
    assert_refused_and_kept(path, newer, "newer stream-nb: upgrade", small)


def test_a_missing_file_says_how_to_make_one(path):
    with pytest.raises(SnapshotError, match="there is no snapshot at"):
        load(path)


def test_one_writer_at_a_time_even_through_a_link(path, small):
    link = path.with_name("link")
    link.symlink_to(path)
    with SnapshotFile(path), pytest.raises(SnapshotError, match="another process is writing"):
        save(link, small)
    save(link, small)
    assert link.is_symlink()
    assert load(path).origin == ORIGIN


def test_a_full_disk_leaves_the_last_snapshot_whole(path, small, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    save(path, small)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SnapshotError, match="No space left"):
        save(path, replace(small, origin=Origin()))
    assert load(path).origin == ORIGIN
    assert not list(path.parent.glob("*.tmp"))


def test_saving_keeps_the_files_permissions(path, small):
    save(path, small)
    path.chmod(0o600)
    save(path, small)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_snapshot_above_100_mib_comes_back(path, small):
    cells = np.arange(4_300_000)
    counts = CountColumns(cells | 1 << HASH_BITS, cells * 0, cells + 2**34, cells + 2**33)
    contents = small.contents._replace(counts=counts)
    save(path, Snapshot(contents))
    assert path.stat().st_size > 100 << 20
    assert load(path).contents.digest() == contents.digest()


def test_merged_origins_join_ranges_and_refuse_overlaps_and_other_topics():
    gap = Origin("words", "id-1", {0: ((5, 9),)})
    merged = ORIGIN.merged(gap)
    assert merged == replace(ORIGIN, offsets={0: ((0, 2**40),), 3: ((2, 4),)})
    assert merged.covers(ORIGIN)
    assert not ORIGIN.covers(gap)
    with pytest.raises(SnapshotError, match="offsets 5 to 8 of partition 0 overlap"):
        merged.merged(gap)
    with pytest.raises(SnapshotError, match="different topics"):
        ORIGIN.merged(replace(gap, topic_id="id-2"))
