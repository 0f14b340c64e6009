"""The jobs that need no broker: train, predict, merge and inspect."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import EmptyModelError, MergeError, SnapshotError, UsageError
from stream_nb.formats.advice import UnfilledFields
from stream_nb.formats.batch import RecordBatch
from stream_nb.formats.columns import ABSENT
from stream_nb.formats.predictions import Predictor
from stream_nb.jobs.inputs import Inputs, check_unlabeled, labeled_batches
from stream_nb.model.decisions import check_classes
from stream_nb.model.window import describe_window
from stream_nb.overlap import consume_behind
from stream_nb.settings import Overrides, PredictionOptions, ScoringOptions
from stream_nb.sources import Rows
from stream_nb.state import ModelState, Snapshot, SnapshotStore
from stream_nb.state.model_state import KEYED_LEARNS_FROM_TOPIC


def train(store: SnapshotStore, inputs: Inputs, scoring: ScoringOptions) -> tuple[ModelState, int]:
    """Add all the records to the snapshot, or none. Returns its state, and how many there were."""
    with store.locked():
        stored = store.load_if_present()
        if stored and stored.options.keyed and not stored.coverage.all_rejected:
            raise UsageError(KEYED_LEARNS_FROM_TOPIC)
        stored = stored if stored and (stored.statistics.records or stored.from_files) else None
        if stored and stored.options.needs_times and not stored.options.event_time:
            raise UsageError(
                "a window over Kafka's timestamps learns only from its topic: add records with "
                "send, or use another --model"
            )
        schema, options = inputs.configuration(stored)
        state = ModelState(schema, options, scoring)
        if stored:
            inputs.overrides.check_against(stored.statistics.schema)
            options.check_window_against(stored.options)
            topic_options = replace(stored.options, max_classes=options.max_classes)
            state.restore(stored, topic_options if stored.offsets.partitions else options)
        chunks, sizes = inputs.read(schema, options, "learning"), []

        def learn(batch: RecordBatch) -> None:
            state.learn(batch)
            sizes.append(len(batch.errors))

        batches = labeled_batches(chunks, schema, options, state.labels)
        consume_behind((batch for _, batch in batches), learn)
        if not any(sizes):
            raise inputs.empty_error()
        store.save(state.snapshot())
    return state, sum(sizes)


def open_for_predicting(
    store: SnapshotStore, inputs: Inputs, scoring: ScoringOptions
) -> tuple[ModelState, Inputs]:
    """The snapshot's state, and the inputs with its fields."""
    stored = store.load()
    inputs.overrides.check_against(stored.statistics.schema)
    state = ModelState.of(stored, scoring)
    if not state.model.class_sizes():
        raise EmptyModelError(f"{store} has learned nothing yet")
    state.model.fit_weights()
    schema, options = inputs.configuration(stored)
    source_options = replace(inputs.options, schema=schema, label=options.label)
    return state, replace(inputs, options=source_options)


def predict(
    state: ModelState, chunks: Iterable[Rows], options: PredictionOptions
) -> Iterator[bytes]:
    """A line of JSON for each record in order, up to the first bad one."""
    check_classes(options, state.model.class_sizes())
    predictor = Predictor(state.schema, options)
    wanted = list(dict.fromkeys([*state.schema.names, *options.keep]))
    unfilled, columns = UnfilledFields(wanted), list(map(predictor.decoder.names.index, wanted))
    for rows in chunks:
        for part, predictions in predictor(state.model, ByteStrings.of_lines(rows.jsonl)):
            lines, batch = predictor.encode(predictions), predictions.batch
            bad = batch.first_rejected()
            yield lines.data[: None if bad is None else lines.starts[bad]].tobytes()
            check_unlabeled(rows, batch, predictor.decoder, part.start)
            unfilled.observe(batch.columns.spans[columns, :, 0].T != ABSENT)
    unfilled.warn()


def merge(
    parts: Sequence[SnapshotStore], store: SnapshotStore, overrides: Overrides, force: bool
) -> ModelState:
    paths = [part.identity for part in parts]
    if len(set(paths)) < len(paths):
        raise MergeError("a snapshot is given twice: its counts would overlap")
    with store.locked():
        old, state = store.load_if_present(), ModelState.of(parts[0].load())
        state.options = overrides.read_options(state.options)
        for part in parts[1:]:
            state.merge(part.load())
        is_a_part = store.identity in paths
        if old and not force and (loss := state.coverage.lacks(old.coverage, is_a_part)):
            raise SnapshotError(
                f"{store} was kept, because {loss}: give it as an input too, choose another "
                "--model, or use --force"
            )
        store.save(state.snapshot(), force)
    return state


def inspect(snapshot: Snapshot) -> dict[str, Any]:
    statistics, offsets, counts = snapshot.statistics, snapshot.offsets, snapshot.statistics.counts
    keys = snapshot.keys
    sizes = zip(statistics.classes, statistics.sizes[:, 0].tolist(), strict=True)
    return {
        "digest": statistics.digest(),
        "records": statistics.records,
        "classes": {name: size for name, size in sorted(sizes) if size},
        "features": counts.features(),
        "cells": counts.cells(),
        "negative_cells": counts.negative_cells(),
        "fields": dict(statistics.schema.fields),
        "hash_bits": statistics.schema.hash_bits,
        "pairs": statistics.schema.counts_pairs,
        "featuriser": statistics.schema.featuriser,
        "unicode": statistics.schema.unicode,
        "label": snapshot.options.label,
        "format": snapshot.options.format,
        "schema_registry": snapshot.options.schema_registry,
        "envelope": snapshot.options.envelope,
        "keyed": snapshot.options.keyed,
        "keys": keys and keys.live,
        "updates": keys and keys.updates,
        "erasures": keys and keys.erasures,
        "window": snapshot.options.window,
        "event_time": snapshot.options.event_time,
        **describe_window(snapshot.coverage.window),
        "self_weighted": bool(snapshot.weights and snapshot.weights.components),
        "topic": offsets.topic,
        "topic_id": offsets.topic_id,
        "offsets": {index: offsets.position(index) for index in sorted(offsets.partitions)},
        "ranges": dict(sorted(offsets.partitions.items())),
        "files": bool(snapshot.from_files),
    }
