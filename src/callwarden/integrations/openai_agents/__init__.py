"""A runtime as tools of the OpenAI Agents SDK.

Each tool becomes a `FunctionTool` whose callbacks go to the runtime. A tool that may need approval uses three:

    needs_approval   stores the request for approval, and has the SDK pause if there is one
    on_invoke_tool   records the SDK's approval in the ledger, and executes the call
    is_enabled       records the SDK's rejections, because a rejected call never reaches `on_invoke_tool`
"""

# ruff: noqa: E402 (the extra is checked before it is imported)

import json
from dataclasses import replace
from typing import Any

from callwarden.integrations._extras import require

require("openai-agents", "agents")

from agents import AgentBase, FunctionTool, RunContextWrapper, ToolApprovalItem, UserError
from agents.tool import FunctionToolCustomDataContext
from agents.tool_context import ToolContext

from callwarden._internals import RuntimeView, ToolView, envelope
from callwarden.integrations._adapter import FrameworkCall, RunScope, read_field
from callwarden.integrations._private_names import agents_sdk_decisions
from callwarden.integrations.openai_agents._transcript import transcript_of
from callwarden.ledger._operation import Operation
from callwarden.ledger._states import UNSTARTED
from callwarden.runtime._runtime import Runtime
from callwarden.tools._calls import Call, Result
from callwarden.tools._tool import Tool
from callwarden.wire._endings import Ending, read_ending
from callwarden.wire._history import PastResult

__all__ = ["operation", "tools"]

_HOW_TO_NAME_APPROVER = "give the run's context an `approver`"
_CALL_AGAIN = "Not done: it needs a person's approval. To ask for that, make the same call again, unchanged."


def tools(runtime: Runtime) -> list[FunctionTool]:
    """The runtime's tools, for `Agent(tools=...)`.

    The `context=` of `Runner.run` holds `caller` and `run_id`, and may hold `conversation_id`, `deps` and `approver`,
    the name under which `state.approve` and `state.reject` are recorded.
    """
    functions = []
    for tool, definition in zip(runtime.tools, runtime.definitions("responses"), strict=True):
        callbacks = _Callbacks(runtime, tool)
        function = FunctionTool(
            name=definition["name"],
            description=definition["description"],
            params_json_schema=definition["parameters"],
            on_invoke_tool=callbacks.invoke,
            strict_json_schema=False,
            needs_approval=callbacks.needs_approval if callbacks.may_pause else False,
            is_enabled=callbacks.before_request if callbacks.may_pause else True,
            custom_data_extractor=_note_what_the_model_reads,
        )
        # This is set afterwards, because the constructor would rewrite a schema that it is told is strict.
        function.strict_json_schema = definition["strict"]
        functions.append(function)
    return functions


async def operation(runtime: Runtime, interruption: ToolApprovalItem, *, context: object) -> Operation | None:
    """The operation behind one of `result.interruptions`, with its id and preview.

    None for another tool's call, and for arguments that are not JSON, on which the SDK pauses by itself.
    """
    tool = RuntimeView(runtime).registry.get(interruption.name or "")
    if tool is None:
        return None
    view = ToolView(tool)
    if not view.may_pause:
        return None
    call = Call(id=interruption.call_id or "", name=view.wire_name, arguments=interruption.arguments or "")
    return await FrameworkCall(_scope(runtime, context), call).own_operation()


def _scope(runtime: Runtime, context: object) -> RunScope:
    return RunScope.from_context(runtime, context, given_as="the context= of Runner.run")


def _ending(ctx: ToolContext[Any]) -> Ending:
    """How the call's reply ended, as far as the SDK lets a tool know.

    The SDK itself raises for a Responses reply that is incomplete or has failed, and passes on only each call's own
    status. It drops the finish reason of Chat Completions, but never repairs cut JSON, so the runtime refuses that.
    """
    status = ctx.tool_call.status if ctx.tool_call else None
    return "stop" if status is None else read_ending(status)


def _note_what_the_model_reads(ended: FunctionToolCustomDataContext) -> None:
    """The SDK calls this after its guardrails, which may have put their own words in the place of our result."""
    ctx = ended.tool_context
    transcript_of(ctx).note_result(PastResult(ctx.tool_call_id, str(ended.output), ctx.tool_arguments))


def _asking_to_call_again(result: Result) -> str:
    """The output for a call that came to need approval after the SDK had asked, when it was too late to pause.

    This happens when another call takes the last room under a limit in between. If the model makes the call again, it
    joins the stored request, and the SDK pauses for that.
    """
    answer = envelope(result)
    answer["error"] |= {"message": _CALL_AGAIN, "retryable": True}
    return json.dumps(answer, ensure_ascii=False)


