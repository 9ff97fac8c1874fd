"""Writes that a service only accepted, and the service's last word on them."""

import contextlib
import itertools

import pytest
from support.bank import ANA, LEAD, QUICK, call, envelope, execute, refund, state_of

from callwarden import Accepted, Context, Rejected, Runtime, Write, tool

EXPIRED = Rejected("EXPIRED_CARD", "The card has expired.")
PAID = {"refunded": 900}


def refunder(*answers, during=None, resource="order:{order_id}", **declared):
    """A refund that gives or raises these answers, one at each attempt, and is then only accepted."""
    answers = list(answers)

    @tool(Write(retry=QUICK, **declared), resource=resource)
    async def create_refund(ctx: Context, order_id: str, cents: int) -> object:
        """Refund an order."""
        if during:
            await during(ctx)
        answer = answers.pop(0) if answers else Accepted({"id": "re_1"})
        if isinstance(answer, Exception):
            raise answer
        return answer

    return create_refund


async def test_an_accepted_write_says_that_it_is_not_final_and_counts_as_done_for_retries(ledger):
    runtime = Runtime([refunder()], ledger=ledger)
    sent = await execute(runtime, refund(), history=[])
    assert (sent.status, sent.code, envelope(sent)["ok"]) == ("accepted", None, True)
    assert envelope(sent)["data"] == {"id": "re_1"} and "not final" in sent.output
    replay, reworded = [await execute(runtime, refund(cents), history=[]) for cents in (900, 901)]
    assert (replay.status, envelope(replay)["replayed"], reworded.code) == ("accepted", True, "CONFLICT")
    assert envelope(reworded)["error"]["earlier"]["status"] == "accepted" and "already been done" not in reworded.output
    assert (await execute(runtime, refund(5))).status == "accepted"
    assert len(await runtime.operations(tenant="acme", state="accepted")) == 2


async def test_after_needs_a_real_success_and_the_order_on_a_resource_does_not(bank, ledger):
    tools = [refunder(), bank.tool(name="ship", after=["create_refund"]), bank.tool(name="note", resource="order:O-1")]
    turn = [refund(), *(call(name, order_id="O-1", cents=1) for name in ("note", "ship"))]
    results = await execute(Runtime(tools, ledger=ledger), *turn)
    assert [result.code for result in results] == [None, None, "DEPENDENCY_FAILED"]


NEWS = [news for n in (1, 2, 3) for news in itertools.product([PAID, EXPIRED, Accepted()], repeat=n)]


@pytest.mark.parametrize("early", [False, True], ids=["after the handler", "before it returns"])
@pytest.mark.parametrize("answer", [Accepted(), PAID, TimeoutError()], ids=["accepted", "returned", "timed out"])
async def test_webhooks_in_any_order_end_in_the_same_state(ledger, early, answer):
    async def tell(operation_id):
        for result in news:
            await runtime.complete(operation_id, tenant="acme", result=result)

    during = (lambda ctx: tell(ctx.operation_id)) if early else None
    runtime = Runtime([refunder(*[answer] * len(NEWS), during=during)], ledger=ledger)
    for number, news in enumerate(NEWS):
        sent = await execute(runtime, refund(order_id=f"O-{number}"))
        if not early:
            await tell(sent.operation_id)
        expected = "failed" if EXPIRED in news else "succeeded" if PAID in (*news, answer) else "accepted"
        assert await state_of(runtime, sent) == expected and (sent.status == expected or not early), news


async def test_a_rejection_frees_the_key_even_after_a_success_and_is_what_its_turn_is_told(ledger):
    runtime, turn = Runtime([refunder(PAID, key=["order_id"])], ledger=ledger), refund()
    paid = await execute(runtime, turn)
    operation = await runtime.complete(paid.operation_id, tenant="acme", result=EXPIRED)
    assert (operation.error["code"], operation.result, operation.decisions[-1].action) == (
        "EXPIRED_CARD",
        None,
        "rejected",
    )
    assert (await execute(runtime, turn)).code == "EXPIRED_CARD"
    assert (await execute(runtime, refund())).operation_id != paid.operation_id


