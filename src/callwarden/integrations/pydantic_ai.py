"""A runtime as a toolset of Pydantic AI."""

# ruff: noqa: E402

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from callwarden.integrations._extras import require

require("pydantic-ai", "pydantic_ai")

from pydantic_ai import ApprovalRequired, RunContext, ToolDefinition
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolReturnPart
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from callwarden.integrations._adapter import PastReply, Proposal, Scope, origin_of, shown
from callwarden.runtime._runtime import Runtime
from callwarden.schema._errors import Invalid, TooLarge
from callwarden.schema._json import parse
from callwarden.tools._calls import Call
from callwarden.tools._effects import Write
from callwarden.wire._history import PastResult

__all__ = ["toolset"]

_HINT = "give DeferredToolResults an answered_by="
_UNREAD = "callwarden:unread"  # the key under which text that is no JSON object travels to the pipeline


def toolset(runtime: Runtime, *, id: str = "callwarden") -> AbstractToolset[Any]:
    """The runtime's tools, for `Agent(toolsets=[...])`.

    The `deps=` of `agent.run` holds `caller` and `run_id`, and may hold `conversation_id` and `deps`. For approvals,
    add `DeferredToolRequests` to the agent's `output_type`.

    Args:
        id: Tells this toolset from the agent's others.
    """
    return _Toolset(runtime, id)


class _AnyArguments:
    """Refuses nothing: the pipeline answers bad arguments, and a refusal here would use up the agent's retries."""

    def validate_json(self, input: str | bytes | bytearray, **_: Any) -> dict[str, Any]:
        text = input if isinstance(input, str) else input.decode()
        try:
            return json.loads(text) if isinstance(parse(text), dict) else {_UNREAD: text}
        except (Invalid, TooLarge):
            return {_UNREAD: text}

    def validate_python(self, input: Any, **_: Any) -> Any:
        return input


class _Toolset(AbstractToolset[Any]):
    def __init__(self, runtime: Runtime, id: str) -> None:
        self._runtime, self._id = runtime, id
        self._pausing = [tool._wire_name for tool in runtime.tools if tool._approval]
        self._tools = {
            definition["name"]: ToolsetTool[Any](
                toolset=self,
                tool_def=ToolDefinition(
                    name=definition["name"],
                    description=definition["description"],
                    parameters_json_schema=definition["parameters"],
                    strict=definition["strict"],
                    sequential=isinstance(tool.effect, Write),
                ),
                max_retries=1,
                args_validator=_AnyArguments(),
            )
            for tool, definition in zip(runtime.tools, runtime.definitions("responses"), strict=True)
        }

    @property
    def id(self) -> str:
        return self._id

    def _scope(self, ctx: RunContext[Any]) -> Scope:
        return Scope.of(self._runtime, ctx.deps, given_as="the deps= of agent.run", conversation_id=ctx.conversation_id)

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """Asked before each request to the model, which is the first that a toolset can see of a rejection."""
        scope = self._scope(ctx)
        if self._pausing:
            await self._record_rejections(scope, ctx.messages)
        return dict(self._tools)

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> str:
        proposal = _proposal(self._scope(ctx), ctx.messages, ctx.tool_call_id or "", name, tool_args)
        if ctx.tool_call_approved and (own := await proposal.recall()):
            # `answered_by` reaches a tool under this name alone.
            await proposal.scope.approve(own, by=getattr(ctx, "_answered_by", None), hint=_HINT)
        result = await proposal.execute()
        if waiting := await proposal.pending(result):
            raise ApprovalRequired(shown(waiting))
        return result.output

    async def _record_rejections(self, scope: Scope, messages: Sequence[ModelMessage]) -> None:
        last = max((n for n, message in enumerate(messages) if isinstance(message, ModelResponse)), default=None)
        if last is None or not isinstance(reply := messages[last], ModelResponse):
            return
        parts = (part for message in messages[last + 1 :] for part in message.parts)
        answers = {part.tool_call_id: part for part in parts if isinstance(part, ToolReturnPart)}
        let_through = {call_id for call_id, answer in answers.items() if answer.outcome != "denied"}
        for call in reply.tool_calls:
            if (answer := answers.get(call.tool_call_id)) is None or answer.outcome != "denied":
                continue
            arguments = _AnyArguments().validate_json(call.args_as_json_str())
            # A wrapping toolset may have renamed the tool. Only the true name recalls an operation.
            for name in [call.tool_name] if call.tool_name in self._tools else self._pausing:
                own = await _proposal(scope, messages, call.tool_call_id, name, arguments).recall()
                # To approve one call and reject its twin is to want the write once.
                if own and let_through.isdisjoint(own.call_ids):
                    await scope.deny(own, by=answer.answered_by, reason=str(answer.content), hint=_HINT)


def _proposal(
    scope: Scope, messages: Sequence[ModelMessage], call_id: str, name: str, arguments: Mapping[str, Any]
) -> Proposal:
    unread = arguments.get(_UNREAD) if len(arguments) == 1 else None
    call = Call(id=call_id, name=name, arguments=unread if isinstance(unread, str) else arguments)
    return Proposal(scope, call, origin_of(call_id, _past(messages)))


def _past(messages: Sequence[ModelMessage]) -> Iterator[PastReply | PastResult]:
    for message in messages:
        if isinstance(message, ModelResponse):
            calls = [
                Call(id=each.tool_call_id, name=each.tool_name, arguments=each.args or {})
                for each in message.tool_calls
            ]
            cut = message.finish_reason in ("length", "content_filter", "error")
            yield PastReply(calls, message.provider_response_id, cut)
            continue
        for part in message.parts:
            if isinstance(part, ToolReturnPart) and isinstance(part.content, str):
                yield PastResult(part.tool_call_id, part.content)
