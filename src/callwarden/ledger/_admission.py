"""Whether a write may start, given what the ledger holds. Pure."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from callwarden.ledger._record import Record

Kind: TypeAlias = Literal[
    "new",  # nothing stands in the way of a new operation
    "start",  # its operation is approved, and nothing stands in the way
    "ready",  # it could start, but was only to be prepared
    "own",  # that operation answers the call
    "wait",  # another operation is running in its way
    "held",  # another operation is unknown in its way
    "clash",  # its key belongs to other arguments or to another user
    "done",  # it was held by an operation that turned out to have succeeded
    "stale",  # an equal call succeeded, but a later write has replaced its effect
]


class Verdict(NamedTuple):
    kind: Kind
    record: Record


@dataclass(kw_only=True)
class Surroundings:
    """The operations that bear on one call."""

    now: float
    own: Record | None = None
    held: Record | None = None
    asked: Record | None = None
    same: Record | None = None
    """The live holder of the call's identity."""
    in_way: list[Record] = field(default_factory=list)
    """In flight on one of the call's marks, or succeeded there without its user having been told."""
    last_rank: int = 0
    last_success: int = 0


def admit(draft: Record, near: Surroundings) -> Verdict:
    own = near.own
    if own is None or not own.attempts:
        if near.held is not None and near.held.state == "succeeded":
            return already_done(draft, near.held, near)
        if own is None and near.asked is not None and near.asked.state == "denied":
            return Verdict("own", near.asked)
    if own is None and (own := near.same or _replayed_here(draft, near.asked)) is not None:
        if not own.same_call(draft):
            return _key_taken(draft, own)
        if own.state == "succeeded" and not own.keyed:
            others = [other for other in near.in_way if other.id != own.id]
            return _obstacle(draft, others, near) or _repeat(draft, own, near)
    if own is not None and own.state != "approved":
        return Verdict("own", own)
    return _obstacle(draft, near.in_way, near) or (Verdict("new", draft) if own is None else Verdict("start", own))


def _replayed_here(draft: Record, asked: Record | None) -> Record | None:
    """Another run's success that has answered an equal call in this run stands for this run's own."""
    if asked is None or asked.state != "succeeded" or asked.keyed or None in (draft.identity, asked.identity):
        return None
    return asked


def _key_taken(draft: Record, holder: Record) -> Verdict:
    if holder.state == "running":
        return Verdict("wait", holder)  # it may yet fail, and free the key
    if holder.state == "unknown" and holder.resource is not None and holder.resource == draft.resource:
        return Verdict("held", holder)
    return Verdict("clash", holder)


def _obstacle(draft: Record, in_way: list[Record], near: Surroundings) -> Verdict | None:
    # A running operation is waited for wherever an unknown one would hold: its worker may be dead already.
    for other in in_way:
        if other.state != "succeeded":
            return Verdict("wait" if other.state == "running" else "held", other)
    equal_first = sorted(in_way, key=lambda other: not other.same_call(draft))
    return already_done(draft, equal_first[0], near) if equal_first else None


def already_done(draft: Record, other: Record, near: Surroundings) -> Verdict:
    if not other.same_call(draft):
        return Verdict("done", other)
    if not other.keyed and other.identity == draft.identity:  # two setters, or two calls of one run
        return _repeat(draft, other, near)
    return Verdict("own", other)


def _repeat(draft: Record, success: Record, near: Surroundings) -> Verdict:
    comparable = success.resource is not None or success.run_id == draft.run_id  # ranks count within one subject
    return Verdict("stale" if near.last_success > ((success.rank or 0) if comparable else 0) else "own", success)
