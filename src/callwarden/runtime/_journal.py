"""One worker's hold on a stored run: its lease, and the entries that it adds."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from callwarden.ledger._errors import BusyError, LedgerError
from callwarden.ledger._runs import RunHead
from callwarden.ledger._threads import wait_even_if_cancelled
from callwarden.ledger.sql._ledger import Ledger
from callwarden.tools._context import Caller

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction
    from callwarden.ledger.sql._run_store import StoredRun

PATIENCE = 10  # seconds that a second worker waits beyond one lease, by when a dead worker's has run out


class _RunLease(NamedTuple):
    seq: int
    holder: str

    @classmethod
    def renew_all(cls, tx: Transaction, leases: Sequence[_RunLease], seconds: float) -> list[None]:
        for lease in leases:
            tx.runs.renew(lease.seq, holder=lease.holder, lease=seconds)
        return [None] * len(leases)

    def note_renewal(self, answer: None) -> None:
        """There is nothing to note. A worker learns that it has lost a run when it next appends to it."""


class RunIsHeld(BusyError):
    """Another process holds the run or its conversation, and the driver does not wait."""


class RunCancelled(BusyError):
    """The run was cancelled while this process held it. Whoever takes it again will end it."""


class Ending(NamedTuple):
    """How a holder lets go of a run."""

    status: str | None
    """None if it stores none, as when the run could not be loaded."""
    entries: Sequence[dict[str, Any]]
    was_stopped: bool
    """Its task was cancelled."""


class Driver:
    """Whoever takes a run. Its methods share the transactions that take and give up the lease, and may be repeated.

    This one stands for code that drives a run by its own means, as Temporal does, so workers leave that run alone.
    """

    agent: str | None = None
    """The name of the agent whose workers are to go on with a new run."""
    waits_for_holder: bool = True

    def take(self, tx: Transaction, run: StoredRun) -> None:
        if run.resumed_by == "worker":
            tx.schedule.hand_over(run.seq, "application")

    def let_go(self, tx: Transaction, run: StoredRun, ending: Ending) -> None:
        """If the ending has a status, the run is no longer due unless this makes it so."""


class Journal:
    """A run as it was read. This class holds no lease, and so stores nothing."""

    is_cancelled: bool = False
    changed_runs: frozenset[str] = frozenset()

    def __init__(self, stored: StoredRun) -> None:
        self.head = stored.head
        self.conversation_id = stored.conversation_id
        self.entries = stored.entries
        self.earlier = stored.earlier
        self.checkpoint = stored.checkpoint
        self.changed_runs = stored.changed_runs
        self.is_cancelled = stored.status == "cancelled"

    async def append(
        self,
        *entries: dict[str, Any],
        status: str | None = None,
        last: bool = False,
        also: Sequence[Callable[[Transaction], None]] = (),
    ) -> None:
        """One commit, which `also` shares. With `last`, it gives up the lease."""


class HeldJournal(Journal):
    def __init__(self, ledger: Ledger, stored: StoredRun, holder: str, driver: Driver) -> None:
        super().__init__(stored)
        self._ledger = ledger
        self._stored = stored
        self._holder = holder
        self._driver = driver
        self._held = True
        ledger.keep(holder, _RunLease(stored.seq, holder))

    async def append(
        self,
        *entries: dict[str, Any],
        status: str | None = None,
        last: bool = False,
        also: Sequence[Callable[[Transaction], None]] = (),
    ) -> None:
        position = len(self.entries)
        status = "cancelled" if self.is_cancelled else status
        ending = Ending(status, [*self.entries, *entries], _is_being_cancelled()) if last else None

        def work(tx: Transaction) -> BusyError | None:
            seq, lease = self._stored.seq, self._ledger.lease
            if not tx.runs.append(seq, position, entries, holder=self._holder, lease=lease, status=status, last=last):
                if tx.runs.is_cancelled(self.head.tenant, self.head.user, self.head.run_id):
                    return RunCancelled("The run has been cancelled.")
                return BusyError("This worker's lease on the run ran out, and another worker has taken it over.")
            for more_work in also:
                more_work(tx)
            if ending is not None:
                self._driver.let_go(tx, self._stored, ending)
            return None

        commit = self._ledger.submit(work)
        try:
            await wait_even_if_cancelled(commit)
        finally:
            if commit.exception() is None and commit.result() is None:
                self.entries += entries
                self._held = not last
        refusal = commit.result()
        if refusal is not None:
            raise refusal

    async def _let_go(self) -> None:
        self._ledger.drop(self._holder)
        ending = Ending(None, self.entries, _is_being_cancelled())

        def work(tx: Transaction) -> None:
            if tx.runs.let_go(self._stored.seq, holder=self._holder):
                self._driver.let_go(tx, self._stored, ending)

        if self._held:
            with contextlib.suppress(LedgerError):  # Then the lease runs out by itself.
                await self._ledger.write(work)


def _is_being_cancelled() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


@contextlib.asynccontextmanager
async def open_journal(
    ledger: Ledger,
    caller: Caller,
    run_id: str,
    conversation_id: str | None,
    *,
    create: bool,
    first: dict[str, Any] | None = None,
    driver: Driver,
) -> AsyncIterator[Journal]:
    """`first` is stored in the same commit if the run has no past that it could disagree with."""
    now, holder = asyncio.get_running_loop().time, secrets.token_hex(16)
    give_up, poll, journal = now() + ledger.lease + PATIENCE, 0.005, None
    head = RunHead.of(caller, run_id, conversation_id, driver.agent)

    def take(tx: Transaction) -> StoredRun | None:
        stored = tx.runs.take(head, holder=holder, lease=ledger.lease, create=create)
        if stored is not None:
            driver.take(tx, stored)
        if first and stored and not (stored.entries or stored.earlier):
            tx.runs.add_entries(stored.seq, 0, [first])
            stored.entries.append(first)
        return stored

    try:
        while True:
            commit = ledger.submit(take)
            try:
                await wait_even_if_cancelled(commit)
            finally:
                if commit.exception() is None and (stored := commit.result()) is not None:
                    journal = HeldJournal(ledger, stored, holder, driver)
            if commit.result() is not None:
                break
            if not driver.waits_for_holder:
                raise RunIsHeld(f"Another worker holds run {run_id!r} or its conversation.")
            if now() > give_up:
                raise BusyError(f"Another worker holds run {run_id!r} or its conversation; try again later.")
            await asyncio.sleep(poll := min(poll * 1.5, 0.25))
        assert journal is not None
        yield journal
    finally:
        if journal is not None:
            await journal._let_go()
