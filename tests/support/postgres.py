"""A real PostgreSQL on loopback, which asks for a password and allows logical replication."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from stream_nb.localkafka.broker import free_port
from tests.support.programs import need_program

USER, PASSWORD = "reader", "s3cr3t-horse"


@contextmanager
def postgres_server():
    """Yields its URL."""
    initdb, port = need_program("initdb").resolve(), free_port()
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)

        def run(program, *arguments):
            command = [initdb.with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True)

        login = "-U", USER, "--pwfile=password", "-A", "scram-sha-256"
        run("initdb", *login, "-N", "-E", "UTF8", "--no-locale")
        options = f"-h 127.0.0.1 -p {port} -k '' -c wal_level=logical"
        run("pg_ctl", "start", "-w", "-l", "log", "-o", options)
        try:
            yield f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-w", "-m", "immediate")
