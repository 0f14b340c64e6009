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


@pytest.mark.parametrize("options", [{}, {"encoding": "utf-16"}])
def test_excels_unicode_text_has_csv_quoting(saved, options):
    saved("w.txt", '"tea, green"\tfood\r\n"a ""b""\nc"\tIT\r\nrice\tfood\r\n'.encode("utf-16"))
    assert [row["text"] for row in records("w.txt", **options)] == [
        "tea, green",
        'a "b"\nc',
        "rice",
    ]


def test_utf16_with_quotes_that_excel_would_not_write_keeps_them(saved):
    saved("w.txt", '"tea"\tfood\n12" disk\tIT\n'.encode("utf-16"))
    assert [row["text"] for row in records("w.txt")] == ['"tea"', '12" disk']


def test_utf16_lines_still_split_at_spaces(saved):
    saved("w.txt", "sunny calm yes\n".encode("utf-16"))
    schema = Schema.of(category=["sky", "wind"])
    assert records("w.txt", schema) == [{"sky": "sunny", "wind": "calm", "label": "yes"}]


@pytest.mark.parametrize(
    "line", ["__label__food green tea", "__label__food\tgreen tea", "green tea __label__food"]
)
def test_fasttext_lines_are_read(saved, line):
    saved("w.train", f'{line}\n\n__label__IT "disk')
    assert records("w.train") == [TEA, DISK]
    assert records("w.train", labeled=False) == [{"text": "green tea"}, {"text": '"disk'}]
    assert records("w.train", label_from="file")[0] == {"text": "green tea", "label": "w.train"}


@pytest.mark.parametrize(
    ("line", "has"), [("tea", "none"), ("__label__a __label__b c", "'a', 'b'")]
)
def test_a_fasttext_line_needs_exactly_one_label(saved, line, has):
    with pytest.raises(InputError, match=f"line 2: .*one __label__, and has {has}"):
        records(saved("w.txt", f"__label__a tea\n{line}\n"))


@pytest.mark.parametrize("options", [{}, {"labeled": False}, {"label_from": "file"}])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ARFF", "% Weather\n\n@RELATION weather\n% sky\n@attribute sky {a,b}\n@data\na\n"),
        ("libsvm", "+1 1:0.5 7:1e-3\n-1 qid:2 2:1 # note\n"),
    ],
)
def test_arff_and_libsvm_are_refused_by_name(saved, name, content, options):
    with pytest.raises(InputError, match=f"data is {name}"):
        records(saved("data", content), **options)


@pytest.mark.parametrize("line", ["5 10:30", "@relation hello", "[1] see above", "{ a }"])
def test_a_text_that_resembles_another_format_is_a_text(saved, line):
    assert records(saved("w.txt", line), labeled=False) == [{"text": line}]
