"""The accuracy that one set of defaults promises, on public data."""

import random

import pytest

from scripts.benchmarks import datasets
from scripts.benchmarks.accuracy import PUBLISHED, measure, wang_and_manning
from stream_nb.settings import ScoringOptions

TARGETS = {
    "thuocl": 89.8, "mr": 78.7, "subj": 93.9, "cr": 81.0, "sms": 99.0, "trec": 85.5,
    "banking77": 91.0, "reviews": 88.5, "korean": 86.5, "mushroom": 99.5, "elec2": 77.5,
    "eurosat": 89.5, "letter": 92.5, "kr.vs.kp": 98.0, "vehicle": 84.0, "segment": 96.0,
    "spambase": 93.5, "phoneme": 87.5, "weather": 79.5,
}  # fmt: skip


@pytest.mark.parametrize("name", TARGETS)
def test_defaults_are_accurate_and_calibrated(data, name):
    metrics = measure(datasets.load(data, name))
    assert 100 * metrics.accuracy >= TARGETS[name]
    assert metrics.ece <= 0.04


def test_thuocl_splits_as_stated(data):
    assert list(map(len, datasets.thuocl(data))) == [124_650, 30_763]


@pytest.mark.parametrize("bigrams", [False, True])
@pytest.mark.parametrize("name", PUBLISHED)
def test_wang_and_mannings_figures_are_reproduced(data, name, bigrams):
    accuracy = 100 * wang_and_manning(data, name, bigrams)
    assert accuracy == pytest.approx(PUBLISHED[name][bigrams], abs=1)


@pytest.mark.parametrize("size", [60, 200, 500])
def test_on_little_data_weighting_keeps_accuracy_and_improves_calibration(data, size):
    gains, errors = [], []
    for name in (*datasets.SENTENCES, "mushroom"):
        whole = datasets.load(data, name)
        for start in range(0, 3 * size, size):
            few = whole._replace(train=whole.train[start : start + size])
            auto, off = measure(few), measure(few, ScoringOptions(weighting="off"))
            gains.append(auto.accuracy - off.accuracy)
            errors.append((auto.ece, off.ece))
    assert sum(gains) >= 0
    auto, off = map(sum, zip(*errors, strict=True))
    assert auto < off / 2


@pytest.mark.parametrize("size", [200, 600, 5000])
@pytest.mark.parametrize("name", ["thuocl", "mr"])
def test_taught_texts_are_recalled_when_labels_follow_no_pattern(data, name, size):
    whole, rng = datasets.load(data, name), random.Random(0)
    taught = [record | {"label": rng.choice("aabc")} for record in whole.train[:size]]
    assert measure(whole._replace(train=taught, test=taught)).accuracy > 0.99


def test_heavy_duplicates_leave_probabilities_honest(data):
    whole, rng = datasets.load(data, "subj"), random.Random(0)
    train = [record | {"_weight": int(rng.paretovariate(1))} for record in whole.train]
    metrics = measure(whole._replace(train=train))
    assert metrics.accuracy > 0.9
    assert metrics.ece <= 0.04
