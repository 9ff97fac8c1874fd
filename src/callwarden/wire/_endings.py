"""The one list of the ways in which a model's reply ends normally. The loop, `execute` and every adapter use it.

Providers report the ending as a finish reason, a stop reason or a status, and keep adding new ways to end early. So
it is the normal endings that are listed, and a word that is not known here counts as an early end. The other words
below only serve to say why a reply did not end normally.
"""

import re
from enum import Enum
from typing import Literal, TypeAlias

Ending: TypeAlias = Literal["stop", "unstated", "length", "content_filter", "malformed", "failed", "unfinished", "cut"]
"""How a reply ended.

    stop             Normally, with an answer or with calls. Only then may a write run.
    unstated         The server did not say.
    length           At the limit on output tokens, or at the end of the context window.
    content_filter   A filter stopped it.
    malformed        The server could not read the call that the model made.
    failed           The server had an error.
    unfinished       The server is still working on it.
    cut              Early, for any other reason.
"""

_NORMAL = (
    *("stop", "tool_calls", "function_call"),  # Chat Completions. Gemini's STOP is the same word.
    "completed",  # Responses.
    *("end_turn", "tool_use", "stop_sequence"),  # Anthropic and Bedrock.
    *("tool_call", "complete"),  # Cohere. LangChain and pydantic-ai also use the first as their own word.
    *("eos", "eos_token"),  # Together, Hugging Face and watsonx.
    *("reason_stop", "reason_tool_calls"),  # xAI's own SDK.
)
_EARLY: dict[Ending, tuple[str, ...]] = {
    "length": ("length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"),
    "content_filter": (
        *("content_filter", "sensitive", "refusal"),
        *("content_filtered", "guardrail_intervened"),  # Bedrock.
        *("safety", "recitation", "blocklist", "prohibited_content", "spii", "model_armor"),  # Gemini.
        *("image_safety", "image_recitation", "image_prohibited_content"),  # Gemini, for an image.
    ),
    "malformed": (
        *("malformed_function_call", "malformed_response", "unexpected_tool_call", "too_many_tool_calls"),  # Gemini.
        *("malformed_tool_use", "malformed_model_output"),  # Bedrock.
        "schema_enforcement_failed",  # Anthropic.
    ),
    "failed": ("error", "failed", "cancelled", "abort", "insufficient_system_resource", "network_error"),
    "unfinished": ("queued", "in_progress"),
}
_EARLY_BY_WORD = {word: ending for ending, words in _EARLY.items() for word in words}

# LangChain joins the text fields of a stream's chunks, so a reason that was sent twice reads "stopstop".
_NORMAL_WORD = re.compile(rf"({'|'.join(_NORMAL)})\1*")


def read_ending(*reported: object) -> Ending:
    """How a reply ended, given every field in which its provider or its framework may have said so.

    Each value is text in any case, or a member of an SDK's enum. None and "" say nothing, and are skipped. The result
    is "stop" only if something was said, and all that was said is a normal ending.
    """
    endings = [_ending_of(_as_word(value)) for value in reported if value is not None and value != ""]
    if not endings:
        return "unstated"
    early = [ending for ending in endings if ending != "stop"]
    if not early:
        return "stop"
    return next((ending for ending in early if ending != "cut"), "cut")  # Any other ending says more than "cut".


def ended_normally(*reported: object) -> bool:
    """Whether the reply is known to have ended normally. The arguments are as for `read_ending`."""
    return read_ending(*reported) == "stop"


def _as_word(value: object) -> str:
    if isinstance(value, Enum):
        value = value.value if isinstance(value.value, str) else value.name
    return str(value).strip().lower()


def _ending_of(word: str) -> Ending:
    if _NORMAL_WORD.fullmatch(word):
        return "stop"
    # Gemini's OpenAI endpoint puts its own reason last, as in "function_call_filter: MALFORMED_FUNCTION_CALL".
    last_word = word.rpartition(" ")[2]
    return _EARLY_BY_WORD.get(last_word, "cut")
