"""The status as Prometheus metrics. No label's value comes from a record."""

from collections.abc import Iterator, Mapping

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from stream_nb.jobs.join.status import JoinStatus
from stream_nb.model.model import ABSTENTIONS
from stream_nb.service.health import FaultKind
from stream_nb.service.status import LATENCY_BOUNDS, Status
from stream_nb.state import ModelState

type Series = Mapping[tuple[str, ...], float | None]


class HealthCollector(Collector):
    """What the service and join have in common, so that the same alerts watch both."""

    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        yield from self._streams()
        yield from self._health()

    def _streams(self) -> Iterator[Metric]:
        status = self._status
        rejected: Series = {tuple(key): count for key, count in dict(status.rejected).items()}
        yield _counter("records_rejected", "Unusable records.", rejected, "stream", "reason")
        yield _counter("transaction_aborts", "Transactions given up.", {(): status.aborts})
        yield _counter("records_skipped", "Expired before an answer.", {(): status.skipped})
        unknown: Series = {(stream,): status.total_lag(stream) is None for stream in status.lag}
        yield _gauge("lag_unknown", "1 while a topic's lag is not known.", unknown, "stream")
        lags: Series = {
            (stream, str(partition)): lag
            for stream, partitions in dict(status.lag).items()
            if partitions and not unknown[stream,]
            for partition, lag in partitions.items()
        }
        yield _gauge("lag_records", "Records not yet dealt with.", lags, "stream", "partition")

    def _health(self) -> Iterator[Metric]:
        status = self._status
        yield _gauge("caught_up", "1 once the backlog at start is learned.", {(): status.caught_up})
        progress = 1.0 if status.caught_up else status.progress
        yield _gauge("catch_up_ratio", "The share of that backlog learned.", {(): progress})
        yield _gauge("halted", "1 while learning is halted.", {(): status.halted is not None})
        yield _gauge("ready", "1 while /readyz says so.", {(): not status.why_not_ready()})
        kinds = {fault.kind for fault in status.faults()}
        faults: Series = {(kind.name.lower(),): kind in kinds for kind in FaultKind}
        yield _gauge("fault", "1 while a fault of this kind holds.", faults, "kind")
        stuck, outages = status.stuck(), dict(status.outages)
        cut_off = [loop for loop, fault in outages.items() if fault.kind is FaultKind.KAFKA_OUTAGE]
        loops = sorted({*dict(status.heartbeats), *outages})
        for name, text, failing in (
            ("loop_stuck", "1 while a loop does not turn.", stuck),
            ("kafka_outage", "1 while a loop cannot reach Kafka.", cut_off),
        ):
            yield _gauge(name, text, {(loop,): loop in failing for loop in loops}, "loop")
        text = "Time since the snapshot last held all that was learned."
        yield _gauge("snapshot_age_seconds", text, {(): status.snapshot_age()})


class StatusCollector(HealthCollector):
    def __init__(self, state: ModelState, status: Status) -> None:
        super().__init__(status)
        self._state = state

    def collect(self) -> Iterator[Metric]:
        yield from self._records()
        yield from super().collect()
        yield from self._model()
        yield from self._keys()
        yield from self._window()
        yield from self._quality()

    def _records(self) -> Iterator[Metric]:
        status = self._status
        yield _counter("records_learned", "Labeled records learned.", {(): status.learned})
        yield _counter("records_scored", "Predictions committed.", {(): status.scored})
        abstained: Series = {(why,): status.abstained[why] for why in ABSTENTIONS.values()}
        yield _counter("records_abstained", "Predictions with no label.", abstained, "reason")
        text = "Time for which a quota has held predictions back."
        yield _counter("throttled_seconds", text, {(): status.throttled_seconds})
        bounds = map(floatToGoString, (*LATENCY_BOUNDS, float("inf")))
        yield HistogramMetricFamily(
            "stream_nb_prediction_latency_seconds",
            "Time from a record's timestamp to the commit of its prediction.",
            buckets=list(zip(bounds, status.latencies.cumsum().tolist(), strict=True)),
            sum_value=status.latency_sum,
        )

    def _model(self) -> Iterator[Metric]:
        model = self._state.model
        table = model.statistics.table
        yield _gauge("model_records", "Labeled records behind the model.", {(): model.records})
        yield _gauge("model_classes", "Classes to choose from.", {(): len(model.class_sizes())})
        yield _gauge("model_cells", "Pairs of feature and class held.", {(): table.cells})
        yield _gauge("model_size_bytes", "Memory kept for counts.", {(): table.store.size})
        offsets, digest = self._status.fingerprint or (None, None)
        text = "A hash of the offsets at the last checkpoint."
        yield _gauge("checkpoint_offsets_hash", text, {(): offsets})
        yield _gauge("checkpoint_digest", "The first 48 bits of the digest there.", {(): digest})

    def _keys(self) -> Iterator[Metric]:
        """Only a keyed model has samples."""
        keys, latest = self._state.keys, self._state.latest
        yield _gauge("keys_live", "Keys that have a record.", {(): keys and keys.live})
        yield _counter(
            "keys_updated", "Records replaced by later ones.", {(): keys and keys.updates}
        )
        yield _counter("keys_erased", "Records erased.", {(): keys and keys.erasures})
        yield _gauge(
            "keys_size_bytes", "Memory kept for keys.", {(): latest.size if latest else None}
        )

    def _window(self) -> Iterator[Metric]:
        """Only a windowed model has samples."""
        position = window.position if (window := self._state.window) else None
        span = position.span if position else None
        start, end = (span[0] / 1000, span[1] / 1000) if span else (None, None)
        yield _gauge("window_start_timestamp_seconds", "The oldest time that counts.", {(): start})
        yield _gauge("window_end_timestamp_seconds", "The end of the newest bucket.", {(): end})
        late = position.late if position else None
        yield _counter("records_late", "Records that came older than the window.", {(): late})

    def _quality(self) -> Iterator[Metric]:
        report = self._status.quality.report()
        text = "Accuracy on recent labeled records, scored before they were learned."
        yield _gauge("accuracy_ratio", text, {(): report.accuracy})
        baselines: Series = {("majority",): report.majority, ("previous",): report.previous}
        yield _gauge("baseline_accuracy_ratio", "Accuracy with no model.", baselines, "baseline")
        yield _gauge("drifting", "1 after a clear fall in quality.", {(): report.drifting})


class JoinCollector(HealthCollector):
    _status: JoinStatus

    def collect(self) -> Iterator[Metric]:
        status = self._status
        yield from super().collect()
        for name, total, text in (
            ("pairs", "pairs", "Inputs written with a label."),
            ("erasures", "erasures", "Tombstones written for null labels."),
            ("labels_unmatched", "unmatched", "Labels with no input within the wait."),
            ("inputs_expired", "expired", "Inputs dropped with no label."),
        ):
            yield _counter(f"join_{name}", text, {(): status.totals[total]})
        waiting: Series = {(stream,): count for stream, count in dict(status.waiting).items()}
        yield _gauge("join_waiting_records", "Records in no pair yet.", waiting, "stream")
        yield _gauge("join_standby", "1 while another join writes.", {(): status.standby})


def _counter(name: str, text: str, series: Series, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"stream_nb_{name}", text, labels=labels), series)


def _gauge(name: str, text: str, series: Series, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"stream_nb_{name}", text, labels=labels), series)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, series: Series) -> Metric:
    """A value that is not known yet has no sample, since a zero would mislead."""
    for labels, value in series.items():
        if value is not None:
            family.add_metric(labels, float(value))
    return family
