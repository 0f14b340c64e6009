"""Faults that an operator brings: changes to topics, an unclean election and a quota.

Records that are destroyed before any replica has seen them can never be answered. So before it
destroys any, a fault holds the load and waits until all have been dealt with.
"""

import time
from contextlib import suppress

from confluent_kafka import KafkaException
from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.protocol.admin.topics import ElectionType

from tests.chaos.load import PARTITIONS
from tests.faults.rig import limit_writes
from tests.stream.helpers import configure, delete, grow
from tests.support.commands import eventually

KEPT = {"retention.ms": "-1"}
_QUOTA = 32 << 10  # bytes a second, on each broker


def add_partitions(_, stage):
    with stage.load.held():
        for role in ("labeled", "unlabeled"):
            grow(stage.site, role, stage.load.partitions[role] + 1)
            stage.load.partitions[role] += 1


def make_unlabeled_topic_again(random, stage):
    with stage.load.held():
        stage.drain()
        delete(stage.site, "unlabeled")
        time.sleep(random.choice([0, 3]))
        stage.load.partitions["unlabeled"] = random.randint(PARTITIONS - 1, PARTITIONS + 1)
        stage.site.create("unlabeled", stage.load.partitions["unlabeled"], KEPT)


def impose_quota(_, stage):
    limit_writes(stage.cluster.bootstrap, _QUOTA)
    time.sleep(20)  # a broker forgives a burst for half as long
    limit_writes(stage.cluster.bootstrap, None)


def truncate_by_unclean_election(random, stage):
    """Leave one partition on two brokers, let one fall behind, and make that one the leader."""
    site, nodes = stage.site, stage.cluster.nodes
    place = TopicPartition(site.topic("unlabeled"), 0)
    ahead, behind, other = random.sample(range(3), 3)

    def admin(work):
        """With a new client for each try, since brokers come and go."""

        def attempt():
            with (
                suppress(errors.KafkaError, KafkaException),
                KafkaAdminClient(bootstrap_servers=stage.cluster.proxies[other].address) as client,
            ):
                return work(client)

        return eventually(attempt, 180)

    def partition(client):
        (topic,) = client.describe_topics([place.topic])
        return next(each for each in topic["partitions"] if each["partition_index"] == 0)

    def assign(*replicas):
        admin(lambda client: [client.alter_partition_reassignments({place: list(replicas)})])
        admin(lambda client: set(partition(client)["isr_nodes"]) == set(replicas))

    def elect(client):
        if partition(client)["leader_id"] < 0:
            client.elect_leaders(ElectionType.UNCLEAN, {place.topic: [0]})
        return partition(client)["leader_id"] == behind

    def all_in_sync(client):
        return all(
            len(each["isr_nodes"]) == len(each["replica_nodes"])
            for topic in client.describe_topics()
            for each in topic["partitions"]
        )

    with stage.no_restarts:  # a replica gives up a start that finds two brokers down for long
        admin(all_in_sync)
        configure(site, "unlabeled", "min.insync.replicas", 1)
        assign(ahead, behind)
        nodes[behind].kill()
        admin(lambda client: partition(client)["isr_nodes"] == [ahead])
        time.sleep(2)
        with stage.load.held():
            stage.drain()
            nodes[ahead].kill()
            nodes[behind].start()
            admin(elect)
        stage.cluster.start()
        assign(ahead, behind, other)
        configure(site, "unlabeled", "min.insync.replicas", 2)
