"""An operation's request for approval, its decisions and its attempts, as one list in order of time. No I/O.

The pages, the export and `ops show` all tell an operation's story from this list.
"""

import json
from datetime import datetime
from typing import NamedTuple

from callwarden.console._language import language
from callwarden.ledger._operation import Attempt, Decision, Operation
from callwarden.tools._calls import Status

# The status that a call would be given just after each kind of event. The other kinds do not answer a call.
_STATUS_AFTER: dict[str, Status] = {
    "approval_requested": "awaiting_approval",
    "denied": "failed",
    "rejected": "failed",
    "contradicted": "succeeded",
    **dict.fromkeys(("resolved_happened", "reconciled_happened", "completed_happened"), "succeeded"),
    **dict.fromkeys(("resolved_not_happened", "reconciled_not_happened"), "failed"),
    "attempt_succeeded": "succeeded",
    "attempt_accepted": "accepted",
    **dict.fromkeys(("attempt_rejected", "attempt_refused"), "failed"),
    **dict.fromkeys(("attempt_running", "attempt_absent", "attempt_unknown", "attempt_silent"), "unknown"),
}


class HistoryEvent(NamedTuple):
    """A request for approval, a decision or an attempt."""

    at: datetime
    kind: str
    """Its name in the export, and the key of its wording in the section "history" of each language."""
    by: str | None = None
    attempt: int | None = None
    changes: str | None = None
    """The arguments that an approver changed, as JSON."""
    reason: str | None = None
    """The person's own words: the reason for a denial, or the note on a resolution."""

    @property
    def status(self) -> Status | None:
        return _STATUS_AFTER.get(self.kind)

    @property
    def text(self) -> str:
        """In English, for the command line."""
        return language("en").wording(f"history.{self.kind}").format(**self._asdict())


def history(operation: Operation) -> list[HistoryEvent]:
    """The operation's events, oldest first."""
    events = []
    if operation.preview is not None:  # Only an operation that needed approval has a preview.
        events.append(HistoryEvent(operation.created_at, "approval_requested"))
    events += map(_decision_event, operation.decisions)
    events += map(_attempt_event, operation.attempts)
    return sorted(events, key=lambda event: event.at)


def _attempt_event(attempt: Attempt) -> HistoryEvent:
    is_silent = attempt.outcome == "unknown" and attempt.ended_at is None
    kind = "attempt_silent" if is_silent else f"attempt_{attempt.outcome}"
    return HistoryEvent(attempt.ended_at or attempt.started_at, kind, attempt=attempt.number)


def _decision_event(decision: Decision) -> HistoryEvent:
    kind: str = decision.action
    changes = None
    if decision.changed:
        kind = "approved_with_changes"
        changes = json.dumps(decision.changed, ensure_ascii=False)
    elif kind in ("resolved", "reconciled", "completed"):
        kind += "_happened" if decision.happened else "_not_happened"
    return HistoryEvent(decision.at, kind, by=decision.by, changes=changes, reason=decision.reason or decision.note)
