"""Finding operations, and what erasing and pruning do to keys and totals."""

import asyncio
from datetime import datetime
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import BaseModel, Field
from support.bank import BEN, EVE, call, execute, refund

from callwarden import Caller, Limit, Runtime, Tool, Write, tool

ON_ORDER = {"resource": "order:{order_id}"}
CANARY = Caller(tenant="acme", user="CANARY")


async def test_operations_are_filtered_by_user_tool_resource_run_and_time(bank, ledger):
    runtime = Runtime([bank.tool(**ON_ORDER), bank.tool(name="credit", **ON_ORDER)], ledger=ledger)
    look_alike = '"run_id":"r%1","conversation_id":'
    for each, options in [
        (refund(0), {"run_id": "r%1"}),
        (call("credit", order_id="O-1", cents=1), {"run_id": "r%1", "caller": BEN}),
        (refund(2, "O-2", reason=look_alike), {"run_id": "R%1"}),
        (refund(3), {"run_id": "r%1", "caller": EVE}),
    ]:
        await execute(runtime, each, **options)
        await asyncio.sleep(0.005)

    async def found(**filters):
        return [each.arguments["cents"] for each in await runtime.operations(tenant="acme", **filters)]

    second = (await runtime.operations(tenant="acme"))[1]
    assert (await found(user="ana"), await found(tool="credit")) == ([0, 2], [1])
    assert (await found(resource="order:O-1"), await found(resource="order:O-1", user="ben")) == ([0, 1], [1])
    assert (await found(run_id="r%1"), await found(run_id="r%1", user="ana")) == ([0, 1], [0])
    assert (await found(since=second.created_at), await found(until=second.created_at)) == ([1, 2], [0])
    assert await found(user="ana", state="succeeded", newest_first=True, limit=1) == [2]
    with pytest.raises(ValueError, match="tenant"):
        await runtime.operations(all_tenants=True, user="ana")
    with pytest.raises(TypeError, match="time zone"):
        await found(since=datetime(2026, 1, 1))


def shop(bank, ledger, **window):
    limits = [Limit(per, at_most=1000, of="cents", per=per, **window) for per in ("user", "tenant")]
    return Runtime([bank.tool(Write(key=["order_id"]), limits=limits)], ledger=ledger)


async def stored(runtime, table):
    query = f"select * from callwarden_{table}"
    return await runtime._ledger.read(lambda tx: tx.connection.exec_driver_sql(query).all())


@pytest.mark.parametrize("who", [{"user": "CANARY"}, {"all_users": True}], ids=["a user", "the tenant"])
@pytest.mark.parametrize(("keep", "codes"), [(True, ["CONFLICT", "LIMIT_EXCEEDED"]), (False, [None, None])])
async def test_erasing_a_person_can_keep_their_keys_and_totals(bank, ledger, who, keep, codes):
    runtime = shop(bank, ledger)
    await execute(runtime, refund(600), caller=CANARY)
    for _ in range(2):
        await runtime.erase(tenant="acme", **who, keep_keys_and_totals=keep)
    assert await runtime.operations(tenant="acme") == [] and "CANARY" not in repr(await stored(runtime, "totals"))
    assert not any(b"CANARY" in file.read_bytes() for file in Path(ledger).parent.glob("ledger.db*"))
    assert [(await execute(runtime, each)).code for each in (refund(1), refund(600, "O-2"))] == codes


async def test_a_kept_key_stops_its_own_values_also_after_a_rename_but_not_their_mirror_image(ledger):
    def transfers(source, target):
        memo = {"type": ["object", "null"], "properties": {"text": {"type": "string"}}}
        properties = {source: {"type": "string"}, target: {"type": "string"}, "memo": memo}
        parameters = {"type": "object", "properties": properties}
        definition = {"name": "transfer", "description": "Move money.", "parameters": parameters}
        transfer = Tool.from_schema(definition, lambda ctx, args: "moved", Write(key=[source, target]))
        return Runtime([transfer], ledger=ledger)

    runtime = transfers("debit", "credit")
    await execute(runtime, call("transfer", debit="A", credit="B", memo={"text": "rent"}), caller=CANARY)
    await runtime.erase(tenant="acme", user="CANARY", keep_keys_and_totals=True)
    renamed = await execute(transfers("source", "target"), call("transfer", source="A", target="B", memo=None))
    same = await execute(runtime, call("transfer", debit="A", credit="B", memo=None))
    mirror = await execute(runtime, call("transfer", debit="B", credit="A", memo=None))
    assert [each.code for each in (renamed, same, mirror)] == ["CONFLICT", "CONFLICT", None]


async def test_the_mirror_image_of_a_kept_key_runs_also_if_its_fields_are_nested_or_have_aliases(ledger):
    class Account(BaseModel):
        number: str = Field(alias="iban")

    @tool(Write(key=["from_.number", "to.number"]))
    def transfer(from_: Annotated[Account, Field(alias="from")], to: Account) -> None:
        """Move money."""

    there, back = (call("transfer", **{"from": {"iban": a}, "to": {"iban": b}}) for a, b in ("AB", "BA"))
    runtime = Runtime([transfer], ledger=ledger)
    await execute(runtime, there, caller=CANARY)
    await runtime.erase(tenant="acme", user="CANARY", keep_keys_and_totals=True)
    assert [(await execute(runtime, each)).code for each in (there, back)] == ["CONFLICT", None]


async def test_erasing_one_user_leaves_the_shares_of_the_others(bank, ledger):
    runtime = shop(bank, ledger)
    await execute(runtime, refund(300), caller=CANARY)
    await execute(runtime, refund(600, "O-2"), caller=BEN)
    await runtime.erase(tenant="acme", user="CANARY")
    assert [(await execute(runtime, refund(cents, "O-3"))).code for cents in (401, 400)] == ["LIMIT_EXCEEDED", None]


async def test_prune_deletes_only_what_has_left_its_window(bank, ledger):
    runtime = shop(bank, ledger, within=2)
    await execute(runtime, refund(600), caller=CANARY)
    await asyncio.sleep(2.05)
    await execute(runtime, refund(600, "O-2"))
    await runtime.prune(tenant="acme", older_than=0)
    assert [len(await stored(runtime, table)) for table in ("totals", "shares")] == [2, 2]
    assert (await execute(runtime, refund(600, "O-3"), caller=BEN)).code == "LIMIT_EXCEEDED"
