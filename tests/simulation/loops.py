"""The application between a user and the workers: the agent's loop, or a loop of its own.

Both keep a user's runs. `advance` takes a run as far as it goes, and `redeliver` repeats something that is over.
"""

import asyncio
from dataclasses import dataclass, field

from callwarden import Call, ModelError

from .workers import DELIVERY, Delivery

STYLES = ("agent", "agent", "agent", "whole", "restarted", "trimmed", "no history", "no history")
_OUT_OF_DATE = object()


@dataclass(eq=False)
class Run:
    message: object
    status: str = "open"
    """`open`, `paused` or `finished`."""
    waits_for: list = field(default_factory=list)
    """While it is paused, the ids of the operations that wait."""
    tasks: int = 0
    """How many of the application's tasks are at work on it."""
    may_be_redelivered: bool = True
    is_stored_as_unfinished: bool = False
    """Whether the agent is known to hold it, and cannot have finished it yet."""
    has_reached_model: bool = False
    deliveries: list = field(default_factory=list)
    """The application's calls of the agent for it."""
    turns: dict = field(default_factory=dict)
    """In an own loop, the Chat messages of each turn that has results."""
    open_turn: object = None


@dataclass(eq=False)
class Envelope:
    """A turn of an own loop, with all that goes to `execute` each time that it is delivered."""

    turn: object
    calls: object
    history: list | None
    versions: dict
    results_known: int
    """How many results had been returned to the loop when the model was asked."""
    has_reached_ledger: bool = False


class Loop:
    def __init__(self, world, user):
        self._world = world
        self._user = user
        self._model = user.model
        self._options = {"caller": user.caller, "deps": world.bank}

    def _note_results(self, run, results):
        self._world.results += results
        waiting = [result for result in results if result.status == "awaiting_approval"]
        run.waits_for = [result.operation_id for result in waiting if result.operation_id]
        return bool(waiting)

    def _finish(self, run, history):
        run.status = "finished"
        self._user.hear(self._model.read(history))


class AgentLoop(Loop):
    returns_at_commit = False
    tells_turns_apart = True

    async def advance(self, run):
        world, message = self._world, run.message

        async def work(delivery):
            agent = delivery.worker.agent
            world.log(self._user.name, "runs", message.run_id)
            if run.is_stored_as_unfinished:
                return await agent.resume(message.run_id, **self._options)
            conversation_id = self._user.conversation_id
            return await agent.run(
                message.text, run_id=message.run_id, conversation_id=conversation_id, **self._options
            )

        delivery = Delivery(world, world.random.choice(world.workers), self, work)
        run.deliveries.append(delivery)
        answer = await delivery.over
        if answer is None:
            return
        world.log(self._user.name, message.run_id, answer.status)
        self._note_results(run, answer.results)
        if answer.status == "completed":
            self._finish(run, answer.history)
        elif run.status != "finished":
            run.status = "paused"
            self._model.read(answer.history)

    async def redeliver(self, run):
        await self.advance(run)

    async def ask_model(self, history):
        """Stands for the model's API. Gives a Chat Completions reply."""
        world = self._world
        run = self._user.runs[self._model.read(history).message.run_id]
        run.has_reached_model = True
        if world.meets("model error", 0.05):
            DELIVERY.get().was_given_up = True
            raise ModelError("The simulated model cannot be reached.")
        turn = self._model.reply_to(history)
        run.is_stored_as_unfinished = turn is not None and run.status != "finished"
        DELIVERY.get().worker.may_stall_or_die(1)
        await asyncio.sleep(world.moment())
        if turn is None:
            return _completion(world.new_name("reply"), {"role": "assistant", "content": "That is all."}, "stop")
        return _completion(turn.name, turn.item, "tool_calls")


