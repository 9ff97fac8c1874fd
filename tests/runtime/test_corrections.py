"""The user's latest word wins: over an older message that goes on later, and in any order of approval."""

import asyncio

import pytest
from support.bank import ANA, LEAD, call, execute, refund, state_of

from callwarden import ModelError, Runtime, ToolError, Write, tool
from callwarden.testing import ScriptedModel, Step

KEYED = Write(key=["order_id"])
ON_ORDER = {"resource": "order:{order_id}"}


async def message(runtime, number, *calls, history=()):
    """One turn of the user's message with that number, which is executed again if its calls are the same objects."""
    await asyncio.sleep(0.002)  # SQLite's clock counts milliseconds.
    return await execute(runtime, *calls, run_id=f"message-{number}", conversation_id="c", history=history)


def cancel():
    return call("cancel", order_id="O-1", cents=0)


@pytest.fixture
def shop(bank, ledger):
    """A refund waits for the cancellation before it in its turn, and needs approval itself from 5000."""
    large = {"approval": lambda ctx, args: args["cents"] >= 5000}
    tools = [bank.tool(KEYED, name="cancel", approval=True, **ON_ORDER), bank.tool(KEYED, **ON_ORDER, **large)]
    return Runtime(tools, ledger=ledger)


async def test_a_resumed_run_does_not_correct_the_request_of_a_later_message(bank, shop):
    right, retracted = ([("create_refund", {"order_id": "O-1", "cents": cents})] for cents in (9000, 900))
    with ScriptedModel(Step.error(400), right, retracted, always="Noted.") as model:
        agent = model.agent(shop)
        with pytest.raises(ModelError):
            await agent.run("Refund 9.", caller=ANA, run_id="m1", conversation_id="c")
        later = await agent.run("Sorry, 90.", caller=ANA, conversation_id="c")
        assert (await agent.resume("m1", caller=ANA)).results[0].code == "CONFLICT"
        await shop.approve(later.pending[0].id, **LEAD)
        await agent.resume(later.id, caller=ANA)
    assert bank.paid == [("O-1", 9000)]


async def test_a_resumed_run_does_not_correct_a_request_that_a_later_message_has_joined(bank, shop):
    right, retracted = ([("create_refund", {"order_id": "O-1", "cents": cents})] for cents in (9000, 900))
    with ScriptedModel(right, Step.error(401), right, retracted, always="Noted.") as model:
        agent = model.agent(shop)
        await agent.run("Refund 90.", caller=ANA, conversation_id="c")
        with pytest.raises(ModelError):
            await agent.run("Sorry, 9.", caller=ANA, run_id="m2", conversation_id="c")
        last = await agent.run("No, 90 was right.", caller=ANA, conversation_id="c")
        assert (await agent.resume("m2", caller=ANA)).results[0].code == "CONFLICT"
        await shop.approve(last.pending[0].id, **LEAD)
        await agent.resume(last.id, caller=ANA)
    assert bank.paid == [("O-1", 9000)]


async def test_a_message_without_an_operation_of_its_own_keeps_its_place(bank, shop):
    request = await message(shop, 1, cancel())
    await message(shop, 2, cancel(), refund(900))
    last = (3, cancel(), refund(90))
    await message(shop, *last)
    asked_again = (2, cancel(), refund(900))
    await message(shop, *asked_again)
    await shop.approve(request.operation_id, **LEAD)
    await message(shop, *asked_again)
    await message(shop, *last)
    assert bank.paid == [("O-1", 0), ("O-1", 90)]


@pytest.mark.parametrize("cents", [90, 6000], ids=["declined", "denied"])
async def test_a_waiting_call_stays_corrected_although_the_correction_has_failed(bank, ledger, cents):
    tools = [
        bank.tool(KEYED, name="cancel", approval=True, **ON_ORDER),
        bank.tool(KEYED, "declined", approval=lambda ctx, args: args["cents"] >= 5000, **ON_ORDER),
    ]
    runtime = Runtime(tools, ledger=ledger)
    first = (1, cancel(), refund(900))
    request, _ = await message(runtime, *first)
    correction = await message(runtime, 2, refund(cents))
    if correction.status == "awaiting_approval":
        await runtime.deny(correction.operation_id, **LEAD)
    await runtime.approve(request.operation_id, **LEAD)
    _, corrected = await message(runtime, *first)
    assert (corrected.code, bank.paid) == ("CONFLICT", [("O-1", 0)])


