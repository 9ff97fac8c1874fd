"""Lets code that cannot await, such as a script or a notebook, use the async engine.

There is no sync engine. Each `*_sync` method hands its coroutine to an event loop on a background thread, and blocks
until it is done. That also works when the calling thread has a running loop of its own, as a notebook does.
"""

import asyncio
import contextvars
import functools
import os
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from concurrent.futures import Future, wait
from typing import Any, Concatenate, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")
Owner = TypeVar("Owner")

# One loop for the life of the process: an SDK client keeps connections that belong to the loop that opened them.
_loop: asyncio.AbstractEventLoop | None = None
_lock = threading.Lock()


def background_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="callwarden-loop", daemon=True).start()
        return _loop


def _reset_after_fork() -> None:
    """A forked child does not get the loop's thread, so it needs a new loop."""
    global _loop, _lock
    _loop = None
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def run_sync(coroutine: Coroutine[Any, Any, T], context: contextvars.Context | None = None) -> T:
    """Run it with the caller's context variables. Ctrl-C cancels it, and waits until it has recorded its writes."""
    loop = background_loop()
    if asyncio._get_running_loop() is loop:
        coroutine.close()
        raise RuntimeError("A *_sync method cannot be called from an async handler that another one runs; use await.")
    context = contextvars.copy_context() if context is None else context
    finished: Future[None] = Future()
    started: Future[asyncio.Task[T]] = Future()

    def start() -> None:
        task = loop.create_task(coroutine, context=context)
        task.add_done_callback(lambda _: finished.set_result(None))
        started.set_result(task)

    loop.call_soon_threadsafe(start)
    try:
        finished.result()
    except BaseException:
        loop.call_soon_threadsafe(lambda: started.result().cancel())
        wait([finished])
        raise
    return started.result().result()


def blocking(method: Callable[Concatenate[Owner, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Owner, P], T]:
    """Make the `*_sync` version of an async method."""

    @functools.wraps(method)
    def sync_method(self: Owner, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_sync(method(self, *args, **kwargs))

    return sync_method


def iterate_sync(events: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """The events one by one. Closing this generator closes the async one."""

    async def next_or_none() -> list[T]:
        async for event in events:
            return [event]
        return []

    async def close() -> None:
        await events.aclose()

    context = contextvars.copy_context()
    try:
        while True:
            found = run_sync(next_or_none(), context)
            if not found:
                return
            yield found[0]
    finally:
        run_sync(close(), context)
