"""`--model`, `--base-url` and `--api`, and the agent that they make of a target."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import typer

from callwarden.cli._common import InputError

if TYPE_CHECKING:
    import openai

    from callwarden import Agent, Runtime


class ApiName(enum.StrEnum):
    responses = "responses"
    chat = "chat"


ModelOption = Annotated[str | None, typer.Option("--model", metavar="NAME", help="The model to ask.")]
BaseUrlOption = Annotated[
    str | None, typer.Option("--base-url", metavar="URL", help="A compatible server; by default OPENAI_BASE_URL.")
]
ApiOption = Annotated[ApiName | None, typer.Option("--api", help="By default the target's own API, or else responses.")]


def make_agent(
    target: Runtime | Agent[Any], *, model: str | None, base_url: str | None, api: ApiName | None
) -> Agent[Any]:
    """An agent keeps its own settings, except for the options that are given."""
    from callwarden import Agent

    if model is None and not isinstance(target, Agent):
        raise InputError("the target is a Runtime, which names no model; add --model NAME")
    options = {"model": model, "api": api and api.value, "client": None if base_url is None else _client(base_url)}
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    return target._replace(**given) if isinstance(target, Agent) else Agent(target, **given)


def _client(base_url: str) -> openai.AsyncOpenAI:
    import httpx2
    import openai

    try:
        address = urlsplit(base_url)
        if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
            raise ValueError
        return openai.AsyncOpenAI(base_url=base_url)
    except (ValueError, httpx2.InvalidURL):
        shown = base_url.rpartition("@")[2]  # without any password
        raise InputError(f"--base-url {shown} is not an address such as http://127.0.0.1:8080/v1") from None
    except openai.OpenAIError:
        raise InputError("there is no key: set OPENAI_API_KEY (to any text, for a server that needs none)") from None
