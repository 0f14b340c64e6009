"""Frozen settings, checked when they are made. Nothing here imports numba."""

import dataclasses
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple
from urllib.parse import urlsplit

from stream_nb import limits
from stream_nb.errors import UsageError

KINDS = ("text", "tokens", "image", "vector", "category", "date", "number")
EVENT_MODELS = ("multinomial", "bernoulli", "binary", "complement", "mixed")
PRIORS = ("learned", "uniform")
FORMATS = ("json", "msgpack", "text")
PREDICTION_FORMATS = ("json", "msgpack", "avro")
REGISTRY_VARIABLE = "STREAM_NB_SCHEMA_REGISTRY"
ENVELOPES = ("none", "connect", "debezium")
WEIGHT, WAS = "_weight", "_was"
# A Kafka record's own parts: the header that gives a label, and names for use as fields.
LABEL, KEY, HEADER, TIMESTAMP = "_label", "_key", "_header.", "_timestamp"
PREDICTION_FIELDS = {"label", "probability", "reason", "top", "explanation"}
PREDICTION_FIELDS |= {"partition", "offset", "model"}

# What new models are made with. Any change to the features of an input needs a new version.
FEATURISER_VERSION = 2
UNICODE_VERSION = "17.0.0"

BUCKETS = 16  # in the length of a window
_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_LONGEST_WINDOW = 36_500 * _UNITS["d"]


class Field(NamedTuple):
    name: str
    kind: str


@dataclass(frozen=True)
class Schema:
    """What a model reads from each record. It is fixed when the model is made."""

    fields: tuple[Field, ...] = (Field("text", "text"),)
    hash_bits: int | None = None
    featuriser: int = FEATURISER_VERSION
    unicode: str = UNICODE_VERSION
    pairs: str = "auto"  # whether pairs of fields are counted
    # Each vector field's, as given in `NAME:LENGTH`. One that was not given is added by the first
    # labeled vector, so every reader of this schema holds later ones to it.
    lengths: dict[str, int] = dataclasses.field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, hash_bits: int | None = None, **kinds: str | Iterable[str]) -> Schema:
        """A schema from field names by kind; with none, one text field called `text`.

        >>> Schema.of(text="title", number=["age"]).names
        ('title', 'age')
        """
        fields = tuple(
            Field(name, kind)
            for kind, names in kinds.items()
            for name in ([names] if isinstance(names, str) else names)
        )
        return cls(fields or cls.fields, hash_bits)

    def __post_init__(self) -> None:
        self._take_lengths()
        for name in self.names:
            if not isinstance(name, str) or name in ("", WEIGHT, WAS):
                raise UsageError(f"{name!r} cannot be the name of a field")
        _check_text(*self.names)
        _check_choice("pairs", self.pairs, ("auto", "off"))
        if len(self.fields) > limits.FIELDS:
            raise UsageError(f"{len(self.fields):,} fields are past the limit of {limits.FIELDS:,}")
        if len(set(self.names)) < len(self.names):
            raise UsageError(f"field {max(self.names, key=self.names.count)!r} is given twice")
        if self.hash_bits is not None and not 8 <= self.hash_bits <= 32:
            raise UsageError(f"hash bits must be from 8 to 32, not {self.hash_bits}")

    def _take_lengths(self) -> None:
        fields, given = [], dict[str, int]()
        for name, kind in self.fields:
            found = re.fullmatch(r"(.+):([0-9]{1,9})", str(name)) if kind == "vector" else None
            fields.append(Field(found[1] if found else name, kind))
            given |= {found[1]: int(found[2])} if found else {}
        if given:
            object.__setattr__(self, "fields", tuple(fields))
            object.__setattr__(self, "lengths", self.lengths | given)
        for length in self.lengths.values():
            if not 1 <= length <= limits.VECTOR:
                raise UsageError(f"a vector has 1 to {limits.VECTOR:,} numbers, not {length:,}")

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Field names in the order given, which is the order of values on a bare line."""
        return tuple(field.name for field in self.fields)

    @cached_property
    def canonical(self) -> tuple[Field, ...]:
        """Fields by kind and name, so that counts do not depend on the order of options."""
        return tuple(sorted(self.fields, key=lambda field: (KINDS.index(field.kind), field.name)))

    def named(self, kind: str) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields if field.kind == kind)

    @property
    def vectors(self) -> list[Field]:
        """The fields that are scored as vectors, in canonical order. Newer models' images are."""
        kinds = ("image", "vector") if self.featuriser > 1 else ("vector",)
        return [field for field in self.canonical if field.kind in kinds]

    @property
    def numbers_together(self) -> int:
        """How many number fields have their products counted."""
        numbers = len(self.named("number"))
        return numbers if numbers > 1 and self.featuriser > 1 else 0

    @property
    def counts_pairs(self) -> bool:
        columns = len(self.named("category") + self.named("number") + 3 * self.named("date"))
        return columns > 1 and self.pairs == "auto" and self.featuriser > 1

    def matches(self, other: Schema) -> bool:
        """Whether the two give every record the same features."""
        alike = all(other.lengths.get(name, n) == n for name, n in self.lengths.copy().items())
        return alike and self._essentials == other._essentials

    @property
    def _essentials(self) -> object:
        reads_unicode = self.featuriser > 1 or bool(self.named("text"))
        versions = self.featuriser, reads_unicode and self.unicode
        return self.canonical, self.hash_bits, versions, self.counts_pairs

    def upgraded(self) -> Schema:
        """The same fields, with the features that a new model gets."""
        return Schema(self.fields, self.hash_bits, pairs=self.pairs, lengths=self.lengths)

    def __str__(self) -> str:
        lengths = {name: f":{length}" for name, length in self.lengths.copy().items()}
        options = [f"--{kind} {name}{lengths.get(name, '')}" for name, kind in self.fields]
        options += [f"--hash-bits {self.hash_bits}"] * bool(self.hash_bits)
        return " ".join(options + ["--pairs off"] * (self.pairs == "off"))


