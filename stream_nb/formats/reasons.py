"""Why a record is rejected.

A record's error is 0, or one of these codes plus 256 times the column that it concerns.
"""

from collections.abc import Sequence

from stream_nb import limits
from stream_nb.jit import Flags, Int32s, inlined

_REASONS = [("", "")]


def _code(name: str, message: str) -> int:
    _REASONS.append((name, message))
    return len(_REASONS) - 1


# On a topic these two are no rejections. The record just has nothing to teach, or to be answered.
DELETED = _code("deleted", "the record is a tombstone, or the deletion of a row")
OTHER_ROLE = _code("other_role", "the record is for the other reader of its topic")

EMPTY = _code("empty", "the record is empty")
TOO_LARGE = _code("too_large", f"the record is larger than {limits.RECORD_BYTES >> 20} MiB")
BAD_BATCH = _code(
    "bad_batch", f"its batch is malformed or expands past {limits.BATCH_BYTES >> 20} MiB"
)
NOT_JSON = _code("not_json", "the record is not valid JSON")
NOT_MSGPACK = _code("not_msgpack", "the record is not a msgpack map of plain values")
NOT_OBJECT = _code("not_object", "the record is not a JSON object or msgpack map")
JSON_ARRAY = _code("not_object", "the record is a JSON array: send each element by itself")
ENCODED_TWICE = _code("not_object", "the record is a JSON object inside a string: encode it once")
FRAMED = _code("not_object", "the record starts with a schema's id: give --schema-registry")
ENVELOPED = _code("no_fields", "the record is in Kafka Connect's envelope: give --envelope connect")
CHANGE_EVENT = _code("no_fields", "the record is a Debezium change event: give --envelope debezium")
UNAVAILABLE = _code(
    "unavailable",
    "Debezium left out the unchanged value of {}: set REPLICA IDENTITY FULL on the table",
)
NO_PRIMARY_KEY = _code(
    "no_key", "the change event has no key: give the table a primary key, or message.key.columns"
)
NOT_A_ROW = _code("not_a_row", "the event is a TRUNCATE or a message, which changes no count")
BINARY_METADATA = _code("not_utf8", "the key or header that gives {} is not valid UTF-8")
NOT_UTF8 = _code("not_utf8", "the record is not valid UTF-8")
TOO_DEEP = _code("too_deep", f"the record nests deeper than {limits.NESTING} levels")
NO_FIELDS = _code("no_fields", "the record has none of the model's fields")
NO_LABEL = _code("no_label", "the record has no label in {}")
BAD_LABEL = _code(
    "bad_label", f"{{}} is not a string, number or boolean of at most {limits.LABEL_BYTES:,} bytes"
)
OTHER_CLASS = _code("other_class", "{} is not one of --classes")
BAD_WEIGHT = _code("bad_weight", f"{{}} is not a whole number within {limits.WEIGHT:,} of zero")
NOT_SCALAR = _code("bad_value", "{} holds a list or an object, not one value")
TOO_LONG = _code("too_long", f"{{}} has more than {limits.CHARACTERS:,} characters")
BAD_TOKENS = _code("bad_tokens", "{} is not a list of strings or a map of whole counts from 0 up")
TOO_MANY_TOKENS = _code("too_many_tokens", f"{{}} has more than {limits.TOKENS:,} tokens")
BAD_NUMBER = _code("bad_number", f"{{}} is not a number within {limits.NUMBER:g} of zero")
NO_TIME = _code("no_time", "the record has no time in {}")
BAD_TIME = _code("bad_time", "{} is not ISO 8601, nor seconds or milliseconds since 1970")
TOO_EARLY = _code("future_time", "the record's time is more than one window ahead of the clock")
NO_ORIGINAL = _code(
    "bad_weight", "a window of rows takes no _was or negative _weight, as its original leaves first"
)
BAD_IMAGE = _code("bad_image", "{} is not a PNG or JPEG image (base64 in JSON)")
TOO_MANY_PIXELS = _code("too_many_pixels", f"{{}} has more than {limits.PIXELS:,} pixels")
BAD_FRAME = _code("bad_frame", "the schema id in the record or its header is cut off or malformed")
UNKNOWN_SCHEMA = _code("unknown_schema", "the schema registry does not know the record's schema id")
BAD_SCHEMA = _code("bad_schema", "the record's schema cannot be used, and the log says why")
NOT_AVRO = _code("not_avro", "the record is cut off or does not fit its Avro schema")
PREDICTION_TOO_LARGE = _code("answer_too_large", "its prediction is too large for the topic")
NOT_A_LINE = _code(
    "not_a_line",
    "a bare line cannot hold a tab, a list, _weight, _was, a key or a header: use --format json",
)
EXPANDS = _code("too_large", "the record expands too far when it is decoded")
OUT_OF_RANGE = _code("out_of_range", "the record has a date, time or decimal that is out of range")
NOT_PROTOBUF = _code("not_protobuf", "the record is cut off or is not valid Protobuf")
NO_SUCH_MESSAGE = _code("no_such_message", "its message indexes name no message of its schema")
NO_ID = _code("no_id", "the record has no id in {}")
NO_INPUT = _code("no_input", "no input with the label's id came within --label-wait")
LATE_LABEL = _code("late_label", "the label came more than --label-wait after its input")
PAIR_TOO_LARGE = _code("too_large", "the input with its label is too large for the labeled topic")
BAD_VECTOR = _code("bad_vector", f"{{}} is not a list of up to {limits.VECTOR:,} finite numbers")
VECTOR_LENGTH = _code("vector_length", "{} has the wrong length for the model's vectors")


@inlined
def in_column(code: int, column: int) -> int:
    return code | column << 8


def are_rejections(errors: Int32s) -> Flags:
    return errors > OTHER_ROLE


def split(error: int) -> tuple[int, int]:
    """An error's code and column."""
    return error & 255, error >> 8


def name(error: int) -> str:
    """A short name, from a fixed set."""
    return _REASONS[split(error)[0]][0]


def message(error: int, columns: Sequence[str]) -> str:
    """A sentence that names the field, and never holds the record's contents."""
    code, column = split(error)
    return _REASONS[code][1].format(f"field {columns[column]!r}")