async def test_a_rejection_on_a_resend_ends_the_doubt_about_the_first_attempt(ledger):
    result = await execute(Runtime([refunder(TimeoutError(), EXPIRED, idempotent_for=60)], ledger=ledger), refund())
    assert (result.status, result.code) == ("failed", "EXPIRED_CARD")


@pytest.mark.parametrize(("last", "state"), [(PAID, "succeeded"), (EXPIRED, "failed"), (None, "accepted")])
async def test_reconcile_finds_a_write_accepted_and_later_ends_it(ledger, last, state):
    answers = [Accepted({"id": "re_1"}), Accepted(), last]
    runtime = Runtime([refunder(TimeoutError(), reconcile=lambda c, a: answers.pop(0), settle=0)], ledger=ledger)
    sent = await execute(runtime, refund())
    states = [(await runtime.reconcile(sent.operation_id, tenant="acme")).state for _ in range(2)]
    assert (sent.status, states) == ("accepted", ["accepted", state])


async def test_the_services_word_overturns_an_operator_and_raises_an_event(ledger):
    runtime = Runtime([refunder(TimeoutError())], ledger=ledger, on_event=(events := []).append)
    lost = await execute(runtime, refund())
    await runtime.resolve(lost.operation_id, **LEAD, happened=False)
    operation = await runtime.complete(lost.operation_id, tenant="acme", result=PAID)
    assert (operation.state, events[-1].code) == ("succeeded", "CONTRADICTED")


async def test_a_write_that_was_never_sent_cannot_be_completed(bank):
    runtime = Runtime([bank.tool(approval=True)], ledger=":memory:")
    [waiting] = await runtime.execute([refund()], caller=ANA, run_id="run-1")
    with pytest.raises(ValueError, match="awaiting_approval"):
        await runtime.complete(waiting.operation_id, tenant="acme", result=PAID)
    with pytest.raises(LookupError):
        await runtime.complete(waiting.operation_id, tenant="globex", result=PAID)


async def test_an_accepted_write_is_neither_pruned_nor_released(ledger):
    runtime = Runtime([refunder()], ledger=ledger)
    sent = await execute(runtime, refund())
    assert (await runtime.prune(tenant="acme", older_than=0, live_keys=True)).operations == 0
    with pytest.raises(ValueError, match="accepted"):
        await runtime.release(sent.operation_id, **LEAD)


@pytest.mark.parametrize("outcome", [Rejected, Accepted, TimeoutError])
async def test_an_outcome_without_its_parentheses_is_no_success(outcome):
    runtime = Runtime([refunder(outcome)], ledger=":memory:")
    result = await execute(runtime, refund())
    assert result.status == "unknown"
    with pytest.raises(TypeError, match=f"write {outcome.__name__}"):
        await runtime.complete(result.operation_id, tenant="acme", result=outcome)
    assert (await runtime.operation(result.operation_id, tenant="acme")).state == "unknown"


async def test_a_rejection_that_was_not_awaited_is_no_success():
    async def outcome_of():
        return EXPIRED

    runtime = Runtime([refunder()], ledger=":memory:")
    result = await execute(runtime, refund())
    with contextlib.closing(outcome_of()) as coroutine, pytest.raises(TypeError, match="`await` before outcome_of"):
        await runtime.complete(result.operation_id, tenant="acme", result=coroutine)
    assert (await runtime.operation(result.operation_id, tenant="acme")).state == "accepted"


async def test_an_operation_given_for_its_id_is_explained_and_not_quoted():
    runtime = Runtime([refunder()], ledger=":memory:")
    result = await execute(runtime, refund())
    operation = await runtime.operation(result.operation_id, tenant="acme")
    with pytest.raises(LookupError, match=r"`operation.id`, and not Operation\.$"):
        await runtime.complete(operation, tenant="acme", result=PAID)
