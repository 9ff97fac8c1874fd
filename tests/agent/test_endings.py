"""A write runs only from a reply that is known to have ended normally, in the loop and in `execute`."""

import pytest
from support.agent_tools import ANA, LOOKUP, REFUND, codes, get_order, raw_reply, refunder

from callwarden import ModelError, Runtime
from callwarden.testing import ScriptedModel, Step


def reply(api, ending):
    return raw_reply(api, LOOKUP + REFUND, ending)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("model_context_window_exceeded", ["INVALID_ARGUMENTS"] * 2),
        ("invented_next_year", ["INVALID_ARGUMENTS"] * 2),
        (None, [None, "INVALID_ARGUMENTS"]),
        ("completed", [None, None]),
    ],
)
async def test_only_a_normal_ending_lets_a_write_run(api, ending, expected):
    paid = []
    runtime = Runtime([get_order, refunder(paid)], ledger=":memory:")
    with ScriptedModel(Step.raw(reply(api, ending)), "Voilà.", "Voilà.") as model:
        run = await model.agent(runtime, api=api).run("?", caller=ANA)
    results = await runtime.execute(reply(api, ending), caller=ANA, run_id="own loop")
    assert codes(run) == [result.code for result in results] == expected
    assert bool(paid) == (ending == "completed")


@pytest.mark.parametrize(
    "malformed",
    [
        Step.error(400, code="tool_use_failed"),
        Step.raw(reply("chat", "function_call_filter: MALFORMED_FUNCTION_CALL")),
        Step.raw(reply("chat", "network_error")),
    ],
)
async def test_a_call_that_the_server_could_not_read_is_asked_for_again(malformed):
    paid = []
    runtime = Runtime([get_order, refunder(paid)], ledger=":memory:")
    with ScriptedModel(malformed, LOOKUP, "Shipped.", always=malformed) as model:
        run = await model.agent(runtime, api="chat").run("?", caller=ANA)
        with pytest.raises(ModelError, match="3 attempts"):
            await model.agent(runtime, api="chat").run("?", caller=ANA)
    assert (run.text, codes(run), paid) == ("Shipped.", [None], [])


async def test_an_error_keeps_the_wait_that_the_server_asked_for():
    body = {"error": {"code": 429, "details": [{"retryDelay": "600s"}]}}
    with ScriptedModel(Step.raw(body, status=429)) as model, pytest.raises(ModelError, match="wait 600 s") as caught:
        await model.agent(Runtime([]), api="chat").run("?")
    assert caught.value._retry_after == 600
