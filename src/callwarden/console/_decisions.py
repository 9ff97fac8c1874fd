"""A submitted form as a change to an operation, made only if the operation is still as its page showed it. Pure."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from callwarden.ledger import _record
from callwarden.ledger._operation import Operation, present
from callwarden.ledger._record import Record
from callwarden.schema._errors import Invalid, TooLarge
from callwarden.schema._json import ordinary, parse
from callwarden.tools import _envelope

Change = Callable[[Record, float], Record]


class Stale(Exception):
    """The operation has moved on since the page was drawn."""


def stamp(operation: Operation) -> str:
    """The state alone is not enough: an operation can be unknown again, after an attempt that nobody checked."""
    return f"{operation.state}.{len(operation.attempts)}.{len(operation.decisions)}"


def read_decision(action: str, form: Mapping[str, str], by: str) -> Change:
    """Raises `ValueError` for a form that its sender must mend."""
    change = _change(action, form, by)

    def if_unchanged(record: Record, now: float) -> Record:
        if stamp(present(record)) != form.get("seen") or (changed := change(record, now)) is record:
            raise Stale
        return changed

    return if_unchanged


def read_result(text: str) -> Any:
    """What an operator types as the result of a write."""
    try:
        return ordinary(parse(text))
    except (Invalid, TooLarge) as error:
        problem = error.problem if isinstance(error, Invalid) else "too long, or nested too deeply"
        raise ValueError(f'The result must be JSON, such as {{"refund_id": "re_1"}}: {problem}.') from None


def _change(action: str, form: Mapping[str, str], by: str) -> Change:
    if action == "approve":
        return partial(_record.approve, by=by)
    if action == "deny":
        return partial(_record.deny, by=by, reason=form.get("reason", "").strip() or None)
    if form.get("happened") not in ("yes", "no"):
        raise ValueError("Choose whether it happened.")
    happened, result = form["happened"] == "yes", form.get("result", "").strip()
    if result and not happened:
        raise ValueError("An operation that did not happen has no result. Empty that field.")
    output = _envelope.success(read_result(result) if result else None) if happened else None
    return partial(_record.resolve, by=by, happened=happened, output=output)
