"""One connection to PostgreSQL that needs few round trips, keeps no session state, and never waits for ever.

Few round trips. A statement whose result is not needed is only queued. The queue is sent, in libpq's pipeline mode,
with the next statement that does need an answer or with the commit. BEGIN travels the same way, so a transaction that
reads nothing is one round trip. The server skips all that follows a statement that fails, the commit included.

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
from typing import Any, NamedTuple, Self

import psycopg
import sqlalchemy as sa
from psycopg import pq
from psycopg.adapt import Transformer
from psycopg.pq.abc import PGconn, PGresult

from callwarden.ledger.sql import _database
from callwarden.ledger.sql._statement import Contended

# Seconds to wait for the server. It is longer than the wait for a lock, which the server ends with a clearer error.
ANSWER_TIMEOUT = 15.0

# SQL has no statement that raises an error. Reading this text as a number does, and it explains itself in the log.
_FENCE_MESSAGE = "callwarden: another worker changed this row first"
_FENCE = (
    "WITH changed AS ({} RETURNING 1) "
    f"SELECT CAST(CASE count(*) WHEN 1 THEN '1' ELSE '{_FENCE_MESSAGE}' END AS integer) FROM changed"
)

# `select` cannot watch a descriptor above 1023, and Windows has no `poll`.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class _Command(NamedTuple):
    sql: bytes
    arguments: Sequence[bytes | None] = ()

    def send(self, pgconn: PGconn) -> None:
        pgconn.send_query_params(self.sql, self.arguments)


class _Description(_Command):
    """Asks for the types of a statement. libpq's blocking call for this would stop all of Python's threads."""

    def send(self, pgconn: PGconn) -> None:
        pgconn.send_prepare(b"", self.sql)
        pgconn.send_describe_prepared(b"")


_BEGIN = _Command(b"BEGIN ISOLATION LEVEL READ COMMITTED")
_COMMIT = _Command(b"COMMIT")
_ROLLBACK = _Command(b"ROLLBACK")


class PipelinedConnection(psycopg.Connection[Any]):
    """A psycopg connection in autocommit. Call `start_transaction`, run statements, then `commit` or `rollback`."""

    @classmethod
    def open(cls, url: str, function_calls: dict[str, str]) -> Self:
        """`function_calls` maps the SQL of a query to the SQL that calls its function in the database."""
        wait = _database.LOCK_WAIT
        defaults = {"connect_timeout": wait, "keepalives_idle": wait, "tcp_user_timeout": 3000 * wait}
        settings: dict[str, Any] = {**defaults, **psycopg.conninfo.conninfo_to_dict(url)}
        settings["client_encoding"] = "UTF8"  # Otherwise text from a SQL_ASCII database arrives as bytes.
        connection = cls.connect(autocommit=True, prepare_threshold=None, cursor_factory=_Cursor, **settings)
        connection._set_up(function_calls)
        return connection

    def _set_up(self, function_calls: dict[str, str]) -> None:
        self.answer_timeout = ANSWER_TIMEOUT
        """Seconds to wait for each answer, in the current transaction."""
        self.deadline: float | None = None
        """When the current wait is given up, by `time.monotonic`. None while nothing is awaited."""
        self.timed_out = False
        self.commit_sent = False
        """Whether the current transaction may have been committed, even if no answer came."""
        self._function_calls = function_calls
        self._is_write = False
        self._queue: list[_Command] = []
        self._row_loader = Transformer()

        lock_timeout = f"set_config('lock_timeout', '{_database.LOCK_WAIT}s', true)"
        # This one frees the locks of a worker that froze in the middle of a transaction.
        idle_timeout = f"set_config('idle_in_transaction_session_timeout', '{_database.LOCK_WAIT}s', true)"
        self._write_opening = [_BEGIN, _Command(f"SELECT {lock_timeout}, {idle_timeout}".encode())]
        # Without BEGIN, the statements of one round trip are a transaction of their own.
        self._read_opening = [_Command(f"SELECT {lock_timeout}".encode())]

        # A duplicate of libpq's descriptor. libpq closes its own when it sees fit, and the number is then used again.
        self._socket = socket.fromfd(self.fileno(), socket.AF_INET, socket.SOCK_STREAM)
        self._socket_lock = threading.Lock()
        self._selector: selectors.BaseSelector = _Selector()
        self._selector.register(self._socket, selectors.EVENT_READ)

    # Transactions

    def start_transaction(self, *, write: bool) -> None:
        """Sends nothing yet. The statements of a read transaction each see their own snapshot, and take no locks."""
        self._is_write = write
        self.answer_timeout = ANSWER_TIMEOUT
        self.commit_sent = False

    def commit(self) -> None:
        if self._is_write and (self._queue or self._is_in_transaction()):
            self.commit_sent = True
            self._queue.append(_COMMIT)
            # A transaction in which a statement has failed answers COMMIT with ROLLBACK, and with no error.
            if self._send_queue().command_status != b"COMMIT":
                raise _wrapped(psycopg.InternalError("the transaction had failed before its commit"))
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
        if fenced:
            sql = _FENCE.format(sql)
        self._queue.append(_Command(sql.encode(), [_as_text(argument) for argument in arguments]))

    def fetch_rows(self, sql: str, arguments: Sequence[object]) -> list[tuple[Any, ...]]:
        self.enqueue(self._function_calls.get(sql, sql), arguments)
        result = self._send_queue()
        self._row_loader.set_pgresult(result)
        rows: list[tuple[Any, ...]] = self._row_loader.load_rows(0, result.ntuples, tuple)
        self._row_loader.set_pgresult(None)
        return rows

    def count_changes(self, sql: str, arguments: Sequence[object]) -> int:
        self.enqueue(sql, arguments)
        return self._send_queue().command_tuples or 0

    def describe(self, sql: str) -> tuple[list[int], list[int]]:
        """The type ids of a query's parameters and of its columns. The query is not run."""
        self._queue.append(_Description(sql.encode()))
        result = self._send_queue()
        parameters = [result.param_type(index) for index in range(result.nparams)]
        columns = [result.ftype(index) for index in range(result.nfields)]
        return parameters, columns

    @contextlib.contextmanager
    def direct_use(self) -> Iterator[None]:
        """Wrap a statement that psycopg sends itself, so that it runs after the queued ones and has a deadline."""
        must_begin = self._is_write and not self._is_in_transaction()
        if self._queue or must_begin:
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
        if not self._is_in_transaction():
            commands = (self._write_opening if self._is_write else self._read_opening) + commands
        return self._round_trip(commands)

    def _round_trip(self, commands: list[_Command]) -> PGresult:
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
            raise _wrapped(error) from None
        finally:
            self.deadline = None
        for result in results:
            _raise_if_failed(result)
        return results[-1]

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

    def is_usable(self) -> bool:
        """For an idle connection. A server only speaks unasked to say that it is closing the connection."""
        return not self.closed and not self._selector.select(timeout=0)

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


def _as_text(value: object) -> bytes | None:
    """A value in PostgreSQL's text format. It travels apart from the SQL, so it needs no quoting."""
    if value is None:
        return None
    if isinstance(value, str):
        if "\0" in value:  # libpq would cut the text there, and say nothing.
            raise _wrapped(psycopg.DataError("PostgreSQL's text cannot hold a NUL character"))
        return value.encode()
    if isinstance(value, float):
        return repr(value).encode()
    if isinstance(value, int):
        return b"%d" % value
    raise TypeError(f"A Statement takes text, numbers and None, not {type(value).__name__}.")


def _raise_if_failed(result: PGresult) -> None:
    if result.status == pq.ExecStatus.FATAL_ERROR:
        error = psycopg.errors.error_from_result(result)
        if isinstance(error, psycopg.errors.InvalidTextRepresentation) and _FENCE_MESSAGE in str(error):
            raise Contended
        raise _wrapped(error)


def _wrapped(error: psycopg.Error) -> Exception:
    """The error as SQLAlchemy raises it, so that callers meet one kind whichever way a statement was sent."""
    return sa.exc.DBAPIError.instance(None, None, error, psycopg.Error)
