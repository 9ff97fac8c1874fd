"""Sends a request through Google's SDK, whose one client reaches both the Gemini API and Vertex.

The SDK has no public method that takes an encoded body. So this uses the two private ones that all its requests go
through: one works out the URL and the headers, and the other adds the credentials and sends.
"""

from __future__ import annotations

import json
import sys
from collections.abc import AsyncIterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from callwarden.agent.sdks._sdk import NoKey, Response, Sdk, StatusError
from callwarden.wire._translator import Translator

if TYPE_CHECKING:
    import httpx2
    from google import genai

_STREAM_PATH = ":streamGenerateContent?alt=sse"
_DEFAULT_TIMEOUT_SECONDS = 600  # That of the other two SDKs. By itself, this one would wait for ever.
# The SDK lets through the errors of whichever HTTP library it uses.
_CONNECTION_ERRORS = {
    "httpx": "TransportError",
    "httpx2": "TransportError",
    "aiohttp": "ClientError",
    "google.auth.exceptions": "TransportError",
    "builtins": "TimeoutError",
}


class _Gemini(Sdk):
    package = "google.genai"
    extra = "gemini"
    client_in_words = "a google.genai.Client"
    key_variable = "GEMINI_API_KEY"
    url_variable = "GOOGLE_GEMINI_BASE_URL"

    def can_use(self, client: object) -> bool:
        return hasattr(client, "_api_client") and hasattr(client, "models")

    def new_client(self, base_url: str | None = None) -> genai.Client:
        from google import genai

        try:
            return genai.Client(http_options={"base_url": base_url} if base_url else None)
        except ValueError as error:
            if "API key" in str(error):
                raise NoKey from None
            raise

    async def post(
        self, client: genai.Client, translator: Translator, model: str, body: bytes, *, stream: bool
    ) -> Response:
        from google.genai import _common, _transformers, errors

        api = client._api_client
        path = _transformers.t_model(api, model) + (_STREAM_PATH if stream else translator.path)
        request = api._build_request("post", path, {})
        if isinstance(request.data, dict) and request.data:  # These are the fields of the client's `extra_body`.
            merged = json.loads(body)
            _common.recursive_dict_update(merged, request.data)
            request.data = merged
        else:
            request.data = body
        request.timeout = request.timeout or _DEFAULT_TIMEOUT_SECONDS
        try:
            # Here `stream` only makes the SDK hand over the response unread, which suits a plain reply as well.
            sent = await api._async_request_once(request, stream=True, implicit_retry=False)
        except errors.APIError as error:
            headers = {name.lower(): value for name, value in getattr(error.response, "headers", {}).items()}
            raise StatusError(error.code, error.details, headers) from None
        response: Any = sent.response_stream
        return response if hasattr(response, "aiter_bytes") else _AiohttpResponse(response)

    def is_connection_error(self, error: Exception) -> bool:
        loaded = [(sys.modules[module], name) for module, name in _CONNECTION_ERRORS.items() if module in sys.modules]
        return any(isinstance(error, getattr(module, name)) for module, name in loaded)

    def provider(self, client: genai.Client) -> str:
        return "gcp.vertex_ai" if client._api_client.vertexai else "gcp.gemini"

    def base_url(self, client: genai.Client) -> httpx2.URL:
        return _parse_url(client._api_client._http_options.base_url)

    def secrets(self, client: genai.Client) -> list[object]:
        api = client._api_client
        return [api.api_key, getattr(api._credentials, "token", None)]


@lru_cache(maxsize=16)
def _parse_url(url: str) -> httpx2.URL:
    import httpx2

    return httpx2.URL(url)


class _AiohttpResponse:
    """A response of aiohttp, which the SDK prefers whenever it is installed, with the methods of one of httpx."""

    def __init__(self, response: Any) -> None:
        self._response = response
        self.headers = response.headers

    def aiter_bytes(self) -> AsyncIterator[bytes]:
        chunks: AsyncIterator[bytes] = self._response.content.iter_any()
        return chunks

    async def aread(self) -> bytes:
        return bytes(await self._response.read())

    async def aclose(self) -> None:
        self._response.release()


SDK = _Gemini()
