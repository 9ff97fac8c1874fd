"""Reports each call as one `Event`: to the application's `on_event` hook, to the log and to OpenTelemetry.

Logs travel further than the ledger does. So an event has no result and no exception text, and shows only the argument
values that the tool lists in `log`.
"""

from __future__ import annotations

import asyncio
import inspect
import json
import logging
import traceback
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from callwarden.ledger._record import OperationRecord
from callwarden.runtime._sync import background_loop
from callwarden.runtime._telemetry import mark_failed, metering, record, span
from callwarden.tools._calls import Status
from callwarden.tools._tool import Tool

if TYPE_CHECKING:
    from opentelemetry.trace import Span

logger = logging.getLogger("callwarden")

HIDDEN = "[hidden]"
NO_TOOL = "(unknown)"
"""Stands for a name that the model made up. That is the model's text, and would also give metrics endless labels."""
HOOK_WAIT = 5
"""Seconds for which a turn waits for an async hook."""


@dataclass(frozen=True, kw_only=True)
class Event:
    """What became of one call. It holds no result, and only the argument values that the tool lists in `log`."""

    tool: str
    """The tool's name."""
    version: int | None
    """The tool's version. None when no tool has that name."""
    call_id: str
    """The id that the model gave the call."""
    run_id: str | None
    """The call's run, if it has an id."""
    operation_id: str | None
    """For a write, the id of its operation."""
    arguments: Mapping[str, Any]
    """By name. A value is "[hidden]" unless the tool lists it in `log`. Empty when they were not valid."""
    duration: float
    """Seconds, with the retries and without the wait for earlier calls."""
    status: Status
    """As in the call's `Result`."""
    code: str | None
    """As in the call's `Result`, or "CONTRADICTED" if a write that counted as failed has happened after all."""
    attempts: int
    """Times that this call ran the handler; 0 for a refusal or a replay."""


def loggable_arguments(tool: Tool | None, args: Mapping[str, Any] | None) -> dict[str, Any]:
    """The arguments by name, with every value hidden that the tool does not list in `log`."""
    if tool is None or args is None:
        return {}
    shown = {name: args[name] for name in tool._log if name in args}
    # A schema may allow any keys. A key that it does not declare is the model's text, so even the name is left out.
    declared = args if tool._parameters._typed else tool._declared.get("properties", ())
    hidden = {name: HIDDEN for name in args if name in declared and name not in shown}
    return hidden | tool._plain(shown)


def call_span(tool: Tool | None, call_id: str) -> AbstractContextManager[Span | None]:
    name = tool.name if tool else NO_TOOL
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call_id.encode(errors="replace").decode(),
    }
    return span(f"execute_tool {name}", attributes)


class Reporter:
    """Sends out a runtime's events, and logs the exceptions of the application's code. It never raises."""

    def __init__(self, hook: Callable[[Event], object] | None, *, log_exceptions: bool) -> None:
        self._hook = hook
        self._log_exceptions = log_exceptions
        self._hooks_running: set[asyncio.Task[None]] = set()  # The event loop keeps only a weak reference to a task.

    def has_listener(self, open_span: Span | None) -> bool:
        """Whether anyone listens. If not, no event is even built."""
        return self._hook is not None or open_span is not None or logger.isEnabledFor(logging.INFO) or metering()

    def emit(self, event: Event, open_span: Span | None = None) -> asyncio.Task[None] | None:
        """Send the event everywhere. If the hook is async, this returns its task, for the turn to wait for."""
        name = NO_TOOL if event.version is None else event.tool
        outcome = {"gen_ai.tool.name": name, "callwarden.status": event.status}
        if event.code is not None:
            outcome["callwarden.code"] = event.code
        record("callwarden.calls", 1, outcome)
        record("callwarden.call.duration", event.duration, outcome)
        if open_span is not None:
            _describe_in_span(open_span, event, outcome)
        level = logging.ERROR if event.code == "CONTRADICTED" else logging.INFO
        if logger.isEnabledFor(level):
            fields = {**vars(event), "tool": name, "duration": round(event.duration, 6)}
            logger.log(level, "call %s", json.dumps(fields), extra={"callwarden": fields})
        return self._call_hook(event)

    def note_contradiction(
        self,
        before: OperationRecord,
        after: OperationRecord,
        *,
        call_id: str | None = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> None:
        """Raise an event if a write that counted as failed has turned out to have happened."""
        if before.state != "failed" or (after.state != "succeeded" and after.state != "accepted"):
            return
        event = Event(
            tool=after.tool,
            version=after.version,
            call_id=call_id or after.call_ids[0],
            run_id=after.run_id,
            operation_id=after.id,
            arguments=arguments or {},
            duration=after.updated - after.attempts[-1].started,
            status=after.state,
            code="CONTRADICTED",
            attempts=len(after.attempts),
        )
        self.emit(event)

    def _call_hook(self, event: Event) -> asyncio.Task[None] | None:
        try:
            returned = self._hook(event) if self._hook is not None else None
        except Exception as error:
            self.crashed("on_event", error)
            return None
        if not inspect.isawaitable(returned):
            return None
        loop = asyncio._get_running_loop()
        if loop is None:  # A late success is reported from the ledger's thread, which has no event loop.
            asyncio.run_coroutine_threadsafe(self._await_hook(returned), background_loop())
            return None
        task = loop.create_task(self._await_hook(returned))
        self._hooks_running.add(task)
        task.add_done_callback(self._hooks_running.discard)
        return task

    async def _await_hook(self, returned: Awaitable[object]) -> None:
        try:
            await returned
        except Exception as error:
            self.crashed("on_event", error)

    def crashed(self, what: str, error: BaseException) -> None:
        """Log the type of the application's exception and where it arose. Its text may hold secrets."""
        frames = [f" at {frame.f_code.co_filename}:{line}" for frame, line in traceback.walk_tb(error.__traceback__)]
        last_frame = frames[-1] if frames else ""
        details = error if self._log_exceptions else None
        hint = "" if self._log_exceptions else " (for its text, set log_exceptions=True on the Runtime)"
        logger.warning("%s raised %s%s%s", what, type(error).__name__, last_frame, hint, exc_info=details)


def _describe_in_span(open_span: Span, event: Event, outcome: Mapping[str, str]) -> None:
    facts = {
        "callwarden.tool.version": event.version,
        "callwarden.operation.id": event.operation_id,
        "callwarden.arguments": json.dumps(event.arguments),
        "callwarden.attempts": event.attempts,
    }
    open_span.set_attributes({**outcome, **{name: value for name, value in facts.items() if value is not None}})
    if event.status in ("failed", "unknown"):
        mark_failed(open_span, event.code or event.status)
