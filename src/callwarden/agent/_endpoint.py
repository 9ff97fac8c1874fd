"""One request to the model, through the SDK's client, tried again while its failure may pass."""

from __future__ import annotations

import asyncio
import contextlib
import json
import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from callwarden.agent._run import ModelError
from callwarden.agent._screen import Screen
from callwarden.agent._telemetry import chat_span
from callwarden.tools._calls import Api
from callwarden.tools._effects import Retry
from callwarden.wire._failures import Failure, read_failure
from callwarden.wire._reply import Item, Reply, read_reply
from callwarden.wire._request import PATHS, request_body
from callwarden.wire._stream import open_stream

if TYPE_CHECKING:
    import httpx2
    import openai

_LONGEST_HINT = 120  # seconds; past that and past `max_wait`, failing at once serves the user better than waiting
_DRAIN = 1  # seconds to read on after the closing event, so that the connection can be used again
_QUOTED = 600  # characters of a server's message


class _Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Clients:
    """The user's client, or one made from the environment for each event loop, as connections belong to their loop."""

    def __init__(self, given: openai.AsyncOpenAI | None) -> None:
        self._given = given
        self._made: dict[asyncio.AbstractEventLoop, asyncio.Future[openai.AsyncOpenAI]] = {}

    async def get(self) -> openai.AsyncOpenAI:
        if self._given is not None:
            return self._given
        loop = asyncio.get_running_loop()
        making = self._made.get(loop)
        if making is None or (making.done() and making.exception()):
            making = loop.run_in_executor(None, _client_from_environment)  # importing the SDK takes a second
            self._made = {key: made for key, made in self._made.items() if not key.is_closed()} | {loop: making}
        try:
            return await asyncio.shield(making)  # runs that start together share it
        except ModelError as error:
            raise ModelError(str(error)) from None  # one for each run, as it will carry that run


def _client_from_environment() -> openai.AsyncOpenAI:
    import openai

    try:
        return openai.AsyncOpenAI()
    except openai.OpenAIError:
        raise ModelError("There is no key for the model: set OPENAI_API_KEY, or give the agent a client.") from None
    except Exception as error:  # its text may quote the URL, password and all
        raise ModelError(f"No client can be made ({type(error).__name__}); check OPENAI_BASE_URL.") from None


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    clients: Clients
    api: Api
    model: str
    retry: Retry
    settings: Mapping[str, Any] = field(default_factory=dict)

    async def server(self) -> str:
        return (await self.clients.get()).base_url.netloc.decode()

    async def ask(
        self,
        history: Sequence[bytes],
        fields: Item,
        *,
        instructions: str | None,
        tools: bytes | None = None,
        stream: bool = False,
        screen: Screen | None = None,
    ) -> Reply:
        """Raises ModelError. Text goes to `screen` as it comes."""
        client = await self.clients.get()
        fields = {"model": self.model, **self.settings, **fields}
        body = request_body(self.api, fields, history, instructions=instructions, tools=tools, stream=stream)
        with chat_span(self.model, client.base_url, stream=stream) as observe:
            failures = 0
            while True:
                try:
                    return observe(await self._attempt(client, body, stream, screen))
                except _Failed as failed:
                    failure, failures = failed.failure, failures + 1
                too_long = failure.wait is not None and failure.wait > max(_LONGEST_HINT, self.retry.max_wait)
                if too_long or not failure.passing or failures >= self.retry.attempts:
                    raise _model_error(client, failure, failures)
                await asyncio.sleep(max(failure.wait or 0, self.retry._delay(failures, random.random())))
                if screen:
                    screen.again()

    async def _attempt(self, client: openai.AsyncOpenAI, body: bytes, stream: bool, screen: Screen | None) -> Reply:
        response = await self._post(client, body, stream)
        try:
            # Some servers answer a request for a stream with one JSON body, and some do the opposite.
            kind = response.headers.get("content-type", "")
            if "event-stream" in kind or (stream and "/json" not in kind and "html" not in kind):
                sent = await self._read_stream(response, screen)
            else:
                sent = json.loads(await response.aread())
            reply = read_reply(sent)
        except (_Failed, ModelError):
            raise
        except (ValueError, TypeError, RecursionError):
            raise _Failed(Failure(message=f"its answer ({kind}) is not a model's reply", passing=True)) from None
        except Exception as error:
            raise _Failed(Failure(message=f"the connection was lost ({_cause(error)})", passing=True)) from None
        finally:
            await response.aclose()
        if reply.ending == "failed":
            error_sent = reply.error or "the reply failed or is empty"
            raise _Failed(read_failure(error_sent, status=None, headers=response.headers, now=time.time()))
        if reply.ending == "unfinished" or reply.api != self.api:
            raise _Failed(Failure(message=f'its answer is not a finished reply of api="{self.api}"'))
        return reply

    async def _post(self, client: openai.AsyncOpenAI, body: bytes, stream: bool) -> httpx2.Response:
        import httpx2
        import openai

        # Azure's client picks the deployment from the body's model, so it needs a body that it can read.
        routed = self.api == "chat" and isinstance(client, openai.AsyncAzureOpenAI)
        payload: dict[str, Any] = {"body": json.loads(body)} if routed else {"content": body}
        options: openai.RequestOptions = {"max_retries": 0, "security": {"bearer_auth": True}}
        try:
            response: httpx2.Response = await client.post(
                PATHS[self.api], cast_to=httpx2.Response, options=options, stream=stream, **payload
            )
        except openai.APIStatusError as error:
            failure = read_failure(
                error.body, status=error.status_code, headers=error.response.headers, now=time.time()
            )
            raise _Failed(failure) from None
        except Exception as error:
            # After an earlier `asyncio.run`, the client fails on a connection of that loop, and then drops it.
            stale = isinstance(error, RuntimeError) and str(error) == "Event loop is closed"
            passing = stale or isinstance(error, openai.APIConnectionError) or self.retry._covers(error)
            raise _Failed(Failure(message=f"it cannot be reached ({_cause(error)})", passing=passing)) from None
        return response

    async def _read_stream(self, response: httpx2.Response, screen: Screen | None) -> Item:
        stream, chunks = open_stream(self.api), response.aiter_bytes()
        async for chunk in chunks:
            for piece in stream.feed(chunk):
                if screen:
                    screen.add(piece)
            if stream.closed:
                with contextlib.suppress(Exception):
                    async with asyncio.timeout(_DRAIN):
                        async for _ in chunks:
                            pass
        if (body := stream.finish()) is None:
            raise _Failed(Failure(message="its stream stopped before the end of the reply", passing=True))
        return body


def _cause(error: BaseException) -> str:
    error = error.__cause__ or error  # the SDK's own text is only "Connection error."
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _model_error(client: openai.AsyncOpenAI, failure: Failure, attempts: int) -> ModelError:
    url, reason = client.base_url, failure.message
    for secret in (str(client.api_key).strip(), url.password):
        if len(secret) > 5:  # a server may quote what it refuses; "none" and the like hide nothing
            reason = reason.replace(secret, "***")
    facts = [
        f"HTTP {failure.status}" if failure.status else "",
        failure.code or "",
        f"asks to wait {failure.wait:.0f} s" if failure.wait else "",
        f"{attempts} attempts" if attempts > 1 else "",
    ]
    noted = f" ({', '.join(filter(None, facts))})" if any(facts) else ""
    message = f"The model at {url.scheme}://{url.netloc.decode()}{url.path} failed{noted}: {reason[:_QUOTED]}"
    error = ModelError(message, code=failure.code, status=failure.status, request_id=failure.request_id)
    error._passing = failure.passing
    return error
