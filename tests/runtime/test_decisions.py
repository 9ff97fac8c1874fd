"""Listing, deciding and deleting."""

from pathlib import Path

import pytest
from support.bank import ANA, BEN, EVE, LEAD, call, execute, refund

from callwarden import Runtime, Write
from callwarden.ledger._states import MOVES
from callwarden.testing import ScriptedModel


async def test_listing_is_paged_and_all_tenants_is_explicit(bank, ledger):
    runtime = Runtime([bank.tool(None, None, "declined")], ledger=ledger)
    ids = [(await execute(runtime, refund(n))).operation_id for n in range(5)]
    foreign = (await execute(runtime, refund(), caller=EVE)).operation_id

    async def listed(**options):
        return [operation.id for operation in await runtime.operations(**options)]

    assert await listed(tenant="acme") == ids and await listed(all_tenants=True, after=ids[3]) == [ids[4], foreign]
    assert await listed(tenant="acme", state="succeeded", limit=2, after=ids[0]) == ids[2:4]
    assert await listed(tenant="acme", newest_first=True, limit=2, after=ids[3]) == [ids[2], ids[1]]
    for options, error in [
        ({"tenant": None}, TypeError),
        ({"tenant": "acme", "all_tenants": True}, TypeError),
        ({"tenant": "acme", "state": "done"}, ValueError),
        ({"tenant": "acme", "after": foreign}, LookupError),
    ]:
        with pytest.raises(error):
            await listed(**options)


DECISIONS = {
    "approve": {"by": "lead"},
    "deny": {"by": "lead"},
    "resolve": {"by": "lead", "happened": True},
    "release": {"by": "lead"},
}


@pytest.mark.parametrize("method", [*DECISIONS, "operation", "reconcile"])
async def test_another_tenants_id_is_exactly_a_missing_one(bank, method):
    runtime = Runtime([bank.tool(approval=True)], ledger=":memory:")
    real, errors = (await execute(runtime, refund())).operation_id, set()
    for id in (real, "op_missing"):
        with pytest.raises(LookupError) as caught:
            await getattr(runtime, method)(id, tenant="globex", **DECISIONS.get(method, {}))
        errors.add(repr(caught.value).replace(id, "ID"))
    assert len(errors) == 1


@pytest.mark.parametrize("method", DECISIONS)
@pytest.mark.parametrize(
    ("state", "outcomes"),
    [
        ("awaiting_approval", {"approve": "approved", "deny": "denied"}),
        ("approved", {"approve": "approved", "deny": "denied"}),
        ("denied", {"deny": "denied", "release": "denied"}),
        ("unknown", {"resolve": "succeeded"}),
        ("succeeded", {"release": "succeeded"}),
        ("failed", {"release": "failed"}),
    ],
)
async def test_a_decision_outside_the_table_raises_and_one_made_twice_does_nothing(bank, state, outcomes, method):
    fault = {"unknown": "reply lost", "failed": "declined"}.get(state)
    runtime = Runtime(
        [bank.tool(None, fault, approval=state in ("awaiting_approval", "approved", "denied"))], ledger=":memory:"
    )
    id = (await execute(runtime, refund())).operation_id
    if earlier := {"approved": runtime.approve, "denied": runtime.deny}.get(state):
        await earlier(id, **LEAD)

    def decide():
        return getattr(runtime, method)(id, tenant="acme", **DECISIONS[method])

    if method in outcomes:
        once = await decide()
        assert once.state == outcomes[method] in (state, *MOVES[state]) and await decide() == once
    else:
        with pytest.raises(ValueError, match=state):
            await decide()


