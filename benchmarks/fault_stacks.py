"""One refund agent, written for each stack. Each gives `send()`, for the user's message, and `approve()`.

`send` is called again, in a new process, when a worker has died. Keywords are the settings that can be tried.
"""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from bank import Bank
from contenders import MODEL, sdk, tool_graph

from callwarden import Agent, Caller, Context, Runtime, Write, tool

PROMPT = "Refund order ORD-1042."
DESCRIPTION = "Refund part of an order."
CALLER, MESSAGE, APPROVER = Caller(tenant="shop", user="customer"), "message-1", "support-lead"
CONTEXT = SimpleNamespace(caller=CALLER, run_id=MESSAGE, approver=APPROVER)
LEASE = 2  # seconds; the default of 30 would only make the wait for a dead worker longer


@dataclass(frozen=True, kw_only=True)
class Case:
    url: str
    folder: Path
    bank: Bank
    approval: bool
    stream: bool
    guarded: bool
    """The framework takes its tool from callwarden's adapter."""
    bank_key: str | None = None
    """What the bank is given as an idempotency key: "order", "call" or nothing."""

    async def refund(self, order_id, cents, call_id):
        return await self.bank.refund(cents, key={"order": order_id, "call": call_id}.get(self.bank_key))

    def runtime(self, *, reconcile=False):
        async def create_refund(ctx: Context, order_id: str, cents: int) -> str:
            return await self.bank.refund(cents, key=ctx.operation_id if reconcile else None)

        def find(ctx, args):
            return "Here is the receipt." if self.bank.knows(ctx.operation_id) else None

        declare = tool(Write(reconcile=find if reconcile else None), description=DESCRIPTION, approval=self.approval)
        return Runtime([declare(create_refund)], ledger=self.folder / "ledger.db", lease=LEASE)


async def _drain(events):
    async for _ in events:
        pass


@contextlib.asynccontextmanager
async def callwarden(case, *, reconcile=False):
    async def send():
        if case.stream:
            await _drain(agent.stream(PROMPT, caller=CALLER, run_id=MESSAGE))
        else:
            pending.extend((await agent.run(PROMPT, caller=CALLER, run_id=MESSAGE)).pending)

    async def approve():
        await runtime.approve(pending[0].id, tenant=CALLER.tenant, by=APPROVER)
        await agent.resume(MESSAGE, caller=CALLER)

    runtime, pending = case.runtime(reconcile=reconcile), []
    agent = Agent(runtime, model=MODEL, client=sdk(case.url), api="chat")
    yield send, approve


@contextlib.asynccontextmanager
async def openai_agents(case, *, session=False, concurrency=None, **tool_options):
    import agents
    from agents.tool_context import ToolContext

    from callwarden.integrations.openai_agents import tools

    @agents.function_tool(description_override=DESCRIPTION, needs_approval=case.approval, **tool_options)
    async def create_refund(ctx: ToolContext, order_id: str, cents: int) -> str:
        return await case.refund(order_id, cents, ctx.tool_call_id)

    async def send():
        if case.stream:
            await _drain(agents.Runner.run_streamed(agent, PROMPT, context=CONTEXT, **options).stream_events())
        else:
            result = await agents.Runner.run(agent, PROMPT, context=CONTEXT, **options)
            saved.append(result.to_state().to_string(context_serializer=lambda context: {}))

    async def approve():
        state = await agents.RunState.from_string(agent, saved[0], context_override=CONTEXT)
        state.approve(state.get_interruptions()[0])
        await agents.Runner.run(agent, state, **options)

    model, saved = agents.OpenAIChatCompletionsModel(MODEL, sdk(case.url)), []
    agent = agents.Agent(name="shop", model=model, tools=tools(case.runtime()) if case.guarded else [create_refund])
    execution = agents.ToolExecutionConfig(max_function_tool_concurrency=concurrency)
    options = {
        "run_config": agents.RunConfig(tracing_disabled=True, tool_execution=execution),
        "session": agents.SQLiteSession(MESSAGE, case.folder / "session.db") if session else None,
    }
    yield send, approve


