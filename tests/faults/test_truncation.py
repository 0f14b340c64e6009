"""A broker loses the end of a log and leads it under a new epoch, as after an unclean election."""

import os
from collections import Counter

import pytest

from stream_nb.errors import OutageError, SnapshotError
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.reader import Reader
from stream_nb.state.offsets import Position
from tests.stream.helpers import LEARN, RUN, answered, ask, digest, digest_of, refused, words
from tests.support.commands import Site, eventually
from tests.support.services import serving


def sizes(kafka, site, *roles):
    """Of the log of each topic's first partition."""
    paths = [next(kafka._data.glob(f"{site.topic(role)}-0/*.log")) for role in roles]
    return {path: path.stat().st_size for path in paths}


def cut_back(kafka, kept):
    kafka.kill()
    for path, size in kept.items():
        os.truncate(path, size)
    kafka.start()


@pytest.fixture
def other(site, tmp_path):
    """A second deployment, so that one restart of the broker serves two cases."""
    with Site(site.bootstrap, f"{site.name}-other", tmp_path) as other:
        other.create("labeled", 1)
        yield other


def test_logs_that_have_grown_again_past_a_stopped_service_are_noticed(kafka, site, other):
    ask(site, range(10))
    other.produce("labeled", words(3))
    kept = sizes(kafka, site, "unlabeled") | sizes(kafka, other, "labeled")
    ask(site, range(10, 20))
    other.produce("labeled", words(3, 3))
    site(*RUN)
    other(*LEARN)
    other("replay", "--workers", 2, "--model", "replayed")
    with Reader(Cluster(site.bootstrap), site.topic("unlabeled"), {0: Position(0)}) as reader:
        eventually(lambda: any(each.positions == {0: 20} for each in reader.poll(0.1)))
        assert not list(reader.poll(1.5))  # an empty fetch, at which the library drops the epoch
        cut_back(kafka, kept)
        ask(site, range(20, 35))
        with pytest.raises(OutageError, match="Truncation"):
            eventually(lambda: list(reader.poll(0.1)))

    assert "it has lost offsets 10 to 19, and answering resumes at 10" in site(*RUN).stderr
    assert answered(site) == Counter(range(35))
    other.produce("labeled", words(9, 6))
    assert "partition 0 has lost records" in refused(other, *LEARN)
    assert "partition 0 has lost records" in other(*LEARN, "--model", "replayed", status=1).stderr
    assert "partition 0 has lost records" in refused(other, "replay")
    other("replay", "--force")
    other(*LEARN)
    assert digest(other) == digest_of(words(3) + words(9, 6))


def test_a_running_service_notices_the_truncation_of_each_topic(kafka, site, other):
    other.produce("labeled", words(3))
    kept = sizes(kafka, other, "labeled")
    other.produce("labeled", words(3, 3))
    with (
        pytest.raises(SnapshotError, match="has lost records"),
        serving(other, only="learn") as learner,
        serving(site) as service,
    ):
        ask(site, range(10))
        service.until(lambda: len(answered(site)) == 10)
        kept |= sizes(kafka, site, "unlabeled", "predictions")
        ask(site, range(10, 20))
        service.until(lambda: len(answered(site)) == 20 and learner.status.learned == 6)
        watched = service.service._loops[0].watcher._ends
        service.until(lambda: any(ends[0].offset > 20 for ends in list(watched.values())))
        cut_back(kafka, kept)
        ask(site, range(20, 35))
        service.until(lambda: service.status.scored == 35)
        assert answered(site) == Counter([*range(10), *range(20, 35)])
        faults = service.faults()
        assert "answering resumes at 10" in faults["Offsets reset"]
        assert f"{site.topic('predictions')} partition 0 was truncated" in faults["Records lost"]
        assert service.readiness() == "records lost"
        learner.until(lambda: False)
