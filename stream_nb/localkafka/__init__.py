"""A real Apache Kafka on loopback, with no Docker."""

from stream_nb.localkafka.broker import HOST, LocalKafka, free_port
from stream_nb.localkafka.java import classpath, find_java

__all__ = ["HOST", "LocalKafka", "classpath", "find_java", "free_port"]
