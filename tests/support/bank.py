"""What the tests of the runtime and the ledger share: callers, calls, and a bank that pays whatever it is asked."""

import asyncio
import itertools
import json

from callwarden import Call, Caller, Context, Retry, ToolError, Write, tool

ANA = Caller(tenant="acme", user="ana")
BEN = Caller(tenant="acme", user="ben")
EVE = Caller(tenant="globex", user="ana")
LEAD = {"tenant": "acme", "by": "lead"}
QUICK = Retry(wait=0.001)

_ids = itertools.count()


def call(name, /, **arguments):
    return Call(id=f"call_{next(_ids)}", name=name, arguments=json.dumps(arguments))


def refund(cents=900, order_id="O-1", **more):
    return call("create_refund", order_id=order_id, cents=cents, **more)


def reply(id, *calls, finish="tool_calls"):
    made = [{"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}} for c in calls]
    return {"id": id, "choices": [{"message": {"role": "assistant", "tool_calls": made}, "finish_reason": finish}]}


async def execute(runtime, *calls, caller=ANA, run_id="run-1", **options):
    """One turn. A single call gives a single result."""
    results = await runtime.execute(calls, caller=caller, run_id=run_id, **options)
    return results[0] if len(calls) == 1 else results


def envelope(result):
    return json.loads(result.output)


def message(result):
    return envelope(result)["error"]["message"]


async def state_of(runtime, result):
    return (await runtime.operation(result.operation_id, tenant="acme")).state


async def eventually(check):
    """Wait for a condition, however slow the machine."""
    async with asyncio.timeout(60):
        while not (await found if asyncio.iscoroutine(found := check()) else found):
            await asyncio.sleep(0.01)


async def becomes(runtime, result, state):
    async def reached():
        return await state_of(runtime, result) == state

    await eventually(reached)


class Bank:
    def __init__(self):
        self.payments = []

    @property
    def paid(self):
        return [(order_id, cents) for _, order_id, cents in self.payments]

    def find(self, ctx, args):
        return next(({"refunded": cents} for ref, _, cents in self.payments if ref == ctx.operation_id), None)

    def reconciled(self, **options):
        return Write(**{"reconcile": self.find, "retry": QUICK, **options})

    def tool(self, effect=None, *faults, name="create_refund", **options):
        """A sync refund tool that meets one fault at each attempt. A `threading.Event` holds it until it is set."""
        faults = list(faults)

        @tool(effect or Write(retry=QUICK), name=name, **options)
        def create_refund(ctx: Context, order_id: str, cents: int, reason: str = "") -> dict:
            """Refund an order."""
            fault = faults.pop(0) if faults else None
            if hasattr(fault, "wait"):
                fault.wait(60)
            if fault in ("declined", "try later"):
                raise ToolError("DECLINED", "The bank declined.", retryable=fault == "try later")
            if fault != "request lost":
                self.payments.append((ctx.operation_id, order_id, cents))
            if fault in ("request lost", "reply lost"):
                raise ConnectionError("CANARY")
            return {"refunded": cents}

        return create_refund
