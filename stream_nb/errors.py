"""The errors that stream-nb raises. Each message is one line that names the cause."""

import importlib
import sys
from types import ModuleType


class StreamNBError(Exception):
    """Something that a user can put right."""


class UsageError(StreamNBError, ValueError):
    """Options that are wrong, or wrong together."""


class InputError(StreamNBError, ValueError):
    """A record, row or file that cannot be read."""


class BadRecordError(InputError):
    """One record of a batch is bad. Whoever catches this knows where that row came from."""

    def __init__(self, row: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.row, self.reason = row, reason


class MissingExtraError(StreamNBError):
    """An optional library is not installed."""


class EmptyModelError(StreamNBError):
    """Predictions are wanted from a model that has learned nothing."""


class TooManyClassesError(StreamNBError):
    """A topic has more labels than --max-classes allows."""


class LostRecordsError(StreamNBError):
    """A run came to its end, but records were lost, or all of them were rejected."""


class SnapshotError(StreamNBError):
    """A snapshot that cannot be read or written, or does not fit its topic."""


class MergeError(SnapshotError, ValueError):
    """Two models that cannot be added together."""


class BrokerError(StreamNBError):
    """Kafka refused, and trying again will not help."""


class UnknownOutcomeError(BrokerError):
    """Kafka did not answer a commit, so all of a transaction was written or none."""


class LoginError(BrokerError):
    """Kafka refused the user name and password."""


class InstanceTakenError(BrokerError):
    """Something else has joined the consumer group under this replica's name."""


class OutageError(BrokerError):
    """Kafka did not answer or gave up a transaction; new clients may succeed."""


class UnreachableError(OutageError):
    """No broker answered at all, so the address may be wrong."""


class MissingTopicError(OutageError):
    """A topic has been deleted under the service, which waits for it to be made again."""


class FencedError(OutageError):
    """Another producer has taken over the transactional id, or a transaction has timed out."""


class RegistryOutageError(OutageError):
    """The schema registry did not answer, or refused the login. No record is rejected for it."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        advice = f"for example pip install '.[{extra}]' in its checkout"
        if module == "h5py" and sys.version_info >= (3, 15):
            advice = "under Python 3.14, since h5py has no build for 3.15"
        raise MissingExtraError(
            f"this needs {module.partition('.')[0]}: install stream-nb with the '{extra}' extra, "
            f"{advice}"
        ) from error
