"""Every private name of callwarden that the simulation uses: to replace threads and the network, and to plant bugs."""

import contextlib
import functools
import json
import logging
import random
import secrets
import types
from dataclasses import replace
from unittest import mock

from callwarden.agent._endpoint import Endpoint
from callwarden.ledger import _record
from callwarden.ledger._future import Future
from callwarden.ledger._totals import Total
from callwarden.ledger.sql._address import parse
from callwarden.ledger.sql._database import open_database
from callwarden.ledger.sql._group import Group
from callwarden.ledger.sql._ledger import Ledger, _all_ledgers
from callwarden.runtime._services import Services
from callwarden.runtime.writes import _claim, _results, _verdicts
from callwarden.runtime.writes._admission import Admission
from callwarden.wire._reply import read_reply
from callwarden.worker._runs import ResumeRuns

from .shop import SETTLE

_ADDRESS = parse(":memory:")
_current = types.SimpleNamespace(loop=None)


@functools.cache
def _database():
    """One for all schedules, since compiling its statements takes longer than a schedule does."""
    return open_database(_ADDRESS, create=True)


@functools.cache
def _sqlite():
    """The driver's connection, with the virtual clock as SQLite's own."""
    driver = _database().run(lambda tx: tx.connection.connection.driver_connection, write=False)
    driver.create_function("julianday", 1, lambda _: 2440587.5 + _current.loop.now / 86400)
    return driver


def _empty_database():
    tables = _sqlite().execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid DESC").fetchall()
    for (table,) in tables:
        if table != "callwarden_format":
            _sqlite().execute(f"DELETE FROM {table}")


@contextlib.contextmanager
def simulated(world, ask_model, log_handler):
    """An empty ledger on the world's clock, ids and jitter from its seed, and `ask_model` in place of HTTP."""

    async def ask(endpoint, history, fields, **options):
        return read_reply(await ask_model(json.loads(b"[%s]" % b",".join(history))))

    _current.loop = world.loop
    _empty_database()
    logger = logging.getLogger("callwarden")
    replacements = [
        (Endpoint, "ask", ask),
        (secrets, "token_hex", lambda _: world.new_name("")),
        (random, "random", world.random.random),
        (logger, "handlers", [log_handler]),
        (logger, "propagate", False),
    ]
    # `mock.patch` would take a noticeable part of a schedule's time.
    originals = [(owner, name, getattr(owner, name)) for owner, name, _ in replacements]
    try:
        for replacement in replacements:
            setattr(*replacement)
        yield
    finally:
        for original in originals:
            setattr(*original)


class SimulatedLedger(Ledger):
    """The real ledger, except that its `connection` says when each transaction runs and whether it fails."""

    def __init__(self, connection, *, lease, shares_commits):
        super().__init__(_ADDRESS, lease=lease)
        self._connection = connection
        self._database = _database()
        _all_ledgers.discard(self)  # They share one database, whose lock a later test's fork would take twice.
        self._shares_commits = shares_commits

    def _enqueue(self, transaction):
        group = self._groups.add(transaction)[0] if self._shares_commits else _alone(transaction)

        def arrive():
            """The first member to reach the database takes the others of its group with it."""
            if not transaction.future.done():
                group.members.sort(key=lambda member: member is not transaction)
                self._groups.run(group, self._run_members)
            return transaction.future.result()

        return self._connection.start(arrive)

    def _start(self, job):
        job()

    def _run(self, work, write):
        return self._connection.transact(functools.partial(super()._run, work, write), write=write)

    def _start_renewal_thread(self):
        def keeper():
            if self._renew_and_retry():
                self._start_renewal_thread()

        self._connection.later(self.lease / 3, keeper)


def _alone(transaction):
    group = Group(None)
    group.add(transaction)
    return group


def new_future():
    return Future()


def outcome_of(function):
    try:
        return function(), None
    except Exception as error:
        return None, error


def fulfil(future, value, error):
    if error is None:
        future.set_result(value)
    else:
        future.set_exception(error)


def changes_so_far():
    """How many rows have been written."""
    return _sqlite().total_changes


def times_of_undelivered_notices():
    return [created for (created,) in _sqlite().execute("SELECT created FROM callwarden_notices")]


def free_slots(runtime):
    return runtime._services.slots._free


