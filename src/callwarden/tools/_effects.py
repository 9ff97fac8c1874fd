"""What a tool does to the world, and how it may be tried again."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from callwarden.tools._context import Context
from callwarden.tools._errors import DefinitionError

Callback: TypeAlias = Callable[[Context[Any], Mapping[str, Any]], Any]


def check_seconds(name: str, value: object, *, zero: bool = False) -> None:
    """Refuse anything but a finite, positive duration (or zero, where that makes sense)."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and isinstance(value, int | float) and 0 <= value < math.inf and (zero or value)):
        raise DefinitionError(f"{name} is {value!r}; give a number of seconds {'from' if zero else 'above'} 0.")


def check_count(name: str, value: object) -> None:
    """Refuse anything but a whole number from 1."""
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise DefinitionError(f"{name} is {value!r}; give a whole number from 1.")


@dataclass(frozen=True, kw_only=True)
class Retry:
    """Exponential backoff with jitter, from `wait` up to `max_wait` seconds.

    `attempts` counts the first. `on` adds exception types that count as passing faults. For a write they never
    mean "did nothing": it is sent again only when `reconcile` or `idempotent_for` makes that safe.
    """

    attempts: int = 3
    wait: float = 0.5
    max_wait: float = 30.0
    on: type[Exception] | Sequence[type[Exception]] = ()

    def __post_init__(self) -> None:
        check_count("Retry: attempts", self.attempts)
        check_seconds("Retry: wait", self.wait, zero=True)
        check_seconds("Retry: max_wait", self.max_wait, zero=True)
        kinds = tuple(self.on) if isinstance(self.on, list | tuple | set | frozenset) else (self.on,)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
            raise DefinitionError(f"Retry: on is {self.on!r}; give exception types, such as on=[OSError].")
        object.__setattr__(self, "on", kinds)

    def _covers(self, error: BaseException) -> bool:
        assert isinstance(self.on, tuple)
        return isinstance(error, self.on)

    def _delay(self, failures: int, jitter: float) -> float:
        """Seconds to wait after that many failures; `jitter`, in [0, 1), takes off up to a quarter."""
        return min(self.wait * 2.0 ** min(failures - 1, 64), self.max_wait) * (1 - jitter / 4)


@dataclass(frozen=True, kw_only=True)
class Read:
    """A tool with no effect on the world. Timeouts, connection errors and retryable `ToolError`s are retried."""

    retry: Retry = Retry()

    def __post_init__(self) -> None:
        _check_retry("Read", self.retry)


@dataclass(frozen=True, kw_only=True)
class Write:
    """A tool that changes the world, and what makes it safe to repeat.

    Attributes:
        key: Parameter names, or a callback giving a string, that identify the operation across runs.
        dedupe: False for setters, where an equal call is a new operation.
        reconcile: Asks the service about `ctx.operation_id`: its result if it happened, None if it is not there.
        settle: Seconds after which the service can no longer apply a request, so that None can be believed.
        idempotent_for: Seconds for which the service honours `ctx.operation_id` as an idempotency key.
        retry: Bounds the attempts that one call makes.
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
            if not (isinstance(self.key, list | tuple) and self.key and all(isinstance(n, str) for n in self.key)):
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


def _check_retry(owner: str, retry: object) -> None:
    if not isinstance(retry, Retry):
        raise DefinitionError(f"{owner}: retry is {retry!r}; give a Retry, such as Retry(attempts=1) for none.")
