"""The query behind the decision about a write: all the operations that may bear on one call, from one snapshot.

It is a union with one branch for each way in which an operation can matter, and each branch uses an index. For an
ordinary write every branch is empty. The query only narrows the search. Which of the operations are really related,
and what follows from that, is decided in `runtime/writes/_decision.py`.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger._digests import OperationDigests, erased_with_parameter, run_digest
from callwarden.ledger._record import OperationRecord, as_of
from callwarden.ledger._related import Candidate, LastSuccess, Related, Search
from callwarden.ledger._states import SUCCESSES, UNSTARTED, WITHOUT_EFFECT
from callwarden.ledger._turns import Seen
from callwarden.ledger.sql._expressions import InList, Now, as_list, constant, unindexed
from callwarden.ledger.sql._keyed_calls import KeyedCalls
from callwarden.ledger.sql._message_order import Proposal, order_of_runs
from callwarden.ledger.sql._operation_store import OperationStore
from callwarden.ledger.sql._rows import OPERATION_COLUMNS, decode
from callwarden.ledger.sql._statement import Statement
from callwarden.ledger.sql._tables import (
    IS_IN_FLIGHT,
    IS_UNREPORTED,
    MAY_HAVE_EFFECT,
    calls,
    erased_keys,
    operations,
    reports,
    runs,
)
from callwarden.ledger.sql._turn_store import may_be_same_reply

_column = operations.c
_ONE = sa.literal_column("1", sa.Integer)
_RELATING_COLUMNS = ("resource_or_tool", "equal_calls", "tool_in_conversation")
_HAS_SUCCEEDED = unindexed(_column.state).in_([constant(state) for state in SUCCESSES])

_IsAmong: TypeAlias = Callable[[sa.ColumnElement[str], sa.BindParameter[str]], sa.ColumnElement[bool]]
"""Gives the condition that a column is among the values of a parameter."""


def _text(name: str) -> sa.BindParameter[str]:
    return param(name, type_=sa.Text)


def _number(name: str) -> sa.BindParameter[int]:
    return param(name, type_=sa.BigInteger)


def _branch(role: str, *conditions: Any) -> sa.Select[Any, str]:
    return sa.select(_column.seq, constant(role).label("role")).where(*conditions)


def _linked(role: str, name: str) -> sa.Select[Any, str]:
    link = sa.select(calls.c.operation.label("seq"), constant(role).label("role"))
    return link.where(calls.c.name == _text(name), may_be_same_reply(calls.c.reply))


def _branches(is_among: _IsAmong) -> list[sa.Select[Any, str]]:
    # The digests of an operation that was proposed under other declarations prove nothing, so it is always included.
    predates_deploy = unindexed(_column.declarations) != _text("declarations")
    may_be_related = sa.or_(
        *(unindexed(_column[name]) == _text(name) for name in _RELATING_COLUMNS),
        predates_deploy,
    )
    # The successes of the call's own turn are left out, since a turn of a hundred writes would read them all each time.
    # An equal one is found by its identity instead, unless a deploy has changed that.
    is_other_success = sa.and_(_HAS_SUCCEEDED, sa.or_(_column.turn.is_distinct_from(_text("turn")), predates_deploy))
    is_request = unindexed(_column.state).in_([constant(state) for state in (*UNSTARTED, "denied")])
    in_scope_filter = (may_be_related, sa.or_(is_other_success, is_request))
    of_tenant = _column.tenant == _text("tenant")
    of_user = _column.owner == _text("owner")
    is_new_report = sa.and_(reports.c.scope == _text("scope"), reports.c.seq > _number("reports_through"))
    is_from_elsewhere = sa.func.coalesce(_column.conversation, _column.run) != _text("scope")
    return [
        _linked("recalled", "call_name"),
        _linked("remembered_by_run", "name_in_run"),
        _linked("held_in_format_1", "name_if_held_in_format_1"),
        sa.select(calls.c.operation, constant("under_key")).where(calls.c.name == _text("name_under_key")),
        _branch("with_same_key", is_among(_column.identity, _text("identities")), MAY_HAVE_EFFECT),
        # Running or unknown, for any user.
        *(_branch("candidate", _column[name] == _text(name), IS_IN_FLIGHT) for name in _RELATING_COLUMNS),
        _branch("candidate", of_tenant, _column.declarations < _text("declarations"), IS_IN_FLIGHT),
        _branch("candidate", of_tenant, _column.declarations > _text("declarations"), IS_IN_FLIGHT),
        # Proposed in this run or conversation, or reported to it.
        _branch("candidate", _column.run == _text("run"), *in_scope_filter),
        _branch("candidate", _column.conversation == _text("conversation"), *in_scope_filter),
        _branch("candidate", is_new_report, is_from_elsewhere, may_be_related).join_from(reports, operations),
        # This user's successes after a doubt, which nobody had been told of when the turn arrived.
        _branch("candidate", of_user, IS_UNREPORTED, may_be_related),
        _branch("candidate", of_user, _column.first_report > _number("last_report"), may_be_related),
    ]


def _latest_writes(is_among: _IsAmong) -> list[sa.Label[Any]]:
    """Columns that say how far the writes on the call's resource have got."""
    ranked = (_column.resource_or_tool == _text("resource_or_tool"), _column.rank.is_not(None))

    def of_last(column: sa.ColumnElement[Any], *conditions: Any) -> sa.ScalarSelect[Any]:
        query = sa.select(column).where(*ranked, *conditions)
        return query.order_by(_column.rank.desc()).limit(_ONE).scalar_subquery()

    # A range of one tool keeps the tool in the order, which only the index by owner and tool can give. Otherwise, where
    # most writes are of one user and one tool, PostgreSQL would walk the whole table backwards by its key.
    is_of_setter = _column.tool.between(_text("setter"), _text("setter"))
    of_setter = sa.select(_column.seq).where(_column.owner == _text("owner"), is_of_setter, _HAS_SUCCEEDED)
    last_of_setter = of_setter.order_by(_column.tool.desc(), _column.seq.desc()).limit(_ONE)
    return [
        sa.select(Now()).scalar_subquery().label("now"),
        of_last(_column.rank).label("last_rank"),
        of_last(_column.rank, _HAS_SUCCEEDED).label("last_success_rank"),
        of_last(_column.seq, _HAS_SUCCEEDED).label("last_success_seq"),
        last_of_setter.scalar_subquery().label("last_success_of_tool"),
        sa.exists().where(is_among(erased_keys.c.identity, _text("identities"))).label("key_was_erased"),
        sa.select(runs.c.status).where(runs.c.run == _text("run")).scalar_subquery().label("run_status"),
    ]


