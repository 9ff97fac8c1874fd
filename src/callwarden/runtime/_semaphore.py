"""A semaphore that serves its waiters in order, and lets each give up after a timeout.

asyncio's own will not do. One runtime serves several event loops, and a sync handler gives its place back from its own
thread.
"""

import os
import threading

from callwarden.ledger._future import Future
from callwarden.ledger._threads import wait_until_done


class Semaphore:
    def __init__(self, size: int) -> None:
        self._size = size
        self._reset()

    def _reset(self) -> None:
        self._free = self._size
        self._pid = os.getpid()
        self._waiters: dict[Future[None], None] = {}  # A dict keeps their order, and can drop any of them at once.
        self._lock = threading.Lock()

    async def acquire(self, timeout: float) -> bool:
        """Take a place. False if none came free within `timeout` seconds."""
        if self._pid != os.getpid():
            self._reset()  # The process has forked, and those who held places were left in the parent.
        with self._lock:
            if self._free:
                self._free -= 1
                return True
            waiter: Future[None] = Future()
            self._waiters[waiter] = None
        try:
            await wait_until_done(waiter, timeout)
        except BaseException:
            if self._stop_waiting(waiter):
                self.release()
            raise
        return self._stop_waiting(waiter)

    def _stop_waiting(self, waiter: Future[None]) -> bool:
        """Whether the waiter was given a place. That can happen in the very moment in which it gives up."""
        with self._lock:
            was_served = waiter not in self._waiters
            self._waiters.pop(waiter, None)
        return was_served

    def release(self) -> None:
        """Give a place back. It goes straight to the first waiter, so that a newcomer cannot take it first."""
        with self._lock:
            if not self._waiters:
                self._free += 1
                return
            waiter = next(iter(self._waiters))
            del self._waiters[waiter]
        waiter.set_result(None)
