"""An operation as it is stored, and every change that it can undergo. Pure: the time is an argument."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from callwarden.ledger._states import IN_FLIGHT, LAPSES, MOVES, UNSTARTED, WITHOUT_EFFECT, State

# `refused`: the attempt said that it did nothing. `absent`: the service was asked, late enough, and had no trace.
Outcome: TypeAlias = Literal["running", "succeeded", "refused", "absent", "unknown"]
Action: TypeAlias = Literal["approved", "denied", "reconciled", "resolved", "released", "contradicted"]


class Try(NamedTuple):
    started: float
    deadline: float
    lease: float
    """Renewed for as long as the handler lives, even past its deadline."""
    outcome: Outcome = "running"
    ended: float | None = None


class Ruling(NamedTuple):
    action: Action
    by: str | None
    at: float
    reason: str | None = None
    happened: bool | None = None


class Ending(NamedTuple):
    """What a worker learnt about its own attempt."""

    outcome: Outcome
    output: str | None = None
    alive: bool = False
    """The handler is past its deadline and still at work."""
    told: bool = True
    """A result is about to report this; False when it comes after the call was answered."""
    pause: float | None = None
    """Seconds for which to keep the operation, as another attempt is coming."""


@dataclass(frozen=True, kw_only=True)
class Record:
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
    resource: str | None
    keyed: bool
    identity: str | None
    """Digest that two calls share when they are one operation; None with `dedupe=False`, or once released."""
    idempotent_for: float | None
    approval_ttl: float
    call_ids: tuple[str, ...]
    state: State = "running"
    until: float | None = None
    """When the state lapses: the approval expires, or the lease or the deadline passes."""
    rank: int | None = None
    """Its place among the writes started on the same subject. Clocks tie and step back; this does not."""
    untold: bool = False
    """It succeeded, and no result has said so to its user yet."""
    preview: str | None = None
    output: str | None = None
    attempts: tuple[Try, ...] = ()
    rulings: tuple[Ruling, ...] = ()
    created: float = 0.0
    updated: float = 0.0
    seq: int | None = None
    revision: int = 0

    def but(self, **changes: Any) -> "Record":
        """A changed copy. Each write makes seven, for which `dataclasses.replace` is ten times too slow."""
        copy = object.__new__(Record)
        vars(copy).update(vars(self), **changes)
        return copy

    @property
    def doubts(self) -> list[Try]:
        """The attempts that may have had an effect."""
        return [attempt for attempt in self.attempts if attempt.outcome in ("running", "unknown")]

    @property
    def quiet_since(self) -> float:
        """When the last doubtful attempt stopped; in the future while one of them still holds its lease."""
        return max((a.lease if a.ended is None else a.ended for a in self.doubts), default=0.0)

    def same_user(self, other: "Record") -> bool:
        return (self.tenant, self.user) == (other.tenant, other.user)

    def same_call(self, other: "Record") -> bool:
        return self.same_user(other) and (self.tool, self.fingerprint) == (other.tool, other.fingerprint)


def _move(record: Record, state: State, *, until: float | None = None, **changes: Any) -> Record:
    if state != record.state and state not in MOVES[record.state]:
        raise ValueError(f"Operation {record.id} is {record.state}; it cannot become {state}.")
    return record.but(state=state, until=until, **changes)


def _with_try(record: Record, number: int, attempt: Try) -> Record:
    return record.but(attempts=(*record.attempts[: number - 1], attempt, *record.attempts[number:]))


def as_of(record: Record, now: float) -> Record:
    """The record as it reads at that time."""
    if record.until is not None and record.until <= now:
        return _move(record, LAPSES[record.state])
    return record


def prepare(draft: Record, now: float, preview: str) -> Record:
    return draft.but(state="awaiting_approval", until=now + draft.approval_ttl, preview=preview)


def withdraw(record: Record, output: str) -> Record:
    """Drop a proposal that the tool, as it is now declared, can no longer run."""
    return _move(record, "expired", output=output)


def start(record: Record, now: float, *, lease: float, timeout: float) -> Record:
    attempt = Try(started=now, deadline=now + timeout, lease=now + lease)
    return _move(record, "running", until=now + min(lease, timeout), attempts=(*record.attempts, attempt))


def may_resend(record: Record, now: float, *, window: float | None, timeout: float) -> bool:
    """Whether another attempt cannot double the effect."""
    if not record.doubts:
        return record.state in IN_FLIGHT
    # The key must have been declared when the first attempt was sent, too.
    if record.state != "unknown" or window is None or record.idempotent_for is None:
        return False
    window = min(window, record.idempotent_for)
    # The request has to arrive inside the window, not just leave inside it.
    return now + min(timeout, window / 4) < record.attempts[0].started + window


def restart(record: Record, now: float, *, after: int, window: float | None, lease: float, timeout: float) -> Record:
    """Begin the attempt that follows number `after`, unless another worker has, or it is not safe."""
    if len(record.attempts) != after or not may_resend(record, now, window=window, timeout=timeout):
        return record
    return start(record, now, lease=lease, timeout=timeout)


def renew(record: Record, now: float, *, number: int, lease: float) -> Record:
    """Say that an attempt's handler is alive. A lapsed operation stays unknown."""
    attempt = record.attempts[number - 1]
    if attempt.ended is not None:
        return record
    record = _with_try(record, number, attempt._replace(lease=now + lease))
    if record.state == "running" and number == len(record.attempts):
        return record.but(until=min(now + lease, attempt.deadline))
    return record


