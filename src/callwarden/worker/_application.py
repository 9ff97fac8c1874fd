"""Asks the application what a request would have brought with it: the caller's present rights, and `deps`."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from callwarden.runtime._job import call_back
from callwarden.tools._context import NOBODY, Caller, Context

CALLBACK_TIMEOUT = 30.0  # seconds for `refresh`, and for a function that makes `deps`

_NO_CONTEXT: Context[None] = Context(caller=NOBODY, deps=None, tool="", call_id="")


async def call(function: Callable[[Any], Any], argument: object, timeout: float) -> Any:
    """Call a sync or async function as a tool's callback is called. Raises what it raises, or `TimeoutError`."""

    def on_a_thread(*_: object) -> Any:
        return function(argument)

    async def on_the_loop(*_: object) -> Any:
        return await function(argument)

    callback = on_the_loop if inspect.iscoroutinefunction(function) else on_a_thread
    ending = await call_back(callback, _NO_CONTEXT, {}, timeout)
    if isinstance(ending.error, Exception):
        raise ending.error
    if ending.error is not None:  # Such as `SystemExit`, which must not end the worker.
        raise RuntimeError("The callback was interrupted.") from ending.error
    return ending.value


@dataclass(frozen=True, kw_only=True)
class Callbacks:
    deps: Any
    refresh: Callable[[Caller], Any] | None

    async def current_caller(self, stored: Caller) -> Caller | None:
        """The caller to act as, or None if the application refuses them."""
        if self.refresh is None or not stored:
            return stored
        caller = await call(self.refresh, stored, CALLBACK_TIMEOUT)
        if caller is None:
            return None
        if not isinstance(caller, Caller) or (caller.tenant, caller.user) != (stored.tenant, stored.user):
            raise TypeError("refresh must return None, or a Caller with the tenant and user that it was given.")
        return caller

    @contextlib.asynccontextmanager
    async def deps_for(self, caller: Caller) -> AsyncIterator[Any]:
        if not (inspect.isroutine(self.deps) or isinstance(self.deps, partial)):
            yield self.deps
            return
        function = inspect.unwrap(self.deps)
        if inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function):
            async with _entered(self.deps(caller)) as deps:
                yield deps
        else:
            yield await call(self.deps, caller, CALLBACK_TIMEOUT)


@contextlib.asynccontextmanager
async def _entered(made: Any) -> AsyncIterator[Any]:
    """`made` comes from a function that yields once. It is a context manager if `contextlib` decorates that."""
    manager = made
    if inspect.isasyncgen(made):
        manager = contextlib.asynccontextmanager(lambda: made)()
    elif inspect.isgenerator(made):
        manager = contextlib.contextmanager(lambda: made)()
    if isinstance(manager, contextlib.AbstractAsyncContextManager):
        async with manager as deps:
            yield deps
    else:
        with manager as deps:
            yield deps
