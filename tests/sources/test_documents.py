import gzip

import pytest

from stream_nb import limits
from stream_nb.errors import InputError, UsageError
from stream_nb.settings import Schema
from stream_nb.sources import holds_images, options_for
from tests.sources.helpers import records

DOCUMENTS = [
    {"id": "docs/sport/1.txt", "text": "a goal\n\nand a win", "label": "sport"},
    {"id": "docs/tech/2", "text": "红\tdisk", "label": "tech"},
    {"id": "docs/tech/3.txt.gz", "text": "chip", "label": "tech"},
]


@pytest.fixture(autouse=True)
def documents(saved):
    saved("docs/sport/1.txt", "\ufeffa goal\r\n\r\nand a win\r\n")
    saved("docs/tech/2", "红\tdisk".encode("utf-16"))
    saved("docs/tech/3.txt.gz", gzip.compress(b"chip"))


def test_a_file_is_a_record_and_its_folder_the_label():
    assert records("docs") == records("docs/sport") + records("docs/tech") == DOCUMENTS
    assert (holds_images("docs"), options_for("docs")) == (False, {"encoding"})
    assert [row["label"] for row in records("docs", label_from="file")] == ["1", "2", "3"]
    assert set(records("docs", Schema.of(text="body"), labeled=False)[0]) == {"id", "body"}


def test_files_that_belong_to_no_class_are_skipped_and_counted(saved, caplog):
    for name in ("README", "sport/logo.png", "sport/.DS_Store", "tech/Thumbs.db"):
        saved(f"docs/{name}", "x")
    assert records("docs") == DOCUMENTS
    assert "skipped 2 file(s)" in caplog.text
    assert not holds_images("docs")
    assert records("docs", labeled=False)[0]["id"] == "docs/README"


def test_annotations_do_not_make_images_into_documents(saved):
    for name in ("a.png", "a.txt", "a.xml", "README"):
        saved(f"land/forest/{name}", "x")
    assert holds_images("land")


def test_a_folder_of_images_asks_for_an_image_field(saved):
    saved("land/forest/a.png", "x")
    with pytest.raises(UsageError, match="one --image field"):
        records("land")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"text,label\n", "holds many records"),
        ("a.txt", b"ok\ncaf\xe9", "line 2: .*--encoding"),
        ("a.txt", b"x" * 200, "past the limit"),
    ],
    ids=["table", "encoding", "size"],
)
def test_a_file_that_is_no_document_is_named(saved, monkeypatch, name, content, message):
    monkeypatch.setattr(limits, "RECORD_BYTES", 100)
    with pytest.raises(InputError, match=f"docs/tech/{name}.*{message}"):
        saved(f"docs/tech/{name}", content)
        records("docs")
