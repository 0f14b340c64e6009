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
from stream_nb.state import ModelState

HISTORY = 300  # moments, a second apart
CLASSES_SHOWN = 50
CONFUSION_SHOWN = 12


class Page(NamedTuple):
    html: str
    policy: str  # a Content-Security-Policy that lets nothing run but this page's own code


def assemble_page() -> Page:
    """One document, so that a browser can show it before it has the token."""
    html, style, charts, panels, main = (
        resources.files("stream_nb.web").joinpath("page", name).read_text("utf-8")
        for name in ("index.html", "style.css", "charts.js", "panels.js", "main.js")
    )
    script = charts + panels + main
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
    accuracy: float | None
    majority: float | None
    previous: float | None


class Overview:
    def __init__(self, state: ModelState, status: Status) -> None:
        self._state, self._status = state, status
        self._history: deque[Moment] = deque(maxlen=HISTORY)

    def remember(self) -> None:
        self._history.append(self._moment(self._status.quality.report()))

    def describe(self) -> dict[str, Any]:
        status, model = self._status, self._state.model
        report, sizes = status.quality.report(), Counter(model.class_sizes())
        faults = status.faults()
        return {
            **self._moment(report)._asdict(),
            "caught_up": status.caught_up,
            "progress": status.progress,
            "keys": keys._asdict() if (keys := self._state.keys) else None,
            "window": self._state.options.window,
            **describe_window(window.position if (window := self._state.window) else None),
            "faults": [{"title": fault.kind.title, "message": fault.message} for fault in faults],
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
            "fields": [field._asdict() for field in model.schema.fields],
            "records": model.records,
            "class_count": len(sizes),
            "classes": [
                {"name": name, "size": size, "recall": report.recall.get(name)}
                for name, size in sizes.most_common(CLASSES_SHOWN)
            ],
            "confusion": _confusion(report),
            "rejections": [each._asdict() for each in reversed(list(status.rejections))],
            "history": [moment._asdict() for moment in list(self._history)],
        }

    def _moment(self, report: QualityReport) -> Moment:
        status = self._status
        return Moment(
            time.time(),
            status.learned,
            status.scored,
            status.total_lag("labeled"),
            status.total_lag("unlabeled"),
            report.accuracy,
            report.majority,
            report.previous,
        )


def _confusion(report: QualityReport) -> dict[str, Any]:
    """The commonest labels' rows. A last column gathers other classes and abstentions."""
    seen: Counter[str] = Counter()
    for (label, _), count in report.confusion.items():
        seen[label] += count
    labels = sorted(label for label, _ in seen.most_common(CONFUSION_SHOWN))
    rows = [[report.confusion.get((label, other), 0) for other in labels] for label in labels]
    for label, row in zip(labels, rows, strict=True):
        row.append(seen[label] - sum(row))
    return {"labels": labels, "rows": rows}
