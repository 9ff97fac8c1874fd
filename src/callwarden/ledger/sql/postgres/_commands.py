"""What a connection can queue for the server: a statement, a question about one, or a call of our function."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import psycopg
import sqlalchemy as sa
from psycopg.pq.abc import PGconn
from pydantic_core import to_json

from callwarden.ledger.sql.postgres._function import FENCE_MESSAGE, Function

Query: TypeAlias = tuple[str, Sequence[object]]
"""The SQL of a query, and its arguments as a tuple."""

# SQL has no statement that raises an error. Reading this text as a number does, and it explains itself in the log.
_FENCE = (
    "WITH changed AS ({} RETURNING 1) "
    f"SELECT CAST(CASE count(*) WHEN 1 THEN '1' ELSE '{FENCE_MESSAGE}' END AS integer) FROM changed"
)


class Command(NamedTuple):
    sql: bytes
    arguments: Sequence[bytes | None] = ()

    def send(self, pgconn: PGconn) -> None:
        pgconn.send_query_params(self.sql, self.arguments)


class Description(Command):
    """Asks for the types of a statement. libpq's blocking call for this would stop all of Python's threads."""

    def send(self, pgconn: PGconn) -> None:
        pgconn.send_prepare(b"", self.sql)
        pgconn.send_describe_prepared(b"")


class FunctionCall:
    """Statements that one call of the function runs. It answers with one row for each query among them."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._statements: list[tuple[object, ...]] = []
        self.queries: list[Query] = []

    def add(self, sql: str, arguments: Sequence[object], *, fenced: bool) -> None:
        self._statements.append((self._function.numbers[sql], fenced, *arguments))
        if sql in self._function.queries:
            self.queries.append((sql, arguments))

    def send(self, pgconn: PGconn) -> None:
        pgconn.send_query_params(self._function.call, [to_json(self._statements)])


def command_for(sql: str, arguments: Sequence[object], *, fenced: bool) -> Command:
    """A statement that is sent as it is, outside the function."""
    if fenced:
        sql = _FENCE.format(sql)
    return Command(sql.encode(), [_as_text(argument) for argument in arguments])


def _as_text(value: object) -> bytes | None:
    """A value in PostgreSQL's text format. It travels apart from the SQL, so it needs no quoting."""
    if value is None:
        return None
    if isinstance(value, str):
        if "\0" in value:  # libpq would cut the text there, and say nothing.
            raise as_sqlalchemy_error(psycopg.DataError("PostgreSQL's text cannot hold a NUL character"))
        return value.encode()
    if isinstance(value, float):
        return repr(value).encode()
    if isinstance(value, int):
        return b"%d" % value
    raise TypeError(f"A Statement takes text, numbers and None, not {type(value).__name__}.")


def as_sqlalchemy_error(error: psycopg.Error) -> Exception:
    """The error as SQLAlchemy raises it, so that callers meet one kind whichever way a statement was sent."""
    return sa.exc.DBAPIError.instance(None, None, error, psycopg.Error)
