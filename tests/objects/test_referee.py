"""The rule by which replicas share an object."""

import random

import pytest

from stream_nb.errors import SnapshotError
from stream_nb.model.statistics import WindowPosition
from stream_nb.service.shared_checkpoints import Referee, Verdict
from stream_nb.settings import ReadOptions, Schema
from stream_nb.state.offsets import Coverage, KeyCounts, OffsetRanges
from stream_nb.state.snapshot import Outline

OTHER = ReadOptions(label="type")


def at(*ends, options=None, schema=None, start=0, id="id", catching_up=False, **coverage):
    ranges = {partition: ((start, end),) for partition, end in enumerate(ends)}
    offsets = OffsetRanges("t", id, ranges, catching_up=catching_up)
    counted = Coverage(sum(ends), offsets, 0)._replace(**coverage)
    return Outline(schema or Schema(), options or ReadOptions(), counted)


def windowed(newest, **more):
    options = ReadOptions(window="16s")
    return at(5, options=options, window=WindowPosition(options.window_size, newest, **more))


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        (at(5), None, Verdict.REPLACE),
        (at(5, 6), at(5, 5), Verdict.REPLACE),
        (at(5, 5), at(5, 5), Verdict.UP_TO_DATE),
        (at(4, 5), at(5, 5), Verdict.UP_TO_DATE),
        (at(4, 9), at(5, 5), Verdict.WAIT),
        (at(5), at(5, catching_up=True), Verdict.REPLACE),
        (at(5), at(5, records=0), Verdict.REPLACE),
        (at(5), at(9, records=0, options=OTHER), Verdict.REPLACE),
        (at(9, records=4), at(5), Verdict.WAIT),
        (at(id=None), at(5), Verdict.WAIT),
        (at(5, keys=KeyCounts(3, 0)), at(5, keys=KeyCounts(3, 2)), Verdict.UP_TO_DATE),
        (at(9, records=1, keys=KeyCounts(1)), at(5, keys=KeyCounts(5)), Verdict.REPLACE),
        (windowed(2, late=1), windowed(2), Verdict.UP_TO_DATE),
        (windowed(3), windowed(2), Verdict.REPLACE),
    ],
)
def test_verdicts(ours, theirs, verdict):
    assert Referee(None, {}).judge(ours, theirs) is verdict


@pytest.mark.parametrize(
    ("ours", "theirs", "reason"),
    [
        (at(9), at(5, options=OTHER), "other fields, features or options"),
        (at(9), at(5, schema=Schema.of(text="title")), "other fields"),
        (at(9, from_files=2), at(5, from_files=3), "other counts from files"),
        (at(9), at(5, id="another"), "another topic"),
        (at(9, start=3), at(5), "offsets 0 to 2 of partition 0"),
    ],
)
def test_what_a_replica_can_never_learn_is_kept(ours, theirs, reason):
    with pytest.raises(SnapshotError, match=reason):
        Referee(None, {}).judge(ours, theirs)


def test_a_keyed_replica_need_not_hold_what_lay_before_its_recount():
    ours, theirs = at(9, start=3, keys=KeyCounts(6)), at(5, keys=KeyCounts(5))
    assert Referee(None, {0: 3}).judge(ours, theirs) is Verdict.REPLACE


def test_new_options_replace_the_old_ones_once_and_only_after_the_recount():
    referee = Referee(at(5), {})
    assert referee.judge(at(3, options=OTHER), at(7)) is Verdict.WAIT
    assert referee.judge(at(7, options=OTHER), at(7)) is Verdict.REPLACE
    referee.forget_origin()
    with pytest.raises(SnapshotError, match="other fields"):
        referee.judge(at(9, options=OTHER), at(7))
    roomier = at(5, options=ReadOptions(max_classes=2000))
    assert Referee(at(5), {}).judge(roomier, at(5)) is Verdict.REPLACE
    assert Referee(None, {}).judge(at(5), roomier) is Verdict.UP_TO_DATE


@pytest.mark.parametrize("seed", range(20))
def test_in_any_order_the_object_only_gains_and_ends_with_everything(seed):
    chance, ends, stored = random.Random(seed), (30, 20, 10), (0, 0, 0)
    replicas = [[0, 0, 0] for _ in range(3)]
    while stored != ends:
        replica, partition = chance.choice(replicas), chance.randrange(3)
        replica[partition] = min(replica[partition] + chance.randrange(5), ends[partition])
        if Referee(None, {}).judge(at(*replica), at(*stored)) is Verdict.REPLACE:
            assert all(new >= old for new, old in zip(replica, stored, strict=True))
            stored = tuple(replica)
        else:
            assert tuple(replica) != ends
