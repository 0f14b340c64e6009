"""What went wrong with an object store, in words that hold no credential.

obstore's messages quote the URL, which can carry a signature, and the store's answer, which can
repeat a key or a token. So only a host, a status and an error code are taken from them.
"""

import os
import re

from stream_nb.errors import SnapshotError, UsageError

_PREFIXES = {"s3": "AWS_", "gs": "GOOGLE_", "az": "AZURE_"}
_LOGINS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS",
    "az": "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY",
}
_REQUEST = re.compile(r"Error performing \w+ (?:(\w+)://)?(?:[^/\s]*@)?([^/?\s]*)(\S*)")
_STATUS = re.compile(r"non-2xx status code: (\d{3})")
_CODE = re.compile(r"<Code>([A-Za-z.]{1,60})</Code>")
_METADATA_PATHS = "/latest/", "/computeMetadata/", "/metadata/identity/"
_IN_HEADERS = re.compile(
    r"[A-Z]+_(STORAGE_|DEFAULT_)?(ACCESS_KEY_ID|(SESSION_|BEARER_)?TOKEN|REGION|ACCOUNT_NAME)"
)
_ENDPOINTS = re.compile(r"[A-Z]+_(STORAGE_)?(ENDPOINT(_URL(_S3)?)?|BASE_URL)")
_URL = re.compile(r"https?://(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d{1,5})?(?:/[\w./~%-]*)?", re.ASCII)


class StoreOutageError(SnapshotError):
    """The store did not answer, or refused. A running service tries again."""


def check_variables(scheme: str) -> None:
    """obstore panics at these, as at the newline that ends a secret made with `echo`."""
    for name, value in _variables(scheme).items():
        if _IN_HEADERS.fullmatch(name) and not re.fullmatch(r"[!-~]*", value):
            raise UsageError(f"{name} has a space, a line break or another stray character")
        if _ENDPOINTS.fullmatch(name) and not _URL.fullmatch(value):
            raise UsageError(f"{name} must be a URL such as https://HOST:PORT, with no login")


def lacks_bucket(error: Exception) -> bool:
    return _found(_CODE, error) in ("NoSuchBucket", "ContainerNotFound")


def lacks_conditions(error: Exception) -> bool:
    refused = _found(_STATUS, error) == "501" or _found(_CODE, error) == "NotImplemented"
    return refused or isinstance(error, NotImplementedError)


def describe(error: Exception, scheme: str) -> str:
    text = str(error)
    if not (request := _REQUEST.search(text)):  # a wrong setting, or a download that broke off
        line = text.partition("\n")[0]
        values = sorted(_variables(scheme).items(), key=lambda each: -len(each[1]))
        for name, value in values:
            line = line.replace(value, f"${name}") if len(value) > 5 else line
        return re.sub(r'\?\S+|"(?!\$\w+").*', "", line)  # a query, or any other value
    protocol, host, path = request.groups()
    if path.startswith(_METADATA_PATHS):
        return f"no credentials are set, and this machine has no role: set {_LOGINS[scheme]}"
    if status := _found(_STATUS, error):
        answer = " ".join(filter(None, [host, "answered", status, _found(_CODE, error)]))
        return answer + _advice(status, error, scheme)
    if "BadScheme" in text and protocol == "http":
        return f"{host} has no TLS: to allow that, set {_PREFIXES[scheme]}ALLOW_HTTP=true"
    if "InvalidCertificate" in text:
        return f"the certificate of {host} is not trusted: name its authority in SSL_CERT_FILE"
    if "TimedOut" in text or "kind: Timeout" in text:
        return f"{host} did not answer in time"
    return f"{host} cannot be reached"


def _advice(status: str, error: Exception, scheme: str) -> str:
    if status in ("401", "403"):
        return f"; check the credentials ({_LOGINS[scheme]}, or the role) and what they allow"
    return "; check the bucket's name, or make it" if lacks_bucket(error) else ""


def _found(pattern: re.Pattern[str], error: Exception) -> str | None:
    return found[1] if (found := pattern.search(str(error))) else None


def _variables(scheme: str) -> dict[str, str]:
    return {name: text for name, text in os.environ.items() if name.startswith(_PREFIXES[scheme])}
