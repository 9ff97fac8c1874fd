"""Threads for blocking work, and two ways for the event loop to wait for it."""

import asyncio
import contextlib
import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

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
        self._queue: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = 0
        self._unfinished_jobs = 0

    def start(self, job: Callable[[], None]) -> None:
        """Run `job`, which must not raise."""
        with self._lock:
            all_are_busy = self._unfinished_jobs >= self._threads
            if all_are_busy and self._threads < self._limit:
                threading.Thread(target=self._run_jobs, name=self._name, daemon=True).start()
                self._threads += 1
            self._unfinished_jobs += 1
        self._queue.put(job)

    def _run_jobs(self) -> None:
        while True:
            try:
                job = self._queue.get(timeout=IDLE_SECONDS)
            except queue.Empty:
                with self._lock:
                    if self._unfinished_jobs < self._threads:
                        self._threads -= 1
                        return
                continue
            job()
            del job  # An idle thread must not keep the job's ledger or arguments alive.
            with self._lock:
                self._unfinished_jobs -= 1


class _LoopCallbacks:
    """Runs callbacks from other threads on an event loop.

    Waking a loop is a system call. So it is woken once for all callbacks that come together, as after a shared commit.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._callbacks: deque[Callable[[], None]] = deque()
        self._is_scheduled = False

    def add(self, callback: Callable[[], None]) -> None:
        self._callbacks.append(callback)
        if not self._is_scheduled:
            self._is_scheduled = True
            self.loop.call_soon_threadsafe(self._run_all)

    def _run_all(self) -> None:
        # This comes first, so that a callback added from now on is either run below or wakes the loop again.
        self._is_scheduled = False
        while self._callbacks:
            self._callbacks.popleft()()


_this_thread = threading.local()


def _callbacks_for(loop: asyncio.AbstractEventLoop) -> _LoopCallbacks:
    callbacks: _LoopCallbacks | None = getattr(_this_thread, "callbacks", None)
    if callbacks is None or callbacks.loop is not loop:
        callbacks = _LoopCallbacks(loop)
        _this_thread.callbacks = callbacks
    return callbacks


async def wait_until_done(future: Future[Any], timeout: float | None = None) -> bool:
    """Wait for `future`, for `timeout` seconds at most, and say whether it is done.

    Cancelling the wait does not cancel the future.
    """
    if future.done():
        return True
    loop = asyncio.get_running_loop()
    loop_thread = threading.get_ident()
    callbacks = _callbacks_for(loop)
    waiter = loop.create_future()

    def wake() -> None:
        if not waiter.done():
            waiter.set_result(None)

    def on_done(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting any more.
            if threading.get_ident() == loop_thread:
                wake()
            else:
                callbacks.add(wake)

    future.add_done_callback(on_done)
    timer = None if timeout is None else loop.call_later(timeout, wake)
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
            await wait_until_done(future)
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation is not None:
        raise cancellation
