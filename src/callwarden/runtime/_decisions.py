"""The methods of `Runtime` for reading operations, and for recording what a person or a service says about them.

Python code, the command line and the console all decide through these. Each decision is one transaction, which applies
one pure change of `ledger/_record.py`. None of them runs a handler.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from callwarden.ledger import _record
from callwarden.ledger._listing import Listing
from callwarden.ledger._operation import Operation, public_operation
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._states import MOVES, State
from callwarden.runtime._ledger_access import LedgerAccess, check_name, check_one_or_all
from callwarden.runtime._sync import blocking
from callwarden.runtime.writes._edits import checked_edit
from callwarden.runtime.writes._reconcile import reconcile
from callwarden.runtime.writes._service_answer import hidden_paths, room_for_output, service_answer
from callwarden.tools import _envelope
from callwarden.tools._returned import mistake_in, returned_error
from callwarden.tools._tool import Tool

if TYPE_CHECKING:
    pass


class StaleDecision(Exception):
    """The operation has changed since the operator looked at it, so the decision was not recorded."""


class OperatorDecisions(LedgerAccess):
    """Every method that takes an id raises `LookupError` for another tenant's, exactly as for a missing one."""

    _precondition: Callable[[Operation], bool] | None = None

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
        check_one_or_all("tenant", tenant, all_tenants)
        if state is not None and state not in MOVES:
            raise ValueError(f"state is {state!r}; give one of {', '.join(MOVES)}.")
        if limit is not None and not (isinstance(limit, int) and 0 < limit < 2**31):
            raise ValueError(f"limit is {limit!r}; give a whole number from 1, or None for all.")

        for what, name in (("user", user), ("resource", resource), ("run_id", run_id)):
            if name is not None:
                check_name(what, name)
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
        return await self._required_ledger.read(
            lambda tx: [public_operation(record) for record in tx.operations.page(listing)]
        )

    async def operation(self, id: str, *, tenant: str) -> Operation:
        """One operation, as it stands now.

        Raises:
            LookupError: This tenant has no such operation. Another tenant's id is answered as a missing one is.
        """
        return public_operation(await self._get(id, tenant))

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
        return public_operation(reconciled.operation)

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
            TypeError: `result` is a coroutine, or a class such as `Rejected` with no parentheses.
            LookupError: This tenant has no such operation.
        """
        mistake = mistake_in(result)
        if mistake:
            raise mistake
        record = await self._get(id, tenant)
        if returned_error(result, of_write=True) is not None:
            raise ValueError("result reports a failure; give Rejected(code, message) if that is the service's word.")
        answer = service_answer(result, record, self._services.registry.get(record.tool))
        hear = partial(_record.hear, answer=answer, action="completed")
        before, after = await self._required_ledger.write(lambda tx: tx.operations.change(id, tenant, hear))
        self._services.reporter.note_contradiction(before, after)
        return public_operation(after)

    async def release(self, id: str, *, tenant: str, by: str) -> Operation:
        """Free the key of a settled operation, so that the same write can be made again on purpose.

        Raises:
            ValueError: It is not settled.
            LookupError: This tenant has no such operation.
        """
        return await self._decide(id, tenant, by, partial(_record.release, by=by))

    def _only_if(self, precondition: Callable[[Operation], bool]) -> Self:
        """A copy whose decisions raise `StaleDecision` unless the operation passes this test and they change it."""
        guarded = copy.copy(self)
        guarded._precondition = precondition
        return guarded

    async def _decide(
        self, id: str, tenant: str, by: str, how: Callable[[OperationRecord, float], OperationRecord]
    ) -> Operation:
        check_name("by", by)

        def change(record: OperationRecord, now: float) -> OperationRecord:
            if self._precondition is None:
                return how(record, now)
            if not self._precondition(public_operation(record)):
                raise StaleDecision
            changed = how(record, now)
            if changed is record:
                raise StaleDecision
            return changed

        _, after = await self._required_ledger.write(lambda tx: tx.operations.change(id, tenant, change))
        return public_operation(after)

    operations_sync = blocking(operations)
    operation_sync = blocking(operation)
    approve_sync = blocking(approve)
    deny_sync = blocking(deny)
    reconcile_sync = blocking(reconcile)
    resolve_sync = blocking(resolve)
    complete_sync = blocking(complete)
    release_sync = blocking(release)


def _as_seconds(what: str, moment: datetime | None) -> float | None:
    if moment is None:
        return None
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise TypeError(f"{what} is {moment!r}; give a datetime with a time zone, such as datetime.now(UTC).")
    # A stored time is shown rounded to the microsecond, and must compare as it is shown.
    return moment.timestamp() - 0.5e-6
