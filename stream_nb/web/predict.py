"""The body and query of `POST /predict`, to the body of its answer."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any

import msgspec

from stream_nb import limits
from stream_nb.errors import UsageError
from stream_nb.features import problems
from stream_nb.model.model import Model
from stream_nb.records.unlabeled import Answerer
from stream_nb.records.values import ByteStrings
from stream_nb.settings import PredictionOptions
from stream_nb.web.refusal import Refusal

BODY_BYTES = 4 << 20
RECORDS = 10_000
EXPLAINED_RECORDS = 1_000
PROBABILITIES = 1_000_000  # records times `top`

_EXPLAINED_AT_ONCE = 8  # explaining holds the model still, so learning gets turns in between
_LIST = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\[)")
_FLAGS = {"": True, "1": True, "true": True, "0": False, "false": False}
_PARAMETERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "explain": (lambda text: _FLAGS[text.lower()], "1 or 0"),
    "top": (int, "a whole number"),
    "min_probability": (float, "a number"),
}

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_answerer = functools.lru_cache(16)(Answerer)


def as_asked(answering: PredictionOptions, query: Iterable[tuple[str, str]]) -> PredictionOptions:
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
        return dataclasses.replace(answering, **changes)
    except UsageError as error:
        raise _bad_query(str(error)) from None


def answer(model: Model, answering: PredictionOptions, body: bytes) -> bytes:
    """A prediction for a record, or a list of them for a list. One bad record refuses all."""
    listed = _LIST.match(body)
    values = ByteStrings.of(_records(body[listed.end() :]) if listed else [body])
    _check_size(values.records, answering, len(model.statistics.classes))
    answerer = _answerer(model.schema, answering)
    step, lines = _EXPLAINED_AT_ONCE if answering.explain else RECORDS, []
    for start in range(0, values.records, step):
        for rows, scored in answerer(model, values.take(slice(start, start + step))):
            for row in scored.cells.problems.nonzero()[0][:1].tolist():
                problem, index = int(scored.cells.problems[row]), start + rows.start + row
                raise Refusal(
                    HTTPStatus.BAD_REQUEST, problems.reason(problem), answerer.message(problem),
                    index if listed else None,
                )  # fmt: skip
            lines.append(answerer.write(scored).data.tobytes())
    written = b"".join(lines)
    return b"[%b]\n" % written[:-1].replace(b"\n", b",") if listed else written


def _records(body: bytes) -> list[Any]:
    try:
        return _split(body)
    except msgspec.DecodeError as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, "not_json", str(error)) from None
    except RecursionError:
        message = f"a record nests deeper than {limits.NESTING} levels"
        raise Refusal(HTTPStatus.BAD_REQUEST, "too_deep", message) from None


def _check_size(records: int, answering: PredictionOptions, classes: int) -> None:
    most = EXPLAINED_RECORDS if answering.explain else RECORDS
    most = min(most, PROBABILITIES // max(min(answering.top, classes), 1))
    if records > most:
        raise Refusal(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            "too_many_records",
            f"{records:,} records are past the limit of {most:,} for this query: send fewer",
        )


def _bad_query(message: str) -> Refusal:
    return Refusal(HTTPStatus.BAD_REQUEST, "bad_query", message)
