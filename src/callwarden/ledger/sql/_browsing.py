"""The lists that a person looks through: filtered, searched, counted, and paged both ways.

A ledger may hold millions of operations, and a search may match them all. So a search first takes the newest
`MOST_MATCHES` rows of each thing that it asks for, straight from an index. It keeps the rarest of these lists, and
checks only those rows against the rest. Text that the index does not know is looked for in the newest `RECENT`
operations. A page says which of these bounds it has met.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger._digests import owner_digest, resource_digest, tenant_digest, tool_digest
from callwarden.ledger._notices import NoticeSummary
from callwarden.ledger._record import OperationRecord, as_of
from callwarden.ledger._runs import RunSummary
from callwarden.ledger._states import LAPSES, OPEN, State
from callwarden.ledger._terms import resource_term, simplified, term_of, values_in
from callwarden.ledger.sql import _operation_store, _run_listing
from callwarden.ledger.sql._expressions import as_numbers, clock, is_among_numbers, unindexed
from callwarden.ledger.sql._notice_store import NoticeStore
from callwarden.ledger.sql._paging import Found, InIndex, Page, Place, Serials, page_of
from callwarden.ledger.sql._rows import OPERATION_COLUMNS, decode
from callwarden.ledger.sql._statement import Statement
from callwarden.ledger.sql._tables import notices, operations, runs
from callwarden.ledger.sql._term_index import OPERATION_INDEX, RUN_INDEX, TermIndex

MOST_MATCHES = 2000
MOST_COUNTED = 10_000  # For settled operations. Those that are open are always counted in full.
RECENT = 1000
_MOST_FOLLOWED_TO_RUNS = 200  # Of the operations that a search finds. Each costs two look-ups.
_BATCH = 1000
_MOST_WORDS = 6
_LONGEST_BODY_SEARCHED = 20_000

_column = operations.c
_BY_SERIAL = sa.select(*OPERATION_COLUMNS).where(is_among_numbers(_column.seq))
_RECORDS = Statement(_BY_SERIAL)
_SHORT_RECORDS = Statement(_BY_SERIAL.where(sa.func.length(_column.body) <= _LONGEST_BODY_SEARCHED))
_CHANGED = Statement(_BY_SERIAL.where(_column.updated >= param("since"), _column.created < param("until")))
_LABELS = Statement(
    sa.select(
        *(
            _column[name].label(name)
            for name in ("seq", "tenant", "owner", "resource_or_tool", "tool", "state", "until")
        )
    ).where(is_among_numbers(_column.seq))
)
_OF_OWNER = sa.select(_column.seq).where(_column.owner == param("owner")).limit(param("most", type_=sa.Integer))
_SOME_OF_OWNER = Statement(_OF_OWNER.order_by(_column.tool))  # This order names the index.
_NEWEST_OF_OWNER_AND_TOOL = Statement(_OF_OWNER.where(_column.tool == param("tool")).order_by(_column.seq.desc()))
_ITS_RUN = sa.select(runs.c.seq).where(runs.c.run == _column.run).scalar_subquery()
_RUN_OF_EACH = Statement(sa.select(_ITS_RUN.label("run")).select_from(operations).where(is_among_numbers(_column.seq)))
_RUNS = Statement(
    sa.select(runs.c.seq, runs.c.owner).where(is_among_numbers(runs.c.seq), unindexed(runs.c.tenant) == param("tenant"))
)


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Which of a tenant's operations are wanted. A field that is None selects everything."""

    tenant: str
    state: State | None = None
    tool: str | None = None
    """It has no index of its own, so give it only with an open state."""
    user: str | None = None
    resource: str | None = None
    text: str | None = None
    """As a person typed it. `user` and `resource` must match exactly, and this need not."""


