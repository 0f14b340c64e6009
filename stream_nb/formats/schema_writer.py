"""Writing JSON records in a registered schema, so that a topic's other consumers can read them."""

import base64
import datetime
import io
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec
import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import BadRecordError, require
from stream_nb.formats import reasons
from stream_nb.formats.avro_plan import AvroType, parse_schema
from stream_nb.formats.columns import FieldPath
from stream_nb.formats.json import JsonFormat
from stream_nb.formats.protobuf_schema import load_messages
from stream_nb.formats.registry import RegistryFormat, frame_of
from stream_nb.formats.schemas import RegisteredSchema, SchemaSource

type _Encode = Callable[[dict[str, Any]], bytes]  # raises ValueError if the record does not fit

_LOGICAL = {
    "date": datetime.date,
    "time-millis": datetime.time,
    "time-micros": datetime.time,
    "timestamp-millis": datetime.datetime,
    "timestamp-micros": datetime.datetime,
    "local-timestamp-millis": datetime.datetime,
    "local-timestamp-micros": datetime.datetime,
    "uuid": UUID,
}
# The Avro types that hold a JSON value as it is. A union's other branches are tried after them.
_NATURAL = {
    str: ("string", "enum"),
    bool: ("boolean",),
    int: ("int", "long"),
    float: ("double", "float"),
}


class SchemaWriter:
    """Writes records, and reads them back to see that the schema has lost none of their fields."""

    def __init__(
        self, registry: SchemaSource, id: int, schema: RegisteredSchema, paths: Sequence[FieldPath]
    ) -> None:
        """Raises ValueError if the schema cannot be used."""
        encoders = {"AVRO": _avro_encoder, "PROTOBUF": _protobuf_encoder, "JSON": _json_encoder}
        if schema.type not in encoders:
            raise ValueError(f"its type, {schema.type}, is not Avro, Protobuf or JSON")
        self._frame, self._encode = frame_of(id), encoders[schema.type](schema)
        self._given = JsonFormat(paths)
        self._written = RegistryFormat(registry, self._given)

    def __call__(self, records: ByteStrings, subject: str) -> ByteStrings:
        """Raises BadRecordError for the first record that does not fit."""

        def misfit(row: int, why: str) -> BadRecordError:
            return BadRecordError(row, "wrong_schema", f"it does not fit {subject}: {why}")

        encoded = []
        for row, record in enumerate(records.tolist()):
            try:
                encoded.append(self._frame + self._encode(_nested(msgspec.json.decode(record))))
            except (ValueError, msgspec.DecodeError) as error:
                raise misfit(row, ascii(str(error)[:300])[1:-1]) from None
        values, names = ByteStrings.of(encoded), self._given.names
        given, written = self._given.parse(records), self._written.parse(values)
        for row in np.flatnonzero(written.errors).tolist():
            raise misfit(row, reasons.message(int(written.errors[row]), names))
        had, has = (each.spans[:, :, 2] > each.spans[:, :, 1] for each in (given, written))
        for row, column in np.argwhere((had != has).T).tolist():
            lost = "has no place for" if had[column, row] else "would fill in the absent"
            raise misfit(row, f"the schema {lost} field {names[column]!r}")
        return values


def _nested(record: dict[str, Any]) -> dict[str, Any]:
    """
    >>> _nested({"ticket.subject": "a", "ticket.body": "b", "c": None})
    {'c': None, 'ticket': {'subject': 'a', 'body': 'b'}}
    """
    for key in [key for key in record if "." in key]:
        *steps, last = key.split(".")
        inner = record
        for step in steps:
            if not isinstance(inner := inner.setdefault(step, {}), dict):
                raise ValueError(f"field {key!r} is a path into a value that is no object")
        inner[last] = record.pop(key)
    return record


