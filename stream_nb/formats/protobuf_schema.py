"""A registry's Protobuf schema, as descriptors of the protobuf library.

Text is compiled by protoc, in a process of its own. Names come from the network, so none becomes a
path or an argument: protoc gets one file, whose name is ours, and the imports as descriptors.
"""

import base64
import functools
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from stream_nb.errors import RegistryOutageError, require
from stream_nb.formats.schemas import RegisteredSchema

type Descriptor = Any  # the library has no annotations
type FileProto = Any  # a FileDescriptorProto

_PROTOC_SECONDS = 30
_REFUSED = 65  # the exit status for a faulty schema, since Python's own faults give 1
_PROTOC = f"import sys, grpc_tools.protoc as p; sys.exit(p.main(sys.argv) and {_REFUSED})"
_NOT_A_FAULT = re.compile(r": warning: |^WARNING: |^[WI]\d{4} ")
_MAIN = "(the schema)"

# Older registries spell out a map's entry type, with an option that protoc refuses in text. It
# passes through protoc under the name of another option, which has no effect on the wire.
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\b")
_MAP_ENTRY_ALIAS = "no_standard_descriptor_accessor"

# What Confluent's registry lets a schema import without a reference, besides Google's files.
_CONFLUENT_FILES = {
    "confluent/meta.proto": """
        package confluent;
        import "google/protobuf/descriptor.proto";
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        message Meta {
            string doc = 1;
            map<string, string> params = 2;
            repeated string tags = 3;
            repeated Rule rules = 4;
        }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }
    """,
    "confluent/type/decimal.proto": """
        package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }
    """,
    "confluent/type/variant.proto": """
        package confluent.type;
        message Variant { bytes metadata = 1; bytes value = 2; }
    """,
    "confluent/types/decimal.proto": 'import public "confluent/type/decimal.proto";',
}


def load_messages(schema: RegisteredSchema) -> list[Descriptor]:
    """The schema's top-level messages, in order. Raises ValueError if it cannot be used.

    A full disk or a killed protoc is no fault of the schema, so no record may be rejected for it.
    """
    try:
        return _load_messages(schema)
    except OSError as error:
        raise RegistryOutageError(f"cannot compile a Protobuf schema: {error}") from error


def _load_messages(schema: RegisteredSchema) -> list[Descriptor]:
    pool = require("google.protobuf.descriptor_pool", "registry").DescriptorPool()
    files, added = dict(_built_in_files()), set[str]()

    def read(name: str, source: RegisteredSchema) -> None:
        for reference, imported in source.references.items():
            if reference not in files:
                read(reference, imported)
        files[name] = _parse(name, source.text, files.values())

    def add(name: str) -> None:
        if name not in files:
            raise ValueError(f"it imports {name!r}, which is not among its references")
        if name not in added:
            added.add(name)
            for imported in files[name].dependency:
                add(imported)
            pool.Add(files[name])

    try:
        read(_MAIN, schema)
        add(_MAIN)
    except (TypeError, RecursionError) as error:  # the pool raises the first for any fault
        raise ValueError(ascii(str(error))) from error
    declared = pool.FindFileByName(_MAIN).message_types_by_name
    return [declared[message.name] for message in files[_MAIN].message_type]


def _descriptors() -> Any:
    return require("google.protobuf.descriptor_pb2", "registry")


def _parse(name: str, text: str, imports: Iterable[FileProto]) -> FileProto:
    try:
        serialized = base64.b64decode(text.strip(), validate=True)
    except ValueError:
        file = _compile(name, text, imports)
    else:
        try:
            file = _descriptors().FileDescriptorProto.FromString(serialized)
        except require("google.protobuf.message", "registry").DecodeError as error:
            raise ValueError(f"{name!r} is neither .proto text nor a file descriptor") from error
    file.name = name
    return file


def _compile(name: str, text: str, imports: Iterable[FileProto]) -> FileProto:
    with tempfile.TemporaryDirectory(prefix="stream-nb-") as temporary:
        folder = Path(temporary)
        source = f"{folder.name}.proto"  # random, so that no import has this name
        text, spelled_out = _MAP_ENTRY.subn(f"option {_MAP_ENTRY_ALIAS}", text)
        (folder / source).write_bytes(text.encode())
        known = _descriptors().FileDescriptorSet(file=imports)
        (folder / "imports").write_bytes(known.SerializeToString())
        try:
            (file,) = _run_protoc(folder, "--descriptor_set_in=imports", source)
        except ValueError as error:
            raise ValueError(ascii(str(error).replace(source, name))) from error
    for message in _all_messages(file.message_type):
        # Confluent's message indexes count only the types that the text declares.
        message.nested_type.sort(key=lambda nested: nested.options.map_entry)
        if spelled_out and getattr(message.options, _MAP_ENTRY_ALIAS):
            message.options.map_entry = message.name.endswith("Entry")
    return file


def _all_messages(messages: Iterable[Any]) -> Iterator[Any]:
    for message in messages:
        yield message
        yield from _all_messages(message.nested_type)


@functools.cache
def _built_in_files() -> dict[str, FileProto]:
    roots = {
        "google/protobuf": Path(require("grpc_tools", "registry").__path__[0], "_proto"),
        "google/type": Path(require("google.type.date_pb2", "registry").__file__ or "").parents[2],
    }
    sources = {
        name: f'syntax = "proto3"; {text}'.encode() for name, text in _CONFLUENT_FILES.items()
    }
    for package, root in roots.items():
        for path in (root / package).glob("*.proto"):
            sources[f"{package}/{path.name}"] = path.read_bytes()
    with tempfile.TemporaryDirectory(prefix="stream-nb-") as temporary:
        for name, source in sources.items():
            Path(temporary, name).parent.mkdir(parents=True, exist_ok=True)
            Path(temporary, name).write_bytes(source)
        return {file.name: file for file in _run_protoc(Path(temporary), *sources)}


def _run_protoc(folder: Path, *arguments: str) -> list[FileProto]:
    """protoc reads no import that is absolute or has `..` in it, so it stays within `folder`."""
    line = [sys.executable, "-P", "-c", _PROTOC, "-I.", "--descriptor_set_out=out", *arguments]
    try:
        done = subprocess.run(
            line, cwd=folder, input=b"", capture_output=True, timeout=_PROTOC_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise ValueError(f"protoc did not compile it in {_PROTOC_SECONDS} s") from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").splitlines()
        status = f"protoc ended with status {done.returncode}"
        if done.returncode not in (_REFUSED, -signal.SIGSEGV, -signal.SIGABRT):
            raise ChildProcessError(": ".join([status, *said[-1:]]))
        raise ValueError(
            next((each[:300] for each in said if not _NOT_A_FAULT.search(each)), status)
        )
    return list(_descriptors().FileDescriptorSet.FromString((folder / "out").read_bytes()).file)
