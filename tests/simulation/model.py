"""A scripted model. It is careless about retries, but it acts only on what it is shown.

It reads Chat messages. A user message stands for a `Message`, and the text of each of its own replies stands for the
notes in which it says what it knew. So a history that keeps a reply keeps what its author knew, even when trimmed.
"""

import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from .wishes import AskForAddress

MOST_TURNS = 4  # In one run. It then gives up, and the user has to ask again.
_RECEIPT = re.compile(r"\bR\d+\b")


class ProposedCall(NamedTuple):
    id: str
    tool: str
    arguments: dict
    ask: tuple
    """The part of the user's message that it is for."""


@dataclass(eq=False)
class Turn:
    """One reply that has calls."""

    name: str
    message: object
    number: int
    """Its place in its run, from 1."""
    calls: list
    written: float
    receipts: frozenset
    """All those that the model knew of."""
    cities_set: int
    """How many of its message's cities the model knew to have been set."""
    item: dict = field(init=False)
    """The reply, as a Chat message."""

    def __post_init__(self):
        tool_calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.tool, "arguments": json.dumps(call.arguments)},
            }
            for call in self.calls
        ]
        self.item = {"role": "assistant", "content": self.name, "tool_calls": tool_calls}


class Shown(NamedTuple):
    """One result, and when it was first returned to the application or given to the model."""

    turn: Turn
    call: ProposedCall
    output: str
    envelope: dict
    receipts: list
    at: float


@dataclass
class Knowledge:
    """What the model gathers from a history, about the user's last message in it."""

    message: object
    receipts: set
    last_turn: Turn | None = None
    last_results: list = field(default_factory=list)

    @property
    def cities_set(self):
        if self.last_turn is None:
            return 0
        has_set_one = any(each.envelope["ok"] and each.call.tool == "set_address" for each in self.last_results)
        return self.last_turn.cities_set + has_set_one


class Model:
    """Serves one user."""

    def __init__(self, world, user):
        self._world = world
        self._user = user
        self._reuses_call_ids = world.random.random() < 0.3
        self._turns = {}
        self.shown = {}

    @property
    def reuses_call_ids(self):
        return self._reuses_call_ids

    # Reading.

    def read(self, history):
        user_texts = [item["content"] for item in history if item["role"] == "user"]
        message = self._user.messages[user_texts[-1]]
        knowledge = Knowledge(message, set(message.receipts))
        turn, results = None, []
        for item in history:
            if item["role"] == "assistant" and item.get("tool_calls"):
                turn, results = self._turns[item["content"]], []
                knowledge.receipts |= turn.receipts
                is_latest = knowledge.last_turn is None or turn.number >= knowledge.last_turn.number
                if turn.message is message and is_latest:
                    knowledge.last_turn, knowledge.last_results = turn, results
            elif item["role"] == "tool":
                result = self.note_result(turn, len(results), item["content"])
                results.append(result)
                knowledge.receipts |= self.receipts_in(result)
        return knowledge

    def note_result(self, turn, position, output):
        """Keep a result for the checks."""
        key = (turn, position, output)
        if key not in self.shown:
            self._world.log(self._user.name, turn.name, "result", output)
            call, receipts = turn.calls[position], _RECEIPT.findall(output)
            self.shown[key] = Shown(turn, call, output, json.loads(output), receipts, self._world.now)
        return self.shown[key]

    def receipts_in(self, result):
        """If a result says that something was done without saying what, the model reads the user's bank statement."""
        if result.envelope["ok"]:
            things_done = 1
        else:
            things_done = len(re.findall("already been done|already been accepted|was done earlier", result.output))
        if len(result.receipts) < things_done:
            return self._world.bank.statement(self._user)
        return set(result.receipts)

    # Writing.

    def reply_to(self, history):
        """The next turn, or None if the model answers the user instead."""
        world, knowledge = self._world, self.read(history)
        number = 1 if knowledge.last_turn is None else knowledge.last_turn.number + 1
        asks = [ask for ask in knowledge.message.asks if self._goes_on_with(ask, knowledge)]
        if not asks or number > MOST_TURNS:
            return None
        if len(asks) > 1 and world.random.random() < 0.4:
            asks = asks[:1]

        calls = []
        for ask in asks:
            for tool, arguments in self._calls_for(ask, knowledge):
                id = f"call_{len(calls)}" if self._reuses_call_ids else world.new_name("call")
                calls.append(ProposedCall(id, tool, arguments, ask))
        known = frozenset(knowledge.receipts)
        turn = Turn(world.new_name("turn"), knowledge.message, number, calls, world.now, known, knowledge.cities_set)
        self._turns[turn.name] = turn
        world.log(self._user.name, knowledge.message.run_id, turn.name, [call[:3] for call in calls])
        return turn

    def _goes_on_with(self, ask, knowledge):
        effects = [self._world.bank.book[receipt] for receipt in knowledge.receipts - knowledge.message.bounced]
        effects = [effect for effect in effects if effect.wish is ask.wish]
        if isinstance(ask, AskForAddress):
            # A receipt says which message it was for, so the model can tell that the user has changed their mind.
            is_outdated = any(
                self._user.runs[each.run_id].message.number > knowledge.message.number for each in effects
            )
            if is_outdated or knowledge.cities_set == len(ask.cities):
                return False
        elif len(effects) >= ask.times:
            return False

        errors = [each.envelope.get("error") for each in knowledge.last_results if each.call.ask is ask]
        if not errors or errors[0] is None:
            return True
        if errors[0]["code"] == "CONFLICT":
            return errors[0].get("earlier", {}).get("may_repeat", False)
        return self._world.random.random() < 0.55  # Even when it was told not to send the call again.

    def _calls_for(self, ask, knowledge):
        """Pairs of a tool's name and its arguments."""
        world, user, wish = self._world, self._user, ask.wish
        if isinstance(ask, AskForAddress):
            return [("set_address", {"order_id": wish.order, "city": ask.cities[knowledge.cities_set]})]

        tool, reason = ask.tool, "broken"
        is_retry = knowledge.last_turn is not None or knowledge.message.number > 1
        if user.may_reword and world.habit("reworded retry", 0.5 if is_retry else 0.3):
            reason = world.random.choice(["it arrived broken", f"to card {user.secret}"])
        if user.may_change_tool and is_retry and world.meets("fallback tool", 0.2):
            tool = "credit" if tool == "refund" else "refund"
        arguments = {"order_id": wish.order, "item": wish.item, "cents": ask.cents, "reason": reason}

        # A tool with `dedupe=False` declares that equal calls in one reply are separate wishes.
        identity = world.declarations[tool].identity
        if identity != "none" and world.meets("twins", 0.08):
            twin = arguments | {"reason": "damaged"} if identity == "key" else arguments
            return [(tool, arguments), (tool, twin)]
        return [(tool, arguments)]
