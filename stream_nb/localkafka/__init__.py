"""A real Apache Kafka on loopback, with no Docker."""

from stream_nb.localkafka.broker import LocalKafka

__all__ = ["LocalKafka"]
