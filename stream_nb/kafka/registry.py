"""A client of Confluent's Schema Registry, and of registries with the same routes.

A schema is registered before any record is written with it. So an id is unknown only if the
registry says so after the record was read, and that answer is never kept for later records.
"""

import contextlib
import logging
import time
from collections.abc import Callable, Collection, Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote
from uuid import UUID

import msgspec

from stream_nb.errors import BrokerError, RegistryOutageError, require
from stream_nb.formats.schemas import RegisteredSchema, SchemaId
from stream_nb.kafka.security import RegistryAccess, read_registry_access

TIMEOUT = 5.0  # seconds of silence; a whole answer may take four times as long
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_NO_SUBJECT, _NO_VERSION, _NO_SCHEMA = 40401, 40402, 40403
_LIST_AGAIN = 100  # unknown ids after which a list that failed is tried again
_PAGE = 1000
_RATE, _BURST = 50, 100  # of requests that find no schema: a second, and at once
_DEEPEST = 100  # references in a chain


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Entry(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _Listed(msgspec.Struct, frozen=True):
    id: int
    guid: UUID | None = None
    subject: str | None = None
    version: int | None = None


class _Refusal(msgspec.Struct):
    error_code: int = 0
    message: str = ""


class _Answer(NamedTuple):
    status: int
    content: bytes

    @property
    def refusal(self) -> _Refusal:
        """What the registry says is wrong. Another server's error has no code."""
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(self.content, type=_Refusal)
        return _Refusal()

    def lacks(self, *codes: int) -> bool:
        return self.status == HTTPStatus.NOT_FOUND and self.refusal.error_code in codes


class SchemaRegistry:
    """For one thread. Whatever is no clear answer raises RegistryOutageError."""

    def __init__(self, url: str, config: Path | None = None) -> None:
        """`url` holds no login, and may list several servers with commas between."""
        self._httpx = require("httpx2", "registry")
        logging.getLogger("httpx2").setLevel(logging.WARNING)  # else it logs each request
        self.url, self._config, self._servers = url, config, url.split(",")
        self._access: RegistryAccess | None = read_registry_access(url, config)
        self._http: Any = None
        self._known: dict[SchemaId, RegisteredSchema] = {}
        self._versions: dict[tuple[str, int], RegisteredSchema] = {}
        self._paced_until, self._pages = 0.0, 3  # the requests that its whole list takes
        self._failed: Callable[[], object] | None = None

    def schemas(self, ids: Collection[SchemaId]) -> dict[SchemaId, RegisteredSchema]:
        """The schemas of those ids that the registry knows."""
        # No registry has an id past Java's int, and Confluent's finds no route for one.
        new = [id for id in ids if id not in self._known and (isinstance(id, UUID) or id < 2**31)]
        if new:
            with self._session(lambda: self.schemas(ids)):
                self._fetch_all(new)
        return {id: self._known[id] for id in ids if id in self._known}

    def latest(self, subject: str) -> tuple[int, RegisteredSchema] | None:
        """The id and schema of a subject's latest version, if it has any."""
        with self._session(lambda: self.latest(subject)):
            answer = self._request(f"subjects/{quote(subject, '')}/versions/latest")
            if answer.lacks(_NO_SUBJECT, _NO_VERSION):
                return None
            return self._read(answer, _Listed).id, self._resolve(self._read(answer, _Entry))

    def register(self, subject: str, avro_schema: str) -> int:
        """The schema's id. One that is there is looked up, which needs no right to write."""
        route, body = f"subjects/{quote(subject, '')}", {"schema": avro_schema}
        with self._session(lambda: self.register(subject, avro_schema)):
            answer = self._request(route, body)
            if answer.lacks(_NO_SUBJECT, _NO_SCHEMA):
                answer = self._request(f"{route}/versions", body)
            if answer.status in (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_CONTENT):
                raise BrokerError(
                    f"the schema registry refused a new version of {subject} "
                    f"({answer.refusal.message[:300]!r}): use another topic"
                )
            return self._read(answer, _Listed).id

    def retry(self) -> None:
        """Repeat the call that met an outage, if one did. It raises while that outage lasts."""
        if self._failed:
            self._failed()

    def _fetch_all(self, ids: list[SchemaId]) -> None:
        """Once one is unknown, the registry's list tells which others are worth asking for."""
        unknown = 0
        while ids:
            if self._fetch(ids.pop()):
                continue
            worthwhile, unknown = not unknown % _LIST_AGAIN and len(ids) > self._pages, unknown + 1
            if worthwhile and (listed := self._all_ids()) is not None:
                ids = [id for id in ids if id in listed]

    def _fetch(self, id: SchemaId) -> bool:
        answer = self._request(f"schemas/{'guids' if isinstance(id, UUID) else 'ids'}/{id}")
        if answer.lacks(_NO_SCHEMA) or (isinstance(id, UUID) and self._has_no_guids(answer)):
            self._pace()
            return False
        self._known[id] = self._resolve(self._read(answer, _Entry))
        return True

    def _has_no_guids(self, answer: _Answer) -> bool:
        """Whether this is a registry from before GUIDs, which has no route for them."""
        if not answer.lacks(HTTPStatus.NOT_FOUND) or any(isinstance(i, UUID) for i in self._known):
            return False
        self._pace()
        return self._request(f"schemas/ids/{2**31 - 1}").lacks(_NO_SCHEMA)

    def _resolve(self, entry: _Entry, depth: int = 0) -> RegisteredSchema:
        if depth > _DEEPEST:
            raise self._outage("has schemas that refer to each other without end")
        references = {}
        for each in entry.references or ():
            if (key := (each.subject, each.version)) not in self._versions:
                route = f"subjects/{quote(each.subject, '')}/versions/{each.version}?deleted=true"
                referred = self._read(self._request(route), _Entry)
                self._versions[key] = self._resolve(referred, depth + 1)
            references[each.name] = self._versions[key]
        return RegisteredSchema(entry.schema_type or "AVRO", entry.schema, references)

    def _all_ids(self) -> set[SchemaId] | None:
        """Every id and GUID, or None if the registry has no list that can be trusted."""
        self._pages = 0
        try:
            # The prefix is Confluent's for all contexts. To other registries it matches nothing.
            listed = self._list("&subjectPrefix=:*:") or self._list("")
        except RegistryOutageError:  # if it is one, the next id will show it
            return None
        ids = {id for each in listed for id in (each.id, each.guid) if id is not None}
        return ids if ids >= self._known.keys() else None

    def _list(self, query: str) -> set[_Listed]:
        """A registry may cut pages shorter than asked, or know no paging at all."""
        listed, offset = set[_Listed](), 0
        while True:
            self._pace()
            self._pages += 1
            answer = self._request(f"schemas?deleted=true&offset={offset}&limit={_PAGE}{query}")
            if listed.issuperset(page := self._read(answer, list[_Listed])):
                return listed
            listed.update(page)
            offset += len(page)

    def _pace(self) -> None:
        """A token bucket. Records gather while this waits, so each request serves more."""
        now = time.monotonic()
        self._paced_until = max(self._paced_until, now - _BURST / _RATE) + 1 / _RATE
        time.sleep(max(self._paced_until - now, 0))

    @contextlib.contextmanager
    def _session(self, call: Callable[[], object]) -> Iterator[None]:
        """One connection for one call. After an outage, a mended login is read again."""
        access = self._access = self._access or read_registry_access(self.url, self._config)
        headers = {"Accept": f"{_MEDIA_TYPE}, application/json", **access.headers}
        self._failed = None
        try:
            with self._httpx.Client(headers=headers, verify=access.tls, timeout=TIMEOUT) as http:
                self._http = http
                yield
        except RegistryOutageError:
            self._failed, self._access = call, None
            raise

    def _request(self, route: str, body: object = None) -> _Answer:
        """Try each server in turn, starting with the one that last answered."""
        for _ in range(len(self._servers)):
            try:
                answer = self._send(f"{self._servers[0]}/{route}", body)
                if answer.status < 500:
                    return answer
                problem = f"answered with HTTP status {answer.status}"
            except self._httpx.TimeoutException, TimeoutError:
                problem = "did not answer in time"
            except (self._httpx.HTTPError, OSError) as error:
                problem = f"cannot be reached ({' '.join(str(error).split())[:200]})"
            self._servers.append(self._servers.pop(0))
        raise self._outage(problem)

    def _send(self, url: str, body: object) -> _Answer:
        deadline, pieces = time.monotonic() + 4 * TIMEOUT, []
        method, headers = ("POST", {"Content-Type": _MEDIA_TYPE}) if body else ("GET", {})
        with self._http.stream(method, url, json=body, headers=headers) as response:
            for piece in response.iter_bytes():
                pieces.append(piece)
                if time.monotonic() > deadline:
                    raise TimeoutError
        return _Answer(response.status_code, b"".join(pieces))

    def _read[Body](self, answer: _Answer, kind: type[Body]) -> Body:
        """No message repeats an answer's text, since a proxy's can echo the login."""
        if answer.status == HTTPStatus.OK:
            with contextlib.suppress(msgspec.DecodeError):
                return msgspec.json.decode(answer.content, type=kind)
        if answer.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise self._outage(
                f"refused the login (HTTP status {answer.status}): check basic.auth.user.info "
                "in --kafka-config, and that account's rights"
            )
        if answer.lacks(_NO_SUBJECT, _NO_VERSION):
            raise self._outage("lacks a schema that another refers to")
        advice = "" if answer.status == HTTPStatus.TOO_MANY_REQUESTS else ": check its URL"
        raise self._outage(f"gave no schema, but HTTP status {answer.status}{advice}")

    def _outage(self, problem: str) -> RegistryOutageError:
        return RegistryOutageError(f"the schema registry at {self.url} {problem}")
