"""Runs one of the application's functions, a handler or a callback, so that it cannot block or crash the runtime.

An async function runs as a task, and any other on a thread. Waiting for a job is apart from the job itself, because a
thread cannot be stopped: after a timeout it goes on, and may still pay. Whoever needs to know watches `Job.ended`.
"""

import asyncio
import contextvars
import inspect
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from callwarden.ledger._future import Future
from callwarden.ledger._threads import DaemonThreadPool, wait_until_done
from callwarden.tools._context import Context
from callwarden.tools._effects import Callback

# `max_concurrency` already bounds handlers. This number bounds callbacks that hang, and is one that systems allow.
_threads = DaemonThreadPool("callwarden-handler", 2048)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.reset)


class JobResult(NamedTuple):
    """What the function returned, or what it raised."""

    value: Any = None
    error: BaseException | None = None
    started: bool = True
    """False if it was stopped before its first line, so that it is known to have done nothing."""


class Job:
    """One call of `function(ctx, args)`, which starts at once."""

    def __init__(self, function: Callback, ctx: Context[Any], args: Mapping[str, Any], *, is_async: bool) -> None:
        self.ended: Future[JobResult] = Future()
        """Set when the function has really stopped, which for a thread may be long after `stop`."""
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = None
        self._has_started = False
        self._was_told_to_stop = False

        call = partial(function, ctx, args)
        if is_async:
            self._start_task(call)
        else:
            variables = contextvars.copy_context()
            _threads.start(lambda: variables.run(self._run_in_thread, call))

    @property
    def can_be_cancelled(self) -> bool:
        return self._task is not None

    def stop(self) -> None:
        """Cancel a task. A thread cannot be stopped, only kept from starting."""
        self._was_told_to_stop = True
        if self._task is not None:
            self._task.cancel()

    async def wait(self, timeout: float) -> JobResult | None:
        """None when the time ran out. Then, and when the wait is cancelled, the job is told to stop."""
        try:
            has_ended = await wait_until_done(self.ended, timeout)
            return self.ended.result() if has_ended else None
        finally:
            if not self.ended.done():
                self.stop()

    def _start_task(self, call: Callable[[], Any]) -> None:
        self._task = self._loop.create_task(self._run_in_task(call))
        self._task.add_done_callback(self._note_end_of_task)
        if self._was_told_to_stop:
            self._task.cancel()

    async def _run_in_task(self, call: Callable[[], Any]) -> None:
        self._has_started = True
        try:
            value = call()
            while inspect.isawaitable(value):
                value = await value
            result = JobResult(value)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # A handler's `sys.exit()` must not end the event loop.
            result = JobResult(error=error)
        self.ended.set_result(result)

    def _note_end_of_task(self, task: asyncio.Task[None]) -> None:
        """For a task that was cancelled before its first line, or that Ctrl-C interrupted."""
        if not self.ended.done():
            error = asyncio.CancelledError() if task.cancelled() else task.exception()
            self.ended.set_result(JobResult(error=error, started=self._has_started))

    def _run_in_thread(self, call: Callable[[], Any]) -> None:
        if self._was_told_to_stop:
            self.ended.set_result(JobResult(error=asyncio.CancelledError(), started=False))
            return
        self._has_started = True
        try:
            value = call()
            if inspect.isawaitable(value):
                # A lambda or a decorator may wrap an async function. The job then goes on as a task.
                self._loop.call_soon_threadsafe(self._start_task, lambda: value)
                return
            result = JobResult(value)
        except BaseException as error:
            result = JobResult(error=error)
        self.ended.set_result(result)


async def call_back(callback: Callback, ctx: Context[Any], args: Mapping[str, Any], timeout: float) -> JobResult:
    """Ask one of the application's callbacks. Like a handler, it may block, hang or raise."""
    job = Job(callback, ctx, args, is_async=inspect.iscoroutinefunction(callback))
    result = await job.wait(timeout)
    return JobResult(error=TimeoutError()) if result is None else result
