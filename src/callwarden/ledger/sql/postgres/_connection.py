"""One connection to PostgreSQL that needs few round trips, keeps no session state, and never waits for ever.

Few round trips. A statement whose result is not needed is only queued. The queue is sent, in libpq's pipeline mode,
with the next statement that does need an answer or with the commit. BEGIN travels the same way, so a transaction that
reads nothing is one round trip. The server skips all that follows a statement that fails, the commit included.
Neighbours in the queue that are planned once become one call of the function of `_function.py`.

No session state. A pooler in transaction mode gives each transaction another server connection. So no statement is
prepared under a name, and every setting lasts for one transaction.

No endless wait. A stuck pooler or proxy still acknowledges packets, so TCP's own timeouts never fire. Each wait for
the server therefore sets `deadline`, and the pool's thread calls `drop_if_overdue`, which ends the wait with an error.
"""

import contextlib
import selectors
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, Self

import psycopg
import sqlalchemy as sa
from psycopg import pq
from psycopg.adapt import Transformer
from psycopg.pq.abc import PGresult
from pydantic_core import from_json

from callwarden.ledger.sql import _database
from callwarden.ledger.sql._statement import Contended, Statement
from callwarden.ledger.sql.postgres._commands import (
    Command,
    Description,
    FunctionCall,
    Query,
    as_sqlalchemy_error,
    command_for,
)
from callwarden.ledger.sql.postgres._function import FENCE_MESSAGE, Function

# Seconds to wait for the server. It is longer than the wait for a lock, which the server ends with a clearer error.
ANSWER_TIMEOUT = 15.0

# `select` cannot watch a descriptor above 1023, and Windows has no `poll`.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


# The second setting frees the locks of a worker that froze in the middle of a transaction.
_SET_TIMEOUTS = Statement(
    sa.text(
        "SELECT set_config('lock_timeout', :lock, true), set_config('idle_in_transaction_session_timeout', :idle, true)"
    ),
    plan_once=True,
)
_BEGIN = Command(b"BEGIN ISOLATION LEVEL READ COMMITTED")
_COMMIT = Command(b"COMMIT")
_ROLLBACK = Command(b"ROLLBACK")


