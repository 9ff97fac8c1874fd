"""Finds the calls that did not succeed, and that no later success made up for."""

from collections.abc import Iterable
from dataclasses import replace

from callwarden.claims._outcomes import Outcome, Record


def unsettled(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """The calls that did not succeed, and that no later success of their tool on their record made good."""
    outcomes = list(outcomes)
    tools = {outcome.tool for outcome in outcomes if outcome.status != "succeeded"}
    if not tools:
        return []
    successes: list[Outcome] = []
    records: dict[int, Record] = {}

    def record(outcome: Outcome) -> Record:
        return records.get(id(outcome)) or records.setdefault(id(outcome), Record(outcome))

    left = []
    for outcome in reversed(outcomes):
        if outcome.status == "succeeded":
            successes.append(outcome)
        elif not any(
            (later.tool == outcome.tool or record(outcome).has_no_tool)
            and record(outcome).is_made_good_by(record(later))
            for later in successes
        ):
            left.append(outcome)
    return left[::-1]


def open_records(left: list[Outcome]) -> list[Record]:
    """The unsettled calls and, before a held one, the unknown call that it tells of, which may be another run's."""
    unknown = {outcome.tool for outcome in left if outcome.status == "unknown"}
    records = []
    for record in map(Record, left):
        if (tool := record.held_by) and tool not in unknown:
            records.append(Record(replace(record.outcome, tool=tool, status="unknown")))
        records.append(record)
    return records
