"""What all the calls of one runtime share, and the ways in which they run the application's code."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakValueDictionary

from callwarden.ledger.sql._ledger import Ledger
from callwarden.runtime._events import Reporter
from callwarden.runtime._job import Job, JobResult, call_back
from callwarden.runtime._semaphore import Semaphore
from callwarden.runtime.receipts._words import Words
from callwarden.runtime.writes._identity import declarations_digest
from callwarden.tools._context import Context
from callwarden.tools._effects import Callback, Write
from callwarden.tools._errors import ToolError, refusal
from callwarden.tools._registry import Registry
from callwarden.tools._returned import returned_error
from callwarden.tools._tool import Tool

if TYPE_CHECKING:
    from callwarden.runtime.writes._decision import AsDeclaredToday

FORBIDDEN = refusal("FORBIDDEN", "The caller is not allowed to do this.")
INTERNAL = refusal("INTERNAL_ERROR", "The tool failed with an internal error.")
NO_FREE_SLOT = refusal("BUSY", "Not run: too many calls are running. Try again later.")


@dataclass(frozen=True, kw_only=True)
class Services:
    """The parts of a runtime that the pipeline uses. It holds nothing that belongs to one turn."""

    registry: Registry
    ledger: Ledger | None
    authorize: Callback | None
    approval_ttl: float
    reporter: Reporter
    receipt_words: Words
    slots: Semaphore
    """Limits how many handlers run at once. A handler keeps its slot even after its call has stopped waiting."""
    jitter: Callable[[], float]
    """Gives a random number from 0 up to 1, for backoff."""
    queues: WeakValueDictionary[str, Semaphore] = field(default_factory=WeakValueDictionary)
    """For each resource, the queue in which this process's calls wait for their turn to write to it."""
    reread: dict[str, Mapping[str, AsDeclaredToday]] = field(default_factory=dict)
    """A cache, by user and then by operation id, of how today's tools read an operation from before a deploy.

    A deploy may change a tool's key or resource. Users share no entry, as those callbacks may use a user's own `deps`.
    """

    @cached_property
    def declarations(self) -> str:
        """A digest of how the write tools are declared. An operation that has another is from before a deploy."""
        return declarations_digest(self.registry)

    async def ask(
        self, what: str, callback: Callback, tool: Tool, ctx: Context[Any], args: Mapping[str, Any]
    ) -> JobResult:
        """Run one of the application's callbacks under the tool's timeout. `what` names it in the log if it crashes.

        It gets a shallow copy of the arguments, so it cannot add, remove or replace any of those that the handler gets.
        """
        answer = await call_back(callback, ctx, dict(args), tool.timeout)
        if answer.error is not None and not isinstance(answer.error, ToolError):
            self.reporter.crashed(f"{what} of {tool.name}", answer.error)
        return answer

    async def authorization(
        self, tool: Tool, ctx: Context[Any], args: Mapping[str, Any]
    ) -> Literal["granted", "refused", "failed"]:
        """Whether the caller has the tool's scopes, and the application's `authorize` allows the call.

        "failed" means that `authorize` raised or timed out. The call must not run then either, but a later try may.
        """
        if not tool._scopes <= ctx.caller.scopes:
            return "refused"
        if self.authorize is None:
            return "granted"
        answer = await self.ask("authorize", self.authorize, tool, ctx, args)
        if answer.error is not None:
            return "failed"
        return "granted" if answer.value is True else "refused"

    async def permits(self, tool: Tool, ctx: Context[Any], args: Mapping[str, Any]) -> bool:
        return await self.authorization(tool, ctx, args) == "granted"

    async def key_of(self, tool: Tool, ctx: Context[Any], args: Mapping[str, Any]) -> str | None:
        """A call's key, or None if its tool has none. Raises `ToolError` if its callback gives none."""
        if tool._key is None:
            return None
        if isinstance(tool.effect, Write) and not callable(tool.effect.key):
            # The key is a list of parameter names. None of the application's code runs, so no timeout is needed.
            key: str = tool._key(ctx, args)
            return key
        return self._required_text("key", tool, await self.ask("key", tool._key, tool, ctx, args))

    async def resource_of(self, tool: Tool, ctx: Context[Any], args: Mapping[str, Any]) -> str | None:
        """A call's resource, or None if it has none. Raises `ToolError` if its callback fails."""
        if tool._resource is None:
            return None
        if callable(tool._options.get("resource")):
            answer = await self.ask("resource", tool._resource, tool, ctx, args)
        else:  # The resource is a template, such as "order:{order_id}".
            answer = JobResult(tool._resource(ctx, args))
        if answer.error is None and answer.value is None:
            return None
        return self._required_text("resource", tool, answer)

    def _required_text(self, what: str, tool: Tool, answer: JobResult) -> str:
        """A write must never go ahead without its key or its resource, so anything but text fails the call."""
        if isinstance(answer.error, ToolError):
            raise answer.error
        if answer.error is None and isinstance(answer.value, str) and answer.value:
            return answer.value
        if answer.error is None:
            self.reporter.crashed(f"{what} of {tool.name}, by not giving a string,", TypeError())
        raise refusal(INTERNAL.code, INTERNAL.message)

    def start_handler(self, tool: Tool, ctx: Context[Any], args: Mapping[str, Any]) -> Job:
        """Run the handler in a slot that the caller has taken. The slot is freed when the handler ends."""
        job = Job(tool._invoke, ctx, args, is_async=tool._is_async)
        job.ended.add_done_callback(lambda _: self.slots.release())
        return job


def error_of(job_result: JobResult, *, of_write: bool) -> BaseException | None:
    """The exception that the code raised, or that its return value stands for. None if it succeeded."""
    if job_result.error is not None:
        return job_result.error
    return returned_error(job_result.value, of_write=of_write)
