"""Where a snapshot is kept: in a file, or in an object store."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from stream_nb.errors import SnapshotError, UsageError
from stream_nb.state.files import LockedFile
from stream_nb.state.object_errors import StoreOutageError
from stream_nb.state.objects import SCHEMES, ObjectChangedError, SharedObject
from stream_nb.state.snapshot import Outline, Snapshot, decode, decode_outline, encode

_ATTEMPTS = 8  # at a write that others keep getting ahead of


class SnapshotStore:
    """Anyone may `load` a snapshot. A writer takes `locked`, then loads, and then saves."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        text = os.fspath(location)
        # A Path has made one slash of the two, and one letter is a drive on Windows.
        url = re.match(r"([A-Za-z][A-Za-z0-9+.-]+):(/|$)", text)
        if url and url[1].lower() not in SCHEMES:
            raise UsageError(
                f"a snapshot cannot be at a {url[1]}:// address: give a path, or an address that "
                "starts with s3://, gs:// or az://"
            )
        if url and not isinstance(location, str):
            raise UsageError(f"give a {url[1]}:// address as a string, since a Path changes it")
        self._place = SharedObject(text) if url else LockedFile(Path(text))
        self.is_shared = bool(url)  # whether others may write it while it is `locked`
        self.identity = self._place.identity  # the same however the location was spelled

    def __str__(self) -> str:
        return str(self._place)

    def version(self) -> object | None:
        """A value that changes when the snapshot is replaced; None while there is none."""
        return self._place.version()

    def load(self) -> Snapshot:
        if snapshot := self.load_if_present():
            return snapshot
        raise SnapshotError(
            f"there is no snapshot at {self}: check the path, or make one with train or run"
        )

    def load_if_present(self) -> Snapshot | None:
        """A writer calls this first, so that it overwrites nothing that it cannot read."""
        data = self._place.read()
        return None if data is None else self._decoded(decode, data)

    def outline(self) -> Outline | None:
        """Of a shared snapshot, without fetching its counts."""
        assert isinstance(self._place, SharedObject)
        chunks = self._place.read_start()
        return None if chunks is None else self._decoded(decode_outline, chunks)

    @contextmanager
    def locked(self) -> Iterator[Self]:
        with self._place.writing():
            yield self

    def save(self, snapshot: Snapshot, force: bool = False) -> None:
        """If another process has written since the load, keep whichever snapshot knows more."""

        def may_replace(theirs: Outline | None) -> bool:
            loss = theirs and snapshot.coverage.lacks(theirs.coverage, owns_files=False)
            if loss and not force:
                raise SnapshotError(
                    f"another process has written {self} meanwhile, and that was kept, because "
                    f"{loss}. Nothing was saved: try again"
                )
            return True

        try:
            self.save_if(snapshot, may_replace)
        except StoreOutageError as error:  # a store can take a write and fail to say so
            raise StoreOutageError(
                f"{error}. The snapshot is whole: inspect tells whether it is the old or the new"
            ) from None

    def save_if(self, snapshot: Snapshot, may_replace: Callable[[Outline | None], bool]) -> bool:
        """Replace the snapshot that was last read, or else one that `may_replace` agrees to."""
        for _ in range(_ATTEMPTS):
            try:
                self._place.write(encode(snapshot))
            except ObjectChangedError:
                if not may_replace(self.outline()):
                    return False
            else:
                return True
        raise StoreOutageError(
            f"cannot write {self}: the store refused {_ATTEMPTS} conditional writes in a row"
        )

    def _decoded[Data, Result](self, decoder: Callable[[Data], Result], data: Data) -> Result:
        try:
            return decoder(data)
        except StoreOutageError:
            raise
        except SnapshotError as error:
            raise SnapshotError(f"{self} {error}; it was left as it is") from error
