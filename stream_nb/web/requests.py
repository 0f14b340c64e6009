"""What `POST /predict` and `POST /learn` both take, and how a request is refused."""

import re
from http import HTTPStatus

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import InputError
from stream_nb.formats import reasons
from stream_nb.formats.json_scanner import split_array

BODY_BYTES = 4 << 20
RECORDS = 10_000

_LIST = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\[)")


class RequestError(InputError):
    """A request that is refused, with a status and a reason."""

    def __init__(
        self, status: HTTPStatus, reason: str, message: str, index: int | None = None
    ) -> None:
        """`index` is the place of the bad record in a list."""
        super().__init__(message)
        self.status = status
        self.body: dict[str, object] = {"reason": reason, "error": message}
        if index is not None:
            self.body["index"] = index


def split_body(body: bytes) -> tuple[ByteStrings, bool]:
    """The records, and whether they came as a list."""
    listed = _LIST.match(body)
    values = split_array(body[listed.end() :]) if listed else ByteStrings.of([body])
    if isinstance(values, int):
        raise RequestError(
            HTTPStatus.BAD_REQUEST, reasons.name(values), reasons.message(values, [""])
        )
    return values, bool(listed)


def check_count(records: int, most: int) -> None:
    if records > most:
        raise RequestError(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            "too_many_records",
            f"{records:,} records are past the limit of {most:,} for this query: send fewer",
        )


def bad_query(message: str) -> RequestError:
    return RequestError(HTTPStatus.BAD_REQUEST, "bad_query", message)
