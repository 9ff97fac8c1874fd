"""Checks an agent's options and a run's prompt, so that a developer's mistake raises before anything is sent."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from callwarden.agent.sdks._sdk import check_client
from callwarden.runtime._runtime import Runtime
from callwarden.tools._effects import Retry, check_count, check_seconds
from callwarden.tools._errors import DefinitionError
from callwarden.wire._apis import API_NAMES, API_NAMES_IN_WORDS, translator_for
from callwarden.wire._json import from_sdk
from callwarden.wire._translator import Translator
from callwarden.wire._types import Item

Prompt: TypeAlias = str | Sequence[Mapping[str, Any]]

# Fields that `settings` may not hold, each with the advice that the error gives.
_RESERVED_SETTINGS = {
    **dict.fromkeys(["model", "instructions", "parallel_tool_calls"], "it is an option of Agent"),
    **dict.fromkeys(["input", "messages"], "give the prompt to run()"),
    **dict.fromkeys(["tools", "functions"], "the tools are the runtime's"),
    **dict.fromkeys(["tool_choice", "function_call"], "give tool_choice to run()"),
    **dict.fromkeys(["extra_headers", "extra_query", "timeout"], "set it on the client"),
    "extra_body": "put its fields in settings itself",
    "stream": "call agent.stream()",
    "previous_response_id": "give Agent previous_response_id=True",
    "conversation": "give conversation_id to run()",
    "n": "the agent reads one reply a turn",
    "background": "the agent waits for each reply",
}


def prompt_items(prompt: Prompt, translator: Translator) -> list[Item]:
    """The prompt as a list of history items.

    A list is copied through JSON. A prompt that is given again is compared with the stored one, so it must have
    exactly the form that the ledger gives back.
    """
    content = prompt.strip() if isinstance(prompt, str) else prompt
    if not content:
        raise ValueError("The prompt is empty.")
    if isinstance(prompt, str):
        return [translator.user_message(prompt)]
    items = json.loads(json.dumps(prompt, default=_to_dict))
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise TypeError('A prompt is text, or a list of messages such as [{"role": "user", "content": "Hello"}].')
    return [translator.prompt_item(item) for item in items]


def _to_dict(value: Any) -> Any:
    """Convert a part of a prompt that `json` cannot encode by itself."""
    converted = from_sdk(value)
    if isinstance(converted, Mapping):
        return dict(converted)
    raise TypeError(f"A prompt is text or a list of JSON messages; it cannot hold a {type(value).__name__}.")


def check_options(options: Mapping[str, Any], agent_class: type) -> None:
    """Raise DefinitionError for the first argument of `Agent` that cannot be used.

    `agent_class` is `Agent` itself. It is passed in because its module imports this one.
    """

    def require(name: str, is_valid: object, advice: str) -> None:
        if not is_valid:
            raise DefinitionError(f"Agent: {name} is {_describe(options[name])}; give {advice}.")

    require("runtime", isinstance(options["runtime"], Runtime), "a Runtime, as in Agent(Runtime([tool]), model=...)")
    require("model", isinstance(options["model"], str) and options["model"], "the model's name")
    require("name", isinstance(options["name"], str) and options["name"].strip(), 'a name, such as "support"')
    require("api", options["api"] in API_NAMES, API_NAMES_IN_WORDS)
    translator = translator_for(options["api"])
    check_client(options["client"], translator)
    require("instructions", isinstance(options["instructions"], str | None), "text")
    require("settings", isinstance(options["settings"], Mapping | None), "a dict of request fields")
    require("retry", isinstance(options["retry"], Retry), "a Retry, such as Retry(attempts=1) for none")
    require("parallel_tool_calls", isinstance(options["parallel_tool_calls"], bool), "True or False")

    use_previous_id = options["previous_response_id"]
    require(
        "previous_response_id", isinstance(use_previous_id, bool), "True or False: the agent keeps track of the ids"
    )
    if use_previous_id:
        is_supported = translator.previous_id_field is not None
        require("previous_response_id", is_supported, 'it only with api="responses"')

    require("check_answer", options["check_answer"] in (True, False, "strict"), 'True, False or "strict"')
    judge = options["judge"]
    if judge is not None:
        require("judge", isinstance(judge, (str, agent_class)) and judge != "", "a model's name or an Agent")
        require("check_answer", options["check_answer"], "True for the judge to be asked, or drop judge")

    require("receipts", options["receipts"] in ("beside", "instead"), '"beside" or "instead"')
    if options["receipts"] == "instead":
        require("receipts", options["output"] is None, '"beside", since receipts are prose and output= asks for JSON')

    summarize = options["summarize"]
    require("summarize", summarize is None or callable(summarize), "a function of (items, previous_summary)")

    check_count("Agent: max_turns", options["max_turns"])
    for name in ("max_calls", "max_total_tokens", "max_history_tokens"):
        if options[name] is not None:
            check_count(f"Agent: {name}", options[name])
    if options["max_seconds"] is not None:
        check_seconds("Agent: max_seconds", options["max_seconds"])
    _check_settings(options["settings"] or {}, {**_RESERVED_SETTINGS, **translator.reserved_settings})
    if not isinstance(options["tool_search"], bool):
        raise DefinitionError(f"Agent: tool_search is {options['tool_search']!r}; give True or False.")


def _describe(value: object) -> str:
    """An option's value for an error message."""
    if isinstance(value, str | int | None):
        return repr(value)
    return type(value).__name__


def _check_settings(settings: Mapping[str, Any], reserved: Mapping[str, str]) -> None:
    for name, value in settings.items():
        if name in reserved:
            raise DefinitionError(f"Agent: settings cannot hold {name}; {reserved[name]}.")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"Agent: the setting {name} is not JSON ({error}).") from None
