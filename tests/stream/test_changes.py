"""What can happen to the unlabeled topic, the output topics and the group: nothing is skipped."""

import threading
from collections import Counter
from contextlib import closing, suppress

import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, KafkaException, TopicPartition

from stream_nb.errors import MissingTopicError
from stream_nb.kafka.reader import GroupReader
from stream_nb.service import loop, status
from tests.faults.rig import shares
from tests.stream.helpers import (
    RUN,
    answered,
    ask,
    configure,
    delete,
    grow,
    rejections,
    truncate,
    words,
)
from tests.support.commands import eventually
from tests.support.services import serving


@pytest.fixture
def site(site):
    site.produce("labeled", words(3))
    site.create("unlabeled", 1)
    return site


def set_offset(site, offset, metadata=None):
    place = TopicPartition(site.topic("unlabeled"), 0, offset, *filter(None, [metadata]))
    request = ConsumerGroupTopicPartitions(site.name, [place])
    done = site.admin.alter_consumer_group_offsets([request])[site.name].result(30)
    assert not done.topic_partitions[0].error


@pytest.mark.parametrize("partitions", [1, 3])
def test_an_unlabeled_topic_made_again_between_two_fetches_is_answered_from_its_start(
    site, monkeypatch, partitions
):
    grow(site, "unlabeled", 2)
    fetching, held, fetch = threading.Event(), threading.Event(), GroupReader._fetch

    def gated(reader, seconds):
        if not fetching.is_set():
            held.set()
            fetching.wait(90)
        return fetch(reader, seconds)

    monkeypatch.setattr(GroupReader, "_fetch", gated)
    fetching.set()
    ask(site, range(50))
    with serving(site) as service:
        service.until(lambda: service.status.scored == 50)
        fetching.clear()
        assert held.wait(60)
        delete(site, "unlabeled")
        site.create("unlabeled", partitions)
        ask(site, range(50, 150))  # past the old position, so the next fetch succeeds
        ask(site, range(150, 160), partitions - 1)
        fetching.set()
        service.until(lambda: service.status.scored >= 160)
        assert list(service.faults()) == ["Topic made again"]
        assert service.metric('fault{kind="topic_recreated"}') == 1
    assert answered(site) == Counter(range(160))


def test_an_offset_that_was_committed_for_an_earlier_topic_is_not_followed(site):
    ask(site, range(5))
    site(*RUN)
    old = site.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(site.name)])
    (commit,) = old[site.name].result(30).topic_partitions
    delete(site, "unlabeled")
    site.create("unlabeled", 1)
    ask(site, range(5, 20))
    set_offset(site, commit.offset, commit.metadata)  # as a commit that was under way does
    assert "the topic was made again" in site(*RUN).stderr
    assert answered(site) == Counter(range(20))


@pytest.mark.parametrize("role", ["labeled", "unlabeled", "predictions", "rejected"])
def test_a_deleted_topic_is_not_made_again_and_the_service_is_not_ready(site, role, caplog):
    stream = "labeled" if role == "labeled" else "unlabeled"
    with serving(site) as service:
        service.until(lambda: service.page()["unlabeled_lag"] == 0)
        service.until(lambda: service.readiness() == "ok")
        delete(site, role)
        service.until(lambda: service.readiness() == "no topic")
        service.until(lambda: service.page()[f"{stream}_lag"] is None)
        assert f"topic {site.topic(role)} has been deleted" in service.faults()["No topic"]
        assert f"topic {site.topic(role)} has been deleted" in caplog.text
        assert service.metric(f'lag_unknown{{stream="{stream}"}}') == 1
        assert service.metric("ready") == 0
        assert not site.partitions(role)
        if role == "labeled":
            return
        site.create(role, 2)
        ask(site, range(5))
        site.produce("unlabeled", [b"bad"], partition=0)
        service.until(lambda: service.status.scored == 5 and rejections(site))
        service.until(lambda: service.readiness() == "ok")
    assert answered(site) == Counter(range(5))


def test_a_run_until_idle_fails_if_its_topic_is_deleted(site, monkeypatch):
    def delete_and_fetch(reader, seconds):
        if site.partitions("unlabeled"):
            delete(site, "unlabeled")
        return fetch(reader, seconds)

    fetch = GroupReader._fetch
    monkeypatch.setattr(GroupReader, "_fetch", delete_and_fetch)
    monkeypatch.setattr(loop, "_TOPIC_PATIENCE", 0)
    ask(site, range(5))
    with pytest.raises(MissingTopicError), serving(site, until_idle=True) as service:
        service.until(lambda: False)


