"""Services on a real Kafka, with their snapshot on a real S3 server."""

import signal
from contextlib import ExitStack, suppress

import pytest

from stream_nb import NaiveBayes
from stream_nb.errors import SnapshotError
from stream_nb.service import shared_checkpoints
from stream_nb.settings import Overrides
from stream_nb.state import objects, snapshot
from stream_nb.state.object_errors import StoreOutageError
from tests.faults.rig import ask as ask_everywhere
from tests.faults.rig import assert_answered_once, await_answers, await_log, shares, stop
from tests.stream.helpers import LEARN, answered, ask, digest_of, jsonl, words
from tests.support.commands import eventually
from tests.support.pages import blocks, run_example
from tests.support.s3 import READER, SECRET, WRITER
from tests.support.services import serving

OFTEN = {"checkpoint_every": 0.1}


@pytest.fixture
def stored(s3, key):
    """Reads the object past the link. Each reading must be whole, and know no less."""
    last = []

    def read():
        with suppress(FileNotFoundError):
            found = snapshot.decode(s3.read(key))
            assert all(found.offsets.covers(each.offsets) for each in last)
            last[:] = [found]
        return last[0].statistics if last else None

    return read


def holds(stored, count):
    return lambda: (found := stored()) and found.digest() == digest_of(words(count))


def test_the_example_in_the_manual(site, url, stored):
    site.produce("labeled", words(10))
    commands = blocks("docs/object-storage.md", "sh")[0]
    printed = run_example(commands.replace("s3://models/tickets.msgpack", url), site)
    assert digest_of(words(10)) in printed
    assert holds(stored, 10)()


def test_every_command_that_meets_kafka_takes_an_address(site, url):
    model = "--model", url
    records = [{"title": each["text"], "label": each["label"]} for each in words(30)]
    site("send", "-", "--text", "title", *model, input=jsonl(records))
    site(*LEARN, "--text", "title", *model)
    site("send", "--unlabeled", "-", *model, input="红烧肉\n")  # the snapshot names the field
    site("run", "--only", "score", "--until-idle", *model)
    assert [each["label"] for each in site.predictions()] == ["food"]
    digest = site("replay", "--check", *model).stdout
    assert site("replay", *model).stdout == digest == site.inspect(*model)["digest"] + "\n"
    site("retract", "--where", "label=IT", "--yes", *model)
    site(*LEARN, *model)
    assert site.inspect(*model)["classes"] == {"animal": 10, "food": 10}
    assert list(site.folder.iterdir()) == []


def test_two_replicas_share_an_object_through_kills_and_freezes(site, url, stored):
    def start():
        return site.start("run", "--model", url, "--checkpoint-every", 0)

    def teach(first):
        for at in range(first, first + 40, 5):
            site.produce("labeled", words(5, at), partition=at % 4)
            stored()
        eventually(holds(stored, first + 40))

    site.produce("labeled", words(40))
    ask_everywhere(site, range(8))
    first, second = start(), start()
    eventually(lambda: len(shares(site)) == 2, 120)  # on one host, each has taken its own name
    teach(40)
    first.send_signal(signal.SIGSTOP)
    teach(80)
    second.kill()
    first.send_signal(signal.SIGCONT)  # it knows less than the object, and is alone with it
    teach(120)
    third = start()
    await_log(third, "started, with 160 records")
    first.kill()
    ask_everywhere(site, range(8, 16))
    teach(160)
    await_answers(site, 16)
    stop(third)
    assert_answered_once(site, 16)
    logs = "".join(each.log.read_text() for each in (first, second, third))
    assert not any(text in logs for text in (SECRET, WRITER, "is kept", "Traceback"))


def test_a_write_that_was_held_up_undoes_nothing(site, s3, link, url, key, stored, monkeypatch):
    write, late = objects.SharedObject.write, []

    def overtaken(self, pieces):
        if not late:
            late.append(self)
            site.produce("labeled", words(10, 10))
            site(*LEARN, "--model", url)
        write(self, pieces)

    monkeypatch.setattr(objects.SharedObject, "write", overtaken)
    site.produce("labeled", words(10))
    with serving(site, url, only="learn", checkpoint_every=3600) as served:
        served.until(lambda: served.status.caught_up)
    assert late
    assert holds(stored, 20)()


