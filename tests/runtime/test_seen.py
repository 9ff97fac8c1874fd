"""What a turn had seen: by its history, by what was returned before it arrived, and across redeliveries."""

import asyncio
import json
import threading
from dataclasses import replace

import pytest
from support.bank import ANA, BEN, LEAD, call, envelope, eventually, execute, message, refund, reply

from callwarden import ModelError, Read, Runtime, Tool, Write, tool
from callwarden.testing import ScriptedModel, Step

ON_ORDER = {"resource": "order:{order_id}"}
ASKED = [{"role": "user", "content": "Refund O-1."}]
REFUND = [("create_refund", {"order_id": "O-1", "cents": 900})]
REWORDED = [("create_refund", {"order_id": "O-1", "cents": 900, "reason": "again"})]


async def turn(runtime, history, *calls, **options):
    """One turn of an own loop. Gives the codes of its results, and what the loop adds to its history."""
    results = await runtime.execute(calls, **{"caller": ANA, "run_id": "run-1", "history": history, **options})
    added = [reply(None, *calls)["choices"][0]["message"], *(result.to_item("chat") for result in results)]
    return [result.code for result in results], added


def credit(cents=900):
    return call("credit", order_id="O-1", cents=cents)


@pytest.fixture
def shop(bank, ledger):
    return Runtime([bank.tool(**ON_ORDER), bank.tool(name="credit", **ON_ORDER)], ledger=ledger)


async def test_one_conflict_shows_all_that_was_missed_and_frees_the_next_turn(bank, shop):
    _, first = await turn(shop, ASKED, refund(111))
    await turn(shop, ASKED + first, credit(222))
    codes, refusal = await turn(shop, ASKED, refund(5))
    error = json.loads(refusal[-1]["content"])["error"]
    assert codes == ["CONFLICT"] and all(part in error["message"] for part in ("111", "222", "can be made again"))
    assert error["earlier"] == {"status": "succeeded", "tool": "credit", "may_repeat": True}
    assert (await turn(shop, ASKED + refusal, refund(5)))[0] == [None] and len(bank.paid) == 3


async def test_a_history_trimmed_to_its_last_turn_has_seen_what_that_turn_had(bank, ledger):
    runtime, last = Runtime([bank.tool(None, None, None, "declined", **ON_ORDER)], ledger=ledger), []
    codes = []
    for each in (refund(1), refund(2, "O-2"), refund(3, "O-3"), refund(4)):
        [code], last = await turn(runtime, ASKED + last, each)
        codes.append(code)
    assert codes == [None, None, "DECLINED", None]


async def test_a_restarted_run_that_writes_the_same_turn_has_not_seen_what_that_turn_had(bank, ledger):
    runtime = Runtime([bank.tool(**ON_ORDER), bank.tool(None, "declined", name="credit", **ON_ORDER)], ledger=ledger)
    _, paid = await turn(runtime, ASKED, refund(900))
    same_call = credit(5)
    await turn(runtime, ASKED + paid, same_call)
    _, declined = await turn(runtime, ASKED, same_call)
    assert (await turn(runtime, ASKED + declined, refund(901)))[0] == ["CONFLICT"]


async def test_a_turn_that_comes_again_without_its_reply_lends_nothing_to_a_new_reply(bank, ledger):
    rights = [False]
    tools = [bank.tool(**ON_ORDER), bank.tool(name="credit", **ON_ORDER)]
    runtime = Runtime(tools, ledger=ledger, authorize=lambda ctx, args: args["cents"] == 900 or rights[0])
    _, paid = await turn(runtime, ASKED, refund(900))
    same_call, options = credit(901), {"caller": ANA, "run_id": "run-1"}
    await runtime.execute(reply("first", same_call), history=ASKED + paid, **options)
    await runtime.execute([same_call], history=ASKED, **options)
    rights[0] = True
    [result] = await runtime.execute(reply("second", same_call), history=ASKED, **options)
    assert result.code == "CONFLICT"


async def test_a_history_may_respace_its_results_but_a_frameworks_own_words_show_nothing(bank, shop):
    _, (said, result) = await turn(shop, ASKED, refund())
    timed_out = result | {"content": "The tool timed out."}
    respaced = result | {"content": json.dumps(json.loads(result["content"]), indent=2, sort_keys=True)}
    assert (await turn(shop, [*ASKED, said, timed_out], credit()))[0] == ["CONFLICT"]
    assert (await turn(shop, [*ASKED, said, respaced], credit()))[0] == [None]


