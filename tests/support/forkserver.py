"""Starts `stream-nb` by forking a process that has already imported numba and other libraries.

Importing them is most of a short command's time. Each command still gets a process of its own,
imports stream_nb afresh, and ends as Python does.

    forkserver.py serve                     prints SOCKET, and serves until standard input closes
    forkserver.py run SOCKET ARGUMENT...    stands for `stream-nb ARGUMENT...`
"""

import marshal
import os
import select
import signal
import socket
import sys
import threading
from contextlib import suppress

STREAMS = [0, 1, 2]


def run(address, *arguments):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.connect(address)
        request = arguments, os.path.realpath("."), dict(os.environ)
        socket.send_fds(server, [marshal.dumps(request)], STREAMS)
        sys.exit(int(server.recv(16)))


def serve():
    import gc
    import runpy

    _import_libraries()
    gc.freeze()  # else each child's collector would touch, and so copy, all of their memory
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    client = _accept_in_a_child()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    request, streams, *_ = socket.recv_fds(client, 1 << 20, len(STREAMS))
    if command := os.fork():
        _report_exit_status(command, client)
        os._exit(0)

    client.close()
    for given, own in zip(streams, STREAMS, strict=True):
        os.dup2(given, own)
        os.close(given)
    sys.argv[1:], folder, environment = marshal.loads(request)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    runpy.run_module("stream_nb", run_name="__main__", alter_sys=True)


def _import_libraries():
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does before it loads numpy
    import kafka  # noqa: F401
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()  # what numba does before it loads a first kernel


def _accept_in_a_child():
    import shutil
    import tempfile

    folder = tempfile.mkdtemp()  # not a TemporaryDirectory, which each child would remove
    address = f"{folder}/socket"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen()
        print(address, flush=True)
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            client, _ = listener.accept()
            if os.fork() == 0:
                return client
            client.close()
    shutil.rmtree(folder)
    sys.exit()


def _report_exit_status(command, client):
    def kill_if_the_client_goes():
        client.recv(1)
        with suppress(ProcessLookupError):
            os.kill(command, signal.SIGKILL)

    threading.Thread(target=kill_if_the_client_goes).start()
    client.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))


if __name__ == "__main__":
    {"run": run, "serve": serve}[sys.argv[1]](*sys.argv[2:])
