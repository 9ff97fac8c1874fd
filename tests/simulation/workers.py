"""Simulated processes. Each has the real runtime and the real SQL, with timers where the ledger has threads."""

import asyncio
import contextvars
from functools import cached_property

import callwarden
from callwarden import Agent, LedgerError, ModelError, Runtime

from .clock import WORKER
from .internals import SimulatedLedger, fulfil, new_future, outcome_of

DELIVERY = contextvars.ContextVar("delivery", default=None)


def grant_for(ctx, arguments):
    """What one answer of `authorize` covers: one attempt at one call."""
    asked = (arguments["order_id"], arguments.get("item"), arguments.get("cents"), arguments.get("city"))
    return (ctx.caller, ctx.run_id, ctx.call_id, ctx.tool, ctx.attempt, *asked)


class Unattended:
    """Takes the place of the application's loop in a delivery for which no user waits."""

    returns_at_commit = False


class Delivery:
    """One call of the runtime or the agent, on one worker. `over` gets its value, or None if it gave none."""

    def __init__(self, world, worker, loop, work):
        self.world = world
        self.worker = worker
        self.loop = loop
        """The application's loop that made it."""
        self.over = world.loop.create_future()
        self.grants = {}
        """The latest answers of `authorize`."""
        self.transactions = 0
        self.met_ledger_error = False
        self.was_given_up = False
        """It was cancelled, or met an error that it may pass on to the application."""
        self.is_spared = False
        """It must reach its end, because it may have made its last commit, and that counts as its return."""
        context = worker.context()
        context.run(DELIVERY.set, self)
        self._task = world.loop.create_task(self._run(work), context=context)
        self._task.add_done_callback(self.end, context=context)
        worker.deliveries.append(self)
        if world.meets("cancellation", 0.08):
            world.later(world.random.choice([0.03, 0.1, 1]) * world.random.random(), self._cancel)

    async def _run(self, work):
        await asyncio.sleep(self.world.moment() / 10)
        try:
            value = await work(self)
        except (LedgerError, ModelError) as error:
            self.world.log("raised", error)
            self.was_given_up = True
        except Exception as error:
            self.world.errors.append(f"a delivery raised {error!r}")
        else:
            self.end(value=value)

    def end(self, _task=None, value=None):
        if self in self.worker.deliveries:
            self.worker.deliveries.remove(self)
        if not self.over.done():
            self.over.set_result(value)

    def _cancel(self):
        if not self.over.done() and not self.is_spared:
            self.world.log("cancel on", self.worker.name)
            self.was_given_up = True
            self.is_spared = self.loop.returns_at_commit
            self._task.cancel()


class Worker:
    """A kill is a freeze that never ends: no `finally` runs, no lease is renewed and nothing more is committed."""

    def __init__(self, world):
        self._world = world
        self.name = world.new_name("w")
        self.deploy = world.deploy
        self.frozen = False
        self.dead = False
        self.backlog = []
        self.deliveries = []
        """Those that are under way."""
        self.out_of_touch_until = -1.0
        """The end of the last time in which it could not renew its leases."""

    @cached_property
    def runtime(self):
        world = self._world
        connection = UnreliableConnection(world, self)
        ledger = SimulatedLedger(connection, lease=world.lease, shares_commits=world.shares_commits)
        world.runtimes.append((self, ledger))
        return Runtime(
            world.tools(self.deploy),
            ledger=ledger,
            authorize=world.authorize if world.has_policy else None,
            lease=world.lease,
            approval_ttl=world.approval_ttl,
            max_concurrency=world.slots,
        )

    @cached_property
    def agent(self):
        return Agent(self.runtime, model="scripted", api="chat", check_answer=False)

    @cached_property
    def background_worker(self):
        return callwarden.Worker(self.agent, deps=self._world.bank, on_notice=self._world.background.on_notice)

    @property
    def is_spared(self):
        return any(delivery.is_spared for delivery in self.deliveries)

    def context(self):
        context = contextvars.Context()
        context.run(WORKER.set, self)
        return context

    def may_stall_or_die(self, weight):
        world = self._world
        if self.frozen:
            return
        if not self.is_spared and world.meets("kill", 0.02 * weight):
            self.frozen = self.dead = True
            world.replace(self)
            for delivery in list(self.deliveries):
                delivery.end()
        elif world.meets("stall", 0.02 * weight):
            seconds = world.random.uniform(0, 4)
            self.frozen = True
            self.out_of_touch_until = world.now + seconds
            world.later(seconds, self.wake)

    def wake(self):
        if self.frozen and not self.dead:
            self._world.log(self.name, "wakes")
            self._world.loop.thaw(self)


class UnreliableConnection:
    """A worker's way to the ledger. Transactions take time, overtake each other, and fail before or after a commit."""

    def __init__(self, world, worker):
        self._world = world
        self._worker = worker
        self._down_until = 0.0
        self._slow_spell = 0

    def start(self, transaction):
        future, loop, delivery = new_future(), self._world.loop, DELIVERY.get()
        returns_at_commit = delivery is not None and delivery.loop.returns_at_commit

        def arrive():
            self._worker.may_stall_or_die(0.3)
            loop.call_soon(run)

        def run():
            outcome = outcome_of(transaction)
            if returns_at_commit:
                fulfil(future, *outcome)
            else:
                loop.call_later(self._delay(), fulfil, future, *outcome)

        if returns_at_commit and not delivery.transactions:
            run()  # No result may be returned between the loop's last look at its results and the turn's arrival.
        else:
            loop.call_later(self._delay(), arrive)
        if delivery is not None:
            delivery.transactions += 1
        return future

    def later(self, seconds, callback):
        self._world.loop.call_later(seconds, callback, context=self._worker.context())

    def transact(self, transaction, *, write):
        world, worker, delivery = self._world, self._worker, DELIVERY.get()
        if world.is_over:
            raise RuntimeError("The schedule is over.")
        if worker.is_spared:
            return transaction()
        if world.meets("ledger outage", 0.003):
            self._down_until = world.now + world.random.uniform(0, 2)
        if world.now < self._down_until or world.meets("ledger error before a commit", 0.02 if write else 0.003):
            self._fail(delivery)
        value = transaction()
        if write:
            world.log("commit", value)
            if world.meets("ledger error after a commit", 0.02):
                self._fail(delivery)
            if delivery is None or not delivery.loop.returns_at_commit:
                worker.may_stall_or_die(1)
        return value

    def _delay(self):
        """A database that has been slow once is likely to be slow again."""
        world = self._world
        if world.meets("slow ledger", 0.12 if self._slow_spell else 0.004):
            self._slow_spell = 3
            return world.random.uniform(0, 2)
        self._slow_spell = max(self._slow_spell - 1, 0)
        return world.moment() / 10

    def _fail(self, delivery):
        self._worker.out_of_touch_until = max(self._worker.out_of_touch_until, self._world.now)
        if delivery is not None:
            delivery.met_ledger_error = delivery.was_given_up = True
            delivery.is_spared = delivery.loop.returns_at_commit
        raise LedgerError("The simulated ledger cannot be used.")
