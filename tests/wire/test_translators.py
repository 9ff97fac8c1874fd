from typing import get_args

import pytest

from callwarden import Result, Runtime
from callwarden.tools._calls import Api
from callwarden.wire._apis import API_NAMES

RESULT = Result(call_id="a", tool="ping", status="succeeded", output="{}")


def test_each_api_has_one_translator():
    assert sorted(API_NAMES) == sorted(get_args(Api))


def test_a_result_takes_the_form_of_its_api():
    assert RESULT.to_item("chat") == {"role": "tool", "tool_call_id": "a", "content": "{}"}
    assert RESULT.to_item("responses") == {"type": "function_call_output", "call_id": "a", "output": "{}"}


@pytest.mark.parametrize("translate", [RESULT.to_item, Runtime([]).definitions])
def test_an_unknown_api_is_refused_with_the_known_ones(translate):
    with pytest.raises(ValueError, match='api is \'completions\'; give "responses", "chat", "anthropic" or "gemini"'):
        translate("completions")