def describe(value):
    """A value of a trace, in short. What a transaction returns can hold whole operations."""
    if isinstance(value, _record.OperationRecord):
        return f"{value.id} {value.state} {[attempt.outcome for attempt in value.attempts]}"
    if isinstance(value, _verdicts.Verdict):
        return f"{type(value).__name__}({describe(tuple(vars(value).values()))})"
    if isinstance(value, tuple | list):
        return ", ".join(map(describe, value))
    return "a stored run" if hasattr(value, "entries") else str(value)


# The planted bugs. Each gives a context manager, which is entered once for each schedule.


def _deciding_by(wrong_decision):
    """`wrong_decision` gets the real function, and then its arguments."""
    return mock.patch.object(_claim, "decide", functools.partial(wrong_decision, _claim.decide))


def _no_writes():
    """No write ever runs."""

    def never_start(decide, *arguments):
        verdict = decide(*arguments)
        return _verdicts.NotAskedToStart() if isinstance(verdict, _verdicts.Start) else verdict

    return _deciding_by(never_start)


def _endless_holds():
    """A call that was once held back stays so, even after the doubt has been settled."""
    holds = {}

    def hold_for_good(decide, call, *arguments):
        record = (call.draft.tenant, call.draft.resource or call.draft.tool)
        verdict = holds.get(record) or decide(call, *arguments)
        if isinstance(verdict, _verdicts.Held):
            holds[record] = verdict
        return verdict

    return _deciding_by(hold_for_good)


def _no_authorization():
    """`authorize` is asked, and its answer is ignored."""
    authorization = Services.authorization

    async def grant(*arguments):
        await authorization(*arguments)
        return "granted"

    return mock.patch.object(Services, "authorization", grant)


def _no_privacy():
    """A refusal describes the operation that is in the way, whoever made it."""

    async def describe_to_anyone(admission, other):
        return _results.Other(other, True, True)

    return mock.patch.object(Admission, "_describe", describe_to_anyone)


def _stale_replay():
    """An equal call is replayed although a later write has changed the record."""

    def forget_later_writes(decide, call, seen, ledger):
        return decide(call, seen, replace(ledger, last_success=None, last_success_of_tool=0))

    return _deciding_by(forget_later_writes)


def _seen_ignored():
    """Every turn is taken to have seen every success."""

    def see_all(decide, call, seen, ledger):
        everything = frozenset(candidate.operation.id for candidate in ledger.candidates)
        return decide(call, replace(seen, operations=everything), ledger)

    return _deciding_by(see_all)


def _no_limits():
    """Totals are kept, and never stop a write."""
    return mock.patch.object(Total, "would_pass", lambda total, share: False)


def _no_rejections():
    """A webhook that rejects a payment is answered, and changes nothing."""
    hear = _record.hear

    def hear_good_news(record, now, *, answer, action):
        return record if answer.outcome == "rejected" else hear(record, now, answer=answer, action=action)

    return mock.patch.object(_record, "hear", hear_good_news)


def _last_webhook_wins():
    """A late webhook about a payment undoes its rejection."""
    return mock.patch.object(_record, "_is_news", lambda record, state: record.state not in ("succeeded", state))


def _no_resuming():
    """A worker never finds a run to resume."""
    return mock.patch.object(ResumeRuns, "find", lambda *arguments: [])


def _no_settle():
    """The bank's "not there" is believed as soon as the attempt is over."""
    quiet_since = _record.OperationRecord.quiet_since.fget
    too_early = property(lambda record: quiet_since(record) - SETTLE)
    return mock.patch.object(_record.OperationRecord, "quiet_since", too_early)


def _no_holds():
    """An unknown operation keeps no other from starting."""
    # The database's unique indexes would still refuse the second operation.
    leave_groups = "UPDATE callwarden_operations SET subject = NULL, thread = NULL, equal = id WHERE id = ?"

    def overlook_doubts(decide, call, seen, ledger):
        unknown = [each for each in ledger.candidates if each.operation.state == "unknown"]
        for each in unknown:
            _sqlite().execute(leave_groups, (each.operation.id,))
        return decide(call, seen, replace(ledger, candidates=[c for c in ledger.candidates if c not in unknown]))

    return _deciding_by(overlook_doubts)


BUGS = {
    "no-writes": _no_writes,
    "endless-holds": _endless_holds,
    "no-authorization": _no_authorization,
    "no-privacy": _no_privacy,
    "stale-replay": _stale_replay,
    "seen-ignored": _seen_ignored,
    "no-limits": _no_limits,
    "no-rejections": _no_rejections,
    "last-webhook-wins": _last_webhook_wins,
    "no-resuming": _no_resuming,
    "no-settle": _no_settle,
    "no-holds": _no_holds,
}
