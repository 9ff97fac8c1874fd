"""A runtime as a toolset of Pydantic AI.

The toolset passes each call to the runtime, with the results that the run's messages show the model to have seen. A
call that needs approval raises `ApprovalRequired`, which pauses the run. On resume, an approved call comes back to
`call_tool`, which records the approval in the ledger. A rejected call never comes back, so `get_tools` looks for
rejections in the messages.

A reviewer can approve a call with other arguments, which the messages never show. The request that was shown is then
denied, and the edited call is decided as a new one. So one call never has two operations that can both run.
"""

# ruff: noqa: E402 (the extra is checked before it is imported)

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from callwarden.integrations._extras import require

require("pydantic-ai", "pydantic_ai")

from pydantic_ai import ApprovalRequired, RunContext, ToolDefinition
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, ToolReturnPart
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from callwarden._internals import RuntimeView, ToolView
from callwarden.integrations._adapter import FrameworkCall, RunScope, describe_request
from callwarden.integrations._origin import PastReply, origin_of
from callwarden.integrations._private_names import pydantic_ai_approver
from callwarden.ledger._states import UNSTARTED
from callwarden.runtime._runtime import Runtime
from callwarden.runtime.writes._identity import normal_arguments
from callwarden.schema._errors import Invalid, TooLarge
from callwarden.schema._json import parse
from callwarden.tools._calls import Call
from callwarden.tools._effects import Write
from callwarden.wire._endings import Ending, read_ending
from callwarden.wire._history import PastResult

__all__ = ["toolset"]

_HOW_TO_NAME_APPROVER = "give DeferredToolResults an answered_by="
_HOW_TO_APPROVE_EDIT = "Nothing was decided: this call was edited, so approve it with those override_args again."
_REPLACED = "The reviewer has replaced its arguments."
_NAMELESS_EDITOR = "the application"

# Pydantic AI needs arguments to be a dict. Text that is no JSON object goes under this key, for the runtime to refuse.
_RAW_TEXT = "callwarden:unread"


def toolset(runtime: Runtime, *, id: str = "callwarden") -> AbstractToolset[Any]:
    """The runtime's tools, for `Agent(toolsets=[...])`.

    The `deps=` of `agent.run` holds `caller` and `run_id`, and may hold `conversation_id` and `deps`. For approvals,
    add `DeferredToolRequests` to the agent's `output_type`.

    Args:
        id: Tells this toolset from the agent's others.
    """
    return _Toolset(runtime, id)


class _AcceptAnyArguments:
    """A validator that refuses nothing. The runtime answers bad arguments, without using up the agent's retries."""

    def validate_json(self, input: str | bytes | bytearray, **_: Any) -> dict[str, Any]:
        text = input if isinstance(input, str) else input.decode()
        try:
            is_object = isinstance(parse(text), dict)  # Unlike `json.loads`, this refuses a repeated key and NaN.
        except (Invalid, TooLarge):
            is_object = False
        return json.loads(text) if is_object else {_RAW_TEXT: text}

    def validate_python(self, input: Any, **_: Any) -> Any:
        return input


class _Toolset(AbstractToolset[Any]):
    def __init__(self, runtime: Runtime, id: str) -> None:
        self._runtime = runtime
        self._id = id
        self._names_that_may_pause = [view.wire_name for view in map(ToolView, runtime.tools) if view.may_pause]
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
                args_validator=_AcceptAnyArguments(),
            )
            for tool, definition in zip(runtime.tools, runtime.definitions("responses"), strict=True)
        }

    @property
    def id(self) -> str:
        return self._id

    def _scope(self, ctx: RunContext[Any]) -> RunScope:
        return RunScope.from_context(
            self._runtime, ctx.deps, given_as="the deps= of agent.run", conversation_id=ctx.conversation_id
        )

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """Pydantic AI calls this before each request to the model, which is a toolset's first sight of a rejection."""
        scope = self._scope(ctx)  # A context that lacks something raises here, before the model is asked.
        if self._names_that_may_pause:
            await self._record_rejections(scope, ctx.messages)
        return dict(self._tools)

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> str:
        call = _framework_call(self._scope(ctx), ctx.messages, ctx.tool_call_id or "", name, tool_args)
        if ctx.tool_call_approved:
            call = await _record_approval(call, ctx)

        result = await call.execute()
        request = await call.awaited_operation(result)
        if request is not None:
            raise ApprovalRequired(describe_request(request))
        return result.output

    async def _record_rejections(self, scope: RunScope, messages: Sequence[ModelMessage]) -> None:
        """Deny the operations behind the rejected calls of the model's latest reply."""
        reply, answers = _latest_reply(messages)
        if reply is None:
            return
        rejections = {call_id: answer for call_id, answer in answers.items() if answer.outcome == "denied"}
        not_rejected = answers.keys() - rejections.keys()
        for call in reply.tool_calls:
            rejection = rejections.get(call.tool_call_id)
            if rejection is None:
                continue
            arguments = _arguments_of(call)
            # A wrapping toolset may have renamed the tool. Each name is then tried, and only the true one matches.
            names = [call.tool_name] if call.tool_name in self._tools else self._names_that_may_pause
            for name in names:
                proposed = _framework_call(scope, messages, call.tool_call_id, name, arguments)
                request = await (await _as_last_edited(proposed)).operation_to_reject()
                # Equal calls share an operation. To approve one and reject its duplicate is to want the write once.
                if request is not None and not_rejected.isdisjoint(request.call_ids):
                    reason = str(rejection.content)
                    await scope.deny(request, by=rejection.answered_by, reason=reason, hint=_HOW_TO_NAME_APPROVER)


