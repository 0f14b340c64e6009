"""One run: load, two overlapping series of faults, and the verdict."""

import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random
from unittest.mock import patch

from tests.chaos import faults
from tests.chaos.audit import Audit
from tests.chaos.load import PARTITIONS, Load
from tests.chaos.topic_faults import KEPT
from tests.support.clusters import Cluster
from tests.support.commands import Site, eventually
from tests.support.shared import SHORT_LIVED_JAVA

_SECONDS_A_FAULT = 6  # with room to spare; it sets the rate that spreads the records over the run
_PATIENCE = 300
BROKERS = {"broker.session.timeout.ms": 4_000, "broker.heartbeat.interval.ms": 500}


@dataclass(frozen=True)
class Report:
    faults: Counter
    figures: dict
    findings: dict  # counts that must be zero
    digests: dict  # of each replica, and of a clean count

    @property
    def passed(self):
        return not any(self.findings.values()) and len(set(self.digests.values())) == 1


def run(folder, seed, fault_count, records, say=print, keyed=False):
    with (
        # Brokers that are killed so often never earn back the time of a full compile.
        patch.dict(os.environ, {"JAVA_TOOL_OPTIONS": SHORT_LIVED_JAVA} | os.environ),
        Cluster(folder, proxied=True, settings=BROKERS) as cluster,
        Site(cluster.bootstrap, "chaos", folder) as site,
    ):
        for role in ("labeled", "unlabeled", "predictions", "rejected"):
            site.create(role, PARTITIONS, KEPT)
        return _Run(cluster, site, seed, say, keyed).go(fault_count, records)


class _Run:
    def __init__(self, cluster, site, seed, say, keyed):
        self._site, self._seed, self._say = site, seed, say
        self._load, self._audit = Load(site, seed, keyed), Audit(site)
        self._replicas = [faults.Replica(site, number, keyed) for number in range(2)]
        self._stage = faults.Stage(cluster, site, self._replicas, self._load, self._drain)
        self._began, self._stop = time.monotonic(), threading.Event()
        self._struck, self._recoveries, self._jobs = [], [], []

    def go(self, fault_count, records):
        load, audit = self._load, self._audit

        def enough():
            return len(self._struck) >= fault_count and 2 * load.pairs >= records

        with ThreadPoolExecutor(4) as pool:
            try:
                series = [
                    pool.submit(self._strike, *each, enough)
                    for each in (
                        (faults.OF_REPLICAS, all, 1),
                        (faults.OF_CLUSTER, any, 6),
                    )
                ]
                self._jobs = [*series, pool.submit(audit.follow, self._stop)]

                def over():
                    self._check()
                    return all(job.done() for job in series)

                load.run(records / (fault_count * _SECONDS_A_FAULT), over)
                self._drain()
                ends = [replica.finish() for replica in self._replicas]
            finally:
                self._stop.set()
        self._jobs[-1].result()
        return self._report(ends)

    def _strike(self, kinds, whose, longest_rest, enough):
        """Strike only once `all` or `any` replicas have committed since the last fault ended."""
        random, kinds = Random(f"{self._seed} {kinds[0].__name__}"), list(kinds)
        self._await_work(all)
        while True:
            for fault in kinds:
                time.sleep(random.uniform(0, longest_rest))
                if enough() or self._stop.is_set():
                    return
                self._struck.append(name := fault.__name__.replace("_", " "))
                self._log(f"fault {len(self._struck)}: {name}")
                fault(random, self._stage)
                self._recoveries.append(self._await_work(whose))
            random.shuffle(kinds)

    def _await_work(self, whose):
        began, before = time.monotonic(), list(self._audit.answers)
        working = self._await(
            lambda: whose(map(int.__gt__, self._audit.answers, before, strict=True))
        )
        assert working, f"a replica committed nothing for {_PATIENCE} s"
        return time.monotonic() - began

    def _drain(self):
        self._await(lambda: self._audit.settled >= self._load.pairs)  # if not, the findings say so

    def _await(self, condition):
        try:
            return eventually(lambda: self._stop.is_set() or condition(), _PATIENCE)
        except AssertionError:
            return False

    def _check(self):
        for replica in self._replicas:
            replica.supervise()
        for job in self._jobs:
            if job.done():
                job.result()

    def _log(self, event):
        self._say(
            f"{time.monotonic() - self._began:5.0f} s  sent {self._load.pairs:>9,}  "
            f"answered {self._audit.settled:>9,}  {event}"
        )

    def _report(self, ends):
        load, audit, site = self._load, self._audit, self._site
        site("train", load.clean_file, "--model", "clean.msgpack")
        digests = {f"replica {number}": end["digest"] for number, end in enumerate(ends)}
        digests["clean count"] = site.inspect("--model", "clean.msgpack")["digest"]
        logs = "".join(log.read_text() for log in site.folder.glob("run-*.log"))
        figures = {
            "records": 2 * load.pairs,
            "bad records": 2 * len(load.bad),
            "updates": ends[0]["updates"] or 0,
            "erasures": ends[0]["erasures"] or 0,
            "predictions by replica 0": audit.answers[0],
            "predictions by replica 1": audit.answers[1],
            "predictions in aborted transactions": audit.aborted(),
            "checkpoints cut short": sum(each.torn_checkpoints for each in self._replicas),
            "truncations noticed": logs.count("answering resumes at"),
            "longest wait for work, s": round(max(self._recoveries)),
            "seconds": round(time.monotonic() - self._began),
        }
        return Report(Counter(self._struck), figures, audit.findings(load), digests)
