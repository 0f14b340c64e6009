"""A TCP proxy on loopback whose connections a test can break."""

import socket
import threading
from contextlib import suppress

from stream_nb.localkafka import HOST, free_port


class Proxy:
    """Forwards `address` to a port on loopback, for the length of a `with` block."""

    def __init__(self, target_port):
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self._target = (HOST, target_port)
        self._lock = threading.Lock()
        self._sockets = set()
        self._is_cut = False
        self._closed = threading.Event()
        self._flowing = threading.Event()
        self._flowing.set()

    def __enter__(self):
        self._acceptor = _spawn(self._accept, socket.create_server((HOST, self.port)))
        return self

    def __exit__(self, *_):
        self._closed.set()
        self.cut()
        self._acceptor.join()

    def cut(self):
        """Close every connection, and each new one as it comes."""
        with self._lock:
            self._is_cut = True
            _hang_up(*self._sockets)
        self._flowing.set()

    def black_hole(self):
        """Keep connections open and pass nothing. As with TCP, held bytes arrive on restore."""
        self._flowing.clear()
        self._is_cut = False

    def restore(self):
        self._is_cut = False
        self._flowing.set()

    def _accept(self, listener):
        with listener:
            listener.settimeout(0.1)
            while not self._closed.is_set():
                with suppress(TimeoutError, ConnectionError):
                    _spawn(self._serve, listener.accept()[0])

    def _serve(self, client):
        self._flowing.wait()
        with client, suppress(OSError), socket.create_connection(self._target) as server:
            with self._lock:
                if self._is_cut:
                    return
                self._sockets |= {client, server}
            replies = _spawn(self._pump, server, client)
            self._pump(client, server)
            replies.join()
            with self._lock:
                self._sockets -= {client, server}

    def _pump(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 18):
                self._flowing.wait()
                sink.sendall(chunk)
        self._flowing.wait()
        _hang_up(source, sink)


def _hang_up(*sockets):
    for connection in sockets:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


def _spawn(target, *args):
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread
