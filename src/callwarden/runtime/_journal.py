"""Opens a run's journal under a lease, and appends entries to it.

A journal is the stored list of all that has happened in a run, from which any process can resume it. Two processes
must never add to the same one, so `open_journal` first takes the run's lease, and waits if another process has it. The
ledger renews the lease in the background. If this process dies, the lease runs out and another can take the run.

Each append checks, in its own transaction, that this process still holds the lease. A process that has lost the run,
or whose run has been cancelled, therefore learns of it before it stores anything more.
"""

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

# Seconds that a process waits for a run beyond the length of one lease. By then a dead holder's lease has run out.
PATIENCE = 10
# Seconds between two tries to take a run that another process holds. The wait grows from the first to the second.
_FIRST_POLL = 0.005
_LONGEST_POLL = 0.25


class _RunLease(NamedTuple):
    """What the ledger needs to renew a run's lease: the run's serial number, and its holder's random token."""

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


class RunExit(NamedTuple):
    """How a run stands at the moment when its lease is given up."""

    status: str | None
    """The status that is being stored. None if there is none, as when the run could not be loaded."""
    entries: Sequence[dict[str, Any]]
    """The whole journal, with the entries that are being stored."""
    was_stopped: bool
    """Whether the asyncio task that drove the run was cancelled."""


class RunDriver:
    """Records who is to go on with a run, whenever its lease is taken or given up.

    The application and the background worker each have a subclass. This base class is for code that resumes its runs
    by its own means, as Temporal does, so it keeps workers away from the run.

    Both methods run inside the transaction that takes or gives up the lease, and run again if that is retried.
    """

    agent: str | None = None
    """The name of the agent whose workers are to go on with a new run."""
    waits_for_holder: bool = True
    """Whether to wait while another process holds the run. If not, `open_journal` raises `RunIsHeld` at once."""

    def on_take(self, tx: Transaction, run: StoredRun) -> None:
        if run.resumed_by == "worker":
            tx.schedule.hand_over(run.seq, "application")

    def on_let_go(self, tx: Transaction, run: StoredRun, run_exit: RunExit) -> None:
        """Storing a status has cleared the time at which a worker would resume the run. A subclass may set one."""


class Journal:
    """A run as it was read. This class holds no lease, and so stores nothing. `HeldJournal` does both."""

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
        """Store the entries in one transaction.

        Args:
            status: The run's new status, or None to leave it as it is.
            last: Whether to give up the lease in the same transaction.
            also: Other work that must be committed together with the entries, or not at all.

        Raises:
            RunCancelled: The run was cancelled after it had been read.
            BusyError: Another process has taken the run over.
        """


class HeldJournal(Journal):
    """The journal of a run whose lease this process holds."""

    def __init__(self, ledger: Ledger, stored: StoredRun, holder: str, driver: RunDriver) -> None:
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
        run_exit = RunExit(status, [*self.entries, *entries], _is_being_cancelled()) if last else None

        def work(tx: Transaction) -> BusyError | None:
            was_stored = tx.runs.append(
                self._stored.seq,
                position,
                entries,
                holder=self._holder,
                lease=self._ledger.lease,
                status=status,
                last=last,
            )
            if not was_stored:
                if tx.runs.is_cancelled(self.head.tenant, self.head.user, self.head.run_id):
                    return RunCancelled("The run has been cancelled.")
                return BusyError("This worker's lease on the run ran out, and another worker has taken it over.")
            for more_work in also:
                more_work(tx)
            if run_exit is not None:
                self._driver.on_let_go(tx, self._stored, run_exit)
            return None

        commit = self._ledger.submit(work)
        try:
            await wait_even_if_cancelled(commit)
        finally:
            # The commit has ended even if this task was cancelled, and this object must agree with what is stored.
            if commit.exception() is None and commit.result() is None:
                self.entries += entries
                self._held = not last
        refusal = commit.result()
        if refusal is not None:
            raise refusal

    async def _let_go(self) -> None:
        """Stop renewing the lease, and give it up unless the last append has done so."""
        self._ledger.drop(self._holder)
        run_exit = RunExit(None, self.entries, _is_being_cancelled())

        def work(tx: Transaction) -> None:
            if tx.runs.let_go(self._stored.seq, holder=self._holder):
                self._driver.on_let_go(tx, self._stored, run_exit)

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
    driver: RunDriver,
) -> AsyncIterator[Journal]:
    """Hold the run's lease for the length of the block, and give its journal.

    Args:
        create: Whether to store the run if it does not exist.
        first: The entry with the prompt. If neither the run nor its conversation has entries yet, it is stored in the
            transaction that takes the lease, which saves a commit.

    Raises:
        BusyError: Another process holds the run or its conversation, and did not give it up in time.
        LookupError: The run does not exist, and `create` is false.
    """
    now = asyncio.get_running_loop().time
    holder = secrets.token_hex(16)
    give_up_at = now() + ledger.lease + PATIENCE
    head = RunHead.of(caller, run_id, conversation_id, driver.agent)

    def take(tx: Transaction) -> StoredRun | None:
        stored = tx.runs.take(head, holder=holder, lease=ledger.lease, create=create)
        if stored is not None:
            driver.on_take(tx, stored)
        if first and stored and not (stored.entries or stored.earlier):
            tx.runs.add_entries(stored.seq, 0, [first])
            stored.entries.append(first)
        return stored

    journal = None
    poll = _FIRST_POLL
    try:
        while True:
            commit = ledger.submit(take)
            try:
                await wait_even_if_cancelled(commit)
            finally:
                # The lease may have been taken although this task was cancelled. It must then be given up below.
                stored = commit.result() if commit.exception() is None else None
                if stored is not None:
                    journal = HeldJournal(ledger, stored, holder, driver)
            if commit.result() is not None:
                break
            if not driver.waits_for_holder:
                raise RunIsHeld(f"Another worker holds run {run_id!r} or its conversation.")
            if now() > give_up_at:
                raise BusyError(f"Another worker holds run {run_id!r} or its conversation; try again later.")
            poll = min(poll * 1.5, _LONGEST_POLL)
            await asyncio.sleep(poll)
        assert journal is not None
        yield journal
    finally:
        if journal is not None:
            await journal._let_go()
