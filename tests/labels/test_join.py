"""What join writes for which records. test_join_faults.py has what can happen to it."""

import json
from random import Random

import msgpack
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.labels.helpers import (
    DAY,
    HOUR,
    JOIN,
    History,
    labels,
    latest,
    now,
    send,
    served,
    trained,
)
from tests.stream.helpers import rejections, settings, words
from tests.support.pages import blocks, shell
from tests.support.registry import StandInRegistry


def codes(site):
    """The reason for each rejected record, by its topic's role and its offset."""
    found = {key.split(":")[0].split(".")[1]: {} for key in rejections(site)}
    for key, (_, headers) in rejections(site).items():
        topic, _, offset = key.split(":")
        found[topic.split(".")[1]][int(offset)] = headers["code"]
    return found


def in_order(site, role, values, **each):
    send(site, role, [{"value": value, "partition": 0} | each for value in values])


def test_the_model_is_that_of_the_pairs_that_remain(site):
    """Each run starts from the last one's state, from none, or from an older one."""
    random, history = Random(1), History(site, 1, ids=300)
    for state in "a", "a", "b", "a":
        history.add(400)
        site(*JOIN, "--state", state)
        assert labels(site) == history.labels()
        if random.random() < 0.7:
            label = random.choice(sorted(history.labels().values()))
            site("retract", "--yes", "--where", f"label={label}", "--keyed")
            history.retract(label)
    written = len(site.consume("labeled"))
    site(*JOIN, "--state", "c")
    assert len(site.consume("labeled")) == written
    assert served(site) == trained(site, history.records()) and len(history.records()) > 50


def test_a_pair_is_the_inputs_bytes_time_and_headers_with_the_id_as_key(site):
    value, stamp = b'{"id": 7.0,  "text": "pear"}', now() - HOUR
    headers = [("trace", b"\xff"), ("empty", None)]
    in_order(site, "unlabeled", [value], key="other", headers=headers, timestamp=stamp)
    in_order(site, "labels", [{"id": "7", "label": 1}])
    assert "joined 1, erased 0, inputs waiting 0" in site(*JOIN).stderr
    (pair,) = site.consume("labeled")
    assert (pair.key(), pair.value(), pair.timestamp()[1]) == (b"7", value, stamp)
    assert pair.headers() == [*headers, ("_label", b"1")]
    assert settings(site, "labeled")["cleanup.policy"] == "compact"
    send(site, "labeled", [{"key": "7", "value": None}])  # from another producer
    assert not latest(site)


def test_every_bad_or_unmatched_record_has_a_reason(site):
    start, text = now() - 3 * DAY, {"text": "pear"}
    inputs = [text, text | {"id": None}, text | {"id": [1]}, b"{", text | {"id": "a"}]
    in_order(site, "unlabeled", [*inputs, {"id": "large", "text": "a" * 3000}], timestamp=start)
    site.create("labeled", config={"cleanup.policy": "compact", "max.message.bytes": "2000"})
    early = [
        {"id": "a", "label": "food"},
        {"id": "a", "lable": "typo"},
        {"id": "a", "label": ""},
        {"id": "a", "label": ["x"]},
        {"label": "food"},
        None,
        {"id": "never", "label": "food"},
        {"id": "large", "label": "food"},
    ]
    in_order(site, "labels", early, timestamp=start + HOUR)
    in_order(site, "labels", [{"id": "a", "label": "late"}, {"id": "not yet", "label": "food"}])
    log = site(*JOIN, "--label-wait", "1d").stderr
    assert labels(site) == {"a": "food"}
    reasons = [
        "no_label",
        "no_label",
        "bad_label",
        "no_id",
        "no_id",
        "no_input",
        "too_large",
        "late_label",
    ]
    assert codes(site) == {
        "unlabeled": dict(enumerate(["no_id", "no_id", "bad_value", "not_json"])),
        "labels": dict(enumerate(reasons, 1)),
    }
    assert "offset 0: the record has no id in field 'id'" in log
    assert "labels unmatched 2" in log and "1 labels are unmatched so far" in log


