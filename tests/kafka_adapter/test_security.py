import logging
import shlex
import ssl
import subprocess
import sys
import traceback
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError, TopicAuthorizationFailedError

from stream_nb.errors import StreamNBError, UsageError
from stream_nb.kafka.security import read_client_config
from tests.support import need_program
from tests.support.certificates import issue
from tests.support.clusters import SecuredKafka

# Every password in these tests holds this word.
SECRET = "s3cret"
PLAIN = "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required"
SCRAM = "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required"
SASL = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n"
TLS = "security.protocol=SSL\n"
CA = "ssl.ca.location=ca.pem\n"
LOGIN = "sasl.username=admin\nsasl.password=admin-s3cret\n"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with SecuredKafka(tmp_path_factory.mktemp("secured")) as kafka:
        files = {
            "client.pem": kafka.client.certificate_pem(),
            "client.key": kafka.client.key_pem(),
            "locked.key": kafka.client.key_pem(SECRET),
            "both.pem": kafka.client.key_pem(SECRET) + kafka.client.certificate_pem(),
            "stranger.pem": issue("stranger").certificate_pem(),
        }
        for file, text in files.items():
            (kafka.directory / file).write_text(text)
        (kafka.directory / "client.p12").write_bytes(kafka.client.pkcs12(SECRET))
        yield kafka


@pytest.fixture
def load(broker, tmp_path, monkeypatch):
    """Reads a file's text as settings, in the folder that holds the certificates."""
    monkeypatch.chdir(broker.directory)

    def load(text, listener=None):
        if listener:
            text = f"bootstrap.servers={broker.addresses[listener]}\n{text}"
        (tmp_path / "client.properties").write_text(text, encoding="utf-8")
        return read_client_config(tmp_path / "client.properties")

    return load


def assert_all_clients_work(config, topic):
    with closing(KafkaAdminClient(**config)) as admin:
        admin.create_topics({topic: {"num_partitions": 1, "replication_factor": 1}})
    with closing(KafkaProducer(**config)) as producer:
        producer.send(topic, b"through").get(30)
    with closing(KafkaConsumer(**config, consumer_timeout_ms=30_000)) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        consumer.seek_to_beginning()
        assert next(consumer).value == b"through"


def assert_no_connection(config):
    with pytest.raises(KafkaError):
        KafkaAdminClient(**config, bootstrap_timeout_ms=2000).close()


WORKING = {
    "kcat TLS": ("SSL", "security.protocol=ssl\n" + CA),
    "kcat mutual TLS": (
        "MTLS",
        TLS + CA + "ssl.certificate.location=client.pem\nssl.key.location=client.key",
    ),
    "kcat encrypted key": (
        "MTLS",
        f"{TLS}{CA}ssl.certificate.location=client.pem\nssl.key.location=locked.key\n"
        "ssl.key.password=s3cret",
    ),
    "Java PEM files": (
        "MTLS",
        f"{TLS}ssl.truststore.type=PEM\nssl.truststore.location=ca.pem\nssl.protocol=TLSv1.2\n"
        "ssl.keystore.type=PEM\nssl.keystore.location=both.pem\nssl.key.password=s3cret",
    ),
    "PKCS12 key store": (
        "MTLS",
        f"{TLS}{CA}ssl.keystore.location=client.p12\nssl.keystore.password=s3cret",
    ),
    **{
        f"{protocol} {mechanism}": (
            protocol,
            f"security.protocol={protocol}\nsasl.mechanism={mechanism}\n{module} \\\n"
            f"  username=\"admin\" \\\n  password='admin-s3cret';\n{trust}",
        )
        for protocol, trust in {"SASL_SSL": CA, "SASL_PLAINTEXT": ""}.items()
        for mechanism, module in {
            "PLAIN": PLAIN,
            "SCRAM-SHA-256": SCRAM,
            "SCRAM-SHA-512": SCRAM,
        }.items()
    },
}


