"""What the 200th run of a conversation costs beside the 20th, loading from the ledger included."""

import contextlib
import secrets
import time
from statistics import mean, median

from contenders import MODEL, declare, scratch, sdk
from harness import Remote
from report import against, number, table
from workload import INSTRUCTIONS, Task, shop

ROUNDS = 5
BUDGET = 2000
LIMIT = 1.2
ANSWER = "It is on its way. " * 10
CASES = {
    "Reads, no budget": {"writes": False, "budget": None},
    "Reads, with a budget": {"writes": False, "budget": BUDGET},
    "A write in every run, no budget": {"writes": True, "budget": None},
    "A write in every run, with a budget": {"writes": True, "budget": BUDGET},
}


@contextlib.asynccontextmanager
async def serving():
    from callwarden.testing import ScriptedModel

    def reply(request):
        model.requests.clear()  # or they would fill the memory
        last = request["input"][-1]
        if last.get("role") == "user":
            return [("handle_order_0", Task().arguments(last["content"], 1))]
        return ANSWER if "receipt:" in last["output"] else f"wrong result: {last['output']}"

    async def address():
        return model.base_url

    with ScriptedModel(always=reply) as model:
        yield address


@contextlib.asynccontextmanager
async def talking(url, case):
    from callwarden import Agent, Caller, Runtime

    async def converse(length):
        """The CPU of each run of a new conversation, in milliseconds."""
        conversation_id = secrets.token_hex(6)
        costs = []
        for _ in range(length):
            began = time.process_time()
            run = await agent.run(secrets.token_hex(6), caller=caller, conversation_id=conversation_id)
            costs.append((time.process_time() - began) * 1000)
            if run.text != ANSWER:
                raise AssertionError(f"the answer was {run.text!r}")
        if sum(item.get("role") == "user" for item in run.history) != length:
            raise AssertionError("the history is not complete")
        return costs

    caller = Caller(tenant="shop", user="customer")
    with scratch() as folder:
        runtime = Runtime(declare(shop(), writes=case["writes"]), ledger=folder / "ledger.db")
        async with runtime, sdk(url) as client:
            options = {"instructions": INSTRUCTIONS, "max_history_tokens": case["budget"]}
            agent = Agent(runtime, model=MODEL, client=client, **options)
            yield converse


def section(page, *, quick):
    early, late = (slice(1, 3), slice(3, 5)) if quick else (slice(10, 30), slice(190, 210))
    rows = []
    with Remote(serving) as address:
        for name, case in CASES.items():
            with Remote(talking, address(), case) as converse:
                rounds = [converse(late.stop) for _ in range(1 if quick else ROUNDS)]
            first, last = (median(mean(costs[runs]) for costs in rounds) for runs in (early, late))
            times = against(last / first, LIMIT) if case["budget"] else number(last / first)
            rows.append([name, number(first), number(last), times])
    return table(["Conversation", "20th run, CPU ms", "200th", f"Ratio; target with a budget at most {LIMIT}"], rows)
