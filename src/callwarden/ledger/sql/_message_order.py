"""The order of a user's messages, so that a correction replaces an earlier wish and never a later one.

A message is a run. The agent stores its runs in order. Of any other run, the ledger only knows when it first showed up:
with a turn that called a write or, in format 1, with an operation. These queries are made only around approvals.
"""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger.sql._statement import Statement
from callwarden.ledger.sql._tables import operations, runs, turns

_RUN = param("run", type_=sa.Text)
_START_OF_RUN = Statement(
    sa.select(
        sa.select(runs.c.seq).where(runs.c.run == _RUN).scalar_subquery().label("seq"),
        sa.select(sa.func.min(operations.c.created)).where(operations.c.run == _RUN).scalar_subquery().label("created"),
        sa.select(sa.func.min(turns.c.updated)).where(turns.c.run == _RUN).scalar_subquery().label("arrived"),
    )
)


class Proposal(NamedTuple):
    """Where and when a call was made."""

    run: str
    """The digest of its run."""
    time: float


def order_of_runs(connection: sa.Connection, proposals: Iterable[Proposal]) -> dict[str, float]:
    """For the run of each proposal, a number that is greater for a run that began later."""
    first_times: dict[str, float] = {}
    for run, time in proposals:
        first_times[run] = min(time, first_times.get(run, time))
    if len(first_times) < 2:
        return first_times
    starts = {run: _START_OF_RUN.first(connection, {"run": run}) for run in first_times}
    if all(start.seq is not None for start in starts.values()):
        return {run: start.seq for run, start in starts.items()}
    times = {run: (time, starts[run].created, starts[run].arrived) for run, time in first_times.items()}
    return {run: min(time for time in known if time is not None) for run, known in times.items()}
