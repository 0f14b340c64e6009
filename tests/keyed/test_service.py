"""Keyed topics on a real broker, through the commands."""

import json
import random

import pytest
from confluent_kafka import Producer

from stream_nb.localkafka import LocalKafka
from stream_nb.settings import Overrides
from tests.keyed.histories import OPTIONS, PARTITIONS, Message, history, trained
from tests.stream.helpers import (
    LEARN,
    RUN,
    configure,
    digest,
    digest_of,
    jsonl,
    refused,
    rejections,
    settings,
    snapshot,
    truncate,
    words,
)
from tests.support.commands import Site, eventually
from tests.support.services import serving
from tests.web.helpers import ask

COMPACTED = {"cleanup.policy": "compact"}


def write(site, messages):
    producer = Producer({"bootstrap.servers": site.bootstrap, "enable.idempotence": True})
    for partition, key, value, headers in messages:
        producer.produce(site.topic("labeled"), value, key, partition, headers=list(headers))
    assert producer.flush(60) == 0


def rows(records, first=0):
    """Messages with numbered keys. None is a tombstone."""
    return [
        Message(0, b"%d" % key, record and json.dumps(record).encode())
        for key, record in enumerate(records, first)
    ]


def test_restarts_replicas_and_replays_all_equal_train_on_what_remains(site):
    messages, remaining = history(random.Random(1), 900)
    site.create("labeled", PARTITIONS)
    write(site, messages[:500])
    site(*LEARN, "--keyed", *OPTIONS)
    write(site, messages[500:])
    assert site("replay", "--check").stdout.strip() == digest(site)
    site(*LEARN)

    (site.folder / "rows.jsonl").write_text(jsonl(remaining))
    site("train", "rows.jsonl", "--model", "trained", *OPTIONS)
    expected = site.inspect("--model", "trained")
    same = "digest", "records", "classes", "features", "cells"
    facts = site.inspect()
    assert [facts[name] for name in same] == [expected[name] for name in same]
    assert facts["keyed"]
    assert min(facts["keys"], facts["updates"], facts["erasures"]) > 50
    assert f"{facts['keys']} live" in site("inspect").stdout

    site(*LEARN, "--model", "replica", "--keyed", *OPTIONS)
    assert site.inspect("--model", "replica") == facts
    assert site("replay", "--workers", 2).stdout.strip() == expected["digest"]
    assert site.inspect() == facts
    for partitions in "0", "1,2":
        site("replay", "--partitions", partitions, "--model", partitions, "--keyed", *OPTIONS)
    site("merge", "0", "1,2", "--model", "merged")
    assert site.inspect("--model", "merged") == facts
    assert "not keyed" in site("merge", "0", "trained", "--model", "no", status=1).stderr
    assert "only from its topic" in refused(site, "train", "rows.jsonl", status=2)


def test_send_keys_records_as_the_java_producer_does_and_makes_the_model_keyed(site):
    records = [record | {"id": "é" * (n % 7) + str(n)} for n, record in enumerate(words(60))]
    edits = [records[0] | {"label": "IT"}, records[1] | {"label": None}]
    (site.folder / "rows.jsonl").write_text(jsonl(records + edits))
    assert "give --key" in site("send", "rows.jsonl", "--keyed", status=2).stderr
    site("send", "rows.jsonl", "--key", "id")
    assert settings(site, "labeled")["cleanup.policy"] == "compact"
    site.produce("labeled", [None], {"partitioner": "murmur2"}, key=records[2]["id"])
    assert "latest record of each key" in site(*LEARN).stderr
    assert digest(site) == digest_of([edits[0], *records[3:]])

    site.create("twin")
    producer = Producer({"bootstrap.servers": site.bootstrap, "partitioner": "murmur2"})
    for record in records:
        producer.produce(site.topic("twin"), b"", record["id"])
    assert producer.flush(60) == 0
    ours, theirs = (
        {(m.key(), m.partition()) for m in site.consume(r)} for r in ("labeled", "twin")
    )
    assert ours == theirs

    failed = site("send", "-", "--key", "id", input=jsonl(words(1)), status=1)
    assert "line 1: its key needs a string or a number in 'id'" in failed.stderr
    assert "no label" in site("send", "rows.jsonl", "--key", "id", "--label", "y", status=1).stderr


def test_a_model_can_become_keyed_and_go_back_and_be_replayed_to_a_time(site):
    first, second = words(6), words(3, 7)
    site.create("labeled", 1)
    for key, record in enumerate(first):
        site.produce("labeled", [record], key=str(key), timestamp=1_790_000_000_000)
    write(site, rows(second))
    site(*LEARN)
    site(*LEARN, "--keyed")
    assert digest(site) == digest_of(second + first[3:])
    until = site("replay", "--keyed", "--until", 1_790_000_001, "--model", "then").stdout
    assert until.strip() == digest_of(first)
    site(*LEARN, "--no-keyed")
    assert digest(site) == digest_of(first + second)


