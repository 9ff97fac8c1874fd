"""The same agent, written once for each contender. Each is built once, and gives `ask(prompt) -> answer`."""

import contextlib
import json
import tempfile
import uuid
from pathlib import Path

from workload import INSTRUCTIONS

MODEL = "scripted"
MAX_TURNS = 100  # above the longest task; the defaults of some contenders are below it


def sdk(url):
    import openai

    return openai.AsyncOpenAI(base_url=url, api_key="scripted")


@contextlib.asynccontextmanager
async def client_for(url, api):
    """A client of this API's own SDK, on its defaults."""
    if api == "anthropic":
        import anthropic

        async with anthropic.AsyncAnthropic(base_url=url.removesuffix("/v1"), api_key="scripted") as client:
            yield client
    elif api == "gemini":
        from google import genai

        with genai.Client(vertexai=False, api_key="scripted", http_options={"base_url": url}) as client:
            yield client
    else:
        async with sdk(url) as client:
            yield client


def _definitions(api, functions):
    """The schemas that the two baselines would have had written by hand."""
    from callwarden import Read, Runtime, tool

    return Runtime([tool(Read())(function) for function in functions]).definitions(api)


@contextlib.asynccontextmanager
async def bare_http(url, api, functions):
    import httpx2

    fixed, named = {"model": MODEL, "tools": _definitions(api, functions)}, {f.__name__: f for f in functions}

    async def call(function):
        return json.dumps(await named[function["name"]](**json.loads(function["arguments"])))

    async def chat(prompt):
        messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": prompt}]
        while True:
            reply = await http.post("chat/completions", json={**fixed, "messages": messages})
            messages.append(message := reply.json()["choices"][0]["message"])
            if not message.get("tool_calls"):
                return message["content"]
            for each in message["tool_calls"]:
                messages.append({"role": "tool", "tool_call_id": each["id"], "content": await call(each["function"])})

    async def responses(prompt):
        items = [{"role": "user", "content": prompt}]
        while True:
            reply = await http.post("responses", json={**fixed, "instructions": INSTRUCTIONS, "input": items})
            items += (output := reply.json()["output"])
            if not (calls := [item for item in output if item["type"] == "function_call"]):
                return output[-1]["content"][0]["text"]
            for each in calls:
                items.append({"type": "function_call_output", "call_id": each["call_id"], "output": await call(each)})

    async with httpx2.AsyncClient(base_url=url, headers={"authorization": "Bearer scripted"}) as http:
        yield chat if api == "chat" else responses


@contextlib.asynccontextmanager
async def by_hand(url, api, functions):
    fixed, named = {"model": MODEL, "tools": _definitions(api, functions)}, {f.__name__: f for f in functions}

    async def call(function):
        return json.dumps(await named[function.name](**json.loads(function.arguments)))

    async def chat(prompt):
        messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": prompt}]
        while True:
            reply = await client.chat.completions.create(messages=messages, **fixed)
            messages.append(message := reply.choices[0].message)
            if not message.tool_calls:
                return message.content
            for each in message.tool_calls:
                messages.append({"role": "tool", "tool_call_id": each.id, "content": await call(each.function)})

    async def responses(prompt):
        items = [{"role": "user", "content": prompt}]
        while True:
            reply = await client.responses.create(instructions=INSTRUCTIONS, input=items, **fixed)
            items += reply.output
            if not (calls := [item for item in reply.output if item.type == "function_call"]):
                return reply.output_text
            for each in calls:
                items.append({"type": "function_call_output", "call_id": each.call_id, "output": await call(each)})

    async with sdk(url) as client:
        yield chat if api == "chat" else responses


@contextlib.asynccontextmanager
async def openai_agents(url, api, functions):
    import agents

    async def ask(prompt):
        return (await agents.Runner.run(agent, prompt, max_turns=MAX_TURNS)).final_output

    agents.set_tracing_disabled(True)
    async with sdk(url) as client:
        model = (agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel)(MODEL, client)
        tools = [agents.function_tool(function) for function in functions]
        agent = agents.Agent(name="shop", instructions=INSTRUCTIONS, model=model, tools=tools)
        yield ask


