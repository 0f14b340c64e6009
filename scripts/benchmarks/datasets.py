"""The public data sets, split the same way for every figure. Each folder credits its makers."""

import base64
import csv
import random
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stream_nb.settings import Schema

Examples = list[tuple[Any, str]]  # each input with its label

SENTENCES = ("mr", "subj", "cr", "sms", "trec")
# The sets of the two means in docs/performance.md, and then all of them.
TEXTS = ("thuocl", "trec", "trec50", "banking77", "mr", "subj", "cr", "reviews", "korean")
TABLES = ("letter", "kr.vs.kp", "vehicle", "segment", "spambase", "phoneme", "weather")
NAMES = (*TEXTS, "sms", *TABLES, "mushroom", "elec2", "eurosat")

_TABLES = {"mushroom": ("mushrooms.csv", "type"), "elec2": ("elec.csv", "class")}


class DataSet(NamedTuple):
    schema: Schema
    train: list[dict[str, Any]]  # records, with the label in `label`
    test: list[dict[str, Any]]


def load(data: Path, name: str) -> DataSet:
    """Any of NAMES, as records."""
    if name in (*_TABLES, *TABLES):
        parts = table(data, name) if name in _TABLES else table_split_at_random(data, name)
        kind = "category" if name in ("mushroom", "kr.vs.kp") else "number"
        schema = Schema.of(None, **{kind: parts[0][0][0]})
        return DataSet(schema, *([{**row, "label": y} for row, y in part] for part in parts))
    if name == "eurosat":
        field, parts = "image", eurosat(data)
    else:
        field, parts = "text", texts(data, name)
    records = ([{field: x, "label": y} for x, y in part] for part in parts)
    return DataSet(Schema.of(None, **{field: field}), *records)


def texts(data: Path, name: str) -> tuple[Examples, Examples]:
    """Any set of texts. banking77 has a split of its own, and stands in order of class."""

    def rows(file: str, text: str, label: str) -> Examples:
        with (data / name / file).open(encoding="utf-8", newline="") as lines:
            return [(row[text], row[label].strip()) for row in csv.DictReader(lines)]

    if name in ("thuocl", *SENTENCES):
        return thuocl(data) if name == "thuocl" else sentences(data, name)
    if name == "banking77":
        return rows("train.csv", "text", "category"), rows("test.csv", "text", "category")
    if name == "korean":
        labeled = rows("ChatbotData.csv", "Q", "label")
    elif name == "trec50":
        lines = _lines(data / "trec/TREC.train", "latin-1")
        labeled = [(text, label) for label, _, text in (line.partition(" ") for line in lines)]
    else:
        with tarfile.open(data / "reviews/review_polarity.tar.gz") as tar:
            files = (file for file in tar if file.name.endswith(".txt"))
            labeled = [
                (tar.extractfile(f).read().decode(), Path(f.name).parent.name) for f in files
            ]
    return _split((text, text, label) for text, label in labeled)


def thuocl(data: Path) -> tuple[Examples, Examples]:
    """Chinese words, less those that stand in several lists."""
    lists = defaultdict(set)
    for path in (data / "thuocl").glob("THUOCL_*.txt"):
        for line in _lines(path, "utf-8-sig"):
            lists[line.partition("\t")[0].strip()].add(path.stem.removeprefix("THUOCL_"))
    return _split((word, word, *labels) for word, labels in lists.items() if len(labels) == 1)


def sentences(data: Path, name: str) -> tuple[Examples, Examples]:
    """One of SENTENCES."""
    if name == "sms":
        lines = _lines(data / "sms/SMSSpamCollection", "utf-8")
        labeled = [(label, text) for label, _, text in (line.partition("\t") for line in lines)]
    elif name == "trec":
        lines = _lines(data / "trec/TREC.train", "latin-1")
        labeled = [(line.partition(":")[0], line.partition(" ")[2]) for line in lines]
    else:
        files = [path for path in (data / name).iterdir() if path.name != "SOURCE.txt"]
        labeled = [(path.suffix[1:], line) for path in files for line in _lines(path, "latin-1")]
    return _split((text, text, label) for label, text in labeled)


def table(data: Path, name: str) -> tuple[Examples, Examples]:
    """Rows of mushroom or elec2, as dicts."""
    file, label = _TABLES[name]
    rows = list(csv.DictReader(_lines(data / name / file, "utf-8")))
    labels = [row.pop(label) for row in rows]
    return _split((",".join(row.values()), row, y) for row, y in zip(rows, labels, strict=True))


def table_split_at_random(data: Path, name: str) -> tuple[Examples, Examples]:
    """One of TABLES, whose last column is the label. The others are named by their place."""
    if name in ("phoneme", "weather"):
        lines = _lines(data / name / f"{name}.csv", "utf-8")[name == "weather" :]
    else:
        lines = _lines(data / "uci" / f"{name}.arff", "latin-1")
        lines = [line.replace("'", "") for line in lines if line[0] not in "%@"]
    parts: tuple[Examples, Examples] = [], []
    for line, draw in zip(lines, np.random.default_rng(0).random(len(lines)), strict=True):
        *values, label = line.split(",")
        parts[int(draw < 0.2)].append(({f"x{at:02}": x for at, x in enumerate(values)}, label))
    random.Random(0).shuffle(parts[0])
    return parts


def eurosat(data: Path) -> tuple[Examples, Examples]:
    """Satellite JPEGs, in base64."""
    return _split(
        (path.name, base64.b64encode(path.read_bytes()).decode(), path.parent.name)
        for path in (data / "eurosat").glob("*/*.jpg")
    )


def _lines(path: Path, encoding: str) -> list[str]:
    with path.open(encoding=encoding) as file:
        return [line.strip() for line in file if line.strip()]


def _split(keyed: Iterable[tuple[str, Any, str]]) -> tuple[Examples, Examples]:
    """Hold out a fifth by key. Both parts come in a fixed, shuffled order."""
    ordered = sorted(keyed, key=lambda example: (example[0], example[2]))
    random.Random(0).shuffle(ordered)
    parts: tuple[Examples, Examples] = [], []
    for key, x, label in ordered:
        parts[zlib.crc32(key.encode()) % 5 == 0].append((x, label))
    return parts
