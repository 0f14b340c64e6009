import io
import os
import subprocess
import sys
import tracemalloc

import pytest

from stream_nb import limits
from stream_nb.errors import InputError, UsageError
from stream_nb.settings import Schema
from stream_nb.sources import read, rows, streams
from tests.sources.helpers import places, records, source_options

WORDS = [{"text": "红烧肉", "label": "food"}, {"text": "a\x85b\u2028c", "label": "IT"}]
FILES = {
    "w.txt": "红烧肉\tfood\n\na\x85b\u2028c\tIT\n",
    "w.csv": "text,label\n红烧肉,food\n\na\x85b\u2028c,IT",
    "w.jsonl": '{"text":"红烧肉","label":"food"}\n \n{"text":"a\x85b\u2028c","label":"IT"}',
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block", [1, 7, 4096])
def test_line_ends_and_block_sizes_change_nothing(saved, monkeypatch, name, end, block):
    monkeypatch.setattr(streams, "READ_BYTES", block)
    saved(name, "\ufeff" + FILES[name].replace("\n", end))
    assert records(name) == WORDS
    assert places(name)[1] == f"{name}, line {4 if name == 'w.csv' else 3}"


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["gb18030", "utf-16-le"])
def test_a_wrong_encoding_names_the_option_that_then_reads_it(saved, name, encoding):
    saved(name, FILES[name].encode(encoding))
    with pytest.raises(InputError, match=rf"{name}, line \d: .*--encoding"):
        records(name)
    assert records(name, encoding=encoding) == WORDS


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_with_a_byte_order_mark_needs_no_option(saved, name, encoding):
    saved(name, ("\ufeff" + FILES[name]).encode(encoding))
    assert records(name) == records(name, encoding="utf-16") == WORDS


def test_a_bad_byte_far_down_is_named_by_its_line(saved):
    with pytest.raises(InputError, match="line 50001: "):
        records(saved("w.txt", b"tea\tfood\r\n" * 50_000 + b"caf\xe9\tfood\r\n"))


def test_files_joined_end_to_end_leave_no_mark_or_header_behind(saved):
    assert records(saved("w.csv", ("\ufeff" + FILES["w.csv"] + "\n") * 2)) == WORDS * 2


def test_an_unknown_encoding_is_wrong_usage():
    with pytest.raises(UsageError, match="--encoding 'hex'"):
        source_options(encoding="hex")


def test_a_missing_file_or_an_archive_is_named(saved):
    with pytest.raises(InputError, match=r"absent\.h5: No such file"):
        records("absent.h5")
    with pytest.raises(InputError, match="unpack it first"):
        records(saved("w.TAR.gz", b""))


def test_an_endless_line_is_refused_at_the_limit(monkeypatch):
    stream = io.BytesIO(b"tea\tfood\n" + b"x" * (3 * limits.RECORD_BYTES))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
    with pytest.raises(InputError, match=r"stdin, line 2: .*16 MiB"):
        records("-")
    assert stream.tell() < limits.RECORD_BYTES + (1 << 20)


@pytest.mark.parametrize("line", [b"tea\tfood\n", b'{"text":"tea","label":"food"}\n'])
@pytest.mark.timeout(20)
def test_stdin_yields_each_line_while_the_pipe_stays_open(monkeypatch, line):
    out, into = os.pipe()
    with os.fdopen(out) as stdin, os.fdopen(into, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        chunks = read("-", source_options())
        for number in (1, 2):
            pipe.write(line)
            chunk = next(chunks)
            assert chunk.jsonl == b'{"text":"tea","label":"food"}\n'
            assert (chunk.where(0), chunk.done) == (f"stdin, line {number}", None)


def test_chunks_are_bounded_and_keep_their_line_numbers(saved):
    name = "n" * 100
    saved("w.txt", "a\tb\n" * 70_000)
    chunks = list(read("w.txt", source_options(Schema.of(text=name))))
    assert max(len(chunk.jsonl) for chunk in chunks) <= rows.CHUNK_BYTES
    assert places("w.txt", Schema.of(text=name)) == [f"w.txt, line {n + 1}" for n in range(70_000)]
    done = [chunk.done for chunk in chunks]
    assert done == sorted(done) and done[0] < done[-1] == 1


@pytest.mark.parametrize("row", ["x" * 200 + ",a\n", '"' + "x\n" * 20 + "x" * 200 + '",a\n'])
def test_memory_does_not_grow_with_the_file(saved, row):
    def peak(count):
        saved("w.csv", "text,label\n" + row * count)
        tracemalloc.start()
        try:
            assert sum(map(len, read("w.csv", source_options()))) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(20_000) < 1.5 * peak(2_000)


def test_json_lines_pass_through_unparsed(saved):
    (chunk,) = read(saved("w.JSONL", '{"text": 1e999}\n{oops\n'), source_options())
    assert chunk.jsonl == b'{"text": 1e999}\n{oops\n'


def test_a_path_label_replaces_that_of_a_json_line_and_spares_bad_lines(saved):
    saved("food.jsonl", '{"n":1.10,"label":"x"}\n{oops\n')
    (chunk,) = read("food.jsonl", source_options(label_from="file"))
    assert chunk.jsonl == b'{"n":1.10,"label":"food"}\n{oops\n'


@pytest.mark.parametrize("value", ["NaN", "[NaN]", '"\\ud800"'])
def test_a_path_label_reaches_lines_that_are_not_strict_json(saved, value):
    saved("food.jsonl", f'{{"n":{value},"label":"x"}}\n{{"n":{value}}}\n')
    assert [row["label"] for row in records("food.jsonl", label_from="file")] == ["food"] * 2


def test_importing_sources_loads_no_heavy_library():
    heavy = "{'numba', 'numpy', 'sqlalchemy', 'h5py', 'PIL', 'pyarrow', 'python_calamine'}"
    code = f"import sys, stream_nb.sources; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
