"""The tables. Their unique indexes and checks are the rules: the database refuses a state that must not exist.

Columns hold digests, states and times, for look-up. All text from outside lives in `body`, as ASCII JSON.

Several tables have these columns:

    seq      a serial number, which gives the order of creation
    tenant   the digest of a tenant
    owner    the digest of one user of one tenant
    run      the digest of a run's id or, where it is a foreign key, the run's `seq`
    until    the time at which a lease or an approval runs out, in seconds since 1970 like all times
"""

from collections.abc import Iterable

import sqlalchemy as sa

from callwarden.ledger._runs import FINISHED
from callwarden.ledger._states import IN_FLIGHT, LAPSES, MOVES, SUCCESSES, UNSTARTED, WITHOUT_EFFECT
from callwarden.ledger.sql._expressions import IsOneOf, constant


def state_among(states: Iterable[str]) -> str:
    return f"state IN ({', '.join(map(repr, states))})"


def _has_state(states: Iterable[str]) -> sa.ColumnElement[bool]:
    """Like `state_among`, for a check, which SQLite evaluates at every insert and update."""
    return IsOneOf(sa.column("state"), *map(constant, states))


# A query uses a partial index only if it repeats the index's condition with literals, so both take it from here.
IS_IN_FLIGHT = sa.text(state_among(IN_FLIGHT))
MAY_HAVE_EFFECT = sa.text(f"NOT ({state_among(WITHOUT_EFFECT)})")
IS_UNSTARTED = sa.text(state_among(UNSTARTED))
AWAITS_SERVICE = sa.text(state_among(("unknown", "accepted")))
IS_UNREPORTED = sa.text("untold = 1")
HAS_LATE_CHANGES = sa.text("has_late_changes = 1")
IS_UNFINISHED_RUN = sa.text(f"(status IS NULL OR status NOT IN {FINISHED!r})")
HAS_HOLDER = sa.text("holder IS NOT NULL")


def _partial_index(name: str, *columns: str, where: sa.TextClause, unique: bool = False) -> sa.Index:
    """An index of only those rows that match `where`."""
    return sa.Index(f"callwarden_{name}", *columns, unique=unique, sqlite_where=where, postgresql_where=where)


def _serial() -> sa.Column[int]:
    return sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True)


metadata = sa.MetaData()

format_ = sa.Table("callwarden_format", metadata, sa.Column("version", sa.Integer, nullable=False))

