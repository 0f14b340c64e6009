"""Why a record is rejected. A problem is a code, plus 256 times the column that it concerns."""

from collections.abc import Sequence

from stream_nb import limits

(
    EMPTY, TOO_LARGE, BATCH_UNREADABLE, NOT_JSON, NOT_MSGPACK, NOT_OBJECT, NOT_UTF8, TOO_DEEP,
    NO_FIELDS, NO_LABEL, BAD_LABEL, OTHER_CLASS, BAD_WEIGHT, NOT_SCALAR, TOO_LONG, BAD_TOKENS,
    TOO_MANY_TOKENS, NOT_NUMBER, BAD_IMAGE, TOO_MANY_PIXELS, ANSWER_TOO_LARGE,
) = range(1, 22)  # fmt: skip

_REASONS = {
    EMPTY: ("empty", "the record is empty"),
    TOO_LARGE: ("too_large", f"the record is larger than {limits.RECORD_BYTES >> 20} MiB"),
    BATCH_UNREADABLE: (
        "bad_batch",
        f"its batch is malformed or expands past {limits.BATCH_BYTES >> 20} MiB",
    ),
    NOT_JSON: ("not_json", "the record is not valid JSON"),
    NOT_MSGPACK: ("not_msgpack", "the record is not a msgpack map of plain values"),
    NOT_OBJECT: ("not_object", "the record is not a JSON object or msgpack map"),
    NOT_UTF8: ("not_utf8", "the record is not valid UTF-8"),
    TOO_DEEP: ("too_deep", f"the record nests deeper than {limits.NESTING} levels"),
    NO_FIELDS: ("no_fields", "the record has none of the model's fields"),
    NO_LABEL: ("no_label", "the record has no label in {}"),
    BAD_LABEL: (
        "bad_label",
        f"{{}} is not a string, number or boolean of at most {limits.LABEL_BYTES:,} bytes",
    ),
    OTHER_CLASS: ("other_class", "{} is not one of --classes"),
    BAD_WEIGHT: ("bad_weight", f"{{}} is not a whole number within {limits.WEIGHT:,} of zero"),
    NOT_SCALAR: ("bad_value", "{} holds a list or an object, not one value"),
    TOO_LONG: ("too_long", f"{{}} has more than {limits.CHARACTERS:,} characters"),
    BAD_TOKENS: ("bad_tokens", "{} is not a list of strings or a map of whole counts from 0 up"),
    TOO_MANY_TOKENS: ("too_many_tokens", f"{{}} has more than {limits.TOKENS:,} tokens"),
    NOT_NUMBER: ("bad_number", f"{{}} is not a number within {limits.NUMBER:g} of zero"),
    BAD_IMAGE: ("bad_image", "{} is not a PNG or JPEG image (base64 in JSON)"),
    TOO_MANY_PIXELS: ("too_many_pixels", f"{{}} has more than {limits.PIXELS:,} pixels"),
    ANSWER_TOO_LARGE: ("answer_too_large", "its prediction is too large for the topic"),
}


def reason(problem: int) -> str:
    """A short name, from a fixed set."""
    return _REASONS[problem & 255][0]


def message(problem: int, columns: Sequence[str]) -> str:
    """A sentence that names the field, and never holds the record's contents."""
    return _REASONS[problem & 255][1].format(f"field {columns[problem >> 8]!r}")
