"""A snapshot on disk: one writer at a time, and replaced whole or not at all."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import Self

import filelock

from stream_nb.errors import SnapshotError
from stream_nb.snapshot import layout
from stream_nb.snapshot.layout import Snapshot


def load(path: Path) -> Snapshot:
    try:
        return layout.decode(path.read_bytes())
    except FileNotFoundError:
        raise SnapshotError(
            f"there is no snapshot at {path}: check the path, or make one with train or run"
        ) from None
    except OSError as error:
        raise SnapshotError(f"cannot read {path}: {error.strerror}") from error
    except SnapshotError as error:
        raise SnapshotError(f"{path} {error}; it was left as it is") from error


class SnapshotFile:
    """The right to write a snapshot, held for the length of a `with` block."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._target = path.resolve()  # through a link, the file itself is locked and replaced
        self._draft = self._target.with_name(self._target.name + ".tmp")
        self._lock = filelock.FileLock(f"{self._target}.lock", blocking=False, thread_local=False)
        self.existing: Snapshot | None = None

    def __enter__(self) -> Self:
        """Take the lock and read what is there, so that no unreadable file is overwritten."""
        try:
            self._lock.acquire()
        except filelock.Timeout:
            if not Path(self._lock.lock_file).exists():  # it could not even be made
                raise SnapshotError(f"cannot write {self.path}: choose another --model") from None
            raise SnapshotError(
                f"another process is writing {self.path}: stop it, or give this one its own --model"
            ) from None
        except OSError as error:
            raise SnapshotError(f"cannot write {self.path}: {error.strerror}") from error
        try:
            self.existing = load(self.path) if self._target.exists() else None
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def save(self, snapshot: Snapshot) -> None:
        try:
            with self._draft.open("wb") as draft:
                if self._target.exists():
                    shutil.copymode(self._target, self._draft)
                draft.writelines(layout.encode(snapshot))
                draft.flush()
                os.fsync(draft.fileno())
            self._draft.replace(self._target)
            _sync(self._target.parent)
        except OSError as error:
            with contextlib.suppress(OSError):
                self._draft.unlink()
            raise SnapshotError(
                f"cannot write {self.path}: {error.strerror}. The last snapshot is whole; "
                "make room or mend the disk, then start again"
            ) from error


def _sync(folder: Path) -> None:
    """Make a rename survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
