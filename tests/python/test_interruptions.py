"""Ctrl-C and forks, at the worst moments."""

import itertools
import multiprocessing
import signal
import sys
import threading

import pytest

from stream_nb import NaiveBayes

TEXTS = [f"word {n}" for n in range(20_000)]  # several batches
LABELS = [n % 3 for n in range(len(TEXTS))]


def started():
    model = NaiveBayes()
    model.learn_many(["seed", "seed"], [0, 9])
    return model


def whole(model):
    return model.digest(), model.records, model.classes


def interrupted_at(call, work):
    """Do the work, with a real SIGINT at one of its function calls. False if it has fewer."""
    calls = itertools.count()

    def strike(*_):
        if next(calls) == call:
            signal.raise_signal(signal.SIGINT)

    sys.settrace(strike)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return next(calls) > call  # Python drops an exception that comes as a generator is closed


@pytest.mark.parametrize("work", ["learn_many", "merge", "flush"])
def test_ctrl_c_leaves_all_of_a_call_or_none(work):
    other = NaiveBayes()
    other.learn_many(TEXTS[:300], LABELS[:300])

    def prepared():
        model = started()
        for text in TEXTS[:50] if work == "flush" else ():
            model.learn_one(text, 0)
        return model, {
            "learn_many": lambda: model.learn_many(TEXTS[:8300], LABELS[:8300]),
            "merge": lambda: model.merge(other),
            "flush": lambda: model.records,
        }[work]

    (done, call), handler = prepared(), signal.getsignal(signal.SIGINT)
    call()
    allowed, outcomes = [whole(prepared()[0]), whole(done)], []
    for at in itertools.count(0, 7):
        model, call = prepared()
        if not interrupted_at(at, call):
            break
        outcomes.append(allowed.index(whole(model)))
    assert len(outcomes) > 5
    assert signal.getsignal(signal.SIGINT) is handler


def fork_and_learn(model, records):
    def in_child():
        model.learn_many(["more"], [0])
        sys.exit(model.predict_one("seed") is None or model.records not in records)

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_is_forked_while_a_generator_is_being_learned_has_a_working_model():
    model, inside, forked = started(), threading.Event(), threading.Event()

    def waiting():
        yield "first"
        inside.set()
        forked.wait()

    thread = threading.Thread(target=model.learn_many, args=(waiting(), [0]))
    thread.start()
    inside.wait()
    try:
        assert fork_and_learn(model, {3}) == 0
    finally:
        forked.set()
        thread.join()
    assert model.records == 3


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_is_forked_while_another_thread_counts_has_whole_calls():
    model, stop = started(), threading.Event()

    def work():
        while not stop.is_set():
            model.learn_many(TEXTS, LABELS)
            model.predict_many(TEXTS)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        assert [fork_and_learn(model, range(3, 10**9, len(TEXTS))) for _ in range(6)] == [0] * 6
    finally:
        stop.set()
        thread.join()
