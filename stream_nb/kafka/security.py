"""From the properties file of Kafka's Java tools, or of kcat, to kafka-python's arguments, and to a
schema registry's login.

No message here repeats a value that could be a secret.
"""

import base64
import logging
import os
import re
import ssl
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from jproperties import ParseError, Properties

from stream_nb.errors import UsageError
from stream_nb.kafka import tls
from stream_nb.settings import REGISTRY_VARIABLE, split_registry_url

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_LOGIN_MODULES = {
    "PLAIN": "PlainLoginModule",
    "SCRAM-SHA-256": "ScramLoginModule",
    "SCRAM-SHA-512": "ScramLoginModule",
}
_ALIASES = {"sasl.mechanisms": "sasl.mechanism", "metadata.broker.list": "bootstrap.servers"}
_SASL_KEYS = {"sasl.mechanism", "sasl.jaas.config", "sasl.username", "sasl.password"}
_KNOWN_KEYS = {"security.protocol", *_SASL_KEYS, *tls.KEYS}

# Broad on purpose, so that SASL_PASSWORD or producer.ssl.ca.location is not passed over.
_SECURITY_KEY = re.compile(
    r"(?:^|[._-])(?:ssl|tls|sasl|security|username|password)(?:$|[._-])|^config\.providers", re.I
)
_REGISTRY = "schema.registry."
_REGISTRY_PREFIXES = (_REGISTRY, "basic.auth.", "bearer.auth.")
_BASIC_SOURCE, _USER_INFO = "basic.auth.credentials.source", "basic.auth.user.info"
_BEARER_SOURCE, _TOKEN = "bearer.auth.credentials.source", "bearer.auth.token"
_BEARER_HEADERS = {
    "bearer.auth.logical.cluster": "target-sr-cluster",
    "bearer.auth.identity.pool.id": "Confluent-Identity-Pool-Id",
}
_REGISTRY_KEYS = {_BASIC_SOURCE, _USER_INFO, _BEARER_SOURCE, _TOKEN, *_BEARER_HEADERS, *tls.KEYS}
_KCAT_KEY = re.compile(
    r"^\s*(?:sasl\.(?:username|password)|ssl\.(?:ca|certificate|key)\.(?:location|pem))\s*=", re.M
)
_JAVA_KEY = re.compile(r"^\s*(?:sasl\.jaas|ssl\.truststore|ssl\.keystore\.type)", re.M)

_JAAS_OPTION = r"""([\w.]+)\s*=\s*("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s;"']+(?=[\s;]|$))"""
_JAAS = re.compile(
    rf"(?P<module>[\w.]+)\s+(?:required|requisite|sufficient|optional)"
    rf"(?P<options>(?:\s*{_JAAS_OPTION})*+)\s*;?",
    re.I,
)


class _Secret(str):
    """kafka-python's admin client logs the repr of its arguments."""

    def __repr__(self) -> str:
        return "'[hidden]'"


class RegistryAccess(NamedTuple):
    headers: dict[str, str]
    tls: ssl.SSLContext


