"""Ports on loopback."""

import random
import socket

HOST = "127.0.0.1"

# Below the ports of outgoing connections, one of which could take ours while Java starts.
_RANGE = range(15_000, 32_768)
_given: set[int] = set()


def listen_error(port: int) -> str | None:
    """Why a server cannot listen on this port, or None if it can."""
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        return str(error).partition(" (while")[0]
    return None


def free_port() -> int:
    """A port that nothing listens on, and that this function has not given before."""
    # Not the shared generator: processes that seed it alike would choose alike.
    for port in random.SystemRandom().sample(_RANGE, 1000):
        if port not in _given and listen_error(port) is None:
            _given.add(port)
            return port
    raise OSError(f"cannot listen on any port of {HOST}")
