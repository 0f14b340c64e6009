"""An option that a command would not read is named, and the command goes on."""

import os
import re

import pytest

from tests.stream.helpers import jsonl, words
from tests.support.commands import stream_nb


def named(done):
    return re.findall(r"warning: (\S+) has no effect", done.stderr)


@pytest.fixture
def command(tmp_path):
    (tmp_path / "words.jsonl").write_text(jsonl(words(9)))
    (tmp_path / "words.txt").write_text("pear\tfood\n")
    return lambda *arguments, **options: stream_nb(*arguments, cwd=tmp_path, **options)


def test_a_reading_option_is_named_when_no_source_takes_it(command):
    options = "--query", "SELECT 'a', 'b'", "--columns", "text,label", "--encoding", "utf-8"
    assert named(command("train", "words.jsonl", *options)) == ["--query", "--columns"]
    assert named(command("train", "words.jsonl", "sqlite://", *options)) == []
    assert named(command("evaluate", "words.jsonl", "--test", "words.txt", *options)) == ["--query"]
    assert named(command("predict", "words.txt", "--label-from", "file")) == ["--label-from"]


def test_the_environment_may_hold_options_for_other_commands(command):
    env = os.environ | {"STREAM_NB_QUERY": "SELECT 1", "STREAM_NB_COLUMNS": "text,label"}
    assert named(command("train", "words.jsonl", env=env)) == []


def test_an_option_for_another_mode_of_the_command_is_named(site):
    sent = site("send", "-", "--format", "text", "--keep", "a", input="pear\tfood\n")
    assert named(sent) == ["--keep"]
    options = "--until-idle", "--format", "text", "--top", 2, "--accept-gap", "--http-token", "a"
    assert named(site("run", "--only", "learn", *options)) == ["--top", "--http-token"]
    assert named(site("run", "--only", "score", *options, "--classes", "food")) == [
        "--classes",
        "--http-token",
    ]
    assert named(site("replay", "--check", "--force")) == ["--force"]
