"""A tool's effect, `Read` or `Write`, which decides what may be done when a call fails.

A read can always be tried again. A write that timed out may have happened, so it is only sent again when its
declaration says how to make that safe.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from callwarden.tools._context import Context
from callwarden.tools._errors import DefinitionError

Callback: TypeAlias = Callable[[Context[Any], Mapping[str, Any]], Any]
"""A function of `(ctx, args)`, sync or async, where `args` holds the validated arguments."""

_MAX_DOUBLINGS = 64  # Far past any `max_wait`. Without a cap, the power would overflow a float in the end.


def check_seconds(name: str, value: object, *, zero: bool = False) -> None:
    """Raise `DefinitionError` unless the option `name` is a finite number above 0. `zero` allows 0 too."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        is_high_enough = value >= 0 if zero else value > 0
        if is_high_enough and value < math.inf:
            return
    lowest = "from 0" if zero else "above 0"
    raise DefinitionError(f"{name} is {value!r}; give a number of seconds {lowest}.")


def check_count(name: str, value: object) -> None:
    """Raise `DefinitionError` unless the option `name` is a whole number from 1."""
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise DefinitionError(f"{name} is {value!r}; give a whole number from 1.")


@dataclass(frozen=True, kw_only=True)
class Retry:
    """How a failed call is tried again: exponential backoff with jitter. Raises `DefinitionError` for a bad value.

    Attributes:
        attempts: The most tries, counting the first. 1 means no retry.
        wait: Seconds before the second try. The wait doubles after each failure.
        max_wait: The longest wait, in seconds.
        on: More exception types to treat as temporary failures. For a write, such an exception does not show that
            nothing happened, so the write is sent again only when `reconcile` or `idempotent_for` makes that safe.
    """

    attempts: int = 3
    wait: float = 0.5
    max_wait: float = 30.0
    on: type[Exception] | Sequence[type[Exception]] = ()

    def __post_init__(self) -> None:
        check_count("Retry: attempts", self.attempts)
        check_seconds("Retry: wait", self.wait, zero=True)
        check_seconds("Retry: max_wait", self.max_wait, zero=True)
        classes = tuple(self.on) if isinstance(self.on, list | tuple | set | frozenset) else (self.on,)
        if not all(isinstance(cls, type) and issubclass(cls, Exception) for cls in classes):
            raise DefinitionError(f"Retry: on is {self.on!r}; give exception types, such as on=[OSError].")
        object.__setattr__(self, "on", classes)

    def _covers(self, error: BaseException) -> bool:
        """Whether the error is one of the types listed in `on`."""
        assert isinstance(self.on, tuple)
        return isinstance(error, self.on)

    def _delay(self, failures: int, jitter: float) -> float:
        """Seconds to wait after that many failures; `jitter`, in [0, 1), takes off up to a quarter."""
        doublings = min(failures - 1, _MAX_DOUBLINGS)
        delay = min(self.wait * 2.0**doublings, self.max_wait)
        return delay * (1 - jitter / 4)


@dataclass(frozen=True, kw_only=True)
class Read:
    """The effect of a tool that changes nothing.

    Attributes:
        retry: How timeouts, connection errors and retryable `ToolError`s are retried. By default, 3 attempts.
    """

    retry: Retry = Retry()

    def __post_init__(self) -> None:
        _check_retry("Read", self.retry)


@dataclass(frozen=True, kw_only=True)
class Write:
    """The effect of a tool that changes something, with what makes it safe to repeat. Raises `DefinitionError`.

    Attributes:
        key: What identifies one operation across runs: parameter names, or a callback that returns a string. With
            `key=["order_id"]`, a second call for the same order does not run again.
        dedupe: Whether a repeated, equal call is answered with the first one's result. Set it to False for a setter,
            where it should run again.
        reconcile: A callback that asks the service about `ctx.operation_id` when the outcome is unknown. It returns the
            result if the write happened, and None if the service has no trace of it.
        settle: Seconds after which the service can no longer apply a request. Until then, None from `reconcile` does
            not prove that the write failed.
        idempotent_for: Seconds for which the service honours `ctx.operation_id` as an idempotency key.
        retry: Bounds the attempts that one call makes. By default, 3.
    """

    key: Sequence[str] | Callback | None = None
    dedupe: bool = True
    reconcile: Callback | None = None
    settle: float | None = None
    idempotent_for: float | None = None
    retry: Retry = Retry()

    def __post_init__(self) -> None:
        _check_retry("Write", self.retry)
        if not isinstance(self.dedupe, bool):
            raise DefinitionError(f"Write: dedupe is {self.dedupe!r}; give True or False.")
        if self.key is not None and not callable(self.key):
            if not _is_list_of_names(self.key):
                raise DefinitionError(f'Write: key is {self.key!r}; list parameter names, as in key=["order_id"].')
            object.__setattr__(self, "key", tuple(self.key))
        if self.key is not None and not self.dedupe:
            raise DefinitionError("Write: key makes equal calls one operation and dedupe=False forbids it; drop one.")
        if self.reconcile is not None and not callable(self.reconcile):
            raise DefinitionError("Write: reconcile must be a function of (ctx, args).")
        if self.settle is not None:
            check_seconds("Write: settle", self.settle, zero=True)
            if self.reconcile is None:
                raise DefinitionError("Write: settle says when to believe reconcile; add reconcile or drop settle.")
        if self.idempotent_for is not None:
            check_seconds("Write: idempotent_for", self.idempotent_for)


def _is_list_of_names(value: object) -> bool:
    if not isinstance(value, list | tuple) or not value:
        return False
    return all(isinstance(name, str) for name in value)


def _check_retry(owner: str, retry: object) -> None:
    if not isinstance(retry, Retry):
        raise DefinitionError(f"{owner}: retry is {retry!r}; give a Retry, such as Retry(attempts=1) for none.")
