"""A runtime as tools of LangChain and LangGraph."""

# ruff: noqa: E402

import asyncio
import contextlib
import weakref
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, ClassVar

from callwarden.integrations._extras import require

require("langchain", "langchain", "langgraph")

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolRuntime
from langgraph.types import interrupt

from callwarden.integrations._adapter import PastReply, Proposal, Scope, origin_of, read, shown
from callwarden.ledger._operation import Operation
from callwarden.runtime._runtime import Runtime
from callwarden.runtime._sync import run_sync
from callwarden.tools._calls import Call, Result
from callwarden.tools._effects import Write
from callwarden.tools._tool import Tool
from callwarden.wire._history import PastResult

__all__ = ["middleware", "tools"]

_ANSWER = 'resume with {"operation_id": ..., "approved": True or False, "by": who, "reason": optional text}'


def middleware(runtime: Runtime) -> AgentMiddleware[Any, Any]:
    """The runtime's tools and their exact definitions, for `create_agent(middleware=[...])`.

    The `context=` of `invoke` holds `caller` and `run_id`, and may hold `conversation_id` and `deps`.
    """
    return _Callwarden(runtime)


def tools(runtime: Runtime) -> list[BaseTool]:
    """The runtime's tools, for a `ToolNode`. Bind `runtime.definitions("chat")` to the model, to keep them strict.

    The `context=` of `invoke` holds `caller` and `run_id`, and may hold `conversation_id` and `deps`.
    """
    definitions = runtime.definitions("responses")
    return [_adapt(runtime, tool, definition) for tool, definition in zip(runtime.tools, definitions, strict=True)]


