"""The methods of `Runtime` that delete stored data: `prune` for what is old, and `erase` for one person or tenant.

The rows are found first, and then deleted in small transactions, so that writes can go on meanwhile. Which rows may go
is decided in `ledger/sql/_retention.py`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from callwarden.runtime._ledger_access import LedgerAccess, check_name, check_one_or_all
from callwarden.runtime._sync import blocking

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction
    from callwarden.ledger.sql._retention import Batch, Selections


@dataclass(frozen=True, kw_only=True)
class Deleted:
    """How much `prune` or `erase` deleted or, in a dry run, would delete."""

    operations: int
    """The number of operations."""
    runs: int
    """The number of runs."""


class Deletion(LedgerAccess):
    async def prune(
        self,
        *,
        older_than: float,
        tenant: str | None = None,
        all_tenants: bool = False,
        live_keys: bool = False,
        unfinished_runs: bool = False,
        dry_run: bool = False,
    ) -> Deleted:
        """Delete settled operations and finished runs that have not changed for `older_than` seconds.

        An open operation stays, and so does one whose success its user has not been told of. So does all that an
        unfinished run would need if it were executed again. Undelivered notices of that age are deleted too, unless
        their operation is open.

        Args:
            live_keys: Also delete successes that hold a `key`. The same write can then be made again.
            unfinished_runs: Also delete runs that could still be resumed.
            all_tenants: Prune everyone's. Give either this or `tenant`.
            dry_run: Only count.

        Raises:
            TypeError: Both or neither of `tenant` and `all_tenants` are given.
            ValueError: `older_than` is negative.
        """
        check_one_or_all("tenant", tenant, all_tenants)
        if isinstance(older_than, bool) or not older_than >= 0:
            raise ValueError(f"older_than is {older_than!r}; give a number of seconds from 0.")

        def select(tx: Transaction) -> Selections:
            return tx.retention.prunable(tenant, older_than, live_keys=live_keys, unfinished_runs=unfinished_runs)

        deleted = await self._delete(select, dry_run)
        if not dry_run:
            await self._prune_totals(tenant, older_than)
            await self._prune_notices(tenant, older_than)
        return deleted

    async def _prune_notices(self, tenant: str | None, older_than: float) -> None:
        """Most went with their operation or run. These are about one that stays, such as a success with a key."""
        from callwarden.ledger.sql._retention import BATCH

        cutoff = await self._required_ledger.read(lambda tx: tx.now()) - older_than
        while await self._required_ledger.write(lambda tx: tx.notices.prune(tenant, cutoff, BATCH)):
            pass

    async def _prune_totals(self, tenant: str | None, older_than: float) -> None:
        """Delete what has left the window of its limit. That changes no total."""
        from callwarden.ledger.sql import _total_upkeep as upkeep
        from callwarden.ledger.sql._retention import BATCH

        expired = await self._required_ledger.read(lambda tx: upkeep.expired_totals(tx.connection, tenant, older_than))
        while expired:
            await self._required_ledger.write(lambda tx: upkeep.delete_totals(tx.connection, expired[:BATCH]))
            del expired[:BATCH]
        while await self._required_ledger.write(
            lambda tx: upkeep.delete_old_shares(tx.connection, tenant, older_than, BATCH)
        ):
            pass

    async def erase(
        self,
        *,
        tenant: str,
        user: str | None = None,
        all_users: bool = False,
        force: bool = False,
        keep_keys_and_totals: bool = False,
        dry_run: bool = False,
    ) -> Deleted:
        """Delete all that is stored about one user, or with `all_users` about a tenant.

        Args:
            keep_keys_and_totals: Keep their keys, and their shares of limits, as digests and amounts. Otherwise both
                are freed, so an order of theirs could be refunded again. A key that is kept cannot be released.

        Raises:
            ValueError: One of their operations is running, unknown or accepted, and `force` is not given.
            TypeError: Both or neither of `user` and `all_users` are given.
        """
        check_name("tenant", tenant)
        check_one_or_all("user", user, all_users)

        def select(tx: Transaction) -> Selections:
            selections = tx.retention.belonging_to(tenant, user)
            count = 0 if force else tx.retention.count_in_flight(selections.operations)
            if count:
                raise ValueError(
                    f"{count} of these operations are unknown, running or accepted; settle them or force it."
                )
            return selections

        def erase_from_totals(tx: Transaction) -> None:
            from callwarden.ledger.sql import _total_upkeep as upkeep

            select(tx)  # It raises if the erasure is refused.
            upkeep.erase_from_totals(tx.connection, tenant, user, keep=keep_keys_and_totals)

        if not dry_run:
            await self._required_ledger.write(erase_from_totals)  # First, so that a key that is kept is never free.
        return await self._delete(select, dry_run)

    async def _delete(self, select: Callable[[Transaction], Selections], dry_run: bool) -> Deleted:
        from callwarden.ledger.sql._retention import SEARCH_TIMEOUT

        def find(tx: Transaction) -> list[list[Batch]]:
            tx.set_answer_timeout(SEARCH_TIMEOUT)
            return [tx.retention.find(selection) for selection in select(tx)]

        runs, operations, turns = await self._required_ledger.read(find)

        async def delete(batches: list[Batch]) -> int:
            if dry_run:
                return sum(len(batch.rows) for batch in batches)
            return sum([await self._required_ledger.write(batch.delete) for batch in batches])

        deleted = Deleted(runs=await delete(runs), operations=await delete(operations))
        await delete(turns)
        if not dry_run:
            await self._required_ledger.read(lambda tx: tx.retention.empty_sqlite_log())
        return deleted

    prune_sync = blocking(prune)
    erase_sync = blocking(erase)
