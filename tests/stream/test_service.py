"""The service as its operator and the readers of its predictions see it."""

import json
import signal
from collections import Counter

import msgpack
import pytest

from stream_nb.localkafka import free_port
from stream_nb.service import scoring
from stream_nb.service.transactions import SizeLimit
from tests.stream.helpers import (
    LEARN,
    RUN,
    answered,
    ask,
    digest,
    digest_of,
    jsonl,
    learned,
    logged,
    refused,
    settings,
    snapshot,
    transaction,
    words,
)
from tests.support.clusters import kafka_3_9
from tests.support.commands import Site, eventually
from tests.support.services import serving


def main_job(site, *options):
    (site.folder / "words.jsonl").write_text(jsonl(words(300)))
    (site.folder / "asked.txt").write_text("熊猫\n排骨\nภาษา\n")
    site("send", "words.jsonl", *options)
    site("send", "--unlabeled", "asked.txt", *options)
    site(*RUN, *options)
    shown = map(json.loads, site("tail", "--from-start", "--until-idle").stdout.splitlines())
    assert {each["text"]: (each["label"], each["model"]) for each in shown} == {
        "熊猫": ("animal", 300), "排骨": ("food", 300), "ภาษา": (None, 300),
    }  # fmt: skip
    assert site("replay", "--check").stdout.strip() == digest_of(words(300))


@pytest.mark.parametrize(
    ("format", "decode", "record"),
    [
        ("json", json.loads, words(1)[0]),
        ("msgpack", msgpack.unpackb, words(1)[0]),
        ("text", bytes.decode, "红烧肉排骨汤 0\tfood"),
    ],
)
def test_each_format_works_from_end_to_end(site, format, decode, record):
    main_job(site, "--format", format)
    assert record in [decode(message.value()) for message in site.consume("labeled")]
    read = msgpack.unpackb if format == "msgpack" else json.loads
    assert {read(m.value())["label"] for m in site.consume("predictions")} == {
        "animal",
        "food",
        None,
    }


def test_the_main_job_works_on_kafka_3_9(tmp_path, name):
    with kafka_3_9(tmp_path / "kafka") as kafka, Site(kafka.bootstrap, name, tmp_path) as site:
        main_job(site)


def test_a_prediction_keeps_the_key_headers_and_id_of_a_committed_input(site):
    site.produce("labeled", words(3))
    headers = [("trace", b"\x00\xff"), ("trace", b"again"), ("none", None)]
    asked = {"id": ["a", 1], "text": "熊猫"}
    site.produce("unlabeled", [asked], partition=1, key=b"\xffkey", headers=headers)
    transaction(site, "unlabeled", [{"text": "aborted"}], 1).abort_transaction(30)
    site(*RUN, "--top", 2)
    (message,) = site.consume("predictions")
    assert (message.key(), message.headers()) == (b"\xffkey", headers)
    answer = json.loads(message.value())
    assert answer.pop("top")["animal"] == answer.pop("probability") > 0.5
    assert answer == {"id": ["a", 1], "label": "animal", "partition": 1, "offset": 0, "model": 3}


def test_a_fresh_replica_learns_the_whole_backlog_before_it_answers(site):
    site.produce("unlabeled", [{"text": "熊猫"}] * 500)
    site.produce("labeled", words(1000) * 200)
    site(*RUN)
    assert [each["model"] for each in site.predictions()] == [200_000] * 500


def test_a_backlog_is_answered_once_while_its_transactions_grow(site, monkeypatch):
    """So each fetched batch is cut at other places."""
    monkeypatch.setattr(scoring, "SizeLimit", lambda: SizeLimit(1000))
    site.produce("labeled", words(3))
    for partition in range(2):
        ask(site, range(partition, 9000, 2), partition)
    with serving(site) as service:
        service.until(lambda: service.page()["unlabeled_lag"] == 0)
    assert answered(site) == Counter(range(9000))


