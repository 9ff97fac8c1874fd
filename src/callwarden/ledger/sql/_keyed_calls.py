"""The calls that a conversation has made under one key, from the first that had to wait for an approval.

They say what the user wants by now. Operations cannot: a call that waits behind another has none, a call that joins a
request has one of an earlier message, and a correction that is denied gives up the key.

Each is a row in the table of calls, with the call as JSON in `reply`. Its operation does not answer the call. It only
makes sure that the row is pruned and erased with the others under that key.
"""

import json
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger._related import CallsUnderKey
from callwarden.ledger.sql._message_order import Proposal, order_of_runs
from callwarden.ledger.sql._statement import Statement
from callwarden.ledger.sql._tables import calls
from callwarden.ledger.sql._turn_store import TurnStore

_ROWS = Statement(sa.select(calls.c.reply).where(calls.c.name == param("name", type_=sa.Text)))


class KeyedCalls:
    """`name` is always one that `calls_under_key` gave."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._turns = TurnStore(connection)

    def add(self, name: str, *, forms: Sequence[str], run: str, turn_id: str, operation_id: str) -> None:
        """`forms` are digests of its arguments, and `turn_id` is a `TurnAddress.id`. A redelivery adds no row."""
        reply = json.dumps([list(forms), run, turn_id])
        if all(row.reply != reply for row in _ROWS.rows(self._connection, {"name": name})):
            self._turns.link(name, operation_id, reply=reply, run=None, turn=None, position=None)

    def compare(self, name: str, call: Proposal, operation_id: str) -> CallsUnderKey:
        made: list[tuple[list[str], Proposal]] = []
        for row in _ROWS.rows(self._connection, {"name": name}):
            forms, run, turn_id = json.loads(row.reply)
            seen = self._turns.seen_by_turn(turn_id)
            if seen is not None:
                made.append((forms, Proposal(run, seen.arrived_at)))
        order = order_of_runs(self._connection, [call, *(proposal for _, proposal in made)])
        own_place = (order[call.run], call.time)
        placed = [(forms, (order[proposal.run], proposal.time)) for forms, proposal in made]
        last_place = max((place for _, place in placed), default=own_place)
        latest = frozenset(form for forms, place in placed if place == last_place for form in forms)
        return CallsUnderKey(operation_id, latest if last_place > own_place else frozenset(), last_place < own_place)
