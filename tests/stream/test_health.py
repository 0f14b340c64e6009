"""Readiness, lag and the exit status, when the options or the snapshot are at fault."""

import shutil
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from stream_nb.errors import BrokerError, RegistryOutageError, SnapshotError
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.kafka import outgoing
from stream_nb.kafka.reader import Reader
from stream_nb.settings import Overrides
from tests.stream.helpers import (
    LEARN,
    RUN,
    answered,
    ask,
    configure,
    digest,
    digest_of,
    learned,
    refused,
    snapshot,
    transaction,
    truncate,
    words,
)
from tests.support.services import serving


def test_a_wrong_label_fails_a_run_and_binds_the_next_to_nothing(site):
    site.produce("labeled", [b"garbage", *words(9)])
    ask(site, range(3))
    line = site(*RUN, "--label", "kind", status=1).stderr.splitlines()[-1]
    assert "has no label in field 'kind'" in line and "--label label" in line
    site(*RUN)
    assert (digest(site), answered(site)) == (digest_of(words(9)), Counter(range(3)))


def test_a_run_that_rejects_all_of_its_unlabeled_records_fails(site):
    site.produce("labeled", words(3))
    site.produce("unlabeled", [{"word": "熊猫"}] * 2)
    assert "none of the model's fields" in site(*RUN, status=1).stderr.splitlines()[-1]
    ask(site, range(3))
    site.produce("unlabeled", [b"garbage"] * 200, partition=0)
    site(*RUN)


@pytest.mark.parametrize("role", ["labeled", "unlabeled"])
def test_a_service_is_not_ready_while_a_producer_sends_only_what_it_rejects(site, role):
    site.produce("labeled", words(3))
    ask(site, range(3))
    with serving(site) as service:
        service.until(lambda: service.status.scored == 3)
        site.produce(role, [b"garbage"] * 5, partition=0)
        service.until(lambda: service.page()["rejected"] == 5)
        assert service.readiness() == "ok"
        site.produce(role, [{"word": "熊猫", "label": "animal"}] * 100, partition=0)
        service.until(lambda: service.readiness() == "all rejected")
        assert "none of the model's fields" in service.faults()["All rejected"]
        site.produce(role, words(1), partition=0)
        service.until(lambda: service.readiness() == "ok")


def test_run_gives_the_warnings_that_train_gives(site):
    site.produce("labeled", [{"text": "a", "label": "Spam"}, {"text": "b", "label": "spam"}])
    log = site(*LEARN, "--text", "text", "--text", "titel", "--category", "z").stderr
    assert "no record has a value in 'titel', 'z'" in log
    assert "'Spam' and 'spam' look alike" in log


def test_lag_goes_on_growing_while_learning_is_halted(site):
    site.produce("labeled", words(5), partition=0)
    with serving(site, overrides=Overrides(max_classes=2)) as service:
        service.until(lambda: service.page()["labeled_lag"] == 3)
        site.produce("labeled", words(7), partition=1)
        service.until(lambda: service.page()["labeled_lag"] == 10)
        assert service.readiness() == "halted"


def test_records_behind_an_open_transaction_count_as_lag(site):
    site.produce("labeled", words(3))
    site.create("unlabeled")
    undecided = transaction(site, "unlabeled", [{"text": "熊猫"}])
    ask(site, range(4))
    with serving(site) as service:
        service.until(lambda: service.page()["unlabeled_lag"] == 5)
        undecided.abort_transaction(30)
        service.until(lambda: service.page()["unlabeled_lag"] == 0)


def test_a_registry_outage_is_shown_as_itself_until_records_are_read_again(site, monkeypatch):
    tries = []

    def unreachable(*_):
        tries.append(service.faults())
        raise RegistryOutageError("the schema registry did not answer")

    site.produce("labeled", words(3))
    with serving(site, only="learn") as service:
        service.until(lambda: service.status.learned == 3)
        with monkeypatch.context() as patched:
            patched.setattr(RecordDecoder, "__call__", unreachable)
            site.produce("labeled", words(3))
            service.until(lambda: len(tries) > 2)
            assert [list(each) for each in tries[1:3]] == [["No schema registry"]] * 2
            assert service.metric('kafka_outage{loop="learning"}') == 0
            assert service.metric('fault{kind="registry_outage"}') == 1
        service.until(lambda: service.status.learned == 6 and not service.faults())


