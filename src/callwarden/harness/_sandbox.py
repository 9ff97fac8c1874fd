"""A target's tools, taken away from its ledger, its hook and, unless asked, its services."""

from __future__ import annotations

import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from callwarden.harness._input import Unusable
from callwarden.tools._context import Context
from callwarden.tools._effects import Write
from callwarden.tools._errors import ToolError
from callwarden.tools._tool import Tool

if TYPE_CHECKING:
    from callwarden import Runtime


@asynccontextmanager
async def isolated(runtime: Runtime, tools: Iterable[Tool], **changes: Any) -> AsyncIterator[Runtime]:
    """A runtime with these tools, an empty ledger in memory, and no `on_event`."""
    apart = runtime._replace(tools=list(tools), ledger=":memory:", on_event=None, **changes)
    try:
        yield apart
    finally:
        await apart.aclose()


async def awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def fresh(deps: Any) -> Any:
    """A function or a class makes new dependencies each time; any other object is shared."""
    if not (inspect.isroutine(deps) or inspect.isclass(deps)):
        return deps
    try:
        made = deps()
        return await made if inspect.iscoroutine(made) else made
    except Exception as error:
        raise Unusable(f"making the dependencies failed: {described(error)}") from error


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error)[:200]}".removesuffix(": ")


def faked(tool: Tool, answer: Callable[[Mapping[str, Any]], Any]) -> Tool:
    """The tool on a service in memory, which honours idempotency keys and which `reconcile` asks."""
    done: dict[str | None, Any] = {}

    async def handler(ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        done[ctx.operation_id] = answer(args)
        return done[ctx.operation_id]

    async def reconcile(ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        return (done[ctx.operation_id] or True) if ctx.operation_id in done else None

    effect = tool.effect
    if isinstance(effect, Write) and effect.reconcile:
        # A call waits for `settle` only when that fits in its timeout. The decision is kept, and the wait is not.
        settle = 0 if effect.settle is not None and effect.settle < tool.timeout else effect.settle
        effect = replace(effect, reconcile=reconcile, settle=settle)
    return tool._replace(handler=handler, effect=replace(effect, retry=replace(effect.retry, wait=0)))


class Watch:
    """Sees what the runtime keeps from a model: how often and how long a handler ran, what it gave or raised."""

    def __init__(self) -> None:
        self.runs = 0
        self.longest = 0.0
        self.values: list[Any] = []
        self.crashes: list[str] = []

    def over(self, tool: Tool) -> Tool:
        def handler(ctx: Context[Any], args: Mapping[str, Any]) -> Any:
            self.runs += 1
            began = time.monotonic()
            try:
                value = tool._invoke(ctx, args)
            except Exception as error:
                self._raised(error)
                raise
            return self._later(value, began) if inspect.isawaitable(value) else self._gave(value, began)

        async def async_handler(ctx: Context[Any], args: Mapping[str, Any]) -> Any:
            return await awaited(handler(ctx, args))

        # A sync handler stays sync, so that it still runs in a thread.
        return tool._replace(handler=async_handler if tool._is_async else handler)

    async def _later(self, pending: Awaitable[Any], began: float) -> Any:
        try:
            return self._gave(await pending, began)
        except Exception as error:
            self._raised(error)
            raise

    def _gave(self, value: Any, began: float) -> Any:
        self.longest = max(self.longest, time.monotonic() - began)
        self.values.append(value)
        return value

    def _raised(self, error: Exception) -> None:
        if not isinstance(error, ToolError):
            self.crashes.append(described(error))
