"""Accuracy and calibration on the public data sets, beside a linear SVM or boosting."""

import itertools
import os
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

import click
import msgspec
import numpy as np
from rich.console import Console
from rich.table import Table
from scipy.sparse import csr_matrix
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OrdinalEncoder, normalize
from sklearn.svm import LinearSVC

from scripts.benchmarks import datasets
from scripts.benchmarks.bench import show
from scripts.benchmarks.datasets import DataSet
from stream_nb.byte_strings import ByteStrings
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.jobs.evaluate import Experiment, Rereadable, evaluate
from stream_nb.jobs.metrics import Metrics
from stream_nb.settings import ReadOptions, Schema, ScoringOptions
from stream_nb.sources.rows import Rows, chunked

# Wang and Manning (2012), table 2: binarised multinomial on unigrams, then with bigrams.
PUBLISHED = {"mr": (77.9, 79.0), "cr": (79.8, 80.0), "subj": (92.6, 93.6)}


def batches(records: Sequence[Mapping[str, object]]) -> Rereadable:
    rows = Rows(msgspec.json.Encoder().encode_lines(records), "record ", range(len(records)))
    return lambda: chunked(rows)


def measure(data: DataSet, scoring: ScoringOptions = ScoringOptions()) -> Metrics:  # noqa: B008
    experiment = Experiment(data.schema, scoring=scoring)
    return evaluate(experiment, batches(data.train), batches(data.test)).metrics


def only(data: DataSet, records: int) -> DataSet:
    """With only so many to learn, drawn at random since banking77 stands in order of class."""
    return data._replace(train=random.Random(0).sample(data.train, records))


def peer(data: DataSet) -> float:
    """Boosting for a table; else LinearSVC, on the image's descriptor or tf-idf of our features."""
    records, cut = data.train + data.test, len(data.train)
    examples = RecordDecoder(data.schema, ReadOptions())(
        ByteStrings.of(list(map(msgspec.json.encode, records)))
    ).labeled()
    (starts, keys, counts), matrix, _, vectors = examples.features
    model = HistGradientBoostingClassifier(l2_regularization=1, early_stopping=False)
    if vectors:
        model, matrix = LinearSVC(C=0.3), 10 * normalize(vectors[0])
    elif data.schema.named("text"):
        matrix = csr_matrix((counts.astype(float), np.unique(keys, return_inverse=True)[1], starts))
        scaling = TfidfTransformer(sublinear_tf=True).fit(matrix[:cut])
        model, matrix = LinearSVC(random_state=0), scaling.transform(matrix)
    elif names := data.schema.named("category"):
        matrix = OrdinalEncoder().fit_transform([[each[n] for n in names] for each in records])
    model.fit(matrix[:cut], examples.labels[:cut])
    return float(model.score(matrix[cut:], examples.labels[cut:]))


def wang_and_manning(data: Path, name: str, bigrams: bool) -> float:
    """Their model's accuracy in ten-fold cross-validation, on tokens split at spaces."""
    records = []
    for text, label in itertools.chain(*datasets.sentences(data, name)):
        words = text.split()
        pairs = [" ".join(pair) for pair in itertools.pairwise(words) if bigrams]
        records.append({"tokens": words + pairs, "label": label})
    schema, scoring = Schema.of(tokens="tokens"), ScoringOptions("binary", 1.0, "off")
    total = 0.0
    for fold in range(10):
        train = [record for at, record in enumerate(records) if at % 10 != fold]
        total += measure(DataSet(schema, train, records[fold::10]), scoring).accuracy
    return total / 10


def main(bench):
    data, names = bench.data, [name for name in datasets.NAMES if bench.match in name]
    ours = Table("data", "accuracy", "ECE", "peer", "from 500", "from 50", "off", "its ECE")
    theirs = Table("data", "unigrams", "published", "with bigrams", "published")
    ours.title, theirs.title, rows = "Held out", "Wang and Manning's model", {}
    for name in names:
        loaded = datasets.load(data, name)
        auto, off = measure(loaded), measure(loaded, ScoringOptions(weighting="off"))
        few = (measure(only(loaded, records)).accuracy for records in (500, 50))
        rows[name] = auto.accuracy, auto.ece, peer(loaded), *few, off.accuracy, off.ece
        if name in PUBLISHED:
            cells = []
            for bigrams, figure in zip((False, True), PUBLISHED[name], strict=True):
                cells += [f"{100 * wang_and_manning(data, name, bigrams):.1f}", str(figure)]
            theirs.add_row(name, *cells)
    for name, group in ("texts", datasets.TEXTS), ("tables", datasets.TABLES):
        if rows.keys() >= set(group):
            rows[f"all {name}"] = np.mean([rows[each] for each in group], axis=0)
    for name, (accuracy, ece, *others, its_ece) in rows.items():
        others = (f"{100 * each:.1f}" for each in others)
        ours.add_row(name, f"{100 * accuracy:.1f}", f"{ece:.3f}", *others, f"{its_ece:.3f}")
    Console().print(ours, theirs)


def vectors(bench):
    """banking77 with its embeddings, which are made beforehand as docs/performance.md says."""
    if not (folder := os.environ.get("STREAM_NB_VECTORS")):
        raise click.UsageError("set STREAM_NB_VECTORS to the folder of banking77's embeddings")
    data, arrays = datasets.load(bench.data, "banking77"), []
    for name, part in ("train", data.train), ("test", data.test):
        arrays.append((np.load(Path(folder, f"banking77-{name}.npy")), [r["label"] for r in part]))
        for record, vector in zip(part, arrays[-1][0].tolist(), strict=True):
            record["vector"] = vector
    for schema in Schema.of(vector="vector"), Schema.of(text="text", vector="vector"):
        metrics = measure(data._replace(schema=schema))
        show(str(schema), f"accuracy {100 * metrics.accuracy:.1f}, ECE {metrics.ece:.3f}")
    linear = LogisticRegression(alpha=0.01, max_iter=1000).fit(*arrays[0])
    show("logistic regression on the vectors", f"accuracy {100 * linear.score(*arrays[1]):.1f}")
