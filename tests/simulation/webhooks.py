"""How a bank that works slowly ends a payment, and how its webhooks reach the application."""

import asyncio
import contextvars

from .workers import Delivery, Unattended


class Webhooks:
    def __init__(self, world):
        self._world = world

    def plan_end(self, request):
        """The bank has taken this request. It will pay it, reject it, or pay it and then take it back."""
        world = self._world
        delay = world.random.uniform(0, 2) if world.meets("slow payment", 0.5) else world.moment() / 2
        if world.meets("payment taken back", 0.25):
            request.paid = world.now + delay
            request.rejected = request.paid + world.random.choice([0.05, 2]) * world.random.random()
        elif world.meets("payment rejected", 0.2):
            request.rejected = world.now + world.random.choice([0, delay])
        else:
            request.paid = world.now + delay

        # Only `reconcile` can make up for a lost webhook, and nobody asks it about a payment that has succeeded.
        ends = [at for at in (request.paid, request.rejected) if at != float("inf")]
        if len(ends) == 1 and request.tool.reconciles and world.meets("lost webhook", 0.15):
            return
        for at in ends:
            for _ in range(1 + world.meets("doubled webhook", 0.3)):
                request.webhooks_due += 1
                world.loop.create_task(self._send(request, at), context=contextvars.Context())

    async def _send(self, request, at):
        """The bank sends a webhook again and again, until the application has answered it."""
        world = self._world
        delay = world.random.uniform(0, 3) if world.meets("late webhook", 0.4) else 0
        await asyncio.sleep(at + delay - world.now)
        is_rejection = at == request.rejected

        async def receive(delivery):
            tenant = request.wish.user.caller.tenant
            world.log("webhook", request.operation_id, request.answer_at(at))
            return await delivery.worker.runtime.complete(
                request.operation_id, tenant=tenant, result=request.answer_at(at)
            )

        if any(id == request.operation_id for id, _ in world.bank.handlers_at_work):
            world.note("early webhook")
        while await Delivery(world, world.random.choice(world.workers), Unattended, receive).over is None:
            if world.errors or world.is_over:
                return
            await asyncio.sleep(0.5)
        request.webhooks_due -= 1
        if is_rejection:
            request.rejection_recorded = min(request.rejection_recorded, world.now)
        elif request.rejection_recorded <= world.now:
            world.note("webhook out of order")
