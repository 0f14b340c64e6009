"""Runs the commands of docs/tutorial-land-use.md as they are written."""

import json
import re

import pytest

from tests.support.pages import blocks, shell

PAGE = "docs/tutorial-land-use.md"
MAKE, COMPARE, STREAM = blocks(PAGE, "sh")


@pytest.fixture
def folder(h5py, data, tmp_path):
    (tmp_path / "eurosat").symlink_to(data / "eurosat")
    (tmp_path / "make_land.py").write_text(blocks(PAGE, "python")[0])
    shell(MAKE, tmp_path)
    return tmp_path


def test_event_models_are_compared_on_a_fifth_of_the_pictures(folder):
    report = shell(COMPARE, folder)
    assert re.search(r"Trained on +80 .*\nTested on +20\b", report)
    for event_model in "bernoulli", "multinomial", "mixed":
        assert float(re.search(rf"^{event_model} +([\d.]+)%", report, re.MULTILINE)[1]) >= 90
    assert (folder / "land.png").read_bytes().startswith(b"\x89PNG")


def test_each_picture_is_answered_through_kafka(folder, bootstrap, name):
    commands = STREAM.replace("--name land", f"--name {name}")
    printed = shell(commands, folder, STREAM_NB_BOOTSTRAP=bootstrap)
    answers = [json.loads(line) for line in printed.splitlines()]
    assert len(answers) == len({answer["id"] for answer in answers}) == 100
    assert sum(answer["label"] in answer["id"] for answer in answers) >= 95
