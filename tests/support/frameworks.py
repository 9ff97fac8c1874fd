"""One way to drive each real framework with callwarden's tools, so that one test serves them all.

A driver's `run` and `resume` give a `Stop`. Its `saved` is all that a resume needs, and goes through a file or text.
`run(request, after=stop)` sends the next message of that conversation; without `after`, the model starts afresh.
As a script, this resumes such a state in a process of its own.
"""

import asyncio
import json
import pickle
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from callwarden import Caller, Context, Read, Runtime, Write, tool
from callwarden.testing import ScriptedModel

CALLER = Caller(tenant="acme", user="u1")
SMALL = ("refund", {"order_id": "A", "cents": 900})
LARGE = ("refund", {"order_id": "A", "cents": 5000})
OTHER = ("refund", {"order_id": "B", "cents": 7000})


@dataclass
class Bank:
    """Each payment is a line of a file, so that processes can share it."""

    path: Path

    def pay(self, *payment):
        with self.path.open("a") as file:
            print(json.dumps(payment), file=file)

    @property
    def paid(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()] if self.path.exists() else []


@dataclass
class Request:
    caller: Caller | None = CALLER
    run_id: str | None = "message-1"
    deps: Any = None
    approver: str | None = None
    conversation_id: str | None = None
    callwarden_results: list | None = None


@tool(Read())
def whoami(ctx: Context, config: str | None = None, runtime: int = 0) -> dict:
    """Say who is asking."""
    return {"user": ctx.caller.user, "run": ctx.run_id, "deps": type(ctx.deps).__name__, "config": config}


@tool(
    Write(),
    resource="order:{order_id}",
    approval=lambda ctx, args: args["cents"] > 1000,
    preview=lambda ctx, args: f"Refund {args['cents']} on {args['order_id']}",
)
async def refund(ctx: Context[Bank], order_id: str, cents: int) -> dict:
    """Refund an order."""
    ctx.deps.pay(order_id, cents)
    return {"refunded": cents}


@dataclass
class Stop:
    text: str | None = None
    pending: list[dict] = field(default_factory=list)
    """The operation id and preview that the framework's pause gives, and the framework's own handle."""
    saved: Any = None
    """The state of a paused run, or the messages of a finished one."""


@dataclass
class Decision:
    approved: bool
    by: str | None = "lead"
    reason: str | None = None


YES, NO, NAMELESS = Decision(True), Decision(False, "auditor", "Too much."), Decision(True, None)


class OpenAIAgents:
    def __init__(self, runtime, base_url):
        import agents
        import openai

        from callwarden.integrations.openai_agents import tools

        client = openai.AsyncOpenAI(base_url=base_url, api_key="scripted", max_retries=0)
        self.runtime, self.config = runtime, agents.RunConfig(tracing_disabled=True)
        self.agent = agents.Agent(name="a", model=agents.OpenAIResponsesModel("m", client), tools=tools(runtime))

    async def _stop(self, input, request):
        from agents import Runner

        from callwarden.integrations.openai_agents import operation

        result = await Runner.run(self.agent, input, context=request, run_config=self.config)
        found = [await operation(self.runtime, item, context=request) for item in result.interruptions]
        pending = [{"operation_id": each.id, "preview": each.preview} for each in found]
        saved = result.to_state().to_string(context_serializer=lambda _: {}) if pending else result.to_input_list()
        return Stop(result.final_output, pending, saved)

    async def run(self, request, after=None):
        return await self._stop([*after.saved, {"role": "user", "content": "Go."}] if after else "Go.", request)

    def run_sync(self, request):
        from agents import Runner

        return Runner.run_sync(self.agent, "Go.", context=request, run_config=self.config).final_output

    async def resume(self, stop, request, *decisions):
        from agents import RunState

        state = await RunState.from_string(self.agent, stop.saved, context_override=request)
        for item, decision in zip(state.get_interruptions(), decisions or [NAMELESS], strict=True):
            request = replace(request, approver=decision.by)
            if decision.approved:
                state.approve(item)
            else:
                state.reject(item, rejection_message=decision.reason)
        return await self._stop(state, request)


class OpenAIAgentsInTurn(OpenAIAgents):
    """The SDK starts each call of a reply only when the one before it has returned."""

    def __init__(self, runtime, base_url):
        import agents

        super().__init__(runtime, base_url)
        self.config.tool_execution = agents.ToolExecutionConfig(max_function_tool_concurrency=1)


