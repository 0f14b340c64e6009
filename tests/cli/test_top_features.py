import json
import math
import random
from collections import Counter

import pytest

from stream_nb.byte_strings import ByteStrings
from stream_nb.jobs.top_features import name_top_features
from stream_nb.settings import Schema
from stream_nb.sources import SourceOptions, read
from stream_nb.state import ModelState
from tests.stream.helpers import jsonl
from tests.support.commands import stream_nb


def test_scores_are_those_of_the_formula_over_any_split_of_the_source(tmp_path):
    draw, schema = random.Random(0), Schema.of(tokens="tags")
    rows = [
        {"tags": [str(int(draw.gauss(10 * (n % 3), 8))) for _ in range(4)], "label": "abc"[n % 3]}
        for n in range(400)
    ]
    state, chunks = ModelState(schema), []
    state.learn(state.decoder()(ByteStrings.of_lines(jsonl(rows).encode())))
    for start in range(0, 40, 4):  # a tenth of what was learned
        (part := tmp_path / f"{start}.jsonl").write_text(jsonl(rows[start : start + 4]))
        chunks += read(str(part), SourceOptions(schema, labeled=False))
    found = name_top_features(state.snapshot().statistics, chunks, 5)
    for label in "abc":
        sides = [[set(r["tags"]) for r in rows if (r["label"] == label) == own] for own in (1, 0)]
        inside, outside = (Counter(tag for tags in side for tag in tags) for side in sides)
        scores = {}
        for tag in inside.keys() & {tag for row in rows[:40] for tag in row["tags"]}:
            p, q = inside[tag] / len(sides[0]), (outside[tag] + 0.5) / (len(sides[1]) + 1)
            scores[tag] = p * math.log(p / q)
        assert [each["score"] for each in found[label]] == pytest.approx(
            sorted(scores.values())[:-6:-1]
        )
        for each in found[label]:
            assert each["score"] == pytest.approx(scores[each["feature"]])
            assert each["elsewhere"] == outside[each["feature"]] / len(sides[1])


def test_inspect_names_words_categories_and_numbers(tmp_path):
    def command(*arguments, **options):
        return stream_nb(*arguments, cwd=tmp_path, **options)

    rows = [
        f"the {n} prize {n},mail,{100 + n % 2},spam\nthe {n} lunch {n},\x1b[2J,7,ham"
        for n in range(9)
    ]
    (tmp_path / "rows.csv").write_text("\n".join(["text,via,size,label", *rows]))
    command("train", "rows.csv", "--text", "text", "--category", "via", "--number", "size")
    named = "inspect", "--top-features", "rows.csv", "--per-class", 3
    facts = json.loads(command(*named, "--json").stdout)
    assert {(each["field"], each["feature"]) for each in facts["top_features"]["spam"]} == {
        ("text", "prize"),
        ("via", "mail"),
        ("size", "near 100"),
    }
    shown = command(*named).stdout
    assert "lunch" in shown and "100.0%" in shown and "\x1b" not in shown
    assert "source" in command("inspect", "--top-features", status=2).stderr
    assert "--top-features" in command("inspect", "rows.csv", status=2).stderr
    (tmp_path / "other.csv").write_text("text,via,size\nnew,,\n")
    assert "no feature" in command("inspect", "--top-features", "other.csv", status=1).stderr


def test_dates_are_named_and_vectors_passed_over(tmp_path):
    rows = [{"at": f"2027-01-0{4 + n}", "v": [n, 1], "label": "ab"[n]} for n in range(2)]
    (source := tmp_path / "rows.jsonl").write_text(jsonl(rows))
    state = ModelState(schema := Schema.of(date="at", vector="v"))
    state.learn(state.decoder()(ByteStrings.of_lines(source.read_bytes())))
    chunks = read(str(source), SourceOptions(schema, labeled=False))
    found = name_top_features(state.snapshot().statistics, chunks, 1)
    assert [each["feature"] for (each,) in found.values()] == ["Monday", "Tuesday"]
