"""One run in order: its journal, with the attempts and decisions of its operations put in their places. Pure."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from callwarden.agent._timeline import TimelineItem
from callwarden.console._history import Happening, history
from callwarden.ledger._operation import Operation
from callwarden.schema._errors import Invalid, TooLarge
from callwarden.schema._json import ordinary, parse


class Line(NamedTuple):
    """A moment of the journal, a happening of an operation, or an operation whose call the journal lacks."""

    moment: TimelineItem | None = None
    operation: Operation | None = None
    happening: Happening | None = None


def merge(moments: Sequence[TimelineItem], operations: Sequence[Operation]) -> list[Line]:
    """The journal holds no times, so a result is preceded by the happenings that explain it; the rest come last."""
    left = {op.id: [Line(operation=op, happening=happening) for happening in history(op)] for op in operations}
    lines = []
    for moment in moments:
        if own := left.get(moment.operation_id or ""):
            ends = [n for n, line in enumerate(own, 1) if line.happening and line.happening.status == moment.status]
            lines += own[: max(ends, default=0)]
            del own[: max(ends, default=0)]
        lines.append(Line(moment=moment))
    answered = {moment.operation_id for moment in moments}
    later = [(op.created_at, Line(operation=op)) for op in operations if op.id not in answered]
    later += [(line.happening.at, line) for own in left.values() for line in own if line.happening]
    return lines + [line for _, line in sorted(later, key=lambda timed: timed[0])]


def read_json(text: str) -> Any:
    """A call's arguments or a result's envelope; the text itself when a model wrote something else."""
    try:
        value = ordinary(parse(text))
    except (Invalid, TooLarge):
        return text
    return value if isinstance(value, dict) else text
