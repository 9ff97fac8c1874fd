"""Transactions that wait for a thread at the same time run as one group, and share its round trips and its commit.

A group is open from its first transaction until a thread takes it. That happens at once or, if the group before it is
still under way, within 20 ms. So groups only grow under load. No transaction is answered before the commit, so each is
as durable as it would be alone. If one of them fails, the group is rolled back and each runs alone.

SQLite has one writer at a time, so any writes can form a group, and they run one after another.

On PostgreSQL a group must behave as its members would on connections of their own, so only those that give a `Grouping`
of one kind form one. It takes their locks and runs their first queries in a single round trip. A member therefore reads
before the others have written, which is right only for members that have no lock in common. A group that has to wait
for a lock soon gives up, so that one member cannot hold up the others.
"""

from __future__ import annotations

import copy
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar

from callwarden.ledger._errors import UnavailableError
from callwarden.ledger._future import Future

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

T = TypeVar("T")
RunTransaction: TypeAlias = "Callable[[Callable[[Transaction], Any], bool], Any]"
"""Runs work in a transaction, which may write if the second argument is true."""

MOST_ON_SQLITE = 64  # No more transactions share a commit, so that other processes wait some milliseconds at most.
MOST_ON_POSTGRES = 16  # With several groups under way, this process and the server work at the same time.
LONGEST_OPEN = 0.02  # Seconds that a group waits for the one before it, so that a slow one holds up no other.
GROUP_LOCK_WAIT = 0.1  # Seconds. It is longer than a healthy transaction holds a lock.


class Grouping(NamedTuple):
    """Lets a transaction join a group on PostgreSQL."""

    kind: str
    prefetch: Callable[[Transaction], None] | None = None
    """Queues the first query of the work, to run before the work of any member."""
    locks: Collection[str] = ()
    """The names that the work locks before that query. No two members of a group have one of these in common."""
    shared_locks: Collection[str] = ()
    """The names on which it takes a shared lock before those."""


class QueuedTransaction(Generic[T]):
    """`on_commit` or `on_error` is called before anyone who waits for `future` learns of the end."""

    def __init__(
        self,
        work: Callable[[Transaction], T],
        *,
        write: bool = True,
        grouping: Grouping | None,
        on_commit: Callable[[T], None] | None = None,
        on_error: Callable[[BaseException], None] | None = None,
    ) -> None:
        self.work = work
        self.write = write
        self.grouping = grouping
        self.queued_at = time.monotonic()
        self.future: Future[T] = Future()
        self._on_commit = on_commit
        self._on_error = on_error

    def run_alone(self, run: RunTransaction) -> None:
        try:
            value = run(self.work, self.write)
        except BaseException as error:
            self.fail(error)
        else:
            self.succeed(value)

    def succeed(self, value: T) -> None:
        try:
            if self._on_commit is not None:
                self._on_commit(value)
        except BaseException as error:
            self.future.set_exception(error)
        else:
            self.future.set_result(value)

    def fail(self, error: BaseException) -> None:
        try:
            if self._on_error is not None:
                self._on_error(error)
        except BaseException as second_error:
            error = second_error
        self.future.set_exception(error)


class _SecondTry(Exception):
    """The database was about to try a group's transaction again, as after a lost race."""