class PydanticAI:
    def __init__(self, runtime, base_url, **options):
        import openai
        from pydantic_ai import Agent, DeferredToolRequests
        from pydantic_ai.models.openai import OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

        from callwarden.integrations.pydantic_ai import toolset

        client = openai.AsyncOpenAI(base_url=base_url, api_key="scripted", max_retries=0)
        model = OpenAIResponsesModel("m", provider=OpenAIProvider(openai_client=client))
        self.agent = Agent(
            model, output_type=[str, DeferredToolRequests], **{"toolsets": [toolset(runtime)], **options}
        )

    def _stop(self, result):
        if isinstance(output := result.output, str):
            return Stop(output, saved=result.all_messages_json())
        pending = [{**output.metadata[call.tool_call_id], "handle": call.tool_call_id} for call in output.approvals]
        return Stop(None, pending, result.all_messages_json())

    async def run(self, request, after=None):
        from pydantic_ai import ModelMessagesTypeAdapter

        history = ModelMessagesTypeAdapter.validate_json(after.saved) if after else None
        return self._stop(await self.agent.run("Go.", message_history=history, deps=request))

    def run_sync(self, request):
        return self.agent.run_sync("Go.", deps=request).output

    async def resume(self, stop, request, *decisions):
        from pydantic_ai import DeferredToolResults, ModelMessagesTypeAdapter, ToolDenied

        results = DeferredToolResults()
        for each, decision in zip(stop.pending, decisions or [NAMELESS], strict=True):
            results.approvals[each["handle"]] = decision.approved or ToolDenied(decision.reason or "No.")
            if decision.by:
                results.answered_by[each["handle"]] = decision.by
        history = ModelMessagesTypeAdapter.validate_json(stop.saved)
        return self._stop(await self.agent.run(message_history=history, deferred_tool_results=results, deps=request))


class CreateAgent:
    def __init__(self, runtime, base_url, *, streaming=False, **options):
        from langchain_openai import ChatOpenAI

        model = ChatOpenAI(model="m", base_url=base_url, api_key="scripted", max_retries=0, streaming=streaming)
        self.graph = self.build(runtime, model, **options)
        self.config = {"configurable": {"thread_id": "thread"}}

    def build(self, runtime, model, more=()):
        from langchain.agents import create_agent

        from callwarden.integrations.langchain import middleware

        return create_agent(model, middleware=[middleware(runtime), *more])

    async def _stop(self, input, request, saved=None):
        from langgraph.checkpoint.memory import InMemorySaver

        self.graph.checkpointer = saver = InMemorySaver()
        if saved:
            storage, writes, blobs = pickle.loads(saved)
            saver.storage["thread"].update(storage), saver.writes.update(writes), saver.blobs.update(blobs)
        state = await self.graph.ainvoke(input, self.config, context=request)
        pending = [{**each.value, "handle": each.id} for each in state.get("__interrupt__", ())]
        saved = pickle.dumps((dict(saver.storage["thread"]), dict(saver.writes), dict(saver.blobs)))
        return Stop(None if pending else state["messages"][-1].text, pending, saved)

    async def run(self, request, after=None):
        return await self._stop({"messages": [("user", "Go.")]}, request, after and after.saved)

    def run_sync(self, request):
        return self.graph.invoke({"messages": [("user", "Go.")]}, context=request)["messages"][-1].text

    async def resume(self, stop, request, *decisions):
        from langgraph.types import Command

        answers = {
            each["handle"]: {"operation_id": each["operation_id"], **vars(decision)}
            for each, decision in zip(stop.pending, decisions, strict=False)
        }
        return await self._stop(Command(resume=answers) if answers else None, request, stop.saved)


class ToolNodeGraph(CreateAgent):
    def build(self, runtime, model):
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode, tools_condition

        from callwarden.integrations.langchain import tools

        bound = model.bind_tools(runtime.definitions("chat"))
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [bound.invoke(state["messages"])]})
        graph.add_node("tools", ToolNode(tools(runtime)))
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        return graph.compile()


DRIVERS = {driver.__name__: driver for driver in (OpenAIAgents, PydanticAI, CreateAgent, ToolNodeGraph)}
GRAPHS = [CreateAgent, ToolNodeGraph]


def scripted(*turns):
    return ScriptedModel(*turns, always=lambda request: "End.")


async def decisions(runtime):
    return [[(d.action, d.by) for d in each.decisions] for each in await runtime.operations(tenant="acme")]


def heard(model):
    """The tool outputs in the last request to the model: envelopes, or a framework's own words."""
    request = model.requests[-1]
    items = request.get("messages") or request["input"]
    outputs = [item.get("output", item.get("content")) for item in items if "output" in item or "tool_call_id" in item]
    return [json.loads(output) if output.startswith("{") else output for output in outputs]


def codes(model):
    return [envelope.get("error", {}).get("code") for envelope in heard(model)]


async def main(name, base_url, ledger, folder):
    stop = Stop(**pickle.loads((Path(folder) / "stop").read_bytes()))
    async with Runtime([refund], ledger=ledger) as runtime:
        request = Request(deps=Bank(Path(folder) / "bank"))
        print((await DRIVERS[name](runtime, base_url).resume(stop, request, Decision(True))).text)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