def parse_duration(text: str) -> float | None:
    """
    >>> parse_duration("90s"), parse_duration("1.5h"), parse_duration("soon")
    (90.0, 5400.0, None)
    """
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhd])", text)
    return float(found[1]) * _UNITS[found[2]] if found else None


class WindowSize(NamedTuple):
    length: int  # in milliseconds, or in rows
    in_rows: bool

    @classmethod
    def parse(cls, text: str) -> WindowSize:
        """
        >>> str(WindowSize.parse("48h")), WindowSize.parse("96")
        ('2d', WindowSize(length=96, in_rows=True))
        """
        if re.fullmatch(r"[0-9]{1,12}", text) and int(text):
            return cls(int(text), True)
        if not 1 <= (seconds := round(parse_duration(text) or 0)) <= _LONGEST_WINDOW:
            raise UsageError(
                "--window takes a length from 1s to 100 years in s, m, h or d, such as 7d; "
                f"or a number of rows, or none; not {text!r}"
            )
        return cls(1000 * seconds, False)

    def bucket[Time](self, time: Time) -> Time:
        """Of one time, or of each in an array."""
        return time * BUCKETS // self.length  # type: ignore[operator,return-value]

    def start(self, bucket: int) -> int:
        """The first time in a bucket."""
        return -(-bucket * self.length // BUCKETS)

    def __str__(self) -> str:
        units = {"": 1} if self.in_rows else {unit: 1000 * n for unit, n in _UNITS.items()}
        return next(f"{self.length // n}{unit}" for unit, n in units.items() if not self.length % n)


@dataclass(frozen=True)
class ReadOptions:
    """How labeled records are read. With the schema, these decide what a log counts to."""

    label: str = "label"
    format: str = "json"
    classes: tuple[str, ...] | None = None
    max_classes: int = 1000
    envelope: str = "none"
    schema_registry: str | None = None  # its URL, with no login
    keyed: bool = False  # only the latest record of each key counts
    window: str | None = None  # only recent records count
    event_time: str | None = None  # the field that has a record's time, in place of its timestamp

    def __post_init__(self) -> None:
        if self.window is not None:  # so that equal lengths are spelled alike
            object.__setattr__(self, "window", str(WindowSize.parse(self.window)))
        if self.event_time and not self.needs_times:
            raise UsageError("--event-time needs a --window of time, such as 7d")
        if self.schema_registry and split_registry_url(self.schema_registry)[1]:
            raise UsageError("the schema registry's login cannot be stored with its URL")
        _check_choice("format", self.format, FORMATS)
        _check_choice("envelope", self.envelope, ENVELOPES)
        if self.envelope != "none" and self.format == "text":
            raise UsageError("a bare line has no envelope: leave out --envelope or --format text")
        if self.envelope == "debezium" and not self.keyed:
            raise UsageError("Debezium's events replace earlier ones: leave out --no-keyed")
        _check_text(self.label, self.event_time or "", *self.classes or ())
        if not 1 <= self.max_classes <= limits.CLASSES:
            raise UsageError(
                f"max classes must be from 1 to {limits.CLASSES:,}, not {self.max_classes}"
            )

    @property
    def window_size(self) -> WindowSize | None:
        return WindowSize.parse(self.window) if self.window else None

    @property
    def needs_times(self) -> bool:
        return bool((size := self.window_size) and not size.in_rows)

    @property
    def window_flags(self) -> str:
        event_time = f" --event-time {self.event_time}" * bool(self.event_time)
        return f"--window {self.window or 'none'}{event_time}"

    def check_for_topic(self) -> None:
        if self.window and not self.needs_times:
            raise UsageError(
                f"a topic's partitions have no common order, so its window cannot be {self.window} "
                "rows: give a length of time, such as --window 7d"
            )

    def check_window_against(self, stored: ReadOptions) -> None:
        """For counts that cannot be made again from a topic."""
        if self.window_flags != stored.window_flags:
            raise UsageError(
                f"the snapshot was made with {stored.window_flags}, not {self.window_flags}: "
                "leave those options out, or use another --model"
            )

    def counts_like(self, other: ReadOptions) -> bool:
        """Whether the two read the same labels and fields from a log, whatever their classes."""
        return str(self) == str(other)

    def __str__(self) -> str:
        envelope = f" --envelope {self.envelope}" * (self.envelope != "none")
        registry = " --schema-registry URL" * bool(self.schema_registry)  # which may move
        keyed = " --keyed" * self.keyed
        window = f" {self.window_flags}" * bool(self.window)
        return f"--label {self.label} --format {self.format}{envelope}{registry}{keyed}{window}"


@dataclass(frozen=True)
class Overrides:
    """The options that a user gave. Those left out come from the snapshot, else the defaults."""

    fields: tuple[Field, ...] = ()
    hash_bits: int | None = None
    label: str | None = None
    format: str | None = None
    classes: tuple[str, ...] | None = None
    max_classes: int | None = None
    envelope: str | None = None
    schema_registry: str | None = None  # "none" turns the snapshot's off
    keyed: bool | None = None
    window: str | None = None  # "none" turns the snapshot's off, and likewise for the next
    event_time: str | None = None
    pairs: str | None = None

    def schema(self, stored: Schema | None = None) -> Schema:
        stored = stored or Schema()
        hash_bits, pairs = self.hash_bits or stored.hash_bits, self.pairs or stored.pairs
        return replace(
            stored, fields=self.fields or stored.fields, hash_bits=hash_bits, pairs=pairs
        )

    def read_options(self, stored: ReadOptions | None = None) -> ReadOptions:
        stored = stored or ReadOptions()
        registry = self.schema_registry or stored.schema_registry
        keyed = stored.keyed or self.envelope == "debezium"
        window = stored.window if self.window is None else self.window
        event_time = self.event_time or (None if window == "none" else stored.event_time)
        return ReadOptions(
            self.label or stored.label,
            self.format or stored.format,
            tuple(sorted(set(self.classes))) if self.classes else stored.classes,
            stored.max_classes if self.max_classes is None else self.max_classes,
            self.envelope or stored.envelope,
            None if registry == "none" else registry,
            keyed if self.keyed is None else self.keyed,
            None if window == "none" else window,
            None if event_time == "none" else event_time,
        )

    def apply(self, stored: tuple[Schema, ReadOptions] | None) -> tuple[Schema, ReadOptions]:
        schema, options = stored or (None, None)
        return self.schema(schema), self.read_options(options)

    def check_against(self, stored: Schema) -> None:
        if not self.schema(stored).matches(stored):
            raise UsageError(
                f"the snapshot was made with {stored}, not {self.schema(stored)}: leave those "
                "options out, or use another --model"
            )


@dataclass(frozen=True)
class TopicNames:
    """The four topics and the consumer group."""

    name: str
    labeled: str
    unlabeled: str
    predictions: str
    rejected: str
    group: str

    @classmethod
    def of(cls, name: str, group: str | None = None, **topics: str | None) -> TopicNames:
        """
        >>> TopicNames.of("spam", predictions="verdicts").unlabeled
        'spam.unlabeled'
        """
        roles = ("labeled", "unlabeled", "predictions", "rejected")
        chosen = [topics.get(role) or f"{name}.{role}" for role in roles]
        for each in (name, *chosen):
            if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", each):
                raise UsageError(f"{each!r} cannot name a topic: use letters, digits and . _ -")
        distinct = chosen[chosen[0] == chosen[1] :]  # a keyed model may read one topic for both
        if len(set(distinct)) < len(distinct):
            raise UsageError(f"topic {max(distinct, key=distinct.count)} is given two roles")
        return cls(name, *chosen, group or name)  # type: ignore[call-arg]

    @property
    def one_input(self) -> bool:
        """Whether one topic has both the records that teach and those to be answered."""
        return self.labeled == self.unlabeled


@dataclass(frozen=True)
class ScoringOptions:
    """How counts become probabilities. Any of these can change with no replay."""

    event_model: str = "multinomial"
    alpha: float = 0.2
    weighting: str = "auto"

    def __post_init__(self) -> None:
        _check_choice("event model", self.event_model, EVENT_MODELS)
        _check_choice("weighting", self.weighting, ("auto", "off"))
        if not (math.isfinite(self.alpha) and 1e-12 <= self.alpha <= 1e12):
            raise UsageError(f"alpha must be from 1e-12 to 1e12, not {self.alpha}")

    def __str__(self) -> str:
        return f"--event-model {self.event_model} --alpha {self.alpha} --weighting {self.weighting}"


@dataclass(frozen=True)
class PredictionOptions:
    """How an answer is chosen, and what a prediction holds."""

    top: int = 0
    min_probability: float = 0.0
    keep: tuple[str, ...] = ()
    explain: bool = False
    threshold: tuple[tuple[str, float], ...] = ()  # each class that has one, with it
    priors: str = "learned"

    def __post_init__(self) -> None:
        _check_text(*self.keep)
        _check_choice("priors", self.priors, PRIORS)
        for name, probability in self.threshold:
            if not 0 < probability <= 1:
                raise UsageError(f"a threshold must be above 0 and at most 1, not {probability}")
            if probability != dict(self.threshold)[name]:
                raise UsageError(f"class {name!r} is given two thresholds")
        if self.top < 0:
            raise UsageError(f"top must be 0 or more, not {self.top}")
        if not 0 <= self.min_probability <= 1:
            raise UsageError(f"min probability must be from 0 to 1, not {self.min_probability}")
        for name in PREDICTION_FIELDS.intersection(self.keep):
            raise UsageError(f"cannot keep {name!r}: predictions have a field of that name")


def parse_threshold(text: str) -> tuple[str, float]:
    """
    >>> parse_threshold("a=b=0.9")
    ('a=b', 0.9)
    """
    name, _, probability = text.rpartition("=")
    if name:
        with suppress(ValueError):
            return name, float(probability)
    raise UsageError(f"a threshold is CLASS=PROBABILITY, such as spam=0.9, not {text!r}")


def split_registry_url(given: str) -> tuple[str, str]:
    """One URL or several, without any login; and the first login. No error repeats them.

    >>> split_registry_url("https://me:a/b@one:8081/, https://two")
    ('https://one:8081,https://two', 'me:a/b')
    """
    urls, logins = [], []
    for each in re.split(r",\s*(?=https?://)", given.strip()):
        scheme, _, rest = each.partition("://")
        login, _, address = rest.rpartition("@")
        urls.append(url := f"{scheme}://{address.rstrip('/')}")
        logins += [login] * bool(login)
        try:
            valid = (parts := urlsplit(url)).hostname and parts.port != 0
        except ValueError:
            valid = False
        if not (valid and re.fullmatch(r"https?://[!-~]+", url)) or re.search("[?#,]", url):
            raise UsageError("--schema-registry takes a URL such as http://localhost:8081, or none")
    return ",".join(urls), next(iter(logins), "")


def _check_text(*names: str) -> None:
    """Bytes of an argument that the locale cannot decode arrive as lone surrogates."""
    for name in names:
        if re.search(r"[\ud800-\udfff]", str(name)):
            raise UsageError(f"{name!r} is not text in this locale's encoding: use a UTF-8 locale")


def _check_choice(what: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{what} must be one of {', '.join(choices)}, not {value!r}")
