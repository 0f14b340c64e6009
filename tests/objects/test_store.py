"""Commands and Python with a snapshot on a real S3 server, and no broker."""

import json
import threading
import traceback
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from stream_nb import NaiveBayes
from stream_nb.errors import SnapshotError, UsageError
from stream_nb.state import ModelState, OffsetRanges, SnapshotStore, objects, snapshot
from stream_nb.state.object_errors import StoreOutageError
from tests.stream.helpers import digest_of, jsonl, words
from tests.support.commands import stream_nb
from tests.support.s3 import BUCKET, READER, SECRET, WRITER
from tests.support.snapshots import load, save


def trained(records):
    model = NaiveBayes()
    model.learn_many(records)
    return model


def served(tmp_path, end):
    """A snapshot as a service leaves it after so many records."""
    trained(words(end)).save(path := tmp_path / f"{end}.msgpack")
    offsets = OffsetRanges("t", "id", {0: ((0, end),)})
    return replace(load(path), offsets=offsets, from_files=0)


def test_the_offline_commands_take_an_address(s3, url, key, tmp_path):
    def run(*arguments, **options):
        return stream_nb(*arguments, cwd=tmp_path, **options)

    assert f"there is no snapshot at {url}" in run("inspect", "--model", url, status=1).stderr
    run("train", "-", "--model", url, input=jsonl(words(30)))
    run("train", "-", "--model", url, input=jsonl(words(30, 30)))
    assert (
        json.loads(run("predict", "-", "--model", url, input="红烧肉\n").stdout)["label"] == "food"
    )
    trained(words(30, 60)).save(f"{url}.part")
    run("merge", url, f"{url}.part", "--model", url)
    assert "given twice" in run("merge", url, "S3" + url[2:], "--model", url, status=1).stderr
    assert list(tmp_path.iterdir()) == []
    facts = json.loads(run("inspect", "--json", "--model", url).stdout)
    assert (facts["digest"], facts["files"]) == (digest_of(words(90)), True)

    (tmp_path / "copy").write_bytes(s3.read(key))  # the object is a plain snapshot
    assert NaiveBayes.load(tmp_path / "copy").digest() == NaiveBayes.load(url).digest()
    assert SECRET.encode() not in s3.read(key)
    assert WRITER.encode() not in s3.read(key)


def test_a_writer_that_is_overtaken_keeps_whichever_knows_more(url, tmp_path):
    def save_after(other, own, force=False):
        with SnapshotStore(url).locked() as store:
            store.load_if_present()
            save(url, other)
            store.save(own, force)

    short, medium, long = (served(tmp_path, end) for end in (10, 20, 30))
    with pytest.raises(SnapshotError, match="kept, because it holds offsets 10 to 19"):
        save_after(medium, short)
    assert load(url).statistics.records == 20
    save_after(short, long)
    assert load(url).statistics.records == 30
    save_after(medium, short, force=True)
    assert load(url).statistics.records == 10


def test_of_trainers_that_race_each_is_counted_or_told(url):
    trained(words(3)).save(url)
    barrier = threading.Barrier(4)

    def add(first):
        with SnapshotStore(url).locked() as store:
            state = ModelState.of(store.load())
            state.merge(trained(words(3, first))._snapshot(fit_weights=False))
            barrier.wait()
            store.save(state.snapshot())
        return first

    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(add, first) for first in (10, 20, 30, 40)]
    [winner] = [each.result() for each in tries if not each.exception()]
    assert sum("Nothing was saved" in str(each.exception()) for each in tries) == 3
    assert NaiveBayes.load(url).digest() == digest_of(words(3) + words(3, winner))


def test_a_write_whose_answer_was_lost_has_succeeded(url, monkeypatch):
    put = objects.SharedObject._put

    def twice(self, client, key, body, *rest):
        pieces = list(body)
        if pieces:
            put(self, client, key, iter(pieces), *rest)
        return put(self, client, key, b"".join(pieces), *rest)

    monkeypatch.setattr(objects.SharedObject, "_put", twice)
    trained(words(9)).save(url)
    assert NaiveBayes.load(url).records == 9


