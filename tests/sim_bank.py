"""The simulation's bank, the unreliable way to it, and the tools that use it. The bank's book is the truth."""

import asyncio
import contextlib
import contextvars
import functools
from dataclasses import dataclass
from typing import NamedTuple

from sim_loop import WORKER

from callwarden import Context, Retry, ToolError, Write, tool

SETTLE = 1.5  # no request is on its way for longer
WINDOW = 12.0  # for which the bank honours an idempotency key

EXECUTION = contextvars.ContextVar("execution", default=None)


class Declaration(NamedTuple):
    name: str
    identity: str  # run, key or none
    recovery: str  # neither, reconcile, reconcile without settle, idempotent or both
    resource: bool
    approval: bool
    timeout: float

    @property
    def settles(self):
        return self.recovery in ("reconcile", "both")

    @property
    def reconciles(self):
        return self.settles or self.recovery == "reconcile without settle"

    @property
    def idempotent(self):
        return self.recovery in ("idempotent", "both")


@dataclass(eq=False)
class Request:
    operation: str
    tool: Declaration
    execution: object
    call_id: str
    order: str
    cents: int
    sent: float
    travelling: bool = True
    applied: float | None = None


class Bank:
    """It pays every request that reaches it, except a repeat of an idempotency key inside its window."""

    def __init__(self, world):
        self._world = world
        self.requests = []
        self.handlers = []
        """The operation and the worker of each handler at work."""
        self.confirmed = []
        """The same, for each handler that returned a receipt."""

    def payments(self, operation=None):
        return [r for r in self.requests if r.applied is not None and operation in (None, r.operation)]

    def receipt(self, operation):
        paid = self.payments(operation)
        return {"receipt": self.requests.index(paid[0]) + 1} if paid else None

    def may_still_pay(self, operation):
        at_work = any(id == operation and not worker.dead for id, worker in self.handlers)
        return at_work or any(r.operation == operation and r.travelling for r in self.requests)

    def send(self, request):
        """A future for the reply, which may be late, be an error, or never come."""
        world, reply = self._world, self._world.loop.create_future()
        resent = any(earlier.operation == request.operation for earlier in self.requests)
        self.requests.append(request)
        world.log(f"send {request.operation} {request.tool.name} {request.order} {request.cents}")
        if resent:
            for worker in world.workers:  # the worst moment for a stalled worker to come back
                world.later(world.moment(), worker.wake)
        if world.meets("lost request", 0.10):
            request.travelling = False
            self._break(reply)
        elif world.meets("late request", 0.15):
            world.later(world.random.uniform(0, 0.99 * SETTLE), self._receive, request, reply)
            self._break(reply)
        else:
            world.later(world.moment(), self._receive, request, reply)
        return reply

    def _break(self, reply):
        if self._world.random.random() < 0.7:
            self._world.later(self._world.moment(), _answer, reply, ConnectionResetError())

    def _receive(self, request, reply):
        world, request.travelling = self._world, False
        earlier = self.payments(request.operation) if request.tool.idempotent else []
        if world.meets("refusal", 0.15):
            answer = ToolError("DECLINED", "Nothing was paid.", retryable=world.random.random() < 0.6)
        else:
            if not any(world.now < payment.applied + WINDOW + SETTLE for payment in earlier):
                request.applied = world.now
                world.log(f"bank pays {request.operation}")
            answer = self.receipt(request.operation)
        if world.meets("lost reply", 0.15):
            self._break(reply)
        else:
            late = world.meets("late reply", 0.12)
            world.later(world.random.uniform(0, 6) if late else world.moment(), _answer, reply, answer)

    async def pay(self, declared, ctx, order, cents):
        world, worker = self._world, WORKER.get()
        wait, began = _unstoppable if world.meets("unstoppable handler", 0.2) else _stoppable, world.now
        self.handlers.append(entry := (ctx.operation_id, worker))
        try:
            if world.meets("slow handler", 0.1):
                await wait(world.timer(world.random.uniform(0, 6)))
                # No ledger can stop a request that leaves a worker after it has lost its lease.
                if worker.out_of_touch >= began:
                    raise ConnectionAbortedError
            request = Request(ctx.operation_id, declared, EXECUTION.get(), ctx.call_id, order, cents, world.now)
            reply = self.send(request)
            world.later(8, _answer, reply, TimeoutError())
            worker.hazard(3)
            if isinstance(answer := await wait(reply), Exception):
                raise answer
            self.confirmed.append(entry)
            return answer
        finally:
            self.handlers.remove(entry)

    async def find(self, operation):
        world = self._world
        await asyncio.sleep(world.moment())
        if world.meets("failed look-up", 0.08):
            raise ConnectionResetError
        receipt = self.receipt(operation)
        world.log(f"look up {operation}: {receipt}")
        await asyncio.sleep(world.random.uniform(0, 3) if world.meets("late look-up", 0.1) else world.moment())
        return receipt


def _answer(reply, answer):
    if not reply.done():
        reply.set_result(answer)


async def _stoppable(future):
    return await future


async def _unstoppable(future):
    """Stands for a handler on a thread, which goes on after its call has timed out or been cancelled."""
    while not future.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.shield(future)
    return future.result()


async def _find(ctx, args):
    return await ctx.deps.find(ctx.operation_id)


@functools.cache
def declare(declared):
    effect = Write(
        key=["order_id"] if declared.identity == "key" else None,
        dedupe=declared.identity != "none",
        reconcile=_find if declared.reconciles else None,
        settle=SETTLE if declared.settles else None,
        idempotent_for=WINDOW if declared.idempotent else None,
        retry=Retry(wait=0.2),
    )
    resource = "order:{order_id}" if declared.resource else None

    @tool(effect, name=declared.name, resource=resource, approval=declared.approval, timeout=declared.timeout)
    async def pay(ctx: Context, order_id: str, cents: int) -> dict:
        """Pay money back for an order."""
        return await ctx.deps.pay(declared, ctx, order_id, cents)

    return pay
