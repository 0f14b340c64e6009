"""Benchmarks of stream-nb beside its peers."""
