"""The stored format's version, and the migration from older ones."""

from collections.abc import Callable

import sqlalchemy as sa

from callwarden.ledger._errors import LedgerError
from callwarden.ledger.sql import _migrate_to_2
from callwarden.ledger.sql._tables import format_, metadata

# The step at index n takes format n + 1 to n + 2. Only ever append, and keep a fixture of each format in the tests.
MIGRATIONS: list[Callable[[sa.Connection], None]] = [_migrate_to_2.migrate]


def current() -> int:
    return len(MIGRATIONS) + 1


def stored(connection: sa.Connection, name: str) -> int | None:
    """The format of this database's ledger; None if it holds none. Changes nothing."""
    present = set(metadata.tables).intersection(sa.inspect(connection).get_table_names())
    if not present:
        return None
    versions = connection.scalars(sa.select(format_.c.version)).all() if format_.name in present else []
    if len(versions) != 1 or not isinstance(versions[0], int) or versions[0] < 1:
        raise LedgerError(f"The ledger {name} is damaged: it does not say which format it has.")
    version: int = versions[0]
    if version > current():
        raise LedgerError(
            f"The ledger {name} has format {version}, newer than this release's {current()}; upgrade callwarden."
        )
    missing = set(metadata.tables) - present
    if version == current() and missing:
        raise LedgerError(f"The ledger {name} is damaged: it has no table {min(missing)}.")
    return version


def create_or_migrate(connection: sa.Connection, name: str) -> None:
    """Create or migrate the tables. Call it under a lock and in one transaction, so that it is all or nothing."""
    version = stored(connection, name)
    if version is None:
        metadata.create_all(connection, checkfirst=False)
        connection.execute(format_.insert().values(version=current()))
    elif version < current():
        for migrate in MIGRATIONS[version - 1 :]:
            migrate(connection)
        connection.execute(format_.update().values(version=current()))