def _query(is_among: _IsAmong) -> sa.Select[Any]:
    # The last branch gives a row without an operation, so that the other columns come even if nothing is found.
    nothing = sa.select(sa.null(), sa.null())
    # The offset keeps SQLite from copying the outer query into each branch.
    found = sa.union_all(*_branches(is_among), nothing).offset(sa.literal_column("0")).subquery()
    whole = operations.alias()
    is_to_this_scope = sa.or_(unindexed(reports.c.scope) == _text("scope"), reports.c.run == _text("run"))
    reported_here = sa.select(sa.func.min(reports.c.seq + _ONE) - _ONE)  # The sum keeps the planner off the key.
    reported_here = reported_here.where(reports.c.operation == found.c.seq, is_to_this_scope)
    answers = sa.select(sa.func.min(calls.c.position))
    answers = answers.where(calls.c.operation == found.c.seq, calls.c.turn == _text("turn"))
    return sa.select(
        *(whole.c[column.name].label(column.name) for column in OPERATION_COLUMNS),
        found.c.role,
        reported_here.scalar_subquery().label("reported_here"),
        answers.scalar_subquery().label("answers_position"),
        sa.exists().where(calls.c.operation == found.c.seq, calls.c.run == _text("run")).label("answers_this_run"),
        *_latest_writes(is_among),
    ).select_from(found.outerjoin(whole, whole.c.seq == found.c.seq))


_RELATED = Statement(_query(InList), plan_once=True)
# Only a key of several fields has more than one identity. A list costs SQLite a temporary table wherever it is used.
_RELATED_WITH_ONE_IDENTITY = Statement(_query(operator.eq), plan_once=True)

_ERASED = Statement(sa.select(erased_keys.c.identity).where(InList(erased_keys.c.identity, _text("names"))))

# An MCP client's conversation never ends, so it is searched in two other ways.
_REQUESTS_OF_MCP_CLIENT = sa.select(*OPERATION_COLUMNS).where(
    _column.tenant == _text("tenant"),
    _column.state.in_((*UNSTARTED, "denied")),
    unindexed(_column.equal_calls) == _text("equal_calls"),
)
_LAST_SUCCESSES_OF_MCP_CLIENT = (
    sa.select(*OPERATION_COLUMNS)
    .where(_column.resource_or_tool == _text("resource_or_tool"), _column.rank.is_not(None))
    .where(unindexed(_column.owner) == _text("owner"), _HAS_SUCCEEDED, _column.identity.is_not(None))
    .order_by(_column.rank.desc())
    .limit(10)
)


