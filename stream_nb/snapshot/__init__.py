"""Snapshots: a model's counts and the offsets that they cover, in one msgpack file."""

from stream_nb.snapshot.file import SnapshotFile, load
from stream_nb.snapshot.layout import Snapshot
from stream_nb.snapshot.origin import Origin

__all__ = ["Origin", "Snapshot", "SnapshotFile", "load"]
