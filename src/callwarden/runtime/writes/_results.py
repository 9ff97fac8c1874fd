"""What a model is told about a write: from the call's own operation, or from the verdict that refused it. Pure."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from callwarden.ledger._digests import digest
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._states import SUCCESSES
from callwarden.ledger._totals import Share, Total
from callwarden.runtime._services import FORBIDDEN
from callwarden.runtime._turn import ActiveCall
from callwarden.runtime.writes._service_answer import NOT_FINAL, edited_field
from callwarden.schema._errors import quote
from callwarden.tools import _envelope
from callwarden.tools._calls import Result
from callwarden.tools._errors import ToolError, refusal
from callwarden.tools._hide import hide
from callwarden.tools._tool import Tool

CANCELLED = refusal("CANCELLED", "The call was cancelled, and did nothing.")
PENDING = refusal("APPROVAL_REQUIRED", "Not done yet: a person must approve it first. Do not call it again.")
BEHIND_PENDING = refusal("APPROVAL_REQUIRED", "Not done yet: it follows a call that awaits approval.")
BEHIND_FAILED = refusal("DEPENDENCY_FAILED", "Not run: an earlier call that it depends on did not succeed.")
RESOURCE_BUSY = refusal("BUSY", "Not run: another operation on this record is still running. Try again later.")
NO_LEDGER = refusal("INTERNAL_ERROR", "Not run: it could not be recorded first.")
OUTDATED = refusal("UNSUPPORTED_VERSION", "Not run: the tool has changed. Call it again, by its present definition.")

WITHDRAWN = {
    "outdated": OUTDATED,
    "corrected": refusal(
        "CONFLICT",
        "Not run: a later call, with other arguments, has replaced it. That call may not have run either. "
        "Call again only if the user asks again.",
    ),
    "already done": refusal("CONFLICT", "Not run: while it waited, another write was made that may have replaced it."),
}
"""For each reason of a `Withdraw` verdict, what the withdrawn operation tells the calls that it answers."""

_NO_GUESS = "Do not send it again, and say neither that it succeeded nor that it failed."
UNKNOWN = refusal("OUTCOME_UNKNOWN", f"It may or may not have happened, and must be checked. {_NO_GUESS}")
_STILL_RUNNING = refusal("IN_PROGRESS", f"This very operation is still running. {_NO_GUESS}")
_EXPIRED = refusal("APPROVAL_EXPIRED", "Not done: the time for its approval ran out.")
_NOT_APPLIED = ToolError("NOT_APPLIED", "It was checked, and did not happen. It may be sent again.", retryable=True)
KEY_OF_ANOTHER_USER = refusal("CONFLICT", "Not run: it conflicts with another operation.")
_WITHOUT_DATA = {
    "succeeded": _envelope.without_data("Done, but the caller may not see the result."),
    "accepted": _envelope.with_fields(_envelope.success(None), NOT_FINAL),
}
WITHHELD = _envelope.replayed(_WITHOUT_DATA["succeeded"])

MOST_DESCRIBED = 50  # Operations that one refusal describes. Any others are only counted.
_LONGEST_QUOTE = 2000  # Characters of another operation's arguments, and of its result.
_MARK_LENGTH = 12
_OWN_WORDS = 342  # Characters that a refusal needs for its envelope, the tool's name and its first sentence.


def from_own_operation(call: ActiveCall, operation: OperationRecord, *, visible: bool = True) -> Result:
    """Without `visible`, the caller may no longer see the data. The status is told all the same."""
    result = _from_state(call, operation, visible)
    if visible and operation.proposed is not None:
        return replace(result, output=_envelope.with_fields(result.output, edited_field(operation)))
    return result


def _from_state(call: ActiveCall, operation: OperationRecord, visible: bool) -> Result:
    match operation.state:
        case "succeeded" | "accepted":
            output = _as_hidden_today(operation, call.tool) if visible else _WITHOUT_DATA[operation.state]
            if not call.attempts:
                output = _envelope.replayed(output)
            return call.answer(operation.state, output, shows=[operation])
        case "running":
            return call.fail(_STILL_RUNNING, "unknown")
        case "unknown":
            return call.fail(_unknown_with_reason(operation) if visible else UNKNOWN, "unknown")
        case "awaiting_approval" | "approved":
            return call.fail(PENDING, "awaiting_approval")
    if not visible:
        return call.fail(FORBIDDEN)
    if operation.output is not None:
        return call.answer("failed", operation.output, _envelope.read(operation.output)["error"]["code"])
    if operation.state == "denied":
        return call.fail(_denial(operation))
    return call.fail(_EXPIRED if operation.state == "expired" else _NOT_APPLIED)


def _unknown_with_reason(operation: OperationRecord) -> ToolError:
    """The reason comes last, so that a long one is what gets shortened."""
    if operation.output is None:
        return UNKNOWN
    reason = _envelope.read(operation.output)["error"]["message"]
    return refusal(UNKNOWN.code, f"{UNKNOWN.message} The error that was reported: {reason}")


def _as_hidden_today(operation: OperationRecord, tool: Tool | None) -> str:
    """A success's envelope. If its tool hides more than it did when that was stored, that is masked as well."""
    output = operation.output or _WITHOUT_DATA[operation.state]
    if tool is None or set(tool._hide) <= set(operation.hide):
        return output
    envelope = _envelope.read(output)
    return quote({**envelope, "data": hide(envelope.get("data"), tool._hide)})


