"""The rows of a query, through SQLAlchemy. No message here holds a password."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stream_nb.errors import InputError, StreamNBError, UsageError, require
from stream_nb.sources.options import SourceOptions
from stream_nb.sources.rows import CHUNK_BYTES, Rows, chunked
from stream_nb.sources.typed import TypedColumns

_SCHEME = re.compile(r"[\w+:]{2,}(?=://)")
_SECRET = re.compile(r"pass|pwd|secret|token|odbc_connect", re.IGNORECASE)
_PREFIX = "query row "
_MAX_FETCH_ROWS = 10_000


def is_url(source: str) -> bool:
    return bool(_SCHEME.match(source))


def shown(source: str) -> str:
    """Only the kind of database: in a mistyped URL, any other part could be the password."""
    return f"the {re.split('[+:]', source)[0]} database"


def read(source: str, options: SourceOptions) -> Iterator[Rows]:
    if not options.query:
        raise UsageError(f"{shown(source)} needs --query, such as 'SELECT text, label FROM words'")
    sqlalchemy = require("sqlalchemy", "sql")
    url = _parse(source)
    try:
        engine = _engine(url)
        with engine.connect() as connection:
            yield from _fetch(_execute(connection, options.query), options)
    except StreamNBError:
        raise
    except ImportError as error:
        raise StreamNBError(f"{shown(source)} needs its driver: install {error.name}") from None
    except Exception as error:  # drivers raise their own errors too, past SQLAlchemy's
        cause = error.orig if isinstance(error, sqlalchemy.exc.DBAPIError) else error
        raise InputError(f"cannot read {shown(source)}: {_scrubbed(cause, url)}") from None


def _parse(source: str) -> Any:
    sqlalchemy = require("sqlalchemy", "sql")
    invalid = UsageError(
        f"the URL of {shown(source)} is not like dialect://user:password@host/name; "
        "in a password, write @ as %40"
    )
    # After a bare @, the rest of a password would be looked up as a host, and named as one.
    if not source.startswith("sqlite") and re.search(r"(@|password=).*@", source):
        raise invalid
    try:
        return sqlalchemy.make_url(source)
    except sqlalchemy.exc.ArgumentError, ValueError:
        raise invalid from None


def _engine(url: Any) -> Any:
    sqlalchemy = require("sqlalchemy", "sql")
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        require("psycopg", "postgres")
        url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
    elif url.get_backend_name() == "sqlite":
        if "uri" in url.query:
            url = url.update_query_dict({"mode": "ro"})
        elif url.database not in (None, "", ":memory:") and not Path(url.database).is_file():
            raise InputError(  # SQLite would make an empty one
                f"there is no SQLite file {url.database}; "
                "write sqlite:///relative/path or sqlite:////absolute/path"
            )
    return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)


def _execute(connection: Any, query: str) -> Any:
    """Run the query as typed, with % and : as text, on a server-side cursor. Nothing commits."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA query_only = ON")
    elif connection.dialect.name == "postgresql":
        connection.execution_options(postgresql_readonly=True)
    streamed = {"stream_results": True, "no_parameters": True}
    return connection.exec_driver_sql(query, execution_options=streamed)


def _fetch(result: Any, options: SourceOptions) -> Iterator[Rows]:
    with result:
        columns = TypedColumns(list(result.keys()), options, "the query's result", _PREFIX)
        first, size = 1, 16
        while batch := result.fetchmany(size):
            jsonl = columns.encode(dict(enumerate(zip(*batch, strict=True))), first)
            yield from chunked(Rows(jsonl, _PREFIX, range(first, first + len(batch))))
            first += len(batch)
            # Rows may be words or whole images, so each fetch is sized by the last.
            size = max(1, min(_MAX_FETCH_ROWS, 4 * size, len(batch) * CHUNK_BYTES // len(jsonl)))


def _scrubbed(error: BaseException, url: Any) -> str:
    message = str(error)
    secrets = [url.password]
    for key, values in url.normalized_query.items():
        secrets += values if _SECRET.search(key) else ()
    for secret in filter(None, secrets):
        message = message.replace(secret, "***")
    return message.strip().partition("\n")[0]
