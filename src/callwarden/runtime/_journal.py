"""One worker's hold on a stored run: its lease, and the entries that it adds."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from callwarden.ledger._errors import BusyError, LedgerError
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


class Journal:
    def __init__(self, ledger: Ledger, stored: StoredRun, holder: str) -> None:
        self.conversation_id, self.entries, self.earlier = stored.conversation_id, stored.entries, stored.earlier
        self.checkpoint = stored.checkpoint
        self._ledger, self._seq, self._holder = ledger, stored.seq, holder
        self._held = True
        ledger.keep(holder, _RunLease(stored.seq, holder))

    async def append(
        self,
        *entries: dict[str, Any],
        status: str | None = None,
        last: bool = False,
        also: Sequence[Callable[[Transaction], None]] = (),
    ) -> None:
        """One commit, which `also` shares. With `last`, it gives up the lease."""
        position = len(self.entries)
        terms = {"holder": self._holder, "lease": self._ledger.lease, "status": status, "last": last}

        def work(tx: Transaction) -> bool:
            is_still_ours = tx.runs.append(self._seq, position, entries, **terms)  # type: ignore[arg-type]
            for more_work in also if is_still_ours else ():
                more_work(tx)
            return is_still_ours

        commit = self._ledger.submit(work)
        try:
            await wait_even_if_cancelled(commit)
        finally:
            if commit.exception() is None and commit.result():
                self.entries += entries
                self._held = not last
        if not commit.result():
            raise BusyError("This worker's lease on the run ran out, and another worker has taken it over.")

    async def _let_go(self) -> None:
        self._ledger.drop(self._holder)
        if self._held:
            with contextlib.suppress(LedgerError):  # then the lease runs out by itself
                await self._ledger.write(lambda tx: tx.runs.let_go(self._seq, holder=self._holder))


@contextlib.asynccontextmanager
async def open_journal(
    ledger: Ledger,
    caller: Caller,
    run_id: str,
    conversation_id: str | None,
    *,
    create: bool,
    first: dict[str, Any] | None = None,
) -> AsyncIterator[Journal]:
    """`first` is stored in the same commit if the run has no past that it could disagree with."""
    now, holder = asyncio.get_running_loop().time, secrets.token_hex(16)
    give_up, poll, journal = now() + ledger.lease + PATIENCE, 0.005, None

    def take(tx: Transaction) -> StoredRun | None:
        stored = tx.runs.take(
            caller.tenant, caller.user, run_id, conversation_id, holder=holder, lease=ledger.lease, create=create
        )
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
                    journal = Journal(ledger, stored, holder)
            if commit.result() is not None:
                break
            if now() > give_up:
                raise BusyError(f"Another worker holds run {run_id!r} or its conversation; try again later.")
            await asyncio.sleep(poll := min(poll * 1.5, 0.25))
        assert journal is not None
        yield journal
    finally:
        if journal is not None:
            await journal._let_go()
