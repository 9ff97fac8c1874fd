"""Approval in two phases, and the order of a turn's calls."""

import asyncio
import uuid

import pytest
from pydantic import BaseModel, Field, SecretStr
from support.bank import LEAD, becomes, call, envelope, execute, message, refund

from callwarden import Read, Runtime, ToolError, Write, tool

ON_ORDER = {"resource": "order:{order_id}"}


async def test_a_finished_sibling_is_replayed_when_the_turn_goes_on(bank, ledger):
    def restart():
        return Runtime([bank.tool(Write(dedupe=False), name="voucher"), bank.tool(approval=True)], ledger=ledger)

    turn = call("voucher", order_id="C-7", cents=5), refund()
    _, pending = await execute(restart(), *turn)
    await asyncio.gather(*(restart().approve(pending.operation_id, **LEAD) for _ in range(2)))
    assert bank.paid == [("C-7", 5)]
    for voucher, paid in await asyncio.gather(execute(restart(), *turn), execute(restart(), *turn)):
        assert envelope(voucher)["replayed"] and paid.status == "succeeded"
    operation = await restart().approve(pending.operation_id, **LEAD)
    assert [(d.action, d.by) for d in operation.decisions] == [("approved", "lead")]
    assert (operation.state, bank.paid) == ("succeeded", [("C-7", 5), ("O-1", 900)])


async def test_each_decision_is_bound_to_its_own_operation_and_a_denial_is_enforced(bank, ledger):
    runtime = Runtime([bank.tool(approval=True)], ledger=ledger)
    turn = refund(500), refund(90_000, "O-2")
    small, large = await execute(runtime, *turn)
    denied = await runtime.deny(large.operation_id, **LEAD, reason="Trop élevé.")
    await runtime.approve(small.operation_id, **LEAD)
    for result in [(await execute(runtime, *turn))[1], await execute(runtime, refund(90_000, "O-2"))]:
        assert (result.code, envelope(result)["error"]["retryable"]) == ("APPROVAL_DENIED", False)
        assert "Trop élevé." in message(result)
    assert (denied.decisions[0].by, denied.decisions[0].reason, bank.paid) == ("lead", "Trop élevé.", [("O-1", 500)])
    assert len(await runtime.operations(tenant="acme")) == 2
    assert (await execute(runtime, refund(90_000, "O-2"), run_id="run-2")).code == "APPROVAL_REQUIRED"


async def test_other_arguments_inherit_no_approval(bank, ledger):
    runtime = Runtime([bank.tool(approval=True)], ledger=ledger)
    await runtime.approve((await execute(runtime, refund(3000))).operation_id, **LEAD)
    assert ((await execute(runtime, refund(8000))).code, bank.paid) == ("APPROVAL_REQUIRED", [])


@pytest.mark.parametrize(
    ("condition", "status"),
    [
        (lambda ctx, args: args["cents"] > 1000, "succeeded"),
        (lambda ctx, args: asyncio.sleep(0, args["cents"] > 100), "awaiting_approval"),
        (lambda ctx, args: None, "awaiting_approval"),
        (lambda ctx, args: 1 / 0, "awaiting_approval"),
    ],
)
async def test_a_condition_that_gives_no_clear_answer_asks_for_approval(bank, condition, status):
    runtime = Runtime([bank.tool(approval=condition, preview=lambda ctx, args: 1 / 0)], ledger=":memory:")
    result = await execute(runtime, refund())
    preview = (await runtime.operation(result.operation_id, tenant="acme")).preview
    assert result.status == status and (status == "succeeded" or '"cents": 900' in preview)


@pytest.mark.parametrize("approved", [False, True])
async def test_an_approval_expires_and_frees_its_key(bank, ledger, approved):
    runtime, turn = (
        Runtime([bank.tool(Write(key=["order_id"]), approval=True)], ledger=ledger, approval_ttl=1.5),
        refund(),
    )
    pending = await execute(runtime, turn)
    if approved:
        await runtime.approve(pending.operation_id, **LEAD)
    await becomes(runtime, pending, "expired")
    assert [op.id for op in await runtime.operations(tenant="acme", state="expired")] == [pending.operation_id]
    assert await runtime.operations(tenant="acme", state="awaiting_approval") == []
    with pytest.raises(ValueError, match="expired"):
        await runtime.approve(pending.operation_id, **LEAD)
    assert [(await execute(runtime, c)).code for c in (turn, refund(5))] == ["APPROVAL_EXPIRED", "APPROVAL_REQUIRED"]


async def test_an_approval_does_not_carry_over_to_a_new_version(bank, ledger):
    old, new = (Runtime([bank.tool(Write(key=["order_id"]), approval=True, version=n)], ledger=ledger) for n in (1, 2))
    turn = refund()
    await old.approve((await execute(old, turn)).operation_id, **LEAD)
    assert [(await execute(new, c)).code for c in (turn, refund())] == ["UNSUPPORTED_VERSION", "APPROVAL_REQUIRED"]
    assert bank.paid == []


async def test_what_runs_is_what_was_approved_even_with_a_default_that_varies(ledger):
    @tool(Write(), approval=True)
    def pay(reference: uuid.UUID = Field(default_factory=uuid.uuid4)) -> str:  # noqa: B008
        """Pay."""
        return str(reference)

    runtime, turn = Runtime([pay], ledger=ledger), call("pay")
    approved = await runtime.approve((await execute(runtime, turn)).operation_id, **LEAD)
    assert envelope(await execute(runtime, turn))["data"] == approved.arguments["reference"]


