"""Stated limits. Input past one is refused with its reason; docs/records.md lists them."""

RECORD_BYTES = 16 << 20
BATCH_BYTES = 64 << 20  # one Kafka batch, decompressed
NESTING = 60
CHARACTERS = 4_000_000  # in one text field
TOKENS = 1_000_000  # in one tokens field
PIXELS = 50_000_000
VECTOR = 4_096  # numbers in one
WEIGHT = 1_000_000
NUMBER = 1e75
LABEL_BYTES = 1_000
CLASSES = 30_000  # the highest --max-classes
FIELDS = 1_000