def end(record: Record, now: float, *, number: int, ending: Ending) -> Record:
    """Record an attempt's end. Only a success, or the latest attempt, can move a running operation."""
    attempt = record.attempts[number - 1]
    if attempt.ended is None:
        record = _with_try(
            record, number, attempt._replace(outcome=ending.outcome, ended=None if ending.alive else now)
        )
    latest = number == len(record.attempts)
    if ending.outcome == "succeeded":
        return _succeed(record, now, ending if latest and record.state in IN_FLIGHT else ending._replace(told=False))
    if record.state not in IN_FLIGHT or (record.state == "running" and not latest):
        return record
    if record.doubts:
        return _move(record, "unknown")
    return _give_up_or_pause(record, now, ending.output, ending.pause if latest else None)


def _succeed(record: Record, now: float, ending: Ending) -> Record:
    if record.state == "succeeded":
        return record
    if record.state == "failed":
        record = record.but(rulings=(*record.rulings, Ruling("contradicted", None, now, happened=True)))
    return _move(record, "succeeded", output=ending.output, untold=not ending.told)


def _give_up_or_pause(record: Record, now: float, output: str | None, pause: float | None) -> Record:
    if pause is None:
        return _move(record, "failed", output=output)
    return _move(record, "running", until=now + pause)


def found(record: Record, now: float, *, output: str) -> Record:
    """The service says that it happened."""
    if record.state in ("succeeded", *UNSTARTED):
        return record
    record = record.but(rulings=(*record.rulings, Ruling("reconciled", None, now, happened=True)))
    return _succeed(record, now, Ending("succeeded", output, told=False))


def rule_out(record: Record, now: float, *, seen: Record, pause: float | None) -> Record:
    """The service has no trace of `seen`'s attempts. That proves nothing if one has stirred since."""
    if record.state != "unknown" or record.attempts != seen.attempts:
        return record
    if doubts := record.doubts:
        attempts = tuple(a._replace(outcome="absent") if a in doubts else a for a in record.attempts)
        rulings = (*record.rulings, Ruling("reconciled", None, now, happened=False))
        record = record.but(attempts=attempts, rulings=rulings)
    return _give_up_or_pause(record, now, None, pause)


def tell(record: Record, now: float) -> Record:
    return record.but(untold=False) if record.untold else record


def _rule(record: Record, ruling: Ruling, allowed: tuple[State, ...], state: State, **changes: Any) -> Record:
    if record.state not in allowed:
        raise ValueError(f"Operation {record.id} is {record.state}; it cannot be {ruling.action}.")
    return _move(record, state, rulings=(*record.rulings, ruling), **changes)


def _ruled(record: Record, action: Action, happened: bool | None = None) -> bool:
    return any((ruling.action, ruling.happened) == (action, happened) for ruling in record.rulings)


def approve(record: Record, now: float, *, by: str) -> Record:
    if _ruled(record, "approved") and record.state not in ("denied", "expired"):
        return record
    return _rule(
        record, Ruling("approved", by, now), ("awaiting_approval",), "approved", until=now + record.approval_ttl
    )


def deny(record: Record, now: float, *, by: str, reason: str | None) -> Record:
    if record.state == "denied":
        return record
    return _rule(record, Ruling("denied", by, now, reason), UNSTARTED, "denied")


def resolve(record: Record, now: float, *, by: str, happened: bool, output: str | None) -> Record:
    state: State = "succeeded" if happened else "failed"
    if record.state == state and _ruled(record, "resolved", happened):
        return record
    ruling = Ruling("resolved", by, now, happened=happened)
    return _rule(record, ruling, ("unknown",), state, output=output, untold=happened)


def release(record: Record, now: float, *, by: str) -> Record:
    if record.state in WITHOUT_EFFECT or _ruled(record, "released"):
        return record
    return _rule(record, Ruling("released", by, now), ("succeeded",), "succeeded", identity=None)
