"""Workers are killed, frozen or slow in processes of their own. The bank, in yet another, counts the payments.

A test takes all its cases at once, each on its own order, so that it waits for the workers' leases only once.
"""

import asyncio
import json
import os
import signal

import pytest
from support.crashes import ANA, LEASE, SETTLE, Bank, Case, Child, refund_tools, serve_bank, work

from callwarden import Runtime
from callwarden.testing import ScriptedModel

pytestmark = pytest.mark.slow

RECOVERIES = ("reconcile", "idempotent", "neither")
UNSENT = ("after the intent", "before the effect")
UNRECORDED = ("during the effect", "after the effect", "before the outcome")
WRITE_STEPS = ("before the intent", *UNSENT, *UNRECORDED, "after the outcome")
RUN_STEPS = ("before the reply", "after the reply", *WRITE_STEPS, "before the results", "after the results")


@pytest.fixture
def spawn():
    children = []
    yield lambda *args: children.append(Child(*args)) or children[-1]
    for child in children:
        child.kill()


@pytest.fixture
def bank(spawn):
    return Bank(spawn(serve_bank).hear())


@pytest.fixture
def halt(spawn, ledger, bank):
    """Start a worker, and give it once it stands at its case's step."""

    def start(case, model=None, *, renewing=False):
        worker = spawn(work, ledger, bank, case, model and model.base_url, renewing)
        assert worker.hear() == case.step
        return worker

    return start


@pytest.fixture
async def survivors(ledger, bank):
    async with Runtime(refund_tools(bank), ledger=ledger) as one, Runtime(one.tools, ledger=ledger) as other:
        yield one, other


@pytest.fixture
def model():
    """A scripted model that refunds the order named by the prompt, and then says nothing about it."""

    def reply(request):
        if len(request["input"]) > 1:
            return "Anything else?"
        order = request["input"][0]["content"]
        return [(order.partition(".")[0], {"order_id": order, "cents": 900})]

    with ScriptedModel(always=reply) as scripted:
        yield scripted
    scripted.assert_finished()


async def execute(runtime, case):
    return (await runtime.execute(case.calls(), caller=ANA, run_id=case.order))[0]


async def reword(runtime, case):
    return (await runtime.execute(case.calls(cents=901), caller=ANA, run_id=f"{case.order}.again"))[0]


async def resume(agent, case):
    run = await agent.resume(case.order, caller=ANA)
    assert run.status == "completed"
    (result,) = run.results
    return result


async def for_each(cases, action):
    return dict(zip(cases, await asyncio.gather(*map(action, cases)), strict=True))


def promised(case):
    """The status and the payments. Only a tool that cannot recover may be left unknown."""
    in_doubt = case.recovery == "neither" and case.step in UNSENT + UNRECORDED
    return ("unknown" if in_doubt else "succeeded"), ([] if in_doubt and case.step in UNSENT else [900])


async def check_recovery(cases, results, runtime, bank):
    for case in cases:
        assert (case, *{result.status for result in results[case]}, bank.paid(case)) == (case, *promised(case))
        (id,) = {result.operation_id for result in results[case]}
        assert [payment["reference"] for payment in bank.ask(case.order)] in ([], [id])
        assert (await runtime.operation(id, tenant="acme")).state == promised(case)[0]
        if promised(case)[0] == "unknown":
            assert ((await reword(runtime, case)).code, bank.paid(case)) == ("HELD", promised(case)[1])
    assert len(await runtime.operations(tenant="acme")) == len(cases)


async def test_a_worker_killed_at_any_step_of_a_write_never_makes_the_bank_pay_twice(halt, survivors, bank):
    cases = [Case(recovery, step) for step in WRITE_STEPS for recovery in RECOVERIES]
    for case in cases:
        halt(case).kill()

    results = await for_each(cases, lambda case: asyncio.gather(*(execute(each, case) for each in survivors)))

    await check_recovery(cases, results, survivors[0], bank)


async def test_a_run_killed_at_any_step_is_resumed_without_paying_twice(halt, survivors, bank, model):
    cases = [Case(recovery, step) for step in RUN_STEPS for recovery in RECOVERIES]
    for case in cases:
        halt(case, model).kill()

    agents = [model.agent(runtime) for runtime in survivors]
    results = await for_each(cases, lambda case: asyncio.gather(*(resume(agent, case) for agent in agents)))

    await check_recovery(cases, results, survivors[0], bank)


async def test_a_worker_frozen_past_its_lease_does_no_harm_when_it_wakes(halt, survivors, bank, model):
    runtime = survivors[0]
    cases = [Case(recovery, step) for step in ("after the intent", "after the effect") for recovery in RECOVERIES]
    workers = {}
    for case in cases:
        workers[case] = halt(case, model)
        os.kill(workers[case].process.pid, signal.SIGSTOP)

    agent = model.agent(runtime)
    results = await for_each(cases, lambda case: asyncio.gather(resume(agent, case)))
    await check_recovery(cases, results, runtime, bank)

    for case, worker in workers.items():
        os.kill(worker.process.pid, signal.SIGCONT)
        worker.go_on()
        assert (worker.hear(), bank.paid(case)) == ("taken over", promised(case)[1])
        # What the woken worker knows settles its operation: it has paid, or it had not sent anything.
        operation = await runtime.operation(results[case][0].operation_id, tenant="acme")
        assert operation.state == ("succeeded" if bank.paid(case) else "failed")

    # The user has only heard "unknown": what the woken worker learnt was not said in any run.
    untold = Case("neither", "after the effect")
    assert ((await reword(runtime, untold)).code, bank.paid(untold)) == ("CONFLICT", [900])


async def test_a_worker_that_is_only_slow_keeps_its_write(halt, survivors, bank):
    cases = [Case(recovery, "before the effect") for recovery in RECOVERIES]
    workers = [halt(case, renewing=True) for case in cases]

    rivals = asyncio.create_task(for_each(cases, lambda case: execute(survivors[0], case)))
    await asyncio.sleep(LEASE + 2 * SETTLE)
    assert [operation.state for operation in await survivors[1].operations(tenant="acme")] == ["running"] * 3
    for worker in workers:
        worker.go_on()

    for case, result in (await rivals).items():
        assert (result.status, json.loads(result.output)["replayed"], bank.paid(case)) == ("succeeded", True, [900])
    assert [worker.hear() for worker in workers] == ["succeeded"] * 3
