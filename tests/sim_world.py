"""One schedule: users, workers and an operator act on a bank, with every choice drawn from one seed."""

import asyncio
import contextvars
import itertools
import logging
import random
from collections import Counter
from dataclasses import dataclass, field
from unittest import mock

from sim_bank import EXECUTION, SETTLE, Bank, Declaration, declare
from sim_loop import WORKER, VirtualLoop
from sim_worker import InstantLedger, Worker, empty_database

from callwarden import Call, Caller, LedgerError, Runtime

TENANT = "acme"
RECOVERIES = ["neither", "reconcile", "reconcile", "reconcile without settle", "idempotent", "both"]
HORIZON = 1800  # virtual seconds after which a schedule counts as stuck


@dataclass(eq=False)
class Intent:
    """One thing that a user wants, once. The first call of each of its turns asks for it."""

    caller: Caller
    order: str
    conversation: str
    turns: list = field(default_factory=list)


@dataclass(eq=False)
class Turn:
    intent: Intent
    run_id: str
    calls: list
    answers: list = field(default_factory=list)
    """Each result of its first call that the user has read."""


@dataclass(eq=False)
class Execution:
    turn: Turn
    worker: Worker
    began: float
    over: asyncio.Event = field(default_factory=asyncio.Event)
    results: list | None = None
    ended: float | None = None
    """When it returned, raised or died."""
    unread: bool = False
    """The user does not wait for it: a second delivery of the turn, or one that took too long."""

    def end(self, now):
        if self.ended is None:
            self.ended = now
            self.over.set()


