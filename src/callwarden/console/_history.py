"""What happened to an operation, in order and in words, for the console and for `ops show`. Pure."""

from datetime import datetime
from typing import NamedTuple

from callwarden.ledger._operation import Decision, Operation
from callwarden.tools._calls import Status

_ATTEMPTS: dict[str, tuple[str, Status]] = {
    "running": ("is running", "unknown"),
    "succeeded": ("succeeded", "succeeded"),
    "refused": ("failed, and did nothing", "failed"),
    "absent": ("gave no answer, and was later found to have done nothing", "unknown"),
    "unknown": ("gave no clear answer", "unknown"),
}


class Happening(NamedTuple):
    at: datetime
    text: str
    status: Status | None
    """What a result given just after it would say."""
    reason: str | None = None


def history(operation: Operation) -> list[Happening]:
    happenings = []
    if operation.preview is not None:
        happenings.append(Happening(operation.created_at, "Approval requested", "awaiting_approval"))
    happenings += [_decided(decision) for decision in operation.decisions]
    for attempt in operation.attempts:
        text, status = _ATTEMPTS[attempt.outcome]
        if attempt.outcome == "unknown" and attempt.ended_at is None:
            text = "has not reported back: its worker was lost, or is still at work"
        happenings.append(Happening(attempt.ended_at or attempt.started_at, f"Attempt {attempt.number} {text}", status))
    return sorted(happenings, key=lambda happening: happening.at)


def _decided(decision: Decision) -> Happening:
    at, by = decision.at, decision.by
    verdict = "it happened" if decision.happened else "it did not happen"
    status: Status = "succeeded" if decision.happened else "failed"
    match decision.action:
        case "approved":
            return Happening(at, f"Approved by {by}", None)
        case "denied":
            return Happening(at, f"Denied by {by}", "failed", decision.reason)
        case "resolved":
            return Happening(at, f"Resolved by {by}: {verdict}", status)
        case "reconciled":
            return Happening(at, f"The service was asked: {verdict}", status)
        case "released":
            return Happening(at, f"Key released by {by}", None)
        case "contradicted":
            return Happening(at, "Contradicted: it had been recorded as failed, but it did happen", "succeeded")
