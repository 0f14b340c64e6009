from stream_nb.model.model import Model
from stream_nb.service.status import STUCK_AFTER, Status
from stream_nb.service.summary import log_status
from stream_nb.settings import Schema


def test_the_status_line_warns_of_a_loop_that_has_stopped_turning(caplog):
    turns = {"scoring": 0, "learning": STUCK_AFTER}
    log_status(Status(Model(Schema()), clock=lambda: STUCK_AFTER + 1, turns=turns))
    (record,) = caplog.records
    assert record.levelname == "WARNING"
    assert record.message.endswith("classes 0, scoring stuck")