class World:
    def __init__(self, seed, *, verbose=False):
        self.seed, self.verbose, self.loop = seed, verbose, VirtualLoop()
        self.random = draw = random.Random(seed)
        self.faults, self.trace, self.errors, self.events = Counter(), [], [], []
        self.intents, self.executions, self.approved, self.released = [], [], {}, set()
        self._weights, self._calm, self._numbers = {}, False, itertools.count(1)
        self.lease, self.approval_ttl = draw.choice([0.6, 1.5, 4.0]), draw.choice([3, 600])
        self.slots = draw.choice([2, 64, 64])
        resource = draw.random() < 0.65
        self.declared = {name: self._declaration(name, resource) for name in ("refund", "credit")}
        self.tools = [declare(declared) for declared in self.declared.values()]
        self.bank, self.database = Bank(self), empty_database(self.loop)
        self.workers, self.crashed = [], []
        self.operations = []
        """As the ledger has them once all is quiet."""
        self.reconciled = []
        """The same, after each unknown one was reconciled with nothing going wrong."""

    def _declaration(self, name, resource):
        draw = self.random
        identity, recovery = draw.choice(["run", "key", "none"]), draw.choice(RECOVERIES)
        return Declaration(name, identity, recovery, resource, draw.random() < 0.2, draw.choice([1.0, 3.0]))

    @property
    def now(self):
        return self.loop.time()

    def moment(self):
        return self.random.uniform(0.005, 0.05)

    def later(self, delay, callback, *args):
        """A timer that belongs to no worker."""
        self.loop.call_later(delay, callback, *args, context=contextvars.Context())

    def timer(self, delay):
        future = self.loop.create_future()
        self.later(delay, lambda: future.done() or future.set_result(None))
        return future

    def meets(self, fault, chance):
        """Each schedule switches some faults off and others up, so that rare ones get to meet each other."""
        if self._calm:
            return False
        if fault not in self._weights:
            self._weights[fault] = self.random.choice([0, 1, 1, 3])
        if met := self.random.random() < chance * self._weights[fault]:
            self.note(fault)
        return met

    def note(self, fault):
        self.faults[fault] += 1
        self.log(f"! {fault}")

    def log(self, text):
        if self.verbose:
            self.trace.append(f"{self.now:9.4f} {getattr(WORKER.get(), 'name', ''):4} {text}")

    def name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    async def authorize(self, ctx, args):
        return not self.meets("refused authorization", 0.01)

    def replace(self, worker):
        self.workers[self.workers.index(worker)] = Worker(self, self.name("w"))
        self.crashed.append(worker)
        for execution in self.executions:
            if execution.worker is worker:
                execution.end(self.now)

    def run(self):
        logger, watcher = logging.getLogger("callwarden"), _Watcher(self.errors)
        self.loop.set_exception_handler(lambda _, context: self.errors.append(repr(context)))
        with (
            mock.patch("secrets.token_hex", lambda _: self.name("")),
            mock.patch("random.random", self.random.random),
            mock.patch.multiple(logger, handlers=[watcher], propagate=False),
        ):
            try:
                self.later(HORIZON, self.loop.stop)
                self.loop.run_until_complete(self._play())
            except Exception as error:
                self.errors.append(f"the schedule ended with {error!r}")
        return self

    async def _play(self):
        draw = self.random
        self.log(f"lease {self.lease}, {self.slots} slots, {list(self.declared.values())}")
        self.workers = [Worker(self, self.name("w")) for _ in range(draw.randint(2, 3))]
        desk = Runtime(self.tools, ledger=InstantLedger(self))
        for _ in range(draw.randint(1, 3)):
            caller = Caller(tenant=TENANT, user=draw.choice(["ana", "bob"]))
            self.intents.append(Intent(caller, draw.choice(["A", "A", "B"]), self.name("chat")))
        operator = asyncio.create_task(self._operate(desk))
        await asyncio.gather(*map(self._pursue, self.intents))
        self._calm = True
        await operator
        for execution in self.executions:
            await execution.over.wait()
        await asyncio.sleep(30 + SETTLE)  # longer than any stall, handler, outage or lease
        self.operations = await desk.operations(tenant=TENANT)
        self.reconciled = [await desk.reconcile(o.id, tenant=TENANT, deps=self.bank) for o in self.operations]

    def close(self):
        """Once the verdict is in, let the dead workers' tasks unwind, so that nothing is left to the collector."""
        self._calm, self.verbose = True, False
        with mock.patch.object(logging.getLogger("callwarden"), "disabled", True):
            for worker in self.crashed:
                self.loop.thaw(worker)
            for task in asyncio.all_tasks(self.loop):
                task.cancel()
            if asyncio.all_tasks(self.loop):
                self.later(60, self.loop.stop)
                self.loop.run_forever()
        self.loop.close()

    async def _pursue(self, intent):
        """A user and their model, who ask again, in any words and with any tool, until they hear that it is done."""
        draw = self.random
        await asyncio.sleep(draw.choice([0, 0.05, 3]) * draw.random())
        run_id, name, cents = self.name("run"), "refund", 100
        for _ in range(draw.randint(2, 4)):
            calls = [Call(id=self.name("call"), name=name, arguments={"order_id": intent.order, "cents": cents})]
            if draw.random() < 0.15:
                other = {"order_id": draw.choice("AB"), "cents": 7}
                calls.append(Call(id=self.name("call"), name=draw.choice(list(self.declared)), arguments=other))
            intent.turns.append(turn := Turn(intent, run_id, calls))
            answer = await self._see_through(turn)
            if answer is None or answer.status in ("succeeded", "awaiting_approval") or answer.code == "CONFLICT":
                return
            await asyncio.sleep(draw.choice([0.1, 2, 15]) * draw.random())
            if draw.random() < 0.5:
                run_id = self.name("run")
            if draw.random() < 0.5:
                cents += 1
                self.note("reworded retry")
            if draw.random() < 0.3:
                name = "credit" if name == "refund" else "refund"
                self.note("fallback tool")

    async def _see_through(self, turn):
        """The application executes a turn until it has an answer, and sometimes more often than that."""
        draw = self.random
        for _ in range(6):
            if self.meets("turn delivered twice", 0.12):
                self._execute(turn, after=draw.choice([0.01, 1, 6]) * draw.random()).unread = True
            execution = self._execute(turn)
            try:
                async with asyncio.timeout(draw.choice([2, 60, 60])):
                    await execution.over.wait()
            except TimeoutError:
                execution.unread = True
                self.note("turn given up")
                continue
            if execution.results is not None:
                turn.answers.append(answer := execution.results[0])
                if answer.status != "awaiting_approval" and not self.meets("turn repeated", 0.2):
                    return answer
            await asyncio.sleep(draw.choice([0.1, 3]) * draw.random())
        return None

    def _execute(self, turn, *, after=0.0):
        worker, intent = self.random.choice(self.workers), turn.intent
        self.executions.append(execution := Execution(turn, worker, self.now + after))

        async def execute():
            EXECUTION.set(execution)
            await asyncio.sleep(after)
            self.log(f"execute {intent.caller.user} {turn.run_id} {[(c.id, c.name, c.arguments) for c in turn.calls]}")
            execution.results = await worker.runtime.execute(
                turn.calls,
                caller=intent.caller,
                deps=self.bank,
                run_id=turn.run_id,
                conversation_id=intent.conversation,
            )
            execution.end(self.now)
            self.log(f"results {[(r.call_id, r.status, r.code, r.operation_id) for r in execution.results]}")

        def finished(task):
            if not task.cancelled() and not isinstance(task.exception(), LedgerError | None):
                self.errors.append(f"execute raised {task.exception()!r}")
            execution.end(self.now)

        def cancel():
            if not worker.dead and task.cancel():
                self.note("cancellation")

        (task := worker.start(execute())).add_done_callback(finished)
        if self.random.random() < 0.12:
            for _ in range(self.random.randint(1, 2)):
                self.later(after + self.random.choice([0.02, 0.1, 2]) * self.random.random(), cancel)
        return execution

    async def _operate(self, desk):
        """An operator, who may decide anything at any time but never says what the bank's book does not."""
        draw, zeal = self.random, self.random.choice([0, 0.2, 0.7])
        while not self._calm:
            await asyncio.sleep(draw.uniform(0.2, 3))
            for operation in await desk.operations(tenant=TENANT):
                if action := self._choose(operation, zeal):
                    self.note(f"operator: {action}")
                    await self._decide(desk, operation, action)

    def _choose(self, operation, zeal):
        draw, state = self.random, operation.state
        if state == "awaiting_approval":
            return "approve" if draw.random() < 0.85 else "deny"
        if state == "unknown" and draw.random() < zeal:
            knows = self.bank.payments(operation.id) or not self.bank.may_still_pay(operation.id)
            return "resolve" if knows and draw.random() < 0.5 else "reconcile"
        if state == "succeeded" and self.declared[operation.tool].identity == "key" and draw.random() < zeal / 20:
            return "release"
        return None

    async def _decide(self, desk, operation, action):
        if action == "reconcile":
            await desk.reconcile(operation.id, tenant=TENANT, deps=self.bank)
            return
        receipt = self.bank.receipt(operation.id)
        if action == "resolve" and not receipt and self.bank.may_still_pay(operation.id):
            return
        verdict = {"happened": bool(receipt), "result": receipt} if action == "resolve" else {}
        try:
            await getattr(desk, action)(operation.id, tenant=TENANT, by="operator", **verdict)
        except ValueError:  # it has moved on since the list was read
            return
        self.log(f"{action} {operation.id} {verdict}")
        if action == "approve":
            self.approved.setdefault(operation.id, self.now)
        elif action == "release":
            self.released.add(operation.id)


class _Watcher(logging.Handler):
    """The runtime turns its own exceptions into results, and only its log shows that there was one."""

    def __init__(self, errors):
        super().__init__(logging.WARNING)
        self._errors = errors

    def emit(self, record):
        if record.getMessage().startswith("Handling a call"):
            self._errors.append(record.getMessage())