def test_partitions_added_while_a_static_member_is_down_or_after_it_returns_are_answered(site):
    killed = site.start("run", "--instance", "a")
    eventually(lambda: shares(site) == {"a": 1})
    killed.kill()
    killed.wait()
    grow(site, "unlabeled", 2)
    ask(site, range(5), 1)
    with serving(site, instance="a", until_idle=True) as service:  # well within its session
        service.until(lambda: service.status.scored == 5)
    with serving(site, instance="a") as service:
        service.until(lambda: shares(site) == {"a": 2})
        grow(site, "unlabeled", 3)
        ask(site, range(5, 10), 2)
        service.until(lambda: service.status.scored == 5)
    assert answered(site) == Counter(range(10))


def test_a_group_offset_past_the_end_skips_nothing(site):
    ask(site, range(22))
    set_offset(site, 71)
    assert "offset 71 is past the end" in site(*RUN).stderr
    ask(site, range(22, 93))
    assert "error" not in site(*RUN).stderr
    assert answered(site) == Counter(range(93))


def test_offsets_that_an_operator_has_set_are_followed(site):
    ask(site, range(10))
    set_offset(site, 6)
    assert "offsets that another program set" in site(*RUN).stderr
    assert answered(site) == Counter(range(6, 10))


def test_a_deleted_group_is_told_in_the_log_and_a_metric(site, caplog):
    ask(site, range(5))
    assert "error" not in site(*RUN).stderr
    site.admin.delete_consumer_groups([site.name])[site.name].result(30)
    with serving(site) as service:
        service.until(lambda: service.status.scored == 5)
        assert service.metric('fault{kind="offsets_reset"}') == 1
    (line,) = [each.message for each in caplog.records if each.levelname == "ERROR"]
    assert "the group was deleted" in line and "may repeat" in line
    assert answered(site) == Counter(2 * list(range(5)))


def test_records_that_expire_unanswered_fail_a_run_unless_the_gap_is_accepted(site):
    site(*RUN)
    ask(site, range(10))
    truncate(site, 4, role="unlabeled")
    assert "offsets 0 to 3" in site(*RUN, status=1).stderr.splitlines()[-1]
    ask(site, range(10, 20))
    truncate(site, 12, role="unlabeled")
    assert "going on without offsets 10 to 11" in site(*RUN, "--accept-gap").stderr
    assert answered(site) == Counter([*range(4, 10), *range(12, 20)])


def test_a_service_that_has_just_skipped_records_is_not_ready(site, monkeypatch):
    site(*RUN)
    ask(site, range(10))
    truncate(site, 4, role="unlabeled")
    with serving(site) as service:
        service.until(lambda: service.status.scored == 6)
        assert (service.readiness(), service.metric("records_skipped_total")) == ("records lost", 4)
        monkeypatch.setattr(status, "INCIDENT_HOLDS", 0)
        assert service.readiness() == "ok"
        assert "expired" in service.page()["incidents"][0]["message"]


def test_another_program_in_the_group_is_named_for_as_long_as_it_takes_records(site):
    grow(site, "unlabeled", 2)
    settings = {"bootstrap.servers": site.bootstrap, "group.id": site.name, "log_level": 0}
    with serving(site) as service:
        with closing(Consumer(settings | {"enable.auto.commit": False})) as other:
            other.subscribe([site.topic("unlabeled")])

            def noticed():
                with suppress(KafkaException):
                    other.poll(0)
                return service.readiness() == "group shared"

            service.until(noticed)
        service.until(lambda: service.readiness() == "ok")


def test_output_topics_that_grow_or_get_other_settings_take_every_answer(site):
    with serving(site) as service:
        ask(site, range(5))
        service.until(lambda: service.status.scored == 5)
        configure(site, "predictions", "cleanup.policy", "compact")
        ask(site, range(5, 10))
        service.until(lambda: service.status.scored == 10)
        configure(site, "predictions", "max.message.bytes", 1000)
        ask(site, range(10, 200))
        service.until(lambda: service.status.scored == 200)
        grow(site, "predictions", 5)
        grow(site, "rejected", 5)
        ask(site, range(200, 205))
        service.until(lambda: service.status.scored == 205)
    assert answered(site) == Counter(range(205))
