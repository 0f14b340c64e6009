"""A replay gives the service's digest, and never replaces a snapshot that knows more."""

import subprocess
import sys
from contextlib import ExitStack

import distributed
import pytest

from stream_nb.localkafka import LocalKafka, free_port
from stream_nb.state import SnapshotStore
from tests.stream.helpers import (
    LEARN,
    digest,
    digest_of,
    jsonl,
    refused,
    snapshot,
    transaction,
    truncate,
    words,
)  # fmt: skip
from tests.support.commands import Site, eventually


def replayed(site, *options):
    return site("replay", *options).stdout.strip()


def test_a_replay_ends_on_an_empty_topic_a_marker_and_an_emptied_partition(site):
    assert "there is no topic" in site("replay", status=1).stderr
    site.create("labeled")
    assert replayed(site) == digest_of([])
    transaction(site, "labeled", words(6), 0).commit_transaction(30)
    transaction(site, "labeled", words(3), 1).abort_transaction(30)
    site.produce("labeled", [b"garbage"], partition=2)
    site.produce("labeled", words(3), partition=3)
    truncate(site, 3, partition=3)
    assert "--accept-gap" in refused(site, "replay")
    assert replayed(site, "--accept-gap") == digest_of(words(6)) == digest(site)
    assert replayed(site) == digest_of(words(6))
    assert not site.partitions("rejected")


def test_check_recounts_only_what_the_snapshot_covers_and_finds_a_wrong_count(site):
    site.produce("labeled", words(30))
    site(*LEARN)
    site.produce("labeled", words(30, 30))
    before = snapshot(site).read_bytes()
    assert replayed(site, "--check") == digest_of(words(30))
    assert snapshot(site).read_bytes() == before
    assert replayed(site) == digest_of(words(60))
    with SnapshotStore(snapshot(site)).locked() as file:
        blocks = (stored := file.load()).statistics.counts.blocks
        blocks[0] = blocks[0]._replace(occurrences=blocks[0].occurrences + 1)
        file.save(stored)
    assert "digests differ" in refused(site, "replay", "--check")


def test_a_truncated_log_replaces_the_fuller_snapshot_only_by_force(site):
    site.produce("labeled", words(9), partition=0)
    site(*LEARN)
    truncate(site, 3)
    site.produce("labeled", words(9, 9), partition=0)
    assert "was kept" in refused(site, "replay", "--accept-gap")
    assert "cannot check" in refused(site, "replay", "--check")
    assert replayed(site, "--force") == digest_of(words(15, 3))


def test_a_compacted_log_replays_to_its_end_but_replaces_a_snapshot_only_by_force(tmp_path, name):
    eager = {"log.cleaner.backoff.ms": 100, "log.initial.task.delay.ms": 0}
    with (
        LocalKafka(tmp_path / "kafka", settings=eager) as kafka,
        Site(kafka.bootstrap, name, tmp_path) as site,
    ):
        config = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
        site.create("labeled", 1, config)
        site.produce("labeled", words(1), key=b"kept")
        site.produce("labeled", words(5, 1), key=b"same")
        site(*LEARN, "--no-keyed")
        site.produce("labeled", words(9, 6), {"linger.ms": 100}, key=b"same")
        site.produce("labeled", words(1, 15), key=b"last")
        eventually(lambda: len(site.consume("labeled")) == 3)
        assert "digests differ" in refused(site, "replay", "--check")  # which ends in the gap
        assert "compaction" in refused(site, "replay")
        assert replayed(site, "--force", "--workers", 2) == digest_of(words(1) + words(2, 14))


def test_counts_from_files_are_kept_by_the_service_and_from_a_replay(site):
    (site.folder / "words.jsonl").write_text(jsonl(words(3)))
    site("train", "words.jsonl")
    site.produce("labeled", words(3, 3))
    site(*LEARN)
    assert digest(site) == digest_of(words(6))
    assert "from files" in refused(site, "replay")
    assert "from files" in refused(site, "replay", "--check")
    assert replayed(site, "--force") == digest_of(words(3, 3))