async def _record_approval(approved: FrameworkCall, ctx: RunContext[Any]) -> FrameworkCall:
    """Record the approval of a call with these arguments, and give the call that is to be executed."""
    scope = approved.scope
    approver = pydantic_ai_approver(ctx)
    proposed = _as_in_messages(approved, ctx.messages)
    latest = await _as_last_edited(proposed)
    request = await latest.own_operation()
    if request is None:
        latest = approved  # A wrapping toolset may change every call's arguments.
        request = await approved.own_operation()
    if request is None:
        return approved

    if _have_same_arguments(approved, latest):
        await scope.approve(request, by=approver, hint=_HOW_TO_NAME_APPROVER)
        return latest
    if _have_same_arguments(approved, proposed):
        # The call was edited, and this approval does not say whether it means the edit or the model's arguments.
        if request.state == "awaiting_approval":
            raise ApprovalRequired(describe_request(request) | {"error": _HOW_TO_APPROVE_EDIT})
        return latest
    if request.state in UNSTARTED:
        await scope.deny(request, by=approver or _NAMELESS_EDITOR, reason=_REPLACED, hint=_HOW_TO_NAME_APPROVER)
        return approved
    # A write that has started stands, and so does a person's refusal.
    was_replaced = any(decision.reason == _REPLACED for decision in request.decisions)
    return approved if was_replaced or request.state == "expired" else latest


def _as_in_messages(call: FrameworkCall, messages: Sequence[ModelMessage]) -> FrameworkCall:
    """The call with the arguments that the model gave it."""
    reply, _ = _latest_reply(messages)
    for part in reply.tool_calls if reply else ():
        if part.tool_call_id == call.call.id:
            return _framework_call(call.scope, messages, part.tool_call_id, call.call.name, _arguments_of(part))
    return call


async def _as_last_edited(proposed: FrameworkCall) -> FrameworkCall:
    """The call with the arguments of its latest operation. They are the model's unless a reviewer has replaced them."""
    request = await proposed.own_operation()
    if request is None or not any(decision.reason == _REPLACED for decision in request.decisions):
        return proposed
    arguments = await RuntimeView(proposed.scope.runtime).last_sent_for_call(request, proposed.call.id)
    return replace(proposed, call=replace(proposed.call, arguments=arguments))


def _have_same_arguments(first: FrameworkCall, second: FrameworkCall) -> bool:
    """A form may send back what it showed in another spelling, such as with the defaults filled in."""
    is_same_text = normal_arguments(first.call.arguments) == normal_arguments(second.call.arguments)
    fingerprint = first.fingerprint()
    return is_same_text or (fingerprint is not None and fingerprint == second.fingerprint())


def _arguments_of(part: ToolCallPart) -> dict[str, Any]:
    return _AcceptAnyArguments().validate_json(part.args_as_json_str())


def _latest_reply(messages: Sequence[ModelMessage]) -> tuple[ModelResponse | None, dict[str, ToolReturnPart]]:
    """The model's latest reply, and the answers that its calls have so far, by call id."""
    reply = None
    answers: dict[str, ToolReturnPart] = {}
    for message in messages:
        if isinstance(message, ModelResponse):
            reply = message
            answers = {}
        else:
            answers |= {part.tool_call_id: part for part in message.parts if isinstance(part, ToolReturnPart)}
    return reply, answers


def _framework_call(
    scope: RunScope, messages: Sequence[ModelMessage], call_id: str, name: str, arguments: Mapping[str, Any]
) -> FrameworkCall:
    raw_text = arguments.get(_RAW_TEXT) if len(arguments) == 1 else None
    call = Call(id=call_id, name=name, arguments=raw_text if isinstance(raw_text, str) else arguments)
    return FrameworkCall(scope, call, origin_of(call_id, _replies_and_results(messages)))


def _replies_and_results(messages: Sequence[ModelMessage]) -> Iterator[PastReply | PastResult]:
    for message in messages:
        if isinstance(message, ModelResponse):
            calls = [
                Call(id=each.tool_call_id, name=each.tool_name, arguments=each.args or {})
                for each in message.tool_calls
            ]
            yield PastReply(calls, message.provider_response_id, _ending(message))
            continue
        for part in message.parts:
            if isinstance(part, ToolReturnPart) and isinstance(part.content, str):
                yield PastResult(part.tool_call_id, part.content)


def _ending(reply: ModelResponse) -> Ending:
    """How a reply ended, from the provider's own word and from Pydantic AI's translation of it."""
    if reply.state == "incomplete":  # Its stream stopped before the provider's last event.
        return "cut"
    reported = read_ending((reply.provider_details or {}).get("finish_reason"))
    translated = read_ending(reply.finish_reason)
    if translated not in ("stop", "unstated"):
        return translated
    if reported == "cut" and translated == "stop":
        return "stop"  # We do not know the provider's word, but Pydantic AI does.
    if reported != "unstated":
        return reported

    if reply.provider_name in (None, "test"):
        return "stop"  # No server sent it. It comes from the application, a `FunctionModel` or a `TestModel`.
    # When an OpenAI-compatible server names no ending, Pydantic AI fills in "stop", even for a stream that broke off.
    # Its xAI model is different: it never passes on the provider's word, and fills in nothing.
    is_filled_in = reply.finish_reason == "stop" and reply.provider_name != "xai"
    return "unstated" if is_filled_in else translated