def test_work_goes_on_while_the_store_is_slow_down_or_refusing(
    site, link, url, stored, monkeypatch, caplog
):
    def fault():
        return served.faults().get("No snapshot store", "")

    def goes_on(count):
        site.produce("labeled", words(10, count - 10))
        ask(site, [count])
        served.until(lambda: served.status.learned == count and answered(site)[count])
        assert served.readiness() == "ok"

    def recovers(count):
        assert holds(stored, count - 10)()
        link.restore()
        served.until(holds(stored, count))
        served.until(lambda: not served.faults())

    site.produce("labeled", words(10))
    with serving(site, url, **OFTEN) as served:
        served.until(holds(stored, 10))

        link.black_hole()
        goes_on(20)
        served.until(lambda: served.metric("snapshot_age_seconds") > 1)
        beat = served.status.heartbeats["snapshot"]
        served.until(lambda: served.status.heartbeats["snapshot"] > beat)
        assert served.status.why_snapshot_is_old()
        recovers(20)

        link.cut()
        served.until(lambda: f"{url}: {link.address} cannot be reached" in fault())
        goes_on(30)
        assert served.metric('fault{kind="store_outage"}') == 1
        assert served.status.why_snapshot_is_old() == fault()
        recovers(30)

        def log_in_as(user):
            monkeypatch.setenv("AWS_ACCESS_KEY_ID", user)
            served.service._settings.store._place._client.cache_clear()

        log_in_as(READER)
        goes_on(40)
        served.until(lambda: "answered 403 AccessDenied" in fault())
        assert holds(stored, 30)()
        log_in_as(WRITER)
        served.until(holds(stored, 40))
    assert not any(secret in caplog.text for secret in (SECRET, WRITER, READER))


def test_a_store_that_is_down_fails_the_start_and_the_last_checkpoint(site, link, url):
    site.produce("labeled", words(10))
    with pytest.raises(StoreOutageError), serving(site, url, only="learn"):
        link.cut()
    assert "cannot be reached" in site(*LEARN, "--model", url, status=1).stderr


def test_a_scorer_reloads_the_object_and_outlasts_its_store(site, link, url, monkeypatch):
    monkeypatch.setattr(shared_checkpoints, "RELOAD_EVERY", 0.1)
    site.produce("labeled", words(10))
    with serving(site, url, only="score") as scorer:
        assert scorer.readiness() == "catching up"
        with serving(site, url, only="learn", **OFTEN):
            scorer.until(lambda: scorer.metric("model_records") == 10)
            link.cut()
            scorer.until(lambda: "No snapshot store" in scorer.faults())
            site.produce("labeled", words(10, 10))
            ask(site, [1])
            scorer.until(lambda: answered(site)[1])
            link.restore()
            scorer.until(lambda: scorer.metric("model_records") == 20 and not scorer.faults())


def test_counts_that_were_trained_into_the_object_are_kept(site, url, stored):
    site("train", "-", "--model", url, input=jsonl(words(10)))
    site.produce("labeled", words(10, 10))
    with (
        pytest.raises(SnapshotError, match="other counts from files: restart"),
        serving(site, url, only="learn", **OFTEN) as served,
    ):
        served.until(holds(stored, 20))
        site("train", "-", "--model", url, input=jsonl(words(10, 20)))
        site.produce("labeled", words(20, 30))
        served.until(lambda: served.status.learned == 30 and served.faults())
        assert list(served.faults()) == ["Snapshot not saved"]
    assert holds(stored, 30)()
    site(*LEARN, "--model", url)
    assert holds(stored, 50)()


def test_a_keyed_replica_saves_erasures_after_its_recount(site, s3, url, key, stored):
    keyed = {"only": "learn", "overrides": Overrides(keyed=True), **OFTEN}
    for at, record in enumerate(words(6)):
        site.produce("labeled", [record], key=str(at))
    with serving(site, url, **keyed) as first:
        first.until(holds(stored, 6))
        with serving(site, url, **keyed) as second:
            site.produce("labeled", [None], key="5")
            second.until(holds(stored, 5))
            s3.client.delete(key)
            second.until(lambda: key in s3.keys(site.name))
    assert holds(stored, 5)()


def test_fingerprints_tell_replicas_that_disagree(site, url):
    site.produce("labeled", words(10))
    stray = NaiveBayes()
    stray.learn_one("rice", "food")
    stray.save(site.folder / "stray")
    site(*LEARN, "--model", "resumed")
    with ExitStack() as stack:
        replicas = [
            stack.enter_context(serving(site, model, only="learn", **OFTEN))
            for model in (url, url, site.folder / "resumed", site.folder / "stray")
        ]
        digests = [each.until(lambda r=each: r.metric("checkpoint_digest")) for each in replicas]
        [offsets] = {each.metric("checkpoint_offsets_hash") for each in replicas}
        assert digests[:3] == [int(digest_of(words(10))[:12], 16)] * 3
        assert digests[3] != digests[0]
        site.produce("labeled", words(1, 10))
        replicas[0].until(lambda: replicas[0].metric("checkpoint_offsets_hash") != offsets)
