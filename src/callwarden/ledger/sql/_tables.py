"""The tables. Their unique indexes and checks are the rules: the database refuses a state that must not exist.

Columns hold digests, states and times, for look-up. All text from outside lives in `body`, as ASCII JSON.
"""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from callwarden.ledger._states import IN_FLIGHT, LAPSES, MOVES, WITHOUT_EFFECT


class Now(FunctionElement[float]):
    """Seconds since 1970 by the database's clock, which all workers share."""

    type = sa.Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _postgres_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


def _among(states: Iterable[str]) -> str:
    return f"state IN ({', '.join(map(repr, states))})"


# A query uses a partial index only if it repeats the condition with literals, so both take it from here.
FLYING = sa.text(_among(IN_FLIGHT))
LIVE = sa.text(f"NOT ({_among(WITHOUT_EFFECT)})")
UNTOLD = sa.text("untold = 1")
HELD = sa.text("holder IS NOT NULL")


def _partial(name: str, *columns: str, where: sa.TextClause, unique: bool = False) -> sa.Index:
    return sa.Index(f"callwarden_{name}", *columns, unique=unique, sqlite_where=where, postgresql_where=where)


def _serial() -> sa.Column[int]:
    return sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True)


metadata = sa.MetaData()

format_ = sa.Table("callwarden_format", metadata, sa.Column("version", sa.Integer, nullable=False))

operations = sa.Table(
    "callwarden_operations",
    metadata,
    _serial(),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("until", sa.Double),
    sa.Column("updated", sa.Double, nullable=False),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("subject", sa.Text),
    sa.Column("equal", sa.Text, nullable=False),
    sa.Column("thread", sa.Text),
    sa.Column("identity", sa.Text),
    sa.Column("keyed", sa.SmallInteger, nullable=False),
    sa.Column("rank", sa.BigInteger),
    sa.Column("untold", sa.SmallInteger, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.CheckConstraint(_among(MOVES), name="callwarden_known_state"),
    sa.CheckConstraint(f"({_among(LAPSES)}) = (until IS NOT NULL)", name="callwarden_lapses"),
    sa.CheckConstraint("untold = 0 OR state = 'succeeded'", name="callwarden_untold_success"),
    _partial("one_per_identity", "identity", where=LIVE, unique=True),
    _partial("one_per_subject", "subject", where=FLYING, unique=True),
    _partial("one_per_equal", "equal", where=FLYING, unique=True),
    _partial("one_per_thread", "thread", where=FLYING, unique=True),
    _partial("untold", "owner", where=UNTOLD),
    sa.Index("callwarden_one_per_rank", "subject", "rank", unique=True),
    sa.Index("callwarden_by_run", "run"),
    sa.Index("callwarden_by_tenant", "tenant", "seq"),
    sa.Index("callwarden_by_tenant_state", "tenant", "state", "seq", "until"),
    sa.Index("callwarden_by_state", "state", "seq"),
)

links = sa.Table(
    "callwarden_links",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("reply", sa.Text, primary_key=True),  # a digest of the reply's id; empty if the call came without one
    sa.Column("operation", sa.ForeignKey(operations.c.seq, ondelete="CASCADE"), nullable=False),
    sa.Index("callwarden_links_by_operation", "operation"),
    sqlite_with_rowid=False,
)

runs = sa.Table(
    "callwarden_runs",
    metadata,
    _serial(),
    sa.Column("run", sa.Text, nullable=False, unique=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("conversation", sa.Text),
    sa.Column("status", sa.Text),
    sa.Column("holder", sa.Text),
    sa.Column("until", sa.Double, nullable=False),
    sa.Column("updated", sa.Double, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    _partial("one_per_conversation", "conversation", where=HELD, unique=True),
    sa.Index("callwarden_runs_by_conversation", "conversation", "seq"),
)

entries = sa.Table(
    "callwarden_entries",
    metadata,
    sa.Column("run", sa.ForeignKey(runs.c.seq, ondelete="CASCADE"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("body", sa.Text, nullable=False),
)


def clock(connection: sa.Connection) -> float:
    now: float = connection.execute(sa.select(Now())).scalar_one()
    return now
