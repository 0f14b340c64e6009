"""The status as one line of the log."""

import logging

from stream_nb.service.status import Status

log = logging.getLogger(__name__)


def log_status(status: Status) -> None:
    quality = status.quality.report()
    figures: dict[str, object] = {
        "learned": status.learned,
        "scored": status.scored,
        "rejected": sum(dict(status.rejected).values()),
        "lag": sum(sum(lags.values()) for lags in list(status.lag.values())),
        "model": status.model.records,
        "classes": len(status.model.class_sizes()),
    }
    if quality.accuracy is not None:
        figures["accuracy"] = round(quality.accuracy, 3)
    states = ["halted"] * bool(status.halted)
    states += [f"{loop} interrupted" for loop in dict(status.outages)]
    states += [f"{loop} stuck" for loop in status.stuck()]
    states += ["accuracy has fallen"] * quality.drifting
    line = ", ".join([*(f"{name} {value:,}" for name, value in figures.items()), *states])
    log.log(logging.WARNING if states else logging.INFO, line, extra={"figures": figures})
