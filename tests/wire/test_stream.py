import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.agent_tools import on_openai

from callwarden.wire._apis import translator_for
from callwarden.wire._reply import read_reply


def sse(*events):
    return "".join(f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in events).encode()


def assemble(api, *chunks):
    stream = translator_for(api).stream_reader()
    text = "".join(piece for chunk in chunks for piece in stream.feed(chunk))
    body = stream.finish()
    return text, body and read_reply(body)


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def piece(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


A, B = ("f", '{"n":1}'), ("g", '{"n":2}')


@pytest.mark.parametrize(
    ("pieces", "calls"),
    [
        pytest.param(
            [
                piece("f", '{"n"', index=0, id="a"),
                piece("g", '{"n"', index=1, id="b"),
                piece(None, ":1}", index=0),
                piece(None, ":2}", index=1),
            ],
            [A, B],
            id="interleaved",
        ),
        pytest.param([piece(*A, index=0, id="a"), piece(*A, index=0, id="b")], [A, A], id="index 0 for all"),
        pytest.param([piece("f", '{"n"', id="a"), piece(None, ":1}"), piece(*B, id="b")], [A, B], id="no index"),
        pytest.param([piece(*A), piece(*B), piece(*B)], [A, B, B], id="no index and no id"),
        pytest.param([piece(*A, index=0, id="x"), piece(*B, index=1, id="x")], [A, B], id="one id for all"),
        pytest.param([piece(*A, index=0, id="x"), piece(*B, index=0, id="x")], [A, B], id="one id and one index"),
        pytest.param([piece(*A, index=0, id="x"), piece(*A, index=0, id="x")], [A], id="one call sent twice"),
        pytest.param(
            [piece("f", '{"n"', index=0, id="a"), piece("f", ":1}", index=0, id="a"), piece("f", "", index=0, id="a")],
            [A],
            id="id and name in every piece",
        ),
        pytest.param([piece("f", '{"n"', index=0, id="a"), piece("", ":1}", index=0, id="b")], [A], id="ever new ids"),
        pytest.param(
            [piece("f", '{"n"', index=0), piece("f", ":1}", index=0), piece("f", "", index=0)], [A], id="name"
        ),
        pytest.param([piece("f"), piece(None, A[1]), piece("f"), piece(None, A[1])], [A, A], id="names come first"),
        pytest.param([piece(index=0, id="a"), piece(*A, index=0)], [A], id="id before name"),
        pytest.param([piece("f", {"n": 1}, index=0, id="a")], [("f", '{"n": 1}')], id="object arguments"),
    ],
)
def test_pieces_of_calls_are_grouped_on_any_server(pieces, calls):
    _, reply = assemble("chat", sse(*pieces, "[DONE]"))
    assert [(call.name, call.arguments) for call in reply.calls] == calls


def streamed_arguments(api, fragments, *, named=False, final=""):
    if api == "chat":
        head = {"name": "f", "id": "a"}
        events = [
            piece(index=0, **head),
            *[piece(arguments=each, index=0, **(head if named else {})) for each in fragments],
        ]
    else:
        call = {"type": "function_call", "id": "fc", "call_id": "a", "name": "f", "arguments": final}
        events = [
            {"type": "response.function_call_arguments.delta", "item_id": "fc", "delta": each} for each in fragments
        ]
        events += [{"type": "response.output_item.done", "item": call}] * 2
        events.append({"type": "response.completed", "response": {"output": []}})
    [call] = assemble(api, sse(*events, "[DONE]"))[1].calls
    return call.arguments


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    "fragments",
    [
        ['{"n"', ": 12}", '{"n": 12}'],
        ['{"n', '{"n": 1', '{"n": 12}'],
        ['{"n', '{"n": 12}', '{"n": 12}'],
        ['{"n"', ": 12}", '{"n', '": 12}'],
        ['{"n":', "12}", '{ "n": 12 }'],
    ],
)
@on_openai
def test_arguments_that_are_sent_over_again_are_read_once(api, fragments, named):
    assert json.loads(streamed_arguments(api, fragments, named=named)) == {"n": 12}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    "fragments",
    [
        ['{"n": 12}', '{"n": 12500}'],
        ['{"n": 12', '{"n": 9}'],
        ['{"n": 1}', '{"n": true}'],
        ['{"n":', '{"n":1}'],
        ['{"a": [', '{"n": 1}'],
        ['{"n": 12}', '{"n": 12'],
    ],
)
@on_openai
def test_fragments_that_can_be_read_in_two_ways_give_no_value(api, fragments, named):
    with pytest.raises(json.JSONDecodeError):
        json.loads(streamed_arguments(api, fragments, named=named))


def test_final_arguments_that_contradict_the_fragments_give_no_value():
    assert streamed_arguments("responses", ['{"n":', "12}"], final='{"n": 12}') == '{"n": 12}'
    with pytest.raises(json.JSONDecodeError):
        json.loads(streamed_arguments("responses", ['{"n":', "12}"], final='{"n": 12500}'))


