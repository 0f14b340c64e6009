import errno
import os
import random
import struct
import tracemalloc
from dataclasses import replace

import msgpack
import numpy as np
import pytest
from crc32c import crc32c
from numpy.testing import assert_array_equal

from stream_nb.errors import SnapshotError
from stream_nb.features.hashing import HASH_BITS
from stream_nb.model import sample
from stream_nb.model.model import Model
from stream_nb.model.table import CountBlock, CountColumns, PackedCounts
from stream_nb.settings import ReadOptions, Schema, ScoringOptions
from stream_nb.state import ModelState, OffsetRanges, Snapshot, SnapshotStore
from stream_nb.state import snapshot as layout
from stream_nb.state.snapshot import PythonOptions
from tests.model.helpers import SCHEMAS, probabilities, random_records, retracted, teach, trained
from tests.support.snapshots import load, save

RECORDS = random_records(90)
OFFSETS = OffsetRanges("words", "id-1", {0: ((0, 5), (9, 2**40)), 3: ((2, 4),)})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.msgpack"


@pytest.fixture(scope="module")
def small():
    return Snapshot(trained(RECORDS[:2], SCHEMAS["category"]).export(), offsets=OFFSETS)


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
    python = PythonOptions(ScoringOptions(alpha=1.0), labels={"1": "int"})
    save(path, Snapshot(model.export(), rules, OFFSETS, True, model.weights, python))
    snapshot = load(path)
    assert (snapshot.options, snapshot.offsets, snapshot.python) == (rules, OFFSETS, python)
    assert snapshot.from_files
    loaded = ModelState.of(snapshot).model
    for _ in range(2):
        assert (loaded.digest(), loaded.records) == (model.digest(), model.records)
        assert_array_equal(probabilities(loaded, RECORDS), probabilities(model, RECORDS))
        for each in (model, loaded):
            teach(each, RECORDS[80:]).fit_weights()


@pytest.mark.parametrize("kind", SCHEMAS)
def test_an_empty_model_comes_back(kind, path):
    model = Model(SCHEMAS[kind])
    save(path, Snapshot(model.export()))
    assert ModelState.of(load(path)).model.digest() == model.digest()


def test_stored_weights_of_the_wrong_length_are_not_used():
    model = trained(RECORDS)
    model.fit_weights()
    short = model.weights._replace(components=model.weights.components[:1])
    loaded = ModelState.of(layout.decode(encoded(Snapshot(model.export(), weights=short)))).model
    loaded.fit_weights()
    assert loaded.weights == model.weights


def test_plain_msgpack_reads_a_snapshot_and_finds_no_learned_text():
    data = encoded(Snapshot(trained([{"text": "secret", "label": "a"}]).export(), offsets=OFFSETS))
    stored = msgpack.unpackb(data)
    assert (stored["format"], stored["version"]) == ("stream-nb", layout.VERSION)
    assert stored["header"]["classes"] == ["a"]
    assert b"secret" not in data


@pytest.mark.parametrize("copies", [1, 5000])
@pytest.mark.parametrize("merged", [False, True])
def test_a_retracted_record_leaves_no_trace_wherever_it_was_sampled(merged, copies, monkeypatch):
    monkeypatch.setattr(sample, "INPUTS", 60)  # so that most go to the reserve, or are dropped
    monkeypatch.setattr(sample, "_FEW_CANDIDATES", 0)
    secrets = [{"number": 4711.25 + n, "label": "a", "_weight": copies} for n in range(40)]
    others = [{"number": n / 7, "label": "ab"[n % 2]} for n in range(1, 600)]
    model = trained(secrets + others, SCHEMAS["number"], 50)

    def traces():
        model.fit_weights()
        data = encoded(Snapshot(model.export(), weights=model.weights))
        return sum(struct.pack("<d", secret["number"]) in data for secret in secrets)

    assert traces() > 10
    if merged:
        model.take(trained(retracted(secrets) + others, model.schema))
    else:
        teach(model, retracted(secrets) + others, 1)
    assert traces() == 0
    copy = model.export()
    assert copy.digest() == trained(others * 2, model.schema).digest()
    assert all(columns.documents.all() for columns in copy.counts.columns())


