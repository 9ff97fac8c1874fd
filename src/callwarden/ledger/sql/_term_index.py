"""The index of search terms, one for operations and one for runs. `ledger/_terms.py` says what a term is.

A row's terms are added by one statement, which travels with the statement that stores the row. A foreign key deletes
them with it. Each query here reads a bounded stretch of one index, whatever the planner knows of the tables.
"""

from collections.abc import Iterable, Mapping

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger._record import OperationRecord
from callwarden.ledger._terms import operation_terms, run_terms
from callwarden.ledger.sql._expressions import as_numbers, given_number
from callwarden.ledger.sql._statement import Statement
from callwarden.ledger.sql._tables import operations, runs, terms_of_operations, terms_of_runs


class TermIndex:
    """`key` is the unique column by which a row is named before its serial number is known."""

    def __init__(self, terms: sa.Table, key: sa.Column[str]) -> None:
        term = terms.c.term
        row = terms.c.seq
        number = given_number()
        serial = sa.select(key.table.c.seq).where(key == param("key")).scalar_subquery()
        self._add = Statement(terms.insert().from_select(["term", "seq"], sa.select(number, serial)), plan_once=True)
        known_serial = sa.cast(param("serial"), sa.BigInteger)
        self._add_by_serial = Statement(terms.insert().from_select(["term", "seq"], sa.select(number, known_serial)))
        self._remove = Statement(terms.delete().where(row == serial))
        has_term = term == param("term")
        self._newest = Statement(
            sa.select(row).where(has_term).order_by(row.desc()).limit(param("most", type_=sa.Integer))
        )
        # As a join, this could be planned as a scan of every row that has the term.
        is_there = sa.exists().where(has_term, row == number).correlate_except(terms)
        self._having = Statement(sa.select(number.label("seq"), is_there.label("is_there")))

    def add(self, connection: sa.Connection, key: str, terms: Iterable[int]) -> None:
        self._add.send(connection, {"key": key, "numbers": as_numbers(terms)})

    def add_many(self, connection: sa.Connection, terms_by_serial: Mapping[int, Iterable[int]]) -> None:
        for serial, terms in terms_by_serial.items():
            self._add_by_serial.send(connection, {"serial": serial, "numbers": as_numbers(terms)})

    def replace(self, connection: sa.Connection, key: str, terms: Iterable[int]) -> None:
        self._remove.send(connection, {"key": key})
        self.add(connection, key, terms)

    def newest(self, connection: sa.Connection, term: int, most: int) -> list[int]:
        """The serial numbers of the newest rows that have this term, the newest first."""
        return [row.seq for row in self._newest.rows(connection, {"term": term, "most": most})]

    def having(self, connection: sa.Connection, term: int, among: list[int]) -> list[int]:
        """Those of these serial numbers whose rows have this term."""
        rows = self._having.rows(connection, {"term": term, "numbers": as_numbers(among)})
        return [row.seq for row in rows if row.is_there]


OPERATION_INDEX = TermIndex(terms_of_operations, operations.c.id)
RUN_INDEX = TermIndex(terms_of_runs, runs.c.run)


def terms_of(record: OperationRecord) -> set[int]:
    """All the terms of an operation. After an approver's changes, it is also found by what the model proposed."""
    terms = run_terms(record.tenant, record.user, record.run_id, record.conversation_id)
    terms |= operation_terms(record.tenant, record.resource, record.arguments)
    if record.proposed is not None:
        terms |= operation_terms(record.tenant, None, record.proposed)
    return terms
