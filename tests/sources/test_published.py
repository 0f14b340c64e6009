from collections import Counter

import pytest

from stream_nb.errors import InputError
from stream_nb.settings import Schema
from tests.sources.helpers import records


def labels(found, field="label"):
    return Counter(record[field] for record in found)


@pytest.mark.parametrize("columns", [None, ("text", "frequency")])
def test_thuocl_gives_its_words_without_their_frequencies(data, columns):
    paths = sorted(data.glob("thuocl/THUOCL_*.txt"))
    found = [r for path in paths for r in records(path, label_from="file", columns=columns)]
    assert (len(found), len(labels(found))) == (157_172, 11)
    assert {"text": "中国", "label": "THUOCL_diming"} in found
    assert not any("\t" in record["text"] for record in found)


def test_every_thuocl_list_is_refused_with_no_options(data):
    for path in sorted(data.glob("thuocl/THUOCL_*.txt")):
        with pytest.raises(InputError, match="--columns"):
            records(path)


@pytest.mark.parametrize("name", ["sms", "sms.tsv"])
def test_sms_survives_its_unbalanced_quotes(data, tmp_path, name):
    (tmp_path / name).symlink_to(data / "sms/SMSSpamCollection")
    found = records(tmp_path / name, columns=("label", "text"))
    assert labels(found) == {"ham": 4827, "spam": 747}


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("mr/rt-polarity.pos", 5331),
        ("mr/rt-polarity.neg", 5331),
        ("subj/subj.subjective", 5000),
        ("subj/subj.objective", 5000),
        ("cr/custrev.pos", 2405),
        ("cr/custrev.neg", 1366),
    ],
)
def test_sentence_sets_give_one_record_a_line(data, name, count):
    found = records(data / name, label_from="file", encoding="latin-1")
    assert labels(found) == {name.partition("/")[2]: count}


def test_tables_and_images_give_every_row(data):
    elec = records(data / "elec2/elec.csv", Schema.of(number="nswprice"), label="class")
    assert (len(elec), elec[0]) == (45_312, {"nswprice": "0.05644299999999999", "class": "1"})
    mushrooms = records(data / "mushroom/mushrooms.csv", Schema.of(category="odor"), label="type")
    assert labels(mushrooms, "type") == {"e": 4208, "p": 3916}
    assert list(labels(records(data / "eurosat", Schema.of(image="image"))).values()) == [500] * 10
