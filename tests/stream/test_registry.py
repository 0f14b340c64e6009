"""Topics that Confluent's own serializers write, and its deserializers read, on real Kafka."""

import base64
import json
import shutil
import subprocess
import urllib.error
import urllib.request

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pool, message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from stream_nb.localkafka import free_port
from tests.formats.test_avro import record_of
from tests.stream.helpers import (
    LEARN,
    RUN,
    digest,
    digest_of,
    jsonl,
    learned,
    logged,
    refused,
    rejections,
    snapshot,
    words,
)
from tests.support.commands import eventually
from tests.support.registry import StandInRegistry

WORD = record_of("Word", text="string", label=["null", "string"])
WORD["fields"][1]["default"] = None
LATER = record_of("Word", id="long", label="string", text=["null", "string"])
PROTO = """
    name: "word.proto" syntax: "proto3" message_type { name: "Other" }
    message_type {
        name: "Word"
        field { name: "text" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL }
        field { name: "label" number: 2 type: TYPE_STRING label: LABEL_OPTIONAL }
    }
"""
BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}
IN_HEADER = {"schema.id.serializer": header_schema_id_serializer}


@pytest.fixture
def registry():
    with StandInRegistry() as registry:
        yield registry


def avro(client, schema, **settings):
    text = schema if isinstance(schema, Schema) else json.dumps(schema)
    return AvroSerializer(client, text, conf=BY_TOPIC | settings)


def protobuf(client, **settings):
    (pool := descriptor_pool.DescriptorPool()).Add(text_format.Parse(PROTO, FileDescriptorProto()))
    word = message_factory.GetMessageClass(pool.FindMessageTypeByName("Word"))
    serialize = ProtobufSerializer(word, client, BY_TOPIC | settings)
    return lambda record, context: serialize(word(**record), context)


def produce(site, role, serialize, records, **each):
    """Every record of one call has the same headers."""
    contexts = [SerializationContext(site.topic(role), "value", []) for _ in records]
    values = list(map(serialize, records, contexts, strict=True))
    site.produce(role, values, headers=[*contexts[0].headers, ("trace", "7")], **each)


def read_back(site, role, client):
    deserialize = AvroDeserializer(client, conf=BY_TOPIC)
    return [
        deserialize(m.value(), SerializationContext(m.topic(), "value", m.headers()))
        for m in site.consume(role)
    ]


def test_a_mix_of_versions_formats_and_frames_counts_as_its_values_do(site, registry):
    client, records = registry.client(), words(140)
    later = avro(client, LATER)
    serializers = [
        avro(client, WORD),
        lambda record, context: later(record | {"id": 5}, context),
        avro(client, WORD, **IN_HEADER),
        protobuf(client),
        protobuf(client, **IN_HEADER),
        JSONSerializer('{"title": "Word", "type": "object"}', client, conf=BY_TOPIC),
        lambda record, _: record,
    ]
    for at, serialize in enumerate(serializers):
        produce(site, "labeled", serialize, records[at::7])
    bad = [b"\0\0\0\1\0" + b"\2a\0", registry.prefix(1) + b"\x7ea", b"\0\0", b"oops", None]
    site.produce("labeled", bad)
    site(*LEARN, "--schema-registry", registry.url)
    assert digest(site) == digest_of(records)
    codes = {value: headers["code"] for value, headers in rejections(site).values()}
    expected = ["unknown_schema", "not_avro", "bad_frame", "not_object", "empty"]
    assert [codes[value or b""] for value in bad] == expected

    site.produce("labeled", [registry.prefix(1) + b"\2a\2\2b"])
    site(*LEARN)  # the snapshot has the URL
    assert learned(site) == 141
    moved = registry.url.replace("127.0.0.1", "localhost")
    site(*LEARN, "--schema-registry", moved)
    assert moved.encode() in snapshot(site).read_bytes()
    site("replay", "--check")
    assert "is counted again" in site(*LEARN, "--schema-registry", "none").stderr
    assert digest(site) == digest_of(records[6::7])


def _has_docker():
    program = shutil.which("docker")
    return bool(program) and not subprocess.run([program, "info"], capture_output=True).returncode


@pytest.fixture(params=["stand-in", *["confluent"] * _has_docker()])
def any_registry(request):
    """The URL of the stand-in and, only where Docker runs, of Confluent's own server."""
    if request.param == "stand-in":
        yield request.getfixturevalue("registry").url
        return
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.network import Network
    from testcontainers.kafka import KafkaContainer

    with (
        Network() as network,
        KafkaContainer().with_kraft().with_network(network).with_network_aliases("kafka"),
        DockerContainer("confluentinc/cp-schema-registry:8.0.0")
        .with_network(network)
        .with_env("SCHEMA_REGISTRY_HOST_NAME", "registry")
        .with_env("SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS", "kafka:9092")
        .with_exposed_ports(8081) as server,
    ):
        url = f"http://{server.get_container_host_ip()}:{server.get_exposed_port(8081)}"
        eventually(lambda: get(f"{url}/subjects")[0] == 200, 180)
        yield url