# One row for each write. The unique indexes allow one operation that may have an effect for each identity, and one that
# is running or unknown for each resource and each set of equal calls. So two workers cannot both start the same write.
#
# A worker of format 1 that is in the middle of a write when the ledger is migrated must still be able to renew its
# lease and record its outcome. So the columns of format 1 keep their names, with `key` giving the name in our code,
# and `body` keeps its fields.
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
    sa.Column("subject", sa.Text, key="resource_or_tool"),
    sa.Column("equal", sa.Text, key="equal_calls", nullable=False),
    sa.Column("thread", sa.Text, key="tool_in_conversation"),
    sa.Column("identity", sa.Text),
    sa.Column("keyed", sa.SmallInteger, nullable=False),
    sa.Column("rank", sa.BigInteger),
    sa.Column("untold", sa.SmallInteger, key="unreported", nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Column("conversation", sa.Text),
    sa.Column("tool", sa.Text, nullable=False, server_default=""),
    sa.Column("created", sa.Double, nullable=False, server_default="0"),
    sa.Column("turn", sa.Text),
    sa.Column("declarations", sa.Text, nullable=False, server_default=""),
    sa.Column("first_report", sa.BigInteger),
    sa.Column("tracked", sa.SmallInteger, nullable=False, server_default="0"),
    sa.Column("was_unknown", sa.SmallInteger, nullable=False, server_default="0"),
    sa.Column("next_check", sa.Double, nullable=False, server_default="0"),
    sa.CheckConstraint(_has_state(MOVES), name="callwarden_known_state"),
    sa.CheckConstraint(_has_state(LAPSES) == sa.column("until").is_not(None), name="callwarden_lapses"),
    sa.CheckConstraint(f"untold = 0 OR {state_among(SUCCESSES)}", name="callwarden_untold_success"),
    _partial_index("one_per_identity", "identity", where=MAY_HAVE_EFFECT, unique=True),
    _partial_index("one_per_subject", "resource_or_tool", where=IS_IN_FLIGHT, unique=True),
    _partial_index("one_per_equal", "equal_calls", where=IS_IN_FLIGHT, unique=True),
    _partial_index("one_per_thread", "tool_in_conversation", where=IS_IN_FLIGHT, unique=True),
    _partial_index("in_flight_by_declarations", "tenant", "declarations", where=IS_IN_FLIGHT),
    _partial_index("untold", "owner", where=IS_UNREPORTED),
    _partial_index("by_first_report", "owner", "first_report", where=sa.text("first_report IS NOT NULL")),
    _partial_index("by_conversation", "conversation", where=sa.text("conversation IS NOT NULL")),
    _partial_index("by_expiry", "until", where=IS_UNSTARTED),
    _partial_index("by_next_check", "state", "tool", "next_check", where=AWAITS_SERVICE),
    sa.Index("callwarden_one_per_rank", "resource_or_tool", "rank", unique=True),
    sa.Index("callwarden_by_run", "run"),
    sa.Index("callwarden_by_owner_tool", "owner", "tool", "seq"),
    sa.Index("callwarden_by_tenant", "tenant", "seq"),
    sa.Index("callwarden_by_tenant_state", "tenant", "state", "seq", "until"),
    sa.Index("callwarden_by_state", "state", "seq"),
)

# Which operation answers which call. Rows that come from format 1 have no run, turn or position. `_keyed_calls.py`
# keeps its rows here too.
calls = sa.Table(
    "callwarden_calls",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("reply", sa.Text, primary_key=True),  # A digest of the reply's id, or empty if the call came without one.
    sa.Column("operation", sa.ForeignKey(operations.c.seq, ondelete="CASCADE"), nullable=False),
    sa.Column("run", sa.Text),
    sa.Column("turn", sa.Text),
    sa.Column("position", sa.Integer),
    sa.Index("callwarden_links_by_operation", "operation"),
    sqlite_with_rowid=False,
)

