"""The ledger as the event loop sees it.

The drivers block, so transactions run on threads: one for SQLite, and one for each connection of PostgreSQL's pool.
Transactions that wait for a thread at the same time may run as one, which `_group.py` explains.

A further thread renews this worker's leases, three times in each lease. It has a connection of its own and does not
depend on the event loop, so neither a queue of transactions nor a blocked loop makes a live worker look dead. The same
thread tries again to store each outcome that could not be committed while the database was down.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from callwarden.ledger._errors import BusyError, LedgerError
from callwarden.ledger._future import Future
from callwarden.ledger._threads import DaemonThreadPool, wait_even_if_cancelled, wait_until_done
from callwarden.ledger.sql._address import Address
from callwarden.ledger.sql._group import Group, Grouping, OpenGroups, QueuedTransaction

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Database, Transaction

T = TypeVar("T")

POOL_SIZE = 8  # The default number of connections to PostgreSQL. One more is opened to renew the leases.
QUEUE_WAIT = 30.0  # Seconds that a transaction waits for a connection before it is refused.
RENEWAL_BATCH = 100  # The most leases that one transaction renews, so that no row stays locked for long.

# An outcome prefetches nothing. So each reads what those before it in its group have stored, and may share a lock.
_OUTCOMES = Grouping("outcomes")


class Lease(Protocol):
    """Something that this worker holds for a limited time. Leases of one class are renewed together."""

    @classmethod
    def renew_all(cls, tx: Transaction, leases: Sequence[Self], seconds: float) -> Sequence[Any]:
        """Extend them to `seconds` from now, in a fixed number of round trips. Gives one answer for each."""

    def note_renewal(self, answer: Any) -> object:
        """Called with this lease's answer from `renew_all`, once the renewal has been committed."""