def _avro_encoder(schema: RegisteredSchema) -> _Encode:
    root, named = parse_schema(schema)
    write = require("fastavro", "registry").schemaless_writer
    # A schema that stands for all of its named types, even if it is a union.
    whole: AvroType = {"type": "record", "name": "", "fields": [{"name": "value", "type": root}]}
    whole |= {"__fastavro_parsed": True, "__named_schemas": named}

    def fit(value: Any, of: AvroType, path: str) -> Any:
        """The value as fastavro takes it. A file's columns hold numbers and dates as text."""
        match of := _resolved(of, named), value:
            case list(), _:
                natural = _NATURAL.get(type(value), ())
                branches = [_resolved(branch, named) for branch in of]
                errors = []
                for branch in sorted(branches, key=lambda each: each["type"] not in natural):
                    try:
                        return fit(value, branch, path)
                    except ValueError as error:
                        errors += [error] * (branch["type"] != "null")
                raise errors[0] if errors else ValueError(f"field {path[1:]!r} must be null")
            case {"type": "record" | "error", "fields": fields}, dict():
                return {
                    name: fit(value.get(name), field["type"], f"{path}.{name}")
                    for field in fields
                    if value.get(name := field["name"]) is not None or "default" not in field
                }
            case {"type": "array", "items": items}, list():
                return [fit(item, items, f"{path}.*") for item in value]
            case {"type": "map", "values": values}, dict():
                return {key: fit(item, values, f"{path}.{key}") for key, item in value.items()}
            case {"type": "null"}, None | "":
                return None
            case _, None:
                raise ValueError(f"the schema needs field {path[1:]!r}: add it, and --keep it")
        try:
            return _avro_scalar(value, of)
        except ValueError, TypeError, ArithmeticError, msgspec.ValidationError:
            kind = of.get("logicalType", of["type"])
            raise ValueError(f"field {path[1:]!r} is not of the schema's type, {kind}") from None

    def encode(record: dict[str, Any]) -> bytes:
        try:
            write(out := io.BytesIO(), whole, {"value": fit(record, root, "")})
        except (TypeError, ArithmeticError) as error:
            raise ValueError(error) from None
        return out.getvalue()

    return encode


def _resolved(of: AvroType, named: dict[str, AvroType]) -> AvroType:
    return named.get(of, {"type": of}) if isinstance(of, str) else of


def _avro_scalar(value: Any, of: AvroType) -> Any:
    logical = str(of.get("logicalType"))
    if logical == "decimal":
        return Decimal(str(value))
    if logical in _LOGICAL and isinstance(value, str):
        parsed: object = msgspec.convert(value, _LOGICAL[logical])
        if bool(getattr(parsed, "tzinfo", None)) != logical.startswith("timestamp"):
            raise ValueError("a time zone is missing, or has no place")
        return parsed
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    match of["type"], value:
        case "string", str() | int() | float():
            return text
        case "enum", _ if text in of["symbols"]:
            return text
        case "boolean", _:
            return msgspec.json.decode(text.lower(), type=bool)
        case "int" | "long", _:
            number, bits = int(text := text.removesuffix(".0")), 31 if of["type"] == "int" else 63
            if str(number) == text and -(2**bits) <= number < 2**bits:  # 007 is not 7
                return number
        case "float" | "double", _:
            return float(text)
        case "bytes" | "fixed", str():
            return base64.b64decode(value, validate=True)
    raise ValueError


def _protobuf_encoder(schema: RegisteredSchema) -> _Encode:
    """Records become the schema's first message, whose indexes are written as one zero."""
    json_format = require("google.protobuf.json_format", "registry")
    if not (messages := load_messages(schema)):
        raise ValueError("it has no message")
    message = require("google.protobuf.message_factory", "registry").GetMessageClass(messages[0])
    unwritable = require("google.protobuf.message", "registry").EncodeError

    def encode(record: dict[str, Any]) -> bytes:
        given = {name: value for name, value in record.items() if value != ""}
        try:
            filled = json_format.ParseDict(given, message(), ignore_unknown_fields=True)
            return b"\0" + bytes(filled.SerializeToString())
        except (json_format.ParseError, unwritable) as error:
            raise ValueError(error) from None

    return encode


def _json_encoder(schema: RegisteredSchema) -> _Encode:
    """A `$ref` is looked for only among the schema's references, and never fetched."""
    jsonschema = require("jsonschema", "registry")
    drafts = require("referencing.jsonschema", "registry")
    referencing = require("referencing", "registry")

    def resources(of: RegisteredSchema) -> Iterator[tuple[str, Any]]:
        for name, each in of.references.items():
            yield name, referencing.Resource.from_contents(decode(each.text), drafts.DRAFT7)
            yield from resources(each)

    decode = msgspec.json.decode
    try:
        tree, known = decode(schema.text), referencing.Registry().with_resources(resources(schema))
        kind = jsonschema.validators.validator_for(tree, jsonschema.Draft7Validator)
        kind.check_schema(tree)
    except msgspec.DecodeError, jsonschema.SchemaError, TypeError:
        raise ValueError("it is not a valid JSON Schema") from None
    validator = kind(tree, registry=known)

    def encode(record: dict[str, Any]) -> bytes:
        try:
            validator.validate(record)
        except jsonschema.ValidationError as error:
            raise ValueError(f"at {error.json_path}, {error.message}") from None
        except referencing.exceptions.Unresolvable as error:
            raise ValueError(f"the schema's {error.ref!r} is not among its references") from None
        return msgspec.json.encode(record)

    return encode