async def test_a_result_that_said_unknown_is_not_the_success_that_a_redelivery_got(bank, ledger):
    runtime, first = Runtime([bank.tool(None, "reply lost", **ON_ORDER)], ledger=ledger), refund()
    _, doubt = await turn(runtime, ASKED, first)
    [operation] = await runtime.operations(tenant="acme")
    await runtime.resolve(operation.id, **LEAD, happened=True)
    assert (await turn(runtime, ASKED, first))[0] == [None]  # Nobody reads this one.
    assert (await turn(runtime, ASKED + doubt, refund(reason="again")))[0] == ["CONFLICT"]


async def test_a_model_that_reuses_one_call_id_has_seen_only_the_results_that_it_got(ledger):
    paid = []

    @tool(Write(), **ON_ORDER)
    def pay(order_id: str, cents: int) -> None:
        """Pay. Every success has the same output."""
        paid.append((order_id, cents))

    def again(order_id, cents):
        return replace(call("pay", order_id=order_id, cents=cents), id="call_0")

    runtime = Runtime([pay], ledger=ledger)
    await turn(runtime, ASKED, again("O-1", 900))  # Its result is lost.
    _, other = await turn(runtime, ASKED, again("O-2", 900))
    codes, refusal = await turn(runtime, ASKED + other, again("O-1", 901))
    assert (codes, (await turn(runtime, ASKED + other, again("O-1", 901)))[0]) == (["CONFLICT"], ["CONFLICT"])
    assert (await turn(runtime, ASKED + other + refusal, again("O-1", 901)))[0] == [None]
    assert paid == [("O-1", 900), ("O-2", 900), ("O-1", 901)]


async def test_a_paused_turn_is_judged_by_its_first_history_and_not_by_todays(bank, ledger):
    tools = [bank.tool(approval=True, **ON_ORDER), bank.tool(name="credit", **ON_ORDER)]
    runtime, paused = Runtime(tools, ledger=ledger), [refund(), call("create_refund", order_id="O-9")]
    codes, history = await turn(runtime, ASKED, *paused)
    assert codes == ["APPROVAL_REQUIRED", "INVALID_ARGUMENTS"]
    history += (await turn(runtime, history, credit()))[1]
    [request] = await runtime.operations(tenant="acme", state="awaiting_approval")
    await runtime.approve(request.id, **LEAD)
    assert (await turn(runtime, history, *paused))[0][0] == "CONFLICT" and len(bank.paid) == 1
    assert (await runtime.operation(request.id, tenant="acme")).state == "expired"


@pytest.mark.parametrize("history", [{"role": "user"}, [42], [ASKED], [{"role": "tool", "content": "{}"}], 7])
async def test_a_history_of_the_wrong_shape_raises_before_anything_runs(bank, history):
    with pytest.raises(TypeError, match="history"):
        await execute(Runtime([bank.tool()], ledger=":memory:"), refund(), history=history)
    assert bank.paid == []


@pytest.mark.parametrize("decide", ["approve", "deny"])
async def test_a_paused_turn_whose_history_has_gained_its_results_is_still_that_turn(bank, ledger, decide):
    runtime = Runtime([bank.tool(**ON_ORDER), bank.tool(name="credit", approval=True, **ON_ORDER)], ledger=ledger)
    await turn(runtime, ASKED, refund(100))
    calls = (refund(101), call("credit", order_id="O-2", cents=5))
    codes, added = await turn(runtime, ASKED, *calls)
    [request] = await runtime.operations(tenant="acme", state="awaiting_approval")
    await getattr(runtime, decide)(request.id, **LEAD)
    codes_after, _ = await turn(runtime, ASKED + added, *calls)
    assert codes[0] == codes_after[0] == "CONFLICT" and ("O-1", 101) not in bank.paid


async def test_a_busy_fallback_stays_refused_after_another_turn_has_told_the_user(bank, ledger):
    release = threading.Event()
    tools = [bank.tool(None, release, **ON_ORDER), bank.tool(name="credit", timeout=0.2, **ON_ORDER)]
    runtime, fallback = Runtime(tools, ledger=ledger), reply("reply-2", credit())
    first = asyncio.create_task(runtime.execute(reply("reply-1", refund()), caller=ANA, run_id="run-1"))
    await eventually(lambda: runtime.operations(tenant="acme", state="running"))
    [busy] = await runtime.execute(fallback, caller=ANA, run_id="run-1")
    release.set()
    await first
    [again] = await runtime.execute(fallback, caller=ANA, run_id="run-1")
    assert (busy.code, again.code, len(bank.paid)) == ("BUSY", "CONFLICT", 1)


