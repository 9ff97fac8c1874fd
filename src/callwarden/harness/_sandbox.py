"""Runs an application's tools without touching its ledger, its event hook or, if they are faked, its services."""

from __future__ import annotations

import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from callwarden._internals import RuntimeView, ToolView
from callwarden.harness._errors import UnusableInput, describe_error
from callwarden.tools._context import Context
from callwarden.tools._effects import Callback, Write
from callwarden.tools._errors import ToolError
from callwarden.tools._tool import Tool

if TYPE_CHECKING:
    from callwarden import Runtime


@asynccontextmanager
async def isolated_runtime(original: Runtime, tools: Iterable[Tool], **changes: Any) -> AsyncIterator[Runtime]:
    """A copy of the runtime with these tools, an empty ledger in memory, no `on_event`, and any other `changes`."""
    runtime = RuntimeView(original).copy_with(tools=list(tools), ledger=":memory:", on_event=None, **changes)
    try:
        yield runtime
    finally:
        await runtime.aclose()


async def maybe_await(value: Any) -> Any:
    """The result of a function that may be sync or async."""
    return await value if inspect.isawaitable(value) else value


def is_deps_factory(deps: Any) -> bool:
    """A function or a class makes the dependencies. Any other object, even a callable one, is the dependencies."""
    return inspect.isroutine(deps) or inspect.isclass(deps)


async def make_deps(deps: Any) -> Any:
    """The value of `ctx.deps` for one test: new if `deps` is a factory, and otherwise shared with the other tests."""
    if not is_deps_factory(deps):
        return deps
    try:
        made = deps()
        return await made if inspect.iscoroutine(made) else made
    except Exception as error:
        raise UnusableInput(f"making the dependencies failed: {describe_error(error)}") from error


def with_wrapped_handler(tool: Tool, wrapper: Callback) -> Tool:
    """A copy of the tool whose handler is `wrapper(ctx, args)`, a plain function that may return an awaitable.

    The copy is async exactly when the original is, so that a sync handler inside the wrapper still runs in a thread.
    """

    async def async_wrapper(ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        return await maybe_await(wrapper(ctx, args))

    view = ToolView(tool)
    return view.copy_with(handler=async_wrapper if view.is_async else wrapper)


def without_backoff(tool: Tool) -> Tool:
    """A copy of the tool that retries as often as declared, but does not wait between attempts."""
    retry = replace(tool.effect.retry, wait=0)
    return ToolView(tool).copy_with(effect=replace(tool.effect, retry=retry))


def with_fake_service(tool: Tool, answer: Callable[[Mapping[str, Any]], Any]) -> Tool:
    """A copy of the tool that calls no real service, and returns `answer(args)`.

    The fake remembers each operation that it has done. If the tool declares `reconcile`, that asks the fake too.
    """
    results: dict[str | None, Any] = {}

    async def handler(ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        results[ctx.operation_id] = answer(args)
        return results[ctx.operation_id]

    async def reconcile(ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        if ctx.operation_id not in results:
            return None
        return results[ctx.operation_id] or True  # An empty result would not settle the operation.

    effect = tool.effect
    if isinstance(effect, Write) and effect.reconcile:
        # A real call waits for `settle` only when that fits in its timeout. Zero leads to the same end with no wait.
        would_wait = effect.settle is not None and effect.settle < tool.timeout
        effect = replace(effect, reconcile=reconcile, settle=0 if would_wait else effect.settle)
    return without_backoff(ToolView(tool).copy_with(handler=handler, effect=effect))


class Spy:
    """Records what a handler does, including what the runtime hides from the model, such as its exceptions.

    Attributes:
        runs: How many times the handler was started.
        returned: The values that it returned, in order.
        crashes: Each exception that it raised, as text. A `ToolError` is a deliberate refusal, and is not listed.
        longest_seconds: The longest that it took to return.
    """

    def __init__(self) -> None:
        self.runs = 0
        self.returned: list[Any] = []
        self.crashes: list[str] = []
        self.longest_seconds = 0.0

    def wrap(self, tool: Tool) -> Tool:
        """A copy of the tool that behaves the same, and whose handler this spy records."""
        view = ToolView(tool)

        def handler(ctx: Context[Any], args: Mapping[str, Any]) -> Any:
            self.runs += 1
            started = time.monotonic()
            try:
                value = view.call_handler(ctx, args)
            except Exception as error:
                self._record_error(error)
                raise
            if inspect.isawaitable(value):
                return self._await_and_record(value, started)
            self._record_value(value, started)
            return value

        return with_wrapped_handler(tool, handler)

    async def _await_and_record(self, pending: Awaitable[Any], started: float) -> Any:
        try:
            value = await pending
        except Exception as error:
            self._record_error(error)
            raise
        self._record_value(value, started)
        return value

    def _record_value(self, value: Any, started: float) -> None:
        self.longest_seconds = max(self.longest_seconds, time.monotonic() - started)
        self.returned.append(value)

    def _record_error(self, error: Exception) -> None:
        if not isinstance(error, ToolError):
            self.crashes.append(describe_error(error))