class Group:
    """A group on SQLite, or a transaction that runs alone."""

    def __init__(self, kind: str | None) -> None:
        self.kind = kind
        self.members: list[QueuedTransaction[Any]] = []
        self._has_begun = False
        self._is_committing = False

    def add(self, transaction: QueuedTransaction[Any]) -> bool:
        """False if it may not join."""
        if len(self.members) >= MOST_ON_SQLITE:
            return False
        self.members.append(transaction)
        return True

    def run_together(self, run: RunTransaction) -> bool:
        """Run all members in one transaction, and answer them. False if nothing was stored, and each must run alone."""
        try:
            values = run(self._all_work, self.members[0].write)
        except BaseException as error:
            if self._may_be_fault_of_one(error):
                return False
            self.fail(error)
            return True
        for member, value in zip(self.members, values, strict=True):
            member.succeed(value)
        return True

    def fail(self, error: BaseException) -> None:
        for member in self.members:
            # An agent attaches its run to the error, and no caller may find another's run there.
            member.fail(copy.copy(error))

    def _all_work(self, tx: Transaction) -> list[Any]:
        self._is_committing = False
        if self._has_begun:
            raise _SecondTry  # A member that kept losing races would make all the others try again each time.
        self._has_begun = True
        self._prepare(tx)
        values = [member.work(tx) for member in self.members]
        self._is_committing = True
        return values

    def _prepare(self, tx: Transaction) -> None:
        """SQLite has no locks to wait for, and no round trips to save."""

    def _may_be_fault_of_one(self, error: BaseException) -> bool:
        """A database that cannot be reached fails all alike, and a commit that fails may still have been stored."""
        return self._has_begun and not self._is_committing


class _PostgresGroup(Group):
    def __init__(self, kind: str | None) -> None:
        super().__init__(kind)
        self._locks: set[str] = set()

    def add(self, transaction: QueuedTransaction[Any]) -> bool:
        locks = transaction.grouping.locks if transaction.grouping else ()
        if len(self.members) >= MOST_ON_POSTGRES or not self._locks.isdisjoint(locks):
            return False
        self._locks.update(locks)
        self.members.append(transaction)
        return True

    def _prepare(self, tx: Transaction) -> None:
        tx.set_lock_timeout(GROUP_LOCK_WAIT)
        groupings = [member.grouping for member in self.members if member.grouping is not None]
        # All are locked at once, since member by member they would not be in the order that every worker keeps.
        tx.lock(self._locks, shared=[name for grouping in groupings for name in grouping.shared_locks])
        for grouping in groupings:
            if grouping.prefetch is not None:
                grouping.prefetch(tx)

    def _may_be_fault_of_one(self, error: BaseException) -> bool:
        """The members' statements travel with the commit. If the server refuses one, it has stored nothing."""
        may_be_stored = self._is_committing and isinstance(error, UnavailableError)
        return self._has_begun and not may_be_stored


class OpenGroups:
    """The groups that transactions can still join. Any thread may use it."""

    def __init__(self, *, is_sqlite: bool) -> None:
        self._is_sqlite = is_sqlite
        self._newest: dict[str | None, Group] = {}
        self._under_way: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        """For each kind, a lock that a group holds while it runs."""
        self._lock = threading.Lock()

    def add(self, transaction: QueuedTransaction[Any]) -> tuple[Group, bool]:
        """Gives its group, and whether that is new. The caller must find a new group a thread, or close it."""
        kind = self._kind_of(transaction)
        with self._lock:
            group = self._newest.get(kind)
            if group is not None and group.add(transaction):
                return group, False
            group = Group(kind) if self._is_sqlite else _PostgresGroup(kind)
            group.add(transaction)
            if kind is not None:
                self._newest[kind] = group
            return group, True

    def _kind_of(self, transaction: QueuedTransaction[Any]) -> str | None:
        """None for a transaction that runs alone."""
        if self._is_sqlite:
            return "writes" if transaction.write else None
        return transaction.grouping.kind if transaction.grouping else None

    def run(self, group: Group, run_members: Callable[[Group], None]) -> None:
        """Let the group gather members until the one before it has ended. Then close it, and run them."""
        under_way = None if group.kind is None else self._under_way[group.kind]
        has_lock = under_way is not None and under_way.acquire(timeout=LONGEST_OPEN)
        self.close(group)
        try:
            run_members(group)
        finally:
            if under_way is not None and has_lock:
                under_way.release()

    def close(self, group: Group) -> None:
        """Let no more transactions join it."""
        with self._lock:
            if self._newest.get(group.kind) is group:
                del self._newest[group.kind]