@pytest.mark.parametrize("records", [1, 3])
def test_a_clock_that_jumps_ahead_is_named(site, monkeypatch, records):
    site.produce("labeled", words(3))
    site.create("predictions", 1, {"message.timestamp.after.max.ms": 3_600_000})
    ask(site, range(records))
    monkeypatch.setattr(outgoing, "time", SimpleNamespace(time=lambda: time.time() + 86_400))
    with pytest.raises(BrokerError, match="this host's clock"), serving(site) as service:
        service.until(lambda: False)


def test_a_scorer_waits_for_a_snapshot_that_has_caught_up(site, monkeypatch):
    site.produce("labeled", words(3), partition=0)
    site.produce("labeled", words(6), partition=1)
    ask(site, range(2))
    with monkeypatch.context() as patched:
        seek = Reader._seek

        def only_the_first(reader, partition, position):
            seek(reader, partition, position)
            if partition:
                reader._consumer.pause(reader._partition(partition))

        patched.setattr(Reader, "_seek", only_the_first)
        with serving(site, only="learn") as learner:
            learner.until(lambda: learner.status.learned == 3)
    assert learned(site) == 3
    assert "had not caught up" in site(*RUN, "--only", "score", status=1).stderr
    with serving(site, only="score") as scorer:
        scorer.until(lambda: scorer.page()["unlabeled_lag"] == 2)
        assert scorer.readiness() == "catching up"
        site(*LEARN)
        scorer.until(lambda: scorer.status.scored == 2)
        snapshot(site).unlink()
        scorer.until(lambda: "Snapshot unusable" in scorer.faults())
    assert [each["model"] for each in site.predictions()] == [9, 9]


def test_a_snapshot_that_is_deleted_or_replaced_under_an_idle_service_is_written_again(site):
    site.produce("labeled", words(3))
    site(*LEARN)
    older = shutil.copy(snapshot(site), site.folder / "older")
    site.produce("labeled", words(3, 3))
    with serving(site, only="learn", checkpoint_every=0) as service:
        service.until(lambda: learned(site) == 6)
        older.replace(snapshot(site))
        service.until(lambda: learned(site) == 6)
    with serving(site, only="learn", checkpoint_every=3600):
        snapshot(site).unlink()
    assert digest(site) == digest_of(words(6))
    snapshot(site).unlink()
    site(*LEARN)
    assert digest(site) == digest_of(words(6))


def test_another_label_counts_the_topic_again_unless_that_would_lose_the_model(site):
    records = [each | {"kind": "odd" if n % 2 else "even"} for n, each in enumerate(words(9))]
    site.produce("labeled", records, partition=0)
    site(*LEARN)
    assert "counted again" in site(*LEARN, "--label", "kind").stderr
    recounted = digest_of([each | {"label": each["kind"]} for each in records])
    assert digest(site) == recounted == site("replay", "--check").stdout.strip()
    for mistake in (("--label", "knid"), ("--format", "msgpack")):
        assert "nothing has been learned" in refused(site, *LEARN, *mistake)
    with serving(site, overrides=Overrides(label="knid"), checkpoint_every=0) as service:
        service.until(lambda: service.readiness() == "all rejected")
    assert digest(site) == recounted
    configure(site, "labeled", "cleanup.policy", "compact,delete")
    assert "need a recount" in refused(site, *LEARN, "--label", "label")
    configure(site, "labeled", "cleanup.policy", "delete")
    truncate(site, 1)
    assert "need a recount" in refused(site, *LEARN, "--label", "label")


def test_a_gap_that_opens_under_a_running_learner_stops_it(site):
    site.produce("labeled", words(5), partition=0)
    with (
        pytest.raises(SnapshotError, match="offsets 2 to 3"),
        serving(site, only="learn", overrides=Overrides(max_classes=2)) as service,
    ):
        service.until(lambda: service.status.halted)
        truncate(site, 4)
        service.until(lambda: False)
