"""The lease of a running attempt, by which other workers tell a slow handler from a dead one.

The database holds the time at which the lease ends. This worker keeps its own estimate of that time, which is never
later than the database's, so that it can stop a handler before another worker may take the operation over.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Self

from callwarden.ledger import _record
from callwarden.ledger._record import OperationRecord

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction


class Renewal(NamedTuple):
    asked_at: float
    """By this worker's clock, a moment before the database read its own."""
    operation: OperationRecord | None
    """As it stands after the renewal, or None if it could not be renewed this time."""


class AttemptLease:
    def __init__(self, record: OperationRecord, seconds: float, clock: Callable[[], float], asked_at: float) -> None:
        """`record` is the operation with this attempt as its last. `asked_at` is when its intent was sent."""
        self._id = record.id
        self._tenant = record.tenant
        self._number = len(record.attempts)
        self._seconds = seconds
        self._clock = clock
        self.ends_at = asked_at + seconds
        """By `clock`."""
        self.may_have_changed_row = False
        """Whether a renewal has been tried, so that the stored row may be newer than `record`."""

    def renew(self, tx: Transaction) -> Renewal:
        self.may_have_changed_row = True
        asked_at = self._clock()
        _, renewed = tx.operations.change(self._id, self._tenant, self._extension(self._seconds))
        return Renewal(asked_at, renewed)

    @classmethod
    def renew_all(cls, tx: Transaction, leases: Sequence[Self], seconds: float) -> list[Renewal]:
        asked_at = []
        for lease in leases:
            lease.may_have_changed_row = True
            asked_at.append(lease._clock())
        renewed = tx.operations.change_unless_locked([(lease._id, lease._extension(seconds)) for lease in leases])
        return [Renewal(at, renewed.get(lease._id)) for at, lease in zip(asked_at, leases, strict=True)]

    def _extension(self, seconds: float) -> Callable[[OperationRecord, float], OperationRecord]:
        return partial(_record.renew, number=self._number, lease=seconds)

    def note_renewal(self, answer: Renewal) -> bool:
        """Call it once the renewal is committed. Says whether the operation is still this attempt's to run."""
        operation = answer.operation
        if operation is None or operation.state != "running" or len(operation.attempts) != self._number:
            return False
        self.ends_at = max(self.ends_at, answer.asked_at + self._seconds)
        return True