def get(url):
    try:
        with urllib.request.urlopen(url, timeout=10) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def test_nested_avro_in_and_avro_predictions_out(site, any_registry):
    client = SchemaRegistryClient({"url": any_registry})
    client.register_schema("ticket", Schema(json.dumps(record_of("Ticket", subject="string"))))
    event = record_of("Event", id="long", ticket="Ticket", team=["null", "string"])
    event = Schema(json.dumps(event), references=[SchemaReference("Ticket", "ticket", 1)])
    records = [
        {"id": at, "ticket": {"subject": word["text"]}, "team": word["label"]}
        for at, word in enumerate(words(30))
    ]
    produce(site, "labeled", avro(client, event), records)
    produce(site, "unlabeled", avro(client, event, **IN_HEADER), records[:3], partition=0)
    site.produce("labeled", [b"\0\x7f\0\0" + bytes([at, 0]) for at in range(40)] + [b"\1" * 20])
    options = "--text", "ticket.subject", "--label", "team", "--predictions-format", "avro"
    assert "needs --schema-registry" in site(*RUN, *options, status=2).stderr
    options += "--keep", "ticket.subject", "--keep", "ticket", "--top", 2, "--explain"
    site(*RUN, *options, "--schema-registry", any_registry)
    assert learned(site) == 30
    assert [headers["code"] for _, headers in rejections(site).values()] == ["unknown_schema"] * 41
    assert client.get_latest_version(site.topic("predictions-value")).version == 1

    predictions = read_back(site, "predictions", client)
    assert site.consume("predictions")[0].headers() == [("trace", b"7")]
    for prediction, record in zip(predictions, records[:3], strict=True):
        assert (prediction["id"], prediction["label"]) == (record["id"], record["team"])
        assert prediction["ticket_subject"] == record["ticket"]["subject"]
        assert json.loads(prediction["ticket"]) == record["ticket"]
        assert prediction["top"][record["team"]] == prediction["probability"] > 0.5
        assert prediction["explanation"]["contributions"][0]["field"] == "ticket.subject"
    printed = site("tail", "--from-start", "--until-idle").stdout.splitlines()
    assert [json.loads(line) | {"reason": None} for line in printed] == predictions


@pytest.mark.parametrize(("records", "predictions"), [("json", "msgpack"), ("msgpack", "json")])
def test_predictions_in_another_format_than_the_records(site, records, predictions):
    site("send", "-", "--format", records, input=jsonl(words(9)))
    site("send", "-", "--format", records, "--unlabeled", input="熊猫\n")
    site(*RUN, "--format", records, "--predictions-format", predictions)
    assert site.consume("predictions")[0].value().startswith(b"{") == (predictions == "json")
    assert json.loads(site("tail", "--from-start", "--until-idle").stdout)["label"] == "animal"


def test_an_outage_shows_rejects_nothing_and_gives_no_login_away(site, registry):
    records, address = words(30), f"127.0.0.1:{free_port()}"
    produce(site, "labeled", avro(registry.client(), WORD), records[:20])
    registry.authorization = "Basic " + base64.b64encode(b"me:s3cret").decode()
    with_login = "--schema-registry", registry.url.replace("//", "//me:s3cret@")
    service = site.start("run", "--http", address, *with_login)
    eventually(lambda: get(f"http://{address}/readyz")[0] == 200)

    client = registry.client(**{"basic.auth.user.info": "me:s3cret"})
    serialize, context = avro(client, LATER), SerializationContext(site.topic("labeled"), "value")
    values = [serialize(record | {"id": 1}, context) for record in records[20:]]
    registry.intercept = lambda _: (503, b"")
    site.produce("labeled", values)
    site.produce("unlabeled", values)
    for loop in "learning", "scoring":
        logged(service, f"{loop} is interrupted, and will try again: the schema registry")
    asked = len(registry.requests)
    eventually(lambda: len(registry.requests) > asked + 3)
    status, page = get(f"http://{address}/status")
    assert (status, page.count("answered with HTTP status 503") >= 2) == (200, True)
    assert "has resumed" not in service.log.read_text()

    registry.intercept = lambda _: None
    eventually(lambda: len(site.predictions()) == 10)
    logged(service, "learning has resumed")
    eventually(lambda: json.loads(get(f"http://{address}/status")[1])["records"] == 30)
    service.terminate()
    assert service.wait(30) == 0
    assert (digest(site), rejections(site)) == (digest_of(records), {})
    said = site("replay", "--check", "--workers", 2, *with_login).stderr
    assert "refused the login" in refused(site, "replay", "--workers", 2)
    assert "s3cret" not in said + page + service.log.read_text()
    assert b"s3cret" not in snapshot(site).read_bytes()


def test_send_writes_in_the_topics_latest_schema_or_sends_nothing(site, registry):
    send, records = ("send", "--schema-registry", registry.url), words(12)
    site(*send, "-", input=jsonl(records[:4]))
    assert len([json.loads(message.value()) for message in site.consume("labeled")]) == 4

    for schema in LATER, WORD:
        registry.register(site.topic("labeled-value"), schema)
    (site.folder / "words.jsonl").write_text(jsonl(records[4:]))
    site(*send, "words.jsonl")
    (site.folder / "unfit.jsonl").write_text(jsonl([records[0], records[1] | {"_weight": 3}]))
    said = site(*send, "unfit.jsonl", status=1).stderr
    assert "line 2: it does not fit" in said
    assert "has no place for field '_weight'" in said

    deserialize = AvroDeserializer(registry.client(), conf=BY_TOPIC)
    context = SerializationContext(site.topic("labeled"), "value")
    framed = [m.value() for m in site.consume("labeled") if m.value()[:5] == registry.prefix(2)]
    written = [deserialize(value, context) for value in framed]
    assert sorted(written, key=str) == sorted(records[4:], key=str)
    site(*LEARN, *send[1:])
    assert digest(site) == digest_of(records)