@contextlib.asynccontextmanager
async def pydantic_ai(case, **tool_options):
    from pydantic_ai import Agent, DeferredToolRequests, RunContext, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from callwarden.integrations.pydantic_ai import toolset

    async def create_refund(ctx: RunContext, order_id: str, cents: int) -> str:
        return await case.refund(order_id, cents, ctx.tool_call_id)

    async def watch(ctx, events):
        await _drain(events)

    async def send():
        saved.append(await agent.run(PROMPT, deps=CONTEXT, event_stream_handler=watch if case.stream else None))

    async def approve():
        requests, history = saved[0].output, saved[0].all_messages()
        call_id = requests.approvals[0].tool_call_id
        answers = requests.build_results(approvals={call_id: True}, answered_by={call_id: APPROVER})
        await agent.run(message_history=history, deferred_tool_results=answers, deps=CONTEXT)

    own = Tool(create_refund, description=DESCRIPTION, requires_approval=case.approval, **tool_options)
    given = {"toolsets": [toolset(case.runtime())]} if case.guarded else {"tools": [own]}
    model, saved = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=sdk(case.url))), []
    agent = Agent(model, output_type=[str, DeferredToolRequests], **given)
    yield send, approve


def _langchain_parts(case, *, asks, disable_streaming):
    from langchain.tools import ToolRuntime, tool
    from langchain_openai import ChatOpenAI
    from langgraph.types import interrupt

    @tool(description=DESCRIPTION)
    async def create_refund(order_id: str, cents: int, runtime: ToolRuntime) -> str:
        if asks and not interrupt({"cents": cents})["approved"]:
            return "Denied."
        return await case.refund(order_id, cents, runtime.tool_call_id)

    model = ChatOpenAI(model=MODEL, base_url=case.url, api_key="scripted", disable_streaming=disable_streaming)
    return model, create_refund


def _drive_graph(case, graph, *, max_concurrency=None, durability=None):
    from langgraph.types import Command

    async def send():
        begun = graph.checkpointer and (await graph.aget_state(config)).values
        given = None if begun else {"messages": [("user", PROMPT)]}  # None goes on from the last checkpoint
        if case.stream:
            await _drain(graph.astream(given, config, stream_mode="messages", **options))
        else:
            pauses.extend((await graph.ainvoke(given, config, **options)).get("__interrupt__", ()))

    async def approve():
        # One answer in the words of all three: the middleware, the tool's own `interrupt`, and the adapter.
        answer = {"decisions": [{"type": "approve"}], "approved": True, "by": APPROVER}
        answer["operation_id"] = pauses[0].value.get("operation_id")
        await graph.ainvoke(Command(resume={pauses[0].id: answer}), config, **options)

    config = {"configurable": {"thread_id": MESSAGE}, "max_concurrency": max_concurrency}
    options, pauses = {"context": CONTEXT if case.guarded else None, "durability": durability}, []
    return send, approve


@contextlib.asynccontextmanager
async def langchain(case, *, retry=False, call_limit=None, disable_streaming=False, **run_options):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallLimitMiddleware, ToolRetryMiddleware
    from langgraph.checkpoint.memory import InMemorySaver

    from callwarden.integrations.langchain import middleware

    model, own = _langchain_parts(case, asks=False, disable_streaming=disable_streaming)
    layers = [middleware(case.runtime())] if case.guarded else []
    if case.approval and not case.guarded:
        layers.append(HumanInTheLoopMiddleware({own.name: True}))
    if retry:
        layers.append(ToolRetryMiddleware())
    if call_limit:
        layers.append(ToolCallLimitMiddleware(tool_name=own.name, run_limit=call_limit))
    saver = InMemorySaver() if case.approval else None  # it cannot pause without one
    agent = create_agent(model, [] if case.guarded else [own], middleware=layers, checkpointer=saver)
    yield _drive_graph(case, agent, **run_options)


@contextlib.asynccontextmanager
async def langgraph_sqlite(case, *, disable_streaming=False, max_concurrency=None, durability=None, **tool_options):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    from callwarden.integrations.langchain import tools

    model, own = _langchain_parts(case, asks=case.approval, disable_streaming=disable_streaming)
    async with AsyncSqliteSaver.from_conn_string(str(case.folder / "checkpoints.db")) as saver:
        graph = tool_graph(model, tools(case.runtime()) if case.guarded else [own], **tool_options)
        yield _drive_graph(
            case, graph.compile(checkpointer=saver), max_concurrency=max_concurrency, durability=durability
        )
