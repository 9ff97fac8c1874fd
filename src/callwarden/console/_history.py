"""What happened to an operation, in order and in words, for the console and for `ops show`. No I/O."""

import json
from datetime import datetime
from typing import NamedTuple

from callwarden.ledger._operation import Decision, Operation
from callwarden.tools._calls import Status

# For each outcome of an attempt: the words for it, and the status that a call would be given just after it.
_ATTEMPT_OUTCOMES: dict[str, tuple[str, Status]] = {
    "running": ("is running", "unknown"),
    "succeeded": ("succeeded", "succeeded"),
    "accepted": ("was accepted by the service, which had yet to finish", "accepted"),
    "rejected": ("was rejected by the service", "failed"),
    "refused": ("failed, and did nothing", "failed"),
    "absent": ("gave no answer, and was later found to have done nothing", "unknown"),
    "unknown": ("gave no clear answer", "unknown"),
}


class HistoryEvent(NamedTuple):
    """A request for approval, a decision or an attempt."""

    at: datetime
    text: str
    status: Status | None
    """The status that a call would be given just after it. None for an event that does not answer a call."""
    reason: str | None = None
    """The operator's own words, for a denial."""


def history(operation: Operation) -> list[HistoryEvent]:
    """The operation's events, oldest first."""
    events = []
    if operation.preview is not None:  # Only an operation that needed approval has a preview.
        events.append(HistoryEvent(operation.created_at, "Approval requested", "awaiting_approval"))
    events += [_decision_event(decision) for decision in operation.decisions]
    for attempt in operation.attempts:
        text, status = _ATTEMPT_OUTCOMES[attempt.outcome]
        if attempt.outcome == "unknown" and attempt.ended_at is None:
            text = "has not reported back: its worker was lost, or is still at work"
        events.append(HistoryEvent(attempt.ended_at or attempt.started_at, f"Attempt {attempt.number} {text}", status))
    return sorted(events, key=lambda event: event.at)


def _decision_event(decision: Decision) -> HistoryEvent:
    at, by = decision.at, decision.by
    verdict = "it happened" if decision.happened else "it did not happen"
    status: Status = "succeeded" if decision.happened else "failed"
    match decision.action:
        case "approved":
            changes = f", who changed {json.dumps(decision.changed, ensure_ascii=False)}" if decision.changed else ""
            return HistoryEvent(at, f"Approved by {by}{changes}", None)
        case "completed":
            return HistoryEvent(at, f"The service reported: {verdict}", status)
        case "rejected":
            return HistoryEvent(at, "The service refused it, or took it back", "failed")
        case "denied":
            return HistoryEvent(at, f"Denied by {by}", "failed", decision.reason)
        case "resolved":
            return HistoryEvent(at, f"Resolved by {by}: {verdict}", status)
        case "reconciled":
            return HistoryEvent(at, f"The service was asked: {verdict}", status)
        case "released":
            return HistoryEvent(at, f"Key released by {by}", None)
        case "contradicted":
            return HistoryEvent(at, "Contradicted: it had been recorded as failed, but it did happen", "succeeded")
