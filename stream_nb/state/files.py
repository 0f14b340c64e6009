"""A snapshot's bytes in a file: one writer at a time, and replaced whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from stream_nb.errors import SnapshotError, UsageError


class LockedFile:
    """Anyone may `read` it; `write` needs the lock."""

    def __init__(self, path: Path) -> None:
        if path.is_dir():
            raise UsageError(f"{path} is a directory, and a snapshot is a file")
        self._path = path
        self._target = path.resolve()  # through a link, the file itself is locked and replaced
        self.identity = str(self._target)

    def __str__(self) -> str:
        return str(self._path)

    def version(self) -> object | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime, status.st_size

    def read(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError as error:
            raise SnapshotError(f"cannot read {self}: {error.strerror}") from error

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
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
            yield
        finally:
            lock.release()

    def write(self, pieces: Iterable[bytes | memoryview]) -> None:
        temporary = self._target.with_name(self._target.name + ".tmp")
        try:
            with temporary.open("wb") as file:
                if self._target.exists():
                    shutil.copymode(self._target, temporary)
                file.writelines(pieces)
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
