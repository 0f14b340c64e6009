"""THUOCL through Kafka, from first record to replay."""

import json

from scripts.benchmarks import datasets


def test_the_words_are_learned_answered_once_and_replayed(site, data):
    train, test = datasets.thuocl(data)
    assert (len(train), len(test)) == (124_650, 30_763)
    half = len(train) // 2
    for part in train[:half], train[half:]:  # the second run restarts from the snapshot
        site.produce("labeled", [{"text": word, "label": label} for word, label in part])
        site("run", "--until-idle")
    site.produce("unlabeled", [{"id": at, "text": word} for at, (word, _) in enumerate(test)])
    for _ in range(2):
        site("run", "--until-idle")

    answers = sorted(site.predictions(), key=lambda answer: answer["id"])
    assert [answer["id"] for answer in answers] == list(range(len(test)))
    assert {answer["model"] for answer in answers} == {len(train)}
    right = sum(answer["label"] == label for answer, (_, label) in zip(answers, test, strict=True))
    assert right / len(test) >= 0.896

    by_class = sorted(train, key=lambda example: example[1])
    (site.folder / "sorted.txt").write_text("".join(f"{x}\t{y}\n" for x, y in by_class))
    site("train", "sorted.txt", "--model", "file")
    site("replay", "--model", "replayed")
    digests = {site.inspect("--model", model)["digest"] for model in ("file", "replayed")}
    assert digests == {site.inspect()["digest"]}
    asked = "".join(f"{word}\n" for word, _ in test)
    offline = site("predict", "--model", "file", input=asked).stdout.splitlines()
    assert [json.loads(line).get("probability") for line in offline] == [
        answer.get("probability") for answer in answers
    ]


def test_the_lists_are_sent_as_published_only_with_their_columns_named(site, data):
    lists = sorted(data.glob("thuocl/THUOCL_*.txt"))
    assert "--columns" in site("send", *lists, status=1).stderr
    site("send", *lists, "--columns", "text,count", "--label-from", "file")
    site("run", "--until-idle")
    facts = site.inspect()
    assert (facts["records"], len(facts["classes"])) == (157_172, 11)
