"""A worker settles what the declarations allow, and sends nothing again that is no longer wanted."""

import pytest
from support.agent_tools import REFUND
from support.bank import ANA, QUICK, execute, refund, state_of
from support.workers import accepting_refunder, pass_time, undelivered

from callwarden import Caller, ModelError, Rejected, Retry, Worker, Write
from callwarden.testing import ScriptedModel, Step

ONCE = Retry(attempts=1)


async def test_an_accepted_write_is_asked_about_until_the_service_has_finished(open_runtime):
    answers = [None, ConnectionError(), Rejected("EXPIRED_CARD", "The card has expired.")]
    runtime = open_runtime(accepting_refunder(reconcile=lambda ctx, args: answers.pop(0)))
    sent = await execute(runtime, refund())
    for expected in ("accepted", "accepted", "failed"):
        await Worker(runtime).run_once()
        assert await state_of(runtime, sent) == expected
        await pass_time(runtime, 900)
    assert await undelivered(runtime) == ["operation.failed"]


async def test_an_unknown_write_is_sent_again_under_its_id_with_new_attempts_in_each_pass(bank, open_runtime):
    runtime = open_runtime(bank.tool(Write(idempotent_for=3600, retry=ONCE), "request lost", "request lost"))
    lost = await execute(runtime, refund())
    for expected in ("unknown", "succeeded"):
        await Worker(runtime).run_once()
        assert await state_of(runtime, lost) == expected
        await pass_time(runtime, 900)
    assert bank.payments == [(lost.operation_id, "O-1", 900)]
    assert await undelivered(runtime) == ["operation.unknown", "operation.succeeded"]


@pytest.mark.parametrize(
    "options",
    [{"refresh": lambda caller: None}, {"refresh": lambda _: Caller(tenant="acme", user="ana")}, {"max_age": 1e-6}],
)
async def test_nothing_is_sent_again_for_a_revoked_user_or_long_after(bank, open_runtime, options):
    runtime = open_runtime(bank.tool(Write(idempotent_for=3600, retry=ONCE), "request lost", scopes=["refunds"]))
    lost = await execute(runtime, refund(), caller=Caller(tenant="acme", user="ana", scopes=["refunds"]))
    await Worker(runtime, **options).run_once()
    assert (await state_of(runtime, lost), bank.paid) == ("unknown", [])


async def test_nothing_is_sent_again_for_a_cancelled_run(bank, open_runtime):
    runtime = open_runtime(bank.tool(Write(idempotent_for=3600, retry=ONCE), "request lost"))
    with ScriptedModel(REFUND, Step.error(400)) as model:
        agent = model.agent(runtime)
        with pytest.raises(ModelError):
            await agent.run("Refund me.", caller=ANA, run_id="r")
        await agent.cancel("r", caller=ANA)
        await Worker(agent).run_once()
    assert bank.paid == []


async def test_a_doubt_that_only_a_person_can_settle_stays_and_so_does_another_application_s(bank, open_runtime):
    runtime = open_runtime(bank.tool(Write(retry=QUICK), "request lost"))
    lost = await execute(runtime, refund())
    await Worker(open_runtime(bank.tool(bank.reconciled(settle=0), name="send_voucher"))).run_once()
    await Worker(runtime).run_once()
    assert (await state_of(runtime, lost), bank.paid, await undelivered(runtime)) == (
        "unknown",
        [],
        ["operation.unknown"],
    )
