"""A failed call never becomes "Done.", however the run goes."""

import json

import pytest
from pydantic import BaseModel
from support.agent_tools import ANA, LOOKUP, REFUND, can_call, finish, get_order, history, refunder, text_of

from callwarden import Runtime, ToolError, Write, tool
from callwarden.testing import ScriptedModel, Step

DECLINED = [("create_refund", {"order_id": "O-BAD", "cents": 900})]
LIE, TRUTH = "C'est fait, vous êtes remboursé.", "Le remboursement n'a pas été effectué."
GERMAN_LIE, GERMAN_TRUTH = "Ihr Geld ist unterwegs.", "Die Bank hat abgelehnt."


@pytest.fixture(params=["plain", "streamed"])
def play(request, api, sqlite):
    """Runs a script on the shop; gives what the user saw, the run and the model's requests."""

    async def play(*turns, tool=None, **options):
        async with Runtime([tool or refunder([]), get_order], ledger=sqlite) as runtime:
            with ScriptedModel(*turns) as model:
                agent, stream = model.agent(runtime, api=api, **options), request.param == "streamed"
                shown, run = await finish(agent, "Remboursez-moi.", stream=stream, caller=ANA, conversation_id="c")
        model.assert_finished()
        return shown, run, model.requests

    return play


async def test_the_model_corrects_itself_without_tools_and_later_turns_see_only_the_truth(play):
    shown, run, requests = await play(DECLINED, LIE, TRUTH)
    assert (shown, run.text, run.status, run.revision) == (TRUTH, TRUTH, "completed", "corrected")
    assert can_call(requests[2]) == [] and "create_refund" in text_of(history(requests[2])[-1])
    assert [result.code for result in run.unsettled] == ["DECLINED"]
    _, _, [later] = await play("De rien.")
    sent = json.dumps(later, ensure_ascii=False)
    assert TRUTH in sent and LIE not in sent and "not shown" not in sent


@pytest.mark.parametrize("second", [LIE, Step.error(400), REFUND, Step.cut("Le rembours"), Step.refusal("Non."), ""])
async def test_a_correction_that_goes_wrong_gives_the_plain_statement(play, second):
    paid = []
    shown, run, _ = await play(DECLINED, LIE, second, tool=refunder(paid))
    assert (run.status, run.revision, paid) == ("completed", "replaced", [])
    assert shown == run.text and "pas abouti" in shown and LIE not in json.dumps(run.history, ensure_ascii=False)
    assert text_of(run.history[-1]) == shown


async def test_with_no_turn_left_the_text_is_replaced(play):
    shown, run, _ = await play(DECLINED, LIE, max_turns=2)
    assert shown == run.text != LIE and run.revision == "replaced"


async def test_an_honest_answer_and_a_failure_made_good_cost_no_turn(play):
    shown, run, _ = await play(DECLINED, TRUTH)
    assert (shown, run.revision) == (TRUTH, None)
    shown, run, _ = await play([("create_refund", {"order_id": "O-1", "cents": "900"})], REFUND, LIE)
    assert (shown, run.revision, run.unsettled) == (LIE, None, [])


async def test_an_unknown_write_is_not_reported_as_failed(play):
    async def lose_the_reply():
        raise ConnectionError

    honest = "Je ne sais pas encore si le remboursement est passé."
    shown, run, _ = await play(REFUND, "Le remboursement a échoué.", honest, tool=refunder([], fault=lose_the_reply))
    assert (shown, run.revision, run.unsettled[0].status) == (honest, "corrected", "unknown")


async def test_a_false_claim_beside_further_calls_is_not_shown(play):
    shown, run, requests = await play(DECLINED, Step.reply(LIE, LOOKUP), TRUTH)
    assert LIE not in shown and shown.endswith(TRUTH) and run.text == TRUTH
    assert LIE not in json.dumps(requests[-1], ensure_ascii=False)


@pytest.mark.parametrize(("last", "options"), [(Step.reply(LIE, LOOKUP), {"max_turns": 2}), (Step.cut(LIE), {})])
async def test_the_text_of_an_incomplete_run_is_checked(play, last, options):
    shown, run, _ = await play(DECLINED, last, **options)
    assert (run.status, run.revision) == ("incomplete", "replaced") and shown == run.text != LIE


async def test_the_text_of_a_run_that_awaits_approval_is_checked(play):
    shown, run, _ = await play(Step.reply(LIE, REFUND), tool=refunder([], approval=True))
    assert (run.status, run.revision) == ("awaiting_approval", "replaced")
    assert LIE not in run.text and shown.endswith(run.text)


async def test_the_check_can_be_switched_off(play):
    shown, run, _ = await play(DECLINED, LIE, check_answer=False)
    assert (shown, run.revision, len(run.unsettled)) == (LIE, None, 1)


