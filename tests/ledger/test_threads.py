"""The pool of threads, and the futures by which they answer."""

import threading

import pytest
from support.bank import eventually

from callwarden.ledger import _threads
from callwarden.ledger._future import Future
from callwarden.ledger._threads import DaemonThreadPool


def threads_named(name):
    return [thread for thread in threading.enumerate() if thread.name == name]


async def test_no_job_is_lost_to_a_thread_that_is_just_ending(monkeypatch):
    monkeypatch.setattr(_threads, "IDLE_SECONDS", 0.00005)
    pool = DaemonThreadPool("ending", 2)
    for _ in range(2000):
        ran = threading.Event()
        pool.start(ran.set)
        assert ran.wait(30)
    await eventually(lambda: not threads_named("ending"))


async def test_jobs_past_the_limit_wait_and_run_in_their_order():
    pool, release, order = DaemonThreadPool("limited", 1), threading.Event(), []
    pool.start(lambda: release.wait(60))
    for n in range(3):
        pool.start(lambda n=n: order.append(n))
    assert (order, len(threads_named("limited"))) == ([], 1)
    release.set()
    await eventually(lambda: order == [0, 1, 2])


async def test_a_job_waits_for_a_thread_of_the_pool_if_the_system_allows_no_other(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    pool, release, ran = DaemonThreadPool("refused", 2), threading.Event(), threading.Event()
    pool.start(lambda: release.wait(60))
    monkeypatch.setattr(threading.Thread, "start", refuse)
    pool.start(ran.set)
    release.set()
    await eventually(ran.is_set)


def test_a_future_blocks_until_another_thread_ends_it():
    future = Future()
    threading.Timer(0.05, future.set_exception, [LookupError()]).start()
    with pytest.raises(LookupError):
        future.result()


def test_every_callback_runs_once_although_one_raises(caplog):
    future, values = Future(), []
    future.add_done_callback(lambda _: 1 / 0)
    future.add_done_callback(lambda ended: values.append(ended.result()))
    future.set_result(7)
    future.add_done_callback(lambda ended: values.append(ended.result()))
    assert values == [7, 7] and "A callback of a future failed" in caplog.text
