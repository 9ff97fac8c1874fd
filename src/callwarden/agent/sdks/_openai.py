"""Sends a request through OpenAI's SDK, which also reaches Azure and compatible servers."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from callwarden.agent.sdks._sdk import NoKey, Response, Sdk, StatusError
from callwarden.wire._translator import Translator

if TYPE_CHECKING:
    import openai

_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")


class _OpenAI(Sdk):
    package = "openai"
    client_in_words = "an AsyncOpenAI"
    key_variable = "OPENAI_API_KEY"
    url_variable = "OPENAI_BASE_URL"

    def new_client(self, base_url: str | None = None) -> openai.AsyncOpenAI:
        import openai

        try:
            return openai.AsyncOpenAI(base_url=base_url)
        except openai.OpenAIError:
            raise NoKey from None

    async def post(
        self, client: openai.AsyncOpenAI, translator: Translator, model: str, body: bytes, *, stream: bool
    ) -> Response:
        import httpx2
        import openai

        payload: dict[str, Any] = {"content": body}
        if translator.azure_routes_by_model and isinstance(client, openai.AsyncAzureOpenAI):
            payload = {"body": json.loads(body)}  # That client must be able to read the model's name from the body.
        options: openai.RequestOptions = {"max_retries": 0, "security": {"bearer_auth": True}}
        try:
            response: httpx2.Response = await client.post(
                translator.path, cast_to=httpx2.Response, options=options, stream=stream, **payload
            )
        except openai.APIStatusError as error:
            raise StatusError(error.status_code, error.body, error.response.headers) from None
        return response

    def is_connection_error(self, error: Exception) -> bool:
        import openai

        return isinstance(error, openai.APIConnectionError)

    def provider(self, client: openai.AsyncOpenAI) -> str:
        import openai

        # Azure is also reached with the plain client.
        if isinstance(client, openai.AsyncAzureOpenAI) or client.base_url.host.endswith(_AZURE_HOSTS):
            return "azure.ai.openai"
        return "openai"


SDK = _OpenAI()
