import json

from stream_nb.settings import Schema
from stream_nb.sources import SourceOptions, read


def reading(schema=None, **options):
    return SourceOptions(schema or Schema(), **options)


def records(source, schema=None, **options):
    chunks = read(str(source), reading(schema, **options))
    return [json.loads(line) for rows in chunks for line in rows.jsonl.splitlines()]


def places(source, schema=None, **options):
    chunks = read(str(source), reading(schema, **options))
    return [rows.where(index) for rows in chunks for index in range(rows.jsonl.count(b"\n"))]
