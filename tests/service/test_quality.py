import json
import random
from collections import defaultdict

import pytest

from stream_nb.byte_strings import ByteStrings
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.model.model import Model
from stream_nb.service.quality import DRIFT_HOLDS, QualityMonitor
from stream_nb.settings import ReadOptions, Schema


class Stream:
    def __init__(self):
        self.now, self.model = 0.0, Model(Schema())
        self.quality = QualityMonitor(lambda: self.now)
        self.read = RecordDecoder(Schema(), ReadOptions())

    def feed(self, rows, batch=100, rate=1000):
        for start in range(0, len(rows), batch):
            records = [
                {"text": text, "label": label, **dict(extra)}
                for text, label, *extra in rows[start : start + batch]
            ]
            examples = self.read(ByteStrings.of([json.dumps(r).encode() for r in records])).examples
            self.quality.observe(self.model, examples)
            self.model.learn(examples)
            self.now += batch / rate
        return self.quality.report()


@pytest.fixture(scope="module")
def words(data):
    classes = defaultdict(set)
    for path in (data / "thuocl").glob("THUOCL_*"):
        for line in filter(str.strip, path.read_text("utf-8-sig").splitlines()):
            classes[line.split("\t")[0].strip()].add(path.stem.removeprefix("THUOCL_"))
    rows = [(word, *labels) for word, labels in sorted(classes.items()) if len(labels) == 1]
    random.Random(1).shuffle(rows)
    return rows


def test_records_are_scored_before_they_are_learned():
    stream = Stream()
    assert stream.feed([("red", "a"), ("red", "a"), ("sky", "b")]).accuracy is None
    report = stream.feed([("sky", "b"), ("red", "a"), ("sky", "a"), ("tulip", "a")])
    assert (report.accuracy, report.majority, report.previous) == (0.5, 0.75, 0.75)
    assert report.recall == {"a": 1 / 3, "b": 1}
    assert report.confusion == {("b", "b"): 1, ("a", "a"): 1, ("a", "b"): 1, ("a", None): 1}


def test_rejections_retractions_and_corrections_are_not_scored():
    stream = Stream()
    stream.feed([("red", "a"), ("red", "a")])
    rows = [("red", None), ("red", "a", ("_weight", -1)), ("red", "b", ("_was", "a")), ("red", "a")]
    assert stream.feed(rows).confusion == {("a", "a"): 1}


def test_a_slow_stream_is_scored_whole_and_a_fast_one_is_sampled():
    assert Stream().feed([("红烧肉", "a")] * 1501, batch=1).records == 1500
    stream, scored = Stream(), []
    predict = stream.model.predict
    stream.model.predict = lambda features: scored.append(features.records) or predict(features)
    stream.feed([("红烧排骨", "a")] * 400_000, batch=10_000, rate=2e6)
    assert 0 < sum(scored) < 400_000 / 10


def test_observing_changes_no_count():
    stream = Stream()
    stream.feed([("red", "a"), ("sky", "b")])
    before = stream.model.digest()
    examples = stream.read(ByteStrings.of([b'{"text": "new", "label": "c"}'])).examples
    stream.quality.observe(stream.model, examples)
    assert (stream.model.digest(), stream.quality.report().records) == (before, 1)


def test_drift_stays_raised_for_an_alert_and_then_clears():
    stream = Stream()
    assert not stream.feed([("red", "a"), ("sky", "b")] * 1000).drifting
    assert stream.feed([("red", "b"), ("sky", "a")] * 100).drifting
    stream.now += DRIFT_HOLDS - 1
    assert stream.quality.report().drifting
    stream.now += 1
    assert not stream.quality.report().drifting


@pytest.mark.parametrize(("batch", "rate"), [(200, 1000), (10_000, 2e6)])
@pytest.mark.parametrize("pair", [(), ("diming", "medical"), ("food", "law"), ("car", "caijing")])
def test_drift_fires_when_two_classes_swap_and_only_then(words, pair, batch, rate):
    stream, swap, half = Stream(), dict(zip(pair, pair[::-1], strict=True)), len(words) // 2
    assert not stream.feed(words[:half], batch, rate).drifting
    rest = [(word, swap.get(label, label)) for word, label in words[half:]]
    assert stream.feed(rest, batch, rate).drifting == bool(pair)
