from types import MappingProxyType, SimpleNamespace

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionMessage
from openai.types.responses import Response, ResponseFunctionToolCall, ResponseFunctionToolCallOutputItem

from callwarden import Call, Result
from callwarden.wire._history import PastResult, read_history

QUESTION = {"role": "user", "content": "Refund it."}


def result(call_id, output="{}"):
    return Result(call_id=call_id, tool="refund", status="succeeded", output=output)


def test_every_result_is_found_in_order_even_when_an_id_is_reused(api):
    results = [result("a", "1"), result("b", "2"), result("a", "3")]
    history = [QUESTION, *(each.to_item(api) for each in results), QUESTION]
    expected = [PastResult("a", "1"), PastResult("b", "2"), PastResult("a", "3")]
    assert read_history(history) == read_history(tuple(history)) == expected


def test_dicts_and_sdk_objects_can_be_mixed():
    history = [
        MappingProxyType(QUESTION),
        ChatCompletionMessage(role="assistant", content=None),
        ResponseFunctionToolCall(type="function_call", call_id="a", name="refund", arguments="{}"),
        ResponseFunctionToolCallOutputItem.construct(type="function_call_output", call_id="a", output="one"),
        {"type": "reasoning", "summary": []},
        {"id": "msg_1"},
        result("b", "two").to_item("responses"),
    ]
    assert read_history(history) == [PastResult("a", "one", arguments="{}"), PastResult("b", "two")]


def test_text_parts_are_joined_and_other_parts_are_skipped():
    on_chat = [{"type": "text", "text": '{"ok":'}, {"type": "text", "text": "true}"}]
    on_responses = [{"type": "input_image", "image_url": "x"}, {"type": "input_text", "text": "{}"}]
    as_object = ResponseFunctionToolCallOutputItem.construct(
        type="function_call_output", call_id="b", output=on_responses
    )
    history = [{"role": "tool", "tool_call_id": "a", "content": on_chat}, as_object]
    assert read_history(history) == [PastResult("a", '{"ok":true}'), PastResult("b", "{}")]


@pytest.mark.parametrize("history", ["Refund it.", "", [], [QUESTION]])
def test_a_history_may_hold_no_result(history):
    assert read_history(history) == []


@pytest.mark.parametrize("history", [None, 3, b"text", QUESTION, iter([QUESTION]), result("a")])
def test_a_history_that_is_not_a_list_is_refused(history):
    with pytest.raises(TypeError, match=f"history is of type {type(history).__name__}; give the list"):
        read_history(history)


@pytest.mark.parametrize(
    ("member", "fix"),
    [
        (result("a"), "result.to_item(api)"),
        ([QUESTION], "extend()"),
        (ChatCompletion.construct(id="c", choices=[]), "reply.choices[0].message"),
        ({"id": "c", "choices": []}, "reply.choices[0].message"),
        (Response.construct(id="r", output=[]), "reply.output"),
        ({"id": "r", "object": "response", "output": []}, "reply.output"),
        *[(other, "not a message") for other in (3, None, "Hello", {}, {"content": "Hello"})],
        (Call(id="a", name="refund", arguments="{}"), "not a message"),
        (SimpleNamespace(type="tool", tool_call_id="a", content="{}"), "not a message"),
        ({"role": "tool", "content": "{}"}, "without a call id"),
        ({"type": "function_call_output", "id": "a", "call_id": "", "output": "{}"}, "without a call id"),
        ({"role": "tool", "tool_call_id": "a", "content": {"ok": True}}, "give text"),
    ],
)
def test_a_wrong_member_is_named_with_its_position_and_the_fix(member, fix):
    with pytest.raises(TypeError, match=r"^history\[1\] ") as raised:
        read_history([QUESTION, member])
    assert fix in str(raised.value)


def test_an_sdk_object_is_read_without_being_serialized():
    class Message(ChatCompletionMessage):
        def model_dump(self, **options):
            raise AssertionError("This would cost time on every turn.")

    assert read_history([Message(role="assistant", content="Hello")]) == []
