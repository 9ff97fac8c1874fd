"""The bank, and the unreliable way to it. Its book is the truth by which a schedule is judged."""

import asyncio
import contextlib
from dataclasses import dataclass

from callwarden import Accepted, Rejected, ToolError

from .shop import SETTLE, SLOWEST_HANDLER, WINDOW, Declaration
from .webhooks import Webhooks
from .workers import DELIVERY, grant_for

NEVER = float("inf")


@dataclass(eq=False)
class Request:
    operation_id: str
    tool: Declaration
    arguments: dict
    wish: object
    run_id: str
    was_authorized: bool
    sent: float
    is_on_its_way: bool = True
    applied: float | None = None
    """When the bank took it into its book."""
    paid: float = NEVER
    rejected: float = NEVER
    """With `paid`, when it ends. A slow bank sets these ahead, and may reject a request after paying it."""
    rejection_recorded: float = NEVER
    """When the application first answered a webhook about its rejection."""
    webhooks_due: int = 0
    times_wanted: int = 1
    """How often the user wanted it by then."""
    receipt: str | None = None

    def answer_at(self, time):
        if self.rejected <= time:
            return Rejected("BOUNCED", "The card is closed.")
        data = {"receipt": self.receipt, "card": self.wish.user.secret}
        return data if self.paid <= time else Accepted(data)


class Bank:
    """It carries out every request that reaches it, except a repeat of an idempotency key inside its window."""

    def __init__(self, world):
        self._world = world
        self.is_slow = world.random.random() < 0.25
        """If so, it only accepts a payment at first, and a webhook says how that ended."""
        self._webhooks = Webhooks(world)
        self.requests = []
        self.book = {}
        """By receipt, the requests that were carried out, in that order."""
        self.handlers_at_work = []
        """The operation id and the worker of each."""
        self.handlers_with_receipt = []
        """The same, for each handler that returned a receipt before all was quiet."""

    def effects_of(self, operation_id):
        return [request for request in self.book.values() if request.operation_id == operation_id]

    def effects_for(self, wish):
        return [request for request in self.book.values() if request.wish is wish]

    def standing(self, wish=None):
        """The effects that the bank has not rejected so far, for one wish or for all."""
        effects = self.book.values() if wish is None else self.effects_for(wish)
        return [effect for effect in effects if effect.rejected > self._world.now]

    def statement(self, user):
        """All the receipts of one user."""
        return {receipt for receipt, request in self.book.items() if request.wish.user is user}

    def answer_for(self, operation_id):
        """What the bank says about an operation that it has carried out, and otherwise None."""
        for request in self.effects_of(operation_id):
            return request.answer_at(self._world.now)
        return None

    def may_still_apply(self, operation_id):
        is_at_work = any(id == operation_id and not worker.dead for id, worker in self.handlers_at_work)
        return is_at_work or any(each.operation_id == operation_id and each.is_on_its_way for each in self.requests)

    # What the tools call, on a worker.

    async def handle(self, ctx, arguments):
        world, delivery = self._world, DELIVERY.get()
        worker, began = delivery.worker, world.now
        was_authorized = not world.has_policy or delivery.grants.get(grant_for(ctx, arguments), False)
        wait = _wait_despite_cancellation if world.meets("unstoppable handler", 0.2) else _wait
        handler = (ctx.operation_id, worker)
        self.handlers_at_work.append(handler)
        try:
            if world.meets("slow handler", 0.1):
                worker.may_stall_or_die(3)
                await wait(world.timer(world.random.uniform(0, SLOWEST_HANDLER)))
                # `settle` would be untrue if a request could leave a worker long after it has lost its lease.
                if worker.out_of_touch_until >= began:
                    raise ConnectionAbortedError
            wish = world.wish_behind(ctx.caller, arguments)
            tool = world.declarations[ctx.tool]
            reply = self._send(Request(ctx.operation_id, tool, arguments, wish, ctx.run_id, was_authorized, world.now))
            worker.may_stall_or_die(3)
            answer = await wait(reply)
            if isinstance(answer, Exception):
                raise answer
            if world.now < world.quiet_at and isinstance(answer, dict):
                self.handlers_with_receipt.append(handler)
            return answer
        finally:
            self.handlers_at_work.remove(handler)

    async def look_up(self, operation_id):
        world = self._world
        if world.meets("failed look-up", 0.1):
            raise ConnectionResetError
        answer = self.answer_for(operation_id)
        world.log("look up", operation_id, answer)
        await asyncio.sleep(world.random.uniform(0, 1) if world.meets("late look-up", 0.1) else world.moment())
        return answer

    # The network.

    def _send(self, request):
        """A future for the reply, which may be late or be an error."""
        world = self._world
        if world.is_over:
            raise ConnectionAbortedError
        reply = world.loop.create_future()
        if any(earlier.operation_id == request.operation_id for earlier in self.requests):
            for worker in world.workers:  # This is the worst moment for a stalled worker to come back.
                world.later(world.moment(), worker.wake)
        self.requests.append(request)
        world.log("send", request.operation_id, request.tool.name, request.arguments)
        if world.meets("lost request", 0.08):
            request.is_on_its_way = False
            self._break(reply)
        elif world.meets("late request", 0.12):
            world.later(world.random.uniform(0, 0.99 * SETTLE), self._receive, request, reply)
            self._break(reply)
        else:
            world.later(world.moment(), self._receive, request, reply)
        return reply

    def _break(self, reply):
        world = self._world
        if world.random.random() < 0.75:
            world.later(world.moment(), _answer, reply, ConnectionResetError())
        else:
            world.later(3, _answer, reply, TimeoutError())

    def _receive(self, request, reply):
        world = self._world
        request.is_on_its_way = False
        if request.wish.obstacle == "declined" or world.meets("refusal", 0.1):
            answer = ToolError("DECLINED", "Nothing was changed.", retryable=world.random.random() < 0.6)
        else:
            self._apply(request)
            answer = self.answer_for(request.operation_id)
        if world.meets("lost reply", 0.15):
            self._break(reply)
        else:
            delay = world.random.uniform(0, 2) if world.meets("late reply", 0.15) else world.moment()
            world.later(delay, _answer, reply, answer)

    def _apply(self, request):
        world = self._world
        earlier = self.effects_of(request.operation_id) if request.tool.is_idempotent else []
        # For `idempotent_for` to be true, it must leave time for a last attempt that is slow, and cannot be stopped.
        if any(world.now < each.applied + WINDOW + SLOWEST_HANDLER + SETTLE for each in earlier):
            return
        request.applied = world.now
        request.times_wanted = getattr(request.wish, "times", 1)
        request.receipt = f"R{len(self.book) + 1}"
        self.book[request.receipt] = request
        world.log("the bank carries out", request.operation_id, "as", request.receipt)
        if self.is_slow and "cents" in request.arguments:
            self._webhooks.plan_end(request)
        else:
            request.paid = world.now


def _answer(reply, answer):
    if not reply.done():
        reply.set_result(answer)


async def _wait(future):
    return await future


async def _wait_despite_cancellation(future):
    """Stands for a handler on a thread, which goes on after its call has timed out or been cancelled."""
    while not future.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.shield(future)
    return future.result()
