"""The rule that the real APIs enforce on a history: each call has one output, and each output a call."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from callwarden.tools._calls import Api


def pairing_fault(api: Api, request: Mapping[str, Any], inherited: Sequence[str]) -> str | None:
    """What is wrong with the request's history, if anything. `inherited` are the calls of the previous response."""
    history = request.get("messages" if api == "chat" else "input") or []
    items = [] if isinstance(history, str) else history
    return next(_chat_faults(items) if api == "chat" else _responses_faults(items, inherited), None)


def _chat_faults(messages: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    waiting: list[str] = []
    for message in messages:
        if message.get("role") == "tool":
            yield from _answer(waiting, message.get("tool_call_id"))
            continue
        yield from _unanswered(waiting)  # on Chat, outputs directly follow their calls
        if message.get("tool_calls") == []:
            yield "tool_calls is an empty array."
        waiting = [call.get("id") for call in message.get("tool_calls") or ()]
    yield from _unanswered(waiting)


def _responses_faults(items: Iterable[Any], inherited: Sequence[str]) -> Iterator[str]:
    waiting = list(inherited)
    for item in items:
        if item.get("type") == "function_call":
            waiting.append(item.get("call_id"))
        elif item.get("type") == "function_call_output":
            yield from _answer(waiting, item.get("call_id"))
    yield from _unanswered(waiting)


def _answer(waiting: list[str], call_id: Any) -> Iterator[str]:
    if call_id and call_id in waiting:
        waiting.remove(call_id)
    else:
        yield f"No tool call found for the output with call id {call_id!r}."


def _unanswered(waiting: list[str]) -> Iterator[str]:
    return (f"No tool output found for function call {call_id!r}." for call_id in waiting)
