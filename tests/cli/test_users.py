"""Slips that first users make: each is refused with its fix, or warned of."""

import json
import os

import pandas as pd
import pytest

from stream_nb import NaiveBayes
from stream_nb.errors import InputError, UsageError
from stream_nb.formats import advice
from tests.support.commands import Site, stream_nb

WORDS = "text,label\n红烧肉,food\n数据库,IT\n"
PEAR = '{"text": "pear", "label": "food"}\n'
OTHER_NAMES = '{"word": "pear", "type": "food"}\n{"word": "disk", "type": "IT"}\n'


@pytest.fixture
def command(tmp_path):
    (tmp_path / "words.csv").write_text(WORDS)
    return lambda *arguments, **options: stream_nb(*arguments, cwd=tmp_path, **options)


@pytest.mark.parametrize("line", [["train"], ["evaluate"], ["train", "--text", "word"]])
def test_records_with_other_names_get_options_that_fit(command, line):
    refusal = command(*line, "-", input=OTHER_NAMES, status=1).stderr
    assert refusal.endswith("have the fields 'word', 'type'; try --text word --label type\n")


def test_send_names_options_that_fit_and_warns_if_the_snapshot_differs(bootstrap, name, tmp_path):
    with Site(bootstrap, name, tmp_path) as site:
        advice = site("send", "-", input=OTHER_NAMES, status=1).stderr.partition("; try ")[2]
        assert "warning" not in site("send", "-", *advice.split(), input=OTHER_NAMES).stderr
        site("train", "-", input=PEAR)
        warned = site("send", "-", *advice.split(), input=OTHER_NAMES).stderr
        assert "reads --text text --label label" in warned
        assert len(site.consume("labeled")) == 4


@pytest.mark.parametrize(
    ("odd", "ending"),
    [
        ('{"text": "disk", "tag": "IT"}', "no label in field 'label'; it has 'text', 'tag'"),
        ('{"text": "disk", "label": null}', "no label in field 'label'"),
    ],
)
def test_one_odd_record_does_not_make_the_options_wrong(command, odd, ending):
    refusal = command("train", "-", input=PEAR + odd, status=1).stderr
    assert refusal == f"error: stdin, line 2: the record has {ending}\n"


def test_predict_names_what_the_model_reads_and_what_no_record_has(command):
    assert "warning" not in command("train", "words.csv").stderr
    refusal = command("predict", "-", input=PEAR + OTHER_NAMES, status=1).stderr
    assert refusal.endswith("it has 'word', 'type'; the model reads 'text'\n")
    warned = command("predict", "words.csv", "--keep", "source").stderr
    assert warned == "warning: no record has a value in 'source'; check the name\n"


@pytest.mark.parametrize("verb", ["train", "evaluate"])
def test_a_mistyped_field_is_warned_of_once(command, verb):
    records = "".join(
        json.dumps({"title": f"t{n}", "body": "b", "label": n % 2}) + "\n" for n in range(10)
    )
    warned = command(verb, "-", "--text", "title", "--text", "bdy", input=records).stderr
    assert warned.count("no record has a value in 'bdy';") == 1


def test_a_short_file_with_its_label_first_is_warned_of(command):
    lines = "".join(f"spam\tmessage {n}\n" for n in range(30))
    assert "30 records have 30 different labels" in command("train", "-", input=lines).stderr


def test_train_warns_of_an_empty_file_one_class_and_options_it_cannot_store(command, tmp_path):
    (tmp_path / "food.txt").write_text("pear\n")
    (tmp_path / "IT.txt").touch()
    warned = command("train", "food.txt", "IT.txt", "--label-from", "file", "--alpha", 1).stderr
    assert "no records in IT.txt" in warned
    assert "with one class" in warned
    assert "--alpha 1.0 --weighting auto to predict and run too" in warned


def test_predict_says_when_python_scored_otherwise(command, tmp_path):
    model = NaiveBayes(event_model="bernoulli")
    model.learn_one("pear", "food")
    model.save(tmp_path / "stream-nb.msgpack")
    assert "--event-model bernoulli" in command("predict", input="pear\n").stderr
    assert not command("predict", "--event-model", "bernoulli", input="pear\n").stderr


def test_merge_keeps_the_type_of_every_label(command, tmp_path):
    for label, word in enumerate(["pear", "disk"]):
        model = NaiveBayes()
        model.learn_one(word, label)
        model.save(tmp_path / word)
    command("merge", "pear", "disk", "--model", "both")
    assert NaiveBayes.load(tmp_path / "both").predict_many(["pear", "disk"]) == [0, 1]


def test_fields_with_commas_between_are_told_to_repeat_the_option(command):
    assert "repeat it" in command("train", "words.csv", "--category", "a,b", status=1).stderr


def test_labels_are_escaped_where_the_locale_cannot_show_them(command):
    command("train", "-", input="pear\t水果\n")
    shown = command("inspect", env=os.environ | {"PYTHONIOENCODING": "latin-1"}).stdout
    assert r"\u6c34\u679c" in shown


@pytest.mark.parametrize("option", ["text", "label"])
def test_a_name_that_the_locale_could_not_decode_is_wrong_usage(option):
    with pytest.raises(UsageError, match="UTF-8 locale"):
        NaiveBayes(**{option: "caf\udce9"})


@pytest.mark.parametrize("labels", [("1", "1.0"), ("Spam", "spam"), ("cafe\u0301", "caf\xe9")])
def test_labels_that_look_alike_are_warned_of(caplog, labels):
    advice.warn_of_similar_labels(["1.5", "10", "100", "ham", labels[0]])
    assert not caplog.messages
    advice.warn_of_similar_labels(labels)
    assert caplog.messages[0].startswith(f"{labels[0]!a} and {labels[1]!a} look alike")


def test_a_refusal_shows_the_bad_number(command):
    refusal = command("train", "-", "--number", "price", input="1\ta\n3 kg\tb\n", status=1).stderr
    assert "line 2" in refusal
    assert refusal.endswith("; it is '3 kg'\n")


def test_questions_that_lack_a_column_are_told_to_add_it(command):
    trained = command("train", "-", "--text", "text", "--number", "n", input="a\t1\tX\nb\t2\tx\n")
    assert "'X' and 'x' look alike" in trained.stderr
    assert "even an empty one" in command("predict", "words.csv", status=1).stderr


def test_python_reads_a_list_of_classes_as_the_command_does():
    model = NaiveBayes(classes="food, IT")
    model.learn_one("disk", "IT")
    assert model.classes == {"IT": 1}


def test_python_refuses_a_set_whose_order_would_pair_labels_by_chance():
    with pytest.raises(InputError, match="must be in order"):
        NaiveBayes().learn_many(["pear", "disk"], {"food", "IT"})


def test_python_warns_once_of_a_field_that_the_frame_lacks(caplog):
    model = NaiveBayes(text=["title", "bdy"])
    for _ in range(2):
        model.learn_many(pd.DataFrame({"title": ["pear"], "body": ["ripe"]}), ["food"])
    assert caplog.messages == ["the frame has no column 'bdy'"]
