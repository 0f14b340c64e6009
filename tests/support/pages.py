"""Running what the docs show, as it is written."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.commands import forked_command

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)\n```", (ROOT / page).read_text(), re.DOTALL)


def shell(commands, folder, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, **variables}
    done = subprocess.run(
        ["sh", "-ec", commands], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_example(commands, site):
    """On a test's broker and under its name, with the quicker stand-in for the command."""
    commands = re.sub(
        r"\bstream-nb(?= \w)", lambda _: shlex.join(map(str, forked_command())), commands
    )
    return shell(
        commands, site.folder, STREAM_NB_BOOTSTRAP=site.bootstrap, STREAM_NB_NAME=site.name
    )


def assert_shown(page, printed):
    """The page's first output is in what was printed. In it, `...` stands for part of a line."""
    pattern = ".*".join(map(re.escape, blocks(page, "console")[0].split("...")))
    assert re.search(pattern, re.sub(r" +\n", "\n", printed)), printed
