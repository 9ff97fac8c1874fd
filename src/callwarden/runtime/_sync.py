"""The one async engine, for code that has no event loop or cannot await, such as a script or a notebook."""

import asyncio
import contextvars
import os
import threading
from collections.abc import AsyncGenerator, Coroutine, Generator
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")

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


def _forget() -> None:
    global _loop, _lock
    _loop, _lock = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)


def run_sync(coroutine: Coroutine[Any, Any, T], context: contextvars.Context | None = None) -> T:
    """Run it with the caller's context variables. Ctrl-C cancels it, and waits for it to put its writes in order."""
    loop = background_loop()
    if asyncio._get_running_loop() is loop:
        coroutine.close()
        raise RuntimeError("A *_sync method cannot be called from an async handler that another one runs; use await.")
    context = contextvars.copy_context() if context is None else context
    finished: Future[None] = Future()
    tasks: list[asyncio.Task[T]] = []

    def begin() -> None:
        tasks.append(loop.create_task(coroutine, context=context))
        tasks[0].add_done_callback(lambda _: finished.set_result(None))

    loop.call_soon_threadsafe(begin)
    try:
        finished.result()
    except BaseException:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        wait([finished])
        raise
    return tasks[0].result()


def iterate_sync(events: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    async def step() -> list[T]:
        async for event in events:
            return [event]
        return []

    async def close() -> None:
        await events.aclose()

    context = contextvars.copy_context()
    try:
        while found := run_sync(step(), context):
            yield found[0]
    finally:
        run_sync(close(), context)
