"""What a developer gives an agent, checked before anything is sent or stored."""

import inspect
import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from callwarden.runtime._runtime import Runtime
from callwarden.tools._effects import Retry, check_count, check_seconds
from callwarden.tools._errors import DefinitionError
from callwarden.wire._history import user_message
from callwarden.wire._reply import Item

Prompt: TypeAlias = str | Sequence[Mapping[str, Any]]

_NOT_SETTINGS = {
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


def prompt_items(prompt: Prompt) -> list[Item]:
    """A copy as plain JSON, so that it equals what the ledger gives back."""
    if not (prompt.strip() if isinstance(prompt, str) else prompt):
        raise ValueError("The prompt is empty.")
    if isinstance(prompt, str):
        return [user_message(prompt)]
    items = json.loads(json.dumps(prompt, default=_plain))
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise TypeError('A prompt is text, or a list of messages such as [{"role": "user", "content": "Hello"}].')
    return items


def _plain(value: Any) -> Any:
    if hasattr(value, "to_dict"):  # an item of the SDK's, from an earlier reply
        return value.to_dict()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"A prompt is text or a list of JSON messages; it cannot hold a {type(value).__name__}.")


def check_options(options: Mapping[str, Any], agent_type: type) -> None:
    def need(name: str, holds: object, wanted: str) -> None:
        if not holds:
            value = options[name]
            shown = repr(value) if isinstance(value, str | int | None) and name != "client" else type(value).__name__
            raise DefinitionError(f"Agent: {name} is {shown}; give {wanted}.")

    client, judge, chained = options["client"], options["judge"], options["previous_response_id"]
    need("runtime", isinstance(options["runtime"], Runtime), "a Runtime, as in Agent(Runtime([tool]), model=...)")
    need("model", isinstance(options["model"], str) and options["model"], "the model's name")
    need("client", client is None or inspect.iscoroutinefunction(getattr(client, "post", None)), "an AsyncOpenAI")
    need("api", options["api"] in ("responses", "chat"), '"responses" or "chat"')
    need("instructions", isinstance(options["instructions"], str | None), "text")
    need("settings", isinstance(options["settings"], Mapping | None), "a dict of request fields")
    need("retry", isinstance(options["retry"], Retry), "a Retry, such as Retry(attempts=1) for none")
    need("parallel_tool_calls", isinstance(options["parallel_tool_calls"], bool), "True or False")
    need("previous_response_id", isinstance(chained, bool), "True or False: the agent keeps track of the ids")
    need("previous_response_id", not chained or options["api"] == "responses", 'it only with api="responses"')
    need("check_answer", options["check_answer"] in (True, False, "strict"), 'True, False or "strict"')
    need("judge", isinstance(judge, (str, agent_type, type(None))) and judge != "", "a model's name or an Agent")
    need("check_answer", options["check_answer"] or judge is None, "True for the judge to be asked, or drop judge")
    for name in ("max_turns", "max_calls", "max_total_tokens"):
        if options[name] is not None or name == "max_turns":
            check_count(f"Agent: {name}", options[name])
    if options["max_seconds"] is not None:
        check_seconds("Agent: max_seconds", options["max_seconds"])
    _check_settings(options["settings"] or {})


def _check_settings(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        if name in _NOT_SETTINGS:
            raise DefinitionError(f"Agent: settings cannot hold {name}; {_NOT_SETTINGS[name]}.")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"Agent: the setting {name} is not JSON ({error}).") from None
