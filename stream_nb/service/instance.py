"""A name for this replica: never shared, and the same after a restart."""

import hashlib
import itertools
import re
import socket
from contextlib import ExitStack
from pathlib import Path

import filelock

from stream_nb.errors import UsageError


def claim(given: str | None, snapshot: Path, resources: ExitStack) -> str:
    """Replicas that serve one snapshot on one host each lock the first free number."""
    if given:
        if not re.fullmatch(r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,199}", given):
            raise UsageError(f"{given!r} cannot name an instance: use letters, digits and . _ -")
        return given
    path = snapshot.resolve()
    for number in itertools.count():
        try:
            resources.enter_context(filelock.FileLock(f"{path}.{number}.lock", blocking=False))
            break
        except filelock.Timeout:
            continue
        except OSError as error:
            raise UsageError(
                f"cannot keep this replica's name beside {snapshot} ({error.strerror}): "
                "give --instance"
            ) from error
    return f"{name_for(str(path))}-{number}"


def name_for(work: str) -> str:
    """A name for some work on this host."""
    host = socket.gethostname()
    digest = hashlib.sha256(f"{host}\0{work}".encode(errors="replace")).hexdigest()
    return f"{re.sub('[^A-Za-z0-9-]', '-', host)[:60]}-{digest[:10]}"
