"""The adapter: the only package that talks to Kafka."""
