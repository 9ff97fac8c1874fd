"""Operations in SQL: look-ups by index, and updates fenced by revision. Statements are built once."""

import json
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from callwarden.ledger._admission import Surroundings
from callwarden.ledger._marks import Links, Marks, marks, run_mark, tenant_mark
from callwarden.ledger._record import Record, Ruling, Try, as_of
from callwarden.ledger._states import LAPSES, WITHOUT_EFFECT, State
from callwarden.ledger.sql._statement import Contended, Statement
from callwarden.ledger.sql._tables import FLYING, LIVE, UNTOLD, Now, clock, links, operations


class Damaged(Exception):
    """The database holds what no release has written."""


_c = operations.c
_SEQ = attrgetter("seq")
_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_IN_COLUMNS = ("seq", "id", "revision", "state", "until", "updated", "identity", "keyed", "rank", "untold")
_STORED = (*(_c[name] for name in _IN_COLUMNS), _c.body)
_WITH_TIME = sa.select(*_STORED, Now().label("now"))


def _role(name: str) -> sa.Select[Any]:
    return sa.select(*_STORED, sa.literal_column(f"'{name}'").label("role"))


def _named(link: str) -> sa.ColumnElement[bool]:
    """The links of that name, unless they are known to come from another reply."""
    reply, nothing = param("reply", type_=sa.Text), sa.literal_column("''", sa.Text)
    return sa.and_(links.c.name == param(link), sa.or_(reply == nothing, links.c.reply.in_((nothing, reply))))


def _surroundings() -> sa.Select[Any]:
    """All that bears on one call, in one statement and so from one snapshot."""
    holds = ("subject", "equal", "thread")
    near = sa.union_all(
        *(_role(role).join_from(links, operations).where(_named(role)) for role in ("own", "held", "asked")),
        _role("same").where(_c.identity == param("identity"), LIVE),
        *(_role("in_way").where(_c[name] == param(name), FLYING) for name in holds),
        # `|| ''` keeps the planner on the short index of untold operations, off a resource's whole history.
        _role("in_way").where(_c.owner == param("owner"), UNTOLD, sa.or_(*(_plain(n) == param(n) for n in holds))),
    ).subquery()
    ranks = sa.select(_c.rank).where(_c.subject == param("subject"), _c.rank.is_not(None))
    last = ranks.order_by(_c.rank.desc()).limit(sa.literal_column("1"))
    head = sa.select(
        Now().label("now"),
        last.scalar_subquery().label("last_rank"),
        last.where(_plain("state") == sa.literal_column("'succeeded'")).scalar_subquery().label("last_success"),
    ).subquery()
    return sa.select(near, head).select_from(head.outerjoin(near, sa.true()))


def _plain(column: str) -> sa.ColumnElement[str]:
    return _c[column].concat(sa.literal_column("''"))


_SURROUNDINGS = Statement(_surroundings())
_BY_ID = Statement(_WITH_TIME.where(_c.id == param("id")))
_LOCK_BY_ID = Statement(_WITH_TIME.where(_c.id == param("id")).with_for_update(key_share=True))
_BY_LINK = Statement(_WITH_TIME.join_from(links, operations).where(_named("call")))
_KEY_TAKEN = sa.select(_c.seq).where(_c.identity == param("identity"), LIVE)
_INSERT = Statement(operations.insert())
_UPDATE = Statement(operations.update().where(_c.seq == param("which"), _c.revision == param("read")))
_LINK = Statement(links.insert())
_UNLINK = links.delete().where(_named("which"))


def _decode(row: Sequence[Any]) -> Record:
    try:
        return _record(row)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Damaged from None


def _record(row: Sequence[Any]) -> Record:
    fields = json.loads(row[len(_IN_COLUMNS)])
    fields.update(zip(_IN_COLUMNS, row, strict=False))
    fields.update(
        keyed=bool(fields["keyed"]),
        untold=bool(fields["untold"]),
        scopes=tuple(fields["scopes"]),
        call_ids=tuple(fields["call_ids"]),
        attempts=tuple(Try(**attempt) for attempt in fields["attempts"]),
        rulings=tuple(Ruling(**ruling) for ruling in fields["rulings"]),
    )
    return Record(**fields)


def _encode(record: Record) -> dict[str, Any]:
    body = dict(vars(record))
    row = {name: body.pop(name) for name in _IN_COLUMNS}
    body.update(attempts=[a._asdict() for a in record.attempts], rulings=[r._asdict() for r in record.rulings])
    row.update(keyed=int(record.keyed), untold=int(record.untold), body=_compact(body))
    del row["seq"]
    return row


