"""What a release has stored must keep opening. Never make these files again."""

from pathlib import Path

import pytest

from stream_nb import NaiveBayes


def test_version_1_opens_whole_with_the_same_features():
    model = NaiveBayes.load(Path(__file__).with_name("version-1.msgpack"))
    assert model.digest() == "0fd60bf8a3683f91f53ecc6952821dffe71597affa8747efaf34b66f1d3df43a"
    assert model.classes == {"IT": 30, "food": 30}
    chances = model.predict_proba_one({"text": "红烧 code", "shop": "b", "price": 12})
    assert chances["food"] == pytest.approx(0.7806215883624851)
    for field, value in ("text", "server"), ("tags", ["系统"]), ("shop", "a"), ("price", 19):
        assert model.predict_one({field: value}) == "IT"
