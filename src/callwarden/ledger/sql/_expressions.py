"""SQL expressions that the stores share. Most are spelt one way for SQLite and another for PostgreSQL.

SQLAlchemy picks the spelling when it compiles a statement, so each store is written once for both databases.
"""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement, GenericFunction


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


class InList(FunctionElement[bool]):
    """`InList(column, parameter)` is true if the column is among the parameter's values, given by `as_list`.

    The statement's text is then the same for any number of values, so it is compiled once.
    """

    inherit_cache = True


@compiles(InList, "sqlite")
def _sqlite_in_list(element: InList, compiler: Any, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"""{column} IN (SELECT value FROM json_each('["' || replace({values}, ',', '","') || '"]'))"""


@compiles(InList, "postgresql")
def _postgres_in_list(element: InList, compiler: Any, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} = ANY (string_to_array({values}, ','))"


class IsOneOf(FunctionElement[bool]):
    """`IsOneOf(column, *constants)` is `column IN (...)`.

    For a list of more than two, SQLite builds a temporary table each time that the statement runs. So it is given a
    comparison for each value instead.
    """

    inherit_cache = True


@compiles(IsOneOf, "sqlite")
def _sqlite_is_one_of(element: IsOneOf, compiler: Any, **options: Any) -> str:
    column, *values = (compiler.process(clause, **options) for clause in element.clauses)
    return "(" + " OR ".join(f"{column} = {value}" for value in values) + ")"


@compiles(IsOneOf)
def _is_one_of(element: IsOneOf, compiler: Any, **options: Any) -> str:
    column, *values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({column} IN ({', '.join(values)}))"


class TextPosition(FunctionElement[int]):
    """`TextPosition(text, part)` is where the part first stands, from 1, or 0 if nowhere. It has no wildcards."""

    type = sa.Integer()
    inherit_cache = True


@compiles(TextPosition)
def _position(element: TextPosition, compiler: Any, **options: Any) -> str:
    function = "instr" if compiler.dialect.name == "sqlite" else "strpos"
    return f"{function}({compiler.process(element.clauses, **options)})"


def as_list(digests: Iterable[str]) -> str:
    """The parameter of an `InList`. Digests hold no comma or quote."""
    return ",".join(digests)


class Numbers(GenericFunction[Any]):
    """A table of whole numbers from a parameter, given by `as_numbers`. Its one column is `value`."""

    _register = False
    inherit_cache = True


@compiles(Numbers, "sqlite")
def _sqlite_numbers(element: Numbers, compiler: Any, **options: Any) -> str:
    return f"json_each({compiler.process(element.clauses, **options)})"


@compiles(Numbers, "postgresql")
def _postgres_numbers(element: Numbers, compiler: Any, **options: Any) -> str:
    return f"json_array_elements_text(CAST({compiler.process(element.clauses, **options)} AS json))"


def as_numbers(numbers: Iterable[int]) -> str:
    return str(list(numbers))


def given_number() -> sa.ColumnElement[int]:
    """Stands for each number of the parameter named "numbers" in turn."""
    given = Numbers(sa.bindparam("numbers", type_=sa.Text)).table_valued("value", name="given")
    return sa.cast(given.c.value, sa.BigInteger)


def is_among_numbers(column: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    """True if the column is one of the parameter named "numbers". Each is looked up in the column's index."""
    return column.in_(sa.select(given_number()))


def constant(text: str) -> sa.ColumnElement[str]:
    """Text of our own that is part of the statement, so that the planner can use it."""
    return sa.literal_column(f"'{text}'", sa.Text)


class _Unindexed(FunctionElement[str]):
    type = sa.Text()
    inherit_cache = True


@compiles(_Unindexed)
def _unindexed(element: _Unindexed, compiler: Any, **options: Any) -> str:
    column = compiler.process(element.clauses, **options)
    return f"+{column}" if compiler.dialect.name == "sqlite" else f"({column} || '')"


def unindexed(column: sa.ColumnElement[Any]) -> sa.ColumnElement[str]:
    """A text column as a mere filter. This keeps the planner on the index that the rest of the condition names."""
    return _Unindexed(column)


class _GreatestSerial(FunctionElement[int]):
    type = sa.BigInteger()
    inherit_cache = True


@compiles(_GreatestSerial)
def _greatest_serial(element: _GreatestSerial, compiler: Any, **options: Any) -> str:
    column = compiler.process(element.clauses, **options)
    return f"max({column})" if compiler.dialect.name == "sqlite" else f"max({column} + 0)"


def greatest_serial(column: sa.ColumnElement[int]) -> sa.ColumnElement[int]:
    """The `max` of a primary key. For a plain `max`, PostgreSQL may walk the whole table backwards by that key."""
    return _GreatestSerial(column)


def clock(connection: sa.Connection) -> float:
    """Reads `Now`."""
    now: float = connection.execute(sa.select(Now())).scalar_one()
    return now
