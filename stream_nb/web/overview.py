"""The status page, and what it shows as plain values."""

import base64
import hashlib
import time
from collections import Counter, deque
from importlib import resources
from typing import Any, NamedTuple

from stream_nb.model.window import describe_window
from stream_nb.service.quality import QualityReport
from stream_nb.service.status import Status
from stream_nb.settings import KEY
from stream_nb.state import ModelState
from stream_nb.web import learn

HISTORY = 300  # moments, a second apart
CLASSES_SHOWN = 500
MATRIX_CLASSES = 12  # with more, confusion is a list of mistakes
MISTAKES_SHOWN = 15
_SCRIPTS = ("dom", "charts", "health", "classes", "answer", "try", "correct", "main")


class Page(NamedTuple):
    html: str
    policy: str  # a Content-Security-Policy that lets nothing run but this page's own code


def assemble_page() -> Page:
    """One document, so that a browser can show it before it has the token."""
    html, style, *scripts = (
        resources.files("stream_nb.web").joinpath("page", name).read_text("utf-8")
        for name in ("index.html", "style.css", *(f"{each}.js" for each in _SCRIPTS))
    )
    script = "".join(scripts)
    return Page(
        html.replace("/* style */", style).replace("/* script */", script),
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'",
    )


def _source(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"


class Moment(NamedTuple):
    time: float
    learned: int
    scored: int
    labeled_lag: int | None
    unlabeled_lag: int | None
    late_records: int | None
    accuracy: float | None
    majority: float | None
    previous: float | None


class Overview:
    def __init__(self, state: ModelState, status: Status, teaches: bool) -> None:
        self._state, self._status, self._teaches = state, status, teaches
        self._history: deque[Moment] = deque(maxlen=HISTORY)

    def remember(self) -> None:
        self._history.append(self._moment(self._status.quality.report()))

    def describe(self, find: str = "") -> dict[str, Any]:
        """`find` narrows the classes, and their mistakes, to those with it in their names."""
        status, model = self._status, self._state.model
        report, faults = status.quality.report(), status.faults()
        with model.viewed():  # so that the two counts agree
            records, sizes = model.records, model.class_sizes()
        found = Counter({name: size for name, size in sizes.items() if _has(name, find)})
        return {
            **self._moment(report)._asdict(),
            "streams": list(status.lag),
            "caught_up": status.caught_up,
            "progress": status.progress,
            "keys": keys._asdict() if (keys := self._state.keys) else None,
            "window": self._state.options.window,
            **describe_window(window.position if (window := self._state.window) else None),
            "faults": [
                {"kind": kind.name.lower(), "title": kind.title, "message": message}
                for kind, message in faults
            ],
            "incidents": [
                {"time": at, "message": fault.message}
                for at, fault in reversed(list(status.incidents))
                if fault not in faults
            ],
            "drifting": report.drifting,
            "sampled": report.records,
            "abstained": sum(dict(status.abstained).values()),
            "rejected": sum(dict(status.rejected).values()),
            "snapshot_age": status.snapshot_age(),
            "snapshot_note": status.snapshot_note,
            "fields": [field._asdict() for field in model.schema.fields],
            "label": self._state.options.label,
            "teaching": self._teaching() if self._teaches else None,
            "records": records,
            "class_total": sum(sizes.values()),
            "class_count": len(sizes),
            "classes_found": len(found),
            "classes": [
                {"name": name, "size": size, "recall": report.recall.get(name)}
                for name, size in found.most_common(CLASSES_SHOWN)
            ],
            "confusion": _confusion(report, find),
            "rejections": [each._asdict() for each in reversed(list(status.rejections))],
            "history": [moment._asdict() for moment in list(self._history)],
        }

    def _teaching(self) -> dict[str, str | None]:
        """The fields that a correction adds to a record, and why none can be made now."""
        options, refusal = self._state.options, learn.refusal(self._state, self._status)
        return {
            "label": options.label,
            "key": KEY if options.keyed else None,
            "time": options.event_time,
            "refusal": str(refusal) if refusal else None,
        }

    def _moment(self, report: QualityReport) -> Moment:
        status = self._status
        return Moment(
            time.time(),
            status.learned,
            status.scored,
            status.total_lag("labeled"),
            status.total_lag("unlabeled"),
            window.position.late if (window := self._state.window) else None,
            report.accuracy,
            report.majority,
            report.previous,
        )


def _has(name: str | None, find: str) -> bool:
    return name is not None and find.casefold() in name.casefold()


def _confusion(report: QualityReport, find: str) -> dict[str, Any]:
    """The totals and the commonest mistakes; and for a few classes, the whole matrix."""
    counts = report.confusion
    right = sum(count for (label, answer), count in counts.items() if label == answer)
    unanswered = sum(count for (_, answer), count in counts.items() if answer is None)
    mistakes = Counter(
        {
            (label, answer): count
            for (label, answer), count in counts.items()
            if label != answer and (_has(label, find) or _has(answer, find))
        }
    )
    listed = mistakes.most_common(MISTAKES_SHOWN)
    labels, matrix = sorted({name for pair in counts for name in pair if name is not None}), None
    if len(labels) <= MATRIX_CLASSES:
        rows = [[counts.get((label, answer), 0) for answer in (*labels, None)] for label in labels]
        matrix = {"labels": labels, "rows": rows}
    return {
        "right": right,
        "wrong": report.records - right - unanswered,
        "unanswered": unanswered,
        "mistakes": [{"label": a, "answer": b, "count": count} for (a, b), count in listed],
        "unlisted": mistakes.total() - sum(count for _, count in listed),
        "matrix": matrix,
    }
