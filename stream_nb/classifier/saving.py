"""What the Python class adds to a snapshot, and what it may replace with one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from stream_nb.classifier import labels
from stream_nb.errors import SnapshotError
from stream_nb.settings import PredictionOptions, ScoringOptions
from stream_nb.snapshot import Snapshot, SnapshotFile


class _Extras(msgspec.Struct):
    scoring: ScoringOptions = ScoringOptions()
    answering: PredictionOptions = PredictionOptions()
    labels: dict[str, str] = {}


def extras(
    scoring: ScoringOptions, answering: PredictionOptions, taught: dict[str, Any]
) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.to_builtins(
        _Extras(scoring, answering, labels.types_of(taught))
    )
    return plain


def read_extras(snapshot: Snapshot) -> tuple[ScoringOptions, PredictionOptions, dict[str, Any]]:
    with _readable():
        stored = msgspec.convert(snapshot.python, _Extras)
        return stored.scoring, stored.answering, labels.restored(stored.labels)


def merged_extras(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """The first's settings, and the type of each label that either was taught."""
    if not (first and second):
        return first or second
    with _readable():
        ours, theirs = (msgspec.convert(each, _Extras).labels for each in (first, second))
    return first | {"labels": theirs | ours}


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (msgspec.ValidationError, ValueError) as error:
        raise SnapshotError(f"the snapshot's Python settings are damaged: {error}") from error


def save(snapshot: Snapshot, path: Path, force: bool) -> None:
    with SnapshotFile(path) as file:
        if file.existing and not force and _knows_less(snapshot, file.existing):
            raise SnapshotError(
                f"{path} holds counts of topic {file.existing.origin.topic} that this model "
                "lacks: save elsewhere, or give force=True"
            )
        file.save(snapshot)


def _knows_less(new: Snapshot, old: Snapshot) -> bool:
    """A snapshot that no service has written to is its owner's to replace."""
    if not (old.origin.topic_id or old.origin.offsets):
        return False
    return (
        new.origin.topic_id != old.origin.topic_id
        or not new.origin.covers(old.origin)
        or new.origin.files < old.origin.files
        or new.contents.records < old.contents.records
    )