def test_saving_and_loading_take_little_memory_beside_the_table():
    words = [{"tokens": [f"{n}.{k}" for k in range(50)], "label": "a"} for n in range(40_000)]
    model = trained(words, Schema.of(tokens="tokens"), 5000)
    data, table = encoded(Snapshot(model.export())), model.statistics.table.store.size
    tracemalloc.start()
    try:
        assert sum(map(len, layout.encode(Snapshot(model.export())))) == len(data)
        saving = tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        layout.decode(data)
        loading = tracemalloc.get_traced_memory()[1] + len(data)
    finally:
        tracemalloc.stop()
    assert max(saving, loading) < 0.5 * table


def test_any_changed_byte_or_truncation_is_noticed(small):
    data = encoded(small)
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            with pytest.raises(SnapshotError):
                layout.decode(damaged)


def test_damage_under_a_matching_checksum_is_refused_or_gives_a_working_model():
    model = trained(RECORDS[:3], SCHEMAS["number"])
    rng, data, refused = random.Random(0), encoded(Snapshot(model.export(), offsets=OFFSETS)), 0
    places = [at for at, byte in enumerate(data) if byte]
    for _ in range(1500):
        changed = bytearray(data)
        changed[rng.choice(places)] = rng.randrange(256)
        try:
            loaded = ModelState.of(layout.decode(sealed(bytes(changed)))).model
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


def test_a_newer_version_of_unicode_asks_for_an_upgrade(path, small):
    newer = sealed(encoded(small).replace(b"17.0.0", b"99.0.0"))
    assert_refused_and_kept(path, newer, "has features from a newer stream-nb", small)


def test_a_missing_file_says_how_to_make_one(path):
    with pytest.raises(SnapshotError, match="there is no snapshot at"):
        load(path)


def test_one_writer_at_a_time_even_through_a_link(path, small):
    link = path.with_name("link")
    link.symlink_to(path)
    with (
        SnapshotStore(path).locked(),
        pytest.raises(SnapshotError, match="another process is writing"),
    ):
        save(link, small)
    save(link, small)
    assert link.is_symlink()
    assert load(path).offsets == OFFSETS


def test_a_full_disk_leaves_the_last_snapshot_whole(path, small, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    save(path, small)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SnapshotError, match="No space left"):
        save(path, replace(small, offsets=OffsetRanges()))
    assert load(path).offsets == OFFSETS
    assert not list(path.parent.glob("*.tmp"))


def test_saving_keeps_the_files_permissions(path, small):
    save(path, small)
    path.chmod(0o600)
    save(path, small)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_snapshot_above_100_mib_comes_back(path, small):
    cells = np.arange(4_300_000)
    counts = CountColumns(cells | 1 << HASH_BITS, cells * 0, cells + 2**34, cells + 2**33)
    contents = small.statistics._replace(counts=PackedCounts([CountBlock.of(counts)]))
    save(path, Snapshot(contents))
    assert path.stat().st_size > 100 << 20
    assert load(path).statistics.digest() == contents.digest()


def test_merged_offsets_join_ranges_and_refuse_overlaps_and_other_topics():
    gap = OffsetRanges("words", "id-1", {0: ((5, 9),)})
    merged = OFFSETS.merged(gap)
    assert merged == replace(OFFSETS, partitions={0: ((0, 2**40),), 3: ((2, 4),)})
    assert merged.covers(OFFSETS)
    assert not OFFSETS.covers(gap)
    with pytest.raises(SnapshotError, match="offsets 5 to 8 of partition 0 overlap"):
        merged.merged(gap)
    with pytest.raises(SnapshotError, match="different topics"):
        OFFSETS.merged(replace(gap, topic_id="id-2"))
