"""Work with an object store, on a thread of its own, so that a slow store holds nothing up."""

import logging
import threading
from collections.abc import Callable

from stream_nb.service.health import Fault, FaultKind
from stream_nb.service.status import Status
from stream_nb.state.object_errors import StoreOutageError

log = logging.getLogger(__name__)


class StoreTask:
    """One run at a time. An outage is a fault until a later run succeeds."""

    def __init__(self, work: Callable[[], None], status: Status) -> None:
        self._work, self._status = work, status
        self._thread: threading.Thread | None = None
        self._failure: Exception | None = None

    def is_idle(self) -> bool:
        """Raises what ended the last run, if that was no outage."""
        idle = not (self._thread and self._thread.is_alive())
        if self._failure:
            raise self._failure
        return idle

    def start(self) -> None:
        self._thread = threading.Thread(target=self._run, name="store", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _run(self) -> None:
        try:
            self._work()
        except StoreOutageError as error:
            message = f"going on with the model in memory: {error}"
            self._status.set_fault("store", Fault(FaultKind.STORE_OUTAGE, message))
        except Exception as error:
            self._failure = error
        else:
            if "store" in self._status.conditions:
                log.info("the snapshot's store is back")
                self._status.set_fault("store", None)