class RelatedOperations:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def prefetch(self, search: Search, seen: Seen) -> None:
        _statement_for(search).prefetch(self._connection, _values(search, seen))

    def read(self, search: Search, seen: Seen) -> Related:
        rows = _statement_for(search).rows(self._connection, _values(search, seen))
        latest = rows[0]
        related = Related(
            now=latest.now, last_rank=latest.last_rank or 0, last_success_of_tool=latest.last_success_of_tool or 0
        )
        related.key_was_erased = bool(latest.key_was_erased) and self._is_own_key_erased(search)
        related.run_is_cancelled = latest.run_status == "cancelled"
        if latest.last_success_seq is not None:
            related.last_success = LastSuccess(latest.last_success_seq, latest.last_success_rank)
        records: dict[str, OperationRecord] = {}
        found = [row for row in rows if row.id is not None]
        if found:
            self._sort_into(related, found, seen, search.declarations, records)
        under_key = max((row for row in found if row.role == "under_key"), key=lambda row: row.seq, default=None)
        if search.name_under_key is not None and under_key is not None:
            call = Proposal(search.digests.run, seen.arrived_at)
            related.under_key = KeyedCalls(self._connection).compare(search.name_under_key, call, under_key.id)
        if search.is_from_mcp:
            self._add_for_mcp(related, search.digests, records)
        is_setter = not search.identities
        if is_setter and any(candidate.operation.state in UNSTARTED for candidate in related.candidates):
            related.order_of_runs = self._order_of_runs([candidate.operation for candidate in related.candidates])
        return related

    def _sort_into(
        self, related: Related, rows: list[Any], seen: Seen, declarations: str, records: dict[str, OperationRecord]
    ) -> None:
        candidates: dict[str, Candidate] = {}
        for row in sorted(rows, key=lambda row: row.seq):  # If a name has several rows, the latest counts.
            if row.role == "under_key":
                continue
            # An edited one may be the call's own, and one from before a deploy may be a later write on its record.
            if row.role == "candidate" and row.declarations == declarations and _is_certainly_seen(row, seen):
                continue
            record = self._current(row, related.now, records)
            if row.role == "recalled":
                related.recalled = record
            elif row.role == "remembered_by_run":
                related.remembered_by_run = record
            elif row.role == "held_in_format_1":
                # Format 1 kept such a call refused for good. For this call alone, the success still counts as news.
                candidates[row.id] = Candidate(record.replace(unreported=record.state in SUCCESSES))
            elif row.role == "candidate":
                candidate = Candidate(record, row.reported_here, row.answers_position, bool(row.answers_this_run))
                candidates.setdefault(row.id, candidate)
            elif record.state not in WITHOUT_EFFECT:
                related.with_same_key.append(record)
        related.candidates = list(candidates.values())

    def _order_of_runs(self, records: list[OperationRecord]) -> dict[str, float]:
        proposals = {
            each.run_id: Proposal(run_digest(each.tenant, each.user, each.run_id), each.created) for each in records
        }
        order = order_of_runs(self._connection, proposals.values())
        return {run_id: order[proposal.run] for run_id, proposal in proposals.items()}

    def _is_own_key_erased(self, search: Search) -> bool:
        """An erased key with the call's values in another order is its own only if its fields have been renamed."""
        own, *reordered = search.identities
        if_not_renamed = {
            identity: {erased_with_parameter(identity, field) for field in search.key_fields} for identity in reordered
        }
        names = as_list([*search.identities, *itertools.chain(*if_not_renamed.values())])
        erased = {row.identity for row in _ERASED.rows(self._connection, {"names": names})}
        return own in erased or any(each in erased and not if_not_renamed[each] <= erased for each in reordered)

    def _add_for_mcp(self, related: Related, digests: OperationDigests, records: dict[str, OperationRecord]) -> None:
        known = {candidate.operation.id for candidate in related.candidates}
        requests = self._connection.execute(_REQUESTS_OF_MCP_CLIENT, digests._asdict()).all()
        successes = self._connection.execute(_LAST_SUCCESSES_OF_MCP_CLIENT, digests._asdict()).all()
        for row in (*requests, *successes[:1]):
            if row.id not in known:
                related.candidates.append(Candidate(self._current(row, related.now, records)))
        related.candidates.sort(key=lambda candidate: candidate.operation.seq or 0)
        related.successes_of_user = [self._current(row, related.now, records) for row in successes]

    def _current(self, row: Any, now: float, records: dict[str, OperationRecord]) -> OperationRecord:
        """The row's operation as it reads now. `records` keeps those that were decoded already."""
        if row.id not in records:
            stored = decode(row)
            record = as_of(stored, now)
            if record is not stored:
                # A lapse is stored before anything is built on it. That frees a key, and fences out a slow renewal.
                record = OperationStore(self._connection).save(record, now)
            records[row.id] = record
        return records[row.id]


def _statement_for(search: Search) -> Statement:
    return _RELATED if len(search.identities) > 1 else _RELATED_WITH_ONE_IDENTITY


def _values(search: Search, seen: Seen) -> dict[str, object]:
    digests = search.digests
    return {
        **digests._asdict(),
        "identities": as_list(search.identities),
        "declarations": search.declarations,
        "reply": search.reply,
        "call_name": search.call_name,
        "name_in_run": search.name_in_run,
        "name_if_held_in_format_1": search.name_if_held_in_format_1,
        "name_under_key": search.name_under_key,
        "scope": digests.conversation or digests.run,
        "setter": digests.tool if search.is_setter_without_resource else None,
        "turn": seen.turn,
        "last_report": seen.last_report,
        "reports_through": seen.reports_through,
    }


def _is_certainly_seen(row: Any, seen: Seen) -> bool:
    """A long conversation has many such successes. They cannot stop a call, so they are not worth decoding."""
    if row.state not in SUCCESSES:
        return False
    was_reported = row.reported_here is not None and row.reported_here <= seen.reports_through
    return was_reported or row.id in seen.operations
