"""What the decoders of a schema registry's formats share."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol
from uuid import UUID

from stream_nb.byte_strings import ByteStrings
from stream_nb.jit import Int32s

type SchemaId = int | UUID
type Wanted = frozenset[str] | None  # the paths that are read inside a value; None is all of it


class RegisteredSchema(NamedTuple):
    type: str  # AVRO, PROTOBUF or JSON
    text: str
    references: Mapping[str, RegisteredSchema]  # by the name under which `text` uses each


class SchemaSource(Protocol):
    def schemas(self, ids: Collection[SchemaId]) -> Mapping[SchemaId, RegisteredSchema]:
        """The schemas of those ids that are known by now. Raises RegistryOutageError."""


class Transcoder(Protocol):
    """Turns one schema's records into JSON objects that hold at least the wanted paths."""

    def __init__(self, schema: RegisteredSchema, wanted: Wanted) -> None:
        """Raises ValueError if the schema cannot be used."""

    def __call__(self, payloads: ByteStrings, errors: Int32s) -> ByteStrings:
        """`payloads` start after the schema's id. One with an error becomes an empty string."""


def wanted_in_field(wanted: Wanted, name: str) -> Wanted:
    """
    >>> wanted_in_field(frozenset({"a.b", "c"}), "a"), wanted_in_field(frozenset({"a"}), "b")
    (frozenset({'b'}), frozenset())
    """
    if wanted is None or name in wanted:
        return None
    return frozenset(path[len(name) + 1 :] for path in wanted if path.startswith(f"{name}."))


def wanted_in_elements(wanted: Wanted) -> Wanted:
    """Every element of a list is kept, so that each keeps its index."""
    if wanted is None or not all(rests := frozenset(path.partition(".")[2] for path in wanted)):
        return None
    return rests
