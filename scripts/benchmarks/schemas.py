"""The words as Avro and Protobuf in Confluent's framing, by fastavro and protobuf themselves."""

import io

import fastavro
from google.protobuf import message_factory

from stream_nb.formats.protobuf_schema import load_messages
from stream_nb.formats.schemas import RegisteredSchema

_AVRO = {
    "type": "record",
    "name": "Word",
    "fields": [
        {"name": "id", "type": ["null", "long"], "default": None},
        {"name": "text", "type": "string"},
        {"name": "label", "type": ["null", "string"], "default": None},
    ],
}
_PROTO = 'syntax = "proto3"; message Word { int64 id = 1; string text = 2; string label = 3; }'
_AVRO_FRAME, _PROTO_FRAME = b"\0\0\0\0\1", b"\0\0\0\0\2\0"


def register(registry):
    assert registry.register("avro", _AVRO) == _AVRO_FRAME[4]
    assert registry.register("protobuf", _PROTO, "PROTOBUF") == _PROTO_FRAME[4]


def avro():
    """A function that encodes a record, and one that decodes it."""
    schema, read = fastavro.parse_schema(_AVRO), fastavro.schemaless_reader

    def encode(record):
        fastavro.schemaless_writer(out := io.BytesIO(), schema, record)
        return _AVRO_FRAME + out.getvalue()

    return encode, lambda value: read(io.BytesIO(value[5:]), schema)


def protobuf():
    (descriptor,) = load_messages(RegisteredSchema("PROTOBUF", _PROTO, {}))
    message = message_factory.GetMessageClass(descriptor)

    def decode(value):
        word = message.FromString(value[6:])
        return {"id": word.id, "text": word.text, "label": word.label}

    return lambda record: _PROTO_FRAME + message(**record).SerializeToString(), decode


CODECS = {"avro": avro, "protobuf": protobuf}
