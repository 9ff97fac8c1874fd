"""The one loop, behind plain, streamed, sync and resumed runs: take the next step, record its entry, show its text."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Container
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias, get_args

from callwarden.agent._entries import Entry
from callwarden.agent._loading import load
from callwarden.agent._run import CallEvent, DoneEvent, ModelError, ResultEvent, Run, RunStatus, StreamEvent
from callwarden.agent._screen import Screen
from callwarden.agent._state import State, StepName, next_step
from callwarden.agent._steps import Steps
from callwarden.agent._telemetry import run_span
from callwarden.ledger._errors import LedgerError
from callwarden.tools._effects import Write
from callwarden.tools._errors import ToolError

if TYPE_CHECKING:
    from callwarden import Operation
    from callwarden.runtime._journal import Journal

Observer: TypeAlias = Callable[[Run[Any], str | None], None]
_EVERY_STEP = get_args(StepName)


async def drive(steps: Steps, start: Entry | None) -> Run[Any]:
    """Take a run as far as it can go. Without `start`, the run must exist."""
    runtime = steps.setup.runtime
    with run_span(steps.setup.endpoint.model, steps.run_id) as observe:
        if runtime._ledger is None:
            return await _Loop(steps, State(), None, observe).run(start)
        opening = runtime._journal(
            steps.caller, steps.run_id, steps.conversation_id, create=start is not None, first=start
        )
        async with opening as journal:
            return await go_on(steps, journal, start, observe)


async def go_on(
    steps: Steps, journal: Journal, start: Entry | None, observe: Observer, only: Container[StepName] = _EVERY_STEP
) -> Run[Any]:
    """Take a stored run up to the first step that is not in `only`, where it reads as interrupted."""
    steps.conversation_id = journal.conversation_id
    state = await load(steps, journal.earlier, journal.entries, start)
    return await _Loop(steps, state, journal, observe).run(None if journal.entries else start, only)


class _Loop:
    def __init__(self, steps: Steps, state: State, journal: Journal | None, observe: Observer) -> None:
        self._steps, self._state, self._journal, self._observe = steps, state, journal, observe
        self._setup, self._screen = steps.setup, steps.screen
        self._unsaved: list[Entry] = []
        self._judged = False
        self._clock = asyncio.get_running_loop().time
        steps.deadline = None if self._setup.seconds is None else self._clock() + self._setup.seconds

    async def run(self, start: Entry | None, only: Container[StepName] = _EVERY_STEP) -> Run[Any]:
        try:
            if start:
                self._record(start)
                await self._save()
            await self._advance(only)
            run = await self._conclude()
        except BaseException as error:
            run = self._snapshot("interrupted")
            if isinstance(error, ModelError | LedgerError | asyncio.CancelledError):
                vars(error)["run"] = run
            self._observe(run, self._steps.conversation_id)
            if not isinstance(error, LedgerError | GeneratorExit):
                with contextlib.suppress(LedgerError):  # what is lost can be done again; the first error says more
                    await self._save("interrupted", last=True)
            raise
        self._observe(run, self._steps.conversation_id)
        return run

    async def _advance(self, only: Container[StepName]) -> None:
        state, steps = self._state, self._steps
        while True:
            late = steps.deadline is not None and self._clock() >= steps.deadline
            step = next_step(state, self._setup.limits, late=late)
            match step if step in only else None:
                case "ask":
                    self._record(await steps.ask(state))
                case "execute":
                    await self._execute()
                    if state.waiting:
                        return
                case "judge":
                    self._record(await steps.judge(state, late=late))
                    self._judged = state.end is not None
                case "stop":
                    self._record(steps.stop(state, late=late))
                case None:
                    return

    async def _execute(self) -> None:
        state, screen, registry = self._state, self._screen, self._setup.runtime._registry
        turn, paused = self._steps.turn(state), state.waiting
        for call in turn.calls if screen and not paused else ():
            self._emit(CallEvent(call=call))
        try:
            # Only a stored reply can be executed again after a crash. Reads lose nothing by being asked for anew.
            tools = (registry.get(call.name) for call in turn.calls)
            if self._unsaved and any(tool and isinstance(tool.effect, Write) for tool in tools):
                turn.fresh = self._unsaved[-1]["type"] == "reply"
                await self._save()
            entry = await self._steps.execute(state, turn)
        except asyncio.CancelledError:
            if turn.results:
                state.close_turn(turn.results)  # for the caller's history alone: a resume executes the turn again
            raise
        if paused and [(r.status, r.code) for r in paused] == [(r["status"], r.get("code")) for r in entry["results"]]:
            return  # nobody has decided yet, and asking must not grow the journal
        self._record(entry)
        if screen and turn.calls:
            for result in state.results[-len(turn.calls) :]:
                self._emit(ResultEvent(result=result))
        if not paused:
            self._show(entry.get("text"))

    def _record(self, entry: Entry) -> None:
        self._state.apply(entry)
        if self._journal:
            self._unsaved.append(entry)

    async def _save(self, status: str | None = None, *, last: bool = False) -> None:
        if self._journal and (self._unsaved or last):
            entries, self._unsaved = self._unsaved, []
            journal, self._journal = self._journal, None if last else self._journal
            await journal.append(*entries, status=status, last=last)

    def _emit(self, event: StreamEvent) -> None:
        if self._screen:
            self._screen.emit(event)

    def _show(self, instead: str | None) -> None:
        """Release the last reply's text, now that it is judged, or what takes its place."""
        if self._screen:
            if instead is not None:
                self._screen.begin()
            self._screen.complete(self._state.last.said if instead is None else instead)

    async def _conclude(self) -> Run[Any]:
        end = self._state.end
        status: RunStatus = end["status"] if end else "awaiting_approval" if self._state.waiting else "interrupted"
        if self._unsaved or not end:
            await self._save(status, last=True)
        run = self._snapshot(status, pending=[] if end else await self._pending())
        if self._screen:
            if end and (self._judged or "text" in end):
                self._show(end.get("text"))
            if self._screen.blank:  # a run that had already got this far
                self._show(run.text)
        return run

    async def _pending(self) -> list[Operation]:
        waiting = [result for result in self._state.waiting or [] if result.status == "awaiting_approval"]
        ids = dict.fromkeys(result.operation_id for result in waiting if result.operation_id)
        tenant = self._steps.caller.tenant
        operations = [await self._setup.runtime.operation(each, tenant=tenant) for each in ids]
        return [operation for operation in operations if operation.state == "awaiting_approval"]

    def _snapshot(self, status: RunStatus, *, pending: list[Operation] | None = None) -> Run[Any]:
        state, shape = self._state, self._setup.shape
        text = "" if status == "interrupted" else state.text  # an interrupted run's text was never judged
        results, output = state.results, None
        own = set(map(id, results))
        if shape and status == "completed":
            with contextlib.suppress(ToolError):  # a stored run may be older than the type
                output = shape.validate(text)
        return Run(
            id=self._steps.run_id,
            status=status,
            text=text,
            output=output,
            reason=state.end.get("reason") if state.end else None,
            revision=state.revision if text else None,
            results=results,
            pending=pending or [],
            unsettled=[result for result in state.unsettled() if id(result) in own],
            usage=state.usage,
            history=state.sendable(),
        )


async def events(steps: Steps, start: Entry | None) -> AsyncGenerator[StreamEvent, None]:
    """A run's events. The run has a task of its own, so that a slow or vanished reader never holds its lease."""
    queue: asyncio.Queue[StreamEvent | None] = asyncio.Queue()
    task = asyncio.create_task(drive(replace(steps, screen=Screen(queue.put_nowait)), start))
    task.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while (event := await queue.get()) is not None:
            yield event
    except BaseException as error:
        _LEAVING.add(task)
        task.add_done_callback(_left)
        task.cancel()
        await asyncio.wait([task])  # a second cancellation ends this wait, but not the run's last writes to the ledger
        try:
            vars(error)["run"] = task.result()
        except (Exception, asyncio.CancelledError) as stopped:
            vars(error)["run"] = getattr(stopped, "run", None)
        raise
    yield DoneEvent(run=task.result())


_LEAVING: set[asyncio.Task[Any]] = set()
"""Runs that are recording where they stopped. The event loop alone would not keep them alive."""


def _left(task: asyncio.Task[Any]) -> None:
    _LEAVING.discard(task)
    if not task.cancelled():
        task.exception()  # nobody is left to read it
