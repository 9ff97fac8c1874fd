"""The ledger as the event loop sees it: transactions on threads, and leases kept alive from a thread of their own."""

from __future__ import annotations

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from callwarden.ledger._errors import BusyError, LedgerError
from callwarden.ledger._threads import Threads, arrival, outlast
from callwarden.ledger.sql._address import Address
from callwarden.ledger.sql._group import Group, Member

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Database, Transaction

T = TypeVar("T")

POOL_SIZE = 8  # connections to PostgreSQL, by default; one more renews the leases
QUEUE_WAIT = 30.0  # seconds that a transaction waits for a connection before it is refused


class Ledger:
    """Nothing is imported, opened or started until the first transaction."""

    def __init__(self, address: Address, *, lease: float, create: bool = True, pool_size: int = POOL_SIZE) -> None:
        self.address, self.lease, self._create = address, lease, create
        self._database: Database | None = None
        self._threads = Threads("callwarden-ledger", pool_size if address.kind == "postgres" else 1)
        self._forget()
        _ledgers.add(self)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._chores: dict[Hashable, Callable[[], object]] = {}
        self._keeping = False
        self._group = Group(shared=self.address.kind != "postgres")

    def _run(self, work: Callable[[Transaction], T], write: bool) -> T:
        if self._database is None:
            with _opening:
                from callwarden.ledger.sql._database import open_database

                if self._database is None:
                    self._database = open_database(self.address, create=self._create)
                    weakref.finalize(self, self._database.close)
        return self._database.run(work, write=write)

    @property
    def identity(self) -> Hashable:
        """Equal for two objects of this process that open the same database."""
        return self if self.address.kind == "memory" else self.address

    def submit(self, work: Callable[[Transaction], T], *, write: bool = True) -> Future[T]:
        """Start a transaction, from any thread. `work` may be run several times."""
        give_up = time.monotonic() + QUEUE_WAIT
        member = self._group.join(work) if write else Member(work)

        def run() -> T:
            if member.outcome is None and time.monotonic() > give_up:
                self._group.leave(member)
                raise BusyError(f"No connection to the ledger {self.address.name} came free in {QUEUE_WAIT:g} s.")
            return self._group.commit(member, self._run) if write else self._run(work, False)

        return self._start(run)

    def _start(self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()

        def job() -> None:
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

        self._threads.start(job)
        return future

    async def read(self, work: Callable[[Transaction], T]) -> T:
        await arrival(future := self.submit(work, write=False))
        return future.result()

    async def write(self, work: Callable[[Transaction], T]) -> T:
        """A cancellation is passed on only once the transaction is over, so that none commits unseen."""
        await outlast(future := self.submit(work))
        return future.result()

    def keep(
        self, key: Hashable, renew: Callable[[Transaction], T], then: Callable[[T], object] = lambda _: None
    ) -> None:
        """Run `renew` three times a lease until `drop`. It goes on while the event loop is blocked or gone."""

        def renew_promptly(tx: Transaction) -> T:
            # A silent connection must be given up while there is still time to renew on another.
            tx.set_answer_timeout(max(self.lease / 4, 1))
            return renew(tx)

        self._schedule(key, lambda: then(self._run(renew_promptly, True)))

    def drop(self, key: Hashable) -> None:
        self._chores.pop(key, None)

    @property
    def busy(self) -> bool:
        return bool(self._chores)

    def keeps(self, key: Hashable) -> bool:
        return key in self._chores

    def deliver(self, key: Hashable, work: Callable[[Transaction], T], then: Callable[[T], None]) -> Future[T]:
        """Commit `work` in place of the renewals of `key`: now if possible, else as soon as the database is back."""
        return self._start(partial(self._try_delivery, key, self._group.join(work), then))

    def _try_delivery(self, key: Hashable, member: Member[T], then: Callable[[T], None]) -> T:
        try:
            value = self._group.commit(member, self._run)
        except LedgerError:
            self._schedule(key, partial(self._try_delivery, key, Member(member.work), then))
            raise
        except BaseException:
            self.drop(key)
            raise
        self.drop(key)
        then(value)
        return value

    def _schedule(self, key: Hashable, chore: Callable[[], object]) -> None:
        with self._lock:
            self._chores[key] = chore
            if not self._keeping:
                self._start_keeper()
                self._keeping = True

    def _start_keeper(self) -> None:
        def keeper() -> None:
            time.sleep(self.lease / 3)
            while self._do_chores():
                time.sleep(self.lease / 3)

        threading.Thread(target=keeper, name="callwarden-leases", daemon=True).start()

    def _do_chores(self) -> bool:
        """One round; False when there is nothing left to keep."""
        for key in list(self._chores):
            if (chore := self._chores.get(key)) is not None:
                # A missed renewal is safe: the lease runs out, and the operation reads as unknown.
                with contextlib.suppress(Exception):
                    chore()
        with self._lock:
            self._keeping = bool(self._chores)
            return self._keeping

    async def close(self) -> None:
        if self._database is not None:
            await outlast(self._start(self._database.close))


_ledgers: weakref.WeakSet[Ledger] = weakref.WeakSet()
_opening = threading.Lock()
_forking: list[tuple[Ledger, Database]] = []  # with their ledgers, whose collection would wait for a lock we hold


def _before_fork() -> None:
    _opening.acquire()
    _forking[:] = [(ledger, ledger._database) for ledger in _ledgers if ledger._database is not None]
    for _, database in _forking:
        database.before_fork()


def _after_fork(*, child: bool) -> None:
    for _, database in _forking:
        database.after_fork(child=child)
    _forking.clear()
    _opening.release()
    for ledger in _ledgers if child else ():
        ledger._threads.reset()
        ledger._forget()  # the parent's leases are the parent's to keep


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(child=False),
        after_in_child=lambda: _after_fork(child=True),
    )