class Browser:
    """Reads lists as they stand at one moment."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self.now = clock(connection)

    def count(self, wanted: Filter) -> int:
        return self._select(wanted).count()[0]

    def operations(self, wanted: Filter, place: Place) -> Page[OperationRecord]:
        page = page_of(self._select(wanted), place)
        return page.with_items(self._records(page.items))

    def others_like(self, record: OperationRecord, most: int) -> list[OperationRecord]:
        """The newest other writes on its resource or, if it has none, its user's other calls of its tool."""
        tenant = record.tenant
        if record.resource is None:
            values = {"owner": owner_digest(tenant, record.user), "tool": tool_digest(record.tool), "most": most + 1}
            serials = [row.seq for row in _NEWEST_OF_OWNER_AND_TOOL.rows(self._connection, values)]
        else:
            # Resources that differ only in case or punctuation share a term, so more rows are looked at.
            serials = OPERATION_INDEX.newest(self._connection, resource_term(tenant, record.resource), 5 * most)
            others = [seq for seq in serials if seq != record.seq]
            serials = self._passing(others, Filter(tenant=tenant, resource=record.resource))
        return self._records(sorted(set(serials) - {record.seq or 0}, reverse=True)[:most])

    def tools(self, wanted: Filter) -> list[str]:
        """The tools of the oldest `MOST_MATCHES` operations in the filter's state."""
        in_state = self._in_index(Filter(tenant=wanted.tenant, state=wanted.state))
        serials = in_state.beyond(None, descending=False, most=MOST_MATCHES)
        one_for_each = {row.tool: row.seq for row in _LABELS.rows(self._connection, {"numbers": as_numbers(serials)})}
        return sorted(record.tool for record in self._records(list(one_for_each.values())))

    def runs(self, wanted: Filter, place: Place) -> Page[RunSummary]:
        """The stored runs that have the filter's user or text or, if none does, those whose operations have it."""
        found = self._by_first_reading(RUN_INDEX, wanted)
        if not found.serials:
            found = self._runs_of(self._by_first_reading(OPERATION_INDEX, wanted))
        values = {"numbers": as_numbers(found.serials), "tenant": tenant_digest(wanted.tenant)}
        owner = None if wanted.user is None else owner_digest(wanted.tenant, wanted.user)
        found.serials = [row.seq for row in _RUNS.rows(self._connection, values) if owner in (None, row.owner)]
        return self._with_summaries(page_of(found, place))

    def interrupted_runs(self, tenant: str, place: Place) -> Page[RunSummary]:
        of_tenant = runs.c.tenant == tenant_digest(tenant)
        conditions = [of_tenant & each for each in _run_listing.reading_as("interrupted", self.now)]
        return self._with_summaries(page_of(InIndex(self._connection, runs, conditions), place))

    def undelivered_notices(self, tenant: str, place: Place) -> Page[NoticeSummary]:
        """`place` has to ask for the oldest first."""
        page = page_of(InIndex(self._connection, notices, [notices.c.tenant == tenant_digest(tenant)]), place)
        if not page.items:
            return page.with_items([])
        return page.with_items(NoticeStore(self._connection).page(tenant, after=page.items[0] - 1, limit=place.size))

    def changed_between(
        self, tenant: str, since: float, until: float, *, after: int
    ) -> tuple[list[OperationRecord], int | None]:
        """Of the next batch of operations, those that may have changed in that time, and the cursor of the next batch.

        Begin with `after=0`. The cursor is None at the end, and a batch before that may give no operation.
        """
        serials = self._select(Filter(tenant=tenant)).beyond(after, descending=False, most=_BATCH)
        rows = _CHANGED.rows(self._connection, {"numbers": as_numbers(serials), "since": since, "until": until})
        return [as_of(decode(row), self.now) for row in sorted(rows)], serials[-1] if len(serials) == _BATCH else None

    def tenants(self, most: int) -> list[str]:
        """The names of up to that many tenants that have operations. Each costs one step through an index."""
        names: list[str] = []
        first = sa.select(_column.tenant, _column.body).where(_column.tenant > param("after"))
        first = first.order_by(_column.tenant).limit(1)
        row = self._connection.execute(first, {"after": ""}).first()
        while row is not None and len(names) < most:
            names.append(json.loads(row.body)["tenant"])
            row = self._connection.execute(first, {"after": row.tenant}).first()
        return names

    def has_operations(self, tenant: str) -> bool:
        return bool(self._select(Filter(tenant=tenant)).beyond(None, descending=True, most=1))

    def _by_first_reading(self, index: TermIndex, wanted: Filter) -> Found:
        """The rows that match the first reading of the filter's text that has any."""
        matches = (self._with_terms(index, terms) for terms in _readings(wanted))
        return next((found for found in matches if found.serials), Found([]))

    def _runs_of(self, found: Found) -> Found:
        """The stored runs of the newest of these operations."""
        newest = sorted(found.serials, reverse=True)[:_MOST_FOLLOWED_TO_RUNS]
        rows = _RUN_OF_EACH.rows(self._connection, {"numbers": as_numbers(newest)})
        reach = found.reach if len(newest) == len(found.serials) else "newest_matches"
        return Found(list({row.run for row in rows} - {None}), reach)

    def _with_summaries(self, page: Page[int]) -> Page[RunSummary]:
        summaries = map(_run_listing.RunListing(self._connection).with_seq, page.items)
        return page.with_items([summary for summary in summaries if summary is not None])

    def _in_index(self, wanted: Filter) -> InIndex:
        shared = [_column.tenant == tenant_digest(wanted.tenant)]
        if wanted.tool is not None:
            shared.append(_column.tool == tool_digest(wanted.tool))
        states = [()] if wanted.state is None else _operation_store.reading_as(wanted.state, self.now)
        conditions = [sa.and_(*shared, *state) for state in states]
        most_counted = None if wanted.state in OPEN else MOST_COUNTED
        return InIndex(self._connection, operations, conditions, most_counted=most_counted)

    def _select(self, wanted: Filter) -> Serials:
        in_index = self._in_index(wanted)
        if wanted.text is None and not _exact_terms(wanted):
            return in_index
        also_among = [] if wanted.state is None else [in_index.beyond(None, descending=True, most=MOST_MATCHES + 1)]
        if wanted.user is not None:  # The term of the user "1" is also that of every quantity of 1.
            values = {"owner": owner_digest(wanted.tenant, wanted.user), "most": MOST_MATCHES + 1}
            of_user = [row.seq for row in _SOME_OF_OWNER.rows(self._connection, values)]
            also_among += [of_user] if len(of_user) <= MOST_MATCHES else []
        for terms in _readings(wanted):
            found = self._with_terms(OPERATION_INDEX, terms, also_among)
            found.serials = self._passing(found.serials, wanted)
            if found.serials or wanted.text is None:
                return found
        return self._in_recent_text(wanted)

    def _with_terms(self, index: TermIndex, terms: list[int], also_among: Sequence[list[int]] = ()) -> Found:
        """The rows that have all these terms. `also_among` has those of a state or a user, in case they are fewer."""
        lists = [index.newest(self._connection, term, MOST_MATCHES + 1) for term in terms]
        # Of two lists that were both cut, the one that reaches further back is the rarer.
        rarest = min([*lists, *also_among], key=lambda serials: (len(serials), serials[-1:]))
        serials = rarest[:MOST_MATCHES]
        for term, its_list in zip(terms, lists, strict=True):
            if its_list is not rarest:
                serials = index.having(self._connection, term, serials)
        return Found(serials, "everything" if len(rarest) <= MOST_MATCHES else "newest_matches")

    def _in_recent_text(self, wanted: Filter) -> Found:
        words = [simplified(word) for word in (wanted.text or "").split()[:_MOST_WORDS]]
        if not any(words):
            return Found([])
        recent = self._select(replace(wanted, text=None)).beyond(None, descending=True, most=RECENT)
        serials = []
        for row in _SHORT_RECORDS.rows(self._connection, {"numbers": as_numbers(recent)}):
            text = _searchable_text(json.loads(row.body))
            if all(word in text for word in words):
                serials.append(row.seq)
        return Found(serials, "recent_text" if len(recent) == RECENT else "everything")

    def _passing(self, serials: list[int], wanted: Filter) -> list[int]:
        """Those that pass all of the filter but its text. A term cannot tell a user from an argument, for one."""
        if not serials:
            return []
        exact = {
            "tenant": tenant_digest(wanted.tenant),
            "owner": None if wanted.user is None else owner_digest(wanted.tenant, wanted.user),
            "resource_or_tool": None if wanted.resource is None else resource_digest(wanted.tenant, wanted.resource),
            "tool": None if wanted.tool is None else tool_digest(wanted.tool),
        }
        rows = _LABELS.rows(self._connection, {"numbers": as_numbers(serials)})
        for name, value in exact.items():
            if value is not None:
                rows = [row for row in rows if getattr(row, name) == value]
        return [row.seq for row in rows if wanted.state in (None, _state_at(row.state, row.until, self.now))]

    def _records(self, serials: list[int]) -> list[OperationRecord]:
        """In the order of these serial numbers."""
        if not serials:
            return []
        rows = {row.seq: row for row in _RECORDS.rows(self._connection, {"numbers": as_numbers(serials)})}
        return [as_of(decode(rows[seq]), self.now) for seq in serials if seq in rows]


