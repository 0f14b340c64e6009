"""Damaged Protobuf records and descriptors, held against what the protobuf library reads."""

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from stream_nb.formats import reasons
from stream_nb.formats.protobuf import ProtobufTranscoder
from tests.fuzz import protobuf_schemas as schemas
from tests.fuzz.mutation import mutate


def case(random):
    file, messages = schemas.random_file(random)
    chosen = random.choices(messages, k=20)
    sound = [indexes + schemas.random_record(random, each, 3) for indexes, each in chosen]
    payloads = [each for payload in sound for each in (payload, mutate(random, payload))]
    names = [each.name for _, message in messages for each in message.fields] + ["*", "0", "12"]
    paths = (".".join(random.choices(names, k=random.randint(1, 3))) for _ in range(8))
    wanted = random.choice([None, frozenset(paths)])
    transcoder = ProtobufTranscoder(schemas.registered(file), wanted)
    results = schemas.transcode(transcoder, payloads)
    assert results[::2] == schemas.transcode(transcoder, sound)
    for (indexes, message), payload, result in zip(
        chosen, payloads[1::2], results[1::2], strict=True
    ):
        if isinstance(result, int):
            yield "records rejected"
            if result == reasons.NOT_PROTOBUF and payload.startswith(indexes):
                assert not _library_reads(message, payload[len(indexes) :]), payload
        else:
            yield "records read"
            assert isinstance(schemas.parse(result.decode(errors="replace")), dict)
    for alone in payloads[1:9:2]:  # with no neighbour's room to hide an overrun in
        schemas.transcode(transcoder, [alone])
    yield from _damaged_schema(random, file, wanted, payloads)


def _library_reads(message, body):
    try:
        GetMessageClass(message).FromString(body)
    except DecodeError:
        return False
    return True


def _rewired(random, serialized):
    """A descriptor that protoc would not make: odd map entries, or false well-known types."""
    file = FileDescriptorProto.FromString(serialized)
    messages = [each for outer in file.message_type for each in (outer, *outer.nested_type)]
    message = random.choice(messages)
    field = random.choice(message.field)
    match random.randrange(6):
        case 0:
            field.type = random.randint(1, 18)
        case 1:
            field.label = random.randint(1, 3)
        case 2:
            field.number = random.randint(1, 3)
        case 3:
            message.options.map_entry = not message.options.map_entry
        case 4:
            field.oneof_index = len(message.oneof_decl)
            message.oneof_decl.add(name="another")
        case 5:
            name = random.choice(["Struct", "ListValue"])
            only = {"name": "a", "number": 1, "label": random.choice([1, 3]), "type_name": name}
            file = FileDescriptorProto(package="google.protobuf")
            file.message_type.add(name=name, field=[only | {"type": "TYPE_MESSAGE"}])
    return file.SerializeToString()


def _damaged_schema(random, file, wanted, payloads):
    damaged = schemas.registered(random.choice([mutate, _rewired, _rewired])(random, file))
    try:
        transcoder = ProtobufTranscoder(damaged, wanted)
    except ValueError:
        yield "schemas refused"
    else:
        schemas.transcode(transcoder, payloads)
        yield "schemas read"
