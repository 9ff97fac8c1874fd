"""An operation as the application sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from callwarden.ledger._record import Action, AttemptOutcome, AttemptRecord, DecisionRecord, OperationRecord
from callwarden.ledger._states import UNSTARTED, State
from callwarden.tools import _envelope
from callwarden.tools._context import Caller

# `datetime` goes no further. An `approval_ttl` that is meant as "for ever" may.
_END_OF_YEAR_9999 = datetime(9999, 12, 31, tzinfo=UTC).timestamp()


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One try at an operation. `refused` and `absent` both mean that it is known to have done nothing."""

    number: int
    outcome: AttemptOutcome
    started_at: datetime
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Decision:
    """Who decided what, and when. `by` is None where the service's own word settled the matter."""

    action: Action
    by: str | None
    at: datetime
    reason: str | None
    happened: bool | None
    changed: Mapping[str, Any] | None = None
    """For an approval, the arguments that the approver changed, with their new values."""
    note: str | None = None
    """For a resolution, what the person wrote for their team. Unlike the `reason` for a denial, no model reads it."""


@dataclass(frozen=True, kw_only=True)
class Operation:
    """One logical write, as it stood when it was read. Times are in UTC, by the database's clock."""

    id: str
    tool: str
    version: int
    arguments: Mapping[str, Any]
    """What runs: validated, with defaults filled in, as JSON values."""
    proposed: Mapping[str, Any] = field(default_factory=dict)
    """What the model asked for. It differs from `arguments` only if an approver has changed them."""
    state: State
    preview: str | None
    caller: Caller
    run_id: str
    conversation_id: str | None
    resource: str | None
    call_ids: tuple[str, ...]
    attempts: tuple[Attempt, ...]
    decisions: tuple[Decision, ...]
    result: Any
    """The data of a success, as JSON values."""
    error: Mapping[str, Any] | None
    """The code and message of the `ToolError` that it failed with or, while it is unknown, its service's error."""
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None
    """When a request for approval, or the approval, runs out."""


def caller_of(record: OperationRecord) -> Caller:
    return Caller(tenant=record.tenant, user=record.user, scopes=record.scopes)


def present(record: OperationRecord) -> Operation:
    envelope = _envelope.read(record.output or "{}")
    return Operation(
        id=record.id,
        tool=record.tool,
        version=record.version,
        arguments=record.arguments,
        proposed=record.arguments if record.proposed is None else record.proposed,
        state=record.state,
        preview=record.preview,
        caller=caller_of(record),
        run_id=record.run_id,
        conversation_id=record.conversation_id,
        resource=record.resource,
        call_ids=record.call_ids,
        attempts=tuple(_attempt(record, number, attempt) for number, attempt in enumerate(record.attempts, 1)),
        decisions=tuple(map(_decision, record.decisions)),
        result=envelope.get("data"),
        error=envelope.get("error"),
        created_at=_time(record.created),
        updated_at=_time(record.updated),
        expires_at=_time(record.until) if record.until is not None and record.state in UNSTARTED else None,
    )


def _attempt(record: OperationRecord, number: int, attempt: AttemptRecord) -> Attempt:
    current = record.state == "running" and number == len(record.attempts)
    return Attempt(
        number=number,
        outcome="unknown" if attempt.outcome == "running" and not current else attempt.outcome,
        started_at=_time(attempt.started),
        ended_at=None if attempt.ended is None else _time(attempt.ended),
    )


def _decision(stored: DecisionRecord) -> Decision:
    fields = {**stored._asdict(), "at": _time(stored.at)}
    if stored.action == "resolved":  # A note is stored as the reason, so that a worker of format 1 can read the record.
        fields.update(reason=None, note=stored.reason)
    return Decision(**fields)


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(min(seconds, _END_OF_YEAR_9999), UTC)
