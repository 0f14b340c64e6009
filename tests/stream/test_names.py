"""A slip in an option makes no stray topic or folder, and drops no value."""

import errno
from contextlib import nullcontext
from unittest.mock import Mock

import pytest

from stream_nb import NaiveBayes
from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import BrokerError, StreamNBError, UsageError
from stream_nb.jobs import send
from stream_nb.kafka import cluster
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.kafka.wire import ProducerRecords
from tests.stream.helpers import LEARN, RUN, jsonl, refused, words
from tests.support.commands import stream_nb


def test_a_labeled_topic_that_is_left_out_is_not_called_deleted(site):
    site.produce("reviews", words(3))
    site(*LEARN, "--labeled-topic", site.topic("reviews"))
    for command in RUN, ("replay", "--check"):
        assert f"give --labeled-topic {site.topic('reviews')}," in refused(site, *command)


def test_a_missing_topic_that_is_named_on_its_own_is_reported_with_its_near_matches(site):
    site.produce("reviews", words(3))
    right, wrong = site.topic("reviews"), site.topic("reveiws")
    (site.folder / "words.jsonl").write_text(jsonl(words(3)))
    for *command, option in (
        (*RUN, "--labeled-topic"),
        (*RUN, "--unlabeled-topic"),
        (*RUN, "--predictions-topic"),
        ("send", "words.jsonl", "--labeled-topic"),
        ("tail", "--predictions-topic"),
        ("replay", "--labeled-topic"),
    ):
        line = site(*command, option, wrong, status=1).stderr
        assert f"there is no topic {wrong} (near matches: {right}" in line
    assert [each for each in site.admin.list_topics().topics if site.name in each] == [right]
    site(*RUN, "--labeled-topic", right, "--predictions-topic", site.topic("verdicts"))
    assert site.partitions("verdicts")


def test_an_option_that_takes_one_value_refuses_two(tmp_path):
    (tmp_path / "words.jsonl").write_text(jsonl(words(3)))
    for *line, option in (
        ("run", "--labeled-topic", "a", "--until-idle", "--labeled-topic"),
        ("train", "--label=a", "words.jsonl", "--label"),
    ):
        done = stream_nb(*line, option, "b", cwd=tmp_path, status=2)
        assert f"{option} takes one value" in done.stderr
    same = "--label", "label", "--label", "label", "--text", "text", "--text", "title"
    stream_nb("train", "words.jsonl", *same, cwd=tmp_path)


def test_an_address_of_no_object_store_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = stream_nb("train", "-", "--model", "ftp://b/k", cwd=tmp_path, input="a\tb\n", status=2)
    assert "cannot be at a ftp:// address" in done.stderr
    for use in (NaiveBayes().save, NaiveBayes.load):
        for address in ("hdfs://b/k", "file:///k", "https://"):
            with pytest.raises(UsageError, match="give a path"):
                use(address)
    assert not list(tmp_path.iterdir())
    NaiveBayes().save("12:30.msgpack")


def test_merge_refuses_to_pass_max_classes(tmp_path):
    for part in "ab":
        lines = f"one\t{part}1\ntwo\t{part}2\n"
        stream_nb("train", "-", "--model", part, "--max-classes", 3, cwd=tmp_path, input=lines)
    assert "--max-classes" in stream_nb("merge", "a", "b", cwd=tmp_path, status=1).stderr
    assert not (tmp_path / "stream-nb.msgpack").exists()
    stream_nb("merge", "a", "b", "--max-classes", 4, cwd=tmp_path)


def test_a_broker_that_gives_no_topic_ids_is_refused_by_name(site, monkeypatch):
    site.create("labeled")
    monkeypatch.setitem(cluster._DEFAULTS, "api_version", (2, 7))  # the last without them
    with (
        Topics(cluster.Cluster(site.bootstrap)) as topics,
        pytest.raises(BrokerError, match=r"no topic id.*Kafka 2\.8"),
    ):
        topics.find(site.topic("labeled"))


def test_send_names_tmpdir_when_it_has_no_room(monkeypatch):
    full = Mock(write=Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    monkeypatch.setattr(send.tempfile, "TemporaryFile", lambda: nullcontext(full))
    sender = send.Sender(cluster.Cluster(), Topic("topic", "", 1))
    with pytest.raises(StreamNBError, match=r"nothing was sent.*No space.*TMPDIR"):
        sender.send_atomically([ProducerRecords.of_values(ByteStrings.of([b"record"]))], "id", None)
