"""What our MCP server answers: the result's envelope, with its operation's id and with advice on what to do next. Pure.

In a run, callwarden's agent pauses for an approval and checks the model's answer. An MCP client does neither, so each
reply has a field `next` that tells its model how to go on.
"""

import json
from typing import Any

from mcp import types

from callwarden._internals import envelope as envelope_of
from callwarden.tools import _envelope
from callwarden.tools._calls import Result
from callwarden.tools._errors import ToolError

AFTER_OPERATION = "after_operation"
"""The optional argument in which a client quotes the id of an earlier write, to prove that it has seen that write."""

# The runtime's messages for these codes forbid another call. For an MCP client, that is the only way to learn more.
_MESSAGES = {
    "APPROVAL_REQUIRED": "Not done yet: a person must approve it first.",
    "OUTCOME_UNKNOWN": "It may or may not have happened, and must be checked.",
    "IN_PROGRESS": "This very operation is still running.",
}
_NEXT_IF_UNKNOWN = (
    "Tell the user neither that it succeeded nor that it failed, and try no other way. The same call, unchanged, "
    "can be sent later: it gives the outcome, or runs the write if that is then known not to have happened."
)
_NEXT_IF_ACCEPTED = "Tell the user that the request was accepted, and do not say that it is done."
_NEXT_IF_RETRY = "Tell the user where the earlier write stands."
_NEXT = {
    "APPROVAL_REQUIRED": "Tell the user that it awaits approval, which no tool can give. Once it is approved, "
    "send the same call again, unchanged: it then runs once.",
    "APPROVAL_DENIED": "Tell the user that it was refused, and try no other way.",
    "OUTCOME_UNKNOWN": _NEXT_IF_UNKNOWN,
    "IN_PROGRESS": _NEXT_IF_UNKNOWN,
    "HELD": "Tell the user that an earlier operation must be checked first, and try no other way.",
    "CONFLICT": "Tell the user what the message says of the earlier operation. This call did nothing.",
}


def reply_with_result(
    result: Result, *, takes_after_operation: bool = False, has_key: bool = False
) -> types.CallToolResult:
    """The reply for a call that the runtime has answered. The two flags describe the call's tool."""
    envelope = envelope_of(result)
    if result.operation_id is not None:
        envelope["operation_id"] = result.operation_id
    if result.status in ("awaiting_approval", "unknown") and result.code in _MESSAGES:
        envelope["error"]["message"] = _MESSAGES[result.code]

    if takes_after_operation and _was_taken_for_retry(envelope, has_key=has_key):
        what_to_tell = _NEXT_IF_ACCEPTED if result.status == "accepted" else _NEXT_IF_RETRY
        envelope["next"] = (
            f"{what_to_tell} This call did nothing more. Only if the user wants a further write on top of that one, "
            f'send this call with {AFTER_OPERATION}="{result.operation_id}".'
        )
    elif result.status == "accepted":
        envelope["next"] = _NEXT_IF_ACCEPTED
    elif result.status != "succeeded":
        envelope["next"] = _NEXT.get(result.code or "") or _next_after_failure(envelope)
    return _reply(envelope)


def reply_with_error(error: ToolError) -> types.CallToolResult:
    """The reply for a call that the server refused before the runtime could answer it."""
    envelope: dict[str, Any] = json.loads(_envelope.failure(error))
    envelope["next"] = _next_after_failure(envelope)
    return _reply(envelope)


def _was_taken_for_retry(envelope: dict[str, Any], *, has_key: bool) -> bool:
    """Whether the call would run if it quoted the earlier write's id. A call under a used key never would."""
    if "replayed" in envelope:
        return not has_key
    earlier = envelope.get("error", {}).get("earlier", {})
    return "may_repeat" in earlier


def _next_after_failure(envelope: dict[str, Any]) -> str:
    if envelope["error"]["retryable"]:
        return "This call did nothing. Correct it if the message says how, and send it again."
    return "This call did nothing. Tell the user why, and do not send it again as it is."


def _reply(envelope: dict[str, Any]) -> types.CallToolResult:
    text = json.dumps(envelope, ensure_ascii=False, separators=(",", ":"))
    # A lone surrogate cannot be sent as UTF-8, and would end the connection.
    text = text.encode(errors="replace").decode()
    return types.CallToolResult(
        content=[types.TextContent(text=text)], structured_content=json.loads(text), is_error=not envelope["ok"]
    )
