"""An operation as it is stored, and every change that it can undergo.

Each change is a pure function from a record and the time to a new record. A function that has nothing to change
returns the record that it was given, and the store then writes nothing. `_states.py` lists the moves that are allowed.

An operation is *in doubt* while nobody knows whether the service has carried it out. A *report* is the stored fact that
a result has told the model of a success. *Format 1* is the ledger of release 0.1.0, whose records must still be read.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from callwarden.ledger._states import IN_FLIGHT, LAPSES, MOVES, UNSTARTED, WITHOUT_EFFECT, State
from callwarden.ledger._totals import Share

# `refused` means that the handler said that it did nothing. `absent` means that the service was asked late enough,
# and had no trace of the request.
AttemptOutcome: TypeAlias = Literal["running", "succeeded", "accepted", "rejected", "refused", "absent", "unknown"]
Action: TypeAlias = Literal[
    "approved", "denied", "reconciled", "resolved", "released", "contradicted", "completed", "rejected"
]

EDITED = "edited"
"""Takes the place of `declarations` once an approver has changed an operation's arguments.

The operation is still indexed under the arguments that the model proposed, so a look-up by the new ones would miss it.
This value equals no real digest, which makes each call compare itself with the operation, as it does after a deploy.
"""


class AttemptRecord(NamedTuple):
    """One try at an operation. All times are seconds since 1970, by the database's clock."""

    started: float
    deadline: float
    lease: float
    """When the lease runs out. It is renewed for as long as the handler lives, even past its deadline."""
    outcome: AttemptOutcome = "running"
    ended: float | None = None


class DecisionRecord(NamedTuple):
    """What a person decided about an operation or, when `by` is None, what the service said about it."""

    action: Action
    by: str | None
    at: float
    reason: str | None = None
    """The reason for a denial, or the note on a resolution."""
    happened: bool | None = None
    changed: dict[str, Any] | None = None
    """For an approval, the arguments that the approver changed, with their new values."""


class Edit(NamedTuple):
    """An operation's arguments after an approver's changes. The first four fields replace those of the record."""

    arguments: dict[str, Any]
    sent: str
    fingerprint: str
    preview: str
    changed: dict[str, Any]


class ServiceAnswer(NamedTuple):
    """What the service says about a write, through its handler, `reconcile` or `complete`."""

    outcome: Literal["succeeded", "accepted", "rejected"]
    output: str


class AttemptEnd(NamedTuple):
    """What a worker learnt about its own attempt."""

    outcome: AttemptOutcome
    output: str | None = None
    still_running: bool = False
    """The handler is past its deadline, and cannot be stopped."""
    late: bool = False
    """The call no longer waits for this attempt, so its user may have been told that the outcome is unknown."""
    keep_for: float | None = None
    """Seconds for which to keep the operation running, because another attempt is coming."""


class SavedState(NamedTuple):
    """The state in an operation's row. The record's own may differ, if it has changed or lapsed since it was read."""

    state: State
    until: float | None
    was_unknown: bool


