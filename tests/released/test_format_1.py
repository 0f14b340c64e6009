"""What a release has stored must keep opening. Never make these files again."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from stream_nb import NaiveBayes
from tests.support.commands import stream_nb
from tests.support.snapshots import load, save

FOLDER = Path(__file__).with_name("format-1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
LEARNED, MORE = (
    list(map(json.loads, (FOLDER / f"{name}.jsonl").read_text().splitlines()))
    for name in ("learned", "more")
)


def test_version_1_opens_whole_with_the_same_features():
    model = NaiveBayes.load(FOLDER / "version-1.msgpack")
    assert model.digest() == "0fd60bf8a3683f91f53ecc6952821dffe71597affa8747efaf34b66f1d3df43a"
    assert model.classes == {"IT": 30, "food": 30}
    chances = model.predict_proba_one({"text": "红烧 code", "shop": "b", "price": 12})
    assert chances["food"] == pytest.approx(0.7806215883624851)
    for field, value in ("text", "server"), ("tags", ["系统"]), ("shop", "a"), ("price", 19):
        assert model.predict_one({field: value}) == "IT"


def retracted(records):
    return [record | {"_weight": -1} for record in records]


@pytest.mark.parametrize("file", sorted(each.name for each in FOLDER.glob("[fpt]*")))
def test_it_opens_answers_learns_and_retracts_as_the_release_did(file, tmp_path):
    path, expected = FOLDER / file, EXPECTED[Path(file).stem]
    model = pickle.loads(path.read_bytes()) if ".pickle" in file else NaiveBayes.load(path)
    assert model.digest() == expected["digest"]
    assert_allclose(model.probabilities(MORE), expected["probabilities"], atol=1e-9)
    model.learn_many(MORE)
    assert model.digest() == expected["digest_with_more"]
    model.save(tmp_path / "again")
    model = NaiveBayes.load(tmp_path / "again")
    model.learn_many(retracted(LEARNED[::2] + LEARNED[1:25:2]))
    assert model.digest() == expected["digest_after_retraction"]
    model.learn_many(retracted(LEARNED[25::2] + MORE))
    model.save(tmp_path / "empty")
    assert (model.classes, load(tmp_path / "empty").statistics.counts.cells()) == ({}, 0)


def test_train_adds_to_it_with_no_warning(tmp_path):
    (tmp_path / "old").write_bytes((FOLDER / "files-every-kind.msgpack").read_bytes())
    done = stream_nb("train", FOLDER / "more.jsonl", "--model", "old", cwd=tmp_path)
    assert "warning" not in done.stderr
    digest = EXPECTED["files-every-kind"]["digest_with_more"]
    assert load(tmp_path / "old").statistics.digest() == digest


def test_the_service_resumes_it_and_a_replay_checks_it_or_gives_it_todays_features(site):
    site.create("labeled", partitions=1)
    site.produce("labeled", LEARNED)
    site("replay", "--model", "new")
    # The same counts, as if they had been learned from this broker's topic.
    old, path = load(FOLDER / "topic-text.msgpack"), site.folder / f"{site.name}.msgpack"
    save(path, replace(old, offsets=load(site.folder / "new").offsets))
    site.produce("labeled", MORE)
    site("run", "--until-idle")
    assert site.inspect()["digest"] == EXPECTED["topic-text"]["digest_with_more"]
    site("replay", "--check")
    today = NaiveBayes()
    today.learn_many(LEARNED + MORE)
    assert site("replay").stdout.strip() == today.digest()