@pytest.mark.parametrize("style", WORKING)
def test_every_client_connects_and_logs_no_secret(load, name, caplog, style):
    listener, text = WORKING[style]
    with caplog.at_level(logging.DEBUG):
        assert_all_clients_work(load(text, listener), name)
    assert "Starting KafkaAdminClient with configuration" in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    ("keys", "line_break"),
    [
        ("truststore.certificates keystore.certificate.chain keystore.key", " \\\n  "),
        ("truststore.certificates keystore.certificate.chain keystore.key", "\\n"),
        ("ca.pem certificate.pem key.pem", "\\n"),
    ],
)
def test_pem_text_works_inline(broker, load, name, keys, line_break):
    client = broker.client
    pems = [broker.authority.certificate_pem(), client.certificate_pem(), client.key_pem()]
    lines = [
        f"ssl.{key}={line_break.join(pem.splitlines())}"
        for key, pem in zip(keys.split(), pems, strict=True)
    ]
    assert_all_clients_work(load(TLS + "\n".join(lines), "MTLS"), name)


def test_the_command_offered_for_a_jks_store_makes_one_that_works(load, name):
    def keytool(*arguments):
        command = [need_program("keytool"), *arguments, "-noprompt"]
        subprocess.run(command, check=True, capture_output=True)

    store = ("-keystore", "my trust.jks", "-storetype", "JKS", "-storepass", SECRET)
    keytool("-importcert", "-file", "ca.pem", *store)
    text = f"{TLS}ssl.truststore.password=s3cret\nssl.truststore.location=my trust.jks"
    with pytest.raises(UsageError, match="JKS") as refusal:
        load(text)
    offered = shlex.split(str(refusal.value).partition(": keytool ")[2])
    keytool(*offered, "-srcstorepass", SECRET, "-deststorepass", SECRET)
    assert_all_clients_work(load(text + ".p12", "SSL"), name)


def test_a_certificate_for_another_host_name_is_refused(broker, load, caplog):
    by_name = broker.addresses["SSL"].replace("127.0.0.1", "localhost")
    assert_no_connection(load(f"{TLS}{CA}bootstrap.servers={by_name}"))
    assert "Hostname mismatch" in caplog.text


@pytest.mark.parametrize(
    ("listener", "text"),
    [
        ("SSL", TLS),
        ("SSL", TLS + "ssl.ca.location=stranger.pem"),
        ("MTLS", TLS + CA),
        ("SASL_SSL", SASL + CA + "sasl.username=admin\nsasl.password=wrong-s3cret"),
    ],
    ids=["system authorities", "another authority", "no client certificate", "wrong password"],
)
def test_there_is_no_connection_without_trust_on_both_sides(load, caplog, listener, text):
    with caplog.at_level(logging.DEBUG):
        assert_no_connection(load(text, listener))
    assert SECRET not in caplog.text


def test_the_account_in_the_file_is_the_one_that_acls_apply_to(broker, load, name):
    config = load(broker.properties("limited"))
    with pytest.raises(TopicAuthorizationFailedError):
        assert_all_clients_work(config, name)
    broker.allow("limited", ["CREATE", "READ", "WRITE"], "TOPIC", name)
    assert_all_clients_work(config, name)


@pytest.mark.parametrize(
    ("text", "username", "password"),
    [
        (
            f"{SASL}{PLAIN} username='KEY' password='a+b/c';\nclient.dns.lookup=use_all_dns_ips\n"
            "acks=all\nbasic.auth.user.info=a:b\nschema.registry.ssl.truststore.location=x\n"
            "ssl.endpoint.identification.algorithm=https",
            "KEY",
            "a+b/c",
        ),
        (
            f'{SASL}{PLAIN} username="$ConnectionString" password="Endpoint=sb://x/;Key=k=";',
            "$ConnectionString",
            "Endpoint=sb://x/;Key=k=",
        ),
        (f"{SASL}{PLAIN} username=me password=bare;", "me", "bare"),
        (SASL + PLAIN + r' username="me" password="a\\"b\\\\c 密";', "me", 'a"b\\c 密'),
        (
            "\ufeffsecurity.protocol=sasl_ssl\r\nsasl.mechanisms = PLAIN \r\n#ssl.x=1\r\n"
            "ssl.ca.location=probe\r\nsasl.username=me\r\nsasl.password=a\\tb#=\\\r\n",
            "me",
            "a\\tb#=\\",
        ),
    ],
    ids=["Confluent Cloud", "Event Hubs", "no quotes", "Java escapes", "kcat has no escapes"],
)
def test_credentials_arrive_as_their_writer_meant(load, text, username, password):
    config = load(text)
    context = config.pop("ssl_context")
    assert context.check_hostname
    assert context.verify_mode == ssl.CERT_REQUIRED
    assert config == {
        "security_protocol": "SASL_SSL",
        "sasl_mechanism": "PLAIN",
        "sasl_plain_username": username,
        "sasl_plain_password": password,
    }