class Ledger:
    """Runs transactions and renews leases. Nothing is imported, opened or started until the first transaction."""

    def __init__(self, address: Address, *, lease: float, create: bool = True, pool_size: int = POOL_SIZE) -> None:
        self.address = address
        self.lease = lease
        """The length of a lease, in seconds."""
        self._create = create
        self._database: Database | None = None
        self._threads = DaemonThreadPool("callwarden-ledger", pool_size if address.kind == "postgres" else 1)
        self._reset()
        _all_ledgers.add(self)

    def _reset(self) -> None:
        """Forget all work under way. The child of a fork does so too, as its parent renews its own leases."""
        self._threads.reset()
        self._groups = OpenGroups(is_sqlite=self.address.kind != "postgres")
        self._lock = threading.Lock()
        self._is_renewing = False
        self._leases: dict[Hashable, Lease] = {}
        self._undelivered: dict[Hashable, Callable[[], object] | None] = {}
        """For each outcome that could not be stored, the function that tries again, or None while that is running."""

    @property
    def identity(self) -> Hashable:
        """Equal for two objects of this process that open the same database."""
        return self if self.address.kind == "memory" else self.address

    # Transactions.

    async def read(self, work: Callable[[Transaction], T]) -> T:
        future = self.submit(work, write=False)
        await wait_until_done(future)
        return future.result()

    async def write(self, work: Callable[[Transaction], T]) -> T:
        """A cancellation is passed on only once the transaction is over, so that none commits unseen."""
        future = self.submit(work)
        await wait_even_if_cancelled(future)
        return future.result()

    def submit(
        self, work: Callable[[Transaction], T], *, write: bool = True, grouping: Grouping | None = None
    ) -> Future[T]:
        """Start a transaction, from any thread. `work` may be run several times."""
        return self._enqueue(QueuedTransaction(work, write=write, grouping=grouping))

    def _enqueue(self, transaction: QueuedTransaction[T]) -> Future[T]:
        group, is_new = self._groups.add(transaction)
        if is_new:
            try:
                self._start(partial(self._groups.run, group, self._run_members))
            except RuntimeError:
                self._groups.close(group)
                group.fail(BusyError(f"No thread could be started for the ledger {self.address.name}."))
        return transaction.future

    def _start(self, job: Callable[[], None]) -> None:
        """Run a job on one of the ledger's threads. The job must not raise."""
        self._threads.start(job)

    def _run_members(self, group: Group) -> None:
        group.members = [member for member in group.members if not self._refuse_if_late(member)]
        if len(group.members) == 1:
            group.members[0].run_alone(self._run)
        elif group.members and not group.run_together(self._run):
            # Each gets a thread of its own, so that the one which has to wait for a lock holds up no other.
            for member in group.members:
                self._start(partial(self._run_again_alone, member))

    def _run_again_alone(self, transaction: QueuedTransaction[Any]) -> None:
        if not self._refuse_if_late(transaction):
            transaction.run_alone(self._run)

    def _refuse_if_late(self, transaction: QueuedTransaction[Any]) -> bool:
        """Fail a transaction that has waited too long for a connection, and say whether it had."""
        is_late = time.monotonic() > transaction.queued_at + QUEUE_WAIT
        if is_late:
            message = f"No connection to the ledger {self.address.name} came free in {QUEUE_WAIT:g} s."
            transaction.fail(BusyError(message))
        return is_late

    def _run(self, work: Callable[[Transaction], T], write: bool) -> T:
        """Run a transaction on the calling thread."""
        if self._database is None:
            with _opening:
                from callwarden.ledger.sql._database import open_database

                if self._database is None:
                    self._database = open_database(self.address, create=self._create)
                    weakref.finalize(self, self._database.close)
        return self._database.run(work, write=write)

    async def close(self) -> None:
        """Close the connections. A later transaction opens new ones."""
        database = self._database
        if database is None:
            return
        closed: Future[None] = Future()

        def close() -> None:
            try:
                database.close()
            finally:
                closed.set_result(None)

        self._start(close)
        await wait_even_if_cancelled(closed)

    # Leases.

    def keep(self, key: Hashable, lease: Lease) -> None:
        """Renew a lease until `drop` or `deliver` is called with its key."""
        self._leases[key] = lease
        self._ensure_renewing()

    def drop(self, key: Hashable) -> None:
        self._leases.pop(key, None)
        self._undelivered.pop(key, None)

    def keeps(self, key: Hashable) -> bool:
        """Whether this lease is still being renewed, or its outcome has yet to be stored."""
        return key in self._leases or key in self._undelivered

    @property
    def busy(self) -> bool:
        """Whether any lease is still being renewed, or any outcome has yet to be stored."""
        return bool(self._leases or self._undelivered)

    def deliver(self, key: Hashable, work: Callable[[Transaction], T], then: Callable[[T], None]) -> Future[T]:
        """Commit the outcome of the work that a lease covered, drop the lease, and call `then` with the value.

        If the ledger cannot be written, the future gives that error, and the commit is tried again until it succeeds.
        """

        def on_commit(value: T) -> None:
            self.drop(key)
            then(value)

        def on_error(error: BaseException) -> None:
            if isinstance(error, LedgerError):
                self._undelivered[key] = partial(self.deliver, key, work, then)
                self._leases.pop(key, None)
                self._ensure_renewing()
            else:
                self.drop(key)

        transaction = QueuedTransaction(work, grouping=_OUTCOMES, on_commit=on_commit, on_error=on_error)
        return self._enqueue(transaction)

    def _ensure_renewing(self) -> None:
        with self._lock:
            if not self._is_renewing:
                self._start_renewal_thread()
                self._is_renewing = True

    def _start_renewal_thread(self) -> None:
        """Start the thread that renews the leases."""

        def renew_until_none_is_left() -> None:
            interval = self.lease / 3
            time.sleep(interval)
            while True:
                next_round = time.monotonic() + interval
                if not self._renew_and_retry():
                    return
                time.sleep(max(next_round - time.monotonic(), 0))

        threading.Thread(target=renew_until_none_is_left, name="callwarden-leases", daemon=True).start()

    def _renew_and_retry(self) -> bool:
        """Renew each lease, and try again to store each outcome that failed. Says whether another round is needed."""
        for batch in _batches_by_class(self._leases.copy()):
            # A missed renewal is safe. At worst the lease runs out, and the operation reads as unknown.
            with contextlib.suppress(Exception):
                self._renew(batch)
        for key, try_again in self._undelivered.copy().items():
            if try_again is not None:
                self._undelivered[key] = None
                try_again()  # It runs on the other threads, so that a long backlog delays no renewal.
        with self._lock:
            self._is_renewing = self.busy
            return self._is_renewing

    def _renew(self, leases: list[Lease]) -> None:
        def work(tx: Transaction) -> Sequence[Any]:
            # A silent connection must be given up while there is still time to renew on another.
            tx.set_answer_timeout(max(self.lease / 4, 1))
            return type(leases[0]).renew_all(tx, leases, self.lease)

        for lease, answer in zip(leases, self._run(work, True), strict=True):
            lease.note_renewal(answer)


def _batches_by_class(leases: dict[Hashable, Lease]) -> list[list[Lease]]:
    by_class: dict[type[Lease], list[Lease]] = defaultdict(list)
    for lease in leases.values():
        by_class[type(lease)].append(lease)
    return [
        alike[start : start + RENEWAL_BATCH]
        for alike in by_class.values()
        for start in range(0, len(alike), RENEWAL_BATCH)
    ]


# Forks. A child must not use the connections, threads or leases that it inherits.

_all_ledgers: weakref.WeakSet[Ledger] = weakref.WeakSet()
_opening = threading.Lock()
# The ledgers are listed to keep them alive. Collecting one closes its database, which would wait for a lock we hold.
_open_during_fork: list[tuple[Ledger, Database]] = []


def _before_fork() -> None:
    _opening.acquire()
    _open_during_fork[:] = [(ledger, ledger._database) for ledger in _all_ledgers if ledger._database is not None]
    for _, database in _open_during_fork:
        database.before_fork()


def _after_fork(*, child: bool) -> None:
    for _, database in _open_during_fork:
        database.after_fork(child=child)
    _open_during_fork.clear()
    _opening.release()
    if child:
        for ledger in _all_ledgers:
            ledger._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(child=False),
        after_in_child=lambda: _after_fork(child=True),
    )
