"""Snapshot files, read and written with no ceremony."""

from stream_nb.state import SnapshotStore


def load(path):
    return SnapshotStore(path).load()


def save(path, snapshot):
    with SnapshotStore(path).locked() as store:
        store.load_if_present()
        store.save(snapshot)
