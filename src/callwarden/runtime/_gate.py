"""A first-come semaphore with a bounded wait. Unlike asyncio's, it serves several loops and any thread may leave."""

import os
import threading
from concurrent.futures import Future

from callwarden.ledger._threads import wait_until_done


class Gate:
    def __init__(self, size: int) -> None:
        self._size = size
        self._reset()

    def _reset(self) -> None:
        self._free, self._pid = self._size, os.getpid()
        self._waiting: dict[Future[None], None] = {}
        self._lock = threading.Lock()

    async def enter(self, timeout: float) -> bool:
        if self._pid != os.getpid():  # those inside were the parent's
            self._reset()
        with self._lock:
            if self._free:
                self._free -= 1
                return True
            ticket: Future[None] = Future()
            self._waiting[ticket] = None
        try:
            await wait_until_done(ticket, timeout)
        except BaseException:
            if self._admitted(ticket):
                self.leave()
            raise
        return self._admitted(ticket)

    def _admitted(self, ticket: Future[None]) -> bool:
        with self._lock:
            return self._waiting.pop(ticket, True) is True

    def leave(self, _: object = None) -> None:
        with self._lock:
            if not self._waiting:
                self._free += 1
                return
            ticket = next(iter(self._waiting))
            del self._waiting[ticket]
        ticket.set_result(None)
