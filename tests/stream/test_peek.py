"""`peek` describes a topic, and the command that it prints learns that topic."""

import json
import os
import subprocess
import sys
from pathlib import Path

import msgpack
import pytest

from stream_nb import NaiveBayes
from tests.formats.test_avro import record_of
from tests.stream.helpers import digest, digest_of, words
from tests.stream.test_registry import avro, produce
from tests.support.registry import StandInRegistry

RECORDS = words(90)
TICKETS = [
    {"id": n, "ticket": {"subject": each["text"]}, "type": each["label"], "at": "2027-01-05"}
    for n, each in enumerate(RECORDS)
]


def peek(site, *arguments, role="labeled"):
    return json.loads(site("peek", site.topic(role), "--json", *arguments).stdout)


def kinds(facts):
    return {field["path"]: field["kind"] for field in facts["fields"]}


def paste(site, command):
    """Give the command to a shell, as a user would, and return what it has learned."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    line = f"{command} --name {site.name} --only learn --until-idle"
    subprocess.run(["sh", "-c", line], cwd=site.folder, env=os.environ | {"PATH": path}, check=True)
    return digest(site)


def digest_under(name):
    model = NaiveBayes(text=name)
    model.learn_many([{name: r["text"]} for r in RECORDS], [r["label"] for r in RECORDS])
    return model.digest()


def test_nested_json_in_an_envelope_is_described_and_nothing_is_made(site):
    wrapped = [{"schema": {"type": "struct"}, "payload": each} for each in TICKETS]
    wrapped[0]["payload"] = TICKETS[0] | {"seen": "2027-01-06"}
    site.produce("labeled", wrapped)
    facts = peek(site)
    assert (facts["format"], facts["envelope"], facts["records"]) == ("json", "connect", 90)
    expected = {"id": "id", "ticket.subject": "text", "type": "category", "at": "time"}
    assert kinds(facts) == expected | {"seen": "time"}
    assert [field["filled"] for field in facts["fields"]] == [1, 1, 1, 1, 1 / 90]
    topics = site.admin.list_topics(timeout=30).topics
    assert [each for each in topics if site.name in each] == [site.topic("labeled")]
    assert site("peek", site.topic("labeled")).stdout.splitlines()[-1] == facts["command"]
    assert paste(site, facts["command"]) == digest_under("ticket.subject")


def test_nested_avro_needs_its_registry_and_the_command_names_it(site):
    inner = record_of("Ticket", subject="string")
    schema = record_of("Event", id="long", ticket=inner, type="string", at="string")
    with StandInRegistry() as registry:
        produce(site, "labeled", avro(registry.client(), schema), TICKETS)
        blind = peek(site)
        assert (blind["format"], blind["command"]) == ("framed", None)
        assert "--schema-registry" in blind["notes"][0]
        facts = peek(site, "--schema-registry", registry.url)
        assert facts["formats"] == {"avro": 90}
        assert kinds(facts)["_header.trace"] == "category"
        assert paste(site, facts["command"]) == digest_under("ticket.subject")


@pytest.mark.parametrize(
    ("format", "encode"),
    [("msgpack", msgpack.packb), ("text", lambda r: f"{r['text']}\t{r['label']}".encode())],
)
def test_other_formats_are_named_beside_tombstones_and_noise(site, format, encode):
    site.produce("labeled", [*map(encode, RECORDS), None, b"\xff\xfe\x02"])
    facts = peek(site)
    assert facts["formats"] == {format: 90, "tombstone": 1, "unreadable": 1}
    assert paste(site, facts["command"]) == digest_of(RECORDS)


def test_names_and_examples_stay_text_in_the_shell_and_on_the_terminal(site):
    name = "a b'; touch made; $(touch made)"
    site.produce(
        "labeled",
        [{name: r["text"], "label": r["label"], "\x1b[2J": "\x1b[31m"} for r in RECORDS],
    )
    shown = site("peek", site.topic("labeled")).stdout
    assert "\x1b" not in shown
    assert paste(site, shown.splitlines()[-1]) == digest_under(name)
    assert not (site.folder / "made").exists()


def test_a_long_topic_is_sampled_at_both_ends(site):
    site.create("unlabeled", 1)
    site.produce("unlabeled", [{"text": f"a {n}"} for n in range(5_000)])
    facts = peek(site, role="unlabeled")
    assert facts["records"] == 500
    assert facts["command"].endswith(f"--unlabeled-topic {site.topic('unlabeled')} --text text")
    site.produce("unlabeled", [{"newest": 1}])
    assert kinds(peek(site, role="unlabeled")) == {"text": "text", "newest": "number"}


def test_a_missing_or_empty_topic_is_named(site):
    site.create("labeled")
    assert "holds no committed records" in site("peek", site.topic("labeled"), status=1).stderr
    assert (
        f"matches: {site.topic('labeled')}" in site("peek", site.topic("labled"), status=1).stderr
    )
    assert not site.partitions("labled")


@pytest.mark.parametrize(("name", "label"), [("team", "team"), ("shelf", "via")])
def test_a_label_that_is_not_known_by_its_name_is_called_a_guess(site, name, label):
    rows = [
        {"text": r["text"], name: r["label"], "via": "ab"[n % 2]} for n, r in enumerate(RECORDS)
    ]
    site.produce("labeled", rows)
    facts = peek(site)
    assert facts["command"].endswith(f"--label {label}")
    guess = "The label 'via' is a guess. It could also be 'shelf'."
    assert facts["notes"] == [guess] * (label == "via")
