"""An event loop with a virtual clock, on which a worker can be frozen between any two of its steps.

Timers fire one at a time, and all the steps that one of them sets off are taken before the next fires.
"""

import asyncio
import contextvars
import heapq
import itertools

WORKER = contextvars.ContextVar("worker", default=None)
"""Whose task or timer this is. While its `frozen` is true, its steps go to its `backlog`."""


class _Task(asyncio.Task):
    """asyncio cancels the members of a task group in the order of a set, which must not depend on addresses."""

    def __init__(self, coroutine, number, **options):
        self._number = number
        super().__init__(coroutine, **options)

    def __hash__(self):
        return self._number


class VirtualLoop(asyncio.BaseEventLoop):
    """Where a real loop would sleep, this one moves its clock. It has no I/O, and stops when nothing is left to do."""

    def __init__(self):
        super().__init__()
        self.now = 0.0
        self._timers = []
        self._numbers = itertools.count()
        self.set_debug(False)

    def time(self):
        return self.now

    def create_task(self, coroutine, **options):
        return _Task(coroutine, next(self._numbers), loop=self, **options)

    def call_soon(self, callback, *args, context=None):
        handle = asyncio.Handle(callback, args, self, context)
        self._ready.append(handle)
        return handle

    def call_at(self, when, callback, *args, context=None):
        handle = asyncio.Handle(callback, args, self, context)
        heapq.heappush(self._timers, (when, next(self._numbers), handle))
        return handle

    def thaw(self, worker):
        worker.frozen = False
        for handle in worker.backlog:
            heapq.heappush(self._timers, (self.now, next(self._numbers), handle))
        worker.backlog.clear()

    def _run_once(self):
        ready = self._ready
        while not ready:
            if not self._timers:
                self.stop()
                return
            when, _, handle = heapq.heappop(self._timers)
            if not handle.cancelled():
                self.now = max(self.now, when)
                ready.append(handle)
        while ready:
            handle = ready.popleft()
            if handle.cancelled():
                continue
            worker = handle._context.get(WORKER)
            if worker is not None and worker.frozen:
                worker.backlog.append(handle)
            else:
                handle._run()

    def _write_to_self(self):
        """There is no other thread to wake this one."""
