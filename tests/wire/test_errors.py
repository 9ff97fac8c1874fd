"""What a server's error means: whether to try again, after how long, and what it objects to."""

import pytest

from callwarden.wire._errors import read_failure


def read(status, headers=None, **error):
    return read_failure([{"error": error}], status=status, headers=headers or {}, now=0)


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, {"code": "tool_use_failed", "failed_generation": "<function=f>", "message": "Invalid image call."}),
        (None, {"code": "tool_use_failed"}),
        (None, {"type": "too_many_requests", "code": "no_capacity"}),
        (None, {"code": "429"}),
        (None, {"code": "service_unavailable"}),
        (429, {"message": "Too many tokens, please wait before trying again."}),
    ],
)
def test_a_failure_that_may_pass_is_tried_again_as_it_is(status, error):
    failure = read(status, **error)
    assert (failure.transient, failure.objection) == (True, None)


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        ({"details": [{"@type": "google.rpc.Help"}, {"@type": "google.rpc.RetryInfo", "retryDelay": "3.5s"}]}, 3.5),
        ({"details": [{"retryDelay": "-1s"}, {"retryDelay": 7}]}, None),
        ({"message": "Rate limit reached. Please try again in 250ms."}, 0.25),
        ({"message": "Please retry after 6 seconds."}, 6),
    ],
)
def test_a_wait_in_the_body_is_kept_unless_a_header_gives_one(error, seconds):
    assert read(429, **error).retry_after == seconds
    assert read(429, {"retry-after": "9"}, **error).retry_after == 9


@pytest.mark.parametrize(
    ("status", "error", "objection"),
    [
        (400, {"code": "context_length_exceeded"}, "too_long"),
        (None, {"code": "context_length_exceeded"}, "too_long"),
        (400, {"message": "This model's maximum context length is 4096 tokens."}, "too_long"),
        (400, {"message": "prompt too long; exceeded max context length by 11 tokens"}, "too_long"),
        (400, {"message": "The input token count (9) exceeds the maximum number of tokens allowed (8)."}, "too_long"),
        (400, {"type": "invalid_request_prompt_too_long", "code": "3059"}, "too_long"),
        (400, {"message": "Provider returned error", "metadata": {"raw": "prompt is too long: 9 > 8"}}, "too_long"),
        (500, {"message": "the request exceeds the available context size"}, "too_long"),
        (413, {}, "too_long"),
        (429, {"message": "Request too large for this model on tokens per min."}, "too_long"),
        (400, {"code": "invalid_encrypted_content"}, "reasoning"),
        (404, {"message": "Item with id 'rs_68c4' not found."}, "reasoning"),
        (400, {"code": "content_filter"}, "prompt"),
        (None, {"code": "failed_to_download_image"}, "prompt"),
        (400, {"code": "invalid_value", "param": "messages[3]"}, "history"),
        (400, {"code": "unsupported_value", "param": "reasoning.effort"}, "other"),
        (404, {"code": "model_not_found"}, None),
        (403, {"code": "misalignment_policy_violation"}, None),
    ],
)
def test_a_refusal_says_what_the_server_objects_to(status, error, objection):
    failure = read(status, **error)
    assert (failure.transient, failure.objection) == (False, objection)
