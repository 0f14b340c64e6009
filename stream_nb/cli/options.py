"""Options that several commands share, and the settings that they make."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click import option

from stream_nb.settings import (
    EVENT_MODELS,
    FORMATS,
    KINDS,
    Field,
    Overrides,
    PredictionOptions,
    ReadOptions,
    Schema,
    ScoringOptions,
    TopicNames,
)  # fmt: skip

if TYPE_CHECKING:
    from stream_nb.kafka.cluster import Cluster
    from stream_nb.sources import SourceOptions

Command = TypeVar("Command", bound=Callable[..., Any])
FILE = click.Path(dir_okay=False, path_type=Path)


def _group(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for each in reversed(options):
            command = each(command)
        return command

    return decorate


def _field(kind: str, help: str) -> Callable[[Any], Any]:
    return option(f"--{kind}", multiple=True, metavar="FIELD", help=f"{help} Repeatable.")


# fmt: off
model = _group(
    option("--name", default="stream-nb", show_default=True,
           help="Prefix of the topics; name of the group and the snapshot."),
    option("--model", type=FILE, help="The snapshot.  [default: NAME.msgpack]"),
)
cluster = _group(
    option("--bootstrap", metavar="HOST:PORT", help="Kafka's address.  [default: localhost:9092]"),
    option("--kafka-config", type=click.Path(exists=True, dir_okay=False, path_type=Path),
           help="A properties file with TLS and SASL settings."),
    *(option(f"--{role}-topic", metavar="TOPIC", help=f"[default: NAME.{role}]")
      for role in ("labeled", "unlabeled", "predictions", "rejected")),
    option("--group", help="The consumer group of the scorers.  [default: NAME]"),
    option("--format", type=click.Choice(FORMATS), help="Of records on topics.  [default: json]"),
)
fields = _group(
    _field("text", "Words or sentences; the default is one field, text."),
    _field("tokens", "A list of strings or a map of counts."),
    _field("category", "One of a set of values."),
    _field("number", "A number."),
    _field("image", "A PNG or JPEG image."),
    option("--label", metavar="FIELD", help="The field that holds the class.  [default: label]"),
)
learning = _group(
    option("--classes", metavar="A,B", help="Reject other labels."),
    option("--max-classes", type=int, help="Halt at one more than this.  [default: 1000]"),
    option("--hash-bits", type=click.IntRange(8, 32),
           help="Keep at most 2^N features in each family; fixed when a model is made."),
)
scoring = _group(
    option("--event-model", type=click.Choice(EVENT_MODELS), default="multinomial",
           show_default=True, help="How counts become probabilities."),
    option("--alpha", default=0.2, show_default=True, help="Additive smoothing; 1 is Laplace's."),
    option("--weighting", type=click.Choice(["auto", "off"]), default="auto", show_default=True,
           help="Fit a weight for each family of features; off is textbook Naive Bayes."),
)
keeping = option("--keep", multiple=True, metavar="FIELD",
                 help="Repeat this field in predictions. Repeatable.")
answering = _group(
    option("--top", default=0, metavar="K", help="Add the K likeliest classes."),
    option("--min-probability", default=0.0, metavar="P", help="Abstain below this."),
    option("--explain", is_flag=True, help="Add the features that decided."),
    keeping,
)
reading = _group(
    option("--columns", metavar="A,B", help="Names for the columns of a file with no header."),
    option("--label-from", type=click.Choice(["file", "folder"]),
           help="Take the label from the path."),
    option("--encoding", default="utf-8-sig", show_default=True, help="Of text files."),
    option("--query", metavar="SQL", help="What to read from a database URL."),
)
accept_gap = option("--accept-gap", is_flag=True,
                    help="Go on although the log has lost records that were not learned.")
force = option("--force", is_flag=True, help="Replace a snapshot even with one that knows less.")
# fmt: on


@dataclass(frozen=True)
class ParsedOptions:
    """A command's shared options, as settings."""

    options: dict[str, Any] = field(repr=False)

    @property
    def path(self) -> Path:
        return Path(self.options["model"] or f"{self.options['name']}.msgpack")

    @property
    def names(self) -> TopicNames:
        topics = {key[:-6]: value for key, value in self.options.items() if key.endswith("_topic")}
        return TopicNames.of(self.options["name"], self.options["group"], **topics)

    @property
    def cluster(self) -> Cluster:
        from stream_nb.kafka.cluster import Cluster

        config = self.options["kafka_config"]
        return Cluster(self.options["bootstrap"], config and config.resolve())

    @property
    def choices(self) -> Overrides:
        get = self.options.get
        named = (Field(name, kind) for kind in KINDS for name in get(kind, ()))
        return Overrides(
            tuple(named), get("hash_bits"), get("label"), get("format"), listed(get("classes")),
            get("max_classes"),
        )  # fmt: skip

    @property
    def scoring(self) -> ScoringOptions:
        return ScoringOptions(*(self.options[key] for key in ("event_model", "alpha", "weighting")))

    @property
    def answering(self) -> PredictionOptions:
        keys = "top", "min_probability", "keep", "explain"
        return PredictionOptions(**{key: self.options[key] for key in keys if key in self.options})

    def reading(self, schema: Schema, rules: ReadOptions, labeled: bool = True) -> SourceOptions:
        from stream_nb.sources import SourceOptions

        options = self.options
        return SourceOptions(
            schema, rules.label, labeled, options.get("keep", ()), listed(options["columns"]),
            options["label_from"], options["encoding"], options["query"],
        )  # fmt: skip


def listed(text: str | None) -> tuple[str, ...] | None:
    return tuple(part.strip() for part in text.split(",")) if text else None