async def test_a_turn_that_hangs_before_its_write_is_recorded_all_the_same(bank, ledger):
    hanging = asyncio.Event()

    @tool(Read())
    async def lookup() -> None:
        """Hang the first time, as in a worker that has died."""
        if not hanging.is_set():
            hanging.set()
            await asyncio.Event().wait()

    def is_recorded():
        return runtime._ledger.read(lambda tx: tx.connection.exec_driver_sql("select 1 from callwarden_turns").all())

    runtime, stuck = Runtime([lookup, bank.tool(**ON_ORDER)], ledger=ledger), reply("r1", call("lookup"), refund())
    dead = asyncio.create_task(runtime.execute(stuck, caller=ANA, run_id="run-1"))
    await eventually(is_recorded)
    await execute(runtime, refund(reason="again"))
    assert (await runtime.execute(stuck, caller=ANA, run_id="run-1"))[1].code == "CONFLICT"
    dead.cancel()
    await asyncio.wait([dead])


async def test_a_turn_that_is_cancelled_after_its_last_commit_has_shown_nothing(bank, ledger):
    ended = asyncio.Event()

    async def slow_hook(event):
        ended.set()
        await asyncio.sleep(0.5 if event.status == "succeeded" else 0)

    runtime = Runtime([bank.tool(**ON_ORDER)], ledger=ledger, on_event=slow_hook)
    cancelled = asyncio.create_task(execute(runtime, refund()))
    await ended.wait()
    cancelled.cancel()
    await asyncio.wait([cancelled])
    assert ((await execute(runtime, refund(reason="again"))).code, len(bank.paid)) == ("CONFLICT", 1)


async def test_a_conflict_that_was_lost_does_not_free_the_conversation_that_got_it(bank, ledger):
    runtime = Runtime([bank.tool(None, "reply lost", **ON_ORDER)], ledger=ledger)
    await runtime.resolve((await execute(runtime, refund())).operation_id, **LEAD, happened=True)
    for reason in ("lost", "again"):
        codes, _ = await turn(runtime, ASKED, refund(reason=reason), run_id="run-2", conversation_id="laptop")
        assert codes == ["CONFLICT"]


async def test_a_replay_does_not_free_the_calls_before_it_when_its_turn_comes_again(bank, shop):
    await turn(shop, ASKED, refund(), conversation_id="c")
    calls = credit(), refund(), refund()
    for _ in range(2):
        assert (await turn(shop, ASKED, *calls, run_id="run-2", conversation_id="c"))[0][0] == "CONFLICT"
    assert len(bank.paid) == 1


async def test_twins_that_repeat_an_unseen_success_are_both_replayed(bank, shop):
    await turn(shop, ASKED, refund(), conversation_id="c")
    codes, _ = await turn(shop, ASKED, refund(), refund(), run_id="run-2", conversation_id="c")
    assert (codes, len(bank.paid)) == ([None, None], 1)


async def test_a_denied_setter_is_not_asked_about_again(bank, ledger):
    runtime = Runtime([bank.tool(Write(dedupe=False), approval=True)], ledger=ledger)
    first, second = [await execute(runtime, refund()) for _ in range(2)]
    await runtime.deny(first.operation_id, **LEAD)
    assert (second.operation_id, (await execute(runtime, refund())).code) == (first.operation_id, "APPROVAL_DENIED")


async def test_a_run_that_joined_a_request_is_not_asked_again_once_it_is_denied(bank, ledger):
    runtime = Runtime([bank.tool(approval=True)], ledger=ledger)
    for run_id in ("run-1", "run-2"):
        waiting = await execute(runtime, refund(), run_id=run_id, conversation_id="c")
    await runtime.deny(waiting.operation_id, **LEAD)
    again = [await execute(runtime, refund(), run_id=run_id, conversation_id="c") for run_id in ("run-2", "run-3")]
    assert [result.code for result in again] == ["APPROVAL_DENIED", "APPROVAL_REQUIRED"]


async def test_equal_calls_that_arrive_together_make_one_request(bank, ledger):
    workers = [Runtime([bank.tool(approval=True)], ledger=ledger) for _ in range(6)]
    asking = (execute(each, refund(), run_id=f"run-{n}", conversation_id="c") for n, each in enumerate(workers))
    assert len({result.operation_id for result in await asyncio.gather(*asking)}) == 1


