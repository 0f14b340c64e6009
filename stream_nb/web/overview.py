"""What the status page shows, as plain values."""

import time
from collections import Counter, deque
from typing import Any, NamedTuple

from stream_nb.service.quality import Report
from stream_nb.service.status import Status
from stream_nb.web.metrics import snapshot_age

HISTORY = 300  # moments, a second apart
CLASSES_SHOWN = 50
CONFUSION_SHOWN = 12


class Moment(NamedTuple):
    time: float
    learned: int
    scored: int
    labeled_lag: int
    unlabeled_lag: int
    accuracy: float | None
    majority: float | None
    previous: float | None


class Overview:
    def __init__(self, status: Status) -> None:
        self._status = status
        self._history: deque[Moment] = deque(maxlen=HISTORY)

    def remember(self) -> None:
        self._history.append(self._moment(self._status.quality.report()))

    def describe(self) -> dict[str, Any]:
        status, model = self._status, self._status.model
        report, sizes = status.quality.report(), Counter(model.class_sizes())
        return {
            **self._moment(report)._asdict(),
            "caught_up": status.caught_up,
            "halted": status.halted,
            "stuck": status.stuck(),
            "outages": dict(status.outages),
            "drifting": report.drifting,
            "sampled": report.records,
            "abstained": sum(dict(status.abstained).values()),
            "rejected": sum(dict(status.rejected).values()),
            "snapshot_age": snapshot_age(status),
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

    def _moment(self, report: Report) -> Moment:
        status = self._status
        labeled, unlabeled = (
            sum(dict(status.lag.get(stream, {})).values()) for stream in ("labeled", "unlabeled")
        )
        return Moment(
            time.time(), status.learned, status.scored, int(labeled), int(unlabeled),
            report.accuracy, report.majority, report.previous,
        )  # fmt: skip


def _confusion(report: Report) -> dict[str, Any]:
    """The commonest labels' rows. A last column gathers other classes and abstentions."""
    seen: Counter[str] = Counter()
    for (label, _), count in report.confusion.items():
        seen[label] += count
    labels = sorted(label for label, _ in seen.most_common(CONFUSION_SHOWN))
    rows = [[report.confusion.get((label, other), 0) for other in labels] for label in labels]
    for label, row in zip(labels, rows, strict=True):
        row.append(seen[label] - sum(row))
    return {"labels": labels, "rows": rows}
