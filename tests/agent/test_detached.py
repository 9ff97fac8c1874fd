"""A detached stream's run outlives its reader, and a worker takes it over when its event loop ends."""

import asyncio
import threading

import pytest
from support.agent_tools import REFUND
from support.bank import ANA, eventually

from callwarden import Runtime, Worker
from callwarden.testing import ScriptedModel, Step


def held_back(release, turn):
    return lambda request: release.wait(60) and turn


async def leave_at_the_result(agent):
    events = agent.stream("Refund it.", caller=ANA, run_id="r", detach=True)
    async for event in events:
        if event.type == "result":
            await events.aclose()


@pytest.mark.parametrize(("last_turn", "status"), [("Refunded.", "completed"), (Step.error(400), "interrupted")])
async def test_a_detached_run_goes_on_when_its_stream_is_closed(bank, sqlite, caplog, last_turn, status):
    release = threading.Event()
    with ScriptedModel(REFUND, held_back(release, last_turn)) as model:
        async with Runtime([bank.tool()], ledger=sqlite) as runtime:
            agent = model.agent(runtime)
            await leave_at_the_result(agent)
            assert [run.status for run in await agent.runs(tenant=ANA.tenant)] == ["running"]
            release.set()
            while not await agent.runs(tenant=ANA.tenant, status=status):
                await asyncio.sleep(0.01)
    if status == "interrupted":
        await eventually(lambda: "A detached run ended in ModelError" in caplog.text)
    assert len(bank.paid) == 1


def test_a_worker_resumes_a_detached_run_whose_event_loop_has_ended(bank, ledger):
    async def serve_and_shut_down():
        await leave_at_the_result(model.agent(runtime))
        await eventually(lambda: len(model.requests) == 2)

    release = threading.Event()
    model = ScriptedModel(REFUND, held_back(release, "Too late."), "Refunded.")
    with model, Runtime([bank.tool()], ledger=ledger) as runtime:
        asyncio.run(serve_and_shut_down())
        release.set()
        agent = model.agent(runtime)
        Worker(agent).run_once_sync()
        assert [(run.status, run.text) for run in agent.runs_sync(tenant=ANA.tenant)] == [("completed", "Refunded.")]
    assert len(bank.paid) == 1
