import re
import resource
import time

import psutil
import pytest
from confluent_kafka.admin import AdminClient
from kafka import KafkaAdminClient

from stream_nb.jobs import teach
from stream_nb.kafka.writer import Writer
from stream_nb.settings import Schema
from stream_nb.state import ModelState
from tests.faults.rig import (
    LESSONS,
    ask,
    assert_answered_once,
    await_answers,
    await_log,
    breakable_kafka,
    stop,
)
from tests.stream.helpers import LEARN, settings, words
from tests.support.clusters import Cluster
from tests.support.commands import Site, eventually
from tests.web.helpers import learn, teaching


def start_answering(site, *options):
    service = site.start("run", *options)
    ask(site, range(100))
    await_answers(site, 100)
    return service


def assert_still_exact(site, service):
    site.produce("labeled", LESSONS)
    ask(site, range(100, 200))
    await_answers(site, 200)
    stop(service)
    assert_answered_once(site, 200)
    site("run", "--only", "learn", "--until-idle")
    assert site.inspect()["classes"] == {"food": 2, "IT": 2}


def await_both(service, event):
    for loop in ("learning", "scoring"):
        await_log(service, f"{loop} {event}")


def test_the_service_rides_out_a_broker_restart(kafka, site):
    service = start_answering(site)
    kafka.kill()
    try:
        await_both(service, "is interrupted")
    finally:
        kafka.start()
    await_both(service, "has resumed")
    assert_still_exact(site, service)


@pytest.mark.parametrize("outage", ["cut", "black_hole"])
def test_the_service_waits_out_a_network_outage_without_spinning_or_leaking(kafka, site, outage):
    service = start_answering(site)
    process = psutil.Process(service.pid)
    threads, handles = process.num_threads(), process.num_fds()
    getattr(kafka.proxy, outage)()
    await_both(service, "is interrupted")
    before = sum(process.cpu_times()[:2])
    time.sleep(8)  # longer than one attempt to connect
    assert sum(process.cpu_times()[:2]) - before < 1
    kafka.proxy.restore()
    await_both(service, "has resumed")
    warnings = re.findall(".* is interrupted.*", re.sub(r"\d", "", service.log.read_text()))
    assert len(warnings) == len(set(warnings))
    eventually(lambda: process.num_threads() <= threads and process.num_fds() <= handles)
    assert_still_exact(site, service)


def test_sigterm_in_an_outage_still_checkpoints_and_exits(kafka, site):
    service = start_answering(site, "--checkpoint-every", 3600)
    kafka.proxy.black_hole()
    time.sleep(1.5)  # both loops are now waiting for an answer
    assert not list(site.folder.glob("*.msgpack"))
    stop(service)
    assert site.inspect()["records"] == len(LESSONS)


def test_topics_made_on_unsafe_defaults_serve_while_leaders_change(name, tmp_path):
    unsafe = {"default.replication.factor": 1, "min.insync.replicas": 1}
    unsafe |= {"unclean.leader.election.enable": "true"}
    with (
        Cluster(
            tmp_path, proxied=True, settings=unsafe | {"broker.session.timeout.ms": 5_000}
        ) as cluster,
        Site(cluster.bootstrap, name, tmp_path) as site,
    ):

        def leaders():
            topic = site.admin.list_topics(timeout=30).topics[site.topic("labeled")]
            return {partition.leader for partition in topic.partitions.values()}

        for role, replicas, warning in (("one", 1, "factor of 1"), ("three", 3, "allows unclean")):
            site.create(role, 1, replicas=replicas)
            options = "--model", role, "--labeled-topic", site.topic(role)
            assert warning in site(*LEARN, *options).stderr
        assert "warning" not in site("run", "--until-idle").stderr
        safe = {"min.insync.replicas": "2", "unclean.leader.election.enable": "false"}
        for role in ("labeled", "unlabeled", "predictions", "rejected"):
            assert settings(site, role).items() >= safe.items()
        site.produce("labeled", LESSONS)
        assert leaders() == {0, 1, 2}
        cluster.proxies[0].cut()
        service = site.start("run")
        await_log(service, "is interrupted")
        cluster.proxies[0].restore()
        ask(site, range(100))
        await_answers(site, 100)
        cluster.nodes[1].kill()
        # The old client would keep asking the dead broker.
        site.admin = AdminClient({"bootstrap.servers": cluster.proxies[0].address, "log_level": 0})
        eventually(lambda: leaders() == {0, 2})
        assert_still_exact(site, service)


def test_a_record_after_a_long_silence_is_answered(name, tmp_path):
    forgetful = {
        "transactional.id.expiration.ms": 2_000,
        "transaction.remove.expired.transaction.cleanup.interval.ms": 200,
        "producer.id.expiration.ms": 2_000,
        "producer.id.expiration.check.interval.ms": 200,
        "connections.max.idle.ms": 2_000,
    }
    with (
        breakable_kafka(tmp_path / "kafka", forgetful) as kafka,
        Site(kafka.proxy.address, name, tmp_path) as site,
    ):
        site.create("unlabeled")
        site.produce("labeled", [*LESSONS, b"bad before"], partition=0)
        service = start_answering(site)
        with KafkaAdminClient(bootstrap_servers=site.bootstrap) as admin:
            eventually(lambda: not any(admin.list_transactions().values()))
        time.sleep(3)  # for its connections and producer ids to go too
        site.produce("labeled", [b"bad after"], partition=0)
        eventually(lambda: b"bad after" in [each.value() for each in site.consume("rejected")])
        assert_still_exact(site, service)


def test_a_full_disk_leaves_the_last_snapshot_whole_and_ends_the_service_loudly(site):
    site("run", "--until-idle")
    snapshot = site.folder / f"{site.name}.msgpack"
    whole = snapshot.read_bytes()
    service = start_answering(site, "--checkpoint-every", 0.1)
    resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (len(whole) + 2_000,) * 2)
    # In one batch, so that no smaller snapshot can fit in between.
    words = [{"text": f"word{n}", "label": "IT"} for n in range(2_000)]
    site.produce("labeled", words, {"linger.ms": 1_000}, partition=0)
    assert service.wait(60) == 1
    assert "The last snapshot is whole" in service.log.read_text().splitlines()[-1]
    assert snapshot.read_bytes() == whole
    assert not list(site.folder.glob("*.tmp"))
    site("run", "--until-idle")
    assert site.inspect()["records"] == 2_002


def test_a_request_to_learn_is_never_half_written(kafka, site, monkeypatch):
    def cut_and_commit(writer):
        """The records are in the log by now."""
        monkeypatch.undo()
        kafka.proxy.cut()
        writer.commit()

    with teaching(site, ModelState(Schema())) as url:
        kafka.proxy.cut()
        code, answer = learn(url, words(40))
        assert (code, answer["reason"]) == (503, "kafka")
        assert answer["error"].startswith("nothing was sent: cannot reach Kafka")
        kafka.proxy.restore()
        monkeypatch.setattr(teach, "_REQUEST_TIMEOUT", 5)
        monkeypatch.setattr(Writer, "commit", cut_and_commit)
        code, answer = learn(url, words(40))
        assert (code, answer["reason"]) == (504, "outcome_unknown")
        kafka.proxy.restore()
        assert learn(url, words(3))[0] == 200
    assert len(site.consume("labeled")) == len(LESSONS) + 3
