"""An event loop with a virtual clock, on which a worker can be frozen between any two of its steps."""

import asyncio
import contextvars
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
    """Where a real loop would sleep, this one moves its clock. It is its own selector, and has no I/O."""

    def __init__(self):
        super().__init__()
        self._now, self._selector, numbers = 0.0, self, itertools.count()
        self.set_task_factory(lambda loop, coro, **options: _Task(coro, next(numbers), loop=loop, **options))

    def time(self):
        return self._now

    def select(self, timeout):
        self._now += timeout

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass

    def call_soon(self, callback, *args, context=None):
        context = contextvars.copy_context() if context is None else context
        return super().call_soon(self._step, callback, args, context, context=context)

    def call_at(self, when, callback, *args, context=None):
        context = contextvars.copy_context() if context is None else context
        return super().call_at(when, self._step, callback, args, context, context=context)

    def _step(self, callback, args, context):
        if (worker := WORKER.get()) is not None and worker.frozen:
            worker.backlog.append((callback, args, context))
        else:
            callback(*args)

    def thaw(self, worker):
        worker.frozen, backlog, worker.backlog = False, worker.backlog, []
        for callback, args, context in backlog:
            self.call_soon(callback, *args, context=context)
