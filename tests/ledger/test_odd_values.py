"""One odd value in one operation must not make it, or the listing that it is in, unreadable."""

import pytest
from support.bank import LEAD, call, execute, refund

from callwarden import Runtime, Write, tool


async def test_an_integer_too_long_for_python_is_read_as_text(ledger):
    @tool(Write(key=["name"]))
    def store_power(name: str, exponent: int) -> dict:
        """Store a power of ten."""
        return {"exponent": exponent, "power": 10**exponent}

    async with Runtime([store_power], ledger=ledger) as runtime:
        assert (await execute(runtime, call("store_power", name="n", exponent=5000))).status == "succeeded"
        other = await execute(runtime, call("store_power", name="n", exponent=1), run_id="run-2")
        [operation] = await runtime.operations(tenant="acme")
    assert (operation.result, other.code) == ({"exponent": 5000, "power": "1" + "0" * 5000}, "CONFLICT")


async def test_a_request_that_expires_after_the_year_9999_is_listed(bank, ledger):
    async with Runtime([bank.tool(approval=True)], ledger=ledger, approval_ttl=1e18) as runtime:
        await execute(runtime, refund())
        assert [operation.expires_at.year for operation in await runtime.operations(tenant="acme")] == [9999]


@pytest.mark.parametrize("size", [1, 50_000], ids=["whole", "cut"])
async def test_an_operator_may_type_a_lone_surrogate(bank, ledger, size):
    odd = "caf\udce9"
    async with Runtime([bank.tool(None, "reply lost")], ledger=ledger) as runtime:
        id = (await execute(runtime, refund())).operation_id
        with pytest.raises(LookupError):
            await runtime.resolve(odd, **LEAD, happened=True)
        with pytest.raises(LookupError):
            await runtime.resolve(id, tenant=odd, by="lead", happened=True)
        await runtime.resolve(id, tenant="acme", by=odd, happened=True, result={"note": [odd] * size})
        [operation] = await runtime.operations(tenant="acme")
    assert (operation.decisions[-1].by, operation.result["note"][0]) == (odd, odd)


async def test_a_result_with_no_json_form_is_refused_and_settles_nothing(bank, ledger):
    async with Runtime([bank.tool(None, "reply lost")], ledger=ledger) as runtime:
        id = (await execute(runtime, refund())).operation_id
        for result in ({"caf\udce9": 1}, object()):
            with pytest.raises(ValueError, match="result") as caught:
                await runtime.resolve(id, **LEAD, happened=True, result=result)
            assert not isinstance(caught.value, UnicodeError)
        assert (await runtime.operation(id, tenant="acme")).state == "unknown"