class PipelinedConnection(psycopg.Connection[Any]):
    """A psycopg connection in autocommit. Call `start_transaction`, run statements, then `commit` or `rollback`."""

    @classmethod
    def open(cls, url: str, dialect: sa.Dialect) -> Self:
        wait = _database.LOCK_WAIT
        defaults = {"connect_timeout": wait, "keepalives_idle": wait, "tcp_user_timeout": 3000 * wait}
        settings: dict[str, Any] = {**defaults, **psycopg.conninfo.conninfo_to_dict(url)}
        settings["client_encoding"] = "UTF8"  # Otherwise text from a SQL_ASCII database arrives as bytes.
        connection = cls.connect(autocommit=True, prepare_threshold=None, cursor_factory=_Cursor, **settings)
        connection._set_up(dialect)
        return connection

    def _set_up(self, dialect: sa.Dialect) -> None:
        self.function: Function | None = None
        """The function that the current transaction uses, if any."""
        self.lock_timeout: float = _database.LOCK_WAIT
        """Seconds to wait for each lock, in the current transaction."""
        self.answer_timeout = ANSWER_TIMEOUT
        """Seconds to wait for each answer, in the current transaction."""
        self.deadline: float | None = None
        """When the current wait is given up, by `time.monotonic`. None while nothing is awaited."""
        self.timed_out = False
        self.commit_sent = False
        """Whether the current transaction may have been committed, even if no answer came."""
        self.held_locks: set[str] = set()
        self.held_shared_locks: set[str] = set()
        """These two have the names that the current transaction has asked to lock, so that it asks only once."""
        self._set_timeouts = _SET_TIMEOUTS.compiled(dialect).sql
        self._is_write = False
        self._queue: list[Command | FunctionCall] = []
        self._answers: dict[Query, bytes] = {}
        """For each query that has been queued for the function and not fetched: its rows as JSON, or b"" until then."""
        self._row_loader = Transformer()

        # A duplicate of libpq's descriptor. libpq closes its own when it sees fit, and the number is then used again.
        self._socket = socket.fromfd(self.fileno(), socket.AF_INET, socket.SOCK_STREAM)
        self._socket_lock = threading.Lock()
        self._selector: selectors.BaseSelector = _Selector()
        self._selector.register(self._socket, selectors.EVENT_READ)

    # Transactions

    def start_transaction(self, *, write: bool, function: Function | None = None) -> None:
        """Sends nothing yet. The statements of a read transaction each see their own snapshot, and take no locks."""
        self._is_write = write
        self._answers.clear()
        self.held_locks.clear()
        self.held_shared_locks.clear()
        self.function = function
        self.lock_timeout = _database.LOCK_WAIT
        self.answer_timeout = ANSWER_TIMEOUT
        self.commit_sent = False

    def commit(self) -> None:
        if self._is_write and (self._queue or self._is_in_transaction()):
            if not self._is_in_transaction():
                self._check_still_open()
            self.commit_sent = True
            self._queue.append(_COMMIT)
            # A transaction in which a statement has failed answers COMMIT with ROLLBACK, and with no error.
            if self._send_queue().command_status != b"COMMIT":
                raise as_sqlalchemy_error(psycopg.InternalError("the transaction had failed before its commit"))
        elif self._queue:
            self._send_queue()
        self._is_write = False

    def rollback(self) -> None:
        self._queue.clear()
        self._is_write = False
        if not self.closed and self._is_in_transaction():
            self._round_trip([_ROLLBACK])

    def _is_in_transaction(self) -> bool:
        return self.pgconn.transaction_status != pq.TransactionStatus.IDLE

    # Statements

    def enqueue(self, sql: str, arguments: Sequence[object], *, fenced: bool = False) -> None:
        """Queue a statement. If a `fenced` one does not change exactly one row, sending it raises `Contended`."""
        if not self._queue:
            self._queue_opening()
        self._add(sql, arguments, fenced=fenced)

    def _queue_opening(self) -> None:
        """Without BEGIN, the statements of one round trip are a transaction of their own, so each needs settings."""
        if self._is_in_transaction():
            return
        if self._is_write:
            self._queue.append(_BEGIN)
        self._add(self._set_timeouts, (f"{self.lock_timeout}s", f"{_database.LOCK_WAIT}s"), fenced=False)

    def _add(self, sql: str, arguments: Sequence[object], *, fenced: bool) -> None:
        function = self.function
        if function is None or sql not in function.numbers:
            self._queue.append(command_for(sql, arguments, fenced=fenced))
            return
        call = self._queue[-1] if self._queue else None
        if not isinstance(call, FunctionCall):
            call = FunctionCall(function)
            self._queue.append(call)
        call.add(sql, arguments, fenced=fenced)

    def prefetch(self, sql: str, arguments: tuple[object, ...]) -> None:
        """Queue a query whose rows will be fetched later. Without the function, it is only run then."""
        if self.function is not None and sql in self.function.queries and (sql, arguments) not in self._answers:
            self.enqueue(sql, arguments)
            self._answers[sql, arguments] = b""

    def fetch_rows(self, sql: str, arguments: tuple[object, ...]) -> Sequence[Sequence[Any]]:
        self.prefetch(sql, arguments)
        query = (sql, arguments)
        if query not in self._answers:
            return self._fetch_without_function(sql, arguments)
        if not self._answers[query]:
            self._send_queue()
        rows: list[list[Any]] = from_json(self._answers.pop(query))
        return rows

    def _fetch_without_function(self, sql: str, arguments: Sequence[object]) -> list[tuple[Any, ...]]:
        self.enqueue(sql, arguments)
        result = self._send_queue()
        self._row_loader.set_pgresult(result)
        rows: list[tuple[Any, ...]] = self._row_loader.load_rows(0, result.ntuples, tuple)
        self._row_loader.set_pgresult(None)
        return rows

    def count_changes(self, sql: str, arguments: Sequence[object]) -> int:
        self.enqueue(sql, arguments)
        return self._send_queue().command_tuples or 0

    def parameter_types(self, sql: str) -> list[int]:
        """The ids of the types of a statement's parameters. The statement is not run."""
        if not self._queue:
            self._queue_opening()
        self._queue.append(Description(sql.encode()))
        result = self._send_queue()
        return [result.param_type(index) for index in range(result.nparams)]

    @contextlib.contextmanager
    def direct_use(self) -> Iterator[None]:
        """Wrap a statement that psycopg sends itself, so that it runs after the queued ones and has a deadline."""
        if self._is_write and not self._queue:
            self._queue_opening()
        if self._queue:
            self._send_queue()
        self.deadline = time.monotonic() + self.answer_timeout
        try:
            yield
        finally:
            self.deadline = None

    def _send_queue(self) -> PGresult:
        """Send all that is queued, and give the result of the last statement."""
        commands = self._queue
        self._queue = []
        results = self._round_trip(commands)
        for command, result in zip(commands, results, strict=False):
            if isinstance(command, FunctionCall):
                for row, query in enumerate(command.queries):
                    self._answers[query] = result.get_value(row, 0) or b"[]"
        return results[-1]

    def _round_trip(self, commands: Sequence[Command | FunctionCall]) -> list[PGresult]:
        """Gives one result for each command, and two for a description."""
        pgconn = self.pgconn
        results: list[PGresult] = []
        self.deadline = time.monotonic() + self.answer_timeout
        try:
            pgconn.enter_pipeline_mode()
            for command in commands:
                command.send(pgconn)
            pgconn.pipeline_sync()
            self._finish_sending()
            self._receive(results)
            pgconn.exit_pipeline_mode()
        except psycopg.Error as error:
            self.close()  # Answers may be outstanding, so the connection cannot be used again.
            raise as_sqlalchemy_error(error) from None
        finally:
            self.deadline = None
        for result in results:
            _raise_if_failed(result)
        return results

    def _finish_sending(self) -> None:
        """Send what did not fit into the socket's buffer. The server may be waiting for us to read meanwhile."""
        while self.pgconn.flush():
            self._selector.modify(self._socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            self._selector.select()
            self._selector.modify(self._socket, selectors.EVENT_READ)
            self.pgconn.consume_input()

    def _receive(self, results: list[PGresult]) -> None:
        """Add each statement's result to `results`, until the server marks the end of the pipeline."""
        pgconn = self.pgconn
        while True:
            while pgconn.is_busy():
                self._selector.select()
                pgconn.consume_input()
            result = pgconn.get_result()
            if result is None:  # This stands between the results of two statements.
                if pgconn.status == pq.ConnStatus.BAD:
                    raise psycopg.OperationalError("the connection is lost")
            elif result.status == pq.ExecStatus.PIPELINE_SYNC:
                return
            else:
                results.append(result)

    # The socket

    def _check_still_open(self) -> None:
        """Raise if the server has closed this idle connection, which is the only thing that it says unasked.

        Once a commit is sent, its transaction cannot be tried again. One that reads first needs no such check.
        """
        if self._selector.select(timeout=0):
            raise as_sqlalchemy_error(psycopg.OperationalError("the server has closed the connection"))

    def drop_if_overdue(self) -> None:
        """Called from another thread. Shutting the socket down wakes the thread that waits on it, with an error."""
        deadline = self.deadline
        if deadline is not None and time.monotonic() > deadline:
            self.timed_out = True
            with self._socket_lock, contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        super().close()
        with self._socket_lock:
            self._socket.close()


class _Cursor(psycopg.Cursor[Any]):
    """The cursor through which SQLAlchemy runs the statements that are given to `connection.execute`."""

    connection: PipelinedConnection

    def execute(self, *args: Any, **kwargs: Any) -> Self:
        with self.connection.direct_use():
            return super().execute(*args, **kwargs)

    def executemany(self, *args: Any, **kwargs: Any) -> None:
        with self.connection.direct_use():
            super().executemany(*args, **kwargs)


def _raise_if_failed(result: PGresult) -> None:
    if result.status == pq.ExecStatus.FATAL_ERROR:
        error = psycopg.errors.error_from_result(result)
        if isinstance(error, psycopg.errors.InvalidTextRepresentation) and FENCE_MESSAGE in str(error):
            raise Contended
        raise as_sqlalchemy_error(error)
