"""A broker that a test may break, and the steps and checks that fault tests share."""

import json
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException
from kafka import KafkaAdminClient
from kafka.protocol.admin.client_quotas import AlterClientQuotasRequest

from stream_nb.localkafka import LocalKafka, free_port
from tests.support import commands
from tests.support.commands import eventually
from tests.support.proxy import Proxy

LESSONS = [{"text": "红烧肉", "label": "food"}, {"text": "数据库", "label": "IT"}]


@contextmanager
def breakable_kafka(directory, settings=None):
    """A broker that clients reach only through its `proxy`."""
    port = free_port()
    with Proxy(port) as proxy:
        own = {
            "advertised.listeners": f"PLAINTEXT://{proxy.address}",
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
        }
        kafka = LocalKafka(directory, port, settings=own | (settings or {})).start()
        kafka.proxy = proxy
        try:
            yield kafka
        finally:
            kafka.kill()


def limit_writes(bootstrap, bytes_a_second):
    """Set the service's producer quota; None lifts it. No client at hand has a call for this."""
    entry = AlterClientQuotasRequest.EntryData
    change = entry.OpData(
        key="producer_byte_rate", value=bytes_a_second or 0, remove=not bytes_a_second
    )
    client = entry.EntityData(entity_type="client-id", entity_name="stream-nb")
    request = AlterClientQuotasRequest(
        entries=[entry(entity=[client], ops=[change])], validate_only=False
    )
    with KafkaAdminClient(bootstrap_servers=bootstrap) as admin:

        async def send():
            return await admin._manager.send(request)

        assert not admin._manager.run(send).entries[0].error_code


def start_replica(site, name, *options):
    return site.start("run", "--instance", name, "--model", f"{name}.msgpack", *options)


def start_trapped(site, name, signal, step):
    """A replica that sends itself a signal when its first transaction comes to a Writer method."""
    trap = [sys.executable, str(Path(__file__).with_name("trap.py")), signal.name, step]
    with patch.object(commands, "COMMAND", trap):
        return start_replica(site, name)


def ask(site, ids):
    """Send a record for each id, spread over the partitions."""
    for partition in range(4):
        records = [{"id": id, "text": "红烧排骨"} for id in ids[partition::4]]
        site.produce("unlabeled", records, partition=partition)


def await_answers(site, count):
    eventually(lambda: len(site.consume("predictions")) >= count, 90)


def await_log(process, text, times=1):
    def logged():
        ended, log = process.poll() is not None, process.log.read_text()
        assert log.count(text) >= times or not ended, log
        return log.count(text) >= times

    eventually(logged, 90)


def stop(process):
    process.terminate()
    assert process.wait(60) == 0, process.log.read_text()
    assert "Traceback" not in process.log.read_text()


def assert_answered_once(site, count):
    """Call it once every replica has stopped, so that no second answer is still to come."""
    answers = Counter(json.loads(each.value())["id"] for each in site.consume("predictions"))
    assert answers == Counter(range(count))
    assert sum(committed_offsets(site).values()) == len(site.consume("unlabeled"))


def committed_offsets(site):
    """Of the partitions in which the group has got anywhere."""
    asked = site.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(site.name)])
    found = asked[site.name].result(30).topic_partitions
    return {at.partition: at.offset for at in found if at.offset > 0}


def shares(site):
    """How many partitions each member of the group holds."""

    def describe():
        with suppress(KafkaException):  # a new broker's coordinator is still loading
            return site.admin.describe_consumer_groups([site.name])[site.name].result(30)

    group = eventually(describe)
    return {each.group_instance_id: len(each.assignment.topic_partitions) for each in group.members}
