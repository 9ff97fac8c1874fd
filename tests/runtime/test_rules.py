"""The application's rules: `require`, `hide`, and approvals with changed arguments."""

import asyncio
import json
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import SecretStr
from support.bank import ANA, LEAD, call, envelope, execute, message, refund

from callwarden import DefinitionError, Limit, Read, Runtime, ToolError, Write, tool
from callwarden.testing import ScriptedModel

ON_ORDER = {"resource": "order:{order_id}"}
KEYED = Write(key=["order_id"])


def within_total(bank, asked=None):
    async def rule(ctx, args):
        (asked if asked is not None else []).append(args["cents"])
        paid = sum(cents for _, cents in bank.paid)
        await asyncio.sleep(0.01)
        if paid + args["cents"] > 9000:
            raise ToolError("OVER_TOTAL", "That is more than the order cost.")

    return rule


async def test_a_rule_gives_its_reason_and_nobody_is_asked_to_approve(bank, ledger):
    runtime = Runtime([bank.tool(approval=True, require=within_total(bank))], ledger=ledger)
    refused = await execute(runtime, refund(9001))
    assert (refused.code, message(refused)) == ("OVER_TOTAL", "That is more than the order cost.")
    assert await runtime.operations(tenant="acme") == []


async def test_a_rule_is_asked_before_the_request_and_before_the_attempt_and_never_for_a_replay(bank, ledger):
    runtime = Runtime([bank.tool(approval=True, require=within_total(bank, asked := []))], ledger=ledger)
    waiting = await execute(runtime, turn := refund(9000))
    await execute(runtime, turn)
    await runtime.approve(waiting.operation_id, **LEAD)
    results = [await execute(runtime, each) for each in (turn, turn, refund(9000))]
    assert ([result.status for result in results], asked) == (["succeeded"] * 3, [9000] * 2)


async def test_no_write_gets_in_between_a_rule_and_its_attempt(bank, ledger):
    workers = [Runtime([bank.tool(require=within_total(bank), **ON_ORDER)], ledger=ledger) for _ in range(6)]
    racing = (execute(worker, refund(4000), run_id=f"run-{n}") for n, worker in enumerate(workers))
    assert sorted(result.code or "" for result in await asyncio.gather(*racing)) == ["", "", *["OVER_TOTAL"] * 4]


async def test_a_rule_that_is_asked_while_its_twin_pays_does_not_report_a_failure(bank, ledger):
    async def rule(ctx, args):
        if ctx.run_id == "slow":
            await execute(runtime, refund(), run_id="quick")
            raise ToolError("OVER_TOTAL", "It has been refunded.")

    runtime = Runtime([bank.tool(KEYED, require=rule)], ledger=ledger)
    assert envelope(await execute(runtime, refund(), run_id="slow"))["replayed"]


async def test_an_approved_write_is_withdrawn_by_a_broken_rule_and_outlasts_one_that_crashed(bank, ledger):
    answers = [None, ConnectionError(), ToolError("CLOSED", "The order is closed.")]

    def rule(ctx, args):
        if answer := answers.pop(0):
            raise answer

    runtime, turn = Runtime([bank.tool(approval=True, require=rule)], ledger=ledger), refund()
    request = await runtime.approve((await execute(runtime, turn)).operation_id, **LEAD)
    assert [(await execute(runtime, turn)).code for _ in range(3)] == ["APPROVAL_REQUIRED", "CLOSED", "CLOSED"]
    assert ((await runtime.operation(request.id, tenant="acme")).state, bank.paid) == ("expired", [])


@pytest.mark.parametrize("effect", [Read(), Write()], ids=["read", "write"])
@pytest.mark.parametrize(
    ("rule", "code"),
    [
        (lambda ctx, args: None, None),
        (lambda ctx, args: True, None),
        (lambda ctx, args: False, "FORBIDDEN"),
        (lambda ctx, args: 1, "FORBIDDEN"),
        (lambda ctx, args: args["CANARY"], "FORBIDDEN"),
        (lambda ctx, args: asyncio.sleep(60), "FORBIDDEN"),
    ],
)
async def test_only_none_or_true_passes_a_rule(bank, effect, rule, code):
    result = await execute(Runtime([bank.tool(effect, require=rule, timeout=0.5)], ledger=":memory:"), refund())
    assert (result.code, len(bank.paid), "CANARY" in result.output) == (code, int(code is None), False)