@dataclass(frozen=True, kw_only=True)
class OperationRecord:
    """One logical write, with all its attempts and decisions."""

    id: str
    tenant: str
    user: str | None
    scopes: tuple[str, ...]
    run_id: str
    conversation_id: str | None
    tool: str
    version: int
    arguments: dict[str, Any]
    sent: str
    """The arguments as the model wrote them, which give back the validated values when `arguments` cannot."""
    fingerprint: str
    """A digest of the validated arguments. Two calls have equal arguments when their fingerprints are equal."""
    resource: str | None
    keyed: bool
    """Whether its tool declares a key."""
    identity: str | None
    """A digest that two calls share when they are one operation. None with `dedupe=False`, or once released."""
    idempotent_for: float | None
    approval_ttl: float
    call_ids: tuple[str, ...]
    turn: str | None = None
    """The id of the turn that proposed it. Format 1 did not store it."""
    declarations: str = ""
    """A digest of how the write tools were declared when it was proposed. It is empty for format 1."""
    state: State = "running"
    until: float | None = None
    """When the state lapses: the approval expires, or the lease or the deadline passes."""
    rank: int | None = None
    """Its place among the writes started on its resource. Clocks can tie or step back, and this number cannot."""
    was_unknown: bool = False
    """It has been unknown, so its user may be trying again. A later attempt does not undo that, however it ends."""
    unreported: bool = False
    """It succeeded after having been in doubt, and no result has told its user yet."""
    first_report: int | None = None
    """For a success that was once in doubt, the number of the first report that told its user."""
    tracked: bool = True
    """Whether the ledger knows which turns were told of its success. Format 1 did not keep that."""
    max_output: int | None = None
    hide: tuple[str, ...] = ()
    """This and `max_output` are copied from its tool, for an operator or a webhook that stores a result without it."""
    has_shares: bool = False
    """It has taken a share of a limit, which it gives back if it fails."""
    requested_shares: list[dict[str, Any]] | None = None
    """For an approver to see, each `Share` that it would have taken when it asked for approval, as JSON values."""
    proposed: dict[str, Any] | None = None
    proposed_fingerprint: str | None = None
    """This and `proposed` keep what the model asked for, if an approver has changed the arguments."""
    preview: str | None = None
    output: str | None = None
    """The envelope of its result. While it is unknown, that of the last error that its service reported, if any."""
    attempts: tuple[AttemptRecord, ...] = ()
    decisions: tuple[DecisionRecord, ...] = ()
    created: float = 0.0
    updated: float = 0.0
    seq: int | None = None
    """Its place in the order of creation. The database assigns it, so it is None until the record is read back."""
    revision: int = 0
    """Counts its changes. An update names the revision that it read, and fails if there is a newer one."""
    stored: SavedState | None = field(default=None, compare=False, repr=False)
    """Set by the store when it reads or saves the record, so that it can tell what has changed. None for a new one."""

    def replace(self, **changes: Any) -> "OperationRecord":
        """A changed copy. Each write makes several, and `dataclasses.replace` takes ten times as long."""
        copy = object.__new__(OperationRecord)
        object.__setattr__(copy, "__dict__", self.__dict__ | changes)
        return copy

    @property
    def doubtful_attempts(self) -> list[AttemptRecord]:
        """The attempts that may have had an effect."""
        return [attempt for attempt in self.attempts if attempt.outcome in ("running", "unknown")]

    @property
    def quiet_since(self) -> float:
        """When the last doubtful attempt stopped. It lies in the future while one of them still holds its lease."""
        ends = [attempt.lease if attempt.ended is None else attempt.ended for attempt in self.doubtful_attempts]
        return max(ends, default=0.0)

    @property
    def settled_at(self) -> float:
        """When it was last attempted or decided. Unlike `updated`, a replay does not move it."""
        attempts = [attempt.ended or attempt.started for attempt in self.attempts]
        decisions = [decision.at for decision in self.decisions]
        return max(attempts + decisions, default=self.created)

    @property
    def succeeded_after_doubt(self) -> bool:
        return self.unreported or self.first_report is not None

    @property
    def edited(self) -> dict[str, Any] | None:
        """The arguments that an approver changed, with their new values."""
        return next((decision.changed for decision in self.decisions if decision.changed), None)

    def has_decision(self, action: Action, happened: bool | None = None) -> bool:
        return any((decision.action, decision.happened) == (action, happened) for decision in self.decisions)

    def same_user(self, other: "OperationRecord") -> bool:
        return (self.tenant, self.user) == (other.tenant, other.user)


def _move(record: OperationRecord, state: State, *, until: float | None = None, **changes: Any) -> OperationRecord:
    if state != record.state and state not in MOVES[record.state]:
        raise ValueError(f"Operation {record.id} is {record.state}; it cannot become {state}.")
    was_unknown = record.was_unknown or "unknown" in (record.state, state)
    return record.replace(state=state, until=until, was_unknown=was_unknown, **changes)


def _with_attempt(record: OperationRecord, number: int, attempt: AttemptRecord) -> OperationRecord:
    return record.replace(attempts=(*record.attempts[: number - 1], attempt, *record.attempts[number:]))


def _with_decision(record: OperationRecord, decision: DecisionRecord) -> OperationRecord:
    return record.replace(decisions=(*record.decisions, decision))


def as_of(record: OperationRecord, now: float) -> OperationRecord:
    """The record as it reads at that time: an old request has expired, and a silent worker's write is unknown."""
    if record.until is not None and record.until <= now:
        return _move(record, LAPSES[record.state])
    return record


# What a worker does with an operation.


def request_approval(
    record: OperationRecord, now: float, preview: str, shares: Sequence[Share] = ()
) -> OperationRecord:
    requested = [{**vars(share), "amount": str(share.amount), "at_most": str(share.at_most)} for share in shares]
    until = now + record.approval_ttl
    return record.replace(state="awaiting_approval", until=until, preview=preview, requested_shares=requested or None)


