"""An operation as the application sees it.

The stored `OperationRecord` has leases, digests and other fields that may change between releases. `Operation` is the
public form, which leaves those out and gives times as `datetime`s.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from callwarden.ledger._record import Action, AttemptOutcome, AttemptRecord, DecisionRecord, OperationRecord
from callwarden.ledger._states import UNSTARTED, State
from callwarden.tools import _envelope
from callwarden.tools._context import Caller

# A `datetime` cannot be later than this, but an expiry can, if its `approval_ttl` is meant as "for ever".
_END_OF_YEAR_9999 = datetime(9999, 12, 31, tzinfo=UTC).timestamp()


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One try at an operation."""

    number: int
    """Which try it is, from 1."""
    outcome: AttemptOutcome
    """One of "running", "succeeded", "accepted", "rejected", "unknown", "refused" and "absent".

    The last two mean that it is known to have done nothing: its handler said so, or a later check did.
    """
    started_at: datetime
    """When its intent was committed, in UTC."""
    ended_at: datetime | None
    """When its handler ended, in UTC. None if it has not reported back."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    """Who decided what about an operation, and when."""

    action: Action
    """A person's is "approved", "denied", "resolved" or "released".

    On the word of the service or of a late handler, it is "reconciled", "completed", "rejected" or "contradicted".
    """
    by: str | None
    """The person's name. None where the service's own word settled the matter."""
    at: datetime
    """When it was recorded, in UTC."""
    reason: str | None
    """For a denial, the reason that the model reads."""
    happened: bool | None
    """For a decision that settles a doubt, whether the write happened."""
    changed: Mapping[str, Any] | None = None
    """For an approval, the arguments that the approver changed, with their new values."""
    note: str | None = None
    """For a resolution, what the person wrote for their team. Unlike the `reason` for a denial, no model reads it."""


@dataclass(frozen=True, kw_only=True)
class Operation:
    """One logical write, as it stood when it was read. Times are in UTC, by the database's clock."""

    id: str
    """What the handler gets as `ctx.operation_id`."""
    tool: str
    """The tool's declared name."""
    version: int
    """The version that the tool had when this was proposed."""
    arguments: Mapping[str, Any]
    """What runs: validated, with defaults filled in, as JSON values."""
    proposed: Mapping[str, Any] = field(default_factory=dict)
    """What the model asked for. It differs from `arguments` only if an approver has changed them."""
    state: State
    """Before it starts, one of "awaiting_approval", "approved", "denied" and "expired".

    Afterwards, one of "running", "accepted", "succeeded", "failed" and "unknown".
    """
    preview: str | None
    """What it would do, in words for an approver, if approval was asked for."""
    caller: Caller
    """On whose behalf it is made."""
    run_id: str
    """The run that proposed it."""
    conversation_id: str | None
    """That run's conversation, if it has one."""
    resource: str | None
    """The record that it touches, if its tool declares one."""
    call_ids: tuple[str, ...]
    """The ids of the calls that share it."""
    attempts: tuple[Attempt, ...]
    """Its tries, oldest first."""
    decisions: tuple[Decision, ...]
    """What was decided about it, oldest first."""
    result: Any
    """The data of a success, as JSON values."""
    error: Mapping[str, Any] | None
    """The code and message of the `ToolError` that it failed with or, while it is unknown, its service's error."""
    created_at: datetime
    """When it was first stored."""
    updated_at: datetime
    """When it last changed."""
    expires_at: datetime | None
    """When a request for approval, or the approval, runs out."""


def caller_of(record: OperationRecord) -> Caller:
    return Caller(tenant=record.tenant, user=record.user, scopes=record.scopes)


def public_operation(record: OperationRecord) -> Operation:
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
    # An attempt whose process has died is still stored as running. To the application it is unknown.
    is_current = record.state == "running" and number == len(record.attempts)
    return Attempt(
        number=number,
        outcome="unknown" if attempt.outcome == "running" and not is_current else attempt.outcome,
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