def _denial(operation: OperationRecord) -> ToolError:
    message = "Not done: a person refused it. Do not propose it again."
    reason = next(decision.reason for decision in operation.decisions if decision.action == "denied")
    return refusal("APPROVAL_DENIED", f"{message} The reason given: {reason}" if reason else message)


def still_waiting(call: ActiveCall, operation: OperationRecord, obstacle: str | None) -> Result:
    """The call's operation has not started and still may, so its turn stays open. `obstacle` is an error code."""
    if operation.state == "awaiting_approval":
        return call.fail(PENDING, "awaiting_approval")
    message = f"Not done yet: it is approved, but cannot start for now ({obstacle}). Do not call it again."
    return call.fail(refusal("APPROVAL_REQUIRED", message), "awaiting_approval")


class Other(NamedTuple):
    """An operation that keeps a call from running, and how much the caller may learn of it."""

    operation: OperationRecord
    is_callers: bool
    """The same user made it."""
    visible: bool
    """The caller may see its arguments and its result. Another user's operation is never visible."""
    tool: Tool | None = None


def held(call: ActiveCall, other: Other) -> Result:
    message = f"Not run: {_describe(other, _room(call, 1))} may or may not have happened. {_NO_GUESS}"
    return call.fail(refusal("HELD", message), details=_earlier(other))


def already_done(call: ActiveCall, others: Sequence[Other], *, equal_was_overwritten: bool) -> Result:
    """Shows the successes that the turn had not seen, so that the next turn has seen them."""
    described = others[:MOST_DESCRIBED]
    room = _room(call, len(described))
    first, *rest = described
    sentences = [
        f"Not run: {_describe(first, room)} {_has_happened(first)}.",
        f"Since this same call was made, {_later_write(first)}." if equal_was_overwritten else "",
        "If the user still wants this call as well, it can be made again.",
        _its_result(first, room),
    ]
    for other in rest:
        sentences += [f"Also, {_describe(other, room)} {_has_happened(other)}.", _its_result(other, room)]
    if len(others) > len(described):
        sentences.append(f"So have {len(others) - len(described)} earlier calls.")
    message = " ".join(sentence for sentence in sentences if sentence)
    shown = [other.operation for other in others]
    # An application may redact the message, which quotes data. A later history is then recognized by the mark.
    mark = digest("shown", *(operation.id for operation in shown))[:_MARK_LENGTH]
    details = _earlier(first, may_repeat=True) | {"mark": mark}
    return call.fail(refusal("CONFLICT", message), shows=shown, details=details)


def key_taken(call: ActiveCall, holder: Other) -> Result:
    operation, room = holder.operation, _room(call, 1)
    if holder.is_callers and operation.state in SUCCESSES:
        message = f"Not run: {_describe(holder, room)} {_has_happened(holder)}. {_its_result(holder, room)}".strip()
        return call.fail(refusal("CONFLICT", message), shows=[operation], details=_earlier(holder))
    if not holder.visible:
        return call.fail(KEY_OF_ANOTHER_USER)
    if operation.state == "unknown":
        standing = f"may or may not have happened. {_NO_GUESS}"
    else:
        standing = "is waiting its turn to run."
    message = f"Not run: {_describe(holder, room)} has the same key, and {standing}"
    return call.fail(refusal("CONFLICT", message), details=_earlier(holder))


def overwritten(call: ActiveCall, earlier: Other) -> Result:
    message = f"Not run: {_describe(earlier, _room(call, 1))} was done earlier, and {_later_write(earlier)} since."
    return call.fail(refusal("CONFLICT", message), shows=[earlier.operation])


def limit_exceeded(call: ActiveCall, share: Share, total: Total, owner: str) -> Result:
    """Says how much room is left, unless that would show what another user has spent. `owner` names the caller."""
    message = f"Not run: it would pass the limit {share.limit!r}."
    details = {"limit": share.limit}
    if total.owner in (None, owner):
        details["room"] = format(total.room(share.at_most), "f")
        message += f" There is room for {details['room']} more, of {share.at_most:f}."
    return call.fail(refusal("LIMIT_EXCEEDED", message), details=details)


def _has_happened(other: Other) -> str:
    if other.operation.state == "accepted":
        return "has already been accepted by the service, which has yet to finish it"
    return "has already been done"


def _later_write(earlier: Other) -> str:
    # Without a resource, we only know that the same tool has written since.
    has = "may have" if earlier.operation.resource is None else "has"
    return f"a later write {has} changed that record"


def _earlier(other: Other, *, may_repeat: bool = False) -> dict[str, Any]:
    """What the message says of the other operation, for programs, which should not have to read its English."""
    earlier: dict[str, Any] = {"status": other.operation.state}
    if other.visible:
        earlier["tool"] = other.operation.tool
    if may_repeat:
        earlier["may_repeat"] = True
    return {"earlier": earlier}


def _room(call: ActiveCall, operations: int) -> int:
    """Characters for each quote. The verdict comes after the first, and must fit in `max_output` with it."""
    quotes = 2 * operations
    # Escaping can double the length of a quote.
    return max(1, min((call.max_output - _OWN_WORDS) // (2 * quotes), _LONGEST_QUOTE))


def _describe(other: Other, room: int) -> str:
    if not other.visible:
        return "an earlier call"
    arguments = json.dumps(other.operation.arguments, ensure_ascii=False)
    return f"{other.operation.tool} {arguments[:room]}"


def _its_result(other: Other, room: int) -> str:
    if not other.visible:
        return ""
    data = _envelope.read(_as_hidden_today(other.operation, other.tool)).get("data")
    return f"Its result: {json.dumps(data, ensure_ascii=False)[:room]}"
