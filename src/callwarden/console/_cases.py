"""An operation together with all that a reviewer needs to decide on it, and the report of their last decision."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from callwarden.agent._timeline import timeline
from callwarden.console._edit_form import Field, edit_fields
from callwarden.console._history import HistoryEvent, history
from callwarden.console._reviewer import Rights, rights_of
from callwarden.console._visit import Visit
from callwarden.ledger._operation import Operation, public_operation
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._states import UNSTARTED
from callwarden.ledger._totals import Share
from callwarden.ledger.sql._background import Entries, starts_leading_to, totals_awaited_by
from callwarden.ledger.sql._browsing import Browser

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

MESSAGES = 3  # The last one alone may be "Yes, please".
OTHER_WRITES = 5

# The states in which each decision still stands.
_STANDS_IN = {
    "approved": ("approved", "running", "accepted", "succeeded"),
    "approved_with_changes": ("approved", "running", "accepted", "succeeded"),
    "denied": ("denied",),
    "resolved_happened": ("succeeded",),
    "resolved_not_happened": ("failed",),
}


class Room(NamedTuple):
    """How a request stands to one of its limits."""

    share: Share
    left: Decimal
    would_pass: bool


class Background(NamedTuple):
    messages: list[str]
    """The user's last messages, oldest first."""
    others: list[Operation]
    """The newest other writes on its resource or, if it has none, its user's other calls of its tool."""
    has_more_others: bool
    rooms: list[Room]


@dataclass(frozen=True, kw_only=True)
class Case:
    operation: Operation
    background: Background
    rights: Rights
    edit_fields: list[Field]


class Report(NamedTuple):
    """The reviewer's own last decision on an operation, and what has become of it."""

    operation: Operation
    decision: HistoryEvent
    overtaken_by: HistoryEvent | None
    still_stands: bool


async def cases_of(visit: Visit, records: Sequence[OperationRecord]) -> list[Case]:
    def read(tx: Transaction) -> list[Background]:
        browser = Browser(tx.connection)
        return [_background(tx, browser, record) for record in records]

    cases = []
    for record, background in zip(records, await visit.read_ledger(read), strict=True):
        operation = public_operation(record)
        rights = await rights_of(visit.reviewer, operation)
        fields = edit_fields(visit.runtime, operation) if operation.state == "awaiting_approval" else []
        cases.append(Case(operation=operation, background=background, rights=rights, edit_fields=fields))
    return cases


def _background(tx: Transaction, browser: Browser, record: OperationRecord) -> Background:
    messages = [message_in(start) for start in starts_leading_to(tx.connection, record, MESSAGES)]
    others = [public_operation(other) for other in browser.others_like(record, OTHER_WRITES + 1)]
    awaited = totals_awaited_by(tx.connection, record, browser.now) if record.state in UNSTARTED else []
    return Background(
        messages=[message for message in messages if message],
        others=others[:OTHER_WRITES],
        has_more_others=len(others) > OTHER_WRITES,
        rooms=[Room(share, total.room(share.at_most), total.would_pass(share)) for share, total in awaited],
    )


def message_in(start: Entries) -> str | None:
    """The user's message that began a run."""
    return next((item.text for item in timeline(start) if item.kind == "prompt"), None)


async def report_of_decision(visit: Visit) -> Report | None:
    """For the operation that the address names as just decided.

    The address says only which one. All the rest is read from the ledger, so the report is true after a reload too.
    """
    if "decided" not in visit.query:
        return None
    try:
        operation = await visit.runtime.operation(visit.query["decided"], tenant=visit.tenant)
    except LookupError:
        return None
    events = history(operation)
    own = [event for event in events if event.by == visit.reviewer.name and event.kind in _STANDS_IN]
    if not own:
        return None
    overtaken_by = None if events[-1] is own[-1] else events[-1]
    return Report(operation, own[-1], overtaken_by, still_stands=operation.state in _STANDS_IN[own[-1].kind])
