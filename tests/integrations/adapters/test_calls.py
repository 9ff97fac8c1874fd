"""What every adapter promises of a call and its retries, with the scripted model."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from pydantic import BaseModel, Field
from support.command import execute
from support.frameworks import (
    CALLER,
    GRAPHS,
    SMALL,
    OpenAIAgents,
    PydanticAI,
    codes,
    heard,
    refund,
    scripted,
    whoami,
)

from callwarden import Call, Context, Read, Runtime, Write, tool
from callwarden.testing import Fault, Step, inject


class Part(BaseModel):
    title: str = Field(pattern="^[a-z]+$")
    parts: "list[Part]"


@tool(Read(), name="catalogue.build")
def build(part: Part, spare: Part | None = None, count: int = Field(default=1, ge=1)) -> int:
    """Build a part."""
    return count


async def test_the_model_gets_the_strict_definitions_as_they_are(driver):
    runtime = Runtime([build, whoami])
    name = runtime.definitions("responses")[0]["name"]
    with scripted([(name, {"part": {"title": "a", "parts": []}, "spare": None, "count": None})]) as model:
        await driver(runtime, model.base_url).run(None)  # reads need no context
    api = "chat" if "messages" in model.requests[0] else "responses"
    sent = [{key: value for key, value in each.items() if value is not None} for each in model.requests[0]["tools"]]
    assert sent == runtime.definitions(api)
    assert heard(model) == [{"ok": True, "data": 1}]


@pytest.mark.parametrize("shape", [lambda request: request, vars], ids=["object", "mapping"])
async def test_caller_run_and_deps_come_from_the_context(driver, runtime, asked, shape):
    with scripted([("whoami", {"config": "mine", "runtime": 3})]) as model:
        await driver(runtime, model.base_url).run(shape(asked))
    assert heard(model)[0]["data"] == {"user": "u1", "run": "message-1", "deps": "Bank", "config": "mine"}


async def test_without_deps_handlers_get_the_context_and_its_conversation_is_stored(driver, sqlite):
    @tool(Write())
    def note(ctx: Context) -> str:
        """Take a note."""
        return ctx.deps["mine"]

    async with Runtime([note], ledger=sqlite) as runtime:
        with scripted([("note", {})]) as model:
            await driver(runtime, model.base_url).run(
                {"caller": CALLER, "run_id": "r", "conversation_id": "c", "mine": "kept"}
            )
        [made] = await runtime.operations(tenant="acme")
    assert (made.result, made.conversation_id) == ("kept", "c")


@pytest.mark.parametrize("forgotten", ["caller", "run_id", "everything"])
async def test_a_forgotten_context_raises(driver, runtime, asked, bank, forgotten):
    request = None if forgotten == "everything" else replace(asked, **{forgotten: None})
    with scripted([SMALL]) as model, pytest.raises(Exception, match="needs `caller` and `run_id`"):
        await driver(runtime, model.base_url).run(request)
    assert bank.paid == []


def test_the_sync_entry_point_pays_once(driver, sqlite, asked, bank):
    # On a thread, as two of the frameworks leave their loop on the thread that called them.
    with Runtime([refund], ledger=sqlite) as runtime, scripted([SMALL, SMALL]) as model, ThreadPoolExecutor() as pool:
        assert pool.submit(driver(runtime, model.base_url).run_sync, asked).result() == "End."
    assert bank.paid == [["A", 900]] and codes(model) == [None, None]


async def test_a_retried_run_replays_and_a_new_message_pays_again(driver, runtime, asked, bank):
    with scripted([SMALL], Step.error(500), [SMALL], "End.", [SMALL]) as model:
        agent = driver(runtime, model.base_url)
        with pytest.raises(Exception, match="500"):
            await agent.run(asked)
        first = await agent.run(asked)
        assert heard(model)[0]["replayed"] and len(bank.paid) == 1
        await agent.run(replace(asked, run_id="message-2"), after=first)
    assert len(bank.paid) == 2


async def test_an_unknown_write_reaches_the_model_and_is_not_repeated(driver, runtime, asked, bank):
    faulty = inject(runtime, {refund: Fault.lose_reply(times=1)})
    with scripted([SMALL], [SMALL], [("refund", {"order_id": "A", "cents": 901})]) as model:
        await driver(faulty, model.base_url).run(asked)
    assert codes(model) == ["OUTCOME_UNKNOWN", "OUTCOME_UNKNOWN", "HELD"] and len(bank.paid) == 1


async def test_failures_reach_the_model_as_envelopes_and_use_up_no_retries(driver, runtime, asked):
    wrong = ("refund", {"order_id": "A", "cents": "5000"})
    with scripted([wrong], [wrong], [wrong], [SMALL]) as model:
        stop = await driver(inject(runtime, {refund: Fault.fail()}), model.base_url).run(asked)
    assert stop.text == "End." and codes(model) == [*["INVALID_ARGUMENTS"] * 3, "SERVICE_FAILED"]


async def test_parallel_updates_of_one_record_exclude_each_other(driver, sqlite, asked):
    balance = [0]

    @tool(Write(), resource="account")
    async def credit(cents: int) -> int:
        """Credit the account."""
        before = balance[0]
        await asyncio.sleep(0.02)
        balance[0] = before + cents
        return balance[0]

    async with Runtime([credit], ledger=sqlite) as runtime:
        with scripted([("credit", {"cents": cents}) for cents in (1, 10, 100)]) as model:
            await driver(runtime, model.base_url).run(asked)
    assert balance == [111]


async def test_a_cancelled_run_leaves_its_write_unknown_and_the_retry_does_not_repeat_it(driver, sqlite, asked, bank):
    sent = asyncio.Event()

    async def slow(ctx, args):
        bank.pay(args["order_id"], args["cents"])
        sent.set()
        await asyncio.Event().wait()

    async with Runtime([refund._replace(handler=slow)], ledger=sqlite) as runtime:
        with scripted([SMALL], [SMALL]) as model:
            agent = driver(runtime, model.base_url)
            first = asyncio.create_task(agent.run(asked))
            await sent.wait()
            first.cancel()
            await asyncio.wait([first])
            await agent.run(asked)
    assert codes(model) == ["OUTCOME_UNKNOWN"] and len(bank.paid) == 1


@pytest.mark.parametrize("driver", [PydanticAI, *GRAPHS])  # the Agents SDK refuses a reused id itself
async def test_a_reused_call_id_is_a_new_call(driver, sqlite, asked):
    seen = []

    @tool(Write(dedupe=False))
    def set_mode(mode: str) -> None:
        """Set the mode."""
        seen.append(mode)

    async with Runtime([set_mode], ledger=sqlite) as runtime:
        with scripted(*([Call(id="call_0", name="set_mode", arguments={"mode": mode})] for mode in "aba")) as model:
            await driver(runtime, model.base_url).run(asked)
    assert seen == ["a", "b", "a"]


@pytest.mark.parametrize("driver", [PydanticAI, *GRAPHS])
async def test_a_cut_reply_runs_no_write(driver, runtime, asked, bank):
    with scripted(Step.cut([SMALL])) as model:
        await driver(runtime, model.base_url).run(asked)
    assert codes(model) == ["INVALID_ARGUMENTS"] and bank.paid == []


@pytest.mark.parametrize("driver", [OpenAIAgents, PydanticAI])
@pytest.mark.parametrize("text", ['{"config": "a', '{"config": "a", "config": "b"}', "[1]"])
async def test_arguments_that_are_no_sound_json_get_our_envelope(driver, runtime, asked, text):
    with scripted([("whoami", text)]) as model:
        await driver(runtime, model.base_url).run(asked)
    assert codes(model) == ["INVALID_ARGUMENTS"]


@pytest.mark.parametrize(
    ("module", "missing", "extra"),
    [
        ("openai_agents", "agents", "openai-agents"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("langchain", "langgraph", "langchain"),
    ],
)
def test_a_missing_extra_names_the_command_that_installs_it(module, missing, extra):
    code = f"import sys; sys.modules[{missing!r}] = None; import callwarden.integrations.{module}"
    last = execute([sys.executable, "-c", code]).stderr.splitlines()[-1]
    assert last.startswith("ImportError") and last.endswith(f'pip install ".[{extra}]"')
