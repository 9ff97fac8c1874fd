"""The options that say which model to ask (`--model`, `--base-url`, `--api`), and the agent made from them."""

from __future__ import annotations

import enum
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from callwarden import Agent, Runtime
from callwarden._internals import AgentView
from callwarden.agent.sdks._sdk import NoKey, check_client, sdk_for
from callwarden.cli._errors import InputError
from callwarden.wire._apis import translator_for


class ApiName(enum.StrEnum):
    responses = "responses"
    chat = "chat"
    anthropic = "anthropic"
    gemini = "gemini"


ModelOption = Annotated[str | None, typer.Option("--model", metavar="NAME", help="The model to ask.")]
BaseUrlOption = Annotated[
    str | None, typer.Option("--base-url", metavar="URL", help="A compatible server; by default the SDK's own setting.")
]
ApiOption = Annotated[ApiName | None, typer.Option("--api", help="By default the target's own API, or else responses.")]


def make_agent(
    target: Runtime | Agent[Any], *, model: str | None, base_url: str | None, api: ApiName | None
) -> Agent[Any]:
    """An agent for the target. One that is already an agent keeps its settings, but for the options that are given."""
    if model is None and not isinstance(target, Agent):
        raise InputError("the target is a Runtime, which names no model; add --model NAME")
    options: dict[str, Any] = {}
    if model is not None:
        options["model"] = model
    if api is not None:
        options["api"] = api.value
    if base_url is not None:
        own_api = target.api if isinstance(target, Agent) else "responses"
        options["client"] = _client(base_url, options.get("api", own_api))
    if isinstance(target, Agent):
        return AgentView(target).copy_with(**options)
    return Agent(target, **options)


def _client(base_url: str, api: str) -> object:
    """A client for this server, with the key from the environment."""
    import httpx2

    translator = translator_for(api)
    check_client(None, translator)
    sdk = sdk_for(translator)
    try:
        address = urlsplit(base_url)
        # Reading `port` also raises `ValueError`, for one that is no number or is out of range.
        if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
            raise ValueError
        return sdk.new_client(base_url)
    except (ValueError, httpx2.InvalidURL):
        shown = base_url.rpartition("@")[2]  # This drops any password.
        raise InputError(f"--base-url {shown} is not an address such as http://127.0.0.1:8080/v1") from None
    except NoKey:
        raise InputError(
            f"there is no key: set {sdk.key_variable} (to any text, for a server that needs none)"
        ) from None
