"""The body and query of `POST /learn`, to records in the labeled topic."""

import logging
import time
from collections.abc import Mapping
from http import HTTPStatus

from stream_nb.errors import (
    BadRecordError,
    BrokerError,
    InputError,
    MissingExtraError,
    RegistryOutageError,
    UnknownOutcomeError,
)
from stream_nb.jobs.teach import Teacher
from stream_nb.service.status import Status
from stream_nb.state import ModelState
from stream_nb.web.requests import RECORDS, RequestError, bad_query, check_count, split_body

LONGEST_WAIT = 15.0  # seconds behind other requests, each of which is slow while Kafka is away

log = logging.getLogger(__name__)


def key_field(query: Mapping[str, str]) -> str | None:
    for name in query.keys() - {"key"}:
        raise bad_query(f"{name!r} is not a parameter; use key")
    if query.get("key") == "":
        raise bad_query("key must name a field")
    return query.get("key")


def refusal(state: ModelState, status: Status) -> RequestError | None:
    """Why no record can be taken now, whatever it holds."""
    if state.options.envelope == "debezium":
        message = "this model follows a database table, so correct the row there"
        return RequestError(HTTPStatus.CONFLICT, "follows_table", message)
    if status.halted:
        return RequestError(HTTPStatus.SERVICE_UNAVAILABLE, "halted", status.halted)
    if not status.caught_up:  # until then, the classes and the window are not known
        message = "the service is catching up: try again when it is ready"
        return RequestError(HTTPStatus.SERVICE_UNAVAILABLE, "catching_up", message)
    return None


def write(teacher: Teacher, body: bytes, key: str | None, arrived: float) -> dict[str, object]:
    """`arrived` is by `time.monotonic`."""
    if time.monotonic() - arrived > LONGEST_WAIT:
        message = "nothing was sent: earlier requests are still waiting for Kafka"
        raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, "busy", message)
    records, listed = split_body(body)
    check_count(records.size, RECORDS)
    try:
        if records.size:
            teacher.write(records, key)
    except BadRecordError as error:
        index = error.row if listed else None
        raise RequestError(HTTPStatus.BAD_REQUEST, error.reason, str(error), index) from None
    except (InputError, MissingExtraError) as error:
        raise RequestError(HTTPStatus.CONFLICT, "bad_schema", str(error)) from None
    except BrokerError as error:
        log.warning("POST /learn failed: %s", error)
        raise _of_broker(error) from None
    return {"written": records.size, "topic": teacher.topic}


def _of_broker(error: BrokerError) -> RequestError:
    if isinstance(error, UnknownOutcomeError):
        return RequestError(HTTPStatus.GATEWAY_TIMEOUT, "outcome_unknown", str(error))
    reason = "no_registry" if isinstance(error, RegistryOutageError) else "kafka"
    message = f"nothing was sent: {str(error).removeprefix('nothing was sent: ')}"
    return RequestError(HTTPStatus.SERVICE_UNAVAILABLE, reason, message)
