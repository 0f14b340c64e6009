"""What has been learned (`ModelState`), and the snapshots that keep it (`SnapshotStore`)."""

from stream_nb.state.model_state import ModelState
from stream_nb.state.offsets import OffsetRanges
from stream_nb.state.snapshot import Snapshot
from stream_nb.state.store import SnapshotStore

__all__ = ["ModelState", "OffsetRanges", "Snapshot", "SnapshotStore"]