def test_topics_are_made_so_that_nothing_is_lost_and_input_waits_for_a_model(site):
    assert "warning" not in site(*RUN).stderr
    roles = "labeled", "unlabeled", "predictions", "rejected"
    assert [site.partitions(role) for role in roles] == [[0, 1, 2, 3]] * 4
    wanted = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
    assert settings(site, "labeled").items() >= wanted.items()
    assert settings(site, "rejected")["cleanup.policy"] == "compact"
    site.produce("unlabeled", [{"text": "熊猫"}])
    assert "the model is empty" in site(*RUN, status=1).stderr
    site.start("run")
    site.produce("labeled", words(3), {"linger.ms": 100}, partition=0)
    assert [each["label"] for each in eventually(site.predictions)] == ["animal"]


def test_a_labeled_topic_that_forgets_gets_warnings_and_is_left_as_it_is(site):
    config = {"cleanup.policy": "compact,delete", "retention.ms": "86400000"}
    site.create("labeled", 2, config | {"retention.bytes": "1000000"})
    log = site(*LEARN, "--no-keyed").stderr
    assert all(text in log for text in ("compacted", "retention.ms=86400000", "retention.bytes="))
    assert settings(site, "labeled").items() >= config.items()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_commits_checkpoints_and_exits_0(site, number):
    site.produce("labeled", words(30))
    site.produce("unlabeled", [{"text": "熊猫"}])
    service = site.start("run", "--checkpoint-every", 1000)
    eventually(site.predictions)
    assert learned(site) == 0
    assert "another process is writing" in site(*RUN, status=1).stderr
    service.send_signal(number)
    assert (service.wait(30), digest(site)) == (0, digest_of(words(30)))
    site(*RUN)
    assert len(site.predictions()) == 1


def test_a_scorer_follows_the_snapshot_and_outlives_a_damaged_one(site):
    scorer = site.start("run", "--only", "score")
    site.produce("unlabeled", [{"text": "熊猫"}])
    site.produce("labeled", words(3))
    site(*LEARN)
    assert [each["model"] for each in eventually(site.predictions)] == [3]
    snapshot(site).write_bytes(snapshot(site).read_bytes()[:-9])
    logged(scorer, "going on with the model in memory")
    site.produce("unlabeled", [{"text": "熊猫"}])
    eventually(lambda: len(site.predictions()) == 2)


def test_a_scorer_reads_records_in_the_format_of_the_snapshot_that_it_has_reloaded(site):
    site.produce("labeled", words(3))
    site(*LEARN)
    site.start("run", "--only", "score")
    site.produce("unlabeled", [{"text": "熊猫"}])
    eventually(site.predictions)
    site.produce("labeled", [msgpack.packb(each) for each in words(6)])
    site("replay", "--force", "--format", "msgpack")
    question = msgpack.packb({"text": "熊猫"})
    eventually(
        lambda: site.produce("unlabeled", [question]) or len(site.consume("predictions")) > 1
    )
    answers = [m.value() for m in site.consume("predictions") if m.value()[:1] != b"{"]
    assert {msgpack.unpackb(each)["model"] for each in answers} == {6}


def test_a_damaged_or_foreign_snapshot_is_never_overwritten(site):
    site.produce("labeled", words(3))
    site(*LEARN)
    site.produce("labeled", words(3, 3))
    assert "--text text" in refused(site, *LEARN, "--text", "word", status=2)
    assert "--label label" in refused(site, *LEARN, "--label", "type")
    site.create("other")
    assert "give --labeled-topic" in refused(site, *LEARN, "--labeled-topic", site.topic("other"))
    whole = snapshot(site).read_bytes()
    for data, cause in ((whole[:-20], "is damaged"), (b"\x81\xa1a\x01", "not a stream-nb")):
        snapshot(site).write_bytes(data)
        assert cause in refused(site, *RUN)
        assert cause in refused(site, "replay", "--force")


def test_an_unreachable_broker_gets_one_line_soon(tmp_path, name):
    (tmp_path / "words.jsonl").write_text(jsonl(words(3)))
    with Site(address := f"127.0.0.1:{free_port()}", name, tmp_path) as site:
        lines = [("run",), ("tail",), ("replay", "--model", "other"), ("send", "words.jsonl")]
        for process in [site.start(*line) for line in lines]:
            assert process.wait(60) == 1
            (line,) = process.log.read_text().splitlines()
            assert f"cannot reach Kafka at {address}" in line
    assert not snapshot(site).exists()
