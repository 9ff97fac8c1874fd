"""Sends one request to the model, and tries again after a transient failure. No tool is ever rerun from here.

The request goes through the SDK's client, so that the user's key, proxy and timeout apply. It uses the client's
low-level `post` with a body that is already encoded, because the typed `create` walks the whole history on each turn.
The SDK's own retries are turned off: they do not cover a stream that breaks, and would multiply ours.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import random
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from callwarden.agent._emitter import StreamEmitter
from callwarden.agent._run import ModelError
from callwarden.agent._telemetry import request_span
from callwarden.tools._effects import Retry
from callwarden.wire._reply import read_reply
from callwarden.wire._translator import Fields, Translator
from callwarden.wire._types import Failure, Reply

if TYPE_CHECKING:
    import httpx2
    import openai

# If the server asks for a longer wait than this and than `Retry.max_wait`, failing at once serves the user better.
_MAX_RETRY_AFTER_SECONDS = 120
_DRAIN_SECONDS = 1
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_MAX_QUOTE_LENGTH = 600  # An error quotes this many characters of the server's message.
_MIN_SECRET_LENGTH = 6  # A shorter key is a placeholder such as "none", and masking it would garble the message.


class _AttemptFailed(Exception):
    """One attempt at a request failed. It becomes a `ModelError` if no other attempt follows."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Clients:
    """Gives the user's SDK client or, if there is none, one made from the environment.

    A client's connections belong to one event loop, so a client is made for each loop.
    """

    def __init__(self, given: openai.AsyncOpenAI | None) -> None:
        self._given = given
        self._by_loop: dict[asyncio.AbstractEventLoop, asyncio.Future[openai.AsyncOpenAI]] = {}

    async def get(self) -> openai.AsyncOpenAI:
        """Raises ModelError if no client can be made."""
        if self._given is not None:
            return self._given
        loop = asyncio.get_running_loop()
        future = self._by_loop.get(loop)
        if future is None or (future.done() and future.exception()):
            # Importing the SDK takes about a second, so it is done in a thread, where it does not block the loop.
            future = loop.run_in_executor(None, _client_from_environment)
            still_open = {other: client for other, client in self._by_loop.items() if not other.is_closed()}
            self._by_loop = still_open | {loop: future}
        try:
            # Runs that start together share the future, so cancelling one of them must not cancel it.
            return await asyncio.shield(future)
        except ModelError as error:
            raise ModelError(str(error)) from None  # Each run needs an error of its own, to carry its `.run`.


