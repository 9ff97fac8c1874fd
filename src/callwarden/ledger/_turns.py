"""What the ledger keeps about turns: what each had seen when it arrived, and what its results reported.

A *report* says that a finished turn showed the model that an operation has succeeded. Reports are numbered in the
order in which they are stored, so one number can stand for "all the reports so far".

PostgreSQL gives a report its number before the commit, so a slow commit can be overtaken by one with a higher number.
A turn therefore takes its numbers from its own conversation and its own user, and never from the whole ledger.
Among those, a lock keeps the commits in order.
"""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, kw_only=True)
class Seen:
    """What a turn knew when it first arrived. It is stored then, and judges every later delivery of the turn."""

    turn: str
    """An id that the calls of one turn share."""
    arrived_at: float
    """By the database's clock."""
    last_report: int
    """The number of the newest report, at that time, that had told its user of a success after a doubt."""
    operations: frozenset[str] = frozenset()
    """The ids of the successes that the model's history showed."""
    reports_through: int = 0
    """For a turn that came without a history: it has seen the reports to its run or conversation up to this number."""
    was_forgotten: bool = False
    """A later delivery came with a history that showed less. Its results then prove nothing of what was seen here."""


class TurnAddress(NamedTuple):
    """Where a turn is stored. Every field is a digest."""

    name: str
    """Made from its run and its calls."""
    reply: str
    """Tells apart two turns with the same calls, if both came with their reply's id. Otherwise it is empty."""
    tenant: str
    owner: str
    run: str
    conversation: str | None

    @property
    def id(self) -> str:
        """A model that reuses call ids can write the very same calls twice, so the reply is part of the id."""
        return f"{self.name}:{self.reply}" if self.reply else self.name

    @property
    def scope(self) -> str:
        """Its conversation or, if it has none, its run."""
        return self.conversation or self.run


class Report(NamedTuple):
    """One result of a finished turn, and one success that it showed."""

    result: str
    """A digest by which a later history is recognized as holding this result."""
    operation_id: str | None
    """None for a result that showed no success. Whoever sees it has still seen all that its turn had seen."""
    ends_doubt: bool = False
    """No result had told the user of this success before."""


class StoredReport(NamedTuple):
    result: str
    operation_id: str | None
    turn_name: str
    turn_reply: str
    run: str
