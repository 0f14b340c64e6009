"""The errors that stream-nb raises. Each message is one line that names the cause."""

import importlib
from types import ModuleType


class StreamNBError(Exception):
    """Something that a user can put right."""


class UsageError(StreamNBError, ValueError):
    """Options that are wrong, or wrong together."""


class InputError(StreamNBError, ValueError):
    """A record, row or file that cannot be read."""


class SnapshotError(StreamNBError):
    """A snapshot that cannot be read or written, or does not fit its topic."""


class BrokerError(StreamNBError):
    """Kafka refused, and trying again will not help."""


class OutageError(BrokerError):
    """Kafka did not answer or gave up a transaction; new clients may succeed."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise StreamNBError(
            f"this needs {module.partition('.')[0]}: install stream-nb with the '{extra}' extra, "
            f"for example pip install '.[{extra}]' in its checkout"
        ) from error