@pytest.mark.parametrize("data", [b"", b"someone else's", None])
def test_a_foreign_or_damaged_object_is_never_overwritten(s3, url, key, tmp_path, data):
    trained(words(9)).save(tmp_path / "whole")
    data = (tmp_path / "whole").read_bytes()[:200] if data is None else data
    store = SnapshotStore(url)
    assert store.load_if_present() is None
    s3.client.put(key, data)
    for write in lambda: trained(words(9)).save(url), lambda: store.save(load(tmp_path / "whole")):
        with pytest.raises(SnapshotError, match="it was left as it is"):
            write()
    assert s3.read(key) == data


@pytest.mark.parametrize("fault", ["cut", "black_hole", "read only", "wrong secret"])
def test_a_failed_save_names_its_cause_and_no_credential(s3, link, url, key, fault, monkeypatch):
    trained(words(9)).save(url)
    before = s3.read(key)
    if fault == "black_hole":
        monkeypatch.setattr(objects, "TIMEOUT", 1)
    if fault == "read only":
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", READER)
        assert NaiveBayes.load(url).records == 9
    elif fault == "wrong secret":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET + "2")
    else:
        getattr(link, fault)()
    cause = {"cut": "cannot be reached", "black_hole": "did not answer"}.get(fault, "answered 403")
    with pytest.raises(StoreOutageError, match=f"cannot write {url}: {link.address} {cause}") as it:
        trained(words(12)).save(url)
    shown = "".join(traceback.format_exception(it.value))
    assert not any(secret in shown for secret in (SECRET, WRITER, READER))
    assert s3.read(key) == before


def test_a_missing_bucket_is_not_a_missing_snapshot(link):
    with pytest.raises(SnapshotError, match="404 NoSuchBucket; check the bucket's name"):
        SnapshotStore("s3://mistyped/model").load_if_present()


def test_plain_http_must_be_allowed(url, monkeypatch):
    monkeypatch.delenv("AWS_ALLOW_HTTP")
    with pytest.raises(SnapshotError, match="set AWS_ALLOW_HTTP=true"):
        NaiveBayes.load(url)


@pytest.mark.parametrize(
    "address",
    ["s3://id:s3cr3t@b/k", "az://b/k?sig=s3cr3t", "gs://b", "s3://b/", "s3://b/a//k", "s3:/b/k"],
)
def test_a_wrong_address_is_refused_and_not_repeated(address):
    with pytest.raises(UsageError, match="://BUCKET/KEY, with no login") as refusal:
        SnapshotStore(address)
    assert "s3cr3t" not in str(refusal.value)
    with pytest.raises(UsageError, match="as a string"):
        SnapshotStore(Path(address))


@pytest.mark.parametrize(
    ("variable", "value"),
    [("AWS_SESSION_TOKEN", "s3cr3t\n"), ("AWS_ENDPOINT_URL", "127.0.0.1:1 s3cr3t")],
)
def test_a_variable_that_cannot_be_sent_is_named(variable, value, monkeypatch):
    monkeypatch.setenv("AWS_USE_FIPS_ENDPOINT", "false")  # another program's, and no URL
    SnapshotStore(f"s3://{BUCKET}/k")
    monkeypatch.setenv(variable, value)
    with pytest.raises(UsageError, match=variable) as refusal:
        SnapshotStore(f"s3://{BUCKET}/k")
    assert "s3cr3t" not in str(refusal.value)


def test_an_upload_holds_no_second_copy_and_the_header_is_read_alone():
    model = NaiveBayes(tokens="t", weighting="off")
    model.learn_many([[f"{n}.{at}" for at in range(500)] for n in range(2000)], ["a", "b"] * 1000)
    copy = model._snapshot(fit_weights=False)
    counts = sum(array.nbytes for block in copy.statistics.counts.blocks for array in block)
    copy = replace(copy, statistics=copy.statistics._replace(sample=empty_sample()))
    tracemalloc.start()
    pieces = list(snapshot.encode(copy))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < counts / 20

    data = b"".join(pieces)
    chunks = (data[at : at + 50] for at in range(0, len(data), 50))
    assert snapshot.decode_outline(chunks) == snapshot.decode(data).outline == copy.outline
    assert next(chunks)


def empty_sample():
    return NaiveBayes(tokens="t")._snapshot(fit_weights=False).statistics.sample