def test_a_restart_refuses_a_log_that_has_lost_keys(site):
    records = words(9)
    site.create("labeled", 1)
    write(site, rows(records))
    assert "cleanup.policy=compact" in site(*LEARN, "--keyed").stderr
    truncate(site, 3)
    assert "offsets 0 to 2" in refused(site, *LEARN)
    site(*LEARN, "--accept-gap")
    site(*LEARN)
    assert digest(site) == digest_of(records[3:])


def test_a_snapshot_from_files_is_not_lost_to_a_keyed_start(site):
    site("train", "-", input=jsonl(words(9)))
    assert "counts from files" in refused(site, *LEARN, "--keyed")


def test_a_mistyped_label_is_named_and_spoils_no_snapshot(site):
    site(*LEARN, "--keyed")
    assert settings(site, "labeled")["cleanup.policy"] == "compact"
    write(site, rows(words(9)))
    site(*LEARN)
    assert "has a label in 'lable'" in site(*LEARN, "--label", "lable").stderr
    assert digest(site) == digest_of(words(9))


def test_one_topic_teaches_and_is_answered_and_a_scorer_serves_its_snapshot(site):
    both = "--unlabeled-topic", site.topic("labeled")
    site.create("labeled", 1)
    write(site, rows([*words(30), {"id": "new", "text": "红烧排骨"}, None]))
    assert "--keyed" in site(*RUN, *both, status=2).stderr
    site(*LEARN, *both, "--keyed")
    site(*RUN, *both, "--only", "score")
    assert [(each["id"], each["label"]) for each in site.predictions()] == [("new", "food")]
    assert rejections(site) == {}


def test_the_service_shows_its_keys_and_answers_from_what_remains(site):
    site.create("labeled", 1, COMPACTED)
    write(site, rows([{"text": "pear", "label": "food"}, *words(29)]))
    with serving(site, overrides=Overrides(), only="learn") as served:
        served.until(lambda: served.readiness() == "ok")
        write(site, rows([{"text": "pear", "label": "IT"}, None, None]))
        served.until(lambda: served.metric("keys_erased_total") == 2)
        assert [served.metric(name) for name in ("keys_live", "keys_updated_total")] == [28, 1]
        assert served.metric("catch_up_ratio") == 1
        assert served.page()["keys"] == {"live": 28, "updates": 1, "erasures": 2, "rejected": 0}
        answer = json.loads(ask(f"{served.url}/predict", b'{"text": "pear"}')[1])
        assert answer["label"] == "IT"


@pytest.mark.timeout(400)
def test_real_compaction_changes_nothing_even_while_the_service_is_down(tmp_path, name):
    quick = {"log.cleaner.backoff.ms": 100, "log.initial.task.delay.ms": 0}
    with (
        LocalKafka(tmp_path / "kafka", settings=quick) as kafka,
        Site(kafka.bootstrap, name, tmp_path) as site,
    ):

        def compact():
            """Until each key has one record, and none is a tombstone."""
            write(site, [Message(p, b"roll", b'{"text": "x"}') for p in range(PARTITIONS)])
            left = [m for m in site.consume("labeled") if m.key() != b"roll"]
            keys = {(m.partition(), m.key()) for m in left if m.value() is not None}
            return len(keys) == len(left)

        messages, remaining = history(random.Random(2), 600, keyless=False)
        site.create("labeled", PARTITIONS, COMPACTED | {"min.compaction.lag.ms": "3600000"})
        write(site, messages[:300])
        site(*LEARN, *OPTIONS)
        write(site, messages[300:])
        site(*LEARN, "--model", "before", *OPTIONS)
        expected = trained(remaining).model.digest()
        assert site.inspect("--model", "before")["digest"] == expected

        for setting in "segment.ms", "delete.retention.ms":
            configure(site, "labeled", setting, 1)
        for setting in "min.cleanable.dirty.ratio", "min.compaction.lag.ms":
            configure(site, "labeled", setting, "0.0" if "ratio" in setting else 0)
        eventually(compact, 200)
        assert "compaction" in refused(site, "replay", "--check")
        site(*LEARN)
        assert digest(site) == expected
        site("replay", "--check", "--model", "before")
        assert site("replay", "--model", "before", "--workers", 2).stdout.strip() == expected

        write(site, [each._replace(value=None) for each in messages])
        eventually(compact, 200)
        site(*LEARN)
        assert site.inspect()["classes"] == {}
        assert b"rare" not in snapshot(site).read_bytes()