class _Callbacks:
    """The SDK's three callbacks for one tool. Call ids are unique here: the SDK refuses a reused one itself."""

    def __init__(self, runtime: Runtime, tool: Tool) -> None:
        view = ToolView(tool)
        self._runtime = runtime
        self._tool_name = tool.name
        self._wire_name = view.wire_name
        self.may_pause = view.may_pause

    def _framework_call(
        self, ctx: RunContextWrapper[Any], call_id: str, arguments: str | dict[str, Any], ending: Ending = "stop"
    ) -> FrameworkCall:
        scope = _scope(self._runtime, ctx.context)
        origin = replace(transcript_of(ctx).origin(ctx, call_id), ending=ending)
        return FrameworkCall(scope, Call(id=call_id, name=self._wire_name, arguments=arguments), origin)

    async def needs_approval(self, ctx: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        """The SDK asks this before its guardrails have seen the call, so no write may start here."""
        call = self._framework_call(ctx, call_id, arguments)
        request = await call.awaited_operation(await call.prepare())
        return request is not None and request.state == "awaiting_approval"

    async def invoke(self, ctx: ToolContext[Any], arguments: str) -> str:
        if ctx.agent is not None:
            transcript_of(ctx).note_agent(ctx.agent.name)
        call = self._framework_call(ctx, ctx.tool_call_id, arguments, _ending(ctx))
        is_approved = self.may_pause and ctx.is_tool_approved(self._wire_name, ctx.tool_call_id)
        request = await call.own_operation() if is_approved else None
        if request is not None:
            await call.scope.approve(request, by=read_field(ctx.context, "approver"), hint=_HOW_TO_NAME_APPROVER)

        # The SDK can pause a call only before it invokes the tool.
        result = await call.execute(can_pause=False)
        if is_approved and result.status == "awaiting_approval":
            raise UserError(
                f"Operation {result.operation_id} was never shown for approval, and did not run. Resume with the "
                "caller and run_id that paused, and without always_approve: a decision covers one operation."
            )
        transcript_of(ctx).note_result(PastResult(ctx.tool_call_id, result.output, arguments))
        return _asking_to_call_again(result) if result.status == "awaiting_approval" else result.output

    async def before_request(self, ctx: RunContextWrapper[Any], agent: AgentBase[Any]) -> bool:
        """The SDK asks whether a tool is enabled before each request to the model. It always is."""
        transcript_of(ctx).note_agent(agent.name)  # `needs_approval` is not told the agent.
        has_context = read_field(ctx.context, "run_id") is not None  # `RunState.from_string` asks before it has one.
        if has_context and agents_sdk_decisions(ctx):
            await self._record_rejections(ctx)
        return True

    async def _record_rejections(self, ctx: RunContextWrapper[Any]) -> None:
        """Deny the operations whose calls were rejected, before the model reads of that."""
        scope = _scope(self._runtime, ctx.context)
        operations = [each for each in await scope.operations() if each.tool == self._tool_name]
        if not any(each.preview for each in operations):
            # This run has asked for no approval, so it may be another one that was resumed under a new id.
            earlier = [each for each in await scope.requests_of_conversation() if each.tool == self._tool_name]
            paused_run_id = earlier[-1].run_id if earlier else None
            operations += [each for each in earlier if each.run_id == paused_run_id and each.state in UNSTARTED]
        own_call_ids = {call_id for each in operations if each.run_id == scope.run_id for call_id in each.call_ids}
        for each in operations:
            if not each.preview:  # It never needed approval.
                continue
            call_ids = list(each.call_ids)
            if each.run_id != scope.run_id:
                # The run that proposed it may have used a call id that means a different write in this run.
                call_ids = [call_id for call_id in call_ids if call_id not in own_call_ids]
            rejected = self._rejected_call(ctx, call_ids)
            if rejected is not None:
                reason = ctx.get_rejection_message(self._wire_name, rejected)
                approver = read_field(ctx.context, "approver")
                await scope.deny(each, by=approver, reason=reason, hint=_HOW_TO_NAME_APPROVER)

    def _rejected_call(self, ctx: RunContextWrapper[Any], call_ids: list[str]) -> str | None:
        """Of the equal calls that share one operation, the id of a rejected one.

        None if any of them was approved: to approve one call and reject its duplicate is to want the write once.
        """
        by_decision = {ctx.is_tool_approved(self._wire_name, call_id): call_id for call_id in call_ids}
        return None if True in by_decision else by_decision.get(False)
