"""Kafka in other shapes than the shared broker: replicated, older, secured, and its own producer.

Each broker is a context manager that takes a directory.
"""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from confluent_kafka import admin

from stream_nb.localkafka import HOST, LocalKafka, classpath, find_java, free_port
from stream_nb.localkafka.broker import new_cluster_id
from tests.support.certificates import issue
from tests.support.proxy import Proxy

HERE = Path(__file__).parent


def _listeners(ports):
    return ",".join(f"{name}://{HOST}:{port}" for name, port in ports.items())


class Cluster:
    """Three nodes with replication 3, of which two must be in sync.

    `nodes[i]` is the `LocalKafka` whose node id is i: `kill()` it and `start()` it again.
    With `proxied`, clients reach it only through `proxies[i]`; the nodes talk directly.
    """

    def __init__(self, directory, *, proxied=False, settings=None):
        ports = [{name: free_port() for name in ("CLIENT", "PEER", "CONTROLLER")} for _ in range(3)]
        self.proxies = [Proxy(own["CLIENT"]) for own in ports] if proxied else []
        advertised = [proxy.port for proxy in self.proxies] or [own["CLIENT"] for own in ports]
        self.bootstrap = ",".join(f"{HOST}:{port}" for port in advertised)
        shared = {
            "controller.quorum.voters": ",".join(
                f"{i}@{HOST}:{own['CONTROLLER']}" for i, own in enumerate(ports)
            ),
            "listener.security.protocol.map": ",".join(f"{name}:PLAINTEXT" for name in ports[0]),
            "inter.broker.listener.name": "PEER",
            "default.replication.factor": 3,
            "min.insync.replicas": 2,
            "offsets.topic.replication.factor": 3,
            "offsets.topic.num.partitions": 3,
            "transaction.state.log.replication.factor": 3,
            "transaction.state.log.min.isr": 2,
            "transaction.state.log.num.partitions": 3,
            **(settings or {}),
        }
        cluster_id = new_cluster_id()
        self.nodes = [
            LocalKafka(
                directory / f"node-{i}",
                own["CLIENT"],
                cluster_id=cluster_id,
                settings={
                    "node.id": i,
                    "listeners": _listeners(own),
                    "advertised.listeners": _listeners({**own, "CLIENT": advertised[i]}),
                    **shared,
                },
            )
            for i, own in enumerate(ports)
        ]

    def __enter__(self):
        with ExitStack() as stack:
            for proxy in self.proxies:
                stack.enter_context(proxy)
            for node in self.nodes:
                # A clean stop of the last node would wait for a quorum that has gone.
                stack.callback(node.kill)
            self.start()
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def start(self):
        """Start every node that is down; together, since none is ready without a quorum."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(LocalKafka.start, [node for node in self.nodes if node.pid is None]))


def kafka_3_9(directory):
    return LocalKafka(directory, jars=HERE / "kafka-3.9.jars")


class SecuredKafka(LocalKafka):
    """A broker with TLS, SASL and ACLs.

    `addresses` has one for each of SSL, MTLS, SASL_SSL and SASL_PLAINTEXT. Both users in
    `PASSWORDS` log in by PLAIN or SCRAM. "admin" may do anything, as may the `client`
    certificate and anonymous clients (on `bootstrap` and SSL); "limited" starts with no rights.
    """

    PASSWORDS = {"admin": "admin-s3cret", "limited": "limited-s3cret"}  # noqa: RUF012

    def __init__(self, directory):
        directory.mkdir(parents=True, exist_ok=True)
        self.authority = issue("test authority")
        self.client = issue("client", self.authority)
        self.ca_file = directory / "ca.pem"
        self.ca_file.write_text(self.authority.certificate_pem())
        names = ("PLAINTEXT", "CONTROLLER", "SSL", "MTLS", "SASL_SSL", "SASL_PLAINTEXT")
        ports = {name: free_port() for name in names}
        self.addresses = {name: f"{HOST}:{ports[name]}" for name in names[2:]}
        protocols = {name: name for name in names} | {"CONTROLLER": "PLAINTEXT", "MTLS": "SSL"}
        super().__init__(
            directory,
            ports["PLAINTEXT"],
            settings={
                "controller.quorum.voters": f"1@{HOST}:{ports['CONTROLLER']}",
                "listeners": _listeners(ports),
                "advertised.listeners": _listeners(ports),
                "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": "User:ANONYMOUS;User:admin;User:CN=client",
                **self._tls_settings(),
                **self._sasl_settings(),
            },
            format_options=tuple(
                f"--add-scram=SCRAM-SHA-{bits}=[name={user},password={password}]"
                for user, password in self.PASSWORDS.items()
                for bits in (256, 512)
            ),
        )

    def properties(self, user="admin"):
        """The text of a client's properties file for SASL_SSL."""
        return (
            f"bootstrap.servers={self.addresses['SASL_SSL']}\n"
            "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\n"
            f"sasl.username={user}\nsasl.password={self.PASSWORDS[user]}\n"
            f"ssl.ca.location={self.ca_file}\n"
        )

    def allow(self, user, operations, resource, prefix):
        """Grant, say, ["READ", "WRITE"] on each TOPIC, GROUP or TRANSACTIONAL_ID with a prefix."""
        client = admin.AdminClient({"bootstrap.servers": self.bootstrap})
        for operation in operations:
            rule = (resource, prefix, "PREFIXED", f"User:{user}", "*", operation, "ALLOW")
            (created,) = client.create_acls([admin.AclBinding(*rule)]).values()
            created.result(30)
            # The broker hears of a rule a moment after the controller has accepted it.
            deadline = time.monotonic() + 30
            while not client.describe_acls(admin.AclBindingFilter(*rule)).result(30):
                assert time.monotonic() < deadline, f"the broker never applied {rule}"
                time.sleep(0.05)

    def _tls_settings(self):
        broker = issue("broker", self.authority, HOST)
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": broker.key_pem(),
            "ssl.keystore.certificate.chain": broker.certificate_pem(),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca_file,
            "listener.name.mtls.ssl.client.auth": "required",
        }

    def _sasl_settings(self):
        users = " ".join(f'user_{user}="{secret}"' for user, secret in self.PASSWORDS.items())
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        modules = {
            "PLAIN": f"org.apache.kafka.common.security.plain.PlainLoginModule required {users};",
            "SCRAM-SHA-256": scram,
            "SCRAM-SHA-512": scram,
        }
        return {"sasl.enabled.mechanisms": ",".join(modules)} | {
            f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config": module
            for listener in ("sasl_ssl", "sasl_plaintext")
            for mechanism, module in modules.items()
        }


def produce_with_java(bootstrap, topic, lines, codec="none"):
    """Send each line (str or bytes, with no line break) through Kafka's console producer."""
    command = [
        *(find_java(), "-Dfile.encoding=UTF-8", "-cp", classpath(HERE / "kafka-tools.jars")),
        "org.apache.kafka.tools.ConsoleProducer",
        *("--bootstrap-server", bootstrap, "--topic", topic, "--compression-codec", codec),
    ]
    text = b"".join((line.encode() if isinstance(line, str) else line) + b"\n" for line in lines)
    done = subprocess.run(command, input=text, capture_output=True, timeout=120)
    output = (done.stdout + done.stderr).decode(errors="replace")
    # It logs a record that it could not send, and still exits 0.
    assert done.returncode == 0 and "ERROR" not in output, output
