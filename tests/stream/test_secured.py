"""The commands on a broker with TLS, SASL and ACLs."""

import re

import pytest
from confluent_kafka.admin import AclBinding, AclBindingFilter

from stream_nb.kafka.cluster import Cluster
from stream_nb.settings import Schema
from stream_nb.state import ModelState
from tests.stream.helpers import (
    RUN,
    configure,
    digest,
    digest_of,
    jsonl,
    rejections,
    snapshot,
    words,
)
from tests.support.clusters import SecuredKafka
from tests.support.commands import Site, eventually, stream_nb
from tests.support.pages import blocks
from tests.support.proxy import Proxy
from tests.web.helpers import learn, teaching

ROLES = ("labeled", "unlabeled", "predictions", "rejected")
RESOURCES = {"topic": "TOPIC", "group": "GROUP", "transactional id": "TRANSACTIONAL_ID"}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with SecuredKafka(tmp_path_factory.mktemp("secured")) as broker:
        yield broker


@pytest.fixture
def site(broker, name, tmp_path):
    """The tests' own way in, which may do anything."""
    with Site(broker.bootstrap, name, tmp_path) as site:
        for role in ROLES:
            site.create(role, 1)
        site.produce("labeled", [*words(3), b"garbage"])
        site.produce("unlabeled", [{"text": "熊猫"}, b"garbage"])
        (tmp_path / "words.jsonl").write_text(jsonl(words(3, 3)))
        yield site


def secured(site, properties, *arguments, status=0):
    (site.folder / "client.properties").write_text(properties)
    options = "--name", site.name, "--kafka-config", "client.properties"
    done = stream_nb(*arguments, *options, cwd=site.folder, status=status)
    assert "s3cret" not in done.stdout + done.stderr
    return done


@pytest.mark.parametrize("listener", ["SSL", "MTLS", "SASL_SSL"])
def test_the_service_works_over_each_kind_of_listener_and_stores_no_secret(broker, site, listener):
    properties = (
        f"bootstrap.servers={broker.addresses[listener]}\n"
        f"security.protocol=SSL\nssl.ca.location={broker.ca_file}\n"
    )
    if listener == "MTLS":
        (site.folder / "client.p12").write_bytes(broker.client.pkcs12("store-s3cret"))
        properties += "ssl.keystore.location=client.p12\nssl.keystore.password=store-s3cret\n"
    elif listener == "SASL_SSL":
        properties = broker.properties()
    site.produce("labeled", words(1000) * 30)  # so that a fetch spans many TLS records
    secured(site, properties, *RUN)
    assert digest(site) == digest_of(words(3) + words(1000) * 30)
    assert [each["label"] for each in site.predictions()] == ["animal"]
    assert b"s3cret" not in snapshot(site).read_bytes()


def test_the_example_in_the_manual(broker, site):
    properties = (
        blocks("docs/security.md", "properties")[0]
        .replace("kafka.example.com:9093", broker.addresses["SASL_SSL"])
        .replace("classifier", "admin")
        .replace("PASSWORD", broker.PASSWORDS["admin"])
        .replace("/etc/kafka/ca.pem", str(broker.ca_file))
    )
    secured(site, properties, *RUN)
    assert digest(site) == digest_of(words(3))


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-512", "PLAIN"])
def test_a_wrong_password_gets_one_clear_line(broker, site, mechanism):
    properties = broker.properties().replace("admin-s3cret", "wrong-s3cret")
    done = secured(site, properties.replace("SCRAM-SHA-512", mechanism), *RUN, status=1)
    (line,) = done.stderr.splitlines()
    assert "refused the login" in line


@pytest.fixture
def documented(pytestconfig, site):
    """The rules that the table in docs/security.md gives a command."""
    table = (pytestconfig.rootpath / "docs/security.md").read_text()
    rows = re.findall(
        r"^\| (.+) \| (topic|group|transactional id) `(.+)` \| (\w+) \|$", table, re.M
    )

    def rules(command):
        return [
            (
                RESOURCES[kind], name.replace("NAME", site.name).rstrip("*"),
                "PREFIXED" if name.endswith("*") else "LITERAL", "User:limited", "*",
                operation.upper(), "ALLOW",
            )
            for commands, kind, name, operation in rows
            if f"`{command}`" in commands
        ]  # fmt: skip

    return rules


