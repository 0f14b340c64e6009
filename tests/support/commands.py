"""The real command in a folder of its own, and librdkafka as an independent client beside it."""

import functools
import json
import subprocess
import sys
import time
import uuid
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

COMMAND = [sys.executable, "-m", "stream_nb"]
FORKSERVER = Path(__file__).with_name("forkserver.py")
WITH_BROKER = {"send", "run", "tail", "replay", "join", "retract"}


@functools.cache
def _fork_server():
    """The server and its address. It ends with this process, which closes its standard input."""
    # Python chooses how to buffer its streams as it starts, so these are pipes, as a command's are.
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    server = subprocess.Popen([sys.executable, "-P", FORKSERVER, "serve"], text=True, **pipes)
    address = server.stdout.readline().strip()
    assert address, server.stderr.read()
    return server, address


def forked_command():
    """A quicker stand-in for COMMAND."""
    _, address = _fork_server()
    return [sys.executable, "-I", "-S", FORKSERVER, "run", address]


def stream_nb(*arguments, cwd, input=None, status=0, env=None):
    # Python and numba read some variables only as they start.
    command = COMMAND if env else forked_command()
    done = subprocess.run(
        [*command, *map(str, arguments)],
        cwd=cwd, input=input or "", env=env, capture_output=True, text=True, timeout=200,
    )  # fmt: skip
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return result


class Site:
    """One deployment: a broker, a name on it and a folder. Use it in a `with` block."""

    def __init__(self, bootstrap, name, folder):
        self.bootstrap, self.name, self.folder = bootstrap, name, folder
        self.admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 0})
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()

    def __call__(self, command, *arguments, **options):
        return stream_nb(*self._line(command, arguments), cwd=self.folder, **options)

    def start(self, command, *arguments):
        """A process in the background; its `log` is the file that holds its stderr."""
        log = self.folder / f"{command}-{len(self._started)}.log"
        with log.open("w") as stderr:
            line = [*COMMAND, *self._line(command, arguments)]
            process = subprocess.Popen(line, cwd=self.folder, stderr=stderr)
        process.log = log
        self._started.append(process)
        return process

    def inspect(self, *arguments):
        return json.loads(self("inspect", "--json", *arguments).stdout)

    def topic(self, role):
        return f"{self.name}.{role}"

    def create(self, role, partitions=4, config=None, replicas=-1):
        new = NewTopic(self.topic(role), partitions, replicas, config=config or {})
        self.admin.create_topics([new])[new.topic].result()
        eventually(lambda: len(self.partitions(role)) == partitions)

    def partitions(self, role):
        found = self.admin.list_topics(timeout=30).topics.get(self.topic(role))
        return sorted(found.partitions) if found else []

    def produce(self, role, values, config=None, **each):
        """Send dicts as JSON, and bytes or None as they are."""
        if not self.partitions(role):
            self.create(role)
        failures = []
        producer = Producer(
            {"bootstrap.servers": self.bootstrap, "enable.idempotence": True, "log_level": 0}
            | {"on_delivery": lambda error, _: error and failures.append(error)}
            | {"queue.buffering.max.messages": 0}
            | (config or {})
        )
        for value in values:
            encoded = json.dumps(value).encode() if isinstance(value, dict) else value
            producer.produce(self.topic(role), encoded, **each)
        assert (producer.flush(60), failures) == (0, [])

    def consume(self, role):
        """Every committed message that the topic holds now, with checksums verified."""
        unread = set(self.partitions(role))
        consumer = Consumer(
            {"bootstrap.servers": self.bootstrap, "group.id": uuid.uuid4().hex, "log_level": 0}
            | {"enable.partition.eof": True, "check.crcs": True, "enable.auto.commit": False}
            | {"fetch.wait.max.ms": 20}
        )
        consumer.assign([TopicPartition(self.topic(role), p, OFFSET_BEGINNING) for p in unread])
        messages = []
        while unread:
            message = consumer.poll(30)
            assert message is not None, "the topic's end was not reached"
            if not message.error():
                messages.append(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unread.discard(message.partition())
        consumer.close()
        return messages

    def predictions(self):
        return [json.loads(message.value()) for message in self.consume("predictions")]

    def _line(self, command, arguments):
        if command == "peek":
            return [command, "--bootstrap", self.bootstrap, *map(str, arguments)]
        broker = ["--bootstrap", self.bootstrap] * (command in WITH_BROKER)
        return [command, "--name", self.name, *broker, *map(str, arguments)]
