"""Seeded fuzzers for the two readers whose input reaches compiled code."""
