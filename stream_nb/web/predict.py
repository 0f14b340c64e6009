"""The body and query of `POST /predict`, to the body of its answer."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import InputError, UsageError
from stream_nb.formats import reasons
from stream_nb.formats.json_scanner import split_array
from stream_nb.formats.predictions import Predictor
from stream_nb.settings import PredictionOptions
from stream_nb.state import ModelState

BODY_BYTES = 4 << 20
RECORDS = 10_000
EXPLAINED_RECORDS = 1_000
PROBABILITIES = 1_000_000  # records times `top`

_LIST = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\[)")
_FLAGS = {"": True, "1": True, "true": True, "0": False, "false": False}
_PARAMETERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "explain": (lambda text: _FLAGS[text.lower()], "1 or 0"),
    "top": (int, "a whole number"),
    "min_probability": (float, "a number"),
}

_predictor = functools.lru_cache(16)(Predictor)


class RequestError(InputError):
    """A request that gets a 4xx."""

    def __init__(
        self, status: HTTPStatus, reason: str, message: str, index: int | None = None
    ) -> None:
        """`index` is the place of the bad record in a list."""
        super().__init__(message)
        self.status = status
        self.body: dict[str, object] = {"reason": reason, "error": message}
        if index is not None:
            self.body["index"] = index


def with_query(options: PredictionOptions, query: Iterable[tuple[str, str]]) -> PredictionOptions:
    """The service's own settings, changed by a request's query."""
    changes = {}
    for name, text in query:
        if name not in _PARAMETERS:
            raise _bad_query(f"{name!r} is not a parameter; use {', '.join(_PARAMETERS)}")
        read, wanted = _PARAMETERS[name]
        try:
            changes[name] = read(text)
        except KeyError, ValueError:
            raise _bad_query(f"{name} must be {wanted}, not {text!r}") from None
    try:
        return dataclasses.replace(options, **changes)
    except UsageError as error:
        raise _bad_query(str(error)) from None


def answer(state: ModelState, options: PredictionOptions, body: bytes) -> bytes:
    """A prediction for a record, or a list of them for a list. One bad record refuses all."""
    listed, model, lines = _LIST.match(body), state.model, []
    values = split_array(body[listed.end() :]) if listed else ByteStrings.of([body])
    if isinstance(values, int):
        raise RequestError(
            HTTPStatus.BAD_REQUEST, reasons.name(values), reasons.message(values, [""])
        )
    _check_size(values.size, options, len(state.labels))
    predictor = _predictor(model.schema, options)
    for rows, predictions in predictor(model, values):
        if (row := predictions.batch.first_rejected()) is not None:
            error, index = int(predictions.batch.errors[row]), rows.start + row if listed else None
            message = predictor.decoder.message(error)
            raise RequestError(HTTPStatus.BAD_REQUEST, reasons.name(error), message, index)
        lines.append(predictor.encode(predictions).data.tobytes())
    written = b"".join(lines)
    return b"[%b]\n" % written[:-1].replace(b"\n", b",") if listed else written


def _check_size(records: int, options: PredictionOptions, classes: int) -> None:
    most = EXPLAINED_RECORDS if options.explain else RECORDS
    most = min(most, PROBABILITIES // max(min(options.top, classes), 1))
    if records > most:
        raise RequestError(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            "too_many_records",
            f"{records:,} records are past the limit of {most:,} for this query: send fewer",
        )


def _bad_query(message: str) -> RequestError:
    return RequestError(HTTPStatus.BAD_REQUEST, "bad_query", message)
