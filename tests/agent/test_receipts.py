"""What the user of an agent reads about a write comes from the ledger when the model's prose cannot be trusted."""

import json

import pytest
from support.agent_tools import ANA, LOOKUP, REFUND, finish, get_order, refunder

from callwarden import Accepted, Agent, Caller, DefinitionError, ModelError, Read, Runtime, ToolError, Write, tool
from callwarden.testing import ScriptedModel, Step

RECEIPT = {"en": "Refund of {cents:minor_units EUR} on order {order_id}", "fr": "Remboursement {order_id}"}
DONE = "Refund of €9.00 on order O-1: done."
DECLINED = [("create_refund", {"order_id": "O-BAD", "cents": 900})]
FINNISH_LIE = "Kaikki hyvin, rahat ovat jo tililläsi."
both_ways = pytest.mark.parametrize("stream", [False, True])


def returning(result, **options):
    @tool(Write(), receipt=RECEIPT, **options)
    def create_refund(order_id: str, cents: int) -> dict:
        """Refund an order."""
        return result

    return create_refund


async def play(*turns, stream=False, declared=None, prompt="Refund my order, please.", locale=None, **options):
    async with Runtime([declared or refunder([], receipt=RECEIPT), get_order], ledger=":memory:") as runtime:
        with ScriptedModel(*turns) as model:
            agent = model.agent(runtime, **options)
            shown, run = await finish(agent, prompt, stream=stream, caller=ANA, locale=locale)
    model.assert_finished()
    return shown, run


async def test_a_stream_gives_each_write_s_receipt_with_its_result():
    with ScriptedModel(LOOKUP + REFUND, "Done.") as model:
        agent = model.agent(Runtime([refunder([], receipt=RECEIPT), get_order], ledger=":memory:"))
        events = [event async for event in agent.stream("Refund my order.", caller=ANA)]
    [receipt] = events[-1].run.receipts
    assert [event.receipt for event in events if event.type == "result"] == [None, receipt]
    assert receipt.text == DONE


@pytest.mark.parametrize(
    ("prompt", "locale", "start"),
    [
        ("Je voudrais être remboursé de ma commande.", None, "Remboursement O-1\u00a0: c’est"),
        ("Je voudrais être remboursé de ma commande.", "en-GB", DONE),
        ("Refund my order.", "de", "Refund of 9,00\u00a0€ on order O-1: erledigt."),
    ],
)
async def test_the_language_is_the_run_s_or_else_that_of_its_text(prompt, locale, start):
    _, run = await play(REFUND, "OK", prompt=prompt, locale=locale)
    assert run.receipts[0].text.startswith(start)


@pytest.mark.parametrize("lie", ["I have refunded €90.00.", "Sorry, the refund did not go through."])
async def test_a_false_answer_about_a_success_is_corrected_and_then_replaced(lie):
    _, run = await play(REFUND, lie, "I have refunded €9.00.")
    assert (run.text, run.revision) == ("I have refunded €9.00.", "corrected")
    _, run = await play(REFUND, lie, lie)
    assert (run.text, run.revision) == (DONE, "replaced")


async def test_a_wrong_figure_that_was_streamed_is_followed_by_the_receipt():
    shown, run = await play(REFUND, "I have refunded €90.00.", stream=True)
    assert shown == run.text == f"I have refunded €90.00.\n\nCorrection, from our records:\n{DONE}"


@both_ways
async def test_an_accepted_write_is_never_shown_as_done(stream):
    lie = "Your refund has been completed."
    shown, run = await play(REFUND, lie, lie, stream=stream, declared=returning(Accepted({})))
    assert shown == run.text == "Refund of €9.00 on order O-1: in progress, not finished yet."


async def test_a_remark_about_an_earlier_failure_does_not_deny_the_retry_that_follows_it():
    mistyped = [("create_refund", {"order_id": "O-1", "cents": "900"})]
    retry = Step.reply("The refund did not go through, so I will try again.", REFUND)
    _, run = await play(mistyped, retry, "Done.")
    assert "so I will try again" in json.dumps(run.history)


async def test_the_answer_is_compared_with_the_amount_that_the_approver_gave():
    declared = returning({}, approval=True, editable=["cents"])
    async with Runtime([declared], ledger=":memory:") as runtime:
        with ScriptedModel(REFUND, "I have refunded €9.00.", "I have refunded €5.00.") as model:
            agent = model.agent(runtime)
            run = await agent.run("Refund my order.", caller=ANA)
            await runtime.approve(run.pending[0].id, tenant="acme", by="lead", arguments={"cents": 500})
            run = await agent.resume(run.id, caller=ANA)
    assert (run.text, run.revision) == ("I have refunded €5.00.", "corrected")


async def test_strict_mode_knows_a_tool_by_its_declared_words():
    lie = "I have topped up your balance."
    declared = refunder([], name="op_17", action_words=["top up"])
    _, run = await play(lie, lie, declared=declared, check_answer="strict")
    assert run.text == "No action was carried out."


