"""What a running join knows about itself."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from stream_nb.errors import LostRecordsError
from stream_nb.jobs.join.settings import JoinNames
from stream_nb.service.health import Fault, FaultKind
from stream_nb.service.status import Status

log = logging.getLogger(__name__)


@dataclass
class JoinStatus(Status):
    # Of pairs, erasures, unmatched labels and expired inputs, once they are committed.
    totals: Counter[str] = field(default_factory=Counter)
    waiting: dict[str, int] = field(default_factory=dict)  # records in no pair yet, by stream
    standby: bool = False  # another join writes the pairs

    def check_rejections(self, stream: str, topic: str, accepted_before: bool) -> None:
        """Raise or clear the fault that all of a topic's records are rejected."""
        fault = None
        if reason := self.streaks[stream].commonest_reason(accepted_before):
            fault = Fault(
                FaultKind.ALL_REJECTED,
                f"nothing is being joined: every new record in {topic} is rejected ({reason}); "
                "check --id and how records are read",
            )
        self.set_fault(stream, fault)

    def log(self) -> None:
        figures: dict[str, int | None] = {
            "joined": self.totals["pairs"],
            "erased": self.totals["erasures"],
            "inputs waiting": self.waiting.get("unlabeled"),
            "labels waiting": self.waiting.get("labels"),
            "inputs expired": self.totals["expired"],
            "labels unmatched": self.totals["unmatched"],
            "rejected": sum(dict(self.rejected).values()),
            "lag": self.total_lag(*self.lag),
        }
        faults = [fault.summary for fault in self.faults()]
        shown = (f"{name} {'unknown' if n is None else f'{n:,}'}" for name, n in figures.items())
        line = ", ".join([*shown, *["standing by"] * self.standby, *faults])
        keyed = {name.replace(" ", "_"): figure for name, figure in figures.items()}
        log.log(logging.WARNING if faults else logging.INFO, "%s", line, extra={"figures": keyed})

    def conclude(self, names: JoinNames) -> None:
        """At the end of --until-idle, whose exit status of 0 says that all was dealt with."""
        if waiting := self.waiting.get("labels"):
            log.warning(
                f"{waiting:,} labels are unmatched so far, as no input has their id: they wait for "
                f"--label-wait, and then go to {names.rejected}"
            )
        for stream, fault in self.conditions.items():
            if not self.streaks[stream].accepted:
                raise LostRecordsError(fault.message)
        if loss := self.latest.get(FaultKind.RECORDS_LOST):
            raise LostRecordsError(loss[1].message)