async def test_prune_spares_what_is_open_or_still_protects(bank, ledger):
    tools = [
        bank.tool(None, None, "declined", "reply lost", "reply lost"),
        bank.tool(Write(key=["order_id"]), name="keyed"),
        bank.tool(name="asking", approval=True),
    ]
    runtime = Runtime(tools, ledger=ledger)
    *_, unknown, untold = [await execute(runtime, refund(n), run_id=f"run-{n}") for n in range(4)]
    await runtime.resolve(untold.operation_id, **LEAD, happened=True)
    keyed, pending = [await execute(runtime, call(n, order_id="O", cents=1), run_id=n) for n in ("keyed", "asking")]
    await execute(runtime, refund(), caller=EVE)

    async def left():
        return [operation.id for operation in await runtime.operations(tenant="acme")]

    assert (await runtime.prune(tenant="acme", older_than=3600)).operations == 0
    assert (await runtime.prune(tenant="acme", older_than=0, dry_run=True)).operations == 2 and len(await left()) == 6
    assert (await runtime.prune(tenant="acme", older_than=0)).operations == 2
    assert await left() == [r.operation_id for r in (unknown, untold, keyed, pending)]
    assert (await runtime.prune(all_tenants=True, older_than=0, live_keys=True)).operations == 2
    assert await left() == [r.operation_id for r in (unknown, untold, pending)]


@pytest.mark.parametrize(
    ("effect", "options"),
    [(Write(), {"resource": "order:{order_id}"}), (Write(dedupe=False), {})],
    ids=["resource", "setter"],
)
async def test_prune_keeps_the_write_that_has_overwritten_an_untold_success(bank, ledger, effect, options):
    runtime = Runtime([bank.tool(effect, "reply lost", **options)], ledger=ledger)
    untold = await execute(runtime, refund(1), run_id="run-1")
    await runtime.resolve(untold.operation_id, **LEAD, happened=True)
    later = await execute(runtime, refund(2), run_id="run-2", caller=BEN if options else ANA)
    assert later.status == "succeeded"
    await runtime.prune(tenant="acme", older_than=0)
    assert (await execute(runtime, refund(1), run_id="run-3")).code == "CONFLICT"


async def test_prune_keeps_the_finished_writes_of_an_own_loops_paused_turn(bank, ledger):
    runtime = Runtime([bank.tool(name="voucher"), bank.tool(approval=True)], ledger=ledger)
    turn = [call("voucher", order_id="V", cents=5), refund()]
    _, pending = await execute(runtime, *turn)
    assert (await runtime.prune(tenant="acme", older_than=0)).operations == 0
    await runtime.approve(pending.operation_id, **LEAD)
    await execute(runtime, *turn)
    assert bank.paid == [("V", 5), ("O-1", 900)]


async def test_prune_keeps_the_writes_of_a_run_that_can_be_resumed_and_its_conversation(bank, ledger):
    runtime = Runtime([bank.tool(Write(dedupe=False)), bank.tool(name="asking", approval=True)], ledger=ledger)
    arguments = {"order_id": "O-1", "cents": 1}
    with ScriptedModel("Hi.", "Hi.", [("create_refund", arguments), ("asking", arguments)], "It was refused.") as model:
        agent = model.agent(runtime)
        await agent.run("Alone.", caller=ANA)
        await agent.run("First.", caller=ANA, conversation_id="c")
        paused = await agent.run("Second.", caller=ANA, conversation_id="c")
        await runtime.deny(paused.pending[0].id, **LEAD)
        early = await runtime.prune(tenant="acme", older_than=0)
        await agent.resume(paused.id, caller=ANA)
    late = await runtime.prune(tenant="acme", older_than=0)
    assert [(early.runs, early.operations), (late.runs, late.operations), len(bank.paid)] == [(1, 0), (2, 2), 1]


async def test_erase_leaves_nothing_of_one_user_and_all_of_the_others(bank, ledger):
    runtime = Runtime([bank.tool(None, "reply lost")], ledger=ledger)
    await execute(runtime, refund(reason="CANARY"))
    for caller in (BEN, EVE):
        await execute(runtime, refund(), caller=caller)
    with ScriptedModel("Hi.") as model:
        await model.agent(runtime).run("CANARY", caller=ANA)
    with pytest.raises(ValueError, match="unknown"):
        await runtime.erase(tenant="acme", user="ana")
    with pytest.raises(TypeError):
        await runtime.erase(tenant="acme", user=None)
    erased = await runtime.erase(tenant="acme", user="ana", force=True)
    assert (erased.operations, erased.runs) == (1, 1)
    assert not any(b"CANARY" in file.read_bytes() for file in Path(ledger).parent.glob("ledger.db*"))
    assert (await runtime.erase(tenant="acme", all_users=True)).operations == 1
    assert [operation.caller for operation in await runtime.operations(all_tenants=True)] == [EVE]