def withdraw(record: OperationRecord, now: float, *, output: str) -> OperationRecord:
    """Take back an operation that must no longer start. `output` tells its call why. A started one is left alone."""
    if record.state not in UNSTARTED:
        return record
    return _move(record, "expired", output=output)


def start(record: OperationRecord, now: float, *, lease: float, timeout: float) -> OperationRecord:
    """Begin an attempt. The operation reads as unknown as soon as either its lease or its timeout runs out."""
    attempt = AttemptRecord(started=now, deadline=now + timeout, lease=now + lease)
    return _move(record, "running", until=now + min(lease, timeout), attempts=(*record.attempts, attempt))


def may_resend(record: OperationRecord, now: float, *, window: float | None, timeout: float) -> bool:
    """Whether another attempt cannot double the effect. `window` is the tool's `idempotent_for` today."""
    if not record.doubtful_attempts:
        return record.state in IN_FLIGHT
    # The service only knows the idempotency key if the tool also declared it when the first attempt was sent.
    if record.state != "unknown" or window is None or record.idempotent_for is None:
        return False
    window = min(window, record.idempotent_for)
    # The request has to arrive inside the window, not just leave inside it.
    arrives_by = now + min(timeout, window / 4)
    return arrives_by < record.attempts[0].started + window


def restart(
    record: OperationRecord, now: float, *, after: int, window: float | None, lease: float, timeout: float
) -> OperationRecord:
    """Begin the attempt that follows number `after`, unless another worker has begun it, or it is not safe."""
    if len(record.attempts) != after or not may_resend(record, now, window=window, timeout=timeout):
        return record
    return start(record, now, lease=lease, timeout=timeout)


def renew(record: OperationRecord, now: float, *, number: int, lease: float) -> OperationRecord:
    """Note that an attempt's handler is still alive. An operation that has lapsed stays unknown."""
    attempt = record.attempts[number - 1]
    if attempt.ended is not None:
        return record
    record = _with_attempt(record, number, attempt._replace(lease=now + lease))
    if record.state == "running" and number == len(record.attempts):
        return record.replace(until=min(now + lease, attempt.deadline))
    return record


def end_attempt(record: OperationRecord, now: float, *, number: int, end: AttemptEnd) -> OperationRecord:
    """Record how an attempt ended. A success always counts; otherwise only the latest attempt moves a running write."""
    attempt = record.attempts[number - 1]
    if attempt.ended is None:
        ended = None if end.still_running else now
        record = _with_attempt(record, number, attempt._replace(outcome=end.outcome, ended=ended))
    is_latest = number == len(record.attempts)
    if end.outcome == "rejected":
        return _reject(record, now, end.output)
    if end.outcome == "succeeded" or end.outcome == "accepted":
        # The attempts are looked at too, because a record of format 1 lacks `was_unknown`.
        was_in_doubt = end.late or record.was_unknown or record.state != "running" or bool(record.doubtful_attempts)
        return _succeed(record, now, end.outcome, end.output, was_in_doubt=was_in_doubt)
    if record.state not in IN_FLIGHT or (record.state == "running" and not is_latest):
        return record
    if record.doubtful_attempts:  # This attempt or an earlier one may have had an effect, so the write cannot fail.
        reason = end.output if end.outcome == "unknown" else None
        return _move(record, "unknown", output=reason or record.output)
    return _fail_or_keep(record, now, end.output, end.keep_for if is_latest else None)


def _succeed(
    record: OperationRecord, now: float, state: State, output: str | None, *, was_in_doubt: bool
) -> OperationRecord:
    """Move to "succeeded" or "accepted". Answers can come twice or out of order, so an outdated one is ignored."""
    if not _is_news(record, state):
        return record
    if record.state == "accepted":  # Its user may know of it already, and has no reason to ask for it again.
        return _move(record, state, output=output)
    if record.state == "failed":
        record = _with_decision(record, DecisionRecord("contradicted", None, now, happened=True))
    return _move(record, state, output=output, unreported=was_in_doubt, tracked=True)


def _is_news(record: OperationRecord, state: State) -> bool:
    """Whether this success or acceptance is neither known already, nor overtaken by a success or a rejection."""
    return record.state not in ("succeeded", state) and not record.has_decision("rejected", happened=False)


