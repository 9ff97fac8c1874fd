"""What every adapter promises, on the real frameworks and the scripted model."""

import asyncio
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import agents
import frameworks
import pytest
from command import execute
from frameworks import (
    CALLER,
    DRIVERS,
    Bank,
    CreateAgent,
    Decision,
    OpenAIAgents,
    PydanticAI,
    Request,
    ToolNodeGraph,
    codes,
    heard,
    refund,
    whoami,
)
from langchain.agents.middleware import ToolRetryMiddleware, wrap_tool_call
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command
from pydantic import BaseModel, Field
from pydantic_ai import ToolApproved
from pydantic_ai.capabilities import HandleDeferredToolCalls

from callwarden import Call, Context, Read, Runtime, Write, tool
from callwarden.integrations.langchain import tools
from callwarden.integrations.pydantic_ai import toolset
from callwarden.testing import Fault, ScriptedModel, Step, inject

SMALL = ("refund", {"order_id": "A", "cents": 900})
LARGE = ("refund", {"order_id": "A", "cents": 5000})
OTHER = ("refund", {"order_id": "B", "cents": 7000})
YES, NO = Decision(True), Decision(False, "auditor", "Too much.")
GRAPHS = [CreateAgent, ToolNodeGraph]


def on(*drivers):
    return pytest.mark.parametrize("driver", drivers)


@pytest.fixture(autouse=True)
def no_trace_uploads(monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


@pytest.fixture(params=DRIVERS.values())
def driver(request):
    return request.param


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path / "bank")


@pytest.fixture
def asked(bank):
    return Request(deps=bank)


@pytest.fixture
async def runtime(sqlite):
    async with Runtime([whoami, refund], ledger=sqlite) as made:
        yield made


def scripted(*turns):
    return ScriptedModel(*turns, always=lambda request: "End.")


async def decisions(runtime):
    return [[(d.action, d.by) for d in each.decisions] for each in await runtime.operations(tenant="acme")]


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
        await agent.run(asked)
        assert heard(model)[0]["replayed"] and len(bank.paid) == 1
        await agent.run(replace(asked, run_id="message-2"))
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


@on(PydanticAI, *GRAPHS)  # the Agents SDK refuses a reused id itself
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


@on(PydanticAI, *GRAPHS)
async def test_an_approval_does_not_pass_to_a_later_call_with_the_same_id(driver, runtime, asked, bank):
    with scripted(*([Call(id="call_0", name=name, arguments=sent)] for name, sent in (LARGE, OTHER))) as model:
        agent = driver(runtime, model.base_url)
        second = await agent.resume(await agent.run(asked), asked, YES)
        assert [each["preview"] for each in second.pending] == ["Refund 7000 on B"]
        await agent.resume(second, asked, NO)
    assert bank.paid == [["A", 5000]]
    assert await decisions(runtime) == [[("approved", "lead")], [("denied", "auditor")]]


@on(PydanticAI, *GRAPHS)
async def test_a_cut_reply_runs_no_write(driver, runtime, asked, bank):
    with scripted(Step.cut([SMALL])) as model:
        await driver(runtime, model.base_url).run(asked)
    assert codes(model) == ["INVALID_ARGUMENTS"] and bank.paid == []


async def test_an_approval_pauses_is_recorded_and_pays_once_when_sent_twice(driver, runtime, asked, bank):
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        [made] = await runtime.operations(tenant="acme", state="awaiting_approval")
        assert [(each["operation_id"], each["preview"]) for each in stop.pending] == [(made.id, "Refund 5000 on A")]
        assert bank.paid == []
        for _ in range(2):
            assert (await agent.resume(stop, asked, YES)).text == "End."
    assert bank.paid == [["A", 5000]] and heard(model)[0]["replayed"]
    assert await decisions(runtime) == [[("approved", "lead")]]


