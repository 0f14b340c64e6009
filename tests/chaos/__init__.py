"""Faults injected into a loaded cluster, and an audit of what came out. See scripts/chaos."""