def _above_debug(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG


def read_client_config(path: Path) -> dict[str, Any]:
    """Keyword arguments that kafka-python's consumer, producer and admin client all accept.

    They can hold an `SSLContext`, which does not pickle: give another process the path.
    """
    try:
        return _client_config(_read_settings(path))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def read_registry_access(url: str, path: Path | None) -> RegistryAccess:
    """The login and TLS for the registry at `url`.

    A login that was given in the URL waits in the environment, where workers find it too.
    """
    given = os.environ.get(REGISTRY_VARIABLE, "")
    bare, user_info = split_registry_url(given) if "@" in given else (None, "")
    try:
        settings = _read_settings(path) if path else {}
        own = _registry_settings(settings)
        if "https://" not in url and (unused := sorted(tls.STORE_KEYS & own.keys())):
            raise UsageError(f"{_REGISTRY}{unused[0]} would be unused: give an https:// URL")
        headers = _registry_login(own, settings, unquote(user_info) if bare == url else "")
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    try:
        return RegistryAccess(headers, tls.client_context(own))
    except UsageError as error:
        raise UsageError(f"{path}, among the settings under {_REGISTRY}*: {error}") from None


def _registry_settings(settings: dict[str, str]) -> dict[str, str]:
    """Without their prefix, which Confluent's clients allow before a login's names too."""
    own: dict[str, str] = {}
    for key, value in settings.items():
        name = key.removeprefix(_REGISTRY)
        if not key.startswith(_REGISTRY_PREFIXES):
            continue
        if name not in _REGISTRY_KEYS and (_SECURITY_KEY.search(name) or ".auth." in name):
            raise _unsupported(key)
        if own.setdefault(name, value) != value:
            raise UsageError(f"{name} is set twice, under two names: keep one")
    return own


def _registry_login(own: dict[str, str], kafka: dict[str, str], in_url: str) -> dict[str, str]:
    if own.get(_BEARER_SOURCE, "STATIC_TOKEN").upper() != "STATIC_TOKEN":
        raise UsageError(f"{_BEARER_SOURCE} supports only STATIC_TOKEN")
    source, inherited = own.get(_BASIC_SOURCE, "URL").upper(), ""
    if source == "SASL_INHERIT":
        inherited = "{sasl_plain_username}:{sasl_plain_password}".format(**_sasl_config(kafka))
    elif source not in ("URL", "USER_INFO"):
        raise UsageError(f"{_BASIC_SOURCE} must be URL, USER_INFO or SASL_INHERIT")
    basic = {in_url, own.get(_USER_INFO, ""), inherited} - {""}
    if len(basic) + (_TOKEN in own) > 1:
        raise UsageError("the schema registry is given two logins, here or in its URL: keep one")
    if ":" not in own.get(_USER_INFO, ":"):
        raise UsageError(f"{_USER_INFO} must read NAME:PASSWORD")
    for key in own.keys() & {_TOKEN, *_BEARER_HEADERS}:
        if not re.fullmatch("[!-~]+", own[key]):  # the HTTP library's error would repeat it
            raise UsageError(f"{key} must be ASCII, with no spaces")
    headers = {header: own[key] for key, header in _BEARER_HEADERS.items() if key in own}
    for login in basic:
        encoded = base64.b64encode(login.encode(errors="surrogateescape")).decode()
        headers["Authorization"] = _Secret(f"Basic {encoded}")
    if _TOKEN in own:
        headers["Authorization"] = _Secret(f"Bearer {own[_TOKEN]}")
    return headers


def _read_settings(path: Path) -> dict[str, str]:
    try:
        written = _parse(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read the Kafka settings: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError("this is not a properties file in UTF-8") from None
    except ParseError as error:
        raise UsageError(f"line {error.line_number} has a broken \\u escape") from None
    settings: dict[str, str] = {}
    for key, value in written.items():
        name, value = _ALIASES.get(key, key), value.strip()
        # An empty setting is an absent one, but for Java's way to turn host name checks off.
        if (value or name == tls.HOST_CHECK) and settings.setdefault(name, value) != value:
            raise UsageError(f"{name} is set twice, under two names: keep one")
    return settings


def _parse(text: str) -> dict[str, str]:
    if _KCAT_KEY.search(text) and not _JAVA_KEY.search(text):
        # kcat has no escapes: a backslash in a password is a backslash.
        pairs = re.findall(r"^[ \t]*([^#!\s=:]+)[ \t]*[=: \t](.*)$", text, re.M)
        return dict(pairs)
    properties = Properties()
    properties.load(text)
    return dict(properties.properties)


def _client_config(settings: dict[str, str]) -> dict[str, Any]:
    protocol = settings.get("security.protocol", "PLAINTEXT").upper()
    if protocol not in _PROTOCOLS:
        raise UsageError(f"security.protocol must be one of {', '.join(_PROTOCOLS)}")
    _refuse_unknown(settings)
    config: dict[str, Any] = {"security_protocol": protocol}
    if servers := settings.get("bootstrap.servers"):
        config["bootstrap_servers"] = re.sub(r"\w+://|\s", "", servers).strip(",")
    if protocol.startswith("SASL"):
        config |= _sasl_config(settings)
    else:
        _refuse_unused(settings, _SASL_KEYS, protocol, "SASL_SSL")
    if protocol.endswith("SSL"):
        config["ssl_context"] = tls.client_context(settings)
    else:
        _refuse_unused(settings, tls.STORE_KEYS, protocol, "SSL or SASL_SSL")
    return config


def _refuse_unknown(settings: dict[str, str]) -> None:
    for key in settings:
        ours = not key.startswith(_REGISTRY_PREFIXES)
        if ours and key not in _KNOWN_KEYS and _SECURITY_KEY.search(key):
            raise _unsupported(key)


def _unsupported(key: str) -> UsageError:
    return UsageError(
        f"the security setting {key!r} is unknown or not supported: "
        "correct or remove it (docs/security.md lists the supported ones)"
    )


def _refuse_unused(settings: dict[str, str], keys: set[str], protocol: str, fix: str) -> None:
    if unused := sorted(keys & settings.keys()):
        raise UsageError(
            f"security.protocol is {protocol}, which would leave {', '.join(unused)} unused: "
            f"set it to {fix}"
        )


def _sasl_config(settings: dict[str, str]) -> dict[str, Any]:
    mechanism = settings.get("sasl.mechanism", "").upper()
    if mechanism not in _LOGIN_MODULES:
        raise UsageError(f"sasl.mechanism must be set to one of {', '.join(_LOGIN_MODULES)}")
    login = {
        part: settings[f"sasl.{part}"]
        for part in ("username", "password")
        if f"sasl.{part}" in settings
    }
    if jaas := settings.get("sasl.jaas.config"):
        from_jaas = _jaas_options(jaas, mechanism)
        if not login.items() <= from_jaas.items():
            raise UsageError("sasl.jaas.config differs from sasl.username or sasl.password")
        login = from_jaas
    if not (login.get("username") and login.get("password")):
        raise UsageError(
            f"{mechanism} needs a user name and a password: "
            "set sasl.username and sasl.password, or sasl.jaas.config"
        )
    # These two dump every request at DEBUG, the login included.
    for logger in ("kafka.net.connection", "kafka.protocol.parser"):
        logging.getLogger(logger).addFilter(_above_debug)
    return {
        "sasl_mechanism": mechanism,
        "sasl_plain_username": login["username"],
        "sasl_plain_password": _Secret(login["password"]),
    }


def _jaas_options(jaas: str, mechanism: str) -> dict[str, str]:
    entry = _JAAS.fullmatch(jaas)
    # Java lets either module's name and password serve either mechanism.
    if not entry or entry["module"].rpartition(".")[2] not in _LOGIN_MODULES.values():
        raise UsageError(
            f"sasl.jaas.config must read: {_LOGIN_MODULES[mechanism]} required "
            'username="NAME" password="PASSWORD";'
        )
    options = {
        key: re.sub(r"\\(.)", r"\1", value[1:-1]) if value[0] in "\"'" else value
        for key, value in re.findall(_JAAS_OPTION, entry["options"])
    }
    # Only Kerberos reads the service name, yet many examples set it.
    if options.keys() - {"username", "password", "serviceName"}:
        raise UsageError("sasl.jaas.config supports only the options username and password")
    return options
