"""Asks the application what a request would have brought with it: the caller's present rights, and `deps`."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from callwarden.runtime._job import call_back
from callwarden.tools._context import NOBODY, Caller, Context

CALLBACK_TIMEOUT = 30.0  # Seconds allowed for `refresh`, and for a function that makes `deps`.

_NO_CONTEXT: Context[None] = Context(caller=NOBODY, deps=None, tool="", call_id="")


async def call_application(function: Callable[[Any], Any], argument: object, timeout: float) -> Any:
    """Call a sync or async function as a tool's callback is called. Raises what it raises, or `TimeoutError`."""

    def on_a_thread(*_: object) -> Any:
        return function(argument)

    async def on_the_loop(*_: object) -> Any:
        return await function(argument)

    callback = on_the_loop if inspect.iscoroutinefunction(function) else on_a_thread
    job_result = await call_back(callback, _NO_CONTEXT, {}, timeout)
    if isinstance(job_result.error, Exception):
        raise job_result.error
    if job_result.error is not None:  # It may be `SystemExit`, for example, which must not end the worker.
        raise RuntimeError("The callback was interrupted.") from job_result.error
    return job_result.value


@dataclass(frozen=True, kw_only=True)
class Callbacks:
    """The `deps` and `refresh` options of a `Worker`."""

    deps: Any
    refresh: Callable[[Caller], Any] | None

    async def current_caller(self, stored: Caller) -> Caller | None:
        """The caller to act as, or None if the application refuses them."""
        if self.refresh is None or not stored:
            return stored
        caller = await call_application(self.refresh, stored, CALLBACK_TIMEOUT)
        if caller is None:
            return None
        if not isinstance(caller, Caller) or (caller.tenant, caller.user) != (stored.tenant, stored.user):
            raise TypeError("refresh must return None, or a Caller with the tenant and user that it was given.")
        return caller

    @contextlib.asynccontextmanager
    async def deps_for(self, caller: Caller) -> AsyncIterator[Any]:
        """The option may be the dependencies themselves, a function that returns them, or one that yields them."""
        if not _is_function(self.deps):
            yield self.deps
            return
        make = self.deps if can_be_called_with(self.deps, arguments=1) else lambda _: self.deps()
        if yields_its_value(self.deps):
            async with _entered(make(caller)) as deps:
                yield deps
        else:
            yield await call_application(make, caller, CALLBACK_TIMEOUT)


def check_deps(deps: Any, error: type[Exception]) -> None:
    """A function that cannot be called would fail at every try, long after the application has started."""
    if _is_function(deps) and not (can_be_called_with(deps, arguments=1) or can_be_called_with(deps, arguments=0)):
        raise error("deps is a function that needs other arguments; it can take the Caller, or nothing.")


def can_be_called_with(function: Any, *, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * arguments)
    except TypeError:
        return False
    except ValueError:  # Some built-ins have no signature to check.
        pass
    return True


def yields_its_value(function: Callable[..., Any]) -> bool:
    undecorated = inspect.unwrap(function)
    return inspect.isasyncgenfunction(undecorated) or inspect.isgeneratorfunction(undecorated)


def _is_function(deps: Any) -> bool:
    """Any other object is the dependencies themselves, even if it can be called."""
    return inspect.isroutine(deps) or isinstance(deps, partial)


@contextlib.asynccontextmanager
async def _entered(made: Any) -> AsyncIterator[Any]:
    """Enter what a yielding `deps` function gave: a generator or, if `contextlib` decorates it, a context manager."""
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
