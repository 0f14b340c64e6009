import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from stream_nb.jobs.retract import Retraction
from stream_nb.jobs.selection import Condition
from stream_nb.kafka.cluster import Cluster
from stream_nb.settings import Overrides, TopicNames
from stream_nb.state import SnapshotStore
from tests.labels.helpers import DAY, HOUR, now, send, served, trained
from tests.stream.helpers import STEMS, transaction, words

START = (now() - 2 * DAY) // 1000 * 1000


def retract(site, *options):
    return json.loads(site("retract", "--json", "--yes", *options).stdout)["classes"]


def random_message(random):
    """Few texts and times, so that some records are the same to the last byte."""
    record = random.choice(words(12)) | {"job": random.choice("abc")}
    message = {"value": record, "timestamp": START + random.randrange(6) * HOUR}
    extra = random.choice(
        [{}] * 4 + [{"_weight": -1}, {"_weight": 3}, {"_was": random.choice(list(STEMS))}]
    )
    if random.random() < 0.5:
        record |= extra
    else:
        message["headers"] = [(name, str(value)) for name, value in extra.items()]
    message |= {"partition": random.randrange(2)} | random.choice([{}, {"key": "k"}])
    return message, record | extra


def random_condition(random):
    """Options, and the same test in plain Python."""
    since, until = sorted(random.sample(range(START, START + 7 * HOUR, HOUR), 2))
    job, label = random.choice("abc"), random.choice(list(STEMS))
    parts = [
        (["--since", since // 1000], lambda time, _: time >= since),
        (["--until", until // 1000], lambda time, _: time < until),
        (["--where", f"job={job}"], lambda _, record: record["job"] == job),
        (["--where", f"label={label}"], lambda _, record: record["label"] == label),
    ]
    chosen = random.sample(parts, 2)
    options = [word for some, _ in chosen for word in some]
    return options, lambda *each: all(test(*each) for _, test in chosen)


def test_the_model_is_that_of_the_records_that_remain(site):
    random, remaining, conditions = Random(1), [], []
    for _ in range(3):
        fresh = [random_message(random) for _ in range(250)]
        send(site, "labeled", [message for message, _ in fresh])
        remaining += [(message["timestamp"], record) for message, record in fresh]
        conditions.append(random_condition(random))
        for options, matches in conditions[-1], conditions[0]:
            expected = Counter(
                record["label"] for time, record in remaining if matches(time, record)
            )
            assert retract(site, *options) == expected
            remaining = [each for each in remaining if not matches(*each)]
    assert 0 < len(remaining) < 700
    assert served(site) == trained(site, [record for _, record in remaining])


@pytest.mark.parametrize("policy", ["compact", "delete"])
def test_a_keyed_model_loses_the_keys_whose_latest_records_match(site, policy):
    """A key belongs to its partition. A compacted topic takes no record without one."""
    random, remaining = Random(policy), {}
    site.create("labeled", 2, {"cleanup.policy": policy})
    keyed = ["--keyed"] * (policy == "delete")
    for turn in range(2):
        messages = []
        for n in range(300):
            message, record = random_message(random)
            message["key"] = random.choice([None] * 9 * len(keyed) + list(map(str, range(60))))
            place = message["partition"], message["key"] or (turn, n)
            remaining[place] = message["timestamp"], record
            if message["key"] and random.random() < 0.2:
                message |= {"value": random.choice([None, {"text": "no label"}]), "headers": []}
                del remaining[place]
            messages.append(message)
        send(site, "labeled", messages)
        options, matches = random_condition(random)
        gone = [remaining.pop(place) for place, each in list(remaining.items()) if matches(*each)]
        assert retract(site, *options, *keyed) == Counter(record["label"] for _, record in gone)
        assert gone and retract(site, *options, *keyed) == {}
    assert served(site, *keyed) == trained(site, [record for _, record in remaining.values()])


def test_a_record_that_comes_just_before_its_keys_tombstone_is_not_erased(site, monkeypatch):
    bad, good = ({"value": {"text": "pear", "label": label}, "key": "a"} for label in ("bad", "ok"))
    site.create("labeled", config={"cleanup.policy": "compact"})
    send(site, "labeled", [bad, bad | {"key": "b"}])
    write, corrections = Retraction._write, [good]

    def overtaken(*arguments):
        send(site, "labeled", [corrections.pop()] if corrections else [])
        return write(*arguments)

    monkeypatch.setattr(Retraction, "_write", overtaken)
    settings = Cluster(site.bootstrap), TopicNames.of(site.name), SnapshotStore(site.folder / "no")
    job = Retraction(*settings, Overrides(), Condition(where=(("label", "bad"),)))
    assert job.run(write=True) == {"bad": 1}
    assert served(site) == trained(site, [good["value"]])


def test_a_debezium_row_is_matched_by_its_columns(site):
    def event(id, operation, row):
        return {"key": f'{{"id": {id}}}', "value": {"op": operation, "after": row, "source": {}}}

    rows = [each | {"job": "a"} for each in words(3)]
    events = [event(id, "c", row) for id, row in enumerate(rows)]
    send(site, "labeled", [*events, event(0, "d", None), event(1, "u", rows[1] | {"job": "b"})])
    assert retract(site, "--envelope", "debezium", "--where", "job=a") == {"IT": 1}
    assert served(site, "--envelope", "debezium") == trained(site, rows[1:2])


def test_an_opposite_is_not_written_where_compaction_would_remove_its_original(site):
    site.create("labeled", config={"cleanup.policy": "compact"})
    site.produce("labeled", words(1), key="a")
    assert "is compacted" in site("retract", "--yes", "--since", 0, "--no-keyed", status=1).stderr
    assert len(site.consume("labeled")) == 1


def test_it_only_shows_until_told_and_keeps_the_original_time_key_and_headers(site):
    stamps = [START, START + 1, START - 400 * DAY]
    headers = [("trace", b"\xff"), ("_weight", b"2")]
    each = {"key": "k", "headers": headers, "partition": 1}
    pairs = zip(words(3), stamps, strict=True)
    send(site, "labeled", [{"value": word, "timestamp": at} | each for word, at in pairs])
    shown = site("retract", "--until", "2100-01-01T00:00Z")
    assert sorted(map(str.split, shown.stdout.splitlines())) == [["1", s] for s in sorted(STEMS)]
    assert "3 records would be taken back" in shown.stderr and "give --keyed" in shown.stderr
    assert len(site.consume("labeled")) == 3
    retract(site, "--since", 0)
    messages = site.consume("labeled")
    for original, copy in zip(messages[:3], messages[3:], strict=True):
        for part in "key", "value", "timestamp", "partition":
            assert getattr(copy, part)() == getattr(original, part)()
        assert copy.headers()[:3] == [*headers, ("_weight", b"-2")]


def test_where_reads_paths_lists_numbers_keys_and_headers(site):
    extras = [
        {"value": {"from": {"job": "a=b"}}},
        {"value": {"tags": ["x", 7]}},
        {"value": {"version": 2}},
        {"value": {}, "key": "k"},
        {"value": {}, "headers": [("source", "bot")]},
        {"value": {}, "headers": [("_label", "other")]},
        {"value": {"tags": [], "version": "2.0x"}},
    ]
    both = zip(extras, words(7), strict=True)
    send(site, "labeled", [each | {"value": each["value"] | word} for each, word in both])
    for where in "from.job=a=b", "tags.*=7", "version=2.0", "_key=k", "_header.source=bot":
        assert sum(retract(site, "--where", where).values()) == 1, where
    assert retract(site, "--where", "label=other", "--where", "label=none") == {"other": 1}
    assert served(site) == trained(site, words(7)[6:])
    assert "no record has a field 'jbo'" in site("retract", "--where", "jbo=a").stderr


def test_records_that_count_nothing_are_named_and_not_made_to_count(site):
    bad = [b"{", {"text": "no label"}, {"text": "x", "label": "food", "_weight": 0.5}]
    site.produce("labeled", [*bad, *words(4)])
    done = site("retract", "--yes", "--since", 0)
    assert done.stderr.count("left alone") == 3 and "not valid JSON" in done.stderr
    assert len(site.consume("labeled")) == 11
    wrong = site("retract", "--since", 0, "--label", "class", status=1)
    assert "no label in field 'class'" in wrong.stderr


def test_two_at_once_take_each_record_back_once(site):
    site.produce("labeled", words(3000))
    aborted = transaction(site, "labeled", words(30))
    aborted.abort_transaction()
    both = [site.start("retract", "--yes", "--where", "label=food") for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        assert 0 in pool.map(lambda process: process.wait(120), both)
    assert served(site) == trained(site, [each for each in words(3000) if each["label"] != "food"])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ([], "give --since, --until or --where"),
        (["--since", "yesterday"], "'yesterday' is not a time"),
        (["--until", "2027"], "'2027' is not a time"),
        (["--since", "2027-01-02", "--until", "2027-01-01"], "earlier than --until"),
        (["--where", "label"], "'label' is not FIELD=VALUE"),
        (["--where", "job="], "'job=' is not FIELD=VALUE"),
    ],
)
def test_a_missing_or_malformed_condition_is_wrong_usage(site, options, reason):
    assert reason in site("retract", "--yes", *options, status=2).stderr
