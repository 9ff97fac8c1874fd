"""A worker's two duties towards operations: storing the states that time has changed, and asking the service."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from callwarden.ledger._operation import caller_of
from callwarden.ledger._record import OperationRecord, as_of
from callwarden.runtime._runtime import Runtime
from callwarden.runtime._turn import ActiveCall, Turn
from callwarden.runtime.writes._execution import Execution
from callwarden.runtime.writes._reconcile import reconcile
from callwarden.tools._calls import Call
from callwarden.tools._context import Caller
from callwarden.tools._effects import Write
from callwarden.worker._application import Callbacks

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

# The bounds, in seconds, of the wait between two questions about one operation. Within them the wait is as long as
# the operation is old, so it doubles each time.
SHORTEST_WAIT = 1.0
LONGEST_WAIT = 900.0


@dataclass(kw_only=True)
class StoreLapses:
    """Stores that an old request for approval has expired, or that a dead process's write is unknown.

    Every reader already sees them so. But only a stored change makes a notice, and wakes the run that waits for it.
    """

    runtime: Runtime
    head_start: float = 0.0

    def find(self, tx: Transaction, due_by: float, most: int) -> Sequence[str]:
        return tx.schedule.lapsed_operations(due_by, most)

    async def handle(self, item: str, due_by: float) -> None:
        def store(tx: Transaction) -> None:
            locked = tx.schedule.lock_operation(item)
            if locked is not None:
                lapsed = as_of(locked.operation, locked.now)
                if lapsed is not locked.operation:
                    tx.operations.save(lapsed, locked.now)

        await self.runtime._required_ledger.write(store)


class _Check(NamedTuple):
    """An operation that this worker has taken, in order to ask the service about it."""

    operation: OperationRecord
    age: float
    """Seconds since it was first sent."""
    may_resend: bool


@dataclass(kw_only=True)
class SettleOperations:
    """Does for an unknown operation what a repeat of its call would do, and asks about an accepted one."""

    runtime: Runtime
    callbacks: Callbacks
    max_age: float
    head_start: float = 0.0

    def __post_init__(self) -> None:
        # The tools of another application that shares the ledger are left to its own workers.
        self._writes = {tool.name: tool.effect for tool in self.runtime.tools if isinstance(tool.effect, Write)}
        self._with_reconcile = [name for name, effect in self._writes.items() if effect.reconcile is not None]

    def find(self, tx: Transaction, due_by: float, most: int) -> Sequence[str]:
        unknown = tx.schedule.operations_to_check("unknown", list(self._writes), due_by, most)
        return unknown + tx.schedule.operations_to_check("accepted", self._with_reconcile, due_by, most)

    async def handle(self, item: str, due_by: float) -> None:
        ledger = self.runtime._required_ledger
        check = await ledger.write(partial(self._take, item, due_by))
        if check is None:
            return
        try:
            await self._settle(check)
        finally:
            wait = min(max(check.age, SHORTEST_WAIT), LONGEST_WAIT)
            await ledger.write(lambda tx: tx.schedule.check_again_in(item, wait))

    def _take(self, operation_id: str, due_by: float, tx: Transaction) -> _Check | None:
        # This lease is not renewed. Two checks at once are safe, as two repeats of a call are.
        if not tx.schedule.take_check(operation_id, due_by=due_by, lease=self.runtime._required_ledger.lease):
            return None
        locked = tx.schedule.lock_operation(operation_id)
        assert locked is not None
        operation = locked.operation
        age = locked.now - operation.attempts[0].started
        is_still_wanted = age <= self.max_age and not tx.schedule.was_stopped(operation)
        return _Check(operation, age, may_resend=operation.state == "unknown" and is_still_wanted)

    async def _settle(self, check: _Check) -> None:
        operation = check.operation
        effect = self._writes[operation.tool]
        if operation.doubtful_attempts and effect.reconcile is None and effect.idempotent_for is None:
            return  # Only a person can settle it.
        stored_caller = caller_of(operation)
        caller = await self.callbacks.current_caller(stored_caller)
        async with self.callbacks.deps_for(caller or stored_caller) as deps:
            if caller is not None and check.may_resend:
                await self._recover(operation, caller, deps)
            else:
                await reconcile(self.runtime._services, operation, deps)

    async def _recover(self, operation: OperationRecord, caller: Caller, deps: Any) -> None:
        """Ask the service, and send the write again if its declarations make that safe and it is still authorized."""
        services = self.runtime._services
        proposed = Call(id=operation.call_ids[0], name=operation.tool, arguments=operation.sent)
        turn = Turn(calls=[proposed], caller=caller, key="", deps=deps, run_id=operation.run_id)
        call = ActiveCall(turn, 0, proposed, services.registry.get(operation.tool), operation=operation)
        execution = Execution(services, call, log=None)
        try:
            await execution.follow()
        finally:
            await execution.release()
