"""The command on a terminal."""

import contextlib
import os
import pty
import re
import subprocess

from tests.support.commands import COMMAND


def on_terminal(*arguments, cwd, typed=()):
    """All that appears on the screen, while each of `typed` is entered at a prompt."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen([*COMMAND, *arguments], cwd=cwd, env=environment, **streams)
    os.close(theirs)
    screen, keys = b"", iter([*(f"{line}\n" for line in typed), "\x04"])
    with contextlib.suppress(OSError):  # how a closed terminal ends
        while piece := os.read(ours, 65536):
            screen += piece
            if typed and screen.endswith(b"> "):
                os.write(ours, next(keys).encode())
    os.close(ours)
    assert process.wait() == 0, screen.decode()
    return screen.decode()


def plain(screen):
    text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", screen)
    return "\n".join(line.rstrip() for line in text.splitlines())