def grant_only(site, rules):
    def held():
        return len(site.admin.describe_acls(everything).result(30))

    everything = AclBindingFilter("ANY", None, "ANY", "User:limited", None, "ANY", "ANY")
    site.admin.delete_acls([everything])[everything].result(30)
    eventually(lambda: held() == 0)
    for done in site.admin.create_acls([AclBinding(*rule) for rule in rules]).values():
        done.result(30)
    eventually(lambda: held() == len(rules))


def test_join_and_retract_work_with_just_their_documented_acls(broker, site, documented):
    site.produce("unlabeled", [{"id": 1, "text": "熊猫"}])
    site.produce("labels", [{"id": 1, "label": "joined"}])
    retracting = "--keyed", "--where", "label=joined", "--yes"
    for command, options in ("join", ["--until-idle"]), ("retract", retracting):
        grant_only(site, documented(command))
        secured(site, broker.properties("limited"), command, *options)
    written = [each.value() is None for each in site.consume("labeled") if each.key()]
    assert written == [False, True]


def test_teaching_over_http_needs_its_documented_acl(broker, site, documented):
    (config := site.folder / "client.properties").write_text(broker.properties("limited"))
    with teaching(site, ModelState(Schema()), cluster=Cluster(config=config)) as url:
        grant_only(site, documented("run"))
        code, answer = learn(url, words(2))
        assert (code, "does not allow this account" in answer["error"]) == (503, True)
        grant_only(site, documented("run") + documented("run --http-learn"))
        assert learn(url, words(2))[0] == 200
    assert len(site.consume("labeled")) == 4 + 2


def test_each_command_works_with_just_its_documented_acls(broker, site, documented):
    shown = {}
    for command, options in {
        "send": ["words.jsonl"],
        "send --unlabeled": ["words.jsonl"],
        "run": ["--until-idle"],
        "replay": ["--check", "--workers", 2],
        "tail": ["--from-start", "--until-idle"],
        "tail --rejected": ["--from-start", "--until-idle"],
    }.items():
        grant_only(site, documented(command))
        done = secured(site, broker.properties("limited"), *command.split(), *options)
        shown[command] = done.stdout.splitlines()
    assert shown["replay"] == [digest_of(words(6))]
    assert (len(shown["tail"]), len(shown["tail --rejected"])) == (4, 2)


def test_the_service_exits_1_and_says_why_without_any_one_of_its_acls(broker, site, documented):
    rules = documented("run")
    assert len(rules) == 6
    for missing in rules:
        grant_only(site, [rule for rule in rules if rule != missing])
        log = secured(site, broker.properties("limited"), *RUN, status=1).stderr
        line = log.splitlines()[-1]
        assert "does not allow this account" in line and missing[1] in line, missing
        assert "interrupted" not in log
    assert site.predictions() == []


def test_seeing_a_topic_without_the_right_to_use_it_also_exits_1(broker, site, documented):
    rules = documented("run")
    for weak in rules:
        grant_only(site, [(*r[:5], "DESCRIBE", "ALLOW") if r == weak else r for r in rules])
        snapshot(site).unlink(missing_ok=True)
        log = secured(site, broker.properties("limited"), *RUN, status=1).stderr
        assert "does not allow this account" in log.splitlines()[-1], weak
    assert site.predictions() == []


@pytest.mark.parametrize("role", ["predictions", "rejected"])
def test_a_size_limit_that_the_account_cannot_read_ends_the_service_and_loses_nothing(
    broker, site, documented, role
):
    configure(site, role, "max.message.bytes", 2000)
    site.produce("unlabeled", [{"text": "熊猫"}, b"garbage"] * 100)
    grant_only(site, documented("run"))
    line = secured(site, broker.properties("limited"), *RUN, status=1).stderr.splitlines()[-1]
    assert site.topic(role) in line and "DescribeConfigs" in line
    advised = (
        "TOPIC",
        site.topic(role),
        "LITERAL",
        "User:limited",
        "*",
        "DESCRIBE_CONFIGS",
        "ALLOW",
    )
    grant_only(site, [*documented("run"), advised])
    secured(site, broker.properties("limited"), *RUN)
    assert (len(site.predictions()), len(rejections(site))) == (101, 102)


def test_a_tls_handshake_that_is_never_answered_is_given_up(broker, site):
    with Proxy(broker.port) as proxy:
        proxy.black_hole()
        properties = f"bootstrap.servers={proxy.address}\nsecurity.protocol=SSL\n"
        assert "cannot reach Kafka" in secured(site, properties, *RUN, status=1).stderr
