"""Two joins under load, which are killed, frozen and robbed of their state files."""

import os
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from random import Random
from unittest.mock import patch

from tests.chaos import faults
from tests.chaos.run import BROKERS, Report
from tests.chaos.topic_faults import KEPT
from tests.labels.helpers import JOIN, History, labels, served, trained
from tests.support.clusters import Cluster
from tests.support.commands import Site, eventually
from tests.support.shared import SHORT_LIVED_JAVA


class JoinReplica(faults.Replica):
    def __init__(self, site, number):
        self.state = site.folder / f"join-{number}.sqlite"
        super().__init__(site, number)

    def lose_state(self):
        with self._lock:
            self._process.kill()
            self._process.wait()
            self.state.unlink(missing_ok=True)  # and not its write-ahead log
            self._start()

    def finish(self):
        self._process.kill()
        self._process.wait()

    def _start(self):
        self._process = self._site.start("join", "--state", self.state)


def kill_both(_, stage):
    for replica in stage.replicas:
        replica.kill()


def lose_state_file(random, stage):
    random.choice(stage.replicas).lose_state()


def lose_both_state_files(_, stage):
    for replica in stage.replicas:
        replica.lose_state()


OF_JOINS = [kill_both, lose_both_state_files, faults.kill_replica, lose_state_file]
OF_ALL = [*OF_JOINS, faults.freeze_replica_past_its_session, faults.kill_broker]
OF_ALL += [faults.cut_connections, faults.black_hole_connections]


def run(folder, seed, fault_count, say=print):
    with (
        patch.dict(os.environ, {"JAVA_TOOL_OPTIONS": SHORT_LIVED_JAVA} | os.environ),
        Cluster(folder, proxied=True, settings=BROKERS) as cluster,
        Site(cluster.bootstrap, "chaos", folder) as site,
    ):
        return strike(site, seed, (OF_ALL * fault_count)[:fault_count], cluster, say)


def strike(site, seed, kinds, cluster=None, say=print):
    """Each fault comes at a random moment after pairs have been committed again."""
    random, history, stop = Random(seed), History(site, seed, ids=20_000), threading.Event()
    for role in "unlabeled", "labels":
        site.create(role, config=KEPT)
    site.create("labeled", config={"cleanup.policy": "compact"})
    joins = [JoinReplica(site, number) for number in range(2)]
    stage = faults.Stage(cluster, site, joins, load=None, drain=None)

    def load():
        while not stop.wait(0.1):
            history.add(500)

    def written():
        for each in joins:
            each.supervise()
        assert not loading.done(), loading.result()
        return len(site.consume("labeled"))

    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load)
        try:
            for fault in kinds:
                before = written()
                eventually(lambda: written() > before, 300)  # noqa: B023
                time.sleep(random.random())
                say(f"{before:>9,} written  {fault.__name__.replace('_', ' ')}")
                fault(random, stage)
        finally:
            stop.set()
    loading.result()
    while len(history.labels()) <= 100:  # quick faults leave the load little time
        history.add(500)
    for each in joins:
        each.finish()
    site(*JOIN, "--state", joins[0].state)
    return _report(site, history, Counter(each.__name__.replace("_", " ") for each in kinds))


def _report(site, history, struck):
    messages, times = site.consume("labeled"), defaultdict(list)
    for each in messages:
        times[each.key()] += [each.timestamp()[1]] * (each.value() is not None)
    findings = {
        "wrong or missing pairs": len(labels(site).items() ^ history.labels().items()),
        "ids that went back to an older input": sum(own != sorted(own) for own in times.values()),
        "rejected records": len(site.consume("rejected")),
    }
    figures = {"pairs and erasures written": len(messages), "pairs": len(history.labels())}
    digests = {"service": served(site), "clean count": trained(site, history.records())}
    return Report(struck, figures, findings, digests)
