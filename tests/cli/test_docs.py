"""The README and the pages are run as they are written."""

import json
import re
import subprocess
import sys

import pytest

from stream_nb.cli import cli
from stream_nb.localkafka import free_port
from tests.cli.terminal import on_terminal, plain
from tests.stream.helpers import jsonl, logged, words
from tests.support.commands import eventually
from tests.support.pages import ROOT, assert_shown, blocks, run_example, shell
from tests.support.programs import need_program
from tests.support.registry import StandInRegistry

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
TICKETS = [
    {"ticket": {"subject": "Refund for a double charge"}, "team": "billing"},
    {"ticket": {"subject": "The app crashes at login"}, "team": "bugs"},
]


@pytest.mark.parametrize(
    "page", ["commands", "evaluate", "guarantees", "snapshots", "sources", "text"]
)
def test_a_page_starts_with_an_example_and_what_it_prints(site, page):
    page = f"docs/{page}.md"
    assert_shown(page, run_example(blocks(page, "sh")[0], site))


@pytest.mark.parametrize(
    ("page", "language", "kind"), [("registry", "json", "AVRO"), ("protobuf", "proto", "PROTOBUF")]
)
def test_the_examples_behind_a_registry(site, page, language, kind):
    page, topic = f"docs/{page}.md", site.topic("labeled")
    with StandInRegistry() as registry:
        registry.register(f"{topic}-value", blocks(page, language)[0], kind)
        fields = "--text", "ticket.subject", "--label", "team"
        site("send", "-", *fields, "--schema-registry", registry.url, input=jsonl(TICKETS))
        assert {each.value()[:5] for each in site.consume("labeled")} == {registry.prefix(1)}
        commands = blocks(page, "sh")[0].replace("http://localhost:8081", registry.url)
        run_example(commands.replace("tickets", topic), site)
    assert site.inspect()["classes"] == {"billing": 1, "bugs": 1}


def test_the_example_of_http(site):
    need_program("curl")
    page, port = "docs/monitoring.md", str(free_port())
    start, ask = (each.replace("8080", port) for each in blocks(page, "sh")[:2])
    site.produce("labeled", words(30))
    logged(site.start(*start.split()[1:]), "started, with")
    eventually(lambda: shell(ask.splitlines()[0], site.folder, no_proxy="*") == "ok\n")
    assert_shown(page, shell(ask, site.folder, no_proxy="*"))


def test_the_words_tutorial_shows_what_a_person_sees(tmp_path):
    page = "docs/tutorial-words.md"
    # The README leaves a snapshot of other fields in the folder.
    shell("printf 'rice\\tfood\\n' | stream-nb train -", tmp_path)
    shell("\n".join(blocks(page, "sh")), tmp_path)
    models = "types.msgpack", "days.msgpack"
    for model, shown in zip(models, blocks(page, "console"), strict=True):
        typed = re.findall(r"^> (.*)", shown, re.MULTILINE)
        assert shown in plain(on_terminal("predict", "--model", model, cwd=tmp_path, typed=typed))


def test_plain_kafka_python_teaches_and_asks(site):
    (program,) = blocks("docs/records.md", "python")
    program = program.replace("localhost:9092", site.bootstrap).replace("stream-nb", site.name)
    for role in "labeled", "unlabeled", "predictions":
        site.create(role)
    client = subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True)
    try:
        eventually(lambda: site.consume("unlabeled"))
        site.start("run")
        assert "'id': 'a1', 'label': 'food'" in client.communicate(timeout=120)[0]
    finally:
        client.kill()


def test_the_readme_classifies_a_topic_that_is_already_there(site):
    (routed,) = map(json.loads, blocks("README.md", "json"))
    site.produce("routed", [routed, TICKETS[1]])
    site.produce("inbox", [{"id": 8, "ticket": {"subject": "I want a refund"}}])
    (commands,) = [block for block in blocks("README.md", "sh") if "stream-nb peek" in block]
    printed = run_example(commands.replace("support", site.name), site)
    assert "--text ticket.subject --label team" in printed  # as peek suggests
    assert_shown("README.md", printed)


def test_the_readme_streams_and_classifies(bootstrap, name, tmp_path):
    (commands,) = [block for block in blocks("README.md", "sh") if "stream-nb send" in block]
    printed = shell(commands, tmp_path, STREAM_NB_BOOTSTRAP=bootstrap, STREAM_NB_NAME=name)
    assert json.loads(printed.splitlines()[0])["label"] == "food"
    (program,) = blocks("README.md", "python")
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "food\n", done.stderr


def test_the_example_of_keys(bootstrap, name, tmp_path):
    commands = blocks("docs/keys.md", "sh")[0] + " --json"
    printed = shell(commands, tmp_path, STREAM_NB_BOOTSTRAP=bootstrap, STREAM_NB_NAME=name)
    assert json.loads(printed)["classes"] == {"animal": 1, "food": 1}


def test_the_example_of_a_window(tmp_path):
    assert json.loads(shell(blocks("docs/windows.md", "sh")[0], tmp_path))["label"] == "phone"


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
                assert anchor in slugs, (page.name, anchor)


def test_the_pages_use_only_options_that_exist():
    for page in PAGES:
        for name, rest in re.findall(r"stream-nb (\w+)([^`|\n]*)", page.read_text()):
            if command := cli.get_command(None, name):
                known = {option for each in command.params for option in each.opts} | {"--help"}
                assert set(re.findall(r"--[a-z-]+", rest)) <= known, (page.name, name, rest)
