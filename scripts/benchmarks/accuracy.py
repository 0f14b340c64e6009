"""Accuracy and calibration on the public data sets, beside a linear SVM."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np
from rich.console import Console
from rich.table import Table
from scipy.sparse import csr_matrix, hstack
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize, scale
from sklearn.svm import LinearSVC

from scripts.benchmarks import datasets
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


def linear_svm(data: DataSet) -> float:
    """LinearSVC on stream-nb's own features, with the better of two settings on the test part."""
    values = ByteStrings.of([msgspec.json.encode(record) for record in data.train + data.test])
    examples = RecordDecoder(data.schema, ReadOptions())(values).examples
    (starts, keys, counts), numbers, _, vectors = examples.features
    columns = np.unique(keys, return_inverse=True)[1]
    matrix = csr_matrix((counts.astype(float), columns, starts), (len(starts) - 1, len(keys)))
    if vectors:
        matrix = 10 * normalize(np.hstack(vectors))
    if numbers.size:
        matrix = hstack([matrix, scale(numbers)], format="csr")
    labels, cut = examples.labels, len(data.train)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fits = [LinearSVC(C=c, random_state=0).fit(matrix[:cut], labels[:cut]) for c in (0.03, 0.3)]
    return max(float(fit.score(matrix[cut:], labels[cut:])) for fit in fits)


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
    ours = Table("data", "accuracy", "ECE", "weighting off", "its ECE", "LinearSVC")
    theirs = Table("data", "unigrams", "published", "with bigrams", "published")
    ours.title, theirs.title = "Held-out fifth", "Wang and Manning's model"
    for name in names:
        loaded = datasets.load(data, name)
        cells = []
        for metrics in measure(loaded), measure(loaded, ScoringOptions(weighting="off")):
            cells += [f"{100 * metrics.accuracy:.1f}", f"{metrics.ece:.3f}"]
        ours.add_row(name, *cells, f"{100 * linear_svm(loaded):.1f}")
        if name in PUBLISHED:
            cells = []
            for bigrams, figure in zip((False, True), PUBLISHED[name], strict=True):
                cells += [f"{100 * wang_and_manning(data, name, bigrams):.1f}", str(figure)]
            theirs.add_row(name, *cells)
    Console().print(ours, theirs)