class OwnLoop(Loop):
    """It keeps its turns outside the workers, as a queue would, so each can be delivered to any of them."""

    def __init__(self, world, user, style):
        super().__init__(world, user)
        self._style = style
        self._passes_history = style != "no history"
        self._passes_bare_calls = world.random.random() < 0.4
        self.returns_at_commit = not self._passes_history or user.relies_on_doubt
        """Whether a result that has been committed always reaches this loop, which must then pass it on."""
        self.tells_turns_apart = not (self._passes_bare_calls and self._model.reuses_call_ids)
        self._envelopes = []
        self._returned = []
        """The run and the Chat messages of every result that `execute` has returned."""
        self._under_way = {}
        """The envelope of each delivery."""

    async def advance(self, run):
        world = self._world
        while True:
            if run.open_turn is None:
                history = self._history_for(run)
                turn = self._model.reply_to(history)
                if turn is None:
                    self._finish(run, history)
                    return
                run.open_turn = self._wrap(turn, history)
            envelope = run.open_turn
            if not self._user.relies_on_doubt and world.meets("turn delivered twice", 0.08):
                self._user.start(run, self._deliver(run, envelope, after=world.random.choice([0.01, 1])))

            results = await self._deliver(run, envelope)
            if results is _OUT_OF_DATE:
                run.open_turn = None
                await asyncio.sleep(0.2)
                continue
            if results is None:
                self._note_interruption(run)
                return
            run.turns[envelope] = _items_of(envelope.turn, results)
            if self._note_results(run, results):
                run.status = "paused"
                return
            run.status, run.open_turn = "open", None

    def _note_interruption(self, run):
        if self._style == "restarted" and not self._user.relies_on_doubt:
            self._world.note("run restarted")
            run.turns.clear()
            run.status, run.open_turn, run.waits_for = "open", None, []

    async def redeliver(self, run):
        """Deliver one of the run's turns again. Only a loop without `history` has to pass its results on."""
        envelopes = [each for each in self._envelopes if each.turn.message is run.message]
        if envelopes:
            results = await self._deliver(run, self._world.random.choice(envelopes))
            if isinstance(results, list):
                self._world.results += results

    def _history_for(self, run):
        user = self._user
        runs = [each for each in user.runs.values() if user.conversation_id or each is run]
        prompt = {"role": "user", "content": run.message.text}
        if not self._passes_history:
            return [prompt, *(item for each, items in self._returned if each in runs for item in items)]

        earlier = [items for each in runs[: runs.index(run)] for items in each.turns.values()]
        own = list(run.turns.values())
        if self._style == "trimmed":
            own = own[-1:]
            earlier = earlier[-1:] if not own and self._world.random.random() < 0.5 else []
        return [item for items in (*earlier, [prompt], *own) for item in items]

    def _wrap(self, turn, history):
        if self._passes_bare_calls:
            calls = [Call(id=call.id, name=call.tool, arguments=call.arguments) for call in turn.calls]
        else:
            calls = _completion(turn.name, turn.item, "tool_calls")
        versions = {tool.name: tool.version for tool in self._world.tools(self._world.deploy)}
        envelope = Envelope(turn, calls, history if self._passes_history else None, versions, len(self._returned))
        self._envelopes.append(envelope)
        return envelope

    async def _deliver(self, run, envelope, after=0.0):
        """The turn's results, None if the delivery was cut short, or `_OUT_OF_DATE` if it was not made."""
        world, turn = self._world, envelope.turn
        if after:
            await asyncio.sleep(after * world.random.random())

        async def work(delivery):
            if not self._passes_history and not self._may_go_without_history(envelope, delivery):
                return _OUT_OF_DATE
            world.log(self._user.name, "executes", turn.name)
            results = await delivery.worker.runtime.execute(
                envelope.calls,
                run_id=run.message.run_id,
                conversation_id=self._user.conversation_id,
                history=envelope.history,
                versions=envelope.versions,
                **self._options,
            )
            self._returned.append((run, _items_of(turn, results)))
            is_paused = any(result.status == "awaiting_approval" for result in results)
            envelope.has_reached_ledger |= is_paused or not delivery.met_ledger_error
            for position, result in enumerate(results):
                self._model.note_result(turn, position, result.output)
            return results

        worker = world.random.choice(world.workers)
        while self._would_overlap(envelope, worker):
            await asyncio.sleep(0.2)
            worker = world.random.choice(world.workers)
        delivery = Delivery(world, worker, self, work)
        self._under_way[delivery] = envelope
        try:
            return await delivery.over
        finally:
            del self._under_way[delivery]

    # What a loop without `history` must see to, because no library could know otherwise.

    def _may_go_without_history(self, envelope, delivery):
        """When a turn first reaches the ledger, its model must have been given every result that was returned."""
        if envelope.has_reached_ledger:
            return True
        is_one_returning = any(other.is_spared for other in self._under_way if other is not delivery)
        return envelope.results_known == len(self._returned) and not is_one_returning

    def _would_overlap(self, envelope, worker):
        """Lists of bare calls that one process executes for one run at the same time count as one turn."""
        if self._passes_history or not self._passes_bare_calls:
            return False
        others = [other for delivery, other in self._under_way.items() if delivery.worker is worker]
        return any(other is not envelope and other.turn.message is envelope.turn.message for other in others)


def _completion(id, message, finish_reason):
    choice = {"index": 0, "finish_reason": finish_reason, "message": message}
    return {"id": id, "object": "chat.completion", "choices": [choice]}


def _items_of(turn, results):
    return [turn.item, *(result.to_item("chat") for result in results)]
