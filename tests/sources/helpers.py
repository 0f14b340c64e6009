import json

from stream_nb.settings import Schema
from stream_nb.sources import SourceOptions, read


def source_options(schema=None, **options):
    return SourceOptions(schema or Schema(), **options)


def records(source, schema=None, **options):
    chunks = read(str(source), source_options(schema, **options))
    return [json.loads(line) for rows in chunks for line in rows.jsonl.splitlines()]


def places(source, schema=None, **options):
    chunks = read(str(source), source_options(schema, **options))
    return [rows.where(index) for rows in chunks for index in range(rows.jsonl.count(b"\n"))]
