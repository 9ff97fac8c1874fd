"""The calls that a conversation has made under one key, from the first that had to wait for an approval.

They say what the user wants by now. Operations cannot: a call that waits behind another has none, a call that joins a
request has one of an earlier message, and a correction that is denied gives up the key.

Each is a row in the table of calls. Its `reply` is the call's fingerprint and its turn, and its operation is the one
that answers it or that it waits for. So it is pruned and erased with that operation.
"""

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger.sql._message_order import Proposal, order_of_runs
from callwarden.ledger.sql._statement import Statement
from callwarden.ledger.sql._tables import calls
from callwarden.ledger.sql._turn_store import TurnStore

_ROWS = Statement(sa.select(calls.c.reply, calls.c.run).where(calls.c.name == param("name", type_=sa.Text)))


class KeyedCalls:
    """`name` is always one that `calls_under_key` gave."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._turns = TurnStore(connection)

    def add(self, name: str, *, fingerprint: str, run: str, turn_id: str, operation_id: str) -> None:
        """`turn_id` is a `TurnAddress.id`. A call that is delivered again keeps its one row."""
        reply = f"{fingerprint} {turn_id}"
        if all(row.reply != reply for row in _ROWS.rows(self._connection, {"name": name})):
            self._turns.link(name, operation_id, reply=reply, run=run, turn=None, position=None)

    def latest_after(self, name: str, call: Proposal) -> frozenset[str]:
        """The fingerprints of the calls in the latest turn, if that is later than this call's."""
        made: list[tuple[str, Proposal]] = []
        for row in _ROWS.rows(self._connection, {"name": name}):
            fingerprint, _, turn_id = row.reply.rpartition(" ")
            seen = self._turns.seen_by_turn(turn_id)
            if seen is not None:
                made.append((fingerprint, Proposal(row.run, seen.arrived_at)))
        proposals = [call, *(proposal for _, proposal in made)]
        order = order_of_runs(self._connection, proposals)
        places = {each: (order[each.run], each.time) for each in proposals}
        last_place = max(places.values())
        if places[call] == last_place:
            return frozenset()
        return frozenset(fingerprint for fingerprint, proposal in made if places[proposal] == last_place)
