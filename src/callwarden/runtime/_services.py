"""What every call of a runtime shares, and the checks that reads and writes both pass."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from callwarden.ledger.sql._ledger import Ledger
from callwarden.runtime._events import Reporter
from callwarden.runtime._gate import Gate
from callwarden.runtime._job import Exit, Job, call_back
from callwarden.tools._context import Context
from callwarden.tools._effects import Callback
from callwarden.tools._errors import ToolError, refusal, returned_failure
from callwarden.tools._registry import Registry
from callwarden.tools._tool import Tool

FORBIDDEN = refusal("FORBIDDEN", "The caller is not allowed to do this.")
INTERNAL = refusal("INTERNAL_ERROR", "The tool failed with an internal error.")
CROWDED = refusal("BUSY", "Not run: too many calls are running. Try again later.")


@dataclass(frozen=True, kw_only=True)
class Services:
    registry: Registry
    ledger: Ledger | None
    authorize: Callback | None
    approval_ttl: float
    reporter: Reporter
    slots: Gate
    """One for each handler at work, whether or not its call still waits for it."""
    jitter: Callable[[], float]
    queues: WeakValueDictionary[str, Gate] = field(default_factory=WeakValueDictionary)
    """Calls that wait for one resource line up here, so that only the first of them polls the ledger."""

    async def ask(self, what: str, callback: Callback, tool: Tool, ctx: Context[Any], args: Mapping[str, Any]) -> Exit:
        """Run a callback. It gets its own mapping of the arguments, but shares their values."""
        answer = await call_back(callback, ctx, dict(args), tool.timeout)
        if answer.error is not None and not isinstance(answer.error, ToolError):
            self.reporter.crashed(f"{what} of {tool.name}", answer.error)
        return answer

    async def permits(self, tool: Tool, ctx: Context[Any], args: Mapping[str, Any]) -> bool:
        if not tool._scopes <= ctx.caller.scopes:
            return False
        return self.authorize is None or (await self.ask("authorize", self.authorize, tool, ctx, args)).value is True

    async def name(self, what: str, tool: Tool, ctx: Context[Any], args: Mapping[str, Any]) -> str | None:
        """A call's key or resource. Raises `ToolError`, as a write must never go ahead without them."""
        callback = tool._key if what == "key" else tool._resource
        if callback is None:
            return None
        declared = getattr(tool.effect, "key", None) if what == "key" else tool._options.get("resource")
        answer = await self.ask(what, callback, tool, ctx, args) if callable(declared) else Exit(callback(ctx, args))
        if answer.error is not None:
            raise answer.error if isinstance(answer.error, ToolError) else refusal(INTERNAL.code, INTERNAL.message)
        if (isinstance(answer.value, str) and answer.value) or (answer.value is None and what == "resource"):
            return answer.value
        self.reporter.crashed(f"{what} of {tool.name}, by not giving a string,", TypeError())
        raise refusal(INTERNAL.code, INTERNAL.message)

    def launch(self, tool: Tool, ctx: Context[Any], args: Mapping[str, Any]) -> Job:
        """Run the handler in a slot that the caller has taken. The slot is freed when the handler ends."""
        job = Job(tool._invoke, ctx, args, is_async=tool._is_async)
        job.ended.add_done_callback(self.slots.leave)
        return job


def reported_failure(exit: Exit) -> ToolError | None:
    """The failure that the handler itself reported, by raising it or by returning it."""
    if exit.error is None:
        return returned_failure(exit.value)
    return exit.error if isinstance(exit.error, ToolError) else None
