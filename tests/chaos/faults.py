"""The faults. Each one strikes, lasts a while, and is mended before it returns."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from stream_nb.kafka.reader import SESSION_MS
from tests.chaos import topic_faults
from tests.chaos.load import Load
from tests.support.clusters import Cluster
from tests.support.commands import Site


class Replica:
    """A `run` process that comes back under the same name, as a supervisor would see to."""

    def __init__(self, site, number, keyed=False):
        self._site, self._name = site, f"replica-{number}"
        self.snapshot = site.folder / f"{self._name}.msgpack"
        self._options = ["--instance", self._name, "--model", self.snapshot]
        self._options += ["--top", 1] * number  # lets the audit tell whose a prediction is
        self._options += ["--keyed"] * keyed
        self.torn_checkpoints = 0
        self._lock = threading.Lock()
        self._start()

    def supervise(self):
        """The one reason for which it may end by itself is that no broker answered its start."""
        with self._lock:
            if self._process.poll() is not None:
                log = self._process.log.read_text()
                assert "started" not in log and "error: cannot reach Kafka" in log, log
                self._start()

    def kill(self):
        self.supervise()
        with self._lock:
            self._process.kill()
            self._process.wait()
            self._start()

    def kill_in_checkpoint(self):
        began, deadline = time.time(), time.monotonic() + 3
        while not self._drafted_since(began) and time.monotonic() < deadline:
            time.sleep(0.001)
        self.kill()
        self.torn_checkpoints += self._drafted_since(began)

    def freeze(self, seconds):
        self._process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self._process.send_signal(signal.SIGCONT)

    def finish(self):
        """Stop it, let it learn what is left, and say what its snapshot holds."""
        self._process.terminate()
        assert self._process.wait(60) == 0, self._process.log.read_text()
        self._site("run", *self._options, "--only", "learn", "--until-idle")
        return self._site.inspect("--model", self.snapshot)

    def _start(self):
        self._process = self._site.start("run", *self._options, "--checkpoint-every", 0.5)

    def _drafted_since(self, moment):
        with suppress(FileNotFoundError):
            return self.snapshot.with_suffix(".msgpack.tmp").stat().st_mtime > moment
        return False


@dataclass
class Stage:
    """All that a fault may touch."""

    cluster: Cluster
    site: Site
    replicas: list[Replica]
    load: Load
    drain: Callable[[], object]  # waits until all that has been sent is answered or rejected
    no_restarts: threading.Lock = field(default_factory=threading.Lock)


def kill_replica(random, stage):
    with stage.no_restarts:
        random.choice(stage.replicas).kill()


def kill_replica_in_checkpoint(random, stage):
    with stage.no_restarts:
        random.choice(stage.replicas).kill_in_checkpoint()


def freeze_replica_past_its_session(random, stage):
    random.choice(stage.replicas).freeze(SESSION_MS / 1000 + random.uniform(1, 3))


def kill_broker(random, stage):
    random.choice(stage.cluster.nodes).kill()
    time.sleep(random.uniform(0, 2))
    stage.cluster.start()


def cut_connections(random, stage):
    _break(random, stage, "cut", random.uniform(0.05, 1.5))


def black_hole_connections(random, stage):
    # Now and then for longer than a transaction, a session and a request may last.
    _break(random, stage, "black_hole", random.choice([0.5, 1, 1, 2, 5, 10]))


def _break(random, stage, how, seconds):
    proxies = random.sample(stage.cluster.proxies, random.choice([1, 1, 2, 3]))
    for proxy in proxies:
        getattr(proxy, how)()
    time.sleep(seconds)
    for proxy in proxies:
        proxy.restore()


# Each list is gone through again and again, shuffled after its first round.
OF_REPLICAS = [
    kill_replica_in_checkpoint,
    freeze_replica_past_its_session,
    kill_replica,
    kill_replica,
    kill_replica_in_checkpoint,
    kill_replica,
]
OF_CLUSTER = [
    cut_connections,
    black_hole_connections,
    kill_broker,
    topic_faults.add_partitions,
    topic_faults.truncate_by_unclean_election,
    topic_faults.impose_quota,
    topic_faults.make_unlabeled_topic_again,
    cut_connections,
    black_hole_connections,
    cut_connections,
    cut_connections,
]
