"""Tells the model of the writes in the turns that a request leaves out.

A model that has forgotten a refund may make it again, or deny it. And the runtime lets a related write start because
the model has seen the earlier one, which must stay true. So a turn can be left out, but its writes are still listed.
"""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from callwarden.ledger._states import SUCCESSES
from callwarden.tools._calls import Result

Detail: TypeAlias = Literal["full", "brief", "counts"]
"""How much is said of a write that has ended and is not among the latest.

    full      Its tool, arguments, status and result.
    brief     The same, without the result.
    counts    Only how many there were, by tool and status. This is for a list that would fill the context by itself.
"""

ALWAYS_IN_FULL = 10  # This many of the latest writes.
_MAX_QUOTE_LENGTH = 400  # Characters of a write's arguments, and of its result.


class WriteNote(NamedTuple):
    """What is kept of one write. Checkpoints store it as a JSON list, in this order."""

    tool: str
    arguments: str
    status: str
    result: str
    shows: Sequence[str]
    """The ids of the successes that it tells of."""

    @classmethod
    def of(cls, result: Result, *, quote_result: bool) -> "WriteNote":
        shows = list(result._shows)
        output = _shorten(result.output)
        if result.status not in SUCCESSES and shows:
            output = result.output  # This refusal is how the model has learnt of other writes, so it stays whole.
        elif result.status in SUCCESSES and result.operation_id:
            shows = [result.operation_id]
        if not quote_result:
            output = result.code or ""
        arguments = _shorten(" ".join(str(result._sent).splitlines()))
        edited = result._envelope.get("edited") if '"edited":' in result.output else None
        if edited:
            arguments += f", changed by its approver to {_shorten(json.dumps(edited, ensure_ascii=False))}"
        return cls(result.tool, arguments, result.status, output, shows)


def list_writes(writes: Sequence[WriteNote], detail: Detail) -> list[str]:
    """One line for each write, oldest first, after a line for each group that is only counted."""
    counts: Counter[tuple[str, str]] = Counter()
    lines = []
    for write, own_detail in zip(writes, _detail_of_each(writes, detail), strict=True):
        if own_detail == "counts":
            counts[write.tool, write.status] += 1
            continue
        line = f"- {write.tool} {write.arguments}: {write.status}"
        tells_of_others = write.shows and write.status not in SUCCESSES
        lines.append(f"{line} {write.result}" if own_detail == "full" or tells_of_others else line)
    return [f"- {count} earlier calls of {tool}: {status}" for (tool, status), count in counts.items()] + lines


def only_counted(writes: Sequence[WriteNote], detail: Detail) -> set[str]:
    """The ids of the successes that `list_writes` does not describe. The model has not seen these."""
    counted: set[str] = set()
    described: set[str] = set()
    for write, own_detail in zip(writes, _detail_of_each(writes, detail), strict=True):
        (counted if own_detail == "counts" else described).update(write.shows)
    return counted - described


def _detail_of_each(writes: Sequence[WriteNote], detail: Detail) -> list[Detail]:
    first_recent = len(writes) - ALWAYS_IN_FULL
    return [
        detail if position < first_recent and write.status in ("succeeded", "failed") else "full"
        for position, write in enumerate(writes)
    ]


def _shorten(text: str) -> str:
    return text if len(text) <= _MAX_QUOTE_LENGTH else text[:_MAX_QUOTE_LENGTH] + "…"