async def test_only_a_later_turn_of_its_conversation_corrects_a_request(bank, ledger):
    rights = [False]
    tools = [bank.tool(Write(key=["order_id"]), approval=True)]
    runtime, stale = Runtime(tools, ledger=ledger, authorize=lambda ctx, args: rights[0]), refund(9000)
    await execute(runtime, stale, conversation_id="c")
    rights[0] = True
    await asyncio.sleep(0.01)
    right, beside = await execute(runtime, refund(900), refund(90), run_id="run-2", conversation_id="c")
    elsewhere = await execute(runtime, refund(9), run_id="run-3", conversation_id="other")
    redelivered = await execute(runtime, stale, conversation_id="c")
    assert [result.code for result in (beside, elsewhere, redelivered)] == ["CONFLICT"] * 3
    assert (await runtime.operation(right.operation_id, tenant="acme")).state == "awaiting_approval"


async def test_a_held_approval_keeps_its_turn_open_and_a_refused_one_is_withdrawn(bank, ledger):
    rights = [True]
    tools = [bank.tool(approval=True, **ON_ORDER), bank.tool(None, "request lost", name="credit", **ON_ORDER)]
    runtime, paused = Runtime(tools, ledger=ledger, authorize=lambda ctx, args: rights[0]), refund()
    request = await runtime.approve((await execute(runtime, paused)).operation_id, **LEAD)
    await execute(runtime, credit(), caller=BEN)
    held = await execute(runtime, paused)
    assert held.status == "awaiting_approval" and "HELD" in message(held)
    rights[0] = False
    assert (await execute(runtime, paused)).code == "FORBIDDEN"
    assert (await runtime.operation(request.id, tenant="acme")).state == "expired"


async def test_a_condition_is_asked_again_if_a_write_got_in_while_it_was_thinking(bank, ledger):
    async def over_fifty(ctx, args):
        answer = sum(cents for _, cents in bank.paid) + args["cents"] > 5000
        if ctx.run_id == "slow" and not bank.paid:
            await execute(runtime, refund(4000), run_id="quick")
        return answer

    runtime = Runtime([bank.tool(approval=over_fifty, **ON_ORDER)], ledger=ledger)
    assert (await execute(runtime, refund(4000), run_id="slow")).status == "awaiting_approval"


# Deploys.


def deployed(bank, parameters, effect=None, name="create_refund", **options):
    """The refund tool after a deploy that gave it these parameters. `more` is an optional one."""
    types = {"cents": "integer"}
    properties = {each: {"type": types.get(each, "string")} for each in parameters}
    schema = {"type": "object", "properties": properties, "required": [p for p in parameters if p != "more"]}

    def pay(ctx, args):
        bank.payments.append((ctx.operation_id, *list(args.values())[:2]))

    return Tool.from_schema({"name": name, "parameters": schema}, pay, effect or Write(), **options)


@pytest.mark.parametrize(
    ("before", "parameters", "after", "other_order"),
    [
        ({}, ["order_id", "cents", "reason", "more"], {}, None),
        ({}, ["order_id", "cents"], {}, None),
        ({}, ["order", "cents"], {}, "HELD"),
        ({}, ["order_id", "cents"], ON_ORDER, None),
        ({}, ["order_id", "cents"], {"effect": Write(key=["order_id"])}, None),
        (ON_ORDER, ["order", "cents"], {"resource": "order:{order}"}, None),
        (ON_ORDER, ["order", "cents"], {"resource": "orders/{order}"}, "HELD"),
        (ON_ORDER, ["order_id", "cents"], {"resource": lambda ctx, args: f"o/{args['order_id']}"}, None),
    ],
)
async def test_a_hold_follows_its_operation_across_a_deploy(bank, ledger, before, parameters, after, other_order):
    await execute(Runtime([bank.tool(None, "reply lost", **before)], ledger=ledger), refund())
    runtime = Runtime([deployed(bank, parameters, **after)], ledger=ledger)

    def retry(order):
        return call("create_refund", **dict(zip(parameters[:3], [order, 900, ""], strict=False)))

    assert (await execute(runtime, retry("O-1"), run_id="run-2")).code == "HELD"
    assert (await execute(runtime, retry("O-2"), run_id="run-3")).code == other_order
    assert (await execute(runtime, retry("O-3"), run_id="run-4", caller=BEN)).code is None


async def test_a_fallback_is_stopped_by_a_success_from_before_a_deploy(bank, ledger):
    await turn(Runtime([bank.tool(**ON_ORDER)], ledger=ledger), ASKED, refund())
    renamed = {"resource": "orders/{order_id}"}
    runtime = Runtime([bank.tool(**renamed), bank.tool(name="credit", **renamed)], ledger=ledger)
    assert (await turn(runtime, ASKED, credit()))[0] == ["CONFLICT"]


