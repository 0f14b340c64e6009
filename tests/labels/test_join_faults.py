"""What can happen to a running join and to its topics, and what it then says of itself."""

import re
import signal
import urllib.error
import urllib.request

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from tests.chaos import join as chaos
from tests.labels.helpers import JOIN, History, labels
from tests.stream.helpers import configure, delete, grow, logged, truncate
from tests.support.commands import eventually
from tests.support.pages import ROOT


class Served:
    """A join with --http."""

    def __init__(self, site, *options):
        self.process = site.start("join", "--http", 0, *options)
        logged(self.process, "serving")
        self._url = re.search(r"serving (\S+)", self.process.log.read_text())[1]

    def get(self, path):
        try:
            with urllib.request.urlopen(self._url + path, timeout=30) as answer:
                return answer.read().decode().strip()
        except urllib.error.HTTPError as error:
            with error:
                return f"{error.code} {error.read().decode().strip()}"

    def metric(self, name):
        found = re.search(rf"^stream_nb_{re.escape(name)} (\S+)", self.get("/metrics"), re.M)
        return found and float(found[1])


def await_pairs(site, history):
    eventually(lambda: site.partitions("labeled") and labels(site) == history.labels())


def test_health_and_metrics_follow_what_happens_to_the_topics(site):
    history, join = History(site, 1, ids=200), Served(site)
    eventually(lambda: join.get("/readyz") == "ok")
    history.add(300)
    await_pairs(site, history)
    written = [each.value() is None for each in site.consume("labeled")]
    eventually(lambda: join.metric("join_pairs_total") == written.count(False))
    assert join.metric("join_erasures_total") == written.count(True) > 0
    eventually(lambda: join.metric('join_waiting_records{stream="labels"}'))
    alerted = re.findall(r"stream_nb_join_\w+", (ROOT / "deploy/alerts.yaml").read_text())
    assert set(alerted) <= set(re.findall(r"# TYPE (\w+)", join.get("/metrics")))

    for role in "unlabeled", "labels", "labeled":
        grow(site, role, 6)
    history.add(300, partitions=6)
    await_pairs(site, history)  # which also finds that no key has moved
    eventually(lambda: join.metric('lag_records{partition="5",stream="labels"}') == 0)

    delete(site, "labeled")
    eventually(lambda: join.get("/readyz") == "503 no topic")
    assert join.get("/healthz") == "ok" and join.metric('lag_unknown{stream="labels"}') == 1
    site.create("labeled", 3, {"cleanup.policy": "compact"})
    await_pairs(site, history)
    assert join.metric('fault{kind="topic_recreated"}') == 1

    delete(site, "labels")
    site.create("labels")
    history.add(300)
    await_pairs(site, history)
    logged(join.process, "it is read from its start")
    eventually(lambda: join.get("/readyz") == "ok")

    site.produce("unlabeled", [{"text": "no id"}] * 100)
    eventually(lambda: join.get("/readyz") == "503 all rejected")
    assert join.metric('records_rejected_total{reason="no_id",stream="unlabeled"}') == 100

    configure(site, "labeled", "cleanup.policy", "delete")
    assert join.process.wait(60) == 1 and "is not compacted" in join.process.log.read_text()


def test_records_that_expire_unread_are_a_loss_and_offsets_past_the_end_go_back(site):
    history = History(site, 1, ids=50)
    history.add(100, partitions=1)
    site(*JOIN)
    site.produce("labels", [{"id": "lost", "label": "food"}] * 3, partition=0)
    truncate(site, end := len(site.consume("labels")), role="labels")
    last = site(*JOIN, status=1).stderr.splitlines()[-1]
    assert f"offsets {end - 3} to {end - 1} of {site.topic('labels')} partition 0 expired" in last
    site(*JOIN)

    beyond = [TopicPartition(site.topic("labels"), 0, 10_000)]
    request = ConsumerGroupTopicPartitions(f"{site.name}-join", beyond)
    (done,) = site.admin.alter_consumer_group_offsets([request]).values()
    done.result(30)
    history.add(100, partitions=1)
    assert "was truncated below offset 10000" in site(*JOIN).stderr
    assert labels(site) == history.labels()


@pytest.mark.timeout(400)
def test_of_two_at_once_one_stands_by_and_takes_over_with_nothing_written_twice(site):
    history, first = History(site, 1, ids=400), Served(site, "--state", "first")
    history.add(400)
    await_pairs(site, history)
    second = Served(site, "--state", "second")
    eventually(lambda: first.metric("join_standby") == 1)
    history.add(400)
    await_pairs(site, history)
    written = len(site.consume("labeled"))

    second.process.send_signal(signal.SIGSTOP)
    eventually(lambda: first.metric("join_standby") == 0)
    assert len(site.consume("labeled")) == written
    history.add(400)
    second.process.send_signal(signal.SIGCONT)
    logged(second.process, "standing by")
    await_pairs(site, history)
    for each in first, second:
        each.process.terminate()
        assert each.process.wait(60) == 0


@pytest.mark.timeout(400)
def test_kills_and_lost_state_files_under_load_change_no_pair(site):
    report = chaos.strike(site, 1, chaos.OF_JOINS[:2])
    assert report.passed and report.figures["pairs"] > 100, report
