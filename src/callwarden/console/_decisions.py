"""Turns a form that an operator submitted into `approve`, `deny` or `resolve` on the runtime.

A page may have been open for hours. So each form carries a stamp of the operation as its page showed it, and the
decision is recorded only if the operation still has that stamp.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from callwarden._internals import RuntimeView
from callwarden.schema._errors import Invalid, TooLarge
from callwarden.schema._json import ordinary, parse

if TYPE_CHECKING:
    from callwarden import Operation, Runtime

ACTIONS = ("approve", "deny", "resolve")


def stamp(operation: Operation) -> str:
    """Text that changes whenever something happens to the operation.

    The state alone would not do: an operation can be unknown again, after a new attempt that nobody has checked.
    """
    return f"{operation.state}.{len(operation.attempts)}.{len(operation.decisions)}"


async def submit_decision(
    runtime: Runtime, operation: Operation, action: str, form: Mapping[str, str], *, by: str
) -> None:
    """Record one of the `ACTIONS`.

    Raises:
        StaleDecision: The operation is no longer as the page showed it.
        ValueError: The form has a mistake, which the message explains to the operator.
    """
    guarded = RuntimeView(runtime).deciding_only_if(lambda current: stamp(current) == form.get("seen"))
    tenant = operation.caller.tenant
    if action == "approve":
        await guarded.approve(operation.id, tenant=tenant, by=by)
    elif action == "deny":
        reason = form.get("reason", "").strip()
        await guarded.deny(operation.id, tenant=tenant, by=by, reason=reason or None)
    else:
        happened, result = _read_resolution(form)
        await guarded.resolve(operation.id, tenant=tenant, by=by, happened=happened, result=result)


def _read_resolution(form: Mapping[str, str]) -> tuple[bool, Any]:
    """Whether the operator found that the write happened, and its result if they typed one."""
    if form.get("happened") not in ("yes", "no"):
        raise ValueError("Choose whether it happened.")
    happened = form["happened"] == "yes"
    typed_result = form.get("result", "").strip()
    if not typed_result:
        return happened, None
    if not happened:
        raise ValueError("An operation that did not happen has no result. Empty that field.")
    return happened, parse_typed_result(typed_result)


def parse_typed_result(text: str) -> Any:
    """The result of a write as an operator types it, here or in `ops resolve`. Raises `ValueError`."""
    try:
        return ordinary(parse(text))
    except (Invalid, TooLarge) as error:
        problem = error.problem if isinstance(error, Invalid) else "too long, or nested too deeply"
        raise ValueError(f'The result must be JSON, such as {{"refund_id": "re_1"}}: {problem}.') from None
