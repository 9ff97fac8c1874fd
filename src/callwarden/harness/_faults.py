"""Makes a tool's service fail on purpose. `callwarden.testing` exports `Fault` and `inject`.

A fault wraps the handler. The runtime around it is unchanged, so it meets the fault as it would meet a real one.
"""

from __future__ import annotations

import asyncio
import inspect
import itertools
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from callwarden._internals import RuntimeView, ToolView
from callwarden.harness._sandbox import with_wrapped_handler
from callwarden.tools._context import Context
from callwarden.tools._effects import check_count
from callwarden.tools._errors import ToolError

if TYPE_CHECKING:
    from callwarden import Runtime, Tool

RunHandler: TypeAlias = Callable[[], Any]
"""Runs the real handler on the arguments of the present attempt. For an async handler, it gives an awaitable."""


@dataclass(frozen=True)
class Fault:
    """What goes wrong in a tool's attempts. Make one with a class method, and give it to `inject`.

    With `times`, only the first so many attempts meet the fault, counted over all the tool's calls. By default all do.
    """

    _behaviour: Callable[[RunHandler], Any]
    """Runs in the place of the handler, and decides whether the real one runs at all."""
    _times: int | None

    def __post_init__(self) -> None:
        if self._times is not None:
            check_count("Fault: times", self._times)

    @classmethod
    def fail(cls, error: Exception | None = None, *, times: int | None = None) -> Fault:
        """Raise `error` in place of the handler; by default a `ToolError`, which says that nothing was done."""
        error_type = error if isinstance(error, type) else type(error)
        if error is not None and not issubclass(error_type, BaseException):
            raise TypeError(f'Fault.fail takes an exception, such as ToolError("DECLINED", "No."), not {error!r}.')

        def fail(run_handler: RunHandler) -> NoReturn:
            raise ToolError("SERVICE_FAILED", "The service refused the request.") if error is None else error

        return cls(fail, times)

    @classmethod
    def hang(cls, *, times: int | None = None) -> Fault:
        """Never answer, until the tool's timeout. The handler does not run."""
        return cls(lambda run_handler: asyncio.Event().wait(), times)

    @classmethod
    def lose_reply(cls, *, times: int | None = None) -> Fault:
        """Run the handler, then raise `ConnectionError` in place of its result."""
        return cls(_lose_reply, times)

    @classmethod
    def returns(cls, value: Any, *, times: int | None = None) -> Fault:
        """Give `value`, hostile text for instance, in place of running the handler."""
        return cls(lambda run_handler: value, times)


def inject(runtime: Runtime, faults: Mapping[str, Fault] | Mapping[Tool[..., Any], Fault]) -> Runtime:
    """A runtime with the same settings and ledger, whose named tools have these faults.

    Raises:
        ValueError: The runtime has no such tool.
        TypeError: A value is not a `Fault`.
    """
    view = RuntimeView(runtime)
    tools = {tool.name: tool for tool in runtime.tools}
    for tool_or_name, fault in faults.items():
        [name] = view.registry.names([tool_or_name])
        if not isinstance(fault, Fault):
            raise TypeError(f"The fault for {name} is {fault!r}; give one such as Fault.hang() or Fault.fail(error).")
        tools[name] = with_fault(tools[name], fault)
    return view.copy_with(tools=list(tools.values()))


def with_fault(tool: Tool[..., Any], fault: Fault) -> Tool[..., Any]:
    """A copy of the tool that has this fault. Each copy counts its own attempts, so a fault can be used again."""
    behaviour, times = fault._behaviour, fault._times  # noqa: SLF001 (the class is this module's own)
    view = ToolView(tool)
    attempts = itertools.count()

    def handler(ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        if times is not None and next(attempts) >= times:
            return view.call_handler(ctx, args)
        return behaviour(lambda: view.call_handler(ctx, args))

    return with_wrapped_handler(tool, handler)


def _lose_reply(run_handler: RunHandler) -> Awaitable[NoReturn]:
    lost = ConnectionError("The reply was lost.")
    pending = run_handler()
    if not inspect.isawaitable(pending):  # A sync handler has finished by now.
        raise lost

    async def finish_then_lose() -> NoReturn:
        await pending
        raise lost

    return finish_then_lose()
