"""What join is told."""

from dataclasses import astuple, dataclass
from pathlib import Path

from stream_nb.errors import UsageError
from stream_nb.kafka.cluster import Cluster
from stream_nb.settings import ReadOptions, TopicNames


@dataclass(frozen=True)
class JoinNames(TopicNames):
    labels: str

    @classmethod
    def beside(cls, names: TopicNames, labels: str | None) -> JoinNames:
        labels = labels or f"{names.name}.labels"
        TopicNames.of(names.name, predictions=labels)  # checks its spelling
        roles = names.labeled, names.unlabeled, names.predictions, names.rejected, labels
        if len(set(roles)) < len(roles):
            raise UsageError(f"topic {max(roles, key=roles.count)} is given two roles")
        return cls(*astuple(names), labels)  # type: ignore[call-arg]


@dataclass(frozen=True)
class JoinSettings:
    cluster: Cluster
    names: JoinNames
    options: ReadOptions
    id_field: str
    label_wait: float  # seconds
    state: Path
    until_idle: bool = False

    def __str__(self) -> str:
        """The options that decide which pairs there are."""
        names, options = self.names, self.options
        registry = " --schema-registry URL" * bool(options.schema_registry)
        return (
            f"--unlabeled-topic {names.unlabeled} --labels-topic {names.labels} "
            f"--id {self.id_field} --label {options.label} --format {options.format} "
            f"--envelope {options.envelope}{registry}"
        )
