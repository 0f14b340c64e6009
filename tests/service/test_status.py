from stream_nb.service.status import STUCK_AFTER, Status, log_status
from stream_nb.settings import Schema
from stream_nb.state import ModelState


def test_the_status_line_warns_of_a_loop_that_has_stopped_turning(caplog):
    turns = {"scoring": 0, "learning": STUCK_AFTER}
    log_status(Status(clock=lambda: STUCK_AFTER + 1, heartbeats=turns), ModelState(Schema()))
    (record,) = caplog.records
    assert record.levelname == "WARNING"
    assert record.message.endswith("lag unknown, model 0, classes 0, scoring stuck")
