"""A real S3 server on loopback (SeaweedFS), and the variables that lead a client to it."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager, suppress

from obstore.exceptions import BaseError
from obstore.store import S3Store

from stream_nb.localkafka import HOST, free_port
from tests.support.commands import eventually
from tests.support.programs import need_program

BUCKET = "models"
WRITER, READER, SECRET = "AKIAWRITER0EXAMPLE", "AKIAREADER0EXAMPLE", "s3cr3t/0f+the/store"


def variables(port):
    """Credentials and an endpoint for every cloud. A client with none would look for its own."""
    url = f"http://{HOST}:{port}"
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": WRITER,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_METADATA_ENDPOINT": url,
        "AWS_ALLOW_HTTP": "true",
        "AZURE_STORAGE_ENDPOINT": f"{url}/account",
        "AZURE_STORAGE_ACCOUNT_NAME": "account",
        "AZURE_STORAGE_ACCOUNT_KEY": "czNjcjN0LTBmLWF6dXJl",
        "AZURE_MSI_ENDPOINT": url,
        "AZURE_ALLOW_HTTP": "true",
        "GOOGLE_BASE_URL": url,
        "GOOGLE_BEARER_TOKEN": "s3cr3t-0f-google",
        "GOOGLE_ALLOW_HTTP": "true",
    }


def keep_from_clouds():
    """Replace the developer's own settings by a port that refuses. Returns the socket to close."""
    for variable in list(os.environ):
        if variable.startswith(("AWS_", "AZURE_", "GOOGLE_")):
            del os.environ[variable]
    refusing = socket.socket()
    refusing.bind((HOST, 0))
    os.environ.update(variables(refusing.getsockname()[1]))
    return refusing


class S3Server:
    def __init__(self, port):
        self.port = port
        self.client = S3Store(
            BUCKET,
            endpoint=f"http://{HOST}:{port}",
            access_key_id=WRITER,
            secret_access_key=SECRET,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def read(self, key):
        return bytes(self.client.get(key).bytes())

    def keys(self, prefix):
        return sorted(each["path"] for each in self.client.list(prefix).collect())


@contextmanager
def s3_server(folder):
    rights = {WRITER: ["Admin", "Read", "Write", "List"], READER: ["Read", "List"]}
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
        for key, actions in rights.items()
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    server = S3Server(free_port())
    options = {"dir": folder, "ip": HOST, "ip.bind": HOST, "master.telemetry": "false"}
    options |= {"master.volumeSizeLimitMB": 4096, "volume.max": 0, "s3.config": folder / "s3.json"}
    for part in "master", "volume", "filer", "s3":
        options |= {f"{part}.port": free_port(), f"{part}.port.grpc": free_port()}
    options |= {"s3": "true", "s3.port": server.port, "s3.port.iceberg": 0}
    command = [need_program("weed"), "server", *(f"-{k}={v}" for k, v in options.items())]

    def has_bucket():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(BaseError, FileNotFoundError):
            return server.client.put("first", b"An administrator's first write makes the bucket.")

    with (folder / "log").open("w") as log:
        # A second volume would hold writes up for the server's first 15 s.
        env = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        eventually(has_bucket)
        yield server
    finally:
        process.kill()
        process.wait()