def test_servers_lose_their_schemes_and_spaces(load):
    assert load("metadata.broker.list=PLAINTEXT://a:1, b:2\nlinger.ms=5") == {
        "security_protocol": "PLAINTEXT",
        "bootstrap_servers": "a:1,b:2",
    }


@pytest.mark.parametrize(
    ("setting", "oldest", "newest"),
    [
        ("ssl.protocol=TLS", "TLSv1_2", "TLSv1_3"),
        ("ssl.enabled.protocols=TLSv1.2,TLSv1.1,TLSv1", "TLSv1_2", "TLSv1_2"),
        ("ssl.enabled.protocols=TLSv1.3", "TLSv1_3", "TLSv1_3"),
    ],
)
def test_tls_versions_are_obeyed_and_never_below_1_2(load, setting, oldest, newest):
    context = load(TLS + setting)["ssl_context"]
    assert (context.minimum_version.name, context.maximum_version.name) == (oldest, newest)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("security.protocol=TLS", "security.protocol must be"),
        (SASL + LOGIN + "sasl.pasword=s3cret", "'sasl.pasword' is unknown"),
        ("SASL_PASSWORD=s3cret", "'SASL_PASSWORD' is unknown"),
        ("producer.security.protocol=SSL", "is unknown"),
        (TLS + "ssl.crl.location=x", "not supported"),
        (LOGIN, "PLAINTEXT, which would leave sasl.password, sasl.username unused"),
        (TLS + LOGIN, "unused"),
        ("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n" + LOGIN + CA, "unused"),
        ("security.protocol=SASL_SSL\n" + LOGIN, "sasl.mechanism must be"),
        ("security.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM", "sasl.mechanism must be"),
        (SASL + "sasl.mechanisms=SCRAM-SHA-256", "set twice"),
        (SASL + "sasl.password=s3cret", "needs a user name"),
        (f'{SASL}{PLAIN} username="a" password="s3cret;', "sasl.jaas.config must read"),
        (f'{SASL}{PLAIN}\nusername="a"\npassword="s3cret";', "'username' is unknown"),
        (f'{SASL}{SCRAM} username="a" password="s3cret" tokenauth=true;', "only the options"),
        (f'{SASL}{LOGIN}{PLAIN} username="a" password="s3cret";', "differs"),
        (TLS + "ssl.endpoint.identification.algorithm=", "always verified"),
        (TLS + CA + "ssl.endpoint.identification.algorithm=none", "always verified"),
        (TLS + "enable.ssl.certificate.verification=false", "always verified"),
        (TLS + "ssl.enabled.protocols=TLSv1.1", "must allow TLSv1.2"),
        (TLS + "ssl.keystore.type=PKCS11", "must be PEM or PKCS12"),
        (TLS + "ssl.ca.location=missing.pem", "missing.pem.*No such file"),
        (TLS + "ssl.ca.location=client.key", "holds no certificate"),
        (TLS + "ssl.ca.pem=s3cret", "holds no certificate"),
        (TLS + CA + "ssl.truststore.location=ca.pem", "keep one"),
        (TLS + "ssl.key.location=client.key", "needs a certificate and its key"),
        (TLS + "ssl.keystore.location=-----BEGIN s3cret", "must be a path"),
        (TLS + "ssl.keystore.location=both.pem", "ssl.key.password must open it"),
        (TLS + "ssl.key.location=client.key\nssl.certificate.location=ca.pem", "cannot load"),
        (TLS + "ssl.keystore.location=client.p12\nssl.keystore.password=s3cret2", "opens"),
        ("ssl.key.password=\\us3cret", "line 1"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_cause_and_no_secret(load, text, cause):
    with pytest.raises(UsageError, match=f"client.properties: .*{cause}") as refusal:
        load(text)
    assert "\n" not in str(refusal.value)
    assert SECRET not in "".join(traceback.format_exception(refusal.value))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"absent.*No such file"):
        read_client_config(tmp_path / "absent")


def test_pkcs12_names_the_extra_that_it_needs(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography", None)
    with pytest.raises(StreamNBError, match="'pkcs12' extra"):
        load(TLS + "ssl.keystore.location=client.p12")
