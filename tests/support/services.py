"""The service in the test's own process, with short intervals, seen through its HTTP routes."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from stream_nb import web
from stream_nb.kafka.cluster import Cluster
from stream_nb.service import learning, loop, scoring
from stream_nb.service.loop import ServiceSettings
from stream_nb.service.service import Service
from stream_nb.settings import TopicNames
from stream_nb.state import SnapshotStore
from tests.support.commands import eventually
from tests.web.helpers import ask


class Served:
    def __init__(self, service, url, running):
        self.service, self.status, self.url, self._running = service, service.status, url, running

    def readiness(self):
        """The text of /readyz, which is "ok" exactly when its status is 200."""
        code, text = ask(f"{self.url}/readyz")
        assert (code == 200) == (text == "ok\n")
        return text.strip()

    def page(self):
        return json.loads(ask(f"{self.url}/status")[1])

    def faults(self):
        """The page's messages, by their titles."""
        return {each["title"]: each["message"] for each in self.page()["faults"]}

    def metric(self, series):
        """None if it has no sample."""
        text = ask(f"{self.url}/metrics")[1]
        found = re.search(rf"^stream_nb_{re.escape(series)} (\S+)$", text, re.MULTILINE)
        return found and float(found[1])

    def until(self, condition, seconds=90):
        """Wait for a condition. If the service ends first, raise what ended it."""

        def holds():
            if self._running.done():
                self._running.result()
            return condition()

        return eventually(holds, seconds)


@contextmanager
def serving(site, model=None, **options):
    store = SnapshotStore(model or site.folder / f"{site.name}.msgpack")
    settings = ServiceSettings(Cluster(site.bootstrap), TopicNames.of(site.name), store, **options)
    with ExitStack() as stack:
        stack.enter_context(patch.object(loop, "_LONGEST_BACKOFF", 0.5))
        for module in (learning, scoring):
            stack.enter_context(patch.object(module, "CHECK_EVERY", 0.3))
        service = stack.enter_context(Service(settings))
        server = web.serve(service.state, service.status, settings.prediction, "0", None)
        url = stack.enter_context(server)
        running = stack.enter_context(ThreadPoolExecutor(1)).submit(service.run)
        try:
            yield Served(service, url, running)
        finally:
            service.stop.set()
        running.result()
