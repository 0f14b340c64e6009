"""The TLS context for a client's `ssl.*` settings, under Java's names or librdkafka's."""

import re
import secrets
import shlex
import ssl
import tempfile
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stream_nb.errors import UsageError, require

type _Properties = Mapping[str, str]

HOST_CHECK = "ssl.endpoint.identification.algorithm"
_CHECKS = {HOST_CHECK: "https", "enable.ssl.certificate.verification": "true"}
_AUTHORITY = (
    "ssl.truststore.location",
    "ssl.truststore.certificates",
    "ssl.ca.location",
    "ssl.ca.pem",
)
_KEYSTORE = "ssl.keystore.location"
_CERTIFICATE = ("ssl.keystore.certificate.chain", "ssl.certificate.location", "ssl.certificate.pem")
_KEY = ("ssl.keystore.key", "ssl.key.location", "ssl.key.pem")
_KEY_PASSWORDS = ("ssl.key.password", "ssl.keystore.password")
_TYPES = ("ssl.truststore.type", "ssl.keystore.type")
_VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
_JAVA_MAGIC = (b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce")

STORE_KEYS = {*_AUTHORITY, _KEYSTORE, *_CERTIFICATE, *_KEY, *_KEY_PASSWORDS}
KEYS = {
    *STORE_KEYS,
    *_CHECKS,
    *_TYPES,
    "ssl.truststore.password",
    "ssl.protocol",
    "ssl.enabled.protocols",
}


def client_context(settings: _Properties) -> ssl.SSLContext:
    """A context that verifies the broker's certificate and host name."""
    for key, value in _CHECKS.items():
        if settings.get(key, value).lower() != value:
            raise UsageError(
                f"certificates and host names are always verified: remove {key}, "
                f"or set it to {value}"
            )
    for key in _TYPES:
        # Only checked: Java itself reads PKCS12 under the type JKS, so the content decides.
        if settings.get(key, "PEM").upper() not in ("PEM", "PKCS12", "JKS"):
            raise UsageError(f"{key} must be PEM or PKCS12")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    _limit_versions(context, settings)
    _load_authorities(context, settings)
    _load_identity(context, settings)
    return context


def _limit_versions(context: ssl.SSLContext, settings: _Properties) -> None:
    newest = {"TLS": ssl.TLSVersion.TLSv1_3, **_VERSIONS}.get(settings.get("ssl.protocol", "TLS"))
    if newest is None:
        raise UsageError("ssl.protocol must be TLS, TLSv1.2 or TLSv1.3")
    enabled = re.split(r"[,\s]+", settings.get("ssl.enabled.protocols", ",".join(_VERSIONS)))
    versions = [v for name, v in _VERSIONS.items() if name in enabled and v <= newest]
    if not versions:
        raise UsageError("ssl.enabled.protocols and ssl.protocol must allow TLSv1.2 or TLSv1.3")
    context.minimum_version, context.maximum_version = min(versions), max(versions)


def _load_authorities(context: ssl.SSLContext, settings: _Properties) -> None:
    key = _one_of(settings, *_AUTHORITY)
    if key is None or (key, settings[key]) == ("ssl.ca.location", "probe"):
        context.load_default_certs()
    elif key == "ssl.ca.location" and Path(settings[key]).is_dir():
        context.load_verify_locations(capath=settings[key])
    else:
        store = _read(settings, key)
        if key == "ssl.truststore.location" and not _is_pem(store):
            store = _certificates(_open_pkcs12(store, settings, key, "ssl.truststore.password"))
        try:
            # Bundles have comments in any language, and `cadata` takes only ASCII.
            context.load_verify_locations(cadata=store.decode("ascii", "ignore"))
        except ssl.SSLError, ValueError:
            raise UsageError(f"{key} holds no certificate that can be read") from None


def _load_identity(context: ssl.SSLContext, settings: _Properties) -> None:
    certificate = _one_of(settings, _KEYSTORE, *_CERTIFICATE)
    key = _one_of(settings, _KEYSTORE, *_KEY)
    if not (certificate and key):
        if alone := certificate or key or next((k for k in _KEY_PASSWORDS if k in settings), None):
            raise UsageError(f"{alone} would be unused: mutual TLS needs a certificate and its key")
        return
    # Never None, or OpenSSL would ask for the password on the terminal.
    password = settings.get("ssl.key.password", "")
    pem = _read(settings, key)
    if key != _KEYSTORE:
        pem = _read(settings, certificate) + b"\n" + pem
    elif not _is_pem(pem):
        password = secrets.token_hex()
        pem = _identity(_open_pkcs12(pem, settings, key, "ssl.keystore.password"), password)
    try:
        # Python loads keys only from files. This one is private, and gone at once.
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(pem)
            context.load_cert_chain(file.name, password=password)
    except ssl.SSLError, ValueError:
        raise UsageError(
            f"cannot load {key}: it must hold the PEM key of the certificate in {certificate}, "
            "and ssl.key.password must open it if it is encrypted"
        ) from None
    except OSError as error:
        raise UsageError(f"loading {key} needs a writable TMPDIR: {error.strerror}") from None


def _one_of(settings: _Properties, *keys: str) -> str | None:
    given = [key for key in keys if key in settings]
    if len(given) > 1:
        raise UsageError(f"{' and '.join(given)} are both set: keep one")
    return given[0] if given else None


def _read(settings: _Properties, key: str) -> bytes:
    value = settings[key]
    if not key.endswith(".location"):
        return _unfold_pem(value)
    if _is_pem(value.encode()):
        raise UsageError(f"{key} must be a path, not the PEM text itself")
    try:
        return Path(value).expanduser().read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {key} {value!r}: {error.strerror}") from None


def _unfold_pem(text: str) -> bytes:
    """Put back the line breaks that a properties file takes out of PEM text."""
    blocks = re.findall(r"(-----BEGIN [A-Z ]+-----)([^-]*)(-----END [A-Z ]+-----)", text)
    return "".join(
        "\n".join([begin, *textwrap.wrap(re.sub(r"\s|\\n", "", body), 64), end, ""])
        for begin, body, end in blocks
    ).encode()


def _is_pem(store: bytes) -> bool:
    return b"-----BEGIN " in store


def _open_pkcs12(store: bytes, settings: _Properties, key: str, password_key: str) -> Any:
    if store.startswith(_JAVA_MAGIC):
        raise UsageError(
            f"{key} is in Java's own format, JKS; convert it, and name the new file there: "
            f"keytool -importkeystore -srckeystore {shlex.quote(settings[key])} "
            f"-destkeystore {shlex.quote(settings[key] + '.p12')} -deststoretype PKCS12"
        )
    require("cryptography", "pkcs12")
    from cryptography.hazmat.primitives.serialization import pkcs12

    try:
        return pkcs12.load_pkcs12(store, settings.get(password_key, "").encode() or None)
    except ValueError:
        raise UsageError(f"{key} is neither PEM nor PKCS12 that {password_key} opens") from None


def _certificates(store: Any) -> bytes:
    from cryptography.hazmat.primitives.serialization import Encoding

    entries = filter(None, [store.cert, *store.additional_certs])
    return b"".join(entry.certificate.public_bytes(Encoding.PEM) for entry in entries)


def _identity(store: Any, password: str) -> bytes:
    from cryptography.hazmat.primitives import serialization

    if store.key is None:
        raise UsageError(f"{_KEYSTORE} holds no private key: is it the trust store?")
    key: bytes = store.key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(password.encode()),
    )
    return _certificates(store) + key
