"""A decision in the console is the same decision as one made through the runtime."""

import httpx
import pytest

from callwarden import Call, Caller, Retry, Runtime, Write, tool
from callwarden.console._app import make_app
from callwarden.console._decisions import stamp


@pytest.mark.parametrize(("max_output", "length"), [(200, 1_000), (60_000, 40_000)], ids=["lower", "higher"])
async def test_a_result_typed_in_the_console_obeys_the_tools_max_output(max_output, length):
    @tool(Write(key=["order_id"], retry=Retry(attempts=1)), max_output=max_output)
    def refund(order_id: str) -> str:
        """Refund an order."""
        raise ConnectionError

    async with Runtime([refund], ledger=":memory:") as runtime:

        async def call(order_id, run_id):
            calls = [Call(id="c", name="refund", arguments={"order_id": order_id})]
            return (await runtime.execute(calls, caller=Caller(tenant="acme"), run_id=run_id))[0]

        in_console = await runtime.operation((await call("A", "a")).operation_id, tenant="acme")
        in_code = (await call("B", "b")).operation_id
        text = "x" * length

        app = make_app(runtime, tenant="acme", by="ines", token="secret")
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as browser:
            form = {"seen": stamp(in_console), "happened": "yes", "result": f'"{text}"'}
            answer = await browser.post(f"/operations/{in_console.id}/resolve?token=secret", data=form)
        await runtime.resolve(in_code, tenant="acme", by="ines", happened=True, result=text)

        assert "click=recorded" in answer.headers["location"]
        replay = await call("A", "a again")
        assert replay.status == "succeeded" and len(replay.output) <= max_output
        assert (text in replay.output) == (length < max_output)
        assert replay.output == (await call("B", "b again")).output
