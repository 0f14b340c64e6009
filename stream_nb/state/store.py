"""Where a snapshot's bytes are kept: one writer at a time, and replaced whole or not at all."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import filelock

from stream_nb.errors import SnapshotError, UsageError
from stream_nb.state.snapshot import Snapshot, decode, encode


class SnapshotStore:
    """A snapshot file. Anyone may `load` it; `save` needs the lock."""

    def __init__(self, path: Path) -> None:
        # Path has made one slash of the two, and one letter is a drive on Windows.
        if url := re.match(r"([A-Za-z][A-Za-z0-9+.-]+):(/|$)", path.as_posix()):
            raise UsageError(f"a snapshot is a file: give a path, not a {url[1]}:// address")
        self.path = path
        self._target = path.resolve()  # through a link, the file itself is locked and replaced

    def __str__(self) -> str:
        return str(self.path)

    def version(self) -> object | None:
        """A value that changes when the snapshot is replaced; None while there is none."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime, status.st_size

    def load(self) -> Snapshot:
        try:
            return decode(self.path.read_bytes())
        except FileNotFoundError:
            raise SnapshotError(
                f"there is no snapshot at {self}: check the path, or make one with train or run"
            ) from None
        except OSError as error:
            raise SnapshotError(f"cannot read {self}: {error.strerror}") from error
        except SnapshotError as error:
            raise SnapshotError(f"{self} {error}; it was left as it is") from error

    def load_if_present(self) -> Snapshot | None:
        """A writer calls this first, so that it overwrites no file that it cannot read."""
        return self.load() if self._target.exists() else None

    @contextlib.contextmanager
    def locked(self) -> Iterator[Self]:
        lock = filelock.FileLock(f"{self._target}.lock", blocking=False, thread_local=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            if not Path(lock.lock_file).exists():  # it could not even be made
                raise SnapshotError(f"cannot write {self}: choose another --model") from None
            raise SnapshotError(
                f"another process is writing {self}: stop it, or give this one its own --model"
            ) from None
        except OSError as error:
            raise SnapshotError(f"cannot write {self}: {error.strerror}") from error
        try:
            yield self
        finally:
            lock.release()

    def save(self, snapshot: Snapshot) -> None:
        temporary = self._target.with_name(self._target.name + ".tmp")
        try:
            with temporary.open("wb") as file:
                if self._target.exists():
                    shutil.copymode(self._target, temporary)
                file.writelines(encode(snapshot))
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(self._target)
            _sync(self._target.parent)
        except OSError as error:
            with contextlib.suppress(OSError):
                temporary.unlink()
            raise SnapshotError(
                f"cannot write {self}: {error.strerror}. The last snapshot is whole; "
                "make room or mend the disk, then start again"
            ) from error


def _sync(folder: Path) -> None:
    """Make a rename survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
