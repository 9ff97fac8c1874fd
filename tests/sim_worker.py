"""A simulated process: the real runtime and the real SQL, with timers where the ledger has threads."""

import contextvars
import functools
import types
from concurrent.futures import Future

from sim_loop import WORKER

from callwarden import LedgerError, Runtime
from callwarden.ledger.sql._address import parse
from callwarden.ledger.sql._database import open_database
from callwarden.ledger.sql._ledger import Ledger
from callwarden.ledger.sql._tables import metadata

ADDRESS = parse(":memory:")
_clock = types.SimpleNamespace(loop=None)


@functools.cache
def _database():
    """One for all schedules, since compiling its statements takes longer than a schedule does."""
    database = open_database(ADDRESS, create=True)
    driver = database.run(lambda tx: tx.connection.connection.driver_connection, write=False)
    driver.create_function("julianday", 1, lambda _: 2440587.5 + _clock.loop.time() / 86400)
    return database


def empty_database(loop):
    """A SQLite ledger whose clock is the loop's."""
    _clock.loop, tables = loop, [t for t in reversed(metadata.sorted_tables) if t.name != "callwarden_format"]
    _database().run(lambda tx: [tx.connection.execute(table.delete()) for table in tables], write=True)
    return _database()


class InstantLedger(Ledger):
    """An operator's. It takes no time, so what they saw at the bank is still true when they record it."""

    def __init__(self, world):
        super().__init__(ADDRESS, lease=world.lease)
        self._world, self._database = world, world.database

    def _start(self, function):
        _fulfil(future := Future(), *_outcome(function))
        return future


class FaultyLedger(InstantLedger):
    """A worker's. Transactions take time and may overtake each other, and anything can happen on either side of one."""

    def __init__(self, world, worker):
        super().__init__(world)
        self._worker, self._down_until, self._slowed = worker, 0.0, 0

    def _start(self, function):
        future, loop = Future(), self._world.loop

        def transact():
            self._worker.hazard(0.3)
            loop.call_soon(lambda: loop.call_later(self._delay(), _fulfil, future, *_outcome(function)))

        loop.call_later(self._delay(), transact)
        return future

    def _delay(self):
        """A database that has been slow once is likely to be slow again."""
        world = self._world
        if slow := world.meets("slow ledger", 0.12 if self._slowed else 0.004):
            self._slowed = 4
        self._slowed = max(self._slowed - 1, 0)
        return world.random.uniform(0, 5) if slow else world.moment() / 10

    def _start_keeper(self):
        def keeper():
            if self._do_chores():
                self._start_keeper()

        self._world.loop.call_later(self.lease / 3, keeper)

    def _run(self, work, write):
        world = self._world
        if world.meets("ledger outage", 0.002):
            self._down_until = world.now + world.random.uniform(0, 5)
        if world.now < self._down_until or world.meets("ledger error before a commit", 0.02 if write else 0.003):
            self._fail("before")
        value = super()._run(work, write)
        if write:
            if world.verbose:
                world.log(f"commit {_brief(value)}")
            if world.meets("ledger error after a commit", 0.02):
                self._fail("after")
            self._worker.hazard(1)
        return value

    def _fail(self, when):
        self._worker.out_of_touch = self._world.now
        self._world.log(f"ledger error {when} the commit")
        raise LedgerError("The simulated ledger cannot be used.")


def _outcome(function):
    try:
        return function(), None
    except Exception as error:
        return None, error


def _fulfil(future, value, error):
    future.set_result(value) if error is None else future.set_exception(error)


def _brief(value):
    if isinstance(value, tuple):
        return " > ".join(map(_brief, value))
    if not hasattr(value, "attempts"):
        return str(value)
    return f"{value.id} {value.state}{' untold' * value.untold} {[attempt.outcome for attempt in value.attempts]}"


class Worker:
    """A crash is a freeze that never ends: no `finally` runs, no lease is renewed and nothing more is committed."""

    def __init__(self, world, name):
        self.name, self._world = name, world
        self.frozen = self.dead = False
        self.backlog = []
        self.out_of_touch = -1.0
        """When it last could not renew its leases."""
        self.ledger = FaultyLedger(world, self)
        self.runtime = Runtime(
            world.tools,
            ledger=self.ledger,
            authorize=world.authorize,
            lease=world.lease,
            approval_ttl=world.approval_ttl,
            max_concurrency=world.slots,
            on_event=world.events.append,
        )

    def start(self, coroutine):
        context = contextvars.Context()
        context.run(WORKER.set, self)
        return self._world.loop.create_task(coroutine, context=context)

    def hazard(self, weight):
        """A point at which the process may die or freeze."""
        world = self._world
        if self.frozen:
            return
        if world.meets("crash", 0.015 * weight):
            self.frozen = self.dead = True
            world.replace(self)
        elif world.meets("stall", 0.025 * weight):
            self.frozen, seconds = True, world.random.uniform(0, 8)
            self.out_of_touch = world.now + seconds
            world.later(seconds, self.wake)

    def wake(self):
        if self.frozen and not self.dead:
            self._world.log(f"{self.name} wakes")
            self._world.loop.thaw(self)
