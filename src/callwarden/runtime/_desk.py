"""The operator's side of a runtime: reading operations, deciding about them, and deleting old data."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from callwarden.ledger import _record
from callwarden.ledger._listing import Listing
from callwarden.ledger._operation import Operation, present
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._states import MOVES, State
from callwarden.ledger.sql._ledger import Ledger
from callwarden.runtime._services import Services
from callwarden.runtime._sync import run_sync
from callwarden.runtime.writes._edits import checked_edit
from callwarden.runtime.writes._reconcile import reconcile
from callwarden.runtime.writes._service_answer import hidden_paths, room_for_output, service_answer
from callwarden.tools import _envelope
from callwarden.tools._returned import returned_error
from callwarden.tools._tool import Tool

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction
    from callwarden.ledger.sql._retention import Batch, Selections

P = ParamSpec("P")
T = TypeVar("T")
Owner = TypeVar("Owner")


def blocking(method: Callable[Concatenate[Owner, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Owner, P], T]:
    """The `_sync` twin of an async method."""

    @functools.wraps(method)
    def twin(self: Owner, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_sync(method(self, *args, **kwargs))

    return twin


@dataclass(frozen=True, kw_only=True)
class Deleted:
    """How much `prune` or `erase` deleted or, in a dry run, would delete."""

    operations: int
    """The number of operations."""
    runs: int
    """The number of runs."""


class StaleDecision(Exception):
    """The operation has changed since the operator looked at it, so the decision was not recorded."""


class Desk:
    """Every method that takes an id raises `LookupError` for another tenant's, exactly as for a missing one."""

    _services: Services
    _precondition: Callable[[Operation], bool] | None = None

    @property
    def _books(self) -> Ledger:
        if self._services.ledger is None:
            raise TypeError("This runtime keeps no operations; give it one with Runtime(..., ledger=...).")
        return self._services.ledger

    async def operations(
        self,
        *,
        tenant: str | None = None,
        state: State | None = None,
        user: str | None = None,
        tool: Tool | str | None = None,
        resource: str | None = None,
        run_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
        after: str | None = None,
        newest_first: bool = False,
        all_tenants: bool = False,
    ) -> list[Operation]:
        """A tenant's operations, oldest first. For the next page, pass the id of the last one as `after`.

        Args:
            user: Only this user's. Like `resource` and `run_id`, it needs `tenant`.
            run_id: Only those that this run proposed. Without `user`, this reads all the tenant's operations.
            since: Only those created at or after this time, which must have a time zone.
            until: Only those created before this time.
            state: Only those in this state.
            tool: Only this tool's.
            resource: Only those on this record.
            limit: The most to give. By default, all.
            all_tenants: List everyone's. Give either this or `tenant`.

        Raises:
            TypeError: Both or neither of `tenant` and `all_tenants` are given, or a time has no time zone.
            ValueError: `state` or `limit` cannot be used, or a filter lacks its `tenant`.
        """
        _check_reach("tenant", tenant, all_tenants)
        if state is not None and state not in MOVES:
            raise ValueError(f"state is {state!r}; give one of {', '.join(MOVES)}.")
        if limit is not None and not (isinstance(limit, int) and 0 < limit < 2**31):
            raise ValueError(f"limit is {limit!r}; give a whole number from 1, or None for all.")

        for what, name in (("user", user), ("resource", resource), ("run_id", run_id)):
            if name is not None:
                _check_name(what, name)
            if name is not None and tenant is None:
                raise ValueError(f"A {what} belongs to one tenant, so this filter needs that tenant.")
        listing = Listing(
            tenant=tenant,
            state=state,
            user=user,
            tool=tool.name if isinstance(tool, Tool) else tool,
            resource=resource,
            run_id=run_id,
            since=_as_seconds("since", since),
            until=_as_seconds("until", until),
            after=after,
            limit=limit,
            newest_first=newest_first,
        )
        return await self._books.read(lambda tx: [present(record) for record in tx.operations.page(listing)])

    async def operation(self, id: str, *, tenant: str) -> Operation:
        """One operation, as it stands now.

        Raises:
            LookupError: This tenant has no such operation. Another tenant's id is answered as a missing one is.
        """
        return present(await self._get(id, tenant))

    async def approve(
        self, id: str, *, tenant: str, by: str, arguments: Mapping[str, Any] | None = None, deps: Any = None
    ) -> Operation:
        """Let the next execution of its turn run it. This runs nothing.

        Args:
            arguments: New values for some of the arguments that the tool declares `editable`.
            deps: For the tool's `key`, `resource` and `preview` callbacks, which are asked about changed arguments.

        Raises:
            ValueError: It is too late; or an argument is not editable, is invalid, or changes the key or the resource;
                or the operation has already been approved with other arguments.
            LookupError: This tenant has no such operation.
        """
        if not isinstance(arguments, Mapping | None):
            raise TypeError(f"arguments is a {type(arguments).__name__}; give a mapping of names to new values.")
        edit = await checked_edit(self._services, await self._get(id, tenant), arguments, deps) if arguments else None
        return await self._decide(id, tenant, by, partial(_record.approve, by=by, edit=edit))

    async def deny(self, id: str, *, tenant: str, by: str, reason: str | None = None) -> Operation:
        """Refuse an operation, for the rest of its run. The model reads `reason`, and `by` names who decided.

        Raises:
            ValueError: It has started or expired.
            LookupError: This tenant has no such operation.
        """
        if not isinstance(reason, str | None):
            raise TypeError(f"reason is {reason!r}; give text.")
        return await self._decide(id, tenant, by, partial(_record.deny, by=by, reason=reason))

    async def reconcile(self, id: str, *, tenant: str, deps: Any = None) -> Operation:
        """Ask the tool's `reconcile` about an unknown or accepted operation, once. It never sends the write again.

        It gives the operation as it then stands, which may still be unknown. `deps` is the callback's `ctx.deps`.

        Raises:
            LookupError: This tenant has no such operation.
        """
        reconciled = await reconcile(self._services, await self._get(id, tenant), deps)
        return present(reconciled.operation)

    async def resolve(
        self, id: str, *, tenant: str, by: str, happened: bool, result: Any = None, note: str | None = None
    ) -> Operation:
        """Settle an unknown operation by hand. `by` names who found out whether it `happened`.

        Args:
            result: What the tool would have returned, if it happened. The model reads it.
            note: What was checked, and where. It is kept with the decision, and no model reads it.

        Raises:
            ValueError: It is not unknown, or `result` is not JSON.
            LookupError: This tenant has no such operation.
        """
        if not isinstance(note, str | None):
            raise TypeError(f"note is {note!r}; give text.")
        if not isinstance(happened, bool):
            raise TypeError(f"happened is {happened!r}; give True or False.")
        if result is not None and not happened:
            raise ValueError("An operation that did not happen has no result.")
        record = await self._get(id, tenant)
        tool = self._services.registry.get(record.tool)
        output = None
        if happened:
            try:
                output = _envelope.success(result, room_for_output(record, tool), hidden_paths(record, tool))
            except ValueError as error:
                raise ValueError("result cannot be written as JSON; give plain data whose keys are text.") from error
        resolve = partial(_record.resolve, by=by, happened=happened, output=output, note=note)
        return await self._decide(id, tenant, by, resolve)

    async def complete(self, id: str, *, tenant: str, result: Any) -> Operation:
        """Record the service's own word on a write, as from a webhook.

        It may come twice, out of order, before the handler has returned, or after a success. A rejection is final.

        Args:
            result: The data of a success, or `Rejected`. After a success, `Rejected` records that it was undone.

        Raises:
            ValueError: The write was never sent, or `result` reports a failure in another way than `Rejected`.
            LookupError: This tenant has no such operation.
        """
        record = await self._get(id, tenant)
        if returned_error(result, of_write=True) is not None:
            raise ValueError("result reports a failure; give Rejected(code, message) if that is the service's word.")
        answer = service_answer(result, record, self._services.registry.get(record.tool))
        hear = partial(_record.hear, answer=answer, action="completed")
        before, after = await self._books.write(lambda tx: tx.operations.change(id, tenant, hear))
        self._services.reporter.note_contradiction(before, after)
        return present(after)

    async def release(self, id: str, *, tenant: str, by: str) -> Operation:
        """Free the key of a settled operation, so that the same write can be made again on purpose.

        Raises:
            ValueError: It is not settled.
            LookupError: This tenant has no such operation.
        """
        return await self._decide(id, tenant, by, partial(_record.release, by=by))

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
        _check_reach("tenant", tenant, all_tenants)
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

        cutoff = await self._books.read(lambda tx: tx.now()) - older_than
        while await self._books.write(lambda tx: tx.notices.prune(tenant, cutoff, BATCH)):
            pass

    async def _prune_totals(self, tenant: str | None, older_than: float) -> None:
        """Delete what has left the window of its limit. That changes no total."""
        from callwarden.ledger.sql import _total_upkeep as upkeep
        from callwarden.ledger.sql._retention import BATCH

        expired = await self._books.read(lambda tx: upkeep.expired_totals(tx.connection, tenant, older_than))
        while expired:
            await self._books.write(lambda tx: upkeep.delete_totals(tx.connection, expired[:BATCH]))
            del expired[:BATCH]
        while await self._books.write(lambda tx: upkeep.delete_old_shares(tx.connection, tenant, older_than, BATCH)):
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
        _check_name("tenant", tenant)
        _check_reach("user", user, all_users)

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
            await self._books.write(erase_from_totals)  # First, so that a key that is kept is never free.
        return await self._delete(select, dry_run)

    async def _delete(self, select: Callable[[Transaction], Selections], dry_run: bool) -> Deleted:
        from callwarden.ledger.sql._retention import SEARCH_TIMEOUT

        def find(tx: Transaction) -> list[list[Batch]]:
            tx.set_answer_timeout(SEARCH_TIMEOUT)
            return [tx.retention.find(selection) for selection in select(tx)]

        runs, operations, turns = await self._books.read(find)

        async def delete(batches: list[Batch]) -> int:
            if dry_run:
                return sum(len(batch.rows) for batch in batches)
            return sum([await self._books.write(batch.delete) for batch in batches])

        deleted = Deleted(runs=await delete(runs), operations=await delete(operations))
        await delete(turns)
        if not dry_run:
            await self._books.read(lambda tx: tx.retention.scrub())
        return deleted

    async def _get(self, id: str, tenant: str) -> OperationRecord:
        return (await self._books.read(lambda tx: tx.operations.get(id, tenant=tenant)))[0]

    def _only_if(self, precondition: Callable[[Operation], bool]) -> Self:
        """A copy whose decisions raise `StaleDecision` unless the operation passes this test and they change it."""
        guarded = copy.copy(self)
        guarded._precondition = precondition
        return guarded

    async def _decide(
        self, id: str, tenant: str, by: str, how: Callable[[OperationRecord, float], OperationRecord]
    ) -> Operation:
        _check_name("by", by)

        def change(record: OperationRecord, now: float) -> OperationRecord:
            if self._precondition is None:
                return how(record, now)
            if not self._precondition(present(record)):
                raise StaleDecision
            changed = how(record, now)
            if changed is record:
                raise StaleDecision
            return changed

        return present((await self._books.write(lambda tx: tx.operations.change(id, tenant, change)))[1])

    operations_sync = blocking(operations)
    operation_sync = blocking(operation)
    approve_sync = blocking(approve)
    deny_sync = blocking(deny)
    reconcile_sync = blocking(reconcile)
    resolve_sync = blocking(resolve)
    complete_sync = blocking(complete)
    release_sync = blocking(release)
    prune_sync = blocking(prune)
    erase_sync = blocking(erase)


def _check_name(what: str, value: object) -> None:
    if not isinstance(value, str):
        raise TypeError(f"{what} is {value!r}; give a name, as text.")
    if not value.strip():
        raise ValueError(f"{what} is empty; give a name.")


def _as_seconds(what: str, moment: datetime | None) -> float | None:
    if moment is None:
        return None
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise TypeError(f"{what} is {moment!r}; give a datetime with a time zone, such as datetime.now(UTC).")
    # A stored time is shown rounded to the microsecond, and must compare as it is shown.
    return moment.timestamp() - 0.5e-6


def _check_reach(what: str, one: str | None, every: bool) -> None:
    """A variable that happens to be None must never mean everyone."""
    if (one is None) != (every is True):
        raise TypeError(f"Give either {what}= or all_{what}s=True.")
    if one is not None:
        _check_name(what, one)
