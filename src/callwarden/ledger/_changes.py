"""What a change of an operation means for others: which notices it makes, and which runs it concerns. No I/O.

The store asks these questions whenever it saves an operation, so every path that makes a change has the same effects.
Each compares the record with `record.stored`, which is how its row stands. A state that has lapsed with time therefore
counts as a change at the moment when somebody first saves it.
"""

from callwarden.ledger._record import OperationRecord
from callwarden.ledger._states import State

_DECIDED: tuple[State, ...] = ("approved", "denied", "expired")
_ANSWERED: tuple[State, ...] = ("succeeded", "failed", "accepted")
_DAY = 86_400


def state_to_announce(record: OperationRecord) -> State | None:
    """The state of the notice that saving this record makes. A write that ends during its call makes none."""
    if _expired_long_ago_in_format_1(record):
        return None
    if _has_moved(record) and record.state in ("awaiting_approval", *_DECIDED):
        return record.state
    if ends_later_than_its_call(record):
        return record.state
    # It is announced once, however often it is sent again and becomes unknown again.
    was_stored_as_unknown = record.stored is not None and record.stored.was_unknown
    if record.was_unknown and not was_stored_as_unknown and record.state not in _ANSWERED:
        return "unknown"
    return None


def newly_decided_at(record: OperationRecord) -> float | None:
    """If saving this record lets a run that waits for it go on, the time since which it could have."""
    if not (_has_moved(record) and record.state in _DECIDED):
        return None
    if record.stored is not None and record.stored.until is not None:
        return min(record.stored.until, record.updated)  # It may have expired long before anybody looked.
    return record.updated


def ends_later_than_its_call(record: OperationRecord) -> bool:
    """Whether it has an outcome that its call may not have given, so that stored results may be out of date."""
    if record.stored is None or not _has_moved(record) or record.state not in _ANSWERED:
        return False
    if record.stored.state != "running" or record.was_unknown or record.unreported:
        return True
    return record.attempts[-1].outcome == "running"  # A webhook has come before the handler returned.


def _expired_long_ago_in_format_1(record: OperationRecord) -> bool:
    """Format 1 had no worker, so the first one finds years of expired requests. None of them is news."""
    if record.tracked or record.state != "expired" or record.stored is None or record.stored.until is None:
        return False
    return record.updated - record.stored.until > _DAY


def _has_moved(record: OperationRecord) -> bool:
    return record.stored is None or record.stored.state != record.state