def test_what_has_waited_long_enough_is_counted_and_dropped(site):
    in_order(site, "unlabeled", [{"id": n, "text": "pear"} for n in range(3)])
    in_order(site, "labels", [{"id": 0, "label": "food"}, {"id": 9, "label": "food"}])
    assert "inputs waiting 2, labels waiting 1" in site(*JOIN).stderr
    log = site(*JOIN, "--label-wait", "0.001s").stderr
    assert "inputs waiting 0, labels waiting 0, inputs expired 2, labels unmatched 1" in log
    ((value, headers),) = rejections(site).values()
    assert json.loads(value)["id"] == 9 and "within --label-wait" in headers["reason"]
    in_order(site, "labels", [{"id": 0, "label": None}])
    site(*JOIN)
    assert labels(site) == {}, "an erasure needs no input"


def test_a_wrong_id_fails_and_the_right_one_then_joins_everything(site):
    records = words(5)
    in_order(site, "unlabeled", [{"ticket": {"n": n}} | each for n, each in enumerate(records)])
    in_order(site, "labels", [{"id": 0, "label": "a"}, {"ticket": {"n": 1}, "label": "b"}])
    assert "no id in field 'id'" in site(*JOIN, status=1).stderr.splitlines()[-1]
    site(*JOIN, "--id", "ticket.n")
    assert labels(site) == {"0": "a", "1": "b"}


@pytest.mark.parametrize("format", ["msgpack", "text", "connect", "avro"])
def test_records_are_read_as_the_service_reads_them(site, format):
    records = [each | {"kind": f"k{n % 2}"} for n, each in enumerate(words(6))]
    fields = {"type": "record", "name": "R"}, ["null", "string"]
    with StandInRegistry() as registry:

        def encoded(record, role):
            if format == "msgpack":
                return {"value": msgpack.packb(record)}
            if format == "connect":
                return {"value": {"schema": {"type": "struct"}, "payload": record}}
            if format == "text":
                return {"value": "\t".join(record.values()) if role == "unlabeled" else record}
            schema = fields[0] | {"fields": [{"name": name, "type": fields[1]} for name in record]}
            context = SerializationContext(site.topic(role), MessageField.VALUE, headers := [])
            config = {"schema.id.serializer": header_schema_id_serializer}
            client = SchemaRegistryClient({"url": registry.url})
            value = AvroSerializer(client, json.dumps(schema), conf=config)(record, context)
            return {"value": value, "headers": headers}

        inputs = [encoded({"text": e["text"], "kind": e["kind"]}, "unlabeled") for e in records]
        verdicts = [encoded({"label": each["label"]}, "labels") for each in records]
        verdicts += [encoded({"label": None}, "labels"), {"value": None}]
        send(site, "unlabeled", [each | {"key": str(n)} for n, each in enumerate(inputs)])
        send(site, "labels", [each | {"key": str(n % 6)} for n, each in enumerate(verdicts)])
        reading = {
            "connect": ["--envelope", "connect"],
            "avro": ["--schema-registry", registry.url],
        }.get(format, ["--format", format])
        model = "--text", "text", "--category", "kind"
        site(*JOIN, "--id", "_key", *reading)
        assert served(site, *reading, *model) == trained(site, records[2:], *model)
        site("retract", "--yes", "--where", "kind=k1")
        assert served(site) == trained(site, records[2::2], *model)


def test_large_inputs_are_joined_a_few_at_a_time(site):
    in_order(site, "unlabeled", [{"id": n, "text": f"{n} " * 100_000} for n in range(120)])
    in_order(site, "labels", [{"id": n % 120, "label": n} for n in range(240)])
    site(*JOIN)
    assert labels(site) == {str(n): str(n + 120) for n in range(120)}


def test_a_labeled_topic_that_is_not_compacted_is_refused_and_so_is_wrong_usage(site):
    site.create("labeled")
    assert "labeled is not compacted" in site(*JOIN, status=1).stderr
    assert not site.partitions("labels")
    assert "there is no topic" in site(*JOIN, "--labels-topic", "no-such", status=1).stderr
    for options, reason in [
        (["--label-wait", "7"], "'7' is not a duration"),
        (["--labels-topic", site.topic("labeled")], "two roles"),
        (["--format", "text"], "give --id _key"),
    ]:
        assert reason in site(*JOIN, *options, status=2).stderr


def test_the_example_in_the_docs_leaves_one_record(site):
    (commands,) = blocks("docs/labels.md", "sh")
    commands = commands.replace("stream-nb.labels", site.topic("labels"))
    commands = commands.replace("localhost:9092", site.bootstrap)
    shell(commands, site.folder, STREAM_NB_BOOTSTRAP=site.bootstrap, STREAM_NB_NAME=site.name)
    assert {name: n for name, n in site.inspect()["classes"].items() if n} == {"spam": 1}
