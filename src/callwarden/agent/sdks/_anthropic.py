"""Sends a request through Anthropic's SDK, whose other clients reach Bedrock, Vertex and Foundry."""

from __future__ import annotations

import json
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from callwarden.agent.sdks._sdk import NoKey, Response, Sdk, StatusError
from callwarden.wire._translator import Translator

if TYPE_CHECKING:
    import anthropic


class _Anthropic(Sdk):
    package = "anthropic"
    extra = "anthropic"
    client_in_words = "an anthropic.AsyncAnthropic, AsyncAnthropicBedrock or AsyncAnthropicVertex"
    key_variable = "ANTHROPIC_API_KEY"
    url_variable = "ANTHROPIC_BASE_URL"

    def new_client(self, base_url: str | None = None) -> anthropic.AsyncAnthropic:
        import anthropic

        client = anthropic.AsyncAnthropic(base_url=base_url)
        if not (client.api_key or client.auth_token or client.credentials):
            raise NoKey
        return client

    async def post(
        self, client: anthropic.AsyncAnthropic, translator: Translator, model: str, body: bytes, *, stream: bool
    ) -> Response:
        import anthropic
        import httpx2

        if stream and isinstance(client, anthropic.AsyncAnthropicBedrock) and find_spec("botocore") is None:
            raise ImportError('a stream from Bedrock needs botocore; run: pip install "anthropic[bedrock]"')

        # A cloud's client moves the model's name from the body to the URL, and a middleware may read any field.
        reads_body = type(client) is not anthropic.AsyncAnthropic or client.middleware
        payload: dict[str, Any] = {"body": json.loads(body)} if reads_body else {"content": body}
        try:
            response: httpx2.Response = await client.post(
                translator.path, cast_to=httpx2.Response, options={"max_retries": 0}, stream=stream, **payload
            )
        except anthropic.APIStatusError as error:
            headers = dict(error.response.headers)
            if error.status_code == 401 and getattr(client, "credentials", None):
                headers["x-should-retry"] = "true"  # The token may have expired, and the client then fetches another.
            raise StatusError(error.status_code, error.body, headers) from None

        if "amazon.eventstream" in response.headers.get("content-type", ""):
            from anthropic._cloud_clients.bedrock._stream_decoder import to_sse_response

            return to_sse_response(response)  # Bedrock streams the same events in binary frames of its own.
        return response

    def is_connection_error(self, error: Exception) -> bool:
        import anthropic

        return isinstance(error, anthropic.APIConnectionError)

    def provider(self, client: object) -> str:
        import anthropic

        if isinstance(client, anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicBedrockMantle):
            return "aws.bedrock"
        return "gcp.vertex_ai" if isinstance(client, anthropic.AsyncAnthropicVertex) else "anthropic"

    def secrets(self, client: object) -> list[object]:
        names = ("api_key", "auth_token", "access_token", "aws_secret_key", "aws_session_token")
        return [getattr(client, name, None) for name in names]


SDK = _Anthropic()
