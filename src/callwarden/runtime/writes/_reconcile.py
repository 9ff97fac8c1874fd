"""Asking the service what became of an unknown or accepted operation, through the tool's `reconcile` callback.

A value means that it happened, unless it is `Accepted` or `Rejected`.
None means "not there", which is weaker: the request may still be on its way. It is
believed only once the tool's `settle` time has passed since the last attempt stopped.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from callwarden.ledger import _record
from callwarden.ledger._record import OperationRecord
from callwarden.ledger.sql._ledger import Ledger
from callwarden.runtime._services import Services, error_of
from callwarden.runtime.writes._service_answer import service_answer
from callwarden.runtime.writes._stored_call import arguments_for_callback, context_of
from callwarden.tools._effects import Write


class Reconciled(NamedTuple):
    operation: OperationRecord
    """As it stands now."""
    ask_again_in: float | None = None
    """Seconds until "not there" can be believed, if that was the answer and it came too early."""


async def change(
    ledger: Ledger, record: OperationRecord, how: Callable[[OperationRecord, float], OperationRecord]
) -> OperationRecord:
    """Apply one of the changes of `ledger/_record.py`, in a transaction of its own."""
    _, after = await ledger.write(lambda tx: tx.operations.change(record.id, record.tenant, how))
    return after


async def reconcile(
    services: Services, record: OperationRecord, deps: Any, *, keep_for: float | None = None, believe_none: bool = True
) -> Reconciled:
    """Ask once, and record the answer. Nothing is sent again.

    Args:
        keep_for: If it turns out not to have happened, keep it for another attempt for this many seconds.
        believe_none: False when `deps` are another user's, whose session at the service may not show this operation.
    """
    ledger = services.ledger
    assert ledger is not None
    # The time is taken before the question, because what counts is that the service was asked late enough.
    current, asked_at = await ledger.read(lambda tx: tx.operations.get(record.id, tenant=record.tenant))
    if current.state not in ("unknown", "accepted"):
        return Reconciled(current)
    rule_out = partial(_record.rule_out, asked_about=current, keep_for=keep_for)
    if current.state == "unknown" and not current.doubtful_attempts:
        # Its worker was lost between two attempts, so nothing is on its way.
        return Reconciled(await change(ledger, current, rule_out))
    tool = services.registry.get(current.tool)
    if tool is None or not isinstance(tool.effect, Write) or tool.effect.reconcile is None:
        return Reconciled(current)

    # This process knows of its own handlers, even when their leases could not be renewed.
    attempt_numbers = range(1, len(current.attempts) + 1)
    has_live_handler = any(ledger.keeps((current.id, number)) for number in attempt_numbers)
    ctx, args = context_of(current, deps), arguments_for_callback(tool, current)
    answer = await services.ask("reconcile", tool.effect.reconcile, tool, ctx, args)
    if error_of(answer, of_write=True) is not None:  # The question failed, which says nothing about the write.
        return Reconciled(current)

    if _is_truthy(answer.value):
        said = service_answer(answer.value, current, tool)
        return Reconciled(await change(ledger, current, partial(_record.hear, answer=said, action="reconciled")))
    # The service has said that it has an accepted write, so "not there" proves nothing about that.
    if answer.value is None and current.state == "unknown" and tool.effect.settle is not None and believe_none:
        too_early_by = current.quiet_since + tool.effect.settle - asked_at
        if too_early_by > 0:
            return Reconciled(current, ask_again_in=too_early_by)
        if not has_live_handler:
            return Reconciled(await change(ledger, current, rule_out))
    return Reconciled(current)


def _is_truthy(value: object) -> bool:
    try:
        return bool(value)
    except Exception:  # An array, for one, has no truth value.
        return False
