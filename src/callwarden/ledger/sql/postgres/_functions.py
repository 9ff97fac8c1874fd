"""Functions in the database that keep the plans of our long queries.

Planning a query with a dozen branches costs far more than running it. A prepared statement would keep the plan, but it
belongs to one session, and behind a pooler the session changes with every transaction. A PL/pgSQL function keeps its
plan in whichever session calls it. So each `Statement(..., plan_once=True)` is wrapped in one.

A function is named after a digest of its text. Workers of two releases therefore each find their own, and no function
is ever replaced. The functions hold no data: where one is missing and cannot be created, its query is sent as it is.
"""

import hashlib
from typing import NamedTuple

import sqlalchemy as sa

from callwarden.ledger.sql._statement import Statement, driver_of

# The kept plan may be made while the tables are nearly empty, when reading them whole looks cheapest. It has to stay
# right as they grow, so such plans are ruled out. That raises the estimates of cost, which would switch on the JIT.
_DEFINITION = """
CREATE FUNCTION {name}({parameters}) RETURNS TABLE ({columns}) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $body$ BEGIN RETURN QUERY {query}; END $body$
"""

# This reads the catalogue itself. `to_regproc` answers from a cache, which may not know of another worker's commit.
_MAY_CALL = sa.text(
    "SELECT has_function_privilege(oid, 'EXECUTE') FROM pg_proc WHERE proname = :name AND pg_function_is_visible(oid)"
)
_MAY_CREATE = sa.text(
    "SELECT has_schema_privilege(current_schema(), 'CREATE') AND current_setting('transaction_read_only') = 'off'"
)
_TYPE_NAMES = sa.text(
    "SELECT format_type(id, NULL) FROM unnest(CAST(:ids AS oid[])) WITH ORDINALITY AS given(id, place) ORDER BY place"
)


class Function(NamedTuple):
    name: str
    query: str
    call: str
    """The SQL that stands in for the query. It takes the same parameters."""


def wanted(dialect: sa.Dialect) -> list[Function]:
    functions = []
    for statement in Statement.planned_once:
        compiled = statement.compile(dialect)
        digest = hashlib.sha256((_DEFINITION + compiled.sql).encode()).hexdigest()
        name = f"callwarden_query_{digest[:16]}"
        placeholders = ", ".join(f"${index + 1}" for index in range(len(compiled.parameters)))
        functions.append(Function(name, compiled.sql, f"SELECT * FROM {name}({placeholders})"))
    return functions


def may_call(connection: sa.Connection, function: Function) -> bool | None:
    """None if the function does not exist."""
    allowed: bool | None = connection.scalar(_MAY_CALL, {"name": function.name})
    return allowed


def may_create(connection: sa.Connection) -> bool:
    return bool(connection.scalar(_MAY_CREATE))


def create(connection: sa.Connection, function: Function) -> None:
    """Call it in a write transaction, under a lock that keeps other workers from doing the same."""
    parameter_ids, column_ids = driver_of(connection).describe(function.query)
    parameter_types = connection.scalars(_TYPE_NAMES, {"ids": parameter_ids}).all()
    column_types = connection.scalars(_TYPE_NAMES, {"ids": column_ids}).all()
    # The columns get names of their own, because PL/pgSQL would take a table's column of the same name for them.
    columns = [f"callwarden_column_{index} {kind}" for index, kind in enumerate(column_types)]
    definition = _DEFINITION.format(
        name=function.name, parameters=", ".join(parameter_types), columns=", ".join(columns), query=function.query
    )
    driver_of(connection).enqueue(definition, [])
