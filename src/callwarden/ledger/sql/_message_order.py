"""Which of two user messages came first, so that a correction replaces an earlier wish and never a later one.

A message is a run. The agent stores its runs in order. Of any other run, the ledger only knows when it first showed
up: with an operation, or with a turn. These queries are made only when two calls compete for one key.
"""

from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger.sql._statement import Statement
from callwarden.ledger.sql._tables import operations, runs

_RUN = param("run", type_=sa.Text)
_START_OF_RUN = Statement(
    sa.select(
        sa.select(runs.c.seq).where(runs.c.run == _RUN).scalar_subquery().label("seq"),
        sa.select(sa.func.min(operations.c.created)).where(operations.c.run == _RUN).scalar_subquery().label("time"),
    )
)


class Proposal(NamedTuple):
    """Where and when a call was made."""

    run: str
    """The digest of its run."""
    time: float


def is_later(connection: sa.Connection, proposal: Proposal, *, than: Proposal) -> bool:
    """Whether it belongs to a later message or, within one message, was made later."""
    if proposal.run == than.run:
        return proposal.time > than.time
    seq, time = _start_of_run(connection, proposal)
    other_seq, other_time = _start_of_run(connection, than)
    if seq is None or other_seq is None:
        return time > other_time
    return seq > other_seq


def _start_of_run(connection: sa.Connection, proposal: Proposal) -> tuple[int | None, float]:
    """Its number, if the run is stored, and the earliest time at which it is known to have been under way."""
    row = _START_OF_RUN.first(connection, {"run": proposal.run})
    return row.seq, proposal.time if row.time is None else min(row.time, proposal.time)