def _pydantic_ai_model(api, client):
    if api == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(MODEL, provider=AnthropicProvider(anthropic_client=client))
    if api == "gemini":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(MODEL, provider=GoogleProvider(client=client))

    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
    return kind(MODEL, provider=OpenAIProvider(openai_client=client))


@contextlib.asynccontextmanager
async def pydantic_ai(url, api, functions):
    from pydantic_ai import Agent

    async def ask(prompt):
        return (await agent.run(prompt)).output

    async with client_for(url, api) as client:
        agent = Agent(_pydantic_ai_model(api, client), instructions=INSTRUCTIONS, tools=functions)
        yield ask


def _langchain_parts(url, api, functions):
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model=MODEL, base_url=url, api_key="scripted", use_responses_api=api == "responses")
    return model, [tool(function, parse_docstring=True) for function in functions]


@contextlib.asynccontextmanager
async def langchain(url, api, functions):
    from langchain.agents import create_agent

    async def ask(prompt):
        return (await agent.ainvoke({"messages": [("user", prompt)]}))["messages"][-1].text

    agent = create_agent(*_langchain_parts(url, api, functions), system_prompt=INSTRUCTIONS)
    yield ask


def tool_graph(model, tools, **tool_options):
    """LangGraph's usual loop of two nodes, with the tools bound once."""
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    async def call_model(state):
        return {"messages": [await bound.ainvoke([("system", INSTRUCTIONS), *state["messages"]])]}

    bound, graph = model.bind_tools(tools), StateGraph(MessagesState)
    graph.add_node("model", call_model).add_node("tools", ToolNode(tools, **tool_options))
    return graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")


@contextlib.asynccontextmanager
async def langgraph_sqlite(url, api, functions):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async def ask(prompt):
        config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 2 * MAX_TURNS}
        return (await graph.ainvoke({"messages": [("user", prompt)]}, config))["messages"][-1].text

    with scratch() as folder:
        async with AsyncSqliteSaver.from_conn_string(str(folder / "checkpoints.db")) as saver:
            graph = tool_graph(*_langchain_parts(url, api, functions)).compile(checkpointer=saver)
            yield ask


def declare(functions, *, writes):
    from callwarden import Read, Write, tool

    effect = Write(key=["order_id"]) if writes else Read()
    return [tool(effect, resource="order:{order_id}")(function) for function in functions]


@contextlib.asynccontextmanager
async def callwarden(url, api, functions, *, writes=False, stream=False):
    from callwarden import Agent, Caller, Runtime

    async def ask(prompt):
        return (await agent.run(prompt, caller=caller)).text

    async def ask_for_a_stream(prompt):
        return "".join([event.text async for event in agent.stream(prompt, caller=caller) if event.type == "text"])

    caller = Caller(tenant="shop", user="customer")
    with scratch() as folder:
        runtime = Runtime(declare(functions, writes=writes), ledger=folder / "ledger.db" if writes else None)
        async with runtime, client_for(url, api) as client:
            agent = Agent(runtime, model=MODEL, client=client, api=api, instructions=INSTRUCTIONS, max_turns=MAX_TURNS)
            yield ask_for_a_stream if stream else ask


def callwarden_writes(url, api, functions):
    return callwarden(url, api, functions, writes=True)


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="callwarden-bench-") as folder:
        yield Path(folder)


BARE, BY_HAND = "Bare HTTP", "By hand on the SDK"
READS, WRITES, DURABLE_PEER = "callwarden, reads", "callwarden, writes on SQLite", "LangGraph with SQLite"
FRAMEWORKS = {"openai-agents": openai_agents, "pydantic-ai": pydantic_ai, "LangChain": langchain}
CONTENDERS = {
    BARE: bare_http,
    BY_HAND: by_hand,
    READS: callwarden,
    **FRAMEWORKS,
    WRITES: callwarden_writes,
    DURABLE_PEER: langgraph_sqlite,
}
