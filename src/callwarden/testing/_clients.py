"""Makes a client of each provider's SDK for a scripted model.

Plain HTTP on loopback needs no proxy, nor the certificates that are slow to load. The key is given, so that no SDK
looks for the developer's own credentials.
"""

import ssl
from collections.abc import Callable

from callwarden.agent.sdks._sdk import check_client
from callwarden.wire._apis import API_NAMES, DEFAULT_TRANSLATOR, translator_for

_KEY = "scripted"


def client_for(api: str, base_url: str) -> object:
    """`base_url` ends in /v1. An unknown `api` gets OpenAI's client, and is left for `Agent` to refuse."""
    translator = translator_for(api) if api in API_NAMES else DEFAULT_TRANSLATOR
    check_client(None, translator)
    return _MAKERS[translator.sdk](base_url)


def _openai(base_url: str) -> object:
    import openai

    http = openai.DefaultAsyncHttpxClient(trust_env=False, verify=False)
    return openai.AsyncOpenAI(base_url=base_url, api_key=_KEY, max_retries=0, http_client=http)


def _anthropic(base_url: str) -> object:
    import anthropic
    import httpx2

    http = httpx2.AsyncClient(trust_env=False, verify=False)
    return anthropic.AsyncAnthropic(
        base_url=base_url.removesuffix("/v1"), api_key=_KEY, max_retries=0, http_client=http
    )


def _gemini(base_url: str) -> object:
    import httpx2
    from google import genai

    no_certificates = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    options = genai.types.HttpOptions(
        base_url=base_url.removesuffix("/v1"),
        client_args={"trust_env": False, "verify": no_certificates},
        async_client_args={"verify": no_certificates, "ssl": no_certificates},
        httpx_async_client=httpx2.AsyncClient(trust_env=False, verify=no_certificates),
    )
    return genai.Client(vertexai=False, api_key=_KEY, http_options=options)


_MAKERS: dict[str, Callable[[str], object]] = {"openai": _openai, "anthropic": _anthropic, "gemini": _gemini}
