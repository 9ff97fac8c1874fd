"""The outcome of work that may end on another thread."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

logger = logging.getLogger("callwarden")


class Future(Generic[T]):
    """The part of `concurrent.futures.Future` that we use. It cannot be cancelled, so reading it takes no lock.

    A write looks at its futures some thirty times, and the standard class takes a lock for each look.
    """

    __slots__ = ("_callbacks", "_error", "_is_done", "_lock", "_value")

    def __init__(self) -> None:
        self._is_done = False
        self._value: T
        self._error: BaseException | None = None
        self._callbacks: list[Callable[[Future[T]], object]] = []
        self._lock = threading.Lock()

    def done(self) -> bool:
        return self._is_done

    def exception(self) -> BaseException | None:
        """The error of the work, if it raised one. This blocks until the work has ended."""
        if not self._is_done:
            ended = threading.Event()
            self.add_done_callback(lambda _: ended.set())
            ended.wait()
        return self._error

    def result(self) -> T:
        """Give the value of the work, or raise its error. This blocks until the work has ended."""
        error = self.exception()
        if error is not None:
            raise error
        return self._value

    def add_done_callback(self, callback: Callable[[Future[T]], object]) -> None:
        """It is called on the thread that ends the work or, if that has ended already, at once."""
        with self._lock:
            if not self._is_done:
                self._callbacks.append(callback)
                return
        callback(self)

    def set_result(self, value: T) -> None:
        self._value = value
        self._end()

    def set_exception(self, error: BaseException) -> None:
        self._error = error
        self._end()

    def _end(self) -> None:
        with self._lock:
            self._is_done = True
        for callback in self._callbacks:
            try:
                callback(self)
            except Exception:  # The other callbacks must still run, or whoever waits would never wake.
                logger.exception("A callback of a future failed.")
        self._callbacks.clear()
