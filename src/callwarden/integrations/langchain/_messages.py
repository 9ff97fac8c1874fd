"""Reads from a LangGraph state what the model had seen when it made a call, and how that reply ended."""

import re
from collections.abc import Iterator, Mapping, Sequence

from langchain_core.messages import LC_ID_PREFIX, AIMessage, AIMessageChunk, ToolMessage

from callwarden.integrations._adapter import read_field
from callwarden.integrations._origin import PastReply
from callwarden.tools._calls import Call
from callwarden.wire._endings import Ending, read_ending
from callwarden.wire._history import PastResult

CUT_ARGUMENTS = "callwarden_cut_arguments"
"""Our middleware sets this key in the metadata of a streamed reply if a call's JSON never came to its end."""
UNREAD_RESULTS = "callwarden_unread_results"
"""It sets this one to the ids of the calls whose results another middleware cleared or dropped from the request."""

# Where LangChain's integrations put the provider's word for the ending. The last three are for Bedrock, Ollama and
# the Responses API.
_ENDING_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")

# LangChain names a streamed reply after its run's UUID. A reply that came in one piece gets an index after that.
_STREAMED_ID = re.compile(rf"{LC_ID_PREFIX}-[0-9a-f-]{{36}}")

_ENVELOPE = re.compile(r'\s*\{.*?"ok"\s*:', re.DOTALL)


def messages_with(call_id: str, state: object) -> Sequence[object]:
    """The list of messages in which the model made this call. It is empty if the state has none.

    A `ToolNode` may keep its messages under any key, and does not tell a tool which.
    """
    if isinstance(state, list):
        return state
    fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {})
    for value in (read_field(state, "messages"), *fields.values()):
        if isinstance(value, list | tuple) and any(_makes_call(message, call_id) for message in reversed(value)):
            return value
    return ()


def is_answered(call_id: str, messages: Sequence[object]) -> bool:
    """Whether a message has answered the latest call with this id."""
    for message in reversed(messages):
        if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
            return True
        if _makes_call(message, call_id):
            break
    return False


def replies_and_results(messages: Sequence[object]) -> Iterator[PastReply | PastResult]:
    for message in messages:
        if isinstance(message, AIMessage):
            calls = [
                Call(id=each["id"] or "", name=each["name"], arguments=each["args"]) for each in message.tool_calls
            ]
            yield PastReply(calls, message.id, _ending(message), message.response_metadata.get(UNREAD_RESULTS, ()))
        elif isinstance(message, ToolMessage):
            yield PastResult(message.tool_call_id, message.text)


def calls_with_envelope(messages: Sequence[object]) -> set[str]:
    """The ids of the calls for which these messages hold one of our results."""
    results = (message for message in messages if isinstance(message, ToolMessage))
    return {result.tool_call_id for result in results if _ENVELOPE.match(result.text)}


def _makes_call(message: object, call_id: str) -> bool:
    return isinstance(message, AIMessage) and any(call["id"] == call_id for call in message.tool_calls)


def _ending(reply: AIMessage) -> Ending:
    """How a reply ended.

    Nothing else shows that a reply was cut, because LangChain closes the JSON of a streamed call by itself: an amount
    of 12500 that was cut after "12" arrives as a valid call for 12.
    """
    metadata = reply.response_metadata
    if metadata.get(CUT_ARGUMENTS):
        return "cut"
    is_streamed = isinstance(reply, AIMessageChunk) or _STREAMED_ID.fullmatch(reply.id or "")
    if metadata.keys() <= {UNREAD_RESULTS} and not is_streamed:
        return "stop"  # No server sent it. It comes from the application, or from a fake model in its tests.

    # vLLM uses `stop_reason` for the number of the token that it stopped at.
    reported = [metadata[key] for key in _ENDING_KEYS if isinstance(metadata.get(key), str)]
    translated = metadata.get("normalized_finish_reason")
    if translated == "other" and reported:
        return read_ending(*reported)  # LangChain does not know the provider's word, but we may.
    return read_ending(*reported, translated)
