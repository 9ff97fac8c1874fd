"""A simulated user: what they want, what they have been told, and what they do next."""

import asyncio

from callwarden import Caller

from .bank import NEVER
from .loops import STYLES, AgentLoop, OwnLoop, Run
from .model import Model
from .wishes import Address, AskForAddress, AskForRefund, Message, Refund


class User:
    def __init__(self, world, tenant, name):
        draw = world.random
        self._world = world
        self.name = f"{tenant}/{name}"
        self.caller = Caller(tenant=tenant, user=name)
        self.secret = f"visa-{tenant}-{name}"
        """No other user may ever be shown this."""
        self.wishes = {}
        """By order and item."""
        self.messages = {}
        """By their text."""
        self.runs = {}
        """By their id, oldest first."""
        self.receipts = set()
        """Those that they have been told of."""
        self.tasks = []

        # A retry in a new run must share something with its first try: a conversation, a key, or an untold doubt.
        refund = world.declarations["refund"]
        self.conversation_id = "chat" if draw.random() < 0.8 else None
        self._relies_on_key = self.conversation_id is None and refund.identity == "key"
        self.relies_on_doubt = self.conversation_id is None and not self._relies_on_key
        """If so, they hear every result of a run before they send another message."""
        self.may_reword = refund.has_resource or not self.relies_on_doubt
        # Two tools that can fulfil one wish declare its resource. A key covers one tool alone.
        self.may_change_tool = refund.has_resource and not self._relies_on_key

        self.model = Model(world, self)
        self.style = draw.choice(STYLES)
        self.loop = AgentLoop(world, self) if self.style == "agent" else OwnLoop(world, self, self.style)
        # A value that is set again must not look exactly like a turn that is delivered again.
        can_relate_addresses = self.conversation_id is not None or (self.relies_on_doubt and refund.has_resource)
        self._may_set_address = can_relate_addresses and self.loop.tells_turns_apart

    # What they know.

    def hear(self, knowledge):
        """A run has ended, and the model tells them what it knows."""
        self.receipts |= knowledge.receipts
        for ask in knowledge.message.asks:
            if isinstance(ask, AskForAddress) and knowledge.message is self._last_message_about(ask.wish):
                ask.wish.confirmed |= knowledge.cities_set == len(ask.cities)

    def is_content_with(self, wish):
        if isinstance(wish, Address):
            return wish.confirmed and not self._was_moved_by_an_older_run(wish)
        return sum(effect.receipt in self.receipts for effect in self._world.bank.standing(wish)) >= wish.times

    def notices_that_an_older_run_moved_them(self):
        return any(isinstance(wish, Address) and self._was_moved_by_an_older_run(wish) for wish in self.wishes.values())

    def _was_moved_by_an_older_run(self, wish):
        """A later message that changed nothing leaves no write to stop an older run. They notice, and ask again."""
        effects = self._world.bank.effects_for(wish)
        if not effects or effects[-1].arguments["city"] == wish.city:
            return False
        numbers = [self.runs[effect.run_id].message.number for effect in effects]
        return numbers[-1] == max(numbers) < self._last_message_about(wish).number

    def runs_about(self, wish):
        return [run for run in self.runs.values() if any(ask.wish is wish for ask in run.message.asks)]

    def _last_message_about(self, wish):
        return self.runs_about(wish)[-1].message

    def _unfinished_runs(self):
        return [run for run in self.runs.values() if run.status != "finished"]

    def unfulfilled(self):
        wishes = [wish for wish in self.wishes.values() if not self.is_content_with(wish)]
        return [wish for wish in wishes if not self._world.meets_lasting_fault(wish)]

    # What they do while faults last.

    async def act(self, steps):
        world = self._world
        await asyncio.sleep(world.random.choice([0, 0.05, 1]) * world.random.random())
        for _ in range(steps):
            task = await self._take_step()
            # An impatient user goes on while the application is still at work.
            patience = None if self.relies_on_doubt else world.random.choice([0.04, 0.5, None, None, None])
            if task is not None:
                await asyncio.wait([task], timeout=patience)
            await asyncio.sleep(world.random.choice([0.02, 0.5, 4]) * world.random.random())
            await world.staff.may_step_in()

    async def _take_step(self):
        unfinished = self._unfinished_runs()
        if self.relies_on_doubt and unfinished:
            return self._resume(unfinished[0])

        steps = [(2 if self.wishes else 1, self._want_something, None)] if len(self.wishes) < 3 else []
        steps += [(6, self._ask_again, wish) for wish in self.unfulfilled()]
        steps += [(4, self._resume_now, run) for run in unfinished]
        if not self.relies_on_doubt:
            steps += [(1.5, self._redeliver, run) for run in self.runs.values() if run.may_be_redelivered]
        for wish in self.wishes.values():
            if isinstance(wish, Address):
                steps.append((8, self._move, wish))
            elif self.is_content_with(wish) and wish.times == 1:
                if all(effect.rejected == NEVER for effect in self._world.bank.standing(wish)):
                    steps.append((3, self._want_twice, wish))
            elif self.conversation_id and wish.times == 1 and self.runs_about(wish)[-1].status == "paused":
                steps.append((8, self._correct, wish))
                if self.may_change_tool:
                    steps.append((8, self._replace_by_credit, wish))
        if not steps:
            return None
        [(_, step, subject)] = self._world.random.choices(steps, [weight for weight, _, _ in steps])
        return await step(subject)

    async def _want_something(self, _):
        world, draw = self._world, self._world.random
        has_address = any(isinstance(wish, Address) for wish in self.wishes.values())
        if self._may_set_address and not has_address and draw.random() < 0.2:
            return await self._move(self._add(Address(self, "A", world.now)))
        wishes = [self._new_refund() for _ in range(draw.choice([1, 1, 1, 1, 2]))]
        return self._send([self._ask_for(wish) for wish in wishes])

    def _new_refund(self):
        world, draw = self._world, self._world.random
        obstacle = None
        if draw.random() < 0.08:
            obstacle = draw.choice(["declined", "denied", "forbidden" if world.has_policy else "declined"])
        # Users often name the same item, so that their calls are equal and their keys collide.
        item = f"item-{len(self.wishes)}" if draw.random() < 0.5 else f"item-{len(self.wishes)}-{self.caller.user}"
        return self._add(Refund(self, draw.choice("AAAB"), item, draw.choice([90, 90, 20]), obstacle, world.now))

    def _add(self, wish):
        self.wishes[wish.order, wish.item] = wish
        return wish

    async def _ask_again(self, wish):
        self._world.note("asked again")
        return self._send([self._ask_for(wish)])

    async def _want_twice(self, wish):
        self._world.note("wanted twice")
        wish.times = 2
        await self._world.staff.allow_again(wish)
        return self._send([self._ask_for(wish)])

    async def _correct(self, wish):
        self._world.note("amount corrected")
        waiting = self.runs_about(wish)[-1].waits_for
        wish.cents = self._world.random.choice([cents for cents in (9, 70, 80) if cents != wish.cents])
        task = self._send([self._ask_for(wish)])
        wish.corrected.update(dict.fromkeys(waiting, self._last_message_about(wish)))
        return task

    async def _replace_by_credit(self, wish):
        self._world.note("replaced by a credit")
        wish.tool = "credit"
        return self._send([self._ask_for(wish)])

    async def _move(self, wish):
        self._world.note("address changed")
        other, last = ("Lyon", "Nice") if wish.city != "Nice" else ("Nice", "Lyon")
        choices = [(last,), (last,), (last,), (other, last), (last, other, last)]
        wish.city, wish.confirmed = last, False
        return self._send([AskForAddress(wish, self._world.random.choice(choices))])

    async def _resume_now(self, run):
        return self._resume(run)

    async def _redeliver(self, run):
        self._world.note("old turn or run delivered again")
        return self.start(run, self.loop.redeliver(run))

    # What they do once faults have stopped.

    async def go_on(self):
        """Take one step towards all that is still wanted. False if nothing was left to do."""
        unfinished, unfulfilled = self._unfinished_runs(), self.unfulfilled()
        asks_first = not unfinished or (not self.relies_on_doubt and self._world.random.random() < 0.3)
        if unfulfilled and asks_first:
            for wish in unfulfilled:
                await self._world.staff.release_key(wish)
            await self._send([self._ask_for(wish) for wish in unfulfilled])
        for run in unfinished:
            await self._resume(run)
        return bool(unfulfilled or unfinished)

    async def redeliver_one(self):
        runs = [run for run in self.runs.values() if run.may_be_redelivered]
        if runs and not self.relies_on_doubt and self.style != "agent":
            await (await self._redeliver(self._world.random.choice(runs)))

    # Sending.

    def _ask_for(self, wish):
        if isinstance(wish, Address):
            return AskForAddress(wish, (wish.city,))
        return AskForRefund(wish, wish.tool, wish.cents, wish.times)

    def _send(self, asks):
        bank = self._world.bank
        bounced = bank.statement(self) - {effect.receipt for effect in bank.standing()}
        message = Message(len(self.messages) + 1, asks, frozenset(self.receipts), frozenset(bounced))
        self._world.log(self.name, message.text, [(ask.wish.order, ask.wish.item, *ask[1:]) for ask in asks])
        self.messages[message.text] = message
        self.runs[message.run_id] = Run(message)
        return self._resume(self.runs[message.run_id])

    def _resume(self, run):
        # The agent keeps two workers out of one run by itself. An own loop has to see to that.
        if run.tasks and self.style != "agent":
            return self._world.timer(0.5)
        return self.start(run, self.loop.advance(run))

    def start(self, run, work):
        async def count_while_at_work():
            try:
                await work
            finally:
                run.tasks -= 1

        run.tasks += 1
        self.tasks.append(self._world.loop.create_task(count_while_at_work()))
        return self.tasks[-1]
