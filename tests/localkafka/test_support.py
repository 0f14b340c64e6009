"""Other tests trust these tools to do what they say."""

import os
import socket
import subprocess
import sys

import pytest
from confluent_kafka.admin import AdminClient
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatch

from tests.localkafka.topics import read, write
from tests.support.clusters import Cluster, kafka_3_9, produce_with_java
from tests.support.commands import stream_nb
from tests.support.proxy import Proxy


def test_a_cluster_is_reached_only_by_its_proxies_and_survives_a_dead_leader(tmp_path):
    with Cluster(tmp_path, proxied=True) as cluster:
        assert write(cluster.bootstrap, "t", [b"before"]) == 0
        metadata = AdminClient({"bootstrap.servers": cluster.bootstrap}).list_topics("t", 30)
        partition = metadata.topics["t"].partitions[0]
        assert sorted(partition.replicas) == [0, 1, 2]
        assert {b.port for b in metadata.brokers.values()} == {p.port for p in cluster.proxies}

        cluster.nodes[partition.leader].kill()
        assert write(cluster.bootstrap, "t", [b"during"]) == 0
        cluster.nodes[partition.leader].start()
        assert read(cluster.proxies[partition.leader].address, "t", 2) == [b"before", b"during"]


def test_the_java_producer_compresses_for_a_kafka_3_9(tmp_path):
    lines = [f"红烧肉 {i}\tfood" for i in range(100)]
    with kafka_3_9(tmp_path) as kafka:
        assert "Kafka version: 3.9" in kafka.log.read_text()
        produce_with_java(kafka.bootstrap, "t", lines, "zstd")
        assert read(kafka.bootstrap, "t", 100) == [line.encode() for line in lines]
    (segment,) = tmp_path.glob("*/t-0/*.log")
    batch = MemoryRecords(segment.read_bytes()).next_batch()
    assert batch.compression_type == DefaultRecordBatch.CODEC_ZSTD


def test_a_proxy_holds_cuts_and_restores():
    def connect():
        return socket.create_connection(("127.0.0.1", proxy.port), timeout=5)

    with socket.create_server(("127.0.0.1", 0)) as server, Proxy(server.getsockname()[1]) as proxy:
        with connect() as near, server.accept()[0] as far:
            proxy.black_hole()
            near.sendall(b"held")
            far.settimeout(0.3)
            with pytest.raises(TimeoutError):
                far.recv(4)
            proxy.restore()
            far.settimeout(5)
            assert far.recv(4) == b"held"
            proxy.cut()
            assert near.recv(1) == far.recv(1) == b""
        with connect() as near, server.accept()[0]:
            assert near.recv(1) == b""
        proxy.restore()
        with connect() as near, server.accept()[0] as far:
            far.sendall(b"back")
            assert near.recv(4) == b"back"


def test_a_forked_command_is_like_one_started_afresh(tmp_path, monkeypatch):
    def outcomes(folder, env):
        folder.mkdir()
        done = [
            stream_nb("train", "-", input="rice\tfood\n", cwd=folder, env=env),
            stream_nb("predict", input="rice\n", cwd=folder, env=env),
            stream_nb("train", "absent.csv", cwd=folder, env=env, status=1),
            stream_nb("trian", cwd=folder, env=env, status=2),
        ]
        assert (folder / "mine.msgpack").exists()
        return [(each.stdout, each.stderr) for each in done]

    stream_nb("--help", cwd=tmp_path)  # so that the server is older than the variable
    monkeypatch.setenv("STREAM_NB_NAME", "mine")
    assert outcomes(tmp_path / "forked", None) == outcomes(tmp_path / "afresh", dict(os.environ))


@pytest.mark.parametrize(("no_skip", "workers"), [("", 0), ("1", 0), ("1", 1)])
@pytest.mark.parametrize(
    "source",
    [
        "def test(data): pass",
        "from tests.support import need_program\ndef test(): need_program('no-such-program')",
        "import pytest\npytest.importorskip('no_such_module')",
    ],
)
def test_a_skip_fails_the_run_only_where_skips_are_forbidden(
    tmp_path, pytestconfig, source, no_skip, workers
):
    (tmp_path / "test_skips.py").write_text(source)
    (tmp_path / "test_options.py").write_text(
        "import os\ndef test(): assert 'STREAM_NB_NAME' not in os.environ"
    )
    settings = {"STREAM_NB_NO_SKIP": no_skip, "STREAM_NB_DATA": "", "STREAM_NB_NAME": "mine"}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tests.conftest", f"-n{workers}", tmp_path],
        cwd=tmp_path,
        env={**os.environ, **settings, "PYTHONPATH": str(pytestconfig.rootpath)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode != 0) == bool(no_skip), done.stdout
    assert ("allows no skip" if no_skip else "1 passed, 1 skipped") in done.stdout
