"""Group commit for SQLite: transactions that are waiting for the one connection share a commit.

A commit costs a sync of the disk. So when a transaction's turn comes, it runs the others that are queued as well, and
commits them all at once. Each of those finds its outcome ready when its own turn comes. None is answered before the
commit, so each is as durable as it would be alone.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

T = TypeVar("T")
RunTransaction: TypeAlias = "Callable[[Callable[[Transaction], Any], bool], Any]"
"""Runs work in a transaction, which may write if the second argument is true."""

MOST_IN_GROUP = 64  # No more transactions share a commit, so that other processes wait some milliseconds at most.


class QueuedWrite(Generic[T]):
    """One transaction. It is finished before its turn if it has shared the commit of an earlier one."""

    def __init__(self, work: Callable[[Transaction], T]) -> None:
        self.work = work
        self.is_finished = False
        self.value: T
        self.error: Exception | None = None


class GroupCommit:
    """Any thread may call `add`. Only one at a time may call the other methods, unless it is not `enabled`."""

    def __init__(self, *, enabled: bool) -> None:
        self._enabled = enabled
        self._queued: dict[QueuedWrite[Any], None] = {}  # A set that keeps its order.

    def add(self, work: Callable[[Transaction], T]) -> QueuedWrite[T]:
        write = QueuedWrite(work)
        if self._enabled:
            self._queued[write] = None
        return write

    def remove(self, write: QueuedWrite[Any]) -> None:
        self._queued.pop(write, None)

    def commit(self, write: QueuedWrite[T], run: RunTransaction) -> T:
        """Give the value of this write's work once it is committed, or raise its error."""
        if write in self._queued:
            self.remove(write)
            others = list(self._queued.copy())[: MOST_IN_GROUP - 1]  # A copy, because other threads go on adding.
            if others:
                self._commit_together([write, *others], run)
        if not write.is_finished:
            write.value = run(write.work, True)
        elif write.error is not None:
            raise write.error
        return write.value

    def _commit_together(self, writes: list[QueuedWrite[Any]], run: RunTransaction) -> None:
        """If the work of one raises, all is rolled back and each will run alone. If the commit fails, all fail."""
        is_inside_work = False

        def all_work(tx: Transaction) -> list[Any]:
            nonlocal is_inside_work
            is_inside_work = True
            values = [write.work(tx) for write in writes]
            is_inside_work = False
            return values

        for write in writes:
            self.remove(write)
        try:
            values = run(all_work, True)
        except Exception as error:
            if not is_inside_work:
                for write in writes:
                    write.error = error
                    write.is_finished = True
            return
        for write, value in zip(writes, values, strict=True):
            write.value = value
            write.is_finished = True
