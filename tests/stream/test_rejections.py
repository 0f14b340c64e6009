"""A bad record goes to the rejected topic, and stops nothing."""

import json
import shlex

import msgpack
import pytest

from stream_nb import limits
from tests.stream.helpers import LEARN, RUN, digest, digest_of, learned, rejections, words

ONE_BATCH = {"linger.ms": 500}
GARBAGE = [
    (None, "empty"),
    (b"", "empty"),
    (b"\xff\x00garbage", "not_object"),
    (b'{"text":"a","label":"b"}{"text":"c","label":"d"}', "not_json"),
    (b'{"text":"a\xff","label":"b"}', "not_utf8"),
    (b"[1]", "not_object"),
    (b'{"other":1,"label":"b"}', "no_fields"),
    (b'{"text":' + b"[" * 5000, "too_deep"),
]


def test_garbage_is_rejected_with_its_bytes_place_and_reason_and_shifts_no_neighbour(site):
    good = [each | {"id": 2 * n} for n, each in enumerate(words(len(GARBAGE) + 1))]
    values = [json.dumps(good[0], indent=2).encode()]
    for (bad, _), record in zip(GARBAGE, good[1:], strict=True):
        values += [bad, record]
    for role in ("labeled", "unlabeled"):
        site.produce(role, values, ONE_BATCH, partition=3)
    site(*RUN)
    site(*RUN)
    assert digest(site) == digest_of(good)
    assert [(each["id"], each["offset"], each["label"]) for each in site.predictions()] == [
        (each["id"], each["id"], each["label"]) for each in good
    ]
    found = rejections(site)
    assert {key: (value, headers["code"]) for key, (value, headers) in found.items()} == {
        f"{site.topic(role)}:3:{2 * n + 1}": (value or b"", code)
        for role in ("labeled", "unlabeled")
        for n, (value, code) in enumerate(GARBAGE)
    }
    assert len(site.consume("rejected")) == len(found)
    shown = site("tail", "--rejected", "--from-start", "--until-idle").stdout.splitlines()
    assert {each["key"]: each["reason"] for each in map(json.loads, shown)} == {
        key: headers["reason"] for key, (_, headers) in found.items()
    }


def test_a_record_or_an_answer_too_large_for_its_topic_stops_nothing(site):
    for role in ("predictions", "rejected"):
        site.create(role, 1, {"max.message.bytes": 2000})
    long = {"text": "熊猫" * 1000}
    site.produce("labeled", [long, *words(3)], partition=0)
    site.produce("unlabeled", [long, b"x" * 3000], partition=0)
    site.produce("unlabeled", [{"text": "熊猫"}], partition=0, key=b"k" * 3000)
    site.produce("unlabeled", [{"text": "熊猫"}] * 200, partition=0)
    assert "interrupted" not in site(*RUN).stderr
    assert [each["offset"] for each in site.predictions()] == list(range(3, 203))
    found = {
        key.removeprefix(site.name): (headers["code"], "omitted" in headers, bool(value))
        for key, (value, headers) in rejections(site).items()
    }
    assert found == {
        ".labeled:0:0": ("no_label", True, False),
        ".unlabeled:0:0": ("answer_too_large", True, False),
        ".unlabeled:0:1": ("not_object", True, False),
        ".unlabeled:0:2": ("answer_too_large", False, True),
    }


def test_what_expands_past_a_limit_is_rejected_and_what_follows_is_read(site):
    roomy = {"compression.codec": "zstd", "message.max.bytes": 10**8, "batch.size": 10**8}
    for role in ("labeled", "unlabeled"):
        for size in (limits.BATCH_BYTES, limits.RECORD_BYTES):
            site.produce(role, [b" " * (size + 1)], roomy, partition=0)
        site.produce(role, words(3), partition=0)
    site(*RUN)
    assert digest(site) == digest_of(words(3)) == site("replay", "--check").stdout.strip()
    assert [each["offset"] for each in site.predictions()] == [2, 3, 4]
    assert {key: headers["code"] for key, (_, headers) in rejections(site).items()} == {
        f"{site.topic(role)}:0:{offset}": code
        for role in ("labeled", "unlabeled")
        for offset, code in enumerate(["bad_batch", "too_large"])
    }


def test_a_compacted_predictions_topic_takes_the_answer_to_a_record_with_no_key(site):
    site.create("predictions", 1, {"cleanup.policy": "compact"})
    site.produce("labeled", words(3))
    site.produce("unlabeled", [{"text": "熊猫"}], partition=0)
    site.produce("unlabeled", [{"text": "排骨"}], partition=0, key=b"own")
    site(*RUN)
    keys = [message.key().decode() for message in site.consume("predictions")]
    assert keys == [f"{site.topic('unlabeled')}:0:0", "own"]


@pytest.mark.parametrize(
    "encode",
    [
        lambda text, label: {"a word": text, "n": len(text), "type": label, "id": 1},
        lambda text, label: msgpack.packb({"word": text, "sort": label}),
        lambda text, label: f"{text}\t{label}".encode(),
    ],
    ids=["json", "msgpack", "text"],
)
def test_following_the_advice_when_nothing_is_learned_works(site, encode):
    site.produce("labeled", [encode(**each) for each in words(12)])
    log = site(*LEARN, status=1).stderr.splitlines()
    (advice,) = [line for line in log if "nothing has been learned" in line]
    assert learned(site) == 0
    site(*LEARN, *shlex.split(advice.partition("; try ")[2]))
    assert site.inspect()["classes"] == {"IT": 4, "animal": 4, "food": 4}


def test_a_topic_too_small_for_any_rejection_ends_the_service_and_names_its_limit(site):
    site.create("rejected", 1, {"max.message.bytes": 100})
    site.produce("labeled", [b"garbage"])
    line = site(*RUN, status=1).stderr.splitlines()[-1]
    assert site.topic("rejected") in line and "max.message.bytes" in line
