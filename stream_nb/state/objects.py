"""A snapshot's bytes in an object store, where a conditional write takes the lock's place."""

import re
import uuid
from collections.abc import Buffer, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any

from stream_nb.errors import SnapshotError, UsageError, require
from stream_nb.state import object_errors
from stream_nb.state.object_errors import StoreOutageError

SCHEMES = {"s3": "S3Store", "gs": "GCSStore", "az": "AzureStore"}
TIMEOUT = 20  # seconds for an answer
_SLOWEST_UPLOAD = 1 << 20  # bytes a second
_LONGEST_DOWNLOAD = 3600  # seconds; one that stalls ends much sooner
_LARGEST = 5_000 << 20  # bytes that every cloud takes in one request, as a condition needs
_CHUNK = 1 << 16
_RETRIES = {"max_retries": 3, "retry_timeout": timedelta(seconds=5)}
_NO_SUCH_VERSION = {"e_tag": '"0x1"', "version": "999999999"}


class ObjectChangedError(Exception):
    """Another process has written the object since this one last read or wrote it."""


class SharedObject:
    """`write` replaces only the version that was last read or written through this instance."""

    def __init__(self, url: str) -> None:
        # Never repeated in a message, since what is wrong with it may be a login or a signature.
        parts = re.fullmatch(r"(\w+)://([A-Za-z0-9_.-]+)/([^?#\x00-\x1f\x7f]+)", url)
        if not parts or {"", ".", ".."} & set(parts[3].split("/")):
            scheme = url.partition(":")[0].lower()
            raise UsageError(
                f"a snapshot's address is {scheme}://BUCKET/KEY, with no login and no query: "
                "credentials come from the environment"
            )
        self._scheme, self._bucket, self._key = parts[1].lower(), parts[2], parts[3]
        self.identity = f"{self._scheme}://{self._bucket}/{self._key}"
        self.seen: dict[str, str] | None = None
        self._library = require("obstore.store", "cloud")
        self._errors = require("obstore.exceptions", "cloud")
        self._client = cache(self._new_client)
        object_errors.check_variables(self._scheme)

    def __str__(self) -> str:
        return self.identity

    def version(self) -> object | None:
        with self._translated("read"):
            response = self._get(head=True)
            return response and _version(response.meta)

    def read(self) -> Buffer | None:
        with self._translated("read"):
            response = self._get()
            # The response is used up by reading it.
            seen, data = (_version(response.meta), response.bytes()) if response else (None, None)
        self.seen = seen
        return data

    def read_start(self) -> Iterator[bytes] | None:
        """The bytes as they arrive, for a reader that stops early."""
        with self._translated("read"):
            response = self._get()
        self.seen = response and _version(response.meta)

        def chunks() -> Iterator[bytes]:
            with self._translated("read"):
                yield from map(bytes, response.stream(_CHUNK))

        return chunks() if response else None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Some stores ignore conditions, so try them first on an object that holds nothing."""
        with self._translated("write"):
            key, client = f"{self._key}.probe", self._client(TIMEOUT)
            self._put(client, key, b"", "create")
            if any(self._put(client, key, b"", mode) for mode in ("create", _NO_SUCH_VERSION)):
                raise NotImplementedError
        yield

    def write(self, pieces: Iterable[bytes | memoryview]) -> None:
        body, mark = list(pieces), {"write": uuid.uuid4().hex}
        if (size := sum(map(len, body))) > _LARGEST:
            raise StoreOutageError(
                f"cannot write {self}: the snapshot has {size:,} bytes, and one request takes "
                f"{_LARGEST:,}. Use a file, or make a model with --hash-bits"
            )
        # In steps of two, since each new client fetches its credentials again.
        seconds = TIMEOUT << (size // _SLOWEST_UPLOAD // TIMEOUT).bit_length()
        with self._translated("write"):
            mode = self.seen or "create"
            written = self._put(self._client(seconds), self._key, iter(body), mode, mark)
            if not written:
                # If the answer to a write is lost, its retry is refused because of that write.
                found = self._get(head=True)
                if not found or found.attributes.get("write") != mark["write"]:
                    raise ObjectChangedError
                written = found.meta
        self.seen = _version(written)

    def _get(self, **options: bool) -> Any:
        """None if the bucket has no such object."""
        seconds = TIMEOUT if options else _LONGEST_DOWNLOAD
        try:
            return self._client(seconds).get(self._key, options=options)
        except FileNotFoundError as error:
            if object_errors.lacks_bucket(error):
                raise
            return None

    def _put(self, client: Any, key: str, body: object, mode: object, mark: object = None) -> Any:
        """None if the condition did not hold."""
        try:
            return client.put(key, body, mode=mode, attributes=mark, use_multipart=False)
        except self._errors.AlreadyExistsError, self._errors.PreconditionError:
            return None

    def _new_client(self, seconds: int) -> Any:
        # As `client_options`, these would replace all that the environment sets.
        limits = {"timeout": f"{seconds}s"}
        if seconds == _LONGEST_DOWNLOAD:
            limits["read_timeout"] = f"{TIMEOUT}s"
        kind = getattr(self._library, SCHEMES[self._scheme])
        return kind(self._bucket, retry_config=_RETRIES, **limits)

    @contextmanager
    def _translated(self, verb: str) -> Iterator[None]:
        """The library's errors can hold credentials, so none is kept, even as a cause."""
        try:
            yield
        except (self._errors.BaseError, OSError, ValueError, NotImplementedError) as error:
            if verb == "write" and object_errors.lacks_conditions(error):
                raise SnapshotError(
                    f"the store of {self} has no conditional writes (If-Match and If-None-Match), "
                    "so one writer could undo another's work: use a store that has, or a file"
                ) from None
            cause = object_errors.describe(error, self._scheme)
            raise StoreOutageError(f"cannot {verb} {self}: {cause}") from None


def _version(meta: dict[str, Any]) -> dict[str, str]:
    """Google's conditions take the version, and the others' the tag."""
    return {name: meta[name] for name in ("e_tag", "version") if meta[name]}