def test_shards_merge_into_the_whole_unless_they_overlap_or_differ(site):
    for partition in range(4):
        site.produce("labeled", words(30, 30 * partition), partition=partition)
    assert "its own --model" in site("replay", "--partitions", "0", status=2).stderr
    assert "not 4" in site("replay", "--partitions", "4", "--model", "a", status=2).stderr
    assert replayed(site, "--partitions", "0,1", "--model", "a") == digest_of(words(60))
    replayed(site, "--partitions", "2,3", "--model", "b")
    replayed(site, "--partitions", "2,3", "--model", "tokens", "--tokens", "text")
    site("merge", "a", "b")
    assert "overlap" in refused(site, "merge", snapshot(site), "a")
    assert "different fields" in refused(site, "merge", "a", "tokens")
    assert "was kept" in refused(site, "merge", "a")
    assert "was kept" in refused(site, "replay", "--partitions", "0", "--model", snapshot(site))
    site.produce("labeled", words(3, 120))
    site(*LEARN)
    assert digest(site) == digest_of(words(123)) == replayed(site, "--check", "--workers", 3)


def test_until_stops_at_the_first_record_from_that_time(site):
    site.create("labeled", 3, {"retention.ms": -1})
    noon = 1_700_049_600_000  # 2023-11-15T12:00Z
    site.produce("labeled", words(3), partition=0, timestamp=noon - 1)
    site.produce("labeled", words(3, 3), partition=1, timestamp=noon - 1)
    site.produce("labeled", words(3, 6), partition=1, timestamp=noon)
    assert replayed(site, "--until", "2023-11-15T12:00Z", "--model", "a") == digest_of(words(6))
    assert replayed(site, "--until", noon + 1, "--model", "b") == digest_of(words(9))
    assert replayed(site, "--until", "1970-01-01T00:00Z", "--model", "c") == digest_of([])


@pytest.fixture
def dask(tmp_path):
    """A client of a scheduler with two workers, and the three processes by name."""
    address, local = f"tcp://127.0.0.1:{free_port()}", ("--host", "127.0.0.1", "--no-dashboard")
    with ExitStack() as stack:

        def start(*arguments):
            line = [sys.executable, "-m", "dask", *arguments, *local]
            process = stack.enter_context(subprocess.Popen(line, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        web = "--dashboard-address", "127.0.0.1:0"  # its health checks listen even so
        processes = {"scheduler": start("scheduler", "--port", address.rpartition(":")[2], *web)}
        processes |= {
            name: start("worker", address, "--name", name, "--nthreads", "1", "--no-nanny", *web)
            for name in ("first", "second")
        }
        client = stack.enter_context(distributed.Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        yield client, processes


def test_a_replay_on_dask_outlives_a_worker_and_says_when_the_scheduler_has_gone(site, dask):
    client, processes = dask
    site.produce("labeled", words(1000) * 60)
    replay = site.start("replay", "--scheduler", client.scheduler.address, "--workers", 8)
    names = {at: each["name"] for at, each in client.scheduler_info()["workers"].items()}
    busy = eventually(lambda: [at for at, tasks in client.processing().items() if tasks])
    processes[names[busy[0]]].kill()
    assert replay.wait(120) == 0, replay.log.read_text()
    assert digest(site) == digest_of(words(1000) * 60)
    before = snapshot(site).read_bytes()
    eventually(lambda: not any(client.processing().values()))
    replay = site.start("replay", "--scheduler", client.scheduler.address, "--workers", 50)
    eventually(lambda: any(client.processing().values()))
    processes["scheduler"].kill()
    assert (replay.wait(120), snapshot(site).read_bytes()) == (1, before)
    assert "Dask cluster could not count" in replay.log.read_text().splitlines()[-1]