# Hidden fields.

CARD = {"id": "re_1", "card": "CANARY", "lines": [[{"card": "CANARY", "cents": 9}]], "a.b": {"c": "CANARY"}}
HIDE = ["card", "lines.card", "a.b.c", "no.such.field"]


@pytest.mark.parametrize("shape", [dict, json.dumps, lambda card: [card]], ids=["object", "JSON text", "list"])
@pytest.mark.parametrize("source", ["read", "handler", "reconcile", "operator", "webhook"])
async def test_a_hidden_field_is_masked_wherever_the_result_came_from(ledger, source, shape):
    effect = Read() if source == "read" else Write(reconcile=lambda ctx, args: source == "reconcile" and shape(CARD))

    @tool(effect, hide=HIDE)
    def pay() -> object:
        """Pay."""
        if source in ("read", "handler"):
            return shape(CARD)
        raise TimeoutError

    runtime, turn = Runtime([pay], ledger=ledger), call("pay")
    result, without_tools = await execute(runtime, turn), Runtime([], ledger=ledger)
    if source == "operator":
        await without_tools.resolve(result.operation_id, **LEAD, happened=True, result=shape(CARD))
    if source == "webhook":
        await without_tools.complete(result.operation_id, tenant="acme", result=shape(CARD))
    output = (await execute(runtime, turn)).output
    assert "CANARY" not in output + result.output and "re_1" in output and "cents" in output
    assert "CANARY" not in repr(await runtime.operations(tenant="acme")) and CARD["card"] == "CANARY"
    assert not any(b"CANARY" in file.read_bytes() for file in Path(ledger).parent.glob("ledger.db*"))


async def test_a_field_that_is_hidden_later_is_masked_in_replays_and_conflicts(bank, ledger):
    await execute(Runtime([bank.tool(KEYED)], ledger=ledger), refund(917))
    runtime = Runtime([bank.tool(KEYED, hide=["refunded"])], ledger=ledger)
    replay, conflict = [await execute(runtime, refund(cents), run_id="run-2") for cents in (917, 5)]
    assert envelope(replay)["data"] == {"refunded": "[hidden]"} and '"refunded": "[hidden]"' in message(conflict)


# Changed arguments.


def editable(bank, effect=None, *faults, **options):
    options = {"approval": True, "editable": ["cents", "order_id"], **options}
    return bank.tool(effect, *faults, preview=lambda ctx, args: f"Refund {args['cents']}", **options)


@pytest.mark.parametrize("effect", [Write(), KEYED], ids=["plain", "keyed"])
@pytest.mark.parametrize("first", [9000, 5000, None], ids=["proposed again", "edited", "same turn"])
async def test_the_edited_arguments_run_once_whichever_call_starts_them(bank, ledger, effect, first):
    runtime, turn = Runtime([editable(bank, effect)], ledger=ledger), refund(9000)
    id = (await execute(runtime, turn)).operation_id
    for _ in range(2):
        operation = await runtime.approve(id, **LEAD, arguments={"cents": 5000})
    assert (operation.arguments["cents"], operation.proposed["cents"]) == (5000, 9000)
    assert [(each.by, each.changed) for each in operation.decisions] == [("lead", {"cents": 5000})]
    for each in (refund(first) if first else turn, turn, refund(9000), refund(5000)):
        result = await execute(runtime, each)
        assert (result.status, result.operation_id, envelope(result)["edited"]) == ("succeeded", id, {"cents": 5000})
    assert (operation.preview, bank.paid) == ("Refund 5000", [("O-1", 5000)])


@pytest.mark.parametrize(
    ("declared", "changes", "says"),
    [
        ({}, {"cents": "many"}, "cents"),
        ({}, {"cents": True}, "cents"),
        ({}, {"reason": "x"}, "cannot be changed"),
        ({"editable": []}, {"cents": 1}, "editable="),
        ({"effect": KEYED}, {"order_id": "O-2"}, "another key"),
        (ON_ORDER, {"order_id": "O-2"}, "another resource"),
    ],
)
async def test_an_edit_that_is_not_allowed_approves_nothing(bank, declared, changes, says):
    runtime = Runtime([editable(bank, **declared)], ledger=":memory:")
    id = (await execute(runtime, refund())).operation_id
    with pytest.raises(ValueError, match=says):
        await runtime.approve(id, **LEAD, arguments=changes)
    assert (await runtime.operation(id, tenant="acme")).state == "awaiting_approval"