async def test_the_fields_of_a_key_may_be_reordered_or_renamed_but_their_values_not_swapped(bank, ledger):
    def transfer(key, **arguments):
        runtime = Runtime([deployed(bank, list(arguments), Write(key=key), name="transfer")], ledger=ledger)
        return execute(runtime, call("transfer", **arguments), run_id=str(key) + str(arguments))

    await transfer(["payer", "to"], payer="A", to="B")
    assert envelope(await transfer(["to", "payer"], payer="A", to="B"))["replayed"]
    assert (await transfer(["payer", "beneficiary"], payer="A", beneficiary="B")).code == "CONFLICT"
    assert "replayed" not in envelope(await transfer(["to", "payer"], payer="B", to="A")) and len(bank.paid) == 2


# The agent.


async def test_a_resumed_run_has_not_seen_what_a_later_run_did(api, bank, ledger):
    with ScriptedModel(Step.error(401), REFUND, "Refunded.", REWORDED, "It was refunded already.") as model:
        agent = model.agent(Runtime([bank.tool(**ON_ORDER)], ledger=ledger), api=api)
        with pytest.raises(ModelError) as first:
            await agent.run("Refund O-1.", caller=ANA, conversation_id="c")
        await agent.run("Hello? Refund O-1.", caller=ANA, conversation_id="c")
        resumed = await agent.resume(first.value.run.id, caller=ANA)
    assert ([result.code for result in resumed.results], len(bank.paid)) == (["CONFLICT"], 1)


async def test_news_in_a_conversation_frees_nothing_until_a_run_has_delivered_it(api, bank, ledger):
    runtime = Runtime([bank.tool(None, "reply lost", **ON_ORDER)], ledger=ledger)
    with ScriptedModel(REFUND, "I am checking.", Step.error(401), REWORDED, "It went through.") as model:
        agent = model.agent(runtime, api=api)
        first = await agent.run("Refund O-1.", caller=ANA, conversation_id="c")
        await runtime.resolve(first.results[0].operation_id, **LEAD, happened=True)
        with pytest.raises(ModelError):
            await agent.run("Well?", caller=ANA, conversation_id="c")
        retry = await agent.run("Try again.", caller=ANA, conversation_id="c")
    assert ([result.code for result in retry.results], len(bank.paid)) == (["CONFLICT"], 1)


async def test_an_own_loop_has_seen_what_the_agent_told_its_conversation(bank, shop):
    with ScriptedModel(REFUND, "Refunded.") as model:
        await model.agent(shop).run("Refund O-1.", caller=ANA, conversation_id="c")
    assert (await execute(shop, credit(5), run_id="run-2", conversation_id="c")).status == "succeeded"


# Pruning.


async def test_prune_keeps_the_credit_that_a_waiting_refund_has_not_seen(bank, ledger):
    tools = [bank.tool(approval=True, **ON_ORDER), bank.tool(name="credit", **ON_ORDER)]
    runtime, paused = Runtime(tools, ledger=ledger), refund()
    waiting = await execute(runtime, paused, conversation_id="c")
    await execute(runtime, credit(), run_id="run-2", conversation_id="c")
    await runtime.prune(tenant="acme", older_than=0)
    await runtime.approve(waiting.operation_id, **LEAD)
    assert ((await execute(runtime, paused, conversation_id="c")).code, len(bank.paid)) == ("CONFLICT", 1)


async def test_prune_keeps_another_runs_success_that_answers_a_paused_turn(bank, ledger):
    tools = [bank.tool(None, "reply lost"), bank.tool(name="voucher", approval=True)]
    runtime, paused = Runtime(tools, ledger=ledger), [refund(), call("voucher", order_id="V", cents=5)]
    await runtime.resolve((await execute(runtime, refund())).operation_id, **LEAD, happened=True)
    _, waiting = await execute(runtime, *paused, run_id="run-2")
    await runtime.prune(tenant="acme", older_than=0)
    await runtime.approve(waiting.operation_id, **LEAD)
    await execute(runtime, *paused, run_id="run-2")
    assert bank.paid == [("O-1", 900), ("V", 5)]


@pytest.mark.parametrize("how", ["prune", "erase"])
async def test_nothing_of_a_finished_conversation_is_left_behind(bank, ledger, how):
    runtime = Runtime([bank.tool(None, None, "declined")], ledger=ledger)
    _, first = await turn(runtime, ASKED, refund(1))
    await turn(runtime, ASKED + first, refund(2))
    await (runtime.prune(tenant="acme", older_than=0) if how == "prune" else runtime.erase(tenant="acme", user="ana"))

    def rows(tx):
        tables = ("operations", "calls", "turns", "reports")
        return [tx.connection.exec_driver_sql(f"select count(*) from callwarden_{name}").scalar() for name in tables]

    assert await runtime._ledger.read(rows) == [0] * 4
