"""A runtime as tools of the OpenAI Agents SDK."""

# ruff: noqa: E402

import secrets
import weakref
from typing import Any, ClassVar

from callwarden.integrations._extras import require

require("openai-agents", "agents")

from agents import AgentBase, FunctionTool, RunContextWrapper, ToolApprovalItem, UserError
from agents.tool_context import ToolContext

from callwarden.integrations._adapter import Origin, Proposal, Scope, read
from callwarden.ledger._operation import Operation
from callwarden.runtime._runtime import Runtime
from callwarden.runtime.writes._history import History
from callwarden.tools._calls import Call
from callwarden.wire._history import PastResult, read_history

__all__ = ["operation", "tools"]

_HINT = "give the run's context an `approver`"


def tools(runtime: Runtime) -> list[FunctionTool]:
    """The runtime's tools, for `Agent(tools=...)`.

    The `context=` of `Runner.run` holds `caller` and `run_id`, and may hold `conversation_id`, `deps` and `approver`,
    the name under which `state.approve` and `state.reject` are recorded.
    """
    made = []
    for tool, definition in zip(runtime.tools, runtime.definitions("responses"), strict=True):
        edge = _Edge(runtime, definition["name"], pauses=bool(tool._approval))
        function = FunctionTool(
            name=definition["name"],
            description=definition["description"],
            params_json_schema=definition["parameters"],
            on_invoke_tool=edge.invoke,
            strict_json_schema=False,
            needs_approval=edge.needs_approval if edge.pauses else False,
            is_enabled=edge.record_rejections if edge.pauses else True,
        )
        function.strict_json_schema = definition["strict"]  # given above, it would have the SDK rewrite the schema
        made.append(function)
    return made


async def operation(runtime: Runtime, interruption: ToolApprovalItem, *, context: object) -> Operation | None:
    """The operation behind one of `result.interruptions`, with its id and preview.

    None for another tool's call, and for arguments that are not JSON, on which the SDK pauses by itself.
    """
    tool = runtime._registry.get(interruption.name or "")
    if tool is None or not tool._approval:
        return None
    call = Call(id=interruption.call_id or "", name=tool._wire_name, arguments=interruption.arguments or "")
    return await Proposal(_scope(runtime, context), call).recall()


def _scope(runtime: Runtime, context: object) -> Scope:
    return Scope.of(runtime, context, given_as="the context= of Runner.run")


class _Transcript:
    """The results that the tools have returned in one `Runner.run`, which are those that its model is given.

    The SDK shows a tool neither the history nor the rest of its reply. But all the contexts of a run share one `Usage`,
    which counts the model's replies. So that object stands for the run, and its count tells one reply from the next.
    """

    _by_usage: ClassVar[dict[int, "_Transcript"]] = {}

    def __init__(self, ctx: RunContextWrapper[Any]) -> None:
        self._id = secrets.token_hex(16)
        self._results = read_history(ctx.turn_input)
        self._requests = -1
        self._history = History(())

    @classmethod
    def of(cls, ctx: RunContextWrapper[Any]) -> "_Transcript":
        key = id(ctx.usage)  # A `Usage` cannot be hashed.
        if key not in cls._by_usage:
            cls._by_usage[key] = cls(ctx)
            weakref.finalize(ctx.usage, cls._by_usage.pop, key, None)
        return cls._by_usage[key]

    def origin(self, ctx: RunContextWrapper[Any]) -> Origin:
        requests = ctx.usage.requests
        if not requests:  # A custom model that counts nothing leaves us no way to tell its replies apart.
            return Origin()
        if requests != self._requests:
            # With a conversation that the server keeps, the results of earlier runs are not in the run's input.
            self._history = History(tuple(self._results), covers_earlier_runs=False)
            self._requests = requests
        return Origin(history=self._history, turn=f"{self._id}:{requests}")

    def add(self, result: PastResult) -> None:
        self._results.append(result)


class _Edge:
    """The SDK's three callbacks for one tool. It refuses a reused call id itself."""

    def __init__(self, runtime: Runtime, name: str, *, pauses: bool) -> None:
        self._runtime, self._name, self.pauses = runtime, name, pauses

    def _proposal(self, ctx: RunContextWrapper[Any], call_id: str, arguments: str | dict[str, Any]) -> Proposal:
        call = Call(id=call_id, name=self._name, arguments=arguments)
        return Proposal(_scope(self._runtime, ctx.context), call, _Transcript.of(ctx).origin(ctx))

    async def needs_approval(self, ctx: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        """Asked before the SDK's guardrails, so nothing may run here."""
        proposal = self._proposal(ctx, call_id, arguments)
        waiting = await proposal.pending(await proposal.execute(prepare_only=True))
        return waiting is not None and waiting.state == "awaiting_approval"

    async def invoke(self, ctx: ToolContext[Any], arguments: str) -> str:
        proposal = self._proposal(ctx, ctx.tool_call_id, arguments)
        approved = self.pauses and ctx.is_tool_approved(self._name, ctx.tool_call_id)
        if approved and (own := await proposal.recall()):
            await proposal.scope.approve(own, by=read(ctx.context, "approver"), hint=_HINT)
        # The SDK can pause a call only before it invokes the tool.
        result = await proposal.execute(can_pause=False)
        if approved and result.status == "awaiting_approval":
            raise UserError(
                f"Operation {result.operation_id} was never shown for approval, and did not run. Resume with the "
                "caller and run_id that paused, and without always_approve: a decision covers one operation."
            )
        _Transcript.of(ctx).add(PastResult(ctx.tool_call_id, result.output, arguments))
        return result.output

    async def record_rejections(self, ctx: RunContextWrapper[Any], agent: AgentBase[Any]) -> bool:
        """A rejected call never reaches its tool. This, its `is_enabled`, is asked before the model hears of it."""
        # `RunState.from_string` asks too, before it has a context. And a run without decisions is spared the query.
        if read(ctx.context, "run_id") is None or not getattr(ctx, "_approvals", True):
            return True
        scope, tool = _scope(self._runtime, ctx.context), self._runtime._registry.get(self._name)
        own = await scope.operations()
        taken = {call_id for each in own if tool and each.tool == tool.name for call_id in each.call_ids}
        for each in own + await scope.joined_requests():
            # Another run may have used an id that means a different write in this one.
            ids = [call_id for call_id in each.call_ids if each.run_id == scope.run_id or call_id not in taken]
            decisions = {ctx.is_tool_approved(self._name, call_id): call_id for call_id in ids}
            # To approve one call and reject its twin is to want the write once.
            if tool and each.tool == tool.name and each.preview and False in decisions and True not in decisions:
                reason = ctx.get_rejection_message(self._name, decisions[False])
                await scope.deny(each, by=read(ctx.context, "approver"), reason=reason, hint=_HINT)
        return True
