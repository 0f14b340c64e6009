"""The counts are those of the committed records in the labeled topic, whatever its shape."""

import json
from dataclasses import replace

from kafka import KafkaProducer

from stream_nb.state import SnapshotStore
from tests.stream.helpers import (
    LEARN,
    RUN,
    delete,
    digest,
    digest_of,
    grow,
    learned,
    logged,
    refused,
    rejections,
    snapshot,
    transaction,
    truncate,
    words,
)  # fmt: skip
from tests.support.clusters import produce_with_java
from tests.support.commands import eventually


def test_every_codec_from_every_producer_gives_the_same_digest(site):
    site.create("labeled")
    records, topic = words(1500), site.topic("labeled")
    lines = list(map(json.dumps, records))
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        produce_with_java(site.bootstrap, topic, lines, codec)
        site.produce("labeled", records, {"compression.codec": codec, "linger.ms": 100})
        producer = KafkaProducer(
            bootstrap_servers=site.bootstrap, compression_type=codec, batch_size=200_000
        )
        for line in lines:
            producer.send(topic, line.encode())
        producer.close()
    site(*LEARN)
    assert digest(site) == digest_of(records * 12)


def test_aborted_and_open_transactions_are_never_learned(site):
    site.create("labeled", 1)
    good, bad = words(9), [{"text": "never", "label": "aborted"}]
    first, second = transaction(site, "labeled", bad), transaction(site, "labeled", good[:3])
    first.abort_transaction(30)
    second.commit_transaction(30)
    first.begin_transaction()  # a producer that has aborted may commit later
    first.produce(site.topic("labeled"), json.dumps(good[3]))
    first.commit_transaction(30)
    undecided = transaction(site, "labeled", bad)
    site.produce("labeled", good[4:])
    site(*LEARN)
    assert digest(site) == digest_of(good[:4])
    undecided.abort_transaction(30)
    eventually(lambda: len(site.consume("labeled")) == 9)
    site(*LEARN)
    assert digest(site) == digest_of(good) == site("replay", "--check").stdout.strip()


def test_one_record_at_offset_zero_is_learned_once(site):
    site.produce("labeled", words(1))
    site(*LEARN)
    site(*LEARN)
    assert (learned(site), digest(site)) == (1, digest_of(words(1)))


def test_a_gap_stops_learning_until_it_is_accepted(site):
    records = words(15)
    site.produce("labeled", records[:5], partition=0)
    site(*LEARN)
    site.produce("labeled", records[5:], partition=0)
    truncate(site, 10)
    line = refused(site, *RUN)
    assert "offsets 5 to 9" in line and "--accept-gap" in line
    assert "going on without offsets 5 to 9" in site(*LEARN, "--accept-gap").stderr
    site(*LEARN)
    assert digest(site) == digest_of(records[:5] + records[10:])
    assert site.inspect()["ranges"]["0"] == [[0, 5], [10, 15]]


def test_the_partition_that_lost_records_is_named_and_not_one_that_a_transaction_holds_up(site):
    site.create("labeled", 2)
    site(*LEARN)
    undecided = transaction(site, "labeled", words(3), partition=0)
    site.produce("labeled", words(1), partition=1)
    site(*LEARN)
    # As after an unclean election: the model is ahead of partition 1's whole log.
    with SnapshotStore(snapshot(site)).locked() as file:
        offsets = file.load().offsets.extended(0, 0, 3).extended(1, 1, 5)
        file.save(replace(file.load(), offsets=offsets))
    assert "partition 1 has lost records" in refused(site, *LEARN)
    undecided.abort_transaction(30)


def test_a_topic_that_was_made_again_is_refused_even_with_more_records(site):
    site.produce("labeled", words(3), partition=0)
    site(*LEARN)
    delete(site, "labeled")
    assert "deleted" in refused(site, *RUN)
    site.produce("labeled", words(9, 3), partition=0)
    assert "now has id" in refused(site, *RUN)
    assert "was learned from topic" in refused(site, "replay")
    site("replay", "--force")
    assert digest(site) == digest_of(words(9, 3))


def test_a_topic_that_is_made_again_under_a_running_service_stops_it(site):
    site.produce("labeled", words(3), partition=0)
    service = site.start("run", "--only", "learn", "--checkpoint-every", 0)
    eventually(lambda: learned(site) == 3)
    delete(site, "labeled")
    site.create("labeled")  # which fails if the service has let the broker make it
    site.produce("labeled", words(9, 3), partition=0)
    assert service.wait(60) == 1
    assert "now has id" in service.log.read_text()
    assert digest(site) == digest_of(words(3))


def test_partitions_added_while_stopped_or_running_are_read_from_their_start(site):
    site.create("labeled", 1)
    site.create("unlabeled", 1)
    site.produce("labeled", words(3))
    site(*LEARN)
    grow(site, "labeled", 2)
    site.produce("labeled", words(3, 3), partition=1)
    site.produce("unlabeled", [{"text": "熊猫"}])
    service = site.start("run", "--checkpoint-every", 0)
    eventually(site.predictions)
    grow(site, "labeled", 3)
    grow(site, "unlabeled", 2)
    site.produce("labeled", words(3, 6), partition=2)
    site.produce("unlabeled", [{"text": "排骨"}], partition=1)
    eventually(lambda: learned(site) == 9 and len(site.predictions()) == 2)
    service.terminate()
    assert (service.wait(30), digest(site)) == (0, digest_of(words(9)))


def test_too_many_classes_halt_learning_until_either_option_lets_it_on(site):
    records = [*words(3), {"text": "oops", "label": "fourth"}, *words(3, 3)]
    site.produce("labeled", records, partition=2)
    site.produce("unlabeled", [{"text": "熊猫"}])
    halt = site(*RUN, "--max-classes", 3, status=1).stderr.splitlines()[-1]
    assert "partition 2 offset 3" in halt and "--max-classes" in halt and "--classes" in halt
    assert [(each["label"], each["model"]) for each in site.predictions()] == [("animal", 3)]
    service = site.start("run")
    logged(service, "learning has halted")
    site.produce("unlabeled", [{"text": "排骨"}])
    eventually(lambda: len(site.predictions()) == 2)
    service.terminate()
    assert service.wait(30) == 0
    halted = snapshot(site).read_bytes()
    site(*LEARN, "--max-classes", 4)
    assert digest(site) == digest_of(records)
    snapshot(site).write_bytes(halted)
    site(*LEARN, "--classes", "food,animal,IT")
    assert digest(site) == digest_of(words(6)) == site("replay", "--check").stdout.strip()
    assert [headers["code"] for _, headers in rejections(site).values()] == ["other_class"]


def test_other_classes_give_what_a_replay_under_them_would(site):
    site.produce("labeled", words(9), partition=0)
    site(*LEARN, "--classes", "food,IT")
    assert digest(site) == digest_of([each for each in words(9) if each["label"] != "animal"])
    site(*LEARN, "--classes", "food,animal")
    assert digest(site) == digest_of([each for each in words(9) if each["label"] != "IT"])
    truncate(site, 2)
    assert "need a recount" in refused(site, *LEARN, "--classes", "food,IT")


def test_a_correction_and_a_retraction_leave_no_trace(site):
    wrong, stray = {"text": "苹果", "label": "IT"}, {"text": "梨", "label": "gone"}
    right = wrong | {"label": "food"}
    site.produce("labeled", [right | {"_was": "IT"}, stray | {"_weight": -1}, *words(3)])
    site(*LEARN)
    site.produce("labeled", [wrong, stray])
    site(*LEARN)
    assert digest(site) == digest_of([right, *words(3)])
