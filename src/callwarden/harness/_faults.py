"""Faults that a tool's dependency can have, put between the runtime and the real handler."""

from __future__ import annotations

import asyncio
import inspect
import itertools
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from callwarden.tools._context import Context
from callwarden.tools._effects import check_count
from callwarden.tools._errors import ToolError

if TYPE_CHECKING:
    from callwarden import Runtime, Tool


@dataclass(frozen=True)
class Fault:
    """What goes wrong in a tool's first `times` attempts, counted over all its calls, or in every one."""

    _act: Callable[[Callable[[], Any]], Any]  # takes the real attempt, and may run it
    _times: int | None

    def __post_init__(self) -> None:
        if self._times is not None:
            check_count("Fault: times", self._times)

    @classmethod
    def fail(cls, error: Exception | None = None, *, times: int | None = None) -> Fault:
        """Raise `error` in place of the handler; by default a `ToolError`, which says that nothing was done."""
        if error is not None and not issubclass(error if isinstance(error, type) else type(error), BaseException):
            raise TypeError(f'Fault.fail takes an exception, such as ToolError("DECLINED", "No."), not {error!r}.')

        def act(_: object) -> NoReturn:
            raise ToolError("SERVICE_FAILED", "The service refused the request.") if error is None else error

        return cls(act, times)

    @classmethod
    def hang(cls, *, times: int | None = None) -> Fault:
        """Never answer, until the tool's timeout. The handler does not run."""
        return cls(lambda _: asyncio.Event().wait(), times)

    @classmethod
    def lose_reply(cls, *, times: int | None = None) -> Fault:
        """Run the handler, then raise `ConnectionError` in place of its result."""
        return cls(_lose_reply, times)

    @classmethod
    def returns(cls, value: Any, *, times: int | None = None) -> Fault:
        """Give `value`, hostile text for instance, in place of running the handler."""
        return cls(lambda _: value, times)

    def _apply(self, tool: Tool[..., Any]) -> Tool[..., Any]:
        """A copy of the tool that has this fault, with the same contract and its own count of attempts."""
        attempts = itertools.count()

        def handler(ctx: Context[Any], args: Mapping[str, Any]) -> Any:
            if self._times is not None and next(attempts) >= self._times:
                return tool._invoke(ctx, args)
            return self._act(lambda: tool._invoke(ctx, args))

        async def async_handler(ctx: Context[Any], args: Mapping[str, Any]) -> Any:
            value = handler(ctx, args)
            return await value if inspect.isawaitable(value) else value

        # A sync handler stays sync, so that it still runs in a thread.
        return tool._replace(handler=async_handler if tool._is_async else handler)


def inject(runtime: Runtime, faults: Mapping[str, Fault] | Mapping[Tool[..., Any], Fault]) -> Runtime:
    """A runtime with the same settings and ledger, whose named tools have these faults."""
    tools = {tool.name: tool for tool in runtime.tools}
    for named, fault in faults.items():
        [name] = runtime._registry.names([named])
        if not isinstance(fault, Fault):
            raise TypeError(f"The fault for {name} is {fault!r}; give one such as Fault.hang() or Fault.fail(error).")
        tools[name] = fault._apply(tools[name])
    return runtime._replace(tools=list(tools.values()))


def _lose_reply(attempt: Callable[[], Any]) -> Awaitable[NoReturn]:
    lost = ConnectionError("The reply was lost.")
    pending = attempt()
    if not inspect.isawaitable(pending):
        raise lost

    async def finish() -> NoReturn:
        await pending
        raise lost

    return finish()