class OperationStore:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def get(self, id: str, *, tenant: str, lock: bool = False, known: Record | None = None) -> tuple[Record, float]:
        """An operation as it reads now, and the time. Another tenant's is as missing as one that never was.

        `known` is the operation as it was committed earlier, which spares decoding it if it has not changed since.
        """
        row = self._row(_LOCK_BY_ID if lock else _BY_ID, id)
        record = row and (known if known and known.revision == row.revision else _decode(row))
        if record is None or record.tenant != tenant:
            raise LookupError(f"There is no operation {id!r} for this tenant.")
        return as_of(record, row.now), row.now

    def _row(self, query: Statement, id: object) -> Any:
        is_id = isinstance(id, str) and id.isascii() and id.isprintable()  # a driver would choke on anything else
        return query.first(self._connection, {"id": id}) if is_id else None

    def change(
        self, id: str, tenant: str, how: Callable[[Record, float], Record], *, known: Record | None = None
    ) -> tuple[Record, Record]:
        """Apply one of the pure changes; gives the operation before and after."""
        before, now = self.get(id, tenant=tenant, lock=True, known=known)
        after = how(before, now)
        if after is before:
            return before, before
        revived = before.state in WITHOUT_EFFECT and after.state not in WITHOUT_EFFECT
        if revived and self._connection.execute(_KEY_TAKEN, {"identity": after.identity}).first():
            after = after.but(identity=None)  # its key went to another operation while it counted as failed
        return before, self.save(after, now, same_rank=after.rank == before.rank)

    def recall(self, call: str, reply: str) -> Record | None:
        """The operation that a link names; the latest, if no reply id is given to tell several apart."""
        row = max(_BY_LINK.rows(self._connection, {"call": call, "reply": reply}), key=_SEQ, default=None)
        return None if row is None else as_of(_decode(row), row.now)

    def surroundings(self, draft: Record, of: Marks, names: Links) -> Surroundings:
        values = {**of._asdict(), **names._asdict(), "identity": draft.identity}
        rows = _SURROUNDINGS.rows(self._connection, values)
        head = rows[0]
        near = Surroundings(now=head.now, last_rank=head.last_rank or 0, last_success=head.last_success or 0)
        seen: dict[str, Record] = {}
        for row in () if head.id is None else sorted(rows, key=_SEQ):  # of several links, the latest counts
            if (record := seen.get(row.id)) is None:
                record = as_of(stored := _decode(row), near.now)
                # A lapse is stored before anything is built on it: that frees a key, and fences a slow renewal.
                record = seen[row.id] = record if record is stored else self.save(record, near.now)
            if row.role == "in_way":
                near.in_way.append(record)
            elif row.role != "same" or record.state not in WITHOUT_EFFECT:
                setattr(near, row.role, record)
        return near

    def written_since(self, record: Record) -> bool:
        """Whether its user has had a later success of its tool, in any run."""
        of = marks(record)
        later = _c.tenant == of.tenant, _c.state == "succeeded", _c.seq > record.seq, _c.owner == of.owner
        return any(
            _decode(row).tool == record.tool
            for row in self._connection.execute(sa.select(*_STORED).where(*later)).all()
        )

    def add(self, record: Record, now: float, of: Marks | None = None) -> Record:
        record = record.but(created=now, updated=now)
        seq = _INSERT.key(self._connection, {**_encode(record), **(of or marks(record))._asdict()})
        return record.but(seq=seq)

    def save(self, record: Record, now: float, *, same_rank: bool = False) -> Record:
        saved = record.but(revision=record.revision + 1, updated=now)
        row = {**_encode(saved), "which": record.seq, "read": record.revision}
        del row["id"], row["keyed"]
        if same_rank:
            del row["rank"]  # SQLite rewrites the index of each column that is set, changed or not
        if _UPDATE.count(self._connection, row) != 1:
            raise Contended
        return saved

    def link(self, name: str, record: Record, *, reply: str = "", instead_of: Record | None = None) -> None:
        if instead_of is not None:
            if instead_of.id == record.id:
                return
            self._connection.execute(_UNLINK, {"which": name, "reply": reply})
        _LINK.count(self._connection, {"name": name, "reply": reply, "operation": record.seq})

    def page(
        self, *, tenant: str | None, state: State | None, after: str | None, limit: int | None, newest_first: bool
    ) -> list[Record]:
        """Operations in the order of their creation; `tenant=None` means all."""
        now = clock(self._connection)
        query = sa.select(*_STORED).order_by(_c.seq.desc() if newest_first else _c.seq).limit(limit)
        if tenant is not None:
            query = query.where(_c.tenant == tenant_mark(tenant))
        if after is not None:
            cursor = self._cursor(after, tenant)
            query = query.where(_c.seq < cursor if newest_first else _c.seq > cursor)
        queries = [query] if state is None else [query.where(*part) for part in _reading_as(state, now)]
        rows = sorted((row for q in queries for row in self._connection.execute(q)), reverse=newest_first)
        return [as_of(_decode(row), now) for row in rows[:limit]]

    def _cursor(self, id: str, tenant: str | None) -> int | None:
        if tenant is None and (row := self._row(_BY_ID, id)) is not None:
            return _decode(row).seq
        return self.get(id, tenant=tenant or "")[0].seq

    def of_run(self, tenant: str, user: str | None, run_id: str) -> list[Record]:
        query = _WITH_TIME.where(_c.run == run_mark(tenant, user, run_id)).order_by(_c.seq)
        return [as_of(_decode(row), row.now) for row in self._connection.execute(query)]


def _reading_as(state: State, now: float) -> list[tuple[sa.ColumnElement[bool], ...]]:
    """One condition, and so one scan of an index, for each stored state that can read as `state`."""
    itself = (_c.state == state, _c.until > now) if state in LAPSES else (_c.state == state,)
    return [itself, *((_c.state == old, _c.until <= now) for old, new in LAPSES.items() if new == state)]
