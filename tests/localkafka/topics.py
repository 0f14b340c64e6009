"""Writing and reading partition 0 of a topic with librdkafka."""

from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition


def write(bootstrap, topic, values):
    """Returns how many values the broker had not acknowledged in time."""
    acknowledged = []
    producer = Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True})
    for value in values:
        producer.produce(
            topic, value, partition=0, callback=lambda e, _: acknowledged.append(not e)
        )
    producer.flush(60)
    producer.purge()
    return len(values) - sum(acknowledged)


def read(bootstrap, topic, count):
    with closing(Consumer({"bootstrap.servers": bootstrap, "group.id": topic})) as consumer:
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        return [message.value() for message in consumer.consume(count, timeout=60)]
