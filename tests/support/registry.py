"""A stand-in for a schema registry, on loopback. That Confluent's client accepts it is its check.

It keeps each schema's text as it was given, and judges no compatibility.
"""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

NO_ROUTE = 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


class StandInRegistry:
    """Use it in a `with`. A test may set these at any time:

    authorization   the Authorization header that it demands
    intercept       a function of the path that may return (status, body) to answer in its place
    page            the most schemas in one page of its list
    """

    def __init__(self, tls=None):
        self.authorization, self.intercept, self.page = None, lambda path: None, 1000
        self.requests = []  # the path of each
        self._schemas, self._subjects, self._lock = {}, {}, threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        self._server.handle_error = lambda *_: None  # clients hang up on a slow answer
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def client(self, **settings):
        """Confluent's own."""
        from confluent_kafka.schema_registry import SchemaRegistryClient

        return SchemaRegistryClient({"url": self.url, **settings})

    def register(self, subject, schema, schema_type="AVRO", references=()):
        """Returns the id. Each reference is a dict of a name, a subject and a version."""
        entry = {"schema": schema if isinstance(schema, str) else json.dumps(schema)}
        entry |= {"schemaType": schema_type} if schema_type != "AVRO" else {}
        entry |= {"references": list(references)} if references else {}
        entry["guid"] = str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(entry)))
        with self._lock:
            same = (id for id, known in self._schemas.items() if known == entry)
            self._schemas[id := next(same, len(self._schemas) + 1)] = entry
            if id not in self._subjects.setdefault(subject, []):
                self._subjects[subject].append(id)
        return id

    def prefix(self, id, guid=False):
        """What stands before a record of this schema."""
        return (
            b"\1" + uuid.UUID(self._schemas[id]["guid"]).bytes if guid else b"\0" + id.to_bytes(4)
        )

    def _versions(self, subject):
        return [
            {"subject": subject, "version": version, "id": id, **self._schemas[id]}
            for version, id in enumerate(self._subjects.get(subject, ()), 1)
        ]

    def _answer(self, method, steps, query, body):
        match method, *steps:
            case "GET", "schemas":
                every = [each for name in sorted(self._subjects) for each in self._versions(name)]
                limit = min(int(query.get("limit", self.page)), self.page)
                return 200, every[int(query.get("offset", 0)) :][:limit]
            case "GET", "schemas", "ids", id if id.isdigit() and int(id) < 2**31:
                return _first([self._schemas.get(int(id))], 40403, "Schema")
            case "GET", "schemas", "guids", guid:
                found = (each for each in self._schemas.values() if each["guid"] == guid)
                return _first(found, 40403, "Schema")
            case "GET", "subjects":
                return 200, sorted(self._subjects)
            case "POST", "subjects", subject, "versions":
                kind, references = body.get("schemaType", "AVRO"), body.get("references")
                id = self.register(subject, body["schema"], kind, references)
                return 200, next(each for each in self._versions(subject) if each["id"] == id)
            case _, "subjects", subject, *_ if subject not in self._subjects:
                return _first((), 40401, "Subject")
            case "POST", "subjects", subject:
                found = (v for v in self._versions(subject) if v["schema"] == body["schema"])
                return _first(found, 40403, "Schema")
            case "GET", "subjects", subject, "versions", version:
                versions = reversed(self._versions(subject))
                found = (each for each in versions if version in ("latest", str(each["version"])))
                return _first(found, 40402, "Version")
        return NO_ROUTE


def _first(found, code, what):
    if entry := next(iter(found), None):
        return 200, entry
    return 404, {"error_code": code, "message": f"{what} not found"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        registry, url = self.server.registry, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        registry.requests.append(url.path)
        answer = registry.intercept(url.path)
        if registry.authorization not in (None, self.headers.get("Authorization")):
            answer = 401, {"error_code": 401, "message": "Unauthorized"}
        if not answer:
            steps = map(unquote, url.path.split("/")[1:])
            with registry._lock:
                answer = registry._answer(self.command, steps, dict(parse_qsl(url.query)), body)
        status, content = answer
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass
