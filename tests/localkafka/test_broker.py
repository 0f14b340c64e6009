import os
import signal
import socket
import subprocess
import sys
import threading

import psutil
import pytest

from stream_nb.errors import BrokerError
from stream_nb.localkafka import LocalKafka, free_port
from tests.localkafka.topics import read, write
from tests.support.commands import COMMAND


def test_records_outlast_a_stop_and_a_new_port(tmp_path):
    directory = tmp_path / "数据 folder"
    with LocalKafka(directory) as first:
        write(first.bootstrap, "kept", [b"one", b"two"])
        java = psutil.Process(first.pid)
    assert not java.is_running()
    with LocalKafka(directory) as second:
        assert read(second.bootstrap, "kept", 2) == [b"one", b"two"]


def test_the_command_lets_kafka_shut_down_cleanly_on_a_signal(tmp_path):
    line = [*COMMAND, "broker", "--port", str(free_port()), "--dir", tmp_path]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as command:
        command.stdout.readline()
        command.terminate()
    assert command.returncode == 0
    assert (tmp_path / "kafka-data" / ".kafka_cleanshutdown").exists()


def test_a_broker_keeps_to_loopback_guards_its_directory_and_reports_its_death(tmp_path):
    with LocalKafka(tmp_path) as kafka:
        listening = [c for c in psutil.Process(kafka.pid).net_connections() if not c.raddr]
        assert {c.laddr.ip.removeprefix("::ffff:") for c in listening} == {"127.0.0.1"}
        with pytest.raises(BrokerError, match="in use by another local Kafka"):
            LocalKafka(tmp_path).start()
        os.kill(kafka.pid, signal.SIGKILL)
        with pytest.raises(BrokerError, match=f"died .*{kafka.log}"):
            kafka.watch(threading.Event())


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(BrokerError, match=f"{port}.*in use.*another port"):
            LocalKafka(tmp_path, port).start()


def test_a_file_is_refused_as_the_directory(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BrokerError, match="cannot keep Kafka's data in"):
        LocalKafka(tmp_path / "file").start()


def test_a_failed_start_names_the_log_that_says_why(tmp_path):
    kafka = LocalKafka(tmp_path, settings={"num.io.threads": "many"})
    with pytest.raises(BrokerError, match=str(kafka.log)):
        kafka.start()
    assert "num.io.threads" in kafka.log.read_text()
    assert kafka.pid is None


def test_java_dies_when_its_parent_gets_sigkill(tmp_path):
    script = (
        "import pathlib, sys, time; from stream_nb.localkafka import LocalKafka\n"
        "kafka = LocalKafka(pathlib.Path(sys.argv[1])).start()\n"
        "print(kafka.pid, flush=True); time.sleep(300)"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stdout=subprocess.PIPE) as run:
        try:
            java = psutil.Process(int(run.stdout.readline()))
            assert java.name() == "java"
            family = [java, *java.children()]
        finally:
            run.kill()
    _, left = psutil.wait_procs(family, timeout=5)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)
