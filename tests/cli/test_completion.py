"""The tab key, in a real bash."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import stream_nb
from tests.support.pages import ROOT

SHOW_LINE = "\x14"  # Ctrl-T


@pytest.fixture(scope="module")
def complete(tmp_path_factory):
    """What a line becomes after a tab."""
    folder = tmp_path_factory.mktemp("completion")
    for name in "words.csv", "spam.msgpack":
        (folder / name).touch()
    (documented,) = re.findall(
        r"`(eval .*bash_source.*?)`", (ROOT / "docs/commands.md").read_text()
    )
    show = r"""bind -x '"\C-t": echo "<<$READLINE_LINE>>"; READLINE_LINE='"""
    (folder / ".bashrc").write_text(f"{documented}\n{show}\nPS1='ready: '\n")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "TERM": "dumb", "INPUTRC": os.devnull}
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command = ["bash", "--rcfile", ".bashrc", "-i"]
    bash = subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **streams)
    os.close(theirs)

    def read_until(pattern):
        screen = b""
        while not (found := re.search(pattern, screen, re.DOTALL)):
            screen += os.read(ours, 65536)
        assert b"Traceback" not in screen
        return found

    def complete(line):
        os.write(ours, f"stream-nb {line}\t{SHOW_LINE}".encode())
        return read_until(rb"<<stream-nb (.*)>>.*ready: ")[1].decode().strip()

    read_until(rb"ready: ")
    yield complete
    bash.kill()
    bash.wait()
    os.close(ours)


@pytest.mark.parametrize(
    ("typed", "added"),
    [
        ("ev", "aluate"),
        ("run --until", "-idle"),
        ("run --format ms", "gpack"),
        ("run --format=ms", "gpack"),
        ("run --format=json --envelope=d", "ebezium"),
        ("run --schema-registry http://localhost:8081 --only s", "core"),
        ("send --bootstrap localhost:9092 wo", "rds.csv"),
        ("inspect --model sp", "am.msgpack"),
        ("inspect --model=sp", "am.msgpack"),
        ("merge sp", "am.msgpack"),
        ("run --name wo", ""),
    ],
)
def test_bash_completes_commands_options_choices_and_files(complete, typed, added):
    assert complete(typed) == typed + added


@pytest.mark.parametrize(("shell", "word"), [("zsh", "2"), ("fish", "--format=ms")])
def test_zsh_and_fish_are_given_a_value_with_its_option(tmp_path, shell, word):
    typed = {"COMP_WORDS": "stream-nb run --format=ms", "COMP_CWORD": word}
    environment = os.environ | typed | {"_STREAM_NB_COMPLETE": f"{shell}_complete"}
    assert "--format=msgpack" in stream_nb(cwd=tmp_path, env=environment).stdout
