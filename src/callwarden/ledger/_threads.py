"""Threads for blocking work. Unlike the standard pool's, they never keep a process from exiting."""

import asyncio
import contextlib
import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

IDLE_SECONDS = 30


class Threads:
    """Starts a thread when none is idle, up to `limit`; past that, work queues."""

    def __init__(self, name: str, limit: int) -> None:
        self._name, self._limit = name, limit
        self.reset()

    def reset(self) -> None:
        """Forget all threads, as after a fork."""
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._jobs = 0

    def start(self, job: Callable[[], None]) -> None:
        """Run `job`, which must not raise."""
        with self._lock:
            if self._jobs >= self._threads < self._limit:
                threading.Thread(target=self._serve, name=self._name, daemon=True).start()
                self._threads += 1
            self._jobs += 1
        self._work.put(job)

    def _serve(self) -> None:
        while True:
            try:
                self._work.get(timeout=IDLE_SECONDS)()
            except queue.Empty:
                with self._lock:
                    if self._jobs < self._threads:
                        self._threads -= 1
                        return
            else:
                with self._lock:
                    self._jobs -= 1


class _Mailbox:
    """Rouses a loop once for all that arrives together, as after a shared commit. Each rousing is a system call."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop, self._roused = loop, False
        self._wakes: deque[Callable[[], None]] = deque()

    def post(self, wake: Callable[[], None]) -> None:
        self._wakes.append(wake)
        if not self._roused:
            self._roused = True
            self.loop.call_soon_threadsafe(self._empty)

    def _empty(self) -> None:
        self._roused = False  # first, so that whatever is posted from now on is either seen below or rouses again
        while self._wakes:
            self._wakes.popleft()()


_here = threading.local()


async def arrival(future: Future[Any], timeout: float | None = None) -> bool:
    """Wait until `future` is done or the time is up, and say which. Cancelling the wait leaves the future alone."""
    if future.done():
        return True
    loop, home = asyncio.get_running_loop(), threading.get_ident()
    woken = loop.create_future()
    if (mailbox := getattr(_here, "mailbox", None)) is None or mailbox.loop is not loop:
        mailbox = _here.mailbox = _Mailbox(loop)

    def wake() -> None:
        if not woken.done():
            woken.set_result(None)

    def notify(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed, so nobody waits any more
            wake() if threading.get_ident() == home else mailbox.post(wake)

    future.add_done_callback(notify)
    timer = None if timeout is None else loop.call_later(timeout, wake)
    try:
        await woken
    finally:
        if timer is not None:
            timer.cancel()
    return future.done()


async def outlast(future: Future[Any]) -> None:
    """Wait for `future` even if cancelled, and only then pass the cancellation on."""
    cancelled = None
    while not future.done():
        try:
            await arrival(future)
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled is not None:
        raise cancelled
