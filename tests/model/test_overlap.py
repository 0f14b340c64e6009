import multiprocessing
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from stream_nb.model import weighting
from stream_nb.overlap import consume_behind, in_halves
from tests.model.helpers import random_records, trained


@pytest.mark.parametrize("failing", [0, 1, 5, 19])
def test_nothing_is_consumed_after_a_failure(failing):
    consumed, threads = [], threading.active_count()

    def consume(item):
        if item == failing:
            raise KeyError(item)
        consumed.append(item)

    with pytest.raises(KeyError):
        consume_behind(range(20), consume)
    assert consumed == list(range(failing))
    assert threading.active_count() == threads


def test_all_that_was_made_before_a_failure_is_consumed():
    def items():
        yield from range(10)
        raise KeyError

    consumed = []
    with pytest.raises(KeyError):
        consume_behind(items(), consumed.append)
    assert consumed == list(range(10))


def test_a_fit_leaves_the_callers_blas_threads_as_they_were():
    model = trained(random_records(200))
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        model.fit_weights()
        assert model.weights.components
        assert threadpool_info() == before


@pytest.mark.parametrize("refusals", [1, 100])
def test_work_is_done_once_and_in_order_when_no_thread_will_start(refusals, monkeypatch):
    start, refused = threading.Thread.start, iter(range(refusals))

    def refusing(thread):
        if next(refused, None) is not None:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", refusing)
    consumed = []
    consume_behind(range(20), consumed.append)
    assert consumed == list(range(20))
    assert in_halves(5, lambda rows: "abcde"[rows], True) == ["ab", "cde"]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_is_forked_during_a_fit_can_fit():
    model = trained(random_records(200))
    with weighting._limiting:
        child = multiprocessing.get_context("fork").Process(target=model.fit_weights)
        child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
