"""The registry's client and the framing, against the stand-in. No broker is needed."""

import base64
import json
import logging
import pickle
import ssl
import time
from random import Random
from uuid import UUID

import pytest

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import BrokerError, RegistryOutageError, UsageError
from stream_nb.formats import reasons
from stream_nb.formats.registry import RegistryDecoder, frame_of, without_schema_header
from stream_nb.kafka import registry as client
from stream_nb.kafka.outgoing import decode_headers, encode_headers
from stream_nb.kafka.registry import SchemaRegistry
from stream_nb.localkafka import free_port
from stream_nb.settings import REGISTRY_VARIABLE, Overrides, ReadOptions, split_registry_url
from tests.fuzz.avro import with_headers
from tests.fuzz.avro_schemas import long, sized
from tests.support.certificates import issue
from tests.support.registry import NO_ROUTE, StandInRegistry

WORD = {"type": "record", "name": "Word", "fields": [{"name": "text", "type": "string"}]}
PEAR, PEAR_JSON = sized(b"pear"), b'{"text":"pear"}'
SECRET = "s3/cr+et"
BASIC = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()


@pytest.fixture
def server():
    with StandInRegistry() as server:
        assert server.register("words-value", WORD) == 1
        yield server


@pytest.fixture
def decoder(server):
    return RegistryDecoder(SchemaRegistry(server.url))


def decode(decoder, values, headers=None):
    """Each record's error, or else its JSON."""
    given = with_headers(values, headers) if headers else [ByteStrings.of(values)]
    json, errors, *_ = decoder.decode(*given)
    return [error or text for text, error in zip(json.tolist(), errors.tolist(), strict=True)]


def schema_header(*values):
    return long(len(values)) + b"".join(sized(b"__value_schema_id") + sized(v) for v in values)


def config(folder, text):
    (path := folder / "client.properties").write_text(text)
    return path


def test_every_form_of_the_framing_in_one_batch(server, decoder):
    proto = 'syntax = "proto3"; message A {} message B { string text = 1; }'
    avro, by_guid = server.prefix(1), server.prefix(1, guid=True)
    protobuf = server.prefix(server.register("p", proto, "PROTOBUF"), guid=True)
    as_json = server.prefix(server.register("j", "{}", "JSON"))
    cases = [
        (avro + PEAR, b"\0", PEAR_JSON),
        (by_guid + PEAR, b"\0", PEAR_JSON),
        (PEAR, schema_header(by_guid), PEAR_JSON),
        (PEAR, schema_header(as_json, avro), PEAR_JSON),
        (as_json + PEAR_JSON, encode_headers([("trace", "1")]), PEAR_JSON),
        (protobuf + b"\2\2\n\4pear", b"\0", PEAR_JSON),
        (b"\n\4pear", schema_header(protobuf + b"\2\2"), PEAR_JSON),
        (b"", schema_header(protobuf + b"\2\2"), b'{"text":""}'),
        (PEAR_JSON, b"\0", b""),
        (b"", b"\0", b""),
        (avro[:4], b"\0", reasons.BAD_FRAME),
        (by_guid[:16], b"\0", reasons.BAD_FRAME),
        (PEAR, schema_header(b""), reasons.BAD_FRAME),
        (PEAR, schema_header(b"\2" * 17), reasons.BAD_FRAME),
        (frame_of(99) + PEAR, b"\0", reasons.UNKNOWN_SCHEMA),
        (frame_of(2**32 - 1) + PEAR, b"\0", reasons.UNKNOWN_SCHEMA),
        (b"\1" * 17 + PEAR, b"\0", reasons.UNKNOWN_SCHEMA),
        (server.prefix(server.register("x", "", "XML")), b"\0", reasons.BAD_SCHEMA),
    ]
    values, headers, expected = map(list, zip(*cases, strict=True))
    assert decode(decoder, values, headers) == expected
    for value, header, alone in cases:
        assert decode(decoder, [value], [header]) == [alone]
    decoded = decoder.decode(*with_headers(values, headers))
    assert decoded.schema_types()[3:11] == ["AVRO", "JSON", *["PROTOBUF"] * 3, None, None, None]
    assert (~decoded.framed).nonzero()[0].tolist() == [8, 9]
    assert decode(decoder, []) == []


def test_a_new_value_keeps_every_header_but_the_old_schemas():
    given = [("a", "1"), ("__value_schema_id", "x"), ("__key_schema_id", "y")]
    headers = ByteStrings.of([encode_headers(each) for each in (given, given[1:2], [], given[:1])])
    kept = without_schema_header(headers).tolist()
    assert kept == [encode_headers(given[::2]), b"\0", b"\0", encode_headers(given[:1])]
    assert decode_headers(kept[0]) == {"a": b"1", "__key_schema_id": b"y"}


