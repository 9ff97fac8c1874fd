"""The function in the database that keeps the plans of a write's statements.

Parsing and planning those costs the server more than running them. A prepared statement would keep its plan, but it
belongs to one session, and behind a pooler the session changes with every transaction. A PL/pgSQL function keeps its
plans in whichever session calls it.

So one function holds each `Statement(..., plan_once=True)` under a number. It takes a JSON list of statements, runs
them in order, and gives the rows of each query as JSON. It decides nothing. Each statement sees what had been committed
when it began, as it would outside the function, so a query that follows a lock sees what the lock's last holder stored.

    takes   [[0, false, "{817}"], [4, false, "a3f0", null]]    each: its number, whether it is fenced, its arguments
    gives   [["op_1", "running"], ["op_2", "unknown"]]         one such row for each query

The function is named after a digest of the texts that it is made from. Workers of two releases therefore each find
their own, and none is ever replaced. It holds no data: where it is missing and cannot be created, the statements are
sent as they are.
"""

import hashlib
import re

import sqlalchemy as sa

from callwarden.ledger.sql._statement import Statement, driver_of

FENCE_MESSAGE = "callwarden: another worker changed this row first"
"""A fenced statement that changes no row fails with this text, and with one error code, inside the function or not."""

# A kept plan may be made while the tables are small, when reading them whole looks cheapest. It should stay right as
# they grow, so the settings favour looking each row up. Only if the tables were analyzed with a handful of rows can all
# plans cost the same, until the next analysis. The settings also raise the estimates of cost, which would switch on the
# JIT and parallel workers. Either takes far longer to start than these statements take to run.
_DEFINITION = """
CREATE FUNCTION {name}(all_statements jsonb) RETURNS SETOF json LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET cpu_index_tuple_cost = 10
SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_material = off
SET jit = off SET max_parallel_workers_per_gather = 0
AS $body$
DECLARE
    this_statement jsonb;
BEGIN
    FOR statement_index IN 0 .. jsonb_array_length(all_statements) - 1 LOOP
        this_statement := all_statements -> statement_index;
        CASE CAST(this_statement -> 0 AS integer)
            {branches}
        END CASE;
        IF NOT FOUND AND CAST(this_statement -> 1 AS boolean) THEN
            RAISE invalid_text_representation USING MESSAGE = '{fence_message}';
        END IF;
    END LOOP;
END
$body$
"""
_ARGUMENT = "CAST(this_statement ->> {index} AS {type_name})"
_QUERY = "RETURN NEXT (SELECT json_agg(json_build_array({columns})) FROM ({query}) AS answer)"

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


class Function:
    """The function of this release: its name, its statements, and how to create it."""

    def __init__(self, dialect: sa.Dialect) -> None:
        # Sorting makes the function the same whichever module was imported first.
        columns_by_sql = {each.compiled(dialect).sql: each.columns for each in Statement.planned_once}
        self._columns_by_sql = dict(sorted(columns_by_sql.items()))
        self.numbers = {sql: number for number, sql in enumerate(self._columns_by_sql)}
        """By its SQL, the number of each statement."""
        self.queries = {sql for sql, columns in columns_by_sql.items() if columns}
        """The SQL of those that give rows."""
        texts = [_DEFINITION, _ARGUMENT, _QUERY, FENCE_MESSAGE, *self.numbers]
        digest = hashlib.sha256("".join(texts).encode()).hexdigest()
        self._name = f"callwarden_statements_{digest[:16]}"
        self.call = f"SELECT {self._name}($1)".encode()

    def may_be_called(self, connection: sa.Connection) -> bool | None:
        """None if it does not exist."""
        allowed: bool | None = connection.scalar(_MAY_CALL, {"name": self._name})
        return allowed

    def may_be_created(self, connection: sa.Connection) -> bool:
        return bool(connection.scalar(_MAY_CREATE))

    def create(self, connection: sa.Connection) -> None:
        """Call it in a write transaction, under a lock that keeps other workers from doing the same."""
        branches = [f"WHEN {number} THEN {self._branch(connection, sql)};" for sql, number in self.numbers.items()]
        definition = _DEFINITION.format(name=self._name, branches="\n".join(branches), fence_message=FENCE_MESSAGE)
        driver_of(connection).enqueue(definition, ())

    def _branch(self, connection: sa.Connection, sql: str) -> str:
        """A statement in PL/pgSQL, which takes its arguments from the JSON list."""
        type_ids = driver_of(connection).parameter_types(sql)
        type_names = connection.scalars(_TYPE_NAMES, {"ids": type_ids}).all()

        def argument(placeholder: re.Match[str]) -> str:
            position = int(placeholder[1])  # It counts from 1, and the list has two other items before the arguments.
            return _ARGUMENT.format(index=position + 1, type_name=type_names[position - 1])

        statement = re.sub(r"\$([0-9]+)", argument, sql)
        columns = self._columns_by_sql[sql]
        if columns:
            return _QUERY.format(columns=", ".join(f'answer."{name}"' for name in columns), query=statement)
        return re.sub("^SELECT", "PERFORM", statement)  # PL/pgSQL has this word for a query whose rows are not wanted.