@pytest.mark.parametrize("first", [None, {"cents": 5}])
async def test_a_second_approval_with_other_arguments_raises(bank, ledger, first):
    runtime = Runtime([editable(bank)], ledger=ledger)
    id = (await execute(runtime, refund())).operation_id
    await runtime.approve(id, **LEAD, arguments=first)
    with pytest.raises(ValueError, match="other arguments"):
        await runtime.approve(id, **LEAD, arguments={"cents": 7})


@pytest.mark.parametrize(
    ("guard", "code"),
    [
        ({"require": lambda ctx, args: args["cents"] < 1000}, "FORBIDDEN"),
        ({"limits": [Limit("total", at_most=1000, of="cents", per="user")]}, "LIMIT_EXCEEDED"),
        ({"authorize": lambda ctx, args: args["cents"] < 1000}, "FORBIDDEN"),
    ],
    ids=["rule", "limit", "authorize"],
)
@pytest.mark.parametrize("same_turn", [True, False])
async def test_edited_arguments_meet_every_guard(bank, ledger, guard, code, same_turn):
    options, turn = dict(guard), refund(900)
    runtime = Runtime(authorize=options.pop("authorize", None), tools=[editable(bank, **options)], ledger=ledger)
    await runtime.approve((await execute(runtime, turn)).operation_id, **LEAD, arguments={"cents": 5000})
    assert ((await execute(runtime, turn if same_turn else refund(900))).code, bank.paid) == (code, [])


@pytest.mark.parametrize("cents", [9000, 5000])
async def test_a_doubt_about_an_edited_write_holds_both_forms_of_it(bank, ledger, cents):
    runtime, turn = Runtime([editable(bank, None, "reply lost")], ledger=ledger), refund(9000)
    await runtime.approve((await execute(runtime, turn)).operation_id, **LEAD, arguments={"cents": 5000})
    assert envelope(await execute(runtime, turn))["edited"] == {"cents": 5000}
    assert (await execute(runtime, refund(cents), run_id="run-2")).code == "HELD"


async def test_an_edit_keeps_a_secret_and_an_unchanged_value_is_no_edit(ledger):
    @tool(Write(), approval=True, editable=["amount"])
    def pay(pin: SecretStr, amount: Decimal) -> list:
        """Pay."""
        return [pin.get_secret_value(), amount]

    runtime, outputs = Runtime([pay], ledger=ledger), []
    for amount in ("19.90", "5"):
        turn = call("pay", pin="1234", amount="19.9")
        waiting = await execute(runtime, turn, run_id=amount)
        await runtime.approve(waiting.operation_id, **LEAD, arguments={"amount": amount})
        outputs.append(envelope(await execute(runtime, turn, run_id=amount)))
    assert outputs == [
        {"ok": True, "data": ["1234", "19.9"]},
        {"ok": True, "data": ["1234", "5"], "edited": {"amount": "5"}},
    ]


async def test_the_agents_model_reads_what_the_approver_changed(api, bank, ledger):
    runtime = Runtime([editable(bank)], ledger=ledger)
    with ScriptedModel([("create_refund", {"order_id": "O-1", "cents": 9000})], "It went through.") as model:
        run = await model.agent(runtime, api=api).run("Refund me.", caller=ANA)
        await runtime.approve(run.pending[0].id, **LEAD, arguments={"cents": 5000})
        run = await model.agent(runtime, api=api).resume(run.id, caller=ANA)
    assert (run.status, bank.paid) == ("completed", [("O-1", 5000)]) and "edited" in json.dumps(model.requests[-1])


@pytest.mark.parametrize(
    "options",
    [{"editable": ["cent"], "approval": True}, {"editable": ["cents"]}, {"hide": "card"}, {"require": "yes"}],
    ids=["no such parameter", "nothing to approve", "not a list", "not a function"],
)
def test_a_senseless_option_is_refused_at_definition(bank, options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        bank.tool(**options)
