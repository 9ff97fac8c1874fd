"""What every adapter promises of a pause and its resumes, with the scripted model."""

import asyncio
import pickle
import sys
from dataclasses import replace

import pytest
from support import frameworks
from support.command import execute
from support.frameworks import (
    GRAPHS,
    LARGE,
    NO,
    OTHER,
    YES,
    Bank,
    CreateAgent,
    Decision,
    OpenAIAgents,
    PydanticAI,
    codes,
    decisions,
    heard,
    refund,
    scripted,
)

from callwarden import Call, Limit, Runtime, Write
from callwarden.testing import Fault, inject


async def test_an_approval_pauses_is_recorded_and_pays_once_when_sent_twice(driver, runtime, asked, bank):
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        [made] = await runtime.operations(tenant="acme", state="awaiting_approval")
        assert [(each["operation_id"], each["preview"]) for each in stop.pending] == [(made.id, "Refund 5000 on A")]
        assert bank.paid == []
        for _ in range(2):
            assert (await agent.resume(stop, asked, YES)).text == "End."
    assert bank.paid == [["A", 5000]] and heard(model)[0]["replayed"]
    assert await decisions(runtime) == [[("approved", "lead")]]


async def test_a_limit_that_asks_for_approval_pauses_a_tool_that_has_no_approval(driver, sqlite, asked, bank):
    limit = Limit("refunds", at_most=1000, of="cents", per="user", then="approval")
    async with Runtime([refund._replace(approval=False, limits=[limit])], ledger=sqlite) as runtime:
        with scripted([LARGE]) as model:
            agent = driver(runtime, model.base_url)
            stop = await agent.run(asked)
            assert (len(stop.pending), bank.paid) == (1, [])
            await agent.resume(stop, asked, YES)
    assert bank.paid == [["A", 5000]]


