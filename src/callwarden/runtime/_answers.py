"""What a model is told about an operation. Pure."""

import json

from callwarden.ledger._admission import Verdict
from callwarden.ledger._record import Record
from callwarden.runtime._services import FORBIDDEN
from callwarden.runtime._turn import Step
from callwarden.tools import _envelope
from callwarden.tools._calls import Result
from callwarden.tools._errors import ToolError, refusal

CANCELLED = refusal("CANCELLED", "The call was cancelled, and did nothing.")
PENDING = refusal("APPROVAL_REQUIRED", "Not done yet: a person must approve it first. Do not call it again.")
BEHIND_PENDING = refusal("APPROVAL_REQUIRED", "Not done yet: it follows a call that awaits approval.")
BEHIND_FAILED = refusal("DEPENDENCY_FAILED", "Not run: an earlier call that it depends on did not succeed.")
TAKEN = refusal("BUSY", "Not run: another operation on this record is still running. Try again later.")
NO_LEDGER = refusal("INTERNAL_ERROR", "Not run: it could not be recorded first.")
OUTDATED = refusal("UNSUPPORTED_VERSION", "Not run: the tool has changed. Call it again, by its present definition.")
NEEDLESS = refusal("CONFLICT", "Not run: an equal call has already been done.")

_NO_GUESS = "Do not send it again, and say neither that it succeeded nor that it failed."
UNKNOWN = refusal("OUTCOME_UNKNOWN", f"It may or may not have happened, and must be checked. {_NO_GUESS}")
_RUNNING = refusal("IN_PROGRESS", f"This very operation is still running. {_NO_GUESS}")
_EXPIRED = refusal("APPROVAL_EXPIRED", "Not done: the time for its approval ran out.")
_NOT_APPLIED = ToolError("NOT_APPLIED", "It was checked, and did not happen. It may be sent again.", retryable=True)
_HIDDEN = _envelope.without_data("Done, but the caller may not see the result.")
WITHHELD = _envelope.replayed(_HIDDEN)
_DONE = "has already been done."
_SHOWN = 2000  # characters of another operation's arguments, and of its result, that a conflict quotes
_WORDS = 320  # characters for a conflict's envelope, its tool's name and its own words


def of_own(step: Step, record: Record, *, visible: bool = True) -> Result:
    """The answer to a call from its own operation. Without `visible` the data is hidden, but never the status."""
    match record.state:
        case "succeeded":
            output = record.output if visible and record.output else _HIDDEN
            return step.answer("succeeded", output if step.attempts else _envelope.replayed(output))
        case "running" | "unknown":
            return step.fail(_RUNNING if record.state == "running" else UNKNOWN, "unknown")
        case "awaiting_approval" | "approved":
            return step.fail(PENDING, "awaiting_approval")
    if not visible:
        return step.fail(FORBIDDEN)
    if record.output is not None:
        return step.answer("failed", record.output, json.loads(record.output)["error"]["code"])
    if record.state == "denied":
        reason = next(ruling.reason for ruling in record.rulings if ruling.action == "denied")
        because = f" The reason given: {reason}" if reason else ""
        return step.fail(
            refusal("APPROVAL_DENIED", f"Not done: a person refused it. Do not propose it again.{because}")
        )
    return step.fail(_EXPIRED if record.state == "expired" else _NOT_APPLIED)


def of_other(step: Step, verdict: Verdict, *, same_user: bool, visible: bool) -> Result:
    """The answer to a call that another operation keeps from running. Another user's is never described."""
    kind, other = verdict
    # The verdict comes after the arguments, and must outlive `max_output`. Escaping can double their length.
    room = min(max(((step.tool._max_output if step.tool else 0) - _WORDS) // 2, 1), _SHOWN)
    call = f"{other.tool} {json.dumps(other.arguments, ensure_ascii=False)[:room]}" if visible else "an earlier call"
    if kind == "held":
        return step.fail(refusal("HELD", f"Not run: {call} may or may not have happened. {_NO_GUESS}"))
    if kind == "stale":
        has = "may have" if other.resource is None else "has"
        message = f"Not run: {call} was done earlier, and a later write {has} changed that record since."
        return step.fail(refusal("CONFLICT", message))
    if not visible and same_user and other.state == "succeeded":
        # This result ends the hold on its user, so it must give the status even when it hides the data.
        return step.fail(refusal("CONFLICT", f"Not run: {call} {_DONE}"), "failed", other.id)
    if not visible:
        return step.fail(refusal("CONFLICT", "Not run: it conflicts with another operation."))
    if other.state == "succeeded":
        data = json.dumps(json.loads(other.output or "{}").get("data"), ensure_ascii=False)[:_SHOWN]
        return step.fail(refusal("CONFLICT", f"Not run: {call} {_DONE} Its result: {data}"), "failed", other.id)
    standing = (
        f"may or may not have happened. {_NO_GUESS}" if other.state == "unknown" else "is waiting its turn to run."
    )
    return step.fail(refusal("CONFLICT", f"Not run: {call} has the same key, and {standing}"))