# What each turn that called a write had seen. `body` is a `Seen`, which holds nothing but ids and numbers.
turns = sa.Table(
    "callwarden_turns",
    metadata,
    _serial(),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("reply", sa.Text, nullable=False),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("conversation", sa.Text),
    sa.Column("updated", sa.Double, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Index("callwarden_one_per_turn", "name", "reply", unique=True),
    sa.Index("callwarden_turns_by_run", "run"),
)

# What the results of finished turns showed. Turns store a `seq` to mean "all reports so far", so none may be reused.
reports = sa.Table(
    "callwarden_reports",
    metadata,
    _serial(),
    sa.Column("operation", sa.ForeignKey(operations.c.seq, ondelete="CASCADE")),
    sa.Column("result", sa.Text, nullable=False),
    sa.Column("turn_name", sa.Text, nullable=False),
    sa.Column("turn_reply", sa.Text, nullable=False),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("scope", sa.Text, nullable=False),  # The conversation or, if there is none, the run.
    sa.Index("callwarden_one_per_report", "operation", "turn_name", "turn_reply", "result", unique=True),
    sa.Index("callwarden_reports_by_scope", "scope", "seq"),
    sqlite_autoincrement=True,
)

# The totals of limits. Amounts are decimals as text, since SQLite has no exact numbers. `body` describes the total to
# an operator.
totals = sa.Table(
    "callwarden_totals",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("used", sa.Text, nullable=False),
    sa.Column("counts_after", sa.Double, nullable=False),
    sa.Column("last_taken", sa.Double, nullable=False),
    sa.Column("owner", sa.Text),
    sa.Column("last_owner", sa.Text),  # Whose write last described it, so that erasing them finds it.
    sa.Column("body", sa.Text, nullable=False),
    sa.Index("callwarden_totals_by_tenant", "tenant"),
)

# What each write has added to a total. A share outlives its operation, so that pruning resets no total.
shares = sa.Table(
    "callwarden_shares",
    metadata,
    sa.Column("operation_id", sa.Text, primary_key=True),
    sa.Column("total", sa.ForeignKey(totals.c.name, ondelete="CASCADE"), primary_key=True),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("amount", sa.Text, nullable=False),
    sa.Column("taken", sa.Double, nullable=False),
    sa.Column("counts", sa.SmallInteger, nullable=False),  # 0 once its operation has failed.
    sa.Index("callwarden_shares_by_total", "total", "taken"),
)

# The keys of successes whose user has been erased. Each still refuses a second write. Beside most there are rows
# from `erased_with_parameter`.
erased_keys = sa.Table(
    "callwarden_erased_keys",
    metadata,
    sa.Column("identity", sa.Text, primary_key=True),
    sa.Column("tenant", sa.Text, nullable=False),
)

# One row for each run of an agent. `holder` is the random token of the process that has its lease.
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
    sa.Column("checkpoint", sa.Text),  # Stands for its conversation up to this run, so that less has to be read.
    sa.Column("agent", sa.Text),
    sa.Column("resumed_by", sa.Text),
    sa.Column("due", sa.Double),  # `_schedule.py` explains this, and `next_check` of an operation.
    sa.Column("failures", sa.Integer, nullable=False, server_default="0"),  # Workers' failed attempts in a row.
    sa.Column("has_late_changes", sa.SmallInteger, nullable=False, server_default="0"),  # Its results may be outdated.
    _partial_index("due_runs", "agent", "due", where=sa.text("due IS NOT NULL")),
    _partial_index("runs_with_late_changes", "conversation", "seq", where=HAS_LATE_CHANGES),
    sa.Index("callwarden_runs_by_status", "tenant", "status", "seq"),
    _partial_index("one_per_conversation", "conversation", where=HAS_HOLDER, unique=True),
    sa.Index("callwarden_runs_by_conversation", "conversation", "seq"),
)

# The journals of runs. A row holds the entries of one commit, and `position` is that of the first of them.
entries = sa.Table(
    "callwarden_entries",
    metadata,
    sa.Column("run", sa.ForeignKey(runs.c.seq, ondelete="CASCADE"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("body", sa.Text, nullable=False),
)

# Notices that have yet to be delivered. Each is about one operation or one run, and is deleted with it.
notices = sa.Table(
    "callwarden_notices",
    metadata,
    _serial(),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("operation", sa.ForeignKey(operations.c.seq, ondelete="CASCADE")),
    sa.Column("run", sa.ForeignKey(runs.c.seq, ondelete="CASCADE")),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("due", sa.Double, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False, server_default="0"),
    sa.Index("callwarden_notices_by_due", "due", "seq"),
    sa.Index("callwarden_notices_by_tenant", "tenant", "seq"),
    sa.Index("callwarden_notices_by_operation", "operation"),
    sa.Index("callwarden_notices_by_run", "run"),
)


def _terms_of(table: sa.Table, name: str) -> sa.Table:
    """Which of the table's rows have each search term. `_term_index.py` keeps it."""
    return sa.Table(
        f"callwarden_{name}",
        metadata,
        sa.Column("term", sa.BigInteger, primary_key=True),
        sa.Column("seq", sa.ForeignKey(table.c.seq, ondelete="CASCADE"), primary_key=True),
        sa.Index(f"callwarden_{name}_by_row", "seq"),
        sqlite_with_rowid=False,
    )


terms_of_operations = _terms_of(operations, "operation_terms")
terms_of_runs = _terms_of(runs, "run_terms")
