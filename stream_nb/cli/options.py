"""Options that several commands share, and the settings that they make."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import option
from click.core import ParameterSource

from stream_nb import settings
from stream_nb.cli import terminal

if TYPE_CHECKING:
    from stream_nb.jobs.inputs import Inputs
    from stream_nb.kafka.cluster import Cluster
    from stream_nb.state import SnapshotStore

type Decorator = Callable[[Any], Any]

SOURCE = click.Path(allow_dash=True)
FILE = click.Path(dir_okay=False, path_type=Path)
SNAPSHOT = click.Path(dir_okay=False)  # as text, since it may be an address
_SOURCE_NEEDED = {
    "query": "a database URL",
    "columns": "a table, plain lines or a query",
    "encoding": "text",
}


def _group(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for each in reversed(options):
            command = each(command)
        return command

    return decorate


def _field(kind: str, help: str) -> Decorator:
    return option(f"--{kind}", multiple=True, metavar="FIELD", help=f"{help} Repeatable.")


def _without_login(
    _context: click.Context, _option: click.Parameter, url: str | None
) -> str | None:
    """A login waits in the environment, so that workers get it and no setting holds it."""
    if not url or url == "none":
        return url
    bare, login = settings.split_registry_url(url)
    if login:
        os.environ[settings.REGISTRY_VARIABLE] = url
    return bare


model = _group(
    option(
        "--name",
        default="stream-nb",
        show_default=True,
        help="Prefix of the topics; name of the group and the snapshot.",
    ),
    option(
        "--model",
        type=SNAPSHOT,
        help="The snapshot: a file, or an s3://, gs:// or az:// address.  [default: NAME.msgpack]",
    ),
)
connection = _group(
    option("--bootstrap", metavar="HOST:PORT", help="Kafka's address.  [default: localhost:9092]"),
    option(
        "--kafka-config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A properties file with TLS and SASL settings.",
    ),
    option(
        "--schema-registry",
        metavar="URL",
        callback=_without_login,
        help="Read Avro, Protobuf and JSON as this registry says.  [default: none]",
    ),
)
cluster = _group(
    connection,
    *(
        option(f"--{role}-topic", metavar="TOPIC", help=f"[default: NAME.{role}]")
        for role in ("labeled", "unlabeled", "predictions", "rejected")
    ),
    option("--group", help="The consumer group of the scorers.  [default: NAME]"),
    option(
        "--format",
        type=click.Choice(settings.FORMATS),
        help="Of records on topics.  [default: json]",
    ),
    option(
        "--envelope",
        type=click.Choice(settings.ENVELOPES),
        help="Read Kafka Connect's payload, or the row in Debezium's event.  [default: none]",
    ),
    option(
        "--keyed/--no-keyed",
        default=None,
        help="Count only the latest record of each key.  [default: if the topic is compacted]",
    ),
)
fields = _group(
    _field("text", "Words or sentences; the default is one field, text."),
    _field("tokens", "A list of strings or a map of counts."),
    _field("category", "One of a set of values."),
    _field("number", "A number."),
    _field("image", "A PNG or JPEG image."),
    _field("vector", "An embedding: a list of numbers. FIELD:384 also gives its length."),
    _field("date", "A time, read as its hour, weekday and month."),
    option("--label", metavar="FIELD", help="The field that holds the class.  [default: label]"),
)
max_classes = option("--max-classes", type=int, help="Halt at one more than this.  [default: 1000]")
learning = _group(
    option("--classes", metavar="A,B", help="Reject other labels."),
    max_classes,
    option(
        "--hash-bits",
        type=click.IntRange(8, 32),
        help="Keep at most 2^N features in each family; fixed when a model is made.",
    ),
    option(
        "--pairs",
        type=click.Choice(["auto", "off"]),
        help="Count pairs of categories and numbers; fixed when a model is made.  [default: auto]",
    ),
)
window = _group(
    option(
        "--window",
        metavar="LENGTH",
        help="Count only recent records: 7d (s, m, h, d), or in files a number of rows.  "
        "[default: none]",
    ),
    option(
        "--event-time",
        metavar="FIELD",
        help="The field that has a record's time.  [default: its Kafka timestamp]",
    ),
)
scoring = _group(
    option(
        "--event-model",
        type=click.Choice(settings.EVENT_MODELS),
        default="multinomial",
        show_default=True,
        help="How counts become probabilities.",
    ),
    option("--alpha", default=0.2, show_default=True, help="Additive smoothing; 1 is Laplace's."),
    option(
        "--weighting",
        type=click.Choice(["auto", "off"]),
        default="auto",
        show_default=True,
        help="Fit a weight for each family of features; off is textbook Naive Bayes.",
    ),
)
keep = option(
    "--keep", multiple=True, metavar="FIELD", help="Repeat this field in predictions. Repeatable."
)
decision = _group(
    option("--min-probability", default=0.0, metavar="P", help="Abstain below this."),
    option(
        "--threshold",
        multiple=True,
        metavar="CLASS=P",
        help="Answer this class exactly when its probability reaches P. Repeatable.",
    ),
    option(
        "--priors",
        type=click.Choice(settings.PRIORS),
        default="learned",
        show_default=True,
        help="With uniform, a class's size does not count in its favour.",
    ),
)
prediction = _group(
    option("--top", default=0, metavar="K", help="Add the K likeliest classes."),
    decision,
    option("--explain", is_flag=True, help="Add the features that decided."),
    keep,
)
predictions_format = option(
    "--predictions-format",
    type=click.Choice(settings.PREDICTION_FORMATS),
    help="Avro needs --schema-registry.  [default: msgpack for --format msgpack, else json]",
)
source = _group(
    option("--columns", metavar="A,B", help="Names for the columns of a file with no header."),
    option(
        "--label-from", type=click.Choice(["file", "folder"]), help="Take the label from the path."
    ),
    option("--encoding", default="utf-8-sig", show_default=True, help="Of text files."),
    option("--query", metavar="SQL", help="What to read from a database URL."),
)
accept_gap = option(
    "--accept-gap",
    is_flag=True,
    help="Go on although the log has lost records that were not yet read.",
)
http_token = option("--http-token", metavar="TOKEN", help="A bearer token; needed beyond loopback.")
http = _group(
    option("--http", metavar="[HOST:]PORT", help="Serve /predict, /metrics, health and a page."),
    http_token,
)
log_format = option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="Of the lines on stderr.",
)
as_json = option("--json", "as_json", is_flag=True, help="Print one JSON object.")
force = option("--force", is_flag=True, help="Replace a snapshot even with one that knows less.")


@dataclass(frozen=True)
class ParsedOptions:
    """A command's shared options, as settings."""

    options: dict[str, Any] = field(repr=False)

    def __getitem__(self, name: str) -> Any:
        return self.options[name]

    @property
    def store(self) -> SnapshotStore:
        from stream_nb.state import SnapshotStore

        return SnapshotStore(self["model"] or f"{self['name']}.msgpack")

    @property
    def names(self) -> settings.TopicNames:
        topics = {key[:-6]: value for key, value in self.options.items() if key.endswith("_topic")}
        return settings.TopicNames.of(self["name"], self["group"], **topics)

    @property
    def cluster(self) -> Cluster:
        from stream_nb.kafka.cluster import Cluster

        config = self["kafka_config"]
        return Cluster(self["bootstrap"], config and config.resolve())

    @property
    def overrides(self) -> settings.Overrides:
        get = self.options.get
        fields = (settings.Field(name, kind) for kind in settings.KINDS for name in get(kind, ()))
        plain = self.pick("hash_bits", "label", "format", "max_classes", "envelope")
        plain |= self.pick("window", "event_time", "schema_registry", "keyed", "pairs")
        return settings.Overrides(tuple(fields), classes=_split(get("classes")), **plain)

    @property
    def scoring(self) -> settings.ScoringOptions:
        return settings.ScoringOptions(**self.pick("event_model", "alpha", "weighting"))

    @property
    def prediction(self) -> settings.PredictionOptions:
        threshold = tuple(map(settings.parse_threshold, self.options.get("threshold", ())))
        plain = self.pick("top", "min_probability", "keep", "explain", "priors")
        return settings.PredictionOptions(threshold=threshold, **plain)

    def inputs(self, names: Sequence[str], labeled: bool = True) -> Inputs:
        from stream_nb import sources
        from stream_nb.jobs.inputs import Inputs

        used = {option for name in names for option in sources.options_for(name)}
        for name in _SOURCE_NEEDED:
            if name not in used:
                warn_unused(f"unless a source is {_SOURCE_NEEDED[name]}", name)
        if not labeled:
            warn_unused("on unlabeled records", "label_from", "classes", "max_classes")
        plain = self.pick("keep", "label_from", "encoding", "query")
        options = sources.SourceOptions(
            settings.Schema(), labeled=labeled, columns=_split(self["columns"]), **plain
        )
        return Inputs(names, self.overrides, options, terminal.progress)

    def pick(self, *names: str) -> dict[str, Any]:
        """Those of these options that the command has."""
        return {name: self[name] for name in names if name in self.options}


def warn_unused(when: str, *names: str) -> None:
    """Warn of options that were typed, and that this use of a command leaves unread.

    The environment's are passed over, since one set of variables serves every command.
    """
    context = click.get_current_context()
    for each in context.command.params:
        typed = context.get_parameter_source(each.name or "") is ParameterSource.COMMANDLINE
        if typed and each.name in names:
            terminal.log.warning("%s has no effect %s", each.opts[0], when)


def _split(text: str | None) -> tuple[str, ...] | None:
    return tuple(part.strip() for part in text.split(",")) if text else None
