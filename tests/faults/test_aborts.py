"""The service, in this process, with the broker refusing one of its transactions."""

from stream_nb.kafka import wire
from stream_nb.kafka.reader import GroupReader
from stream_nb.kafka.writer import Writer
from tests.faults.rig import ask, assert_answered_once, await_answers, committed_offsets
from tests.support.services import serving


def refuse_first_transaction(monkeypatch):
    """Its offsets go under a past generation. The dict that is returned then holds them."""
    refused, send_offsets = {}, Writer.send_offsets

    def stale(writer, topic, positions, membership):
        if not refused:
            refused.update(positions)
            membership = membership._replace(generation_id=membership.generation_id - 1)
        send_offsets(writer, topic, positions, membership)

    monkeypatch.setattr(Writer, "send_offsets", stale)
    return refused


def test_every_partition_of_an_aborted_transaction_rewinds(site, monkeypatch):
    refused = refuse_first_transaction(monkeypatch)
    ask(site, range(100))
    with serving(site) as service:
        await_answers(site, 100)
    assert len(refused) > 1
    assert (service.status.aborts, service.status.scored) == (1, 100)
    assert_answered_once(site, 100)


def test_refused_offsets_do_not_ride_along_with_the_next_transaction(site, monkeypatch):
    refused, fetch = refuse_first_transaction(monkeypatch), GroupReader._fetch

    def only_one_partition_afterwards(reader, seconds):
        fetched = fetch(reader, seconds)
        return [
            f for f in fetched if not refused or f.batches[0, wire.PARTITION_ID] == min(refused)
        ]

    monkeypatch.setattr(GroupReader, "_fetch", only_one_partition_afterwards)
    ask(site, range(100))
    with serving(site):
        await_answers(site, 25)
    assert len(refused) > 1
    assert committed_offsets(site) == {min(refused): 25}