async def test_a_rejection_is_recorded_and_outlasts_a_later_approval(driver, runtime, asked, bank):
    with scripted([LARGE], [LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        assert (await agent.resume(stop, asked, NO)).text == "End."
        assert "Too much." in str(heard(model)[0]) and heard(model)[1]["error"]["code"] == "APPROVAL_DENIED"
        await agent.resume(stop, asked, YES)
    assert codes(model) == ["APPROVAL_DENIED"] and bank.paid == []
    assert await decisions(runtime) == [[("denied", "auditor")]]


@pytest.mark.parametrize(("decide", "code", "payments"), [("approve", None, 1), ("deny", "APPROVAL_DENIED", 0)])
async def test_a_decision_made_in_the_ledger_counts(driver, runtime, asked, bank, decide, code, payments):
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        await getattr(runtime, decide)(stop.pending[0]["operation_id"], tenant="acme", by="console")
        assert (await agent.resume(stop, asked)).text == "End."
    assert (codes(model), len(bank.paid)) == ([code], payments)


async def test_a_rejection_withdraws_an_approval_made_in_the_ledger(driver, runtime, asked, bank):
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        await runtime.approve(stop.pending[0]["operation_id"], tenant="acme", by="console")
        await agent.resume(stop, asked, NO)
    assert bank.paid == [] and await decisions(runtime) == [[("approved", "console"), ("denied", "auditor")]]


async def test_a_rejection_after_the_payment_never_tells_the_model_that_nothing_was_paid(driver, runtime, asked):
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        await agent.resume(stop, asked, YES)
        if driver in GRAPHS:
            await agent.resume(stop, asked, NO)
        else:
            with pytest.raises(ValueError, match="succeeded"):
                await agent.resume(stop, asked, NO)
    assert heard(model)[0]["ok"]


async def test_an_approval_without_a_name_runs_nothing(driver, runtime, asked, bank):
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        if driver in GRAPHS:
            stop = await agent.resume(stop, asked, Decision(True, None))
            assert '"by"' in stop.pending[0]["error"]
        else:
            with pytest.raises(Exception, match="Say who decided"):
                await agent.resume(stop, asked, Decision(True, None))
        assert bank.paid == []
        await agent.resume(stop, asked, YES)
    assert len(bank.paid) == 1


async def test_an_approval_resumed_under_another_run_id_pays_nothing_more(driver, runtime, asked, bank):
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        await agent.resume(stop, asked, YES)
        again = agent.resume(stop, replace(asked, run_id="mistake"), YES)
        if driver is OpenAIAgents:
            with pytest.raises(Exception, match="never shown for approval"):
                await again
        else:
            assert (await again).pending[0]["operation_id"] != stop.pending[0]["operation_id"]
    assert len(bank.paid) == 1


async def test_each_decision_of_a_turn_reaches_its_own_operation(driver, runtime, asked, bank):
    verdicts = {"Refund 5000 on A": NO, "Refund 7000 on B": YES}
    with scripted([LARGE, ("refund", {"order_id": "C", "cents": 1}), OTHER]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        while stop.pending:
            stop = await agent.resume(stop, asked, *(verdicts.pop(each["preview"]) for each in stop.pending))
    assert not verdicts and sorted(bank.paid) == [["B", 7000], ["C", 1]]
    assert sorted(each.state for each in await runtime.operations(tenant="acme")) == ["denied", *["succeeded"] * 2]


@pytest.mark.parametrize("second", [YES, NO], ids=["both approved", "twin rejected"])
async def test_the_same_write_twice_in_a_turn_is_one_operation(driver, runtime, asked, bank, second):
    with scripted([LARGE, LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        assert (await agent.resume(stop, asked, YES, second)).text == "End."
    [made] = await runtime.operations(tenant="acme")
    # A graph's two answers race, and a rejection that comes first stands.
    raced = driver is CreateAgent and second is NO
    assert (made.state, len(bank.paid)) in [("succeeded", 1), *[("denied", 0)] * raced]


async def test_a_state_resumed_in_another_process_and_then_here_pays_once(
    driver, runtime, sqlite, asked, bank, tmp_path
):
    with scripted([LARGE]) as model:
        agent = driver(runtime, model.base_url)
        stop = await agent.run(asked)
        (tmp_path / "stop").write_bytes(pickle.dumps(vars(stop)))
        command = [sys.executable, frameworks.__file__, driver.__name__, model.base_url, sqlite, tmp_path]
        done = await asyncio.to_thread(execute, command)
        assert (done.stdout, len(bank.paid)) == ("End.\n", 1), done.stderr
        await agent.resume(stop, asked, YES)
    assert len(bank.paid) == 1


@on(OpenAIAgents, PydanticAI)
@pytest.mark.parametrize("text", ['{"config": "a', '{"config": "a", "config": "b"}', "[1]"])
async def test_arguments_that_are_no_sound_json_get_our_envelope(driver, runtime, asked, text):
    with scripted([("whoami", text)]) as model:
        await driver(runtime, model.base_url).run(asked)
    assert codes(model) == ["INVALID_ARGUMENTS"]


async def test_agents_sdk_guardrails_come_before_a_write_that_might_have_paused(runtime, asked, bank):
    refuse = agents.tool_input_guardrail(lambda data: agents.ToolGuardrailFunctionOutput.reject_content("Stopped."))
    with scripted([SMALL]) as model:
        sdk = OpenAIAgents(runtime, model.base_url)
        sdk.agent.tools[1].tool_input_guardrails = [refuse]
        await sdk.run(asked)
    assert heard(model) == ["Stopped."] and bank.paid == [] and await decisions(runtime) == []


async def test_agents_sdk_timeout_does_not_lead_to_a_second_payment(sqlite, asked, bank):
    async def slow(ctx, args):
        bank.pay(args["order_id"], args["cents"])
        await asyncio.Event().wait()

    async with Runtime([refund._replace(handler=slow)], ledger=sqlite) as runtime:
        with scripted([SMALL], [SMALL]) as model:
            sdk = OpenAIAgents(runtime, model.base_url)
            sdk.agent.tools[0].timeout_seconds = 2
            await sdk.run(asked)
    assert "timed out" in heard(model)[0] and heard(model)[1]["error"]["code"] == "OUTCOME_UNKNOWN"
    assert len(bank.paid) == 1


async def test_agents_sdk_always_approve_covers_no_later_operation(runtime, asked, bank):
    with scripted([LARGE], [OTHER]) as model:
        sdk = OpenAIAgents(runtime, model.base_url)
        saved = (await sdk.run(asked)).saved
        state = await agents.RunState.from_string(sdk.agent, saved, context_override=replace(asked, approver="lead"))
        state.approve(state.get_interruptions()[0], always_approve=True)
        with pytest.raises(agents.UserError, match="always_approve"):
            await agents.Runner.run(sdk.agent, state, run_config=sdk.config)
    assert bank.paid == [["A", 5000]]


async def test_pydantic_ai_records_inline_decisions_on_a_prefixed_toolset(runtime, asked, bank):
    def decide(ctx, requests):
        approvals = {id: shown["arguments"]["order_id"] == "B" for id, shown in requests.metadata.items()}
        return requests.build_results(approvals=approvals, answered_by=dict.fromkeys(approvals, "lead"))

    options = {"toolsets": [toolset(runtime).prefixed("shop")], "capabilities": [HandleDeferredToolCalls(decide)]}
    with scripted([("shop_refund", sent) for _, sent in (LARGE, OTHER)]) as model:
        assert (await PydanticAI(runtime, model.base_url, **options).run(asked)).text == "End."
    assert bank.paid == [["B", 7000]] and await decisions(runtime) == [[("denied", "lead")], [("approved", "lead")]]


async def test_pydantic_ai_asks_again_for_edited_arguments(runtime, asked, bank):
    with scripted([LARGE]) as model:
        agent = PydanticAI(runtime, model.base_url)
        edited = Decision(ToolApproved(override_args={"order_id": "A", "cents": 9000}))
        stop = await agent.resume(await agent.run(asked), asked, edited)
    assert stop.pending[0]["preview"] == "Refund 9000 on A" and bank.paid == []


async def test_a_langchain_retry_after_the_write_is_answered_from_the_ledger(sqlite, asked, bank):
    failures = [ConnectionError()]

    @wrap_tool_call
    async def flaky(request, handler):
        answer = await handler(request)
        if failures:
            raise failures.pop()
        return answer

    async with Runtime([refund._replace(effect=Write(dedupe=False))], ledger=sqlite) as runtime:
        with scripted([SMALL]) as model:
            await CreateAgent(runtime, model.base_url, more=[ToolRetryMiddleware(initial_delay=0), flaky]).run(asked)
    assert heard(model)[0]["replayed"] and len(bank.paid) == 1


def node_of(runtime):
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(tools(runtime))).add_edge(START, "tools")
    return graph.compile(InMemorySaver()).with_config(configurable={"thread_id": "thread"})


def proposing(*calls):
    return AIMessage(
        "", tool_calls=[{"id": f"c{n}", "name": name, "args": sent} for n, (name, sent) in enumerate(calls)]
    )


async def test_a_tool_node_does_not_run_a_write_that_a_reviewer_has_answered(runtime, asked, bank):
    messages = [proposing(SMALL), ToolMessage("Rejected.", tool_call_id="c0", status="error")]
    state = await node_of(runtime).ainvoke({"messages": messages}, context=asked)
    assert "CANCELLED" in state["messages"][-1].text and bank.paid == []


async def test_a_tool_node_that_pauses_leaves_no_write_in_flight(sqlite, asked):
    async def slow(ctx, args):
        await asyncio.sleep(0.3)

    async with Runtime([refund._replace(handler=slow)], ledger=sqlite) as runtime:
        state = await node_of(runtime).ainvoke({"messages": [proposing(SMALL, OTHER)]}, context=asked)
        assert state["__interrupt__"] and await runtime.operations(tenant="acme", state="running") == []


def test_a_sync_tool_node_takes_each_answer_to_its_operation_and_survives_a_bad_one(sqlite, asked, bank):
    with Runtime([refund], ledger=sqlite) as runtime:
        graph = node_of(runtime)
        graph.invoke({"messages": [proposing(LARGE, OTHER)]}, context=asked)
        state = graph.invoke(Command(resume=True), context=asked)
        assert "error" in state["__interrupt__"][0].value and bank.paid == []
        for _ in range(2):
            shown = state["__interrupt__"][0].value
            answer = {"operation_id": shown["operation_id"], "approved": "on B" in shown["preview"], "by": "lead"}
            state = graph.invoke(Command(resume=answer), context=asked)
    assert [message.status for message in state["messages"][1:]] == ["error", "success"]
    assert bank.paid == [["B", 7000]]


async def test_a_langchain_tool_outside_a_graph_raises(runtime):
    with pytest.raises(TypeError, match="takes its caller from a graph"):
        await tools(runtime)[1].ainvoke(SMALL[1])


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