def _client_from_environment() -> openai.AsyncOpenAI:
    import openai

    try:
        return openai.AsyncOpenAI()
    except openai.OpenAIError:
        raise ModelError("There is no key for the model: set OPENAI_API_KEY, or give the agent a client.") from None
    except Exception as error:
        # The error's text is left out, because it may quote a URL that holds a password.
        raise ModelError(f"No client can be made ({type(error).__name__}); check OPENAI_BASE_URL.") from None


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """A model, and how to reach it."""

    clients: Clients
    translator: Translator
    model: str
    retry: Retry
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The user's extra fields for every request."""

    async def server(self) -> str:
        """The host, and the port if there is one, that requests go to."""
        client = await self.clients.get()
        return client.base_url.netloc.decode()

    async def ask(
        self,
        history: Sequence[bytes],
        fields: Fields,
        *,
        instructions: str | None,
        tools: bytes | None = None,
        stream: bool = False,
        emitter: StreamEmitter | None = None,
    ) -> Reply:
        """Get the model's next reply. `history` and `tools` are encoded, and `emitter` gets the text as it arrives.

        Raises:
            ModelError: The failure is permanent, or the attempts are used up.
        """
        client = await self.clients.get()
        fields = {"model": self.model, **self.settings, **fields}
        body = self.translator.request_body(fields, history, instructions=instructions, tools=tools, stream=stream)
        with request_span(self._provider(client), self.model, client.base_url, stream=stream) as observe:
            attempts = 0
            while True:
                attempts += 1
                try:
                    reply = await self._attempt(client, body, stream, emitter)
                except _AttemptFailed as failed:
                    failure = failed.failure
                else:
                    observe(reply)
                    return reply
                if not self._should_retry(failure, attempts):
                    raise _model_error(client, failure, attempts)
                backoff = self.retry._delay(attempts, random.random())
                await asyncio.sleep(max(failure.retry_after or 0, backoff))
                if emitter:
                    emitter.restart_reply()

    def _provider(self, client: openai.AsyncOpenAI) -> str:
        """The provider's name in OpenTelemetry's GenAI conventions. Azure is also reached with the plain client."""
        import openai

        if isinstance(client, openai.AsyncAzureOpenAI) or client.base_url.host.endswith(_AZURE_HOSTS):
            return "azure.ai.openai"
        return self.translator.provider

    def _should_retry(self, failure: Failure, attempts: int) -> bool:
        longest_wait = max(_MAX_RETRY_AFTER_SECONDS, self.retry.max_wait)
        if failure.retry_after is not None and failure.retry_after > longest_wait:
            return False
        return failure.transient and attempts < self.retry.attempts

    async def _attempt(
        self, client: openai.AsyncOpenAI, body: bytes, stream: bool, emitter: StreamEmitter | None
    ) -> Reply:
        response = await self._post(client, body, stream)
        content_type = response.headers.get("content-type", "")
        try:
            if _is_event_stream(content_type, asked_for_stream=stream):
                reply_body = await self._read_stream(response, emitter)
            else:
                reply_body = json.loads(await response.aread())
            reply = read_reply(reply_body)
        except (_AttemptFailed, ModelError):
            raise
        except (ValueError, TypeError, RecursionError):
            raise _transient(f"its answer ({content_type}) is not a model's reply") from None
        except Exception as error:
            raise _transient(f"the connection was lost ({_describe_cause(error)})") from None
        finally:
            await response.aclose()

        if reply.ending == "failed":
            raise self._server_error(reply.error or "the reply failed or is empty", None, response)
        if reply.ending == "malformed":
            message = "the server could not read the call that the model made"
            raise _AttemptFailed(Failure(message=message, code="malformed_call", transient=True))
        if reply.ending == "unfinished" or reply.translator is not self.translator:
            raise _AttemptFailed(Failure(message=f'its answer is not a finished reply of api="{self.translator.api}"'))
        return reply

    async def _post(self, client: openai.AsyncOpenAI, body: bytes, stream: bool) -> httpx2.Response:
        import httpx2
        import openai

        payload: dict[str, Any] = {"content": body}
        if self.translator.azure_routes_by_model and isinstance(client, openai.AsyncAzureOpenAI):
            payload = {"body": json.loads(body)}  # That client must be able to read the model's name from the body.
        options: openai.RequestOptions = {"max_retries": 0, "security": {"bearer_auth": True}}
        try:
            response: httpx2.Response = await client.post(
                self.translator.path, cast_to=httpx2.Response, options=options, stream=stream, **payload
            )
        except openai.APIStatusError as error:
            raise self._server_error(error.body, error.status_code, error.response) from None
        except Exception as error:
            # A client that was used under an earlier `asyncio.run` fails on a connection of that loop. It then drops
            # the connection, so the next attempt can succeed.
            stale_connection = isinstance(error, RuntimeError) and str(error) == "Event loop is closed"
            transient = stale_connection or isinstance(error, openai.APIConnectionError) or self.retry._covers(error)
            failure = Failure(message=f"it cannot be reached ({_describe_cause(error)})", transient=transient)
            raise _AttemptFailed(failure) from None
        return response

    async def _read_stream(self, response: httpx2.Response, emitter: StreamEmitter | None) -> dict[str, Any]:
        """The reply's body, rebuilt from its stream."""
        reader = self.translator.stream_reader()
        chunks = response.aiter_bytes()
        async for chunk in chunks:
            for fragment in reader.feed(chunk):
                if emitter:
                    emitter.add_text(fragment)
            if reader.closed:
                await _drain(chunks)
        body = reader.finish()
        if body is None:
            raise _transient("its stream stopped before the end of the reply")
        return body

    def _server_error(self, error: object, status: int | None, response: httpx2.Response) -> _AttemptFailed:
        failure = self.translator.read_failure(error, status=status, headers=response.headers, now=time.time())
        return _AttemptFailed(failure)


def _is_event_stream(content_type: str, *, asked_for_stream: bool) -> bool:
    """Some servers answer a request for a stream with one JSON body, and some do the opposite."""
    if "event-stream" in content_type:
        return True
    return asked_for_stream and "/json" not in content_type and "html" not in content_type


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    """Read on briefly after the closing event. A connection can be reused only if its response was read to the end."""
    with contextlib.suppress(Exception):  # The reply is already complete, so nothing that goes wrong here matters.
        async with asyncio.timeout(_DRAIN_SECONDS):
            async for _ in chunks:
                pass


def _transient(message: str) -> _AttemptFailed:
    return _AttemptFailed(Failure(message=message, transient=True))


def _describe_cause(error: BaseException) -> str:
    cause = error.__cause__ or error  # The SDK's own error says only "Connection error."
    return f"{type(cause).__name__}: {cause}".removesuffix(": ")


def _model_error(client: openai.AsyncOpenAI, failure: Failure, attempts: int) -> ModelError:
    """The error for the application. It says where the request went and why it failed, and holds no secret."""
    url = client.base_url
    reason = failure.message
    for secret in (str(client.api_key).strip(), url.password):
        if len(secret) >= _MIN_SECRET_LENGTH:
            reason = reason.replace(secret, "***")  # A server may quote the key that it refuses.

    details = []
    if failure.status:
        details.append(f"HTTP {failure.status}")
    if failure.code:
        details.append(failure.code)
    if failure.retry_after:
        details.append(f"asks to wait {failure.retry_after:.0f} s")
    if attempts > 1:
        details.append(f"{attempts} attempts")
    in_brackets = f" ({', '.join(details)})" if details else ""

    address = f"{url.scheme}://{url.netloc.decode()}{url.path}"
    message = f"The model at {address} failed{in_brackets}: {reason[:_MAX_QUOTE_LENGTH]}"
    error = ModelError(message, code=failure.code, status=failure.status, request_id=failure.request_id)
    error._transient = failure.transient
    error._objection = failure.objection
    error._retry_after = failure.retry_after
    return error
