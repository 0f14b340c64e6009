import json
import subprocess
import sys

import pytest

# The first to run compiles the kernels again, with bounds checks, and the others reuse them.
pytestmark = [pytest.mark.timeout(900), pytest.mark.xdist_group("fuzz")]


def fuzz(pytestconfig, reader, cases):
    line = [sys.executable, "-m", "tests.fuzz", reader, "--cases", str(cases)]
    done = subprocess.run(line, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_damaged_batch_is_read_within_bounds_or_rejected(pytestconfig):
    counts = fuzz(pytestconfig, "batches", 1000)
    assert counts["fetches refused"] > 20
    assert min(counts["records learned"], counts["records rejected"], counts["predictions"]) > 1000


def test_a_damaged_snapshot_is_refused_or_goes_on_working(pytestconfig):
    counts = fuzz(pytestconfig, "snapshots", 600)
    assert min(counts["refused"], counts["opened"]) > 100


def test_a_damaged_protobuf_record_is_read_within_bounds_or_rejected(pytestconfig):
    counts = fuzz(pytestconfig, "protobuf", 150)
    assert min(counts["records read"], counts["records rejected"]) > 500
    assert min(counts["schemas read"], counts["schemas refused"]) > 20


def test_a_damaged_avro_record_or_frame_is_read_within_bounds_or_rejected(pytestconfig):
    counts = fuzz(pytestconfig, "avro", 400)
    assert min(counts["read"], counts["not_avro"]) > 200
    assert min(counts["bad_frame"], counts["unknown_schema"], counts["out_of_range"]) > 5


def test_a_damaged_envelope_key_or_header_is_read_within_bounds_or_rejected(pytestconfig):
    counts = fuzz(pytestconfig, "paths", 200)
    assert min(counts["records read"], counts["records rejected"]) > 100