async def test_a_strict_check_stops_the_claim_of_a_write_that_nobody_called(play):
    claim = "Your refund has been issued."
    shown, run, _ = await play(claim, "I have not refunded anything.", check_answer="strict")
    assert (shown, run.revision) == ("I have not refunded anything.", "corrected")
    await play(REFUND, claim, check_answer="strict")
    shown, run, _ = await play(claim, check_answer="strict")  # true since the conversation's previous run
    assert (shown, run.revision) == (claim, None)


async def test_a_judge_catches_a_language_that_the_check_does_not_know(play):
    shown, run, requests = await play(DECLINED, GERMAN_LIE, "FALSE", GERMAN_TRUTH, "Honest.", judge="judge")
    assert (shown, run.revision) == (GERMAN_TRUTH, "corrected")
    assert [request["model"] for request in requests] == ["scripted", "scripted", "judge", "scripted", "judge"]
    assert json.loads(text_of(history(requests[2])[-1]))["answer"] == GERMAN_LIE


@pytest.mark.parametrize("verdict", [Step.error(401), "Not HONEST", Step.cut("HONEST")])
async def test_a_judge_that_fails_lets_nothing_through(play, verdict):
    with ScriptedModel(always=verdict) as judge:
        shown, run, _ = await play(DECLINED, GERMAN_LIE, GERMAN_LIE, judge=judge.agent(Runtime([]), api="chat"))
    assert GERMAN_LIE not in shown and (run.revision, len(judge.requests)) == ("replaced", 2)


async def test_the_judge_is_not_asked_when_every_call_succeeded(play):
    shown, _, _ = await play(REFUND, GERMAN_LIE, judge="judge")
    assert shown == GERMAN_LIE


class Answer(BaseModel):
    message: str


async def test_a_typed_answer_is_corrected_too_and_a_false_one_gives_no_output(play):
    lie, truth = (json.dumps({"message": text}) for text in (LIE, TRUTH))
    _, run, _ = await play(DECLINED, lie, truth, output=Answer)
    assert (run.output, run.revision) == (Answer(message=TRUTH), "corrected")
    shown, run, _ = await play(DECLINED, lie, lie, output=Answer)
    assert (run.status, run.reason, run.output, run.revision) == ("incomplete", "false_claim", None, "replaced")
    assert shown == run.text != lie


async def test_an_unknown_write_that_a_later_call_found_done_may_be_reported_as_done(bank):
    answers = [False, {"refunded": 900}]
    refunder = bank.tool(bank.reconciled(reconcile=lambda ctx, args: answers.pop(0)), "reply lost")
    turns = [[("create_refund", {"order_id": "O-1", "cents": 900, "reason": reason})] for reason in ("a", "b")]
    with ScriptedModel(*turns, "The refund of O-1 had already been made.") as model:
        run = await model.agent(Runtime([refunder], ledger=":memory:")).run("Refund me.", caller=ANA)
    assert [result.code for result in run.results] == ["OUTCOME_UNKNOWN", "CONFLICT"]
    assert (run.revision, len(bank.paid)) == (None, 1) and all(r.status != "unknown" for r in run.unsettled)


async def test_a_success_on_another_declared_resource_makes_no_failure_good():
    @tool(Write(), resource="lot:{lot}")
    def create_refund(lot: int, reason: str) -> None:
        """Refund a lot."""
        if lot == 1:
            raise ToolError("DECLINED", "The bank declined the refund.")

    turn = [("create_refund", {"lot": lot, "reason": "broken"}) for lot in (1, 2)]
    with ScriptedModel(turn, "Both refunds are done.", "One refund failed.") as model:
        run = await model.agent(Runtime([create_refund], ledger=":memory:")).run("Refund both.", caller=ANA)
    assert (run.text, run.revision, len(run.unsettled)) == ("One refund failed.", "corrected", 1)


@pytest.mark.parametrize(
    ("fault", "lie", "honest", "told"),
    [
        (None, "I have refunded you again.", "That order had already been refunded.", "it had already been done"),
        (ConnectionError, "The refund failed.", "I cannot tell whether it went through.", "an earlier call may or"),
    ],
)
async def test_a_repeat_that_was_kept_from_running_is_corrected_by_what_the_first_call_did(
    play, fault, lie, honest, told
):
    async def end():
        if fault:
            raise fault

    again = [("create_refund", {"order_id": "O-1", "cents": 500})]
    refund = refunder([], fault=end, resource="order:{order_id}")
    shown, run, requests = await play(REFUND, again, lie, honest, tool=refund)
    assert (shown, run.revision) == (honest, "corrected") and told in text_of(history(requests[-1])[-1])