class _Callwarden(AgentMiddleware[Any, Any]):
    """LangChain would drop `strict` from a tool, and cut its recursive definitions short."""

    def __init__(self, runtime: Runtime) -> None:
        self.tools = tools(runtime)
        self._definitions = {id(tool): each for tool, each in zip(self.tools, runtime.definitions("chat"), strict=True)}

    @property
    def name(self) -> str:
        return f"callwarden_{self.tools[0].name}" if self.tools else "callwarden"  # an agent refuses two of one name

    def _exact(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        return request.override(tools=[self._definitions.get(id(tool), tool) for tool in request.tools])

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(self._exact(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        return await handler(self._exact(request))


class _Tool(StructuredTool):
    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Keep the model's arguments together: as keywords, one named `config` or `self` would be lost."""
        arguments = dict(tool_input)
        if not isinstance(graph := arguments.pop("callwarden_graph", None), ToolRuntime):
            raise TypeError(f"Tool {self.name} takes its caller from a graph; run it in create_agent or a ToolNode.")
        return (Call(id=tool_call_id or "", name=self.name, arguments=arguments), graph), {}


def _adapt(runtime: Runtime, tool: Tool[..., Any], definition: Mapping[str, Any]) -> BaseTool:
    pauses = any(each._approval for each in runtime.tools)

    async def answer(call: Call, callwarden_graph: ToolRuntime[Any, Any]) -> ToolMessage:
        proposal, answered = _read(runtime, call, callwarden_graph)
        if not isinstance(tool.effect, Write):
            result = await proposal.execute()
        elif answered:  # by a reviewer who rejected it, say; a ToolNode runs it all the same
            result = await proposal.execute(recall_only=True)
        elif pauses:
            result = await _Node.of(callwarden_graph).write(proposal, may_pause=bool(tool._approval))
        else:
            result = await proposal.execute()
        succeeded = result.status == "succeeded"
        return ToolMessage(
            result.output, tool_call_id=call.id, name=call.name, status="success" if succeeded else "error"
        )

    def answer_sync(call: Call, callwarden_graph: ToolRuntime[Any, Any]) -> ToolMessage:
        return run_sync(answer(call, callwarden_graph))

    return _Tool(
        name=definition["name"],
        description=definition["description"],
        args_schema=definition["parameters"],
        func=answer_sync,
        coroutine=answer,
    )


def _read(runtime: Runtime, call: Call, graph: ToolRuntime[Any, Any]) -> tuple[Proposal, bool]:
    """The call as the graph's state shows it, and whether a message there has answered it already."""
    thread = graph.config.get("configurable", {}).get("thread_id")
    conversation_id = str(thread) if thread else None
    scope = Scope.of(runtime, graph.context, given_as="the context= of invoke", conversation_id=conversation_id)
    messages = graph.state if isinstance(graph.state, list) else read(graph.state, "messages", ())
    past: list[PastReply | PastResult] = []
    answered = False
    for message in messages:
        if isinstance(message, AIMessage):
            past.append(_past_reply(message))
            answered &= all(each["id"] != call.id for each in message.tool_calls)  # A later reply may reuse the id.
        elif isinstance(message, ToolMessage):
            past.append(PastResult(message.tool_call_id, message.text))
            answered |= message.tool_call_id == call.id
    return Proposal(scope, call, origin_of(call.id, past)), answered


def _past_reply(message: AIMessage) -> PastReply:
    calls = [Call(id=each["id"] or "", name=each["name"], arguments=each["args"]) for each in message.tool_calls]
    ending = message.response_metadata.get("finish_reason") or message.response_metadata.get("status")
    return PastReply(calls, message.id, cut=ending in ("length", "content_filter", "incomplete", "failed"))


class _Node:
    """The writes of one execution of a node, taken one at a time.

    A ToolNode ends at its first interrupt and abandons the calls in flight, so none may be a write.
    """

    _running: ClassVar["weakref.WeakValueDictionary[int, _Node]"] = weakref.WeakValueDictionary()

    def __init__(self, execution: object) -> None:
        self._execution = execution  # kept, so that its id is not given to another
        self._lock = asyncio.Lock()
        self._pause: GraphInterrupt | None = None

    @classmethod
    def of(cls, graph: ToolRuntime[Any, Any]) -> "_Node":
        execution = graph.execution_info or graph
        return cls._running.setdefault(id(execution), cls(execution))

    async def write(self, proposal: Proposal, *, may_pause: bool) -> Result:
        async with self._lock:
            if self._pause is not None:
                raise self._pause
            try:
                return await _with_approval(proposal) if may_pause else await proposal.execute()
            except GraphInterrupt as pause:
                self._pause = pause
                raise


async def _with_approval(proposal: Proposal) -> Result:
    own = await proposal.recall()
    if own is not None and own.state == "approved":
        # It is approved in the ledger, but any of this node's resume values may be a rejection.
        with contextlib.suppress(GraphInterrupt):
            while True:
                await _hear(proposal.scope, own)
    was_approved = False
    while True:
        result = await proposal.execute()
        waiting = await proposal.pending(result)
        if waiting is None:
            return result
        # If it is still approved after a second try, something keeps it from starting, and the graph pauses again.
        if waiting.state == "awaiting_approval" or (waiting.state == "approved" and was_approved):
            await _hear(proposal.scope, waiting)
        was_approved = waiting.state == "approved"


async def _hear(scope: Scope, operation: Operation) -> None:
    """Record the resume values up to the one for this operation, or interrupt.

    LangGraph deals a node's values out by position, so each must name its operation. It also keeps them for good:
    to raise on a bad one would block the thread.
    """
    question = shown(operation)
    while True:
        answer = interrupt(question)
        id, approved, by, reason = (read(answer, name) for name in ("operation_id", "approved", "by", "reason"))
        known = [operation] if id == operation.id else [*await scope.operations(), *await scope.joined_requests()]
        meant = next((each for each in known if each.id == id), None)
        if not (meant and isinstance(approved, bool) and isinstance(by, str) and by.strip()):
            question = {**shown(operation), "error": f"Nothing was decided on this operation: {_ANSWER}."}
            continue
        question = shown(operation)
        if approved:
            await scope.approve(meant, by=by, hint=_ANSWER)
        else:
            with contextlib.suppress(ValueError):  # too late; the model reads what really happened
                await scope.deny(meant, by=by, reason=None if reason is None else str(reason), hint=_ANSWER)
        if meant is operation:
            return
