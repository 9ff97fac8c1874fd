"""Puts all that happened in one run in order, for the run's page. No I/O.

There are two sources. The run's journal has the messages, calls and results, in order but with no times. The run's
operations have their approvals and attempts, with times but with no place in the journal. They are joined at the
results: before each result go those events of its operation that led to it. What is left over comes last, by time.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from callwarden.agent._timeline import TimelineItem
from callwarden.console._history import HistoryEvent, history
from callwarden.ledger._operation import Operation
from callwarden.schema._errors import Invalid, TooLarge
from callwarden.schema._json import ordinary, parse


class Line(NamedTuple):
    """One line of the page: an `item` of the journal, an `event` of an `operation`, or an `operation` alone.

    An operation stands alone for a call that the journal lacks, as when the application runs its own loop.
    """

    item: TimelineItem | None = None
    operation: Operation | None = None
    event: HistoryEvent | None = None


def run_timeline(items: Sequence[TimelineItem], operations: Sequence[Operation]) -> list[Line]:
    operation_by_id = {operation.id: operation for operation in operations}
    unplaced_events = {operation.id: history(operation) for operation in operations}
    lines = []
    for item in items:
        operation = operation_by_id.get(item.operation_id or "")
        if operation is not None:
            events = unplaced_events[operation.id]
            count = _count_leading_to(item, events)
            lines += [Line(operation=operation, event=event) for event in events[:count]]
            del events[:count]
        lines.append(Line(item=item))

    in_journal = {item.operation_id for item in items}
    timed = [(op.created_at, Line(operation=op)) for op in operations if op.id not in in_journal]
    for operation in operations:
        timed += [(event.at, Line(operation=operation, event=event)) for event in unplaced_events[operation.id]]
    timed.sort(key=lambda time_and_line: time_and_line[0])
    return lines + [line for _, line in timed]


def _count_leading_to(result: TimelineItem, events: Sequence[HistoryEvent]) -> int:
    """How many of the events came before the result: all of them up to the last that gives the result's status."""
    return max((count for count, event in enumerate(events, 1) if event.status == result.status), default=0)


def parse_if_object(text: str) -> Any:
    """A call's arguments or a result's envelope as a dict. Text that is no JSON object is given back as it is."""
    try:
        value = ordinary(parse(text))
    except (Invalid, TooLarge):
        return text
    return value if isinstance(value, dict) else text
