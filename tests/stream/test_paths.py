"""Paths, keys, headers and Connect's envelope through the commands, on real Kafka."""

import json

from stream_nb import NaiveBayes
from tests.stream.helpers import RUN, digest, jsonl, words

RECORDS = words(60)
FIELDS = "--text", "ticket.subject", "--category", "_key.region", "--envelope", "connect"


def wrapped(record, **more):
    payload = {"ticket": {"subject": record["text"]}, **more}
    return {"schema": {"type": "struct", "fields": []}, "payload": payload}


def expected(records):
    model = NaiveBayes(text="ticket.subject", category="_key.region")
    rows = [{"ticket.subject": each["text"], "_key.region": "north"} for each in records]
    model.learn_many(rows, [each["label"] for each in records])
    return model.digest()


def test_headers_label_and_correct_wrapped_records_in_run_and_replay(site):
    key = b'{"region": "north"}'
    site.produce("labeled", [wrapped(r, team=r["label"]) for r in RECORDS[:30]], key=key)
    for at, label in enumerate(("food", "animal", "IT")):
        some = [wrapped(each, team="ignored") for each in RECORDS[30 + at :: 3]]
        site.produce("labeled", some, key=key, headers={"_label": label})
    site.produce("labeled", [wrapped(RECORDS[0], team="food")], key=key, headers={"_weight": "-1"})
    moved = {"_label": "IT", "_was": "animal"}
    site.produce("labeled", [wrapped(RECORDS[1])], key=key, headers=moved)
    question = wrapped({"text": "红烧排骨"})
    site.produce("unlabeled", [question], key=key, headers={"trace": "t1"}, timestamp=1_800_000)

    keep = "--keep", "_header.trace", "--keep", "_timestamp", "--keep", "ticket.subject"
    site(*RUN, *FIELDS, "--label", "team", *keep)
    assert digest(site) == expected([RECORDS[1] | {"label": "IT"}, *RECORDS[2:]])
    assert site("replay", "--check", "--workers", 2).stdout.strip() == digest(site)
    answer = json.loads(site("tail", "--from-start", "--until-idle").stdout)
    kept = {"_header.trace": "t1", "_timestamp": 1_800_000, "ticket.subject": "红烧排骨"}
    assert answer.items() >= (kept | {"label": "food"}).items()


def test_send_and_train_read_the_same_paths_from_nested_and_flat_files(site):
    nested = [{"ticket": {"subject": r["text"], "team": r["label"]}} for r in RECORDS[:30]]
    (site.folder / "a.jsonl").write_text(jsonl(nested))
    rows = "".join(f"{r['text']},{r['label']}\n" for r in RECORDS[30:])
    (site.folder / "b.csv").write_text("ticket.subject,ticket.team\n" + rows)
    options = "--text", "ticket.subject", "--label", "ticket.team"
    site("send", "a.jsonl", "b.csv", *options)
    site(*RUN, *options)
    site("train", "a.jsonl", "b.csv", *options, "--model", "files.msgpack")
    assert digest(site) == site.inspect("--model", "files.msgpack")["digest"]
    assert site.inspect()["records"] == len(RECORDS)