@given(st.recursive(st.integers(0, 11), lambda inner: st.dictionaries(st.sampled_from("n{"), inner)), st.integers(1, 9))
def test_fragments_that_only_look_like_repeats_are_joined_as_they_are(value, size):
    text = json.dumps({"n": value})
    assert streamed_arguments("chat", [text[at : at + size] for at in range(0, len(text), size)]) == text


def test_an_early_end_is_not_undone_by_a_later_event():
    endings = [{"choices": [{"delta": {}, "finish_reason": reason}]} for reason in ("length", "tool_calls")]
    assert assemble("chat", sse(piece(*A, index=0, id="a"), *endings, "[DONE]"))[1].ending == "length"


def test_a_stream_with_no_sign_of_its_end_is_no_reply():
    assert assemble("chat", sse(piece("refund_all", "", index=0, id="a")))[1] is None
    assert assemble("chat", sse("[DONE]"))[1] is None
    done = {"type": "response.output_item.done", "item": {"type": "function_call", "name": "refund_all"}}
    assert assemble("responses", sse(done, "[DONE]"))[1] is None


def test_a_total_of_tokens_at_the_very_end_is_such_a_sign_and_a_running_count_is_not():
    usage = {"usage": {"completion_tokens": 1}}
    assert assemble("chat", sse(delta(content="Hi"), delta(content="") | usage))[1].text == "Hi"
    assert assemble("chat", sse(delta(content="H") | usage, delta(content="i") | usage))[1] is None


def test_what_a_provider_needs_back_is_put_together():
    detail = {"type": "reasoning.text", "index": 0, "format": "v1"}
    signature = {"google": {"thought_signature": "s"}}
    events = [
        delta(role="assistant", reasoning_content="Th", reasoning_details=[detail | {"text": "Th"}]),
        delta(role="assistant", reasoning_content="ink", reasoning_details=[detail | {"text": "ink"}]),
        delta(reasoning_content=None, reasoning_details=[detail | {"signature": "sealed"}]),
        piece(*A, index=0, id="a", extra_content=signature),
    ]
    text, reply = assemble("chat", sse(*events, "[DONE]"))
    [message] = reply.items
    assert (text, message["role"], message["reasoning_content"]) == ("", "assistant", "Think")
    assert message["reasoning_details"] == [detail | {"text": "Think", "signature": "sealed"}]
    assert message["tool_calls"][0]["extra_content"] == signature


@given(st.integers(1, 40), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_how_the_bytes_are_cut_changes_nothing(size, newline, last_line_ends):
    lines = [": keep-alive", ""]
    for event in (delta(content="Ét"), delta(content="é\u2028ici"), {"choices": [], "usage": {"prompt_tokens": 3}}):
        lines += ["event: chunk", "data:" + json.dumps(event, ensure_ascii=False), ""]
    body = (newline.join([*lines, "data: [DONE]"]) + newline * 2 * last_line_ends).encode()
    text, reply = assemble("chat", *(body[at : at + size] for at in range(0, len(body), size)))
    assert (text, reply.text, reply.usage.input_tokens) == ("Été\u2028ici", "Été\u2028ici", 3)


def test_items_come_from_their_done_events_when_the_last_event_has_none():
    call = {"type": "function_call", "id": "fc", "call_id": "a", "name": "f", "arguments": ""}
    reasoning = {"type": "reasoning", "encrypted_content": "whole"}
    _, reply = assemble(
        "responses",
        sse(
            {"type": "response.output_item.added", "item": reasoning | {"encrypted_content": "wh"}},
            {"type": "response.output_item.done", "item": reasoning},
            {"type": "response.function_call_arguments.delta", "item_id": "fc", "delta": '{"n":1}'},
            {"type": "response.output_item.done", "item": call},
            {"type": "response.completed", "response": {"output": []}},
        ),
    )
    assert reply.whole and reply.items == [reasoning, call | {"arguments": '{"n":1}'}]


@pytest.mark.parametrize(
    "event",
    [
        {"error": {"code": "server_error"}},
        {"type": "error", "code": "server_error"},
        {"type": "response.failed", "response": {"error": {"code": "server_error"}}},
    ],
)
def test_an_error_inside_a_stream_fails_the_reply(event):
    _, reply = assemble("responses", sse(event))
    assert (reply.ending, reply.error["code"]) == ("failed", "server_error")


def test_every_recorded_reply_gives_its_calls(outside_data):
    rows = [json.loads(line) for line in (outside_data / "wire.jsonl").read_bytes().splitlines()]
    for row in (row for row in rows if row["status"] == 200):
        body = row["body"].encode()
        text, reply = assemble(row["api"], body) if row["stream"] else (None, read_reply(json.loads(body)))
        expected = [(call["name"], json.loads(call["arguments"] or "{}")) for call in row["calls"]]
        assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == expected, row["source"]
        assert text in (None, reply.full_text), row["source"]