def test_a_schema_and_each_of_its_references_are_fetched_once(server, decoder):
    server.register("a/b", WORD)
    word = {"name": "Word", "subject": "a/b", "version": 1}
    ids = [
        server.register(name, ["null", name, "Word"], references=[word]) for name in ("int", "long")
    ]
    for _ in range(2):
        assert decode(decoder, [frame_of(id) + b"\4" + PEAR for id in ids]) == [PEAR_JSON] * 2
    assert sorted(server.requests) == [
        *(f"/schemas/ids/{id}" for id in ids),
        "/subjects/a%2Fb/versions/1",
    ]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((500, {"error_code": 50001}), "HTTP status 500"),
        ((429, b""), "HTTP status 429"),
        ((401, BASIC.encode()), "refused the login"),
        ((403, {"error_code": 40301}), "refused the login"),
        ((404, b"<h1>Not Found</h1>"), "check its URL"),
        (NO_ROUTE, "check its URL"),
        ((302, b""), "check its URL"),
        ((200, b"<h1>Sign in</h1>"), "check its URL"),
        (
            (200, {"schema": "[]", "references": [{"name": "a", "subject": "a", "version": 1}]}),
            "end",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else each[0],
)
@pytest.mark.parametrize("guid", [False, True])
def test_no_clear_answer_is_an_outage_that_lasts_until_there_is_one(server, answer, said, guid):
    registry, record = SchemaRegistry(server.url), [server.prefix(1, guid) + PEAR]
    decoder, server.intercept = RegistryDecoder(registry), lambda _: answer
    for attempt in lambda: decode(decoder, record), registry.retry:
        with pytest.raises(RegistryOutageError, match=said) as raised:
            attempt()
        assert BASIC not in str(pickle.loads(pickle.dumps(raised.value)))
    server.intercept = lambda _: None
    registry.retry()
    assert decode(decoder, record) == [PEAR_JSON]


def test_a_registry_that_is_down_or_slow_is_an_outage_unless_another_answers(server, monkeypatch):
    down = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(RegistryOutageError, match="cannot be reached"):
        SchemaRegistry(down).schemas([1])
    assert SchemaRegistry(f"{down},{server.url}").schemas([1])[1].type == "AVRO"
    monkeypatch.setattr(client, "TIMEOUT", 0.05)
    server.intercept = lambda _: time.sleep(0.5)
    with pytest.raises(RegistryOutageError, match="in time"):
        SchemaRegistry(server.url).schemas([1])


def test_a_guid_is_unknown_to_a_registry_from_before_guids(server, decoder):
    server.intercept = lambda path: NO_ROUTE if "guids" in path else None
    values = [b"\1" * 20, frame_of(1) + PEAR]
    assert decode(decoder, values) == [reasons.UNKNOWN_SCHEMA, PEAR_JSON]


def test_an_unknown_id_is_asked_for_once_a_fetch_and_is_read_once_it_is_registered(server, decoder):
    fetched = ByteStrings.of([frame_of(2) + PEAR] * 10)
    for row in range(10):
        assert decoder.decode(fetched.take([row])).errors[0] == reasons.UNKNOWN_SCHEMA
    assert len(server.requests) == 1
    assert server.register("words-value", WORD | {"doc": "a later version"}) == 2
    assert decode(decoder, [frame_of(2) + PEAR]) == [PEAR_JSON]


@pytest.mark.parametrize("guid", [False, True])
def test_a_flood_of_unknown_ids_takes_a_few_requests_and_hides_no_valid_id(server, decoder, guid):
    random, server.page = Random(0), 2
    for turn in range(3):
        new = server.prefix(server.register(f"s{turn}", WORD | {"doc": str(turn)}), guid)
        flood = [frame_of(at) for at in range(10, 2510)]
        flood += [b"\1" + random.randbytes(16) for _ in range(2500)]
        flood.insert(row := random.randrange(5000), new + PEAR)
        server.requests.clear()
        decoded = decode(decoder, flood)
        assert decoded.pop(row) == PEAR_JSON
        assert set(decoded) == {reasons.UNKNOWN_SCHEMA}
        assert len(server.requests) <= 5


def test_many_valid_ids_need_no_list(server, decoder):
    ids = [server.register("many", WORD | {"doc": str(at)}) for at in range(30)]
    assert decode(decoder, [frame_of(id) + PEAR for id in ids]) == [PEAR_JSON] * 30
    assert "/schemas" not in server.requests


@pytest.mark.parametrize("listing", [NO_ROUTE, (500, b""), (200, [])], ids=lambda each: each[0])
def test_with_no_list_to_trust_each_id_is_asked_for_at_a_bounded_rate(
    server, decoder, listing, monkeypatch
):
    decode(decoder, [frame_of(1) + PEAR])
    server.register("other", WORD | {"doc": ""})
    server.intercept, waits = lambda path: listing if path == "/schemas" else None, []
    clock = type("Clock", (), {"monotonic": lambda: 1e6, "sleep": waits.append})
    monkeypatch.setattr(client, "time", clock)
    decoded = decode(decoder, [frame_of(id) + PEAR for id in range(2, 151)])
    assert decoded == [PEAR_JSON] + [reasons.UNKNOWN_SCHEMA] * 148
    assert 1 <= round(waits[-1], 6) < 1.1  # about 150 requests: 100 at once, then 50 a second