async def test_a_rejection_is_recorded_and_outlasts_a_later_approval(driver, runtime, asked, bank):
    with scripted([LARGE], [LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        assert (await agent.resume(stop, asked, NO)).text == "End."
        assert "Too much." in str(heard(model)[0]) and heard(model)[1]["error"]["code"] == "APPROVAL_DENIED"
        await agent.resume(stop, asked, YES)
    assert codes(model) == ["APPROVAL_DENIED"] and bank.paid == []
    assert await decisions(runtime) == [[("denied", "auditor")]]


@pytest.mark.parametrize(("decide", "code", "payments"), [("approve", None, 1), ("deny", "APPROVAL_DENIED", 0)])
async def test_a_decision_made_in_the_ledger_counts(driver, runtime, asked, bank, decide, code, payments):
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        await getattr(runtime, decide)(stop.pending[0]["operation_id"], tenant="acme", by="console")
        assert (await agent.resume(stop, asked)).text == "End."
    assert (codes(model), len(bank.paid)) == ([code], payments)


async def test_a_rejection_withdraws_an_approval_made_in_the_ledger(driver, runtime, asked, bank):
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        await runtime.approve(stop.pending[0]["operation_id"], tenant="acme", by="console")
        await agent.resume(stop, asked, NO)
    assert bank.paid == [] and await decisions(runtime) == [[("approved", "console"), ("denied", "auditor")]]


@pytest.mark.parametrize("approved", [False, True], ids=["pending", "approved"])
async def test_a_rejection_reaches_a_keyed_operation_that_an_earlier_message_proposed(
    driver, sqlite, asked, bank, approved
):
    later = replace(asked, run_id="message-2")
    async with Runtime([refund._replace(effect=Write(key=["order_id"]))], ledger=sqlite) as runtime:
        with scripted([LARGE], [LARGE]) as model:
            agent = driver(runtime, model.base_url)
            first, second = await agent.run(asked), await agent.run(later)
            if approved:
                await runtime.approve(first.pending[0]["operation_id"], tenant="acme", by="console")
            await agent.resume(second, later, NO)
            await agent.resume(first, asked, YES)
        assert bank.paid == [] and (await decisions(runtime))[0][-1] == ("denied", "auditor")


async def test_a_rejection_after_the_payment_never_tells_the_model_that_nothing_was_paid(driver, runtime, asked):
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        await agent.resume(stop, asked, YES)
        if driver in GRAPHS:
            await agent.resume(stop, asked, NO)
        else:
            with pytest.raises(ValueError, match="succeeded"):
                await agent.resume(stop, asked, NO)
    assert heard(model)[0]["ok"]


async def test_an_approval_without_a_name_runs_nothing(driver, runtime, asked, bank):
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        if driver in GRAPHS:
            stop = await agent.resume(stop, asked, Decision(True, None))
            assert '"by"' in stop.pending[0]["error"]
        else:
            with pytest.raises(Exception, match="Say who decided"):
                await agent.resume(stop, asked, Decision(True, None))
        assert bank.paid == []
        await agent.resume(stop, asked, YES)
    assert len(bank.paid) == 1


async def test_an_approval_resumed_under_another_run_id_pays_nothing_more(driver, runtime, asked, bank):
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        await agent.resume(stop, asked, YES)
        again = agent.resume(stop, replace(asked, run_id="mistake"), YES)
        if driver is OpenAIAgents:
            with pytest.raises(Exception, match="never shown for approval"):
                await again
        else:
            # These two name the conversation, whose turn had not seen the payment, so it is shown that.
            assert (await again).text == "End." and heard(model)[0]["replayed"]
    assert len(bank.paid) == 1 and len(await runtime.operations(tenant="acme", state="succeeded")) == 1


@pytest.mark.parametrize("approved", [False, True], ids=["pending", "approved"])
async def test_a_rejection_under_another_run_id_of_the_conversation_stands(driver, runtime, asked, bank, approved):
    asked = replace(asked, conversation_id="c")
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        if approved:
            await runtime.approve(stop.pending[0]["operation_id"], tenant="acme", by="console")
        assert (await agent.resume(stop, replace(asked, run_id="message-2"), NO)).text == "End."
        await agent.resume(stop, asked, YES)
    assert bank.paid == [] and [each[-1] for each in await decisions(runtime)] == [("denied", "auditor")]


async def test_a_rejection_spares_the_request_of_an_earlier_message_with_the_same_call_id(driver, runtime, asked):
    large, other = (Call(id="call_0", name=name, arguments=arguments) for name, arguments in (LARGE, OTHER))
    first, later = (replace(asked, run_id=run_id, conversation_id="c") for run_id in ("m1", "m2"))
    with scripted([large], [other]) as model:
        agent = driver(runtime, model.base_url)
        await agent.run(first)
        await agent.resume(await agent.run(later), later, NO)
    assert await decisions(runtime) == [[], [("denied", "auditor")]]


@pytest.fixture(params=["a hold", "authorize raises"])
async def obstacle(request, sqlite, asked, bank):
    """A runtime, and a way to put something in the way of an approved refund on order A and to take it away."""

    class Obstacle:
        is_down = False
        checks = 0

        def authorize(self, ctx, args):
            self.checks += 1
            if self.is_down:
                raise ConnectionError
            return True

        async def arise(self):
            self.is_down = request.param == "authorize raises"
            self.code = "FORBIDDEN" if self.is_down else "HELD"
            if not self.is_down:
                call = Call(id="lost", name="refund", arguments={"order_id": "A", "cents": 1})
                faulty = inject(self.runtime, {refund: Fault.lose_reply()})
                await faulty.execute(
                    [call], caller=asked.caller, run_id="other", deps=Bank(bank.path.with_name("lost"))
                )
            self.checks = 0

        async def lift(self):
            self.is_down = False
            for unknown in await self.runtime.operations(tenant="acme", state="unknown"):
                await self.runtime.resolve(unknown.id, tenant="acme", by="lead", happened=False)

    made = Obstacle()
    async with Runtime([refund], ledger=sqlite, authorize=made.authorize) as made.runtime:
        yield made


@pytest.mark.parametrize("driver", [PydanticAI, *GRAPHS])
@pytest.mark.parametrize("again", [(), (YES,)], ids=["plain resume", "approved again"])
async def test_an_approved_write_stays_paused_while_an_obstacle_lasts_and_then_runs_once(
    driver, obstacle, asked, bank, again
):
    with scripted([LARGE]) as model:
        agent = driver(obstacle.runtime, model.base_url)
        stop = await agent.run(asked)
        [request] = stop.pending
        await obstacle.arise()
        for decision in [(YES,), again, again]:
            obstacle.checks = 0
            stop = await agent.resume(stop, asked, *decision)
            assert [(each["operation_id"], each["state"]) for each in stop.pending] == [
                (request["operation_id"], "approved")
            ]
            assert obstacle.checks <= 10  # A resume looks a few times, and does not spin.
        assert (bank.paid, len(model.requests)) == ([], 1)
        await obstacle.lift()
        for _ in range(2):
            assert (await agent.resume(stop, asked, *again)).text == "End."
    assert bank.paid == [["A", 5000]] and codes(model) == [None]


async def test_the_agents_sdk_cannot_pause_again_so_an_approved_write_that_meets_an_obstacle_is_withdrawn(
    obstacle, asked, bank
):
    with scripted([LARGE]) as model:
        agent = OpenAIAgents(obstacle.runtime, model.base_url)
        stop = await agent.run(asked)
        await obstacle.arise()
        assert (await agent.resume(stop, asked, YES)).text == "End."
        assert codes(model) == [obstacle.code]
        assert (await obstacle.runtime.operation(stop.pending[0]["operation_id"], tenant="acme")).state == "expired"
        await obstacle.lift()
        await agent.resume(stop, asked, YES)
    assert bank.paid == []


@pytest.mark.parametrize("driver", [PydanticAI])
async def test_a_handler_that_approves_inline_does_not_spin_on_an_obstacle(driver, obstacle, asked, bank):
    from pydantic_ai.capabilities import HandleDeferredToolCalls

    asked_for = []

    async def approve(ctx, requests):
        asked_for.append(requests)
        await obstacle.arise()
        ids = list(requests.metadata)
        return requests.build_results(approvals=dict.fromkeys(ids, True), answered_by=dict.fromkeys(ids, "lead"))

    with scripted([LARGE]) as model:
        agent = driver(obstacle.runtime, model.base_url, capabilities=[HandleDeferredToolCalls(approve)])
        stop = await agent.run(asked)
        assert (len(asked_for), stop.pending[0]["state"]) == (1, "approved")
        await obstacle.lift()
        await agent.resume(stop, asked)
    assert bank.paid == [["A", 5000]]


async def test_each_decision_of_a_turn_reaches_its_own_operation(driver, runtime, asked, bank):
    verdicts = {"Refund 5000 on A": NO, "Refund 7000 on B": YES}
    with scripted([LARGE, ("refund", {"order_id": "C", "cents": 1}), OTHER]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        while stop.pending:
            stop = await agent.resume(stop, asked, *(verdicts.pop(each["preview"]) for each in stop.pending))
    assert not verdicts and sorted(bank.paid) == [["B", 7000], ["C", 1]]
    assert sorted(each.state for each in await runtime.operations(tenant="acme")) == ["denied", *["succeeded"] * 2]


@pytest.mark.parametrize("second", [YES, NO], ids=["both approved", "twin rejected"])
async def test_the_same_write_twice_in_a_turn_is_one_operation(driver, runtime, asked, bank, second):
    with scripted([LARGE, LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        assert (await agent.resume(stop, asked, YES, second)).text == "End."
    [made] = await runtime.operations(tenant="acme")
    # A graph's two answers race, and a rejection that comes first stands.
    raced = driver is CreateAgent and second is NO
    assert (made.state, len(bank.paid)) in [("succeeded", 1), *[("denied", 0)] * raced]


async def test_a_state_resumed_in_another_process_and_then_here_pays_once(
    driver, runtime, sqlite, asked, bank, tmp_path
):
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        (tmp_path / "stop").write_bytes(pickle.dumps(vars(stop)))
        command = [sys.executable, frameworks.__file__, driver.__name__, model.base_url, sqlite, tmp_path]
        done = await asyncio.to_thread(execute, command)
        assert (done.stdout, len(bank.paid)) == ("End.\n", 1), done.stderr
        await agent.resume(stop, asked, YES)
    assert len(bank.paid) == 1


@pytest.mark.parametrize("driver", [PydanticAI, *GRAPHS])
async def test_an_approval_does_not_pass_to_a_later_call_with_the_same_id(driver, runtime, asked, bank):
    with scripted(*([Call(id="call_0", name=name, arguments=sent)] for name, sent in (LARGE, OTHER))) as model:
        agent = driver(runtime, model.base_url)
        second = await agent.resume(await agent.run(asked), asked, YES)
        assert [each["preview"] for each in second.pending] == ["Refund 7000 on B"]
        await agent.resume(second, asked, NO)
    assert bank.paid == [["A", 5000]]
    assert await decisions(runtime) == [[("approved", "lead")], [("denied", "auditor")]]


async def test_a_rejection_spares_another_messages_operation_that_had_the_same_call_id(sqlite, asked):
    from agents import RunState

    large, other = (Call(id="call_0", name=name, arguments=arguments) for name, arguments in (LARGE, OTHER))
    later = replace(asked, run_id="message-2")
    async with Runtime([refund._replace(effect=Write(key=["order_id"]))], ledger=sqlite) as runtime:
        with scripted([large], [other, replace(large, id="call_1")]) as model:
            agent = OpenAIAgents(runtime, model.base_url)
            await agent.run(asked)
            state = await RunState.from_string(agent.agent, (await agent.run(later)).saved, context_override=later)
            state.reject(next(item for item in state.get_interruptions() if item.call_id == "call_0"))
            await agent._stop(state, replace(later, approver="lead"))
        assert (await runtime.operations(tenant="acme"))[0].state == "awaiting_approval"
