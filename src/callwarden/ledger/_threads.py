"""Threads for blocking work, and two ways for the event loop to wait for it."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from callwarden.ledger._future import Future

IDLE_SECONDS = 30  # A thread that has had no work for this long ends.


class DaemonThreadPool:
    """Starts a thread when none is idle, up to `limit`. Past that, jobs wait in a queue.

    Unlike those of `ThreadPoolExecutor`, its threads never keep the process from exiting.
    """

    def __init__(self, name: str, limit: int) -> None:
        self._name = name
        self._limit = limit
        self.reset()

    def reset(self) -> None:
        """Forget all threads and jobs. The child of a fork has none of its parent's threads."""
        self._jobs: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()
        self._threads = 0
        self._idle: list[threading.Lock] = []
        """Each idle thread waits for a lock of its own to be released. The one that worked last is at the end."""

    def start(self, job: Callable[[], None]) -> None:
        """Run `job`, which must not raise. Raises `RuntimeError` if the pool has no thread and cannot start one."""
        with self._lock:
            if self._idle:
                # The processor's caches still hold this thread's memory, and the others are left to end.
                self._idle.pop().release()
            elif self._threads < self._limit:
                self._add_thread()
            self._jobs.append(job)

    def _add_thread(self) -> None:
        try:
            threading.Thread(target=self._run_jobs, name=self._name, daemon=True).start()
        except RuntimeError:  # The system allows no more threads. The job can wait for one that we have.
            if not self._threads:
                raise
        else:
            self._threads += 1

    def _run_jobs(self) -> None:
        wake_up = threading.Lock()
        wake_up.acquire()
        while True:
            with self._lock:
                job = self._jobs.popleft() if self._jobs else None
                if job is None:
                    self._idle.append(wake_up)
            if job is not None:
                job()
                del job  # An idle thread must not keep the job's ledger or arguments alive.
            elif not self._wait_for_job(wake_up):
                return

    def _wait_for_job(self, wake_up: threading.Lock) -> bool:
        """False if this thread has been idle for too long, and no longer counts as one of the pool."""
        if wake_up.acquire(timeout=IDLE_SECONDS):
            return True
        with self._lock:
            if wake_up.acquire(blocking=False):  # A job came in the very moment in which the time ran out.
                return True
            self._idle.remove(wake_up)
            self._threads -= 1
            return False


class _LoopWaker:
    """Ends waits on an event loop, from any thread.

    Waking a loop is a system call. So it is woken once for all waits that end together, as after a shared commit.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        """Call it on the loop's thread."""
        self.loop = loop
        self._loop_thread = threading.get_ident()
        self._waiters: deque[asyncio.Future[None]] = deque()
        self._is_scheduled = False

    def wake(self, waiter: asyncio.Future[None], _ended: object) -> None:
        try:
            if threading.get_ident() == self._loop_thread:
                _end_wait(waiter)
                return
            self._waiters.append(waiter)
            if not self._is_scheduled:
                self._is_scheduled = True
                self.loop.call_soon_threadsafe(self._wake_all)
        except RuntimeError:  # The loop has closed, so nobody is waiting any more.
            return

    def _wake_all(self) -> None:
        # This comes first, so that a waiter added from now on is either woken below or wakes the loop again.
        self._is_scheduled = False
        while self._waiters:
            _end_wait(self._waiters.popleft())


def _end_wait(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


_this_thread = threading.local()


def _waiter_for(future: Future[Any]) -> asyncio.Future[None]:
    """What a task can await until `future` is done. Cancelling it does not affect `future`."""
    loop = asyncio.get_running_loop()
    waker: _LoopWaker | None = getattr(_this_thread, "waker", None)
    if waker is None or waker.loop is not loop:
        waker = _LoopWaker(loop)
        _this_thread.waker = waker
    waiter = loop.create_future()
    future.add_done_callback(partial(waker.wake, waiter))
    return waiter


async def wait_until_done(future: Future[Any], timeout: float | None = None) -> bool:
    """Wait for `future`, for `timeout` seconds at most, and say whether it is done.

    Cancelling the wait does not cancel the future.
    """
    if future.done():
        return True
    waiter = _waiter_for(future)
    timer = None if timeout is None else waiter.get_loop().call_later(timeout, _end_wait, waiter)
    try:
        await waiter
    finally:
        if timer is not None:
            timer.cancel()
    return future.done()


async def wait_even_if_cancelled(future: Future[Any]) -> None:
    """Wait until `future` is done. If the task is cancelled meanwhile, `CancelledError` is raised only then."""
    cancellation = None
    while not future.done():
        try:
            await _waiter_for(future)
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation is not None:
        raise cancellation