def test_registering_looks_first_and_says_when_it_is_refused(server):
    registry = SchemaRegistry(server.url)
    assert registry.latest("new") is None
    assert registry.register("new", '"int"') == registry.latest("new")[0] == 2
    server.intercept = lambda path: (409, {"message": "unfit"}) if path.endswith("ions") else None
    assert registry.register("new", '"int"') == 2
    with pytest.raises(BrokerError, match=r"refused a new version of new \('unfit'\)"):
        registry.register("new", '"long"')


@pytest.mark.parametrize(
    ("text", "demanded"),
    [
        (f"basic.auth.credentials.source=USER_INFO\nbasic.auth.user.info=me:{SECRET}", BASIC),
        (f"schema.registry.basic.auth.user.info=me:{SECRET}", BASIC),
        (
            "basic.auth.credentials.source=SASL_INHERIT\nsasl.mechanism=PLAIN\n"
            f"sasl.username=me\nsasl.password={SECRET}",
            BASIC,
        ),
        (f"bearer.auth.token={SECRET}\nbearer.auth.logical.cluster=a", f"Bearer {SECRET}"),
    ],
    ids=["user info", "prefixed", "inherited", "token"],
)
def test_a_login_is_read_again_after_a_refusal_and_reaches_no_log(
    server, tmp_path, caplog, text, demanded
):
    caplog.set_level(logging.DEBUG)
    server.authorization = demanded
    registry = SchemaRegistry(server.url, config(tmp_path, text.replace(SECRET, "stale")))
    with pytest.raises(RegistryOutageError, match="refused the login"):
        registry.schemas([1])
    config(tmp_path, text)
    assert json.loads(registry.schemas([1])[1].text) == WORD
    assert not any(part in caplog.text + repr(vars(registry)) for part in (SECRET, BASIC[6:]))


@pytest.mark.parametrize("password", [SECRET, "s3%2Fcr%2Bet"])
def test_a_login_in_the_url_goes_only_to_that_url(server, monkeypatch, password):
    monkeypatch.setenv(REGISTRY_VARIABLE, server.url.replace("//", f"//me:{password}@"))
    with StandInRegistry() as other:
        server.authorization = other.authorization = BASIC
        assert SchemaRegistry(server.url).schemas([1])
        with pytest.raises(RegistryOutageError, match="refused the login"):
            SchemaRegistry(other.url).schemas([1])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"basic.auth.user.info={SECRET}", "NAME:PASSWORD"),
        (f"basic.auth.user.info=a:{SECRET}\nbearer.auth.token=b", "two logins"),
        (f"basic.auth.userinfo=a:{SECRET}", "unknown or not supported"),
        (f"bearer.auth.token=é{SECRET}", "ASCII"),
        ("bearer.auth.credentials.source=OAUTHBEARER", "only STATIC_TOKEN"),
        ("basic.auth.credentials.source=VAULT", "USER_INFO"),
        ("schema.registry.ssl.ca.location=ca.pem", "https://"),
        ("schema.registry.enable.ssl.certificate.verification=false", "always verified"),
    ],
)
def test_settings_that_would_not_work_are_refused(tmp_path, text, said):
    with pytest.raises(UsageError, match=said) as raised:
        SchemaRegistry("http://127.0.0.1:1", config(tmp_path, text))
    assert SECRET not in str(raised.value)


def test_mutual_tls_and_an_authority_that_is_not_trusted(tmp_path):
    authority = issue("authority")
    (tmp_path / "ca.pem").write_text(authority.certificate_pem())
    for name in "server", "client":
        identity = issue(name, authority, "127.0.0.1")
        (tmp_path / name).write_text(identity.certificate_pem() + identity.key_pem())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server")
    context.load_verify_locations(tmp_path / "ca.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    trust = f"schema.registry.ssl.truststore.location={tmp_path}/ca.pem\n"
    identity = f"schema.registry.ssl.keystore.location={tmp_path}/client\n"
    with StandInRegistry(context) as server:
        server.register("words-value", WORD)
        assert SchemaRegistry(server.url, config(tmp_path, trust + identity)).schemas([1])
        for text, said in (trust, "cannot be reached"), (identity, "CERTIFICATE_VERIFY_FAILED"):
            with pytest.raises(RegistryOutageError, match=said):
                SchemaRegistry(server.url, config(tmp_path, text)).schemas([UUID(int=1)])


@pytest.mark.parametrize(
    "url", ["host:8081", f"me:{SECRET}@host", "ftp://host", f"http://me:{SECRET}", "http://h?key=1"]
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(UsageError, match="takes a URL") as raised:
        split_registry_url(url)
    assert SECRET not in str(raised.value)


def test_a_registry_may_move_but_not_come_or_go():
    stored = ReadOptions(schema_registry="http://one")
    assert Overrides().read_options(stored) == stored
    assert Overrides(schema_registry="http://two").read_options(stored).counts_like(stored)
    assert Overrides(schema_registry="none").read_options(stored) == ReadOptions()
    assert not stored.counts_like(ReadOptions())
    with pytest.raises(UsageError, match="cannot be stored"):
        ReadOptions(schema_registry="http://me:secret@one")
