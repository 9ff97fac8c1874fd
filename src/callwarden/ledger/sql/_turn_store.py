"""Turns in SQL: what each had seen, which operation answers each call, and what the results reported."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger._digests import digest
from callwarden.ledger._record import OperationRecord, as_of
from callwarden.ledger._states import UNSTARTED
from callwarden.ledger._turns import Report, Seen, StoredReport, TurnAddress
from callwarden.ledger.sql._expressions import InList, Now, as_list, constant, greatest_serial
from callwarden.ledger.sql._rows import OPERATION_COLUMNS, compact_json, decode
from callwarden.ledger.sql._statement import Statement, lock
from callwarden.ledger.sql._tables import calls, operations, reports, turns


class Arrival(NamedTuple):
    """What the ledger knows of a turn at the moment when it is delivered."""

    now: float
    last_report: int
    """As in `Seen`."""
    recorded: Seen | None
    """What it had seen, if it has arrived before."""
    recalled: dict[str, OperationRecord]
    """The operations that answer its calls, by the name of the call."""
    paused_as: str | None
    """If one of those has never started, the id that the turn had when its call got that operation."""
    last_report_here: int
    """The number of the newest report to its conversation or run, or 0 if there is none."""


def may_be_same_reply(column: sa.ColumnElement[str], parameter: str = "reply") -> sa.ColumnElement[bool]:
    """True unless both the row and that parameter have a reply's id, and the two differ."""
    reply = param(parameter, type_=sa.Text)
    none = constant("")
    return sa.or_(reply == none, column.in_((none, reply)))


_ONE = sa.literal_column("1", sa.Integer)
_IN_SCOPE = reports.c.scope.in_((param("scope", type_=sa.Text), param("run", type_=sa.Text)))


def _latest_of_turn(name: str, reply: str) -> sa.ScalarSelect[int]:
    """The row of a turn, given the names of two parameters."""
    is_of_turn = (turns.c.name == param(name), may_be_same_reply(turns.c.reply, reply))
    return sa.select(greatest_serial(turns.c.seq)).where(*is_of_turn).correlate(None).scalar_subquery()


_SEEN_BY_TURN = sa.select(turns.c.body).where(turns.c.seq == _latest_of_turn("name", "reply"))


def _last_report_to(scope: str) -> sa.ScalarSelect[int]:
    """`scope` is the name of a parameter."""
    query = sa.select(greatest_serial(reports.c.seq)).where(reports.c.scope == param(scope, type_=sa.Text))
    return query.scalar_subquery()


def _arrival_query() -> sa.Select[tuple[object, ...]]:
    """One row for each recalled operation, or a single row without one. Every row repeats the facts of the turn."""
    of_user = (operations.c.owner == param("owner", type_=sa.Text), operations.c.first_report.is_not(None))
    last_report = sa.select(sa.func.max(operations.c.first_report)).where(*of_user)
    turn = sa.select(
        Now().label("now"),
        last_report.scalar_subquery().label("last_report"),
        _SEEN_BY_TURN.scalar_subquery().label("seen"),
        _last_report_to("conversation").label("last_report_to_conversation"),
        _last_report_to("run").label("last_report_to_run"),
    ).subquery()
    is_of_turn = sa.and_(InList(calls.c.name, param("call_names", type_=sa.Text)), may_be_same_reply(calls.c.reply))
    query = sa.select(*OPERATION_COLUMNS, calls.c.name.label("call_name"), calls.c.turn.label("call_turn"), turn)
    with_calls = turn.outerjoin(calls, is_of_turn)
    return query.select_from(with_calls.outerjoin(operations, operations.c.seq == calls.c.operation))


_ARRIVAL = Statement(_arrival_query(), plan_once=True)
_SEEN = Statement(_SEEN_BY_TURN)
_REPORTS = Statement(
    sa.select(reports.c.result, operations.c.id, reports.c.turn_name, reports.c.turn_reply, reports.c.run)
    .select_from(reports.outerjoin(operations))
    .where(_IN_SCOPE)
    .order_by(reports.c.seq + _ONE)
)
_SEQ_OF_OPERATION = sa.select(operations.c.seq).where(operations.c.id == param("operation_id")).scalar_subquery()
_LINK = Statement(
    calls.insert().values(operation=_SEQ_OF_OPERATION),
    plan_once=True,
    sets=("name", "reply", "run", "turn", "position"),
)
_UNLINK = Statement(calls.delete().where(calls.c.name == param("name"), may_be_same_reply(calls.c.reply)))

