"""Replies with one call of `refund`, whose ending and arguments a test chooses."""

from callwarden.testing import Step

WHOLE = '{"order_id": "A", "cents": 125}'
CUT = '{"order_id": "A", "cents": 12'


def _call(arguments):
    return {"index": 0, "id": "call_1", "type": "function", "function": {"name": "refund", "arguments": arguments}}


def _reply(kind, **choice):
    return {"id": "reply_1", "object": kind, "created": 1, "model": "m", "choices": [{"index": 0, **choice}]}


def chat_body(finish_reason, arguments=WHOLE):
    message = {"role": "assistant", "content": None, "tool_calls": [_call(arguments)]}
    return Step.raw(_reply("chat.completion", message=message, finish_reason=finish_reason))


def chat_stream(finish_reason, arguments=WHOLE):
    """With None for `finish_reason`, the stream just stops."""
    rest = {"index": 0, "function": {"arguments": arguments[9:]}}
    deltas = [{"role": "assistant", "tool_calls": [_call(arguments[:9])]}, {"tool_calls": [rest]}]
    events = [_reply("chat.completion.chunk", delta=delta, finish_reason=None) for delta in deltas]
    if finish_reason is not None:
        events += [_reply("chat.completion.chunk", delta={}, finish_reason=finish_reason), "[DONE]"]
    return Step.events(events)


def responses_body(*, call_status="completed", **fields):
    """The same call in the Responses API. `fields` replace those of the reply, such as its `status`."""
    call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "refund", "arguments": WHOLE}
    reply = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
    settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return Step.raw({**reply, **settings, "output": [{**call, "status": call_status}], **fields})
