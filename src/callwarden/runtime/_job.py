"""One run of the application's code, as a task or on a thread, that can be waited for, stopped, and outlived."""

import asyncio
import contextvars
import inspect
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

from callwarden.ledger._threads import DaemonThreadPool, wait_until_done
from callwarden.tools._context import Context
from callwarden.tools._effects import Callback

# Handlers are bounded by `max_concurrency`. This bounds callbacks that hang, and keeps within what systems allow.
_threads = DaemonThreadPool("callwarden-handler", 2048)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.reset)


class Exit(NamedTuple):
    value: Any = None
    error: BaseException | None = None
    started: bool = True


class Job:
    """`ended` is set when the code has really stopped, which for a thread may be long after `stop`."""

    def __init__(self, function: Callback, ctx: Context[Any], args: Mapping[str, Any], *, is_async: bool) -> None:
        self.ended: Future[Exit] = Future()
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[Exit] | None = None
        self._started = self._stopped = False
        if is_async:
            self._spawn(lambda: function(ctx, args))
        else:
            variables = contextvars.copy_context()
            _threads.start(lambda: variables.run(self._in_thread, lambda: function(ctx, args)))

    def _spawn(self, call: Callable[[], Any]) -> None:
        self._task = self._loop.create_task(self._in_task(call))
        self._task.add_done_callback(self._task_done)
        if self._stopped:
            self._task.cancel()

    async def _in_task(self, call: Callable[[], Any]) -> Exit:
        self._started = True
        try:
            value = call()
            while inspect.isawaitable(value):
                value = await value
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            return Exit(error=error)
        return Exit(value)

    def _task_done(self, task: asyncio.Task[Exit]) -> None:
        if task.cancelled():
            self.ended.set_result(Exit(error=asyncio.CancelledError(), started=self._started))
        else:
            self.ended.set_result(Exit(error=task.exception()) if task.exception() else task.result())

    def _in_thread(self, call: Callable[[], Any]) -> None:
        if self._stopped:
            return self.ended.set_result(Exit(error=asyncio.CancelledError(), started=False))
        self._started = True
        try:
            if inspect.isawaitable(value := call()):
                self._loop.call_soon_threadsafe(self._spawn, lambda: value)
                return None
        except BaseException as error:
            return self.ended.set_result(Exit(error=error))
        return self.ended.set_result(Exit(value))

    @property
    def stoppable(self) -> bool:
        return self._task is not None

    def stop(self) -> None:
        """Cancel a task. A thread cannot be stopped, only kept from starting."""
        self._stopped = True
        if self._task is not None:
            self._task.cancel()

    async def wait(self, timeout: float) -> Exit | None:
        """None when the time ran out. Then, and when the wait is cancelled, the job is told to stop."""
        try:
            return self.ended.result() if await wait_until_done(self.ended, timeout) else None
        finally:
            if not self.ended.done():
                self.stop()


async def call_back(callback: Callback, ctx: Context[Any], args: Mapping[str, Any], timeout: float) -> Exit:
    """Ask one of the application's callbacks. Like a handler, it may block, hang or raise."""
    job = Job(callback, ctx, args, is_async=inspect.iscoroutinefunction(callback))
    return await job.wait(timeout) or Exit(error=TimeoutError())