# SQLAlchemy spells ON CONFLICT apart for each database, although both take the same text.
_RECORD = Statement(
    sa.text(
        "INSERT INTO callwarden_turns (name, reply, tenant, owner, run, conversation, updated, body)"
        " VALUES (:name, :reply, :tenant, :owner, :run, :conversation, :updated, :body) ON CONFLICT DO NOTHING"
    ),
    plan_once=True,
)
_RECORD_AGAIN = turns.update().where(
    turns.c.seq == _latest_of_turn("of_name", "of_reply")  # An update keeps the names of the columns for itself.
)
_REPORT = Statement(
    sa.text(
        "INSERT INTO callwarden_reports (operation, result, turn_name, turn_reply, run, scope)"
        " VALUES ((SELECT seq FROM callwarden_operations WHERE id = :operation_id), :result, :name, :reply, :run,"
        " :scope) ON CONFLICT DO NOTHING"
    ),
    plan_once=True,
)
_THE_OPERATION = operations.update().where(operations.c.id == param("operation_id"))
_FIRST_REPORT = sa.select(sa.func.min(reports.c.seq)).where(reports.c.operation == operations.c.seq).scalar_subquery()
_END_DOUBT = Statement(
    _THE_OPERATION.where(operations.c.unreported == _ONE).values(
        unreported=sa.literal_column("0"),
        first_report=_FIRST_REPORT,
        tracked=_ONE,
        revision=operations.c.revision + _ONE,
    )
)
_RETRACT = reports.delete().where(reports.c.operation == _SEQ_OF_OPERATION, reports.c.turn_name == param("name"))
_RESTORE_DOUBT = _THE_OPERATION.where(operations.c.first_report.is_not(None), _FIRST_REPORT.is_(None)).values(
    unreported=1, first_report=None, revision=operations.c.revision + 1
)


class TurnStore:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def prefetch_arrival(self, turn: TurnAddress, call_names: Sequence[str]) -> None:
        _ARRIVAL.prefetch(self._connection, _arrival_values(turn, call_names))

    def arrival(self, turn: TurnAddress, call_names: Sequence[str]) -> Arrival:
        rows = _ARRIVAL.rows(self._connection, _arrival_values(turn, call_names))
        facts = rows[0]
        # A call that comes without its reply's id can match several operations. The latest is the one that it means.
        found = sorted((row for row in rows if row.id is not None), key=lambda row: row.seq)
        return Arrival(
            now=facts.now,
            last_report=facts.last_report or 0,
            recorded=_decode_seen(facts.seen),
            recalled={row.call_name: as_of(decode(row), facts.now) for row in found},
            paused_as=next((row.call_turn for row in found if row.state in (*UNSTARTED, "denied", "expired")), None),
            last_report_here=max(facts.last_report_to_conversation or 0, facts.last_report_to_run or 0),
        )

    def seen_by(self, name: str, reply: str) -> Seen | None:
        row = _SEEN.first(self._connection, {"name": name, "reply": reply})
        return None if row is None else _decode_seen(row.body)

    def seen_by_turn(self, turn_id: str) -> Seen | None:
        """Like `seen_by`, for a `TurnAddress.id`."""
        name, _, reply = turn_id.partition(":")
        return self.seen_by(name, reply)

    def record(self, turn: TurnAddress, seen: Seen) -> None:
        """Store what a turn had seen, unless an earlier delivery of it already has. Only `was_forgotten` can change."""
        body = compact_json({**vars(seen), "operations": sorted(seen.operations)})
        if seen.was_forgotten:
            # The row may have a reply's id that this delivery lacks. A second row without one would match every reply.
            values = {"of_name": turn.name, "of_reply": turn.reply, "body": body}
            if self._connection.execute(_RECORD_AGAIN, values).rowcount:
                return
        _RECORD.send(self._connection, {**turn._asdict(), "updated": seen.arrived_at, "body": body})

    def link(
        self, name: str, operation_id: str, *, reply: str, run: str | None, turn: str | None, position: int | None
    ) -> None:
        """Note that this operation answers the call of that name."""
        values = {"name": name, "reply": reply, "run": run, "turn": turn, "position": position}
        _LINK.send(self._connection, {**values, "operation_id": operation_id})

    def unlink(self, name: str, *, reply: str) -> None:
        _UNLINK.send(self._connection, {"name": name, "reply": reply})

    def reports_to(self, turn: TurnAddress) -> list[StoredReport]:
        """All that has been reported to the turn's conversation or run, oldest first."""
        rows = _REPORTS.rows(self._connection, {"scope": turn.scope, "run": turn.run})
        return [StoredReport(*row) for row in rows]

    def report(self, turn: TurnAddress, shown: Sequence[Report]) -> None:
        if not shown:
            return
        # Reports whose numbers a turn will compare must be committed in the order of those numbers.
        compared_within = {turn.scope, turn.run}
        if any(report.ends_doubt for report in shown):
            compared_within.add(turn.owner)
        lock(self._connection, [digest("reports", each) for each in compared_within])
        place = {"name": turn.name, "reply": turn.reply, "run": turn.run, "scope": turn.scope}
        for report in shown:
            _REPORT.send(self._connection, {**place, "operation_id": report.operation_id, "result": report.result})
            if report.ends_doubt:
                _END_DOUBT.send(self._connection, {"operation_id": report.operation_id})

    def retract(self, turn: TurnAddress, shown: Iterable[Report]) -> None:
        """Take back the reports of a turn whose results were not returned after all."""
        for report in shown:
            self._connection.execute(_RETRACT, {"operation_id": report.operation_id, "name": turn.name})
            self._connection.execute(_RESTORE_DOUBT, {"operation_id": report.operation_id})


def _arrival_values(turn: TurnAddress, call_names: Sequence[str]) -> dict[str, object]:
    return {**turn._asdict(), "call_names": as_list(call_names)}


def _decode_seen(body: str | None) -> Seen | None:
    if body is None:
        return None
    fields = json.loads(body)
    fields["operations"] = frozenset(fields["operations"])
    return Seen(**fields)
