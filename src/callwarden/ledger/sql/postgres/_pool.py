"""The open connections of one ledger, and the thread that watches them.

The pool sets no upper limit: the ledger runs a fixed number of threads, and each uses one connection at a time. The
watching thread drops a connection whose answer is overdue, and closes those that a past burst of work left idle. It
ends when there is nothing to watch, and starts again when a connection is next used.
"""

import contextlib
import threading
import time
from typing import NamedTuple

import sqlalchemy as sa

from callwarden.ledger.sql._statement import driver_of
from callwarden.ledger.sql.postgres._connection import PipelinedConnection

KEPT_WHEN_IDLE = 2  # One connection is for the next transaction, and one for a renewal of leases beside it.
IDLE_SECONDS = 5.0  # Any further connection is kept this long, so that the next burst need not connect again.
WATCH_INTERVAL = 0.2  # Seconds between two looks at the deadlines, and so the most by which one is overrun.


class _Idle(NamedTuple):
    connection: sa.Connection
    since: float


class Pool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._in_use: set[PipelinedConnection] = set()
        self._idle: list[_Idle] = []  # The one that was used last is at the end.
        self._is_watching = False

    def add(self, driver: PipelinedConnection) -> None:
        """Count a connection as in use, so that its deadlines are enforced."""
        with self._lock:
            self._in_use.add(driver)
            if not self._is_watching:
                threading.Thread(target=self._watch, name="callwarden-connections", daemon=True).start()
                self._is_watching = True

    def take(self) -> sa.Connection | None:
        """An idle connection, if there is one. The server may have closed it meanwhile."""
        with self._lock:
            if not self._idle:
                return None
            connection = self._idle.pop().connection
        self.add(driver_of(connection))
        return connection

    def give_back(self, connection: sa.Connection) -> None:
        with self._lock:
            self._in_use.discard(driver_of(connection))
            self._idle.append(_Idle(connection, time.monotonic()))

    def close_idle(self) -> None:
        with self._lock:
            idle = self._idle
            self._idle = []
        for each in idle:
            close(each.connection)

    def _watch(self) -> None:
        while True:
            time.sleep(WATCH_INTERVAL)
            with self._lock:
                self._in_use = {driver for driver in self._in_use if not driver.closed}
                for driver in self._in_use:
                    driver.drop_if_overdue()
                surplus = self._take_surplus()
                has_work = bool(self._in_use) or len(self._idle) > KEPT_WHEN_IDLE
                self._is_watching = has_work
            for connection in surplus:
                close(connection)
            if not has_work:
                return

    def _take_surplus(self) -> list[sa.Connection]:
        cutoff = time.monotonic() - IDLE_SECONDS
        surplus = []
        while len(self._idle) > KEPT_WHEN_IDLE and self._idle[0].since < cutoff:
            surplus.append(self._idle.pop(0).connection)
        return surplus


def close(connection: sa.Connection) -> None:
    """Close a connection without waiting for the server, which rolls back whatever was left open."""
    if not connection.invalidated:  # If it is, SQLAlchemy has closed the driver's connection already.
        driver_of(connection).close()
    with contextlib.suppress(sa.exc.DBAPIError):
        connection.close()