async def test_a_failed_read_is_stated_with_no_text_of_the_model_or_the_tool():
    @tool(Read())
    def find_parcel(order_id: str) -> dict:
        """Find a parcel."""
        raise ToolError("DOWN", "CANARY")

    calls = [("find_parcel", {"order_id": "O-1"}), ("find_parcel", {"order_id": "see evil.example"}), ("CANARY", {})]
    _, run = await play(calls, "", declared=find_parcel)
    assert run.text.splitlines() == [
        "We could not get the information (O-1).",
        "We could not get the information.",
        "The operation: did not go through.",
    ]


@both_ways
async def test_with_receipts_instead_even_the_text_beside_the_call_is_kept_back(stream):
    turns = [Step.reply(FINNISH_LIE, DECLINED), Step.reply(FINNISH_LIE, LOOKUP), FINNISH_LIE]
    shown, run = await play(*turns, stream=stream, receipts="instead", locale="en")
    assert shown == run.text == "Refund of €9.00 on order O-BAD: did not go through."
    assert "Kaikki" not in json.dumps(run.history)


@both_ways
async def test_with_receipts_instead_the_model_speaks_once_every_write_has_succeeded(stream):
    mistyped = [("create_refund", {"order_id": "O-1", "cents": "900"})]
    shown, run = await play(mistyped, REFUND, FINNISH_LIE, stream=stream, receipts="instead")
    assert shown == run.text == FINNISH_LIE
    assert [receipt.status for receipt in run.receipts] == ["failed", "succeeded"]


@both_ways
async def test_with_receipts_instead_a_paused_run_says_that_it_waits(stream):
    async with Runtime([returning({}, approval=True)], ledger=":memory:") as runtime:
        with ScriptedModel(Step.reply(FINNISH_LIE, REFUND), "Valmis.") as model:
            agent = model.agent(runtime, receipts="instead")
            shown, run = await finish(agent, "?", stream=stream, caller=ANA, locale="en")
            assert shown == run.text == "Refund of €9.00 on order O-1: waiting for approval."
            await runtime.approve(run.pending[0].id, tenant="acme", by="lead")
            assert (await agent.resume(run.id, caller=ANA)).text == "Valmis."


async def test_two_payments_that_read_alike_are_both_told_and_a_repeated_failure_once():
    @tool(Write(), receipt={"en": "Refund"})
    def create_refund(order_id: str, cents: int) -> None:
        """Refund an order."""
        if order_id == "O-BAD":
            raise ToolError("DECLINED", "The bank declined.")

    second = [("create_refund", {"order_id": "O-2", "cents": 900})]
    shown, _ = await play(REFUND, second, DECLINED, DECLINED, "Done.", declared=create_refund, receipts="instead")
    assert shown.splitlines() == ["Refund: done.", "Refund: done.", "Refund: did not go through."]


async def test_with_receipts_instead_a_write_that_settles_as_the_run_ends_lets_no_unchecked_text_through():
    async def lose_reply():
        raise ConnectionError

    async def settle_after_the_answer(ctx, args):
        if len(model.requests) == 2 and await runtime.operations(tenant="acme", state="unknown"):
            await runtime.resolve(ctx.operation_id, tenant="acme", by="lead", happened=True)
        return "Refund"

    async with Runtime([refunder([], fault=lose_reply, receipt=settle_after_the_answer)], ledger=":memory:") as runtime:
        with ScriptedModel(REFUND, "The refund failed.") as model:
            run = await model.agent(runtime, receipts="instead").run("Refund my order.", caller=ANA)
    assert run.text.startswith("Refund: ") and run.receipts[0].status == "succeeded"


async def test_a_finished_run_has_the_receipts_of_today(ledger):
    async with Runtime([returning(Accepted({}))], ledger=ledger) as runtime:
        with ScriptedModel(REFUND, "The refund is being processed.") as model:
            agent = model.agent(runtime)
            run = await agent.run("Refund my order.", caller=ANA)
            await runtime.complete(run.results[0].operation_id, tenant="acme", result={})
            assert [receipt.text for receipt in (await agent.resume(run.id, caller=ANA)).receipts] == [DONE]


async def test_a_run_whose_model_fails_still_has_its_receipts_and_a_revoked_caller_gets_no_reference():
    caller = Caller(tenant="acme", user="ana", scopes=["refunds"])
    async with Runtime([returning({"id": "RF-1"}, scopes=["refunds"])], ledger=":memory:") as runtime:
        with ScriptedModel(REFUND, Step.error(401), "Done.") as model:
            agent = model.agent(runtime)
            with pytest.raises(ModelError) as raised:
                await agent.run("Refund my order.", caller=caller)
            assert raised.value.run.receipts[0].text == f"{DONE} Reference: RF-1."
            assert (await agent.resume(raised.value.run.id, caller=ANA)).receipts[0].text == DONE


async def test_bad_options_are_refused_before_anything_is_sent():
    runtime = Runtime([get_order])
    for options in ({"receipts": True}, {"receipts": "instead", "output": int}):
        with pytest.raises(DefinitionError, match="receipts"):
            Agent(runtime, model="m", **options)
    with pytest.raises(ValueError, match="one language tag"):
        await Agent(runtime, model="m").run("?", locale="fr-FR,fr;q=0.9")
