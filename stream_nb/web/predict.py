"""The body and query of `POST /predict`, to the body of its answer."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any

from stream_nb.errors import UsageError
from stream_nb.formats import reasons
from stream_nb.formats.predictions import Predictor
from stream_nb.settings import PredictionOptions, parse_threshold
from stream_nb.state import ModelState
from stream_nb.web.requests import RECORDS, RequestError, bad_query, check_count, split_body

EXPLAINED_RECORDS = 1_000
PROBABILITIES = 1_000_000  # records times `top`

_FLAGS = {"": True, "1": True, "true": True, "0": False, "false": False}
_PARAMETERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "explain": (lambda text: _FLAGS[text.lower()], "1 or 0"),
    "top": (int, "a whole number"),
    "min_probability": (float, "a number"),
    "threshold": (lambda text: (parse_threshold(text),), "CLASS=PROBABILITY"),
    "priors": (str, "a word"),
}

_predictor = functools.lru_cache(16)(Predictor)


def with_query(options: PredictionOptions, query: Iterable[tuple[str, str]]) -> PredictionOptions:
    """The service's own settings, changed by a request's query."""
    changes: dict[str, Any] = {}
    for name, text in query:
        if name not in _PARAMETERS:
            raise bad_query(f"{name!r} is not a parameter; use {', '.join(_PARAMETERS)}")
        read, wanted = _PARAMETERS[name]
        try:
            changes[name] = (
                changes.get(name, ()) + read(text) if name == "threshold" else read(text)
            )
        except KeyError, ValueError:
            raise bad_query(f"{name} must be {wanted}, not {text!r}") from None
    try:
        return dataclasses.replace(options, **changes)
    except UsageError as error:
        raise bad_query(str(error)) from None


def answer(state: ModelState, options: PredictionOptions, body: bytes) -> bytes:
    """A prediction for a record, or a list of them for a list. One bad record refuses all."""
    (values, listed), model, lines = split_body(body), state.model, []
    most = EXPLAINED_RECORDS if options.explain else RECORDS
    shown = max(min(options.top, len(state.labels)), 1)
    check_count(values.size, min(most, PROBABILITIES // shown))
    predictor = _predictor(model.schema, options)
    for rows, predictions in predictor(model, values):
        if (row := predictions.batch.first_rejected()) is not None:
            error, index = int(predictions.batch.errors[row]), rows.start + row if listed else None
            message = predictor.decoder.message(error)
            raise RequestError(HTTPStatus.BAD_REQUEST, reasons.name(error), message, index)
        lines.append(predictor.encode(predictions).data.tobytes())
    written = b"".join(lines)
    return b"[%b]\n" % written[:-1].replace(b"\n", b",") if listed else written
