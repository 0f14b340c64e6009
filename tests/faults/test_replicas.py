import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psutil
import pytest
from confluent_kafka import Consumer

from tests.faults.rig import (
    ask,
    assert_answered_once,
    await_answers,
    await_log,
    shares,
    start_replica,
    start_trapped,
    stop,
)
from tests.support.commands import eventually


@contextmanager
def steady_questions(site):
    """Keeps asking, and gives the list of ids asked so far."""
    asked, done = [], threading.Event()

    def keep_asking():
        while not done.wait(0.02):
            ids = range(len(asked), len(asked) + 40)
            ask(site, ids)
            asked.extend(ids)

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            yield asked
        finally:
            done.set()
        asking.result()


def test_replicas_share_the_work_through_a_join_and_a_leave(site):
    with steady_questions(site) as asked:
        first = start_replica(site, "first")
        await_answers(site, 1)
        second = start_replica(site, "second", "--top", 1)
        eventually(lambda: shares(site) == {"first": 2, "second": 2})
        eventually(lambda: any("top" in each for each in site.predictions()))
        stop(first)
        assert "first" not in shares(site)  # it left, and did not wait for its session to end
    await_answers(site, len(asked))
    stop(second)
    assert_answered_once(site, len(asked))


def test_a_replica_may_join_while_another_is_catching_up(site):
    ask(site, range(100))
    behind = start_trapped(site, "behind", signal.SIGSTOP, "committed")
    eventually(lambda: psutil.Process(behind.pid).status() == psutil.STATUS_STOPPED)
    ask(site, range(100, 200_000))
    joining = start_replica(site, "joining")
    eventually(lambda: "joining" in shares(site))
    behind.send_signal(signal.SIGCONT)
    eventually(lambda: shares(site) == {"behind": 2, "joining": 2})
    await_answers(site, 200_000)
    stop(behind)
    stop(joining)
    assert_answered_once(site, 200_000)


@pytest.mark.parametrize("step", ["send", "commit"])
def test_a_replica_paused_past_its_session_answers_nothing_twice(site, step):
    ask(site, range(100))
    paused = start_trapped(site, "paused", signal.SIGSTOP, step)
    eventually(lambda: psutil.Process(paused.pid).status() == psutil.STATUS_STOPPED)
    other = start_replica(site, "other")
    await_answers(site, 100)
    paused.send_signal(signal.SIGCONT)
    await_log(paused, "scoring is interrupted")
    eventually(lambda: shares(site) == {"paused": 2, "other": 2})
    ask(site, range(100, 200))
    await_answers(site, 200)
    stop(paused)
    stop(other)
    assert_answered_once(site, 200)


def test_a_replica_killed_at_each_step_of_a_transaction_answers_everything_once(site):
    steps = ["send", "send_offsets", "commit", "committed"]
    for number, step in enumerate(steps):
        ask(site, range(100 * number, 100 * number + 100))
        assert start_trapped(site, "a", signal.SIGKILL, step).wait(60) == -signal.SIGKILL
    site("run", "--instance", "a", "--until-idle")
    assert_answered_once(site, 400)


def test_a_learner_feeds_scorers_through_its_snapshot(site):
    learner = site.start("run", "--only", "learn", "--checkpoint-every", 0.1)
    scorers = [site.start("run", "--only", "score") for _ in range(2)]
    eventually(lambda: list(shares(site).values()) == [2, 2])
    site.produce("labeled", [{"text": "红烧排骨", "label": "ribs"}] * 50)
    asked = 0

    def every_partition_knows_ribs():
        nonlocal asked
        ask(site, range(asked, asked := asked + 4))
        await_answers(site, asked)
        latest = {each["partition"]: (each["label"], each["model"]) for each in site.predictions()}
        return set(latest.values()) == {("ribs", 52)}

    eventually(every_partition_knows_ribs)
    for process in (learner, *scorers):
        stop(process)
    assert_answered_once(site, asked)


def test_of_two_processes_with_one_instance_name_one_exits_and_says_why(site):
    with steady_questions(site) as asked:
        twins = [site.start("run", "--instance", "twin", "--model", f"{n}.msgpack") for n in "ab"]
        (loser,) = eventually(lambda: [twin for twin in twins if twin.poll() is not None])
    assert loser.returncode == 1
    assert loser.log.read_text().splitlines()[-1].endswith("give each its own --instance")
    await_answers(site, len(asked))
    stop(twins[twins[0] is loser])
    assert_answered_once(site, len(asked))


def test_one_stray_join_under_its_name_does_not_end_a_replica(site):
    replica = start_replica(site, "a")
    eventually(lambda: shares(site) == {"a": 4})
    settings = {"group.id": site.name, "group.instance.id": "a", "enable.auto.commit": False}
    with closing(Consumer({"bootstrap.servers": site.bootstrap, **settings})) as stray:
        stray.subscribe([site.topic("unlabeled")])
        eventually(lambda: stray.poll(0) or stray.assignment())
    await_log(replica, "something else has joined as a")
    ask(site, range(100))
    await_answers(site, 100)
    stop(replica)
    assert_answered_once(site, 100)
