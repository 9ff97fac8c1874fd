"""The list of normal endings, in the words of each provider."""

import enum

import pytest

from callwarden.wire._endings import ended_normally, read_ending


class TextReason(enum.StrEnum):
    STOP = "STOP"
    MAX_TOKENS = "MAX_TOKENS"


class NumberedReason(enum.IntEnum):
    FINISH_REASON_UNSPECIFIED = 0
    STOP = 1


@pytest.mark.parametrize(
    "word",
    [
        *["stop", "tool_calls", "function_call", "completed", "end_turn", "tool_use", "stop_sequence", "STOP"],
        *["COMPLETE", "TOOL_CALL", "eos", "eos_token", "tool_callstool_calls", TextReason.STOP, NumberedReason.STOP],
    ],
)
def test_each_providers_normal_ending_is_known(word):
    assert ended_normally(word) and ended_normally(None, word, "", "tool_call")


@pytest.mark.parametrize(
    ("word", "ending"),
    [
        ("model_context_window_exceeded", "length"),
        (TextReason.MAX_TOKENS, "length"),
        ("guardrail_intervened", "content_filter"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "malformed"),
        ("schema_enforcement_failed", "malformed"),
        ("network_error", "failed"),
        *[(word, "cut") for word in ["pause_turn", "incomplete", "OTHER", "stoplength", "did not stop", 0, {}]],
        (NumberedReason.FINISH_REASON_UNSPECIFIED, "cut"),
    ],
)
def test_any_other_word_is_an_early_end_whatever_is_said_beside_it(word, ending):
    assert read_ending(word) == read_ending("stop", word) == read_ending("incomplete", word) == ending


def test_a_reply_that_says_nothing_is_not_known_to_have_ended_normally():
    assert read_ending(None, "") == "unstated" and not ended_normally()
