"""A runtime as tools of LangChain and LangGraph.

Each tool becomes a `StructuredTool` that passes its call to the runtime, with what the graph's messages show the model
to have seen. The result comes back as a `ToolMessage`, and a call that needs approval pauses the graph.
"""

# ruff: noqa: E402 (the extra is checked before it is imported)

from collections.abc import Mapping
from typing import Any

from callwarden.integrations._extras import require

require("langchain", "langchain", "langgraph")

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import ToolRuntime

from callwarden._internals import ToolView
from callwarden.integrations._adapter import FrameworkCall, RunScope
from callwarden.integrations._origin import origin_of
from callwarden.integrations.langchain._approval import NodeWrites
from callwarden.integrations.langchain._messages import is_answered, messages_with, replies_and_results
from callwarden.integrations.langchain._middleware import Middleware
from callwarden.runtime._runtime import Runtime
from callwarden.runtime._sync import run_sync
from callwarden.tools._calls import Call, Result
from callwarden.tools._effects import Write
from callwarden.tools._tool import Tool

__all__ = ["middleware", "tools"]


def middleware(runtime: Runtime) -> AgentMiddleware[Any, Any]:
    """The runtime's tools and their exact definitions, for `create_agent(middleware=[...])`.

    The `context=` of `invoke` holds `caller` and `run_id`, and may hold `conversation_id` and `deps`.
    """
    return Middleware(tools(runtime), runtime.definitions("chat"))


def tools(runtime: Runtime) -> list[BaseTool]:
    """The runtime's tools, for a `ToolNode`. Bind `runtime.definitions("chat")` to the model, to keep them strict.

    The `context=` of `invoke` holds `caller` and `run_id`, and may hold `conversation_id` and `deps`.
    """
    node_can_pause = any(ToolView(tool).may_pause for tool in runtime.tools)
    return [
        _langchain_tool(runtime, tool, definition, node_can_pause=node_can_pause)
        for tool, definition in zip(runtime.tools, runtime.definitions("responses"), strict=True)
    ]


class _Tool(StructuredTool):
    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Pass the model's arguments on as one `Call`.

        This overrides a private method of LangChain's, which would pass them as keywords and so lose an argument that
        is named `config` or `self`.
        """
        arguments = dict(tool_input)
        graph = arguments.pop("callwarden_graph", None)
        if not isinstance(graph, ToolRuntime):
            raise TypeError(f"Tool {self.name} takes its caller from a graph; run it in create_agent or a ToolNode.")
        call = Call(id=tool_call_id or "", name=self.name, arguments=arguments)
        return (call, graph), {}


def _langchain_tool(runtime: Runtime, tool: Tool, definition: Mapping[str, Any], *, node_can_pause: bool) -> BaseTool:
    may_pause = ToolView(tool).may_pause

    async def execute(proposed: Call, graph: ToolRuntime[Any, Any]) -> Result:
        messages = messages_with(proposed.id, graph.state)
        call = FrameworkCall(_scope(runtime, graph), proposed, origin_of(proposed.id, replies_and_results(messages)))
        if not isinstance(tool.effect, Write):
            return await call.execute()
        if is_answered(proposed.id, messages):
            # A reviewer rejects a call by answering it in the state. A `ToolNode` still hands it to its tool.
            return await call.result_from_ledger()
        if node_can_pause:
            return await NodeWrites.of(graph).execute(call, may_pause=may_pause)
        return await call.execute()

    # LangGraph finds the parameter of type `ToolRuntime`, and adds its value to the arguments under that name.
    async def answer(call: Call, callwarden_graph: ToolRuntime[Any, Any]) -> ToolMessage:
        result = await execute(call, callwarden_graph)
        status = "success" if result.status in ("succeeded", "accepted") else "error"
        return ToolMessage(result.output, tool_call_id=call.id, name=call.name, status=status)

    def answer_sync(call: Call, callwarden_graph: ToolRuntime[Any, Any]) -> ToolMessage:
        return run_sync(answer(call, callwarden_graph))

    return _Tool(
        name=definition["name"],
        description=definition["description"],
        args_schema=definition["parameters"],
        func=answer_sync,
        coroutine=answer,
    )


def _scope(runtime: Runtime, graph: ToolRuntime[Any, Any]) -> RunScope:
    thread_id = graph.config.get("configurable", {}).get("thread_id")
    conversation_id = str(thread_id) if thread_id else None
    return RunScope.from_context(
        runtime, graph.context, given_as="the context= of invoke", conversation_id=conversation_id
    )
