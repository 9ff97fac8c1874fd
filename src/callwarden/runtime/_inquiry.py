"""Asking the service what became of an unknown operation."""

import contextlib
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from callwarden.ledger import _record
from callwarden.ledger._operation import caller_of
from callwarden.ledger._record import Record
from callwarden.ledger.sql._ledger import Ledger
from callwarden.runtime._services import Services, reported_failure
from callwarden.tools import _envelope
from callwarden.tools._context import Context
from callwarden.tools._effects import Write
from callwarden.tools._tool import Tool


def revive(tool: Tool, record: Record) -> dict[str, Any] | None:
    """The validated arguments that the operation was made with; None if the tool can no longer take exactly those."""

    def with_stored_defaults() -> dict[str, Any]:  # for a default that varies, beside a secret or a converted value
        return tool._validate(_filled(json.loads(record.sent), record.arguments))

    for rebuild in (
        partial(tool._validate, record.sent),
        partial(tool._restore, record.arguments),
        with_stored_defaults,
    ):
        with contextlib.suppress(Exception):
            if tool._fingerprint(args := rebuild()) == record.fingerprint:
                return args
    return None


def _filled(sent: Any, stored: Any) -> Any:
    if isinstance(sent, dict) and isinstance(stored, dict):
        return stored | {name: _filled(value, stored.get(name)) for name, value in sent.items()}
    if isinstance(sent, list) and isinstance(stored, list) and len(sent) == len(stored):
        return list(map(_filled, sent, stored))
    return stored if sent is None else sent


def stored_arguments(tool: Tool, record: Record) -> dict[str, Any]:
    """For a callback: as validated values if they still fit the tool, and otherwise as the JSON that was stored."""
    args = revive(tool, record)
    return dict(record.arguments) if args is None else args


async def change(ledger: Ledger, record: Record, how: Callable[[Record, float], Record]) -> Record:
    return (await ledger.write(lambda tx: tx.operations.change(record.id, record.tenant, how)))[1]


async def inquire(
    services: Services, record: Record, deps: Any, *, pause: float | None = None, believe_none: bool = True
) -> tuple[Record, float | None]:
    """Reconcile once. Gives the operation as it then stands and, if the service had no trace of it but it was too
    early to believe that, the seconds still to wait. With `pause`, one that is ruled out is kept for a new attempt.

    `believe_none` is off when `deps` are another user's: their session at the service may not show this operation.
    """
    ledger = services.ledger
    assert ledger is not None
    # The time is taken before the question: what counts is that the service was asked late enough.
    seen, asked_at = await ledger.read(lambda tx: tx.operations.get(record.id, tenant=record.tenant))
    if seen.state != "unknown":
        return seen, None
    rule_out = partial(_record.rule_out, seen=seen, pause=pause)
    if not seen.doubts:  # its worker was lost between two attempts
        return await change(ledger, seen, rule_out), None
    tool = services.registry.get(seen.tool)
    if tool is None or not isinstance(effect := tool.effect, Write) or effect.reconcile is None:
        return seen, None
    # This process knows of its own handlers even when their leases could not be renewed.
    alive = any(ledger.keeps((seen.id, number)) for number in range(1, len(seen.attempts) + 1))
    ctx = Context(
        caller=caller_of(seen),
        deps=deps,
        tool=seen.tool,
        call_id=seen.call_ids[0],
        run_id=seen.run_id,
        operation_id=seen.id,
        attempt=len(seen.attempts),
    )
    answer = await services.ask("reconcile", effect.reconcile, tool, ctx, stored_arguments(tool, seen))
    if answer.error is None and answer.value is None and effect.settle is not None and believe_none:
        if (left := seen.quiet_since + effect.settle - asked_at) > 0:
            return seen, left
        if not alive:
            return await change(ledger, seen, rule_out), None
    elif answer.error is None and _is_proof(answer.value) and not reported_failure(answer):
        output = _envelope.success_of_write(answer.value, tool._max_output)
        return await change(ledger, seen, partial(_record.found, output=output)), None
    return seen, None


def _is_proof(value: object) -> bool:
    try:
        return bool(value)
    except Exception:  # such as an array, which has no truth value
        return False
