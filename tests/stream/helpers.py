"""Records with a known digest, and things that happen to topics."""

import json
import uuid
from collections import Counter

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from stream_nb import NaiveBayes
from tests.support.commands import eventually
from tests.support.snapshots import load

STEMS = {"food": "红烧肉排骨汤", "animal": "熊猫虎豹狼鹿", "IT": "算法网络内存"}
LEARN = ("run", "--only", "learn", "--until-idle")
RUN = ("run", "--until-idle")


def words(count, first=0):
    labels = list(STEMS)
    return [
        {"text": f"{STEMS[labels[n % 3]][n % 5 :]} {n}", "label": labels[n % 3]}
        for n in range(first, first + count)
    ]


def digest_of(records):
    """What the records give with no broker."""
    model = NaiveBayes()
    model.learn_many([each["text"] for each in records], [each["label"] for each in records])
    return model.digest()


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def snapshot(site):
    return site.folder / f"{site.name}.msgpack"


def digest(site):
    return load(snapshot(site)).statistics.digest()


def learned(site):
    return load(snapshot(site)).statistics.records if snapshot(site).exists() else 0


def refused(site, *arguments, status=1):
    """The last line of a command that fails and leaves the snapshot as it was."""
    before = snapshot(site).read_bytes()
    done = site(*arguments, status=status)
    assert snapshot(site).read_bytes() == before
    return done.stderr.splitlines()[-1]


def rejections(site):
    """Each rejected record's bytes and headers, by its key."""
    return {
        m.key().decode(): (m.value(), {name: text.decode() for name, text in m.headers()})
        for m in site.consume("rejected")
    }


def transaction(site, role, records, partition=0):
    """A producer that has written the records, and has neither committed nor aborted."""
    producer = Producer(
        {"bootstrap.servers": site.bootstrap, "transactional.id": uuid.uuid4().hex}
        | {"log_level": 0, "transaction.timeout.ms": 200_000}
    )
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.list_topics(site.topic(role), 30)
    for record in records:
        producer.produce(site.topic(role), json.dumps(record), partition=partition)
    assert producer.flush(60) == 0
    return producer


def ask(site, ids, partition=0):
    site.produce("unlabeled", [{"id": id, "text": "红烧排骨"} for id in ids], partition=partition)


def answered(site):
    """How often each id has been answered."""
    return Counter(each["id"] for each in site.predictions())


def truncate(site, offset, partition=0, role="labeled"):
    """Remove the start of a log, as retention does."""
    place = TopicPartition(site.topic(role), partition, offset)
    (done,) = site.admin.delete_records([place]).values()
    assert done.result(30).low_watermark == offset


def delete(site, role):
    site.admin.delete_topics([site.topic(role)])[site.topic(role)].result(30)
    eventually(lambda: not site.partitions(role))


def grow(site, role, partitions):
    (done,) = site.admin.create_partitions([NewPartitions(site.topic(role), partitions)]).values()
    done.result(30)
    eventually(lambda: len(site.partitions(role)) == partitions)


def settings(site, role):
    (found,) = site.admin.describe_configs([ConfigResource("TOPIC", site.topic(role))]).values()
    return {key: entry.value for key, entry in found.result(30).items()}


def configure(site, role, key, value):
    entry = ConfigEntry(key, str(value), incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("TOPIC", site.topic(role), incremental_configs=[entry])
    site.admin.incremental_alter_configs([topic])[topic].result(30)
    eventually(lambda: settings(site, role)[key] == str(value))


def logged(process, text):
    def found():
        alive, log = process.poll() is None, process.log.read_text()
        assert alive or text in log, log
        return text in log

    eventually(found)