@pytest.mark.parametrize("waits", [False, True], ids=["a request", "a waiting call"])
async def test_a_correction_that_its_rule_refuses_still_takes_the_first_amount_back(bank, ledger, waits):
    def at_least_100(ctx, args):
        if args["cents"] < 100:
            raise ToolError("TOO_SMALL", "A refund is at least 100.")

    tools = [
        bank.tool(KEYED, name="cancel", approval=True, **ON_ORDER),
        bank.tool(KEYED, require=at_least_100, approval=not waits, **ON_ORDER),
    ]
    runtime = Runtime(tools, ledger=ledger)
    first = (1, cancel() if waits else refund(500, "O-2"), refund(900))
    request, _ = await message(runtime, *first)
    await runtime.approve(request.operation_id, **LEAD)
    assert (await message(runtime, 2, refund(90))).code == "TOO_SMALL"
    _, corrected = await message(runtime, *first)
    assert corrected.code == "CONFLICT" and len(bank.paid) == 1


async def test_a_correction_behind_a_call_that_failed_still_takes_the_first_amount_back(bank, ledger):
    tools = [bank.tool(None, "declined", name="cancel", **ON_ORDER), bank.tool(KEYED, approval=True, **ON_ORDER)]
    runtime = Runtime(tools, ledger=ledger)
    wrong = await message(runtime, 1, refund(9000))
    _, right = await message(runtime, 2, cancel(), refund(900))
    assert (right.code, await state_of(runtime, wrong)) == ("DEPENDENCY_FAILED", "expired")


async def test_a_request_that_a_slow_callback_has_delayed_is_corrected_too(bank, ledger):
    has_arrived = {"message-1": asyncio.Event(), "message-2": asyncio.Event()}
    may_go_on = {"message-1": has_arrived["message-2"], "message-2": asyncio.Event()}

    async def authorize(ctx, args):
        has_arrived[ctx.run_id].set()
        await may_go_on[ctx.run_id].wait()
        await asyncio.sleep(0.002)
        return True

    runtime = Runtime([bank.tool(KEYED, approval=True, **ON_ORDER)], ledger=ledger, authorize=authorize)
    first = asyncio.create_task(message(runtime, 1, refund(9000)))
    await has_arrived["message-1"].wait()
    second = asyncio.create_task(message(runtime, 2, refund(900)))
    wrong = await first
    may_go_on["message-2"].set()
    assert ((await second).status, await state_of(runtime, wrong)) == ("awaiting_approval", "expired")


async def test_a_deploy_that_adds_a_default_does_not_make_a_correction_of_a_repeat(bank, shop, ledger):
    @tool(KEYED, **ON_ORDER)
    def create_refund(order_id: str, cents: int, reason: str = "", notify: bool = True) -> None:
        """Refund an order."""

    first = (1, cancel(), refund(900))
    request, _ = await message(shop, *first)
    await message(shop, 2, cancel(), refund(900))
    deployed = Runtime([bank.tool(KEYED, name="cancel", approval=True, **ON_ORDER), create_refund], ledger=ledger)
    await deployed.approve(request.operation_id, **LEAD)
    assert [result.status for result in await message(deployed, *first)] == ["succeeded"] * 2


async def test_a_message_whose_first_call_was_held_keeps_its_place(bank, ledger):
    tools = [bank.tool(KEYED, approval=True, **ON_ORDER), bank.tool(None, "request lost", name="credit", **ON_ORDER)]
    runtime = Runtime(tools, ledger=ledger)
    doubt = await execute(runtime, call("credit", order_id="O-1", cents=5))
    assert (await message(runtime, 1, refund(9000))).code == "HELD"
    await runtime.resolve(doubt.operation_id, **LEAD, happened=False)
    right = await message(runtime, 2, refund(900))
    assert (await message(runtime, 1, refund(9000))).code == "CONFLICT"
    assert await state_of(runtime, right) == "awaiting_approval"


async def test_a_corrected_run_that_calls_again_does_not_undo_the_correction(shop):
    await message(shop, 1, refund(9000))
    right = await message(shop, 2, refund(6000))
    assert (await message(shop, 1, refund(9000))).code == "CONFLICT"
    assert await state_of(shop, right) == "awaiting_approval"