def _reject(record: OperationRecord, now: float, output: str | None) -> OperationRecord:
    """The service has the request, and refused it or took it back. That is final."""
    if record.has_decision("rejected", happened=False):
        return record
    record = _with_decision(record, DecisionRecord("rejected", None, now, happened=False))
    return _move(record, "failed", output=output, unreported=False)


def _fail_or_keep(record: OperationRecord, now: float, output: str | None, keep_for: float | None) -> OperationRecord:
    """Nothing has happened so far. The write fails, unless it is to stay running until its next attempt."""
    if keep_for is None:
        return _move(record, "failed", output=output)
    return _move(record, "running", until=now + keep_for)


# What the service says, when `reconcile` asks it or through a webhook.


def hear(record: OperationRecord, now: float, *, answer: ServiceAnswer, action: Action) -> OperationRecord:
    """Record what the service has said. `action` says how it came. Raises `ValueError` if nothing was ever sent."""
    if not record.attempts:
        raise ValueError(f"Operation {record.id} is {record.state}; it was never sent, so it cannot be {action}.")
    if answer.outcome == "rejected":
        return _reject(record, now, answer.output)
    if not _is_news(record, answer.outcome):
        return record
    record = _with_decision(record, DecisionRecord(action, None, now, happened=True))
    return _succeed(record, now, answer.outcome, answer.output, was_in_doubt=True)


def rule_out(
    record: OperationRecord, now: float, *, asked_about: OperationRecord, keep_for: float | None
) -> OperationRecord:
    """Record that the service has no trace of the write.

    `asked_about` is the record as it was when the service was asked. If an attempt has begun or changed since then, the
    answer proves nothing, and is ignored.
    """
    if record.state != "unknown" or record.attempts != asked_about.attempts:
        return record
    doubtful = record.doubtful_attempts
    if doubtful:
        attempts = [each._replace(outcome="absent") if each in doubtful else each for each in record.attempts]
        record = record.replace(attempts=tuple(attempts))
        record = _with_decision(record, DecisionRecord("reconciled", None, now, happened=False))
    return _fail_or_keep(record, now, None, keep_for)


# What a person decides. The same decision twice changes nothing, and one that comes too late raises `ValueError`.


def _decide(record: OperationRecord, decision: DecisionRecord, *, allowed_in: tuple[State, ...]) -> OperationRecord:
    if record.state not in allowed_in:
        raise ValueError(f"Operation {record.id} is {record.state}; it cannot be {decision.action}.")
    return _with_decision(record, decision)


def approve(record: OperationRecord, now: float, *, by: str, edit: Edit | None = None) -> OperationRecord:
    if edit is not None and edit.fingerprint == record.fingerprint:
        edit = None  # It changes nothing.
    if record.has_decision("approved") and record.state not in ("denied", "expired"):
        if edit is not None:
            raise ValueError(f"Operation {record.id} has already been approved, with other arguments.")
        return record
    decision = DecisionRecord("approved", by, now, changed=None if edit is None else edit.changed)
    record = _decide(record, decision, allowed_in=("awaiting_approval",))
    if edit is not None:
        record = record.replace(
            proposed=record.arguments,
            proposed_fingerprint=record.fingerprint,
            arguments=edit.arguments,
            sent=edit.sent,
            fingerprint=edit.fingerprint,
            preview=edit.preview,
            declarations=EDITED,
        )
    return _move(record, "approved", until=now + record.approval_ttl)


def deny(record: OperationRecord, now: float, *, by: str, reason: str | None) -> OperationRecord:
    if record.state == "denied":
        return record
    record = _decide(record, DecisionRecord("denied", by, now, reason), allowed_in=UNSTARTED)
    return _move(record, "denied")


def resolve(
    record: OperationRecord, now: float, *, by: str, happened: bool, output: str | None, note: str | None = None
) -> OperationRecord:
    state: State = "succeeded" if happened else "failed"
    if record.state == state and record.has_decision("resolved", happened):
        return record
    record = _decide(record, DecisionRecord("resolved", by, now, note, happened), allowed_in=("unknown",))
    if happened:
        return _succeed(record, now, "succeeded", output, was_in_doubt=True)
    return _move(record, "failed", output=output)


def release(record: OperationRecord, now: float, *, by: str) -> OperationRecord:
    """Free the key of a success, so that the same write can be made again on purpose."""
    if record.state in WITHOUT_EFFECT or record.has_decision("released"):
        return record
    record = _decide(record, DecisionRecord("released", by, now), allowed_in=("succeeded",))
    return record.replace(identity=None)
