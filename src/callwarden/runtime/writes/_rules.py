"""Asking a tool's own callbacks about a call: its business rule, its approval condition, its preview and its limits.

Each answer is only a value. Whether it stops the call is for `_decision.py` to say, so that a rule which no longer
holds, because the refund has been paid, never turns the replay of that refund into a failure.
"""

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from callwarden.ledger._digests import digest
from callwarden.ledger._totals import ZERO, Share
from callwarden.runtime._services import FORBIDDEN, Services
from callwarden.runtime._turn import ActiveCall
from callwarden.runtime.writes._decision import ToolAnswers
from callwarden.runtime.writes._history import McpClient
from callwarden.runtime.writes._verdicts import AskTool, RuleBroken
from callwarden.tools._context import Context
from callwarden.tools._errors import ToolError, refusal
from callwarden.tools._limits import Limit, exact_number
from callwarden.tools._tool import Tool


def answers_without_asking(tool: Tool) -> ToolAnswers | None:
    """For a tool with nothing to ask. Any other is asked only once its call has turned out not to be a repeat."""
    return None if tool._approval or tool._require else ToolAnswers()


async def ask_tool(services: Services, call: ActiveCall, question: AskTool) -> ToolAnswers:
    tool, args, ctx = call.tool, call.args, call.context()
    assert tool is not None and args is not None
    # These two may read the record, so what they say holds only until another write starts on it.
    depends_on_record = tool._require is not None or (callable(tool._approval) and not question.is_approved)
    at_rank = question.last_rank if depends_on_record else None

    broken_rule = await ask_rule(services, tool, ctx, args)
    if broken_rule is not None or question.is_approved:
        return ToolAnswers(broken_rule=broken_rule, at_rank=at_rank, relies_on_approval=question.is_approved)
    needs_approval = await _needs_approval(services, tool, ctx, args)
    preview = await preview_of(services, tool, ctx, args) if needs_approval or question.wants_preview else None
    return ToolAnswers(needs_approval=needs_approval, preview=preview, at_rank=at_rank)


async def ask_rule(services: Services, tool: Tool, ctx: Context[Any], args: Mapping[str, Any]) -> RuleBroken | None:
    """What the tool's `require` has against the call, if anything."""
    if tool._require is None:
        return None
    answer = await services.ask("require", tool._require, tool, ctx, args)
    if isinstance(answer.error, ToolError):
        return RuleBroken(answer.error, may_pass=answer.error.retryable)
    if answer.error is None and (answer.value is None or answer.value is True):
        return None
    return RuleBroken(FORBIDDEN, may_pass=answer.error is not None)


async def _needs_approval(services: Services, tool: Tool, ctx: Context[Any], args: Mapping[str, Any]) -> bool:
    if not callable(tool._approval):
        return tool._approval
    answer = await services.ask("approval", tool._approval, tool, ctx, args)
    # A condition that raises, or that forgets to return, gives None, and that asks for approval.
    return answer.value is None or bool(answer.value)


async def preview_of(services: Services, tool: Tool, ctx: Context[Any], args: Mapping[str, Any]) -> str:
    """What the approver reads. If the tool's callback gives nothing, that is its name and its arguments."""
    preview = None
    if tool._preview is not None:
        preview = (await services.ask("preview", tool._preview, tool, ctx, args)).value
    if preview is None:
        return f"{tool.name} {json.dumps(tool._plain(args), ensure_ascii=False)}"
    return preview if isinstance(preview, str) else json.dumps(preview, ensure_ascii=False, default=str)


class _CannotCount(Exception):
    """A limit cannot be worked out for this call."""

    def __init__(self, error: ToolError | None = None, *, may_pass: bool = False) -> None:
        self.error, self.may_pass = error, may_pass


async def shares_of(services: Services, call: ActiveCall) -> list[Share | RuleBroken]:
    """What the call would add to the total of each of its tool's limits."""
    assert call.tool is not None
    found: list[Share | RuleBroken] = []
    for limit in call.tool._limits:
        try:
            found.append(await _share_of(services, call, limit))
        except _CannotCount as reason:
            unclear = refusal("LIMIT_EXCEEDED", f"Not run: the limit {limit.name!r} cannot be checked for this call.")
            found.append(RuleBroken(reason.error or unclear, reason.may_pass, limit.name))
    return found


async def _share_of(services: Services, call: ActiveCall, limit: Limit) -> Share:
    tool, args, caller = call.tool, call.args, call.turn.caller
    assert tool is not None and args is not None

    async def value_of(option: Any) -> Any:
        if not callable(option):
            return option
        answer = await services.ask(f"The limit {limit.name!r}", option, tool, call.context(), args)
        if isinstance(answer.error, ToolError):
            raise _CannotCount(answer.error)
        if answer.error is not None:
            raise _CannotCount(may_pass=True)
        return answer.value

    label = await value_of(limit.per) if callable(limit.per) else _counted_per(limit.per, call)
    if not (isinstance(label, str) and label):
        raise _CannotCount
    if isinstance(limit.of, str):
        amount = exact_number(tool._argument_at(limit.of, args))
    else:
        amount = Decimal(1) if limit.of is None else exact_number(await value_of(limit.of))
    at_most = exact_number(await value_of(limit.at_most))
    if amount is None or at_most is None:
        raise _CannotCount

    per = "callback" if callable(limit.per) else limit.per
    user = caller.user if per == "conversation" else None  # A conversation's id is private to its user.
    return Share(
        total=digest("limit", caller.tenant, limit.name, per, label, user),
        limit=limit.name,
        per=per,
        label=label,
        amount=max(amount, ZERO),
        at_most=at_most,
        within=limit.within,
        asks_for_approval=limit.then == "approval",
    )


def _counted_per(per: str, call: ActiveCall) -> str | None:
    turn = call.turn
    has_conversations = not isinstance(turn.knowledge, McpClient)
    conversation_id = turn.conversation_id if has_conversations else None
    labels = {"user": turn.caller.user, "tenant": turn.caller.tenant, "conversation": conversation_id}
    return call.resource if per == "resource" else labels[per]
