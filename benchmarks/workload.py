"""The work that every contender is given: a shop's tools, and a scripted model that checks what they return."""

import contextlib
import json
import re
import secrets
from typing import Literal, NamedTuple

from harness import Remote

TOOLS = 20
INSTRUCTIONS = "You help the customers of a shop with their orders."


def shop(count=TOOLS):
    """Plain async functions that do no work of their own, so that all the time measured is overhead."""

    def make(n):
        async def function(order_id: str, quantity: int, speed: Literal["slow", "fast"], notes: list[str]) -> dict:
            """Handle one order of the shop, and return its receipt.

            Args:
                order_id: Canonical order id, such as ORD-1042.
                quantity: How many items are concerned.
                speed: How the parcel travels.
                notes: Remarks for the depot.
            """
            return {"order_id": order_id, "status": "shipped", "receipt": _receipt(order_id, quantity, notes)}

        function.__name__ = function.__qualname__ = f"handle_order_{n}"
        return function

    return [make(n) for n in range(count)]


def _receipt(order_id, quantity, notes):
    return f"receipt:{order_id}:{quantity + len(notes)}"


class Task(NamedTuple):
    """What the model does in one run. It travels in the prompt, so that one server can serve any mix of runs."""

    turns: int = 1
    calls: int = 1
    tools: int = TOOLS
    notes: int = 1
    words: int = 10

    async def give_to(self, ask):
        """One run on orders of its own. The model gives the right answer only after it has seen every receipt."""
        customer = secrets.token_hex(6)
        answer = await ask(f"Customer {customer} asks for {list(self)}")
        if answer != self.answer(customer):
            raise AssertionError(f"the answer was {answer!r}")

    def answer(self, customer):
        return "word " * self.words + customer

    def arguments(self, customer, n):
        return {"order_id": f"ORD-{customer}-{n}", "quantity": n, "speed": "fast", "notes": ["fragile"] * self.notes}


def _outputs(history):
    """The results in a history of any API. Anthropic and Gemini put those of a turn inside one message."""
    pieces = []
    for item in history:
        inside = item.get("parts") or item.get("content")
        pieces += inside if isinstance(inside, list) and item.get("role") == "user" else [item]
    kinds = ("function_call_output", "tool_result")
    return [
        each for each in pieces if each.get("role") == "tool" or each.get("type") in kinds or "functionResponse" in each
    ]


def _reply(request):
    history = request.get("messages") or request.get("contents") or request["input"]
    history = [{"role": "user", "content": history}] if isinstance(history, str) else history
    prompt = next(str(item) for item in history if item.get("role") == "user")
    customer, numbers = re.search(r"Customer (\w+) asks for (\[.*?\])", prompt).groups()
    task = Task(*json.loads(numbers))
    outputs = _outputs(history)
    done, total = len(outputs), task.turns * task.calls
    offered = sum(len(tool.get("functionDeclarations", [tool])) for tool in request["tools"])
    if offered != task.tools:
        return f"{offered} tools were offered"
    if done < total:
        return [(f"handle_order_{n % task.tools}", task.arguments(customer, n)) for n in range(done, done + task.calls)]
    calls = [task.arguments(customer, n) for n in range(total)]
    wanted = sorted(_receipt(call["order_id"], call["quantity"], call["notes"]) for call in calls)
    seen = sorted(re.findall(r"receipt:[\w-]+:\d+", str(outputs)))
    return task.answer(customer) if seen == wanted else f"wrong results: {str(outputs)[:150]}"


@contextlib.asynccontextmanager
async def _serve():
    from callwarden.testing import ScriptedModel

    def reply(request):
        model.requests.clear()  # or they would fill the memory
        return _reply(request)

    async def address():
        return model.base_url

    with ScriptedModel(always=reply) as model:
        yield address


@contextlib.contextmanager
def model_server():
    """The base URL of the scripted model, which runs in another process."""
    with Remote(_serve) as address:
        yield address()
