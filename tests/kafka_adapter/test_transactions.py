"""Each test here fails if one of the adapter's guards against kafka-python is taken out."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka import TopicPartition

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import InstanceTakenError, OutageError
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.outgoing import pack
from stream_nb.kafka.reader import Commit, GroupReader
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.kafka.writer import Writer
from stream_nb.state.offsets import Position
from tests.faults.rig import committed_offsets
from tests.support.commands import Site, eventually

pytestmark = pytest.mark.timeout(90)


@pytest.fixture
def site(kafka, name, tmp_path):
    kafka.proxy.restore()
    with Site(kafka.proxy.address, name, tmp_path) as site:
        site.create("in", 2)
        site.create("out", 1, {"max.message.bytes": "2000"})
        for partition in range(2):
            site.produce("in", [b"question"] * 3, partition=partition)
        yield site


def new_writer(site, **options):
    return Writer(Cluster(site.bootstrap), site.name, **options)


def new_reader(site, instance="a"):
    return GroupReader(Cluster(site.bootstrap), site.topic("in"), site.name, instance)


def batches(site, values=(b"answer",)):
    return pack(
        Topic(site.topic("out"), "", 1), 0, ProducerRecords.of_values(ByteStrings.of(list(values)))
    )


def commits(offsets):
    return {partition: Commit(Position(offset), "") for partition, offset in offsets.items()}


def resume(committed):
    return {partition: commit or Commit(Position(0), "") for partition, commit in committed.items()}


def settle(*readers):
    """Rejoin until all of them are in the same generation."""

    def together():
        held = [reader.membership for reader in readers]
        return all(held) and len({each.generation_id for each in held}) == 1

    def take_part(reader):
        deadline = time.monotonic() + 40
        while not (reader.is_stable() and together()):
            assert time.monotonic() < deadline, "the group never settled"
            time.sleep(0.01) if reader.is_stable() else reader.rejoin(resume)

    with ThreadPoolExecutor() as pool:
        list(pool.map(take_part, readers))


def read(reader, count):
    offsets = []
    eventually(
        lambda: (
            offsets.extend(at for each in reader.poll(0.1) for at in each.locations[1].tolist())
            or len(offsets) >= count
        ),
        20,
    )
    return offsets


def answers(site):
    return [message.value() for message in site.consume("out")]


def test_output_and_offsets_appear_together_at_the_commit(site):
    with new_reader(site) as reader, new_writer(site) as writer:
        settle(reader)
        writer.send(batches(site))
        writer.send_offsets(site.topic("in"), commits({0: 3}), reader.membership)
        assert (answers(site), committed_offsets(site)) == ([], {})
        writer.commit()
        eventually(lambda: (answers(site), committed_offsets(site)) == ([b"answer"], {0: 3}))


def test_a_batch_that_expires_fails_its_transaction(site):
    with new_reader(site) as reader, new_writer(site) as writer:
        settle(reader)
        writer._producer._accumulator.config["delivery_timeout_ms"] = 0
        with pytest.raises(OutageError, match="Expiring"):
            writer.send(batches(site))
            writer.send_offsets(site.topic("in"), commits({0: 3}), reader.membership)
            writer.commit()
    assert committed_offsets(site) == {}


def test_a_sequence_error_fails_the_commit(site):
    with new_writer(site) as writer:
        writer.send(batches(site))
        writer.flush()
        writer._manager.increment_sequence_number(TopicPartition(site.topic("out"), 0), 5)
        with pytest.raises(OutageError):
            writer.send(batches(site))
            writer.commit()
    assert answers(site) == []


def test_a_transaction_that_the_broker_has_timed_out_cannot_commit(site):
    with new_writer(site, timeout=1) as writer, Topics(Cluster(site.bootstrap)) as topics:
        writer.send(batches(site))
        writer.flush()
        eventually(lambda: topics.ends(topics.find(site.topic("out")))[0] > 0)
        with pytest.raises(OutageError):
            writer.send(batches(site))
            writer.commit()
    assert answers(site) == []


def test_a_batch_too_large_for_its_topic_fails_whole(site):
    with new_writer(site) as writer, pytest.raises(OutageError, match="TooLarge"):
        writer.send(batches(site, [b"small", b"large" * 1000]))
        writer.commit()
    assert answers(site) == []


@pytest.mark.parametrize("step", ["flush", "send_offsets", "commit", "abort"])
def test_no_step_waits_for_ever_on_a_silent_broker(kafka, site, step):
    with new_reader(site) as reader, new_writer(site) as writer:
        settle(reader)
        writer.send(batches(site))
        writer.flush()
        writer._request_timeout = 0.5
        kafka.proxy.black_hole()
        if step == "flush":
            writer.send(batches(site))
        arguments = (
            (site.topic("in"), commits({0: 3}), reader.membership) if step == "send_offsets" else ()
        )
        with pytest.raises(OutageError, match="did not answer"):
            getattr(writer, step)(*arguments)
        writer.close()
        kafka.proxy.restore()


def test_a_new_writer_aborts_what_the_last_one_left_open(site):
    with new_writer(site, timeout=600) as writer:
        writer.send(batches(site, [b"left open"]))
        writer.flush()
    with new_writer(site) as writer:
        writer.send(batches(site))
        writer.commit()
    assert eventually(lambda: answers(site)) == [b"answer"]


def test_a_member_of_a_past_generation_cannot_commit(site):
    with new_reader(site) as zombie, new_reader(site, "b") as other, new_writer(site) as writer:
        settle(zombie)
        past = zombie.membership
        settle(zombie, other)
        writer.send(batches(site))
        with pytest.raises(OutageError, match="IllegalGeneration"):
            writer.send_offsets(site.topic("in"), commits({0: 3, 1: 3}), past)


def test_a_partition_kept_through_a_rebalance_goes_back_to_its_committed_offset(site):
    with new_reader(site) as reader, new_reader(site, "b") as other:
        settle(reader)
        assert sorted(read(reader, 6)) == [0, 0, 1, 1, 2, 2]
        settle(reader, other)
        assert read(reader, 3) == [0, 1, 2]


def test_a_new_owner_waits_for_the_transaction_that_holds_its_offsets(site):
    with new_writer(site) as writer:
        with new_reader(site) as reader:
            settle(reader)
            writer.send_offsets(site.topic("in"), commits({0: 2}), reader.membership)
            reader.leave()
        committing = threading.Timer(2, writer.commit)
        with new_reader(site, "b") as heir:
            committing.start()
            settle(heir)
        committing.join()
    assert heir.positions == {0: 2, 1: 0}


def test_a_reader_whose_name_is_taken_stops_reading(site):
    with new_reader(site) as first, new_reader(site) as second:
        settle(first)
        settle(second)
        with pytest.raises(InstanceTakenError, match="--instance"):
            read(first, 7)


def test_a_missing_topic_is_made_by_us_and_not_by_the_brokers_defaults(site):
    with Topics(Cluster(site.bootstrap)) as topics:
        assert topics.find(site.topic("labeled")) is None
    site("run", "--until-idle")
    for role in ("labeled", "unlabeled", "predictions", "rejected"):
        assert site.partitions(role) == [0, 1, 2, 3]