async def test_an_approved_write_is_authorized_when_it_runs(bank, ledger):
    rights, turn = [True, False], refund()
    runtime = Runtime([bank.tool(approval=True)], ledger=ledger, authorize=lambda ctx, args: rights.pop(0))
    await runtime.approve((await execute(runtime, turn)).operation_id, **LEAD)
    assert ((await execute(runtime, turn)).code, bank.paid) == ("FORBIDDEN", [])


async def test_a_write_behind_a_pending_one_waits_with_it(bank, ledger):
    runtime = Runtime([bank.tool(approval=True, **ON_ORDER), bank.tool(name="ship", **ON_ORDER)], ledger=ledger)
    turn = refund(), call("ship", order_id="O-1", cents=1), call("ship", order_id="O-2", cents=2)
    results = await execute(runtime, *turn)
    assert [r.status for r in results] == ["awaiting_approval", "awaiting_approval", "succeeded"]
    await runtime.approve(results[0].operation_id, **LEAD)
    await execute(runtime, *turn)
    assert bank.paid == [("O-2", 2), ("O-1", 900), ("O-1", 1)]


@pytest.mark.parametrize(
    ("first", "codes"),
    [
        ({"order_id": "O-1", "cents": 9}, ["DECLINED", "DEPENDENCY_FAILED", None]),
        ({"order_id": "O-1", "cents": "9"}, ["INVALID_ARGUMENTS", "DEPENDENCY_FAILED", None]),
        ({"cents": 9}, ["INVALID_ARGUMENTS", "DEPENDENCY_FAILED", "DEPENDENCY_FAILED"]),
    ],
)
async def test_a_write_behind_a_failed_one_on_its_resource_is_not_run(bank, first, codes):
    runtime = Runtime([bank.tool(None, "declined", **ON_ORDER), bank.tool(name="ship", **ON_ORDER)], ledger=":memory:")
    ships = (call("ship", order_id=order_id, cents=1) for order_id in ("O-1", "O-2"))
    assert [r.code for r in await execute(runtime, call("create_refund", **first), *ships)] == codes


async def test_calls_on_one_order_keep_their_order_while_another_order_overlaps():
    addresses, other_was_read = {"O-1": "old", "O-2": "old"}, asyncio.Event()

    @tool(Write(), **ON_ORDER)
    async def update_address(order_id: str) -> None:
        """Move an order."""
        await other_was_read.wait()
        addresses[order_id] = "new"

    @tool(Read(), **ON_ORDER)
    async def get_order(order_id: str) -> str:
        """Read an order."""
        other_was_read.set()
        return addresses[order_id]

    turn = call("update_address", order_id="O-1"), call("get_order", order_id="O-1"), call("get_order", order_id="O-2")
    results = await execute(Runtime([update_address, get_order], ledger=":memory:"), *turn)
    assert [(r.call_id, envelope(r)["data"]) for r in results] == list(
        zip([c.id for c in turn], [None, "new", "old"], strict=True)
    )


async def test_after_reorders_a_turn_and_leaves_the_rest_as_it_was(bank):
    tools = [bank.tool(name="ship", after=["create_refund"]), bank.tool(), bank.tool(name="note")]
    turn = [call(name, order_id=name, cents=1) for name in ("ship", "note", "create_refund")]
    results = await execute(Runtime(tools, ledger=":memory:"), *turn)
    assert [order_id for order_id, _ in bank.paid] == ["note", "create_refund", "ship"]
    assert [r.tool for r in results] == ["ship", "note", "create_refund"]


async def test_writes_on_one_resource_exclude_each_other_across_workers(ledger):
    balance = [0]

    @tool(Write(), resource="account", timeout=120)
    async def add(cents: int) -> None:
        """Add to the balance."""
        before = balance[0]
        await asyncio.sleep(0.001)
        balance[0] = before + cents

    workers = [Runtime([add], ledger=ledger) for _ in range(3)] * 20
    await asyncio.gather(*(execute(w, call("add", cents=1), run_id=f"run-{n}") for n, w in enumerate(workers)))
    assert balance == [60]


async def test_an_approved_secret_runs_beside_a_default_that_varies():
    class Payment(BaseModel):
        pin: SecretStr
        reference: uuid.UUID = Field(default_factory=uuid.uuid4)

    @tool(Write(), approval=True)
    def pay(payment: Payment) -> list:
        """Pay."""
        return [payment.pin.get_secret_value(), payment.reference]

    runtime, turn = Runtime([pay], ledger=":memory:"), call("pay", payment={"pin": "1234", "reference": None})
    approved = await runtime.approve((await execute(runtime, turn)).operation_id, **LEAD)
    assert envelope(await execute(runtime, turn))["data"] == ["1234", approved.arguments["payment"]["reference"]]


@pytest.mark.parametrize(("allowed", "code"), [(True, "NO_ORDER"), (False, "FORBIDDEN")])
async def test_a_resource_callback_tells_a_forbidden_caller_nothing(bank, allowed, code):
    def locate(ctx, args):
        raise ToolError("NO_ORDER", "No such order.")

    runtime = Runtime([bank.tool(resource=locate)], ledger=":memory:", authorize=lambda ctx, args: allowed)
    assert (await execute(runtime, refund())).code == code
