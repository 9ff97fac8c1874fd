"""Sends one request to the model, and tries again after a transient failure. No tool is ever rerun from here.

A server may also refuse a feature that its model lacks, such as a forced call or strict mode. The library enforces both
itself, so the request is sent again without that feature. This is remembered, and later requests go without it at once.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import random
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from callwarden.agent._emitter import StreamEmitter
from callwarden.agent._run import ModelError
from callwarden.agent._telemetry import request_span
from callwarden.agent.sdks._clients import Clients
from callwarden.agent.sdks._sdk import Response, Sdk, StatusError
from callwarden.tools._effects import Retry
from callwarden.wire._errors import read_failure
from callwarden.wire._reply import read_reply
from callwarden.wire._translator import Fields, Request, Translator
from callwarden.wire._types import Failure, Feature, Reply

# If the server asks for a longer wait than this and than `Retry.max_wait`, failing at once serves the user better.
_MAX_RETRY_AFTER_SECONDS = 120
_DRAIN_SECONDS = 1
_MAX_REMEMBERED_TOOL_LISTS = 64
_MAX_QUOTE_LENGTH = 600  # An error quotes this many characters of the server's message.
_MIN_SECRET_LENGTH = 6  # A shorter key is a placeholder such as "none", and masking it would garble the message.


class _AttemptFailed(Exception):
    """One attempt at a request failed. It becomes a `ModelError` if no other attempt follows."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """A model, and how to reach it."""

    clients: Clients
    translator: Translator
    model: str
    retry: Retry
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The user's extra fields for every request."""
    _refused_features: dict[tuple[str, bytes | None], tuple[Feature, ...]] = field(default_factory=dict, repr=False)
    """By model and encoded tools, since it may be the size of their schemas that the server refuses."""

    async def server(self) -> str:
        """The host, and the port if there is one, that requests go to."""
        client = await self.clients.get()
        return self.clients.sdk.base_url(client).netloc.decode()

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
        sdk = self.clients.sdk
        request = Request({"model": self.model, **self.settings, **fields}, instructions, tools)
        refused = self._refused_features.get((self.model, tools), ())
        for feature in refused:
            request = self.translator.without_feature(request, feature) or request

        with request_span(sdk.provider(client), self.model, sdk.base_url(client), stream=stream) as observe:
            attempts = 1
            while True:
                body = self.translator.request_body(request, history, stream=stream)
                try:
                    reply = await self._attempt(client, body, stream, emitter)
                except _AttemptFailed as failed:
                    failure = failed.failure
                else:
                    self._remember(tools, refused)
                    observe(reply)
                    return reply

                simpler = self.translator.without_feature(request, failure.unsupported) if failure.unsupported else None
                if failure.unsupported and simpler:
                    request = simpler
                    refused += (failure.unsupported,)
                elif self._should_retry(failure, attempts):
                    backoff = self.retry._delay(attempts, random.random())
                    await asyncio.sleep(max(failure.retry_after or 0, backoff))
                    attempts += 1
                else:
                    raise _model_error(sdk, client, failure, attempts)
                if emitter:
                    emitter.restart_reply()

    def _remember(self, tools: bytes | None, refused: tuple[Feature, ...]) -> None:
        """Note the features that a request with these tools had to give up before it was accepted."""
        if not refused:
            return
        if len(self._refused_features) > _MAX_REMEMBERED_TOOL_LISTS:
            self._refused_features.clear()
        self._refused_features[self.model, tools] = refused

    def _should_retry(self, failure: Failure, attempts: int) -> bool:
        longest_wait = max(_MAX_RETRY_AFTER_SECONDS, self.retry.max_wait)
        if failure.retry_after is not None and failure.retry_after > longest_wait:
            return False
        return failure.transient and attempts < self.retry.attempts

    async def _attempt(self, client: Any, body: bytes, stream: bool, emitter: StreamEmitter | None) -> Reply:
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
            raise _server_error(reply.error or "the reply failed or is empty", None, response.headers)
        if reply.ending == "malformed":
            message = "the server could not read the call that the model made"
            raise _AttemptFailed(Failure(message=message, code="malformed_call", transient=True))
        if reply.ending == "unfinished" or reply.translator is not self.translator:
            raise _AttemptFailed(Failure(message=f'its answer is not a finished reply of api="{self.translator.api}"'))
        return reply

    async def _post(self, client: Any, body: bytes, stream: bool) -> Response:
        sdk = self.clients.sdk
        try:
            return await sdk.post(client, self.translator, self.model, body, stream=stream)
        except StatusError as error:
            raise _server_error(error.body, error.status, error.headers) from None
        except Exception as error:
            # A client that was used under an earlier `asyncio.run` fails on a connection of that loop. It then drops
            # the connection, so the next attempt can succeed.
            stale_connection = isinstance(error, RuntimeError) and str(error) == "Event loop is closed"
            transient = stale_connection or sdk.is_connection_error(error) or self.retry._covers(error)
            failure = Failure(message=f"it cannot be reached ({_describe_cause(error)})", transient=transient)
            raise _AttemptFailed(failure) from None

    async def _read_stream(self, response: Response, emitter: StreamEmitter | None) -> dict[str, Any]:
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


def _server_error(error: object, status: int | None, headers: Mapping[str, str]) -> _AttemptFailed:
    return _AttemptFailed(read_failure(error, status=status, headers=headers, now=time.time()))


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


def _model_error(sdk: Sdk, client: Any, failure: Failure, attempts: int) -> ModelError:
    """The error for the application. It says where the request went and why it failed, and holds no secret."""
    url = sdk.base_url(client)
    reason = failure.message
    for secret in [str(each or "").strip() for each in (*sdk.secrets(client), url.password)]:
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
