"""A real Kafka Connect worker with Debezium's PostgreSQL connector, from pinned jars."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from stream_nb.localkafka.broker import free_port
from stream_nb.localkafka.java import ChildProcess, classpath, find_java
from tests.support.commands import eventually

JARS = Path(__file__).with_name("connect.jars")
_FAILED = re.compile("Stopping due to error|unrecoverable exception")
_JSON = "org.apache.kafka.connect.json.JsonConverter"


class Connect:
    """Each connector is a dict of its properties; it gets the database's address and login."""

    def __init__(self, site, database, *connectors):
        self._site, self._process, url = site, None, urlsplit(database)
        self._log = site.folder / "connect.log"
        worker = {
            "bootstrap.servers": site.bootstrap,
            "key.converter": _JSON,
            "value.converter": _JSON,
            "offset.storage.file.filename": site.folder / "connect.offsets",
            "offset.flush.interval.ms": 3_600_000,  # so that a crash always repeats events
            "plugin.discovery": "service_load",
            "listeners": f"http://127.0.0.1:{free_port()}",
            "rest.advertised.host.name": "127.0.0.1",
        }
        login = {"hostname": url.hostname, "port": url.port}
        login |= {"user": url.username, "password": url.password}
        login = {f"database.{name}": value for name, value in login.items()}
        self._files = []
        for number, properties in enumerate([worker, *(each | login for each in connectors)]):
            self._files.append(path := site.folder / f"connect-{number}.properties")
            path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        command = [find_java(), "-Xmx512m", "-cp", classpath(JARS), main, *self._files]
        self._process = ChildProcess(command, self._log)

    def stop(self):
        """It saves its offsets first."""
        self._process.stop(120)

    def kill(self):
        self._process.stop(0)

    def wait_for(self, table, text, times=1):
        """Until the table's topic has so many records with this text. Returns all its records."""

        def found():
            log = self._log.read_text()
            assert self._process.wait(0) is None and not _FAILED.search(log), log
            role = f"public.{table}"
            records = self._site.consume(role) if self._site.partitions(role) else []
            return (
                sum(text.encode() in (each.value() or b"") for each in records) >= times and records
            )

        return eventually(found, 200)
