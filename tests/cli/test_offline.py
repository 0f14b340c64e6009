import json
import os
import re
import subprocess
import sys
from itertools import chain

import pytest
from click.testing import CliRunner
from PIL import Image

from stream_nb.cli import cli
from tests.cli.terminal import on_terminal, plain
from tests.support.commands import stream_nb

WORDS = "text,label\n红烧肉,food\n红烧鱼,food\n数据库,IT\n数据结构,IT\n"


@pytest.fixture
def command(tmp_path):
    (tmp_path / "words.csv").write_text(WORDS)
    return lambda *arguments, **options: stream_nb(*arguments, cwd=tmp_path, **options)


def facts(command, *arguments):
    return json.loads(command("inspect", "--json", *arguments).stdout)


def test_each_line_gets_one_prediction_in_order(command):
    command("train", "words.csv")
    printed = command("predict", "--top", 2, input="红烧排骨\nภาษา\n数据\n").stdout
    answers = [json.loads(line) for line in printed.splitlines()]
    assert [(each["text"], each["label"]) for each in answers] == [
        ("红烧排骨", "food"), ("ภาษา", None), ("数据", "IT"),
    ]  # fmt: skip
    assert answers[1]["reason"] == "unknown"
    assert list(answers[2]["top"]) == ["IT", "food"]


def test_training_twice_equals_merging_two_trainings(command):
    for model in "a", "b", "twice", "twice":
        command("train", "words.csv", "--model", model)
    command("merge", "a", "b", "--model", "merged")
    merged = facts(command, "--model", "merged")
    assert (merged["records"], merged["classes"]) == (8, {"IT": 4, "food": 4})
    assert merged["digest"] == facts(command, "--model", "twice")["digest"]
    assert "--force" in command("merge", "a", "b", "--model", "twice", status=1).stderr


def test_a_bad_row_is_named_and_nothing_is_learned(command, tmp_path):
    command("train", "words.csv")
    before = (tmp_path / "stream-nb.msgpack").read_bytes()
    (tmp_path / "bad.csv").write_text(WORDS + "苹果,\n")
    assert "bad.csv, line 6" in command("train", "words.csv", "bad.csv", status=1).stderr
    assert (tmp_path / "stream-nb.msgpack").read_bytes() == before


def test_thousands_of_labels_are_refused_by_naming_columns(command, tmp_path):
    (tmp_path / "sms").write_text("".join(f"ham\tsee you at {n}\n" for n in range(3000)))
    assert "--columns" in command("train", "sms", status=1).stderr
    assert not (tmp_path / "stream-nb.msgpack").exists()
    command("train", "sms", "--columns", "label,text")
    assert facts(command)["classes"] == {"ham": 3000}


def test_other_fields_than_the_snapshots_are_wrong_usage(command):
    command("train", "words.csv")
    assert "--text text" in command("train", "words.csv", "--category", "text", status=2).stderr


@pytest.mark.parametrize("listed", [False, True])
def test_whole_json_is_learned(command, tmp_path, listed):
    record = {"text": "rice", "label": "food"}
    (tmp_path / "whole.json").write_text(json.dumps([record] if listed else record, indent=2))
    command("train", "whole.json")
    assert facts(command)["classes"] == {"food": 1}


def test_photos_beside_a_snapshot_of_words_are_told_the_way_out(command, tmp_path):
    for label in "red", "blue":
        (tmp_path / "photos" / label).mkdir(parents=True)
        Image.new("RGB", (8, 8), label).save(tmp_path / "photos" / label / "a.png")
    command("train", "words.csv")
    assert "their own --name or --model" in command("train", "photos", status=2).stderr
    for _ in range(2):
        command("train", "photos", "--name", "photos")
    assert facts(command, "--name", "photos")["classes"] == {"blue": 2, "red": 2}


def test_a_mistyped_command_gets_a_suggestion(command):
    assert "Did you mean 'train'?" in command("trian", "words.csv", status=2).stderr
    assert "Did you mean" not in command("xyz", status=2).stderr


def test_a_foreign_file_is_not_overwritten(command, tmp_path):
    failure = command("train", "words.csv", "--model", "words.csv", status=1)
    assert "not a stream-nb snapshot" in failure.stderr
    assert (tmp_path / "words.csv").read_text() == WORDS


def test_options_come_from_the_environment(command, tmp_path):
    command("train", "words.csv", env=os.environ | {"STREAM_NB_MODEL": "chosen"})
    assert (tmp_path / "chosen").exists()


def test_users_text_cannot_control_a_terminal(command, tmp_path):
    label = "[red]\x1b]0;title\x07"
    (tmp_path / "odd.jsonl").write_text(json.dumps({"text": "a\x1b[2J", "label": label}) + "\n")
    command("train", "odd.jsonl", "words.csv")
    for arguments in ["inspect"], ["predict", "odd.jsonl", "--explain", "--top", "2"]:
        screen = on_terminal(*arguments, cwd=tmp_path)
        assert r"[red]\x1b]0;title\x07" in screen
        assert "\x1b]" not in screen and "\x1b[2J" not in screen


def test_progress_shows_only_on_a_terminal(command, tmp_path):
    assert "learning words.csv" not in command("train", "words.csv").stderr
    assert "learning words.csv" in plain(on_terminal("train", "words.csv", cwd=tmp_path))


@pytest.mark.parametrize("name", cli.commands)
def test_help_leads_with_an_example_and_groups_every_option(name):
    shown = CliRunner().invoke(cli, [name, "--help"]).output
    _usage, _summary, examples, *rest = shown.split("\n\n")
    assert examples.startswith("  Example") and f"stream-nb {name}" in examples
    groups = [re.findall(r"^  (--[a-z-]+)", part, re.M) for part in rest if part[0] != " "]
    options = [each.opts[0] for each in cli.commands[name].params if each.opts[0][0] == "-"]
    assert sorted(chain(*groups)) == sorted(options)
    assert max(map(len, groups)) <= 9


def test_help_loads_no_numba():
    command = [sys.executable, "-X", "importtime", "-m", "stream_nb", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "stream_nb.cli" in imported and "numba" not in imported and "numpy" not in imported


def test_kernels_run_where_nothing_can_be_cached(command):
    command("train", "words.csv")
    nowhere = os.environ | {"STREAM_NB_CACHE": "/dev/null/cache"}
    done = command("inspect", "--json", env=nowhere)
    assert "compiling" in done.stderr
    assert json.loads(done.stdout) == facts(command)