@pytest.mark.parametrize("amounts", [(900, 90), (900, 90, 900), (900, 900)], ids=str)
@pytest.mark.parametrize("in_order", [list, reversed], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("history", [(), None], ids=["history", "no history"])
async def test_a_call_that_waits_behind_an_approval_is_corrected_by_another(bank, shop, amounts, in_order, history):
    turns = [(number, cancel(), refund(cents)) for number, cents in enumerate(amounts)]
    for turn in [*turns, turns[0]]:  # The application asks once more how the first stands.
        request, _ = await message(shop, *turn, history=history)
    await shop.approve(request.operation_id, **LEAD)
    for turn in in_order(turns):
        await message(shop, *turn, history=history)
    assert bank.paid == [("O-1", 0), ("O-1", amounts[-1])]


async def test_a_correction_that_waits_behind_an_approval_withdraws_the_request_at_once(shop):
    wrong = await message(shop, 1, refund(9000))
    _, right = await message(shop, 2, cancel(), refund(900))
    assert (right.status, await state_of(shop, wrong)) == ("awaiting_approval", "expired")


async def test_a_call_that_has_waited_stops_no_later_message_and_no_other_conversation(bank, shop):
    await message(shop, 1, cancel(), refund(900))
    await message(shop, 2, call("cancel", order_id="O-2", cents=0), refund(900, "O-2"))
    await message(shop, 3, refund(500))
    await execute(shop, refund(400, "O-2"), run_id="elsewhere", conversation_id="other")
    assert bank.paid == [("O-1", 500), ("O-2", 400)]


async def test_a_waiting_call_whose_key_cannot_be_worked_out_yet_goes_on_waiting(bank, ledger):
    tools = [bank.tool(name="cancel", approval=True, **ON_ORDER), bank.tool(Write(key=lambda *_: 1 / 0), **ON_ORDER)]
    _, waiting = await message(Runtime(tools, ledger=ledger), 1, cancel(), refund())
    assert waiting.status == "awaiting_approval"


@pytest.mark.parametrize(
    ("values", "order"), [((1, 2), (1, 0)), ((1, 2, 1), (0, 2, 1)), ((1, 2, 1), (2, 1, 0)), ((1, 2, 1), (1, 0, 2))]
)
async def test_a_setter_ends_at_the_last_value_in_any_order_of_approval(bank, ledger, values, order):
    runtime = Runtime([bank.tool(Write(dedupe=False), approval=True, **ON_ORDER)], ledger=ledger)
    turns = [(number, refund(value)) for number, value in enumerate(values)]
    requests = [await message(runtime, *turn) for turn in turns]
    for number in order:
        await runtime.approve(requests[number].operation_id, **LEAD)
        await message(runtime, *turns[number])
    assert bank.paid[-1] == ("O-1", values[-1])


@pytest.mark.parametrize("in_order", [list, reversed], ids=["oldest first", "newest first"])
async def test_a_setter_that_waited_behind_an_approval_does_not_win_over_a_later_message(bank, ledger, in_order):
    setter = bank.tool(Write(dedupe=False), approval=True, **ON_ORDER)
    runtime = Runtime([bank.tool(KEYED, name="cancel", approval=True, **ON_ORDER), setter], ledger=ledger)
    first, second = (1, cancel(), refund(1)), (2, refund(2))
    cancellation, _ = await message(runtime, *first)
    second_request = await message(runtime, *second)
    await runtime.approve(cancellation.operation_id, **LEAD)
    _, first_request = await message(runtime, *first)
    for turn, request in in_order([(first, first_request), (second, second_request)]):
        await runtime.approve(request.operation_id, **LEAD)
        await message(runtime, *turn)
    assert bank.paid[-1] == ("O-1", 2)


async def test_approved_calls_of_a_setter_without_a_resource_do_not_stop_each_other(bank, ledger):
    runtime = Runtime([bank.tool(Write(dedupe=False), approval=True)], ledger=ledger)
    turns = [(1, refund(1, "O-1")), (2, refund(2, "O-2"))]
    requests = [await message(runtime, *turn) for turn in turns]
    for number in (1, 0):
        await runtime.approve(requests[number].operation_id, **LEAD)
        await message(runtime, *turns[number])
    assert bank.paid == [("O-2", 2), ("O-1", 1)]


@pytest.fixture
def editable(bank, ledger):
    options = {"approval": lambda ctx, args: args["cents"] >= 5000, "editable": ["cents"]}
    return Runtime([bank.tool(**ON_ORDER, **options)], ledger=ledger)


async def test_two_requests_that_are_edited_to_one_amount_are_both_paid(bank, editable):
    turns = [(1, refund(9000)), (2, refund(6000))]
    for request in [await message(editable, *turn) for turn in turns]:
        await editable.approve(request.operation_id, **LEAD, arguments={"cents": 2000})
    for turn in turns * 2:
        await message(editable, *turn)
    assert bank.paid == [("O-1", 2000)] * 2


async def test_a_request_that_equals_the_edit_of_another_still_waits_for_its_approver(editable):
    first, second = (1, refund(9000)), (2, refund(6000))
    request = await message(editable, *first)
    await message(editable, *second)
    await editable.approve(request.operation_id, **LEAD, arguments={"cents": 6000})
    await message(editable, *first)
    assert (await message(editable, *second)).status == "awaiting_approval"


@pytest.mark.parametrize("is_joined", [False, True], ids=["its own request", "a joined request"])
@pytest.mark.parametrize(("second", "payments"), [(2000, 2), (9000, 1)], ids=["another wish", "a twin"])
async def test_an_edit_does_not_make_a_repeat_of_another_call_in_its_turn(bank, editable, second, payments, is_joined):
    if is_joined:
        await message(editable, 0, refund(9000))
    turn = (1, refund(9000), refund(second))
    request, _ = await message(editable, *turn)
    await editable.approve(request.operation_id, **LEAD, arguments={"cents": 2000})
    for _ in range(2):
        await message(editable, *turn)
    assert bank.paid == [("O-1", 2000)] * payments