def _state_at(stored: State, until: float | None, now: float) -> State:
    return LAPSES[stored] if until is not None and until <= now else stored


def _exact_terms(wanted: Filter) -> list[int]:
    of_user = [] if wanted.user is None else [term_of(wanted.tenant, wanted.user)]
    return of_user if wanted.resource is None else [*of_user, resource_term(wanted.tenant, wanted.resource)]


def _readings(wanted: Filter) -> list[list[int]]:
    """The sets of terms to try in turn: the text as one value, as in "ORD 1042", as a resource, and word by word."""
    tenant = wanted.tenant
    text = wanted.text
    exact = _exact_terms(wanted)
    if text is None:
        return [exact] if exact else []
    readings = [[term_of(tenant, text)], [resource_term(tenant, text)]]
    if 1 < len(text.split()) <= _MOST_WORDS:
        readings.append([term_of(tenant, word) for word in text.split()])
    return [[*exact, *terms] for terms in readings]


def _searchable_text(body: dict[str, object]) -> str:
    """What the console shows of an operation. `sent` is left out, because it has the secrets that `arguments` masks."""
    result = json.loads(str(body["output"] or "{}")).get("data")
    shown = [body[name] for name in ("tool", "preview", "user", "resource", "call_ids", "arguments")]
    return simplified("\n".join(values_in([*shown, result])))
