"""Vectors, dates and joint evidence through the commands and the service, on real Kafka."""

import json

import pytest

from stream_nb import NaiveBayes
from tests.model.helpers import TABLE, random_records
from tests.stream.helpers import RUN, digest, rejections

KINDS = TABLE | {"vector": ["vector"], "date": ["date"]}
FIELDS = [part for kind, names in KINDS.items() for name in names for part in (f"--{kind}", name)]
RECORDS, ASKED = random_records(400), random_records(5, seed=1)


def test_the_service_learns_and_answers_as_python_does(site):
    model = NaiveBayes(**KINDS)
    model.learn_many(RECORDS)
    site.produce("labeled", RECORDS)
    site(*RUN, *FIELDS)
    wrong = RECORDS[0] | {"vector": [1, 2]}
    site.produce("labeled", [wrong])
    site.produce("unlabeled", [record | {"id": at} for at, record in enumerate([*ASKED, wrong])])
    site(*RUN, "--explain")

    assert (
        site("replay", "--check", "--workers", 2).stdout.strip() == digest(site) == model.digest()
    )
    assert [headers["code"] for _, headers in rejections(site).values()] == ["vector_length"] * 2
    answers = map(json.loads, site("tail", "--from-start", "--until-idle").stdout.splitlines())
    for answer, record in zip(sorted(answers, key=lambda each: each["id"]), ASKED, strict=True):
        expected = model.explain(record)
        assert answer["label"] == expected["label"]
        assert answer["explanation"]["margin"] == pytest.approx(expected["margin"], rel=1e-4)
