import pytest

from stream_nb.errors import InputError, UsageError
from stream_nb.settings import Schema
from stream_nb.sources import parse_line
from tests.sources.helpers import records, source_options

TEA = {"text": "green tea", "label": "food"}
DISK = {"text": '"disk', "label": "IT"}
COUNTS = "".join(f"word{n} \t {n}\n" for n in range(300)) + "typo\t3?\nnone\t\n"


@pytest.mark.parametrize("columns", [None, ("text", "label")])
@pytest.mark.parametrize(
    "above", ["", "\n", "Text\tLABEL\n", "Words\n\ntext\tlabel\n", "word\ttype\n"]
)
def test_a_header_is_never_a_record(saved, above, columns):
    saved("w.txt", above + ' green tea \t food\t\n\t\n"disk\tIT')
    assert records("w.txt", columns=columns) == [TEA, DISK]


def test_records_that_only_resemble_a_header_are_kept(saved):
    saved("w.txt", "text\tIT\nword\tIT\n")
    assert [record["text"] for record in records("w.txt")] == ["text", "word"]
    assert records("w.txt", labeled=False) == [{"text": "text"}, {"text": "word"}]
    assert len(records(saved("w.txt", "word\ttype\nfont\ttype\n"))) == 2
    assert len(records(saved("w.txt", "text\nlabel\n"), labeled=False)) == 2


def test_a_header_above_counts_is_not_a_word(saved):
    saved("food.txt", "Word\tHits\ntea\t5\n")
    found = records("food.txt", columns=("text", "count"), label_from="file")
    assert found == [{"text": "tea", "label": "food"}]


def test_quotes_round_every_value_are_not_text(saved):
    assert records(saved("w.txt", '"green tea"\t"food"\n"""disk"\t"IT"\n')) == [TEA, DISK]


def test_an_unlabeled_read_keeps_the_label_out_of_the_text(saved):
    saved("w.txt", "green tea\tfood\nhard disk\n")
    assert records("w.txt", labeled=False) == [{"text": "green tea"}, {"text": "hard disk"}]


@pytest.mark.parametrize("line", ["no label", "a\tb\tc"])
def test_a_line_that_does_not_fit_is_named(saved, line):
    with pytest.raises(InputError, match=r"w\.txt, line 2: .*--columns"):
        records(saved("w.txt", f"tea\tfood\n{line}\n"))


def test_counts_are_labels_only_when_columns_says_so(saved):
    with pytest.raises(InputError, match="--columns"):
        records(saved("w.txt", COUNTS))
    assert records("w.txt", columns=("text", "label"))[7] == {"text": "word7", "label": "7"}


def test_a_few_numbered_classes_need_no_option(saved):
    saved("w.txt", "".join(f"word{n}\t{n % 77}\n" for n in range(500)))
    assert len(records("w.txt")) == 500


@pytest.mark.parametrize("columns", [None, ("text",), ("text", "count")])
def test_counts_stay_out_of_the_text_when_the_path_gives_the_label(saved, columns):
    found = records(saved("food.TXT", COUNTS), label_from="file", columns=columns)
    assert found[0] == {"text": "word0", "label": "food"}
    assert [record["text"] for record in found[-2:]] == ["typo", "none"]


def test_words_after_a_tab_are_not_dropped_when_the_path_gives_the_label(saved):
    with pytest.raises(InputError, match=r"line 1: .*--columns"):
        records(saved("food.txt", "1\tgreen tea\n"), label_from="file")


@pytest.mark.parametrize(("part", "label"), [("file", "polarity.pos"), ("folder", "films")])
def test_the_path_gives_the_label(saved, part, label):
    saved("films/polarity.pos", "a fine film\n")
    assert records("films/polarity.pos", label_from=part) == [
        {"text": "a fine film", "label": label}
    ]


def test_options_that_cannot_work_are_wrong_usage(saved):
    with pytest.raises(UsageError, match="but not 'label'"):
        records(saved("w.txt", "a\tb\n"), columns=("text", "kind"))
    with pytest.raises(UsageError, match="stdin has no path"):
        records("-", label_from="file")


@pytest.mark.parametrize(
    ("schema", "line", "record"),
    [
        (Schema(), " green  tea \n", {"text": "green  tea"}),
        (Schema(), "tea\tfood", {"text": "tea"}),
        (Schema(), " ", {}),
        (Schema.of(number="b", category="a"), "1.5  sunny", {"b": "1.5", "a": "sunny"}),
        (Schema.of(category=["a", "b"]), "New York\t", {"a": "New York", "b": ""}),
        (Schema.of(category="a"), "New York", {"a": "New York"}),
        (Schema.of(text="t", number="n"), "green tea 3", {"t": "green tea", "n": "3"}),
    ],
)
def test_a_typed_line_fills_the_fields_in_order(schema, line, record):
    assert parse_line(line, source_options(schema, labeled=False)) == record


@pytest.mark.parametrize("line", ["sunny", "very sunny calm"])
def test_too_few_or_many_typed_values_name_the_fields(line):
    with pytest.raises(InputError, match=r"^(1 value|3 values) for the columns 'sky', 'wind'"):
        parse_line(line, source_options(Schema.of(category=["sky", "wind"]), labeled=False))
