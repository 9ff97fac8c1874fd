"""Runs the agent's loop in a task of its own, and yields its events to the reader of a stream.

The reader may close the stream at any moment. The run is then cancelled, and gets the time to save its state, or it
goes on unread if the caller asked for that with `detach`.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any

from callwarden.agent._emitter import StreamEmitter
from callwarden.agent._engine import drive
from callwarden.agent._entries import Entry
from callwarden.agent._run import DoneEvent, Run, StreamEvent
from callwarden.agent._steps import Steps
from callwarden.runtime._events import logger


async def stream_events(steps: Steps, start: Entry | None, *, detach: bool) -> AsyncGenerator[StreamEvent, None]:
    """Like `drive`, but yields the run's events. Closing the generator cancels the run, unless it is to `detach`.

    The run has a task of its own. So a reader that is slow, or has gone away, cannot keep the run and its lease open.
    """
    queue: asyncio.Queue[StreamEvent | None] = asyncio.Queue()  # None marks the end.
    streamed_steps = replace(steps, emitter=StreamEmitter(queue.put_nowait), is_detached=detach)
    task = asyncio.create_task(drive(streamed_steps, start))
    task.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while True:
            event = await queue.get()
            if event is None:
                break
            yield event
    except BaseException as error:
        if detach:
            _keep_until_done(task)
            task.add_done_callback(_log_failure)
        else:
            vars(error)["run"] = await _cancel_run(task)
        raise
    yield DoneEvent(run=task.result())


_UNREAD_RUNS: set[asyncio.Task[Any]] = set()
"""Runs that are still at work after their streams were closed. The event loop keeps only a weak reference to a task."""


async def _cancel_run(task: asyncio.Task[Run[Any]]) -> Run[Any] | None:
    """Cancel a run's task, wait until it has saved its state, and return the run as it then stands."""
    _keep_until_done(task)
    task.cancel()
    # Unlike `await task`, this does not pass on a second cancellation, which would cut the run's last save short.
    await asyncio.wait([task])
    try:
        return task.result()
    except (Exception, asyncio.CancelledError) as error:
        return getattr(error, "run", None)


def _keep_until_done(task: asyncio.Task[Any]) -> None:
    _UNREAD_RUNS.add(task)
    task.add_done_callback(_forget_run)


def _log_failure(task: asyncio.Task[Any]) -> None:
    """Only the error's type is logged, as its text may quote the application's data."""
    if not task.cancelled() and task.exception() is not None:
        logger.warning("A detached run ended in %s after its stream was closed.", type(task.exception()).__name__)


def _forget_run(task: asyncio.Task[Any]) -> None:
    _UNREAD_RUNS.discard(task)
    if not task.cancelled():
        task.exception()  # Mark it as retrieved. The reader may be gone, and asyncio would log it.
