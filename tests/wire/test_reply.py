import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion
from openai.types.responses import Response
from support.agent_tools import on_openai

from callwarden.wire._errors import read_failure
from callwarden.wire._reply import Usage, read_reply


def chat(message, finish="stop", **more):
    return {"id": "c1", "choices": [{"message": message, "finish_reason": finish}], **more}


def response(*output, **more):
    return {"id": "r1", "object": "response", "status": "completed", "output": list(output), **more}


def one_call(api, call_id="a", **function):
    if api == "chat":
        return chat({"tool_calls": [{"id": call_id, "function": {"name": "ping", **function}}]})
    return response({"type": "function_call", "call_id": call_id, "name": "ping", **function})


def message(text, **more):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}], **more}


@pytest.mark.parametrize(
    ("sent", "read"),
    [({}, "{}"), ({"arguments": ""}, "{}"), ({"arguments": None}, "{}"), ({"arguments": {"n": 1}}, '{"n": 1}')],
)
@on_openai
def test_arguments_are_text_whatever_the_server_sent(api, sent, read):
    body = one_call(api, **sent)
    before = copy.deepcopy(body)
    assert [call.arguments for call in read_reply(body).calls] == [read]
    assert body == before


@pytest.mark.parametrize("missing", [None, "", " "])
@on_openai
def test_a_missing_id_is_invented_the_same_way_each_time(api, missing):
    body = one_call(api, missing)
    [first], [again], [other] = (read_reply(each).calls for each in (body, body, body | {"id": "next"}))
    assert first.id == again.id != other.id
    assert first.id.isalnum() and len(first.id) == 9


@on_openai
def test_an_sdk_object_reads_like_its_dict(api):
    body = one_call(api, arguments={"n": 1})
    assert read_reply((ChatCompletion if api == "chat" else Response).construct(**body)).calls == read_reply(body).calls


@pytest.mark.parametrize("finish", ["stop", "tool_calls", "", None, "eos"])
def test_calls_are_told_by_their_presence(finish):
    body = one_call("chat")
    body["choices"][0]["finish_reason"] = finish
    assert read_reply(body).whole and len(read_reply(body).calls) == 1
    assert read_reply(chat({"content": "Hi", "tool_calls": []}, finish)).calls == []


@pytest.mark.parametrize(
    ("body", "ending"),
    [
        (chat({}, "length"), "length"),
        (chat({}, "content_filter"), "content_filter"),
        (chat({}, "error"), "failed"),
        (chat({}, "invented_next_year"), "cut"),
        ({"choices": [{"message": {}, "finish_reason": "tool_calls", "native_finish_reason": "MAX_TOKENS"}]}, "length"),
        (response(status="invented_next_year"), "cut"),
        ({"choices": []}, "failed"),
        ({"choices": None, "error": {"message": "no"}}, "failed"),
        (response(status="incomplete", incomplete_details={"reason": "max_output_tokens"}), "length"),
        (response(status="incomplete", incomplete_details={"reason": "steered"}), "cut"),
        (response(status="failed"), "failed"),
        (response(status="queued"), "unfinished"),
        (one_call("responses", status="incomplete"), "cut"),
    ],
)
def test_a_reply_that_did_not_end_well_is_not_whole(body, ending):
    reply = read_reply(body)
    assert (reply.ending, reply.whole) == (ending, False)


@pytest.mark.parametrize("other", ["text", None, [], {}, {"role": "assistant", "content": "Hi"}])
def test_what_is_no_reply_is_a_type_error(other):
    with pytest.raises(TypeError, match="not a model's reply"):
        read_reply(other)


def test_commentary_and_reasoning_are_not_the_answer():
    reply = read_reply(response(message("Looking.", phase="commentary"), message("12 °C.", phase="final_answer")))
    assert (reply.text, reply.full_text) == ("12 °C.", "Looking.\n\n12 °C.")
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}, {"type": "text", "text": "16"}]
    assert read_reply(chat({"content": parts})).text == "16"


@pytest.mark.parametrize(
    ("body", "previous_id", "on_server"),
    [
        (response(previous_response_id="r0"), "r0", True),
        (response(conversation={"id": "conv_1"}), None, True),
        (response(previous_response_id=None, conversation=None), None, False),
        (chat({}), None, False),
    ],
)
def test_a_reply_says_whether_the_server_supplied_its_history(body, previous_id, on_server):
    as_object = (ChatCompletion if "choices" in body else Response).construct(**body)
    for reply in (read_reply(body), read_reply(as_object)):
        assert (reply.previous_id, reply.history_on_server) == (previous_id, on_server)


def test_a_call_left_in_the_text_is_only_text():
    assert read_reply(chat({"content": '<tool_call>{"name": "ping"}</tool_call>'})).calls == []


def test_usage_is_read_from_both_apis():
    on_chat = {"prompt_tokens": 9, "completion_tokens": 4, "prompt_tokens_details": {"cached_tokens": 2}}
    on_responses = {"input_tokens": 9, "output_tokens": None, "output_tokens_details": {"reasoning_tokens": 3}}
    total = read_reply(chat({}, usage=on_chat)).usage + read_reply(response(usage=on_responses)).usage
    assert total == Usage(input_tokens=18, output_tokens=4, cached_tokens=2, reasoning_tokens=3)
    assert total.total_tokens == 22


KEYS = "type role content text refusal tool_calls function name arguments id call_id status phase audio".split()  # noqa: SIM905
WORDS = ["message", "function_call", "function", "custom", "reasoning", "output_text", "assistant", ""]
ANYTHING = st.recursive(
    st.none() | st.integers() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=5),
    max_leaves=12,
)


@given(ANYTHING)
def test_no_shape_of_reply_crashes_the_reader(junk):
    for body in (chat(junk), chat({"tool_calls": [junk]}), response(junk), response({"tool_calls": [junk]})):
        reply = read_reply(body)
        assert all(call.id and isinstance(call.arguments, str) for call in reply.calls)
        json.dumps(reply.calls or reply.translator.turn_items(reply), default=vars)


@pytest.mark.parametrize(
    ("error", "status", "headers", "transient"),
    [
        ({"code": "rate_limit_exceeded"}, 429, {}, True),
        ({"type": "insufficient_quota"}, 429, {"x-should-retry": "true"}, False),
        ({"code": "project_spend_limit_exceeded"}, 429, {}, False),
        ({"code": "rate_limit_exceeded", "message": "Request too large for gpt"}, 429, {}, False),
        ({"code": "conversation_locked"}, 400, {}, True),
        ({"code": "context_length_exceeded"}, 400, {}, False),
        ("<html>Bad gateway</html>", 502, {}, True),
        ({}, 500, {"x-should-retry": "false"}, False),
        ({"code": "server_error"}, None, {}, True),
        ({"code": "misalignment_policy_violation", "type": "server_error"}, None, {}, False),
        ({"code": 400, "message": "Token limit reached"}, None, {}, False),
        ({"code": 502}, None, {}, True),
    ],
)
def test_only_a_failure_that_may_pass_is_tried_again(error, status, headers, transient):
    assert read_failure(error, status=status, headers=headers, now=0).transient is transient


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Thu, 01 Jan 1970 00:02:00 GMT"}, 20),
        ({"retry-after": "nan"}, None),
        ({}, None),
    ],
)
def test_the_wait_that_a_server_asks_for_is_read(headers, wait):
    assert read_failure({}, status=429, headers=headers, now=100).retry_after == wait
