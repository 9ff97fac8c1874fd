"""A model that follows a script, behind a real HTTP server."""

from __future__ import annotations

import json
import threading
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from callwarden.testing._pairing import pairing_fault
from callwarden.testing._render import render
from callwarden.testing._server import Server
from callwarden.testing._steps import Message, Step, Turn, as_step
from callwarden.tools._calls import Api
from callwarden.tools._effects import Retry

if TYPE_CHECKING:
    import openai

    from callwarden import Agent, Runtime


class ScriptedModel:
    """Answers each request with the next turn, on either API, streamed or not. It serves inside `with`.

    A turn is text, a list of `(name, arguments)` or of `Call`, a `Step`, or a function of the request's body that
    returns one of these. `always` answers every request after the last turn: as a function, it can serve many runs
    at once. Without it, a surplus request gets a 400, as does a history whose calls and outputs do not pair.

    Attributes:
        requests: The body of each request so far, in order.
    """

    def __init__(self, *turns: Turn, always: Turn | None = None) -> None:
        self.requests: list[dict[str, Any]] = []
        self._turns = deque(_checked(turn) for turn in turns)
        self._always = None if always is None else _checked(always)
        self._received = 0
        self._stored: dict[str, list[str]] = {}  # the call ids of each response that a request may chain to
        self._complaints: list[str] = []
        self._lock = threading.Lock()
        self._server: Server | None = None

    def __enter__(self) -> Self:
        if self._server is not None:
            raise RuntimeError("This scripted model is already serving.")
        self._server = Server(self._answer)
        return self

    def __exit__(self, *_: object) -> None:
        if self._server is not None:
            self._server.stop()
        self._server = None

    @property
    def base_url(self) -> str:
        """Where it listens, for `OPENAI_BASE_URL` or a client of your own."""
        if self._server is None:
            raise RuntimeError("A scripted model serves inside a block: write `with ScriptedModel(...) as model:`.")
        return f"http://127.0.0.1:{self._server.port}/v1"

    def client(self) -> openai.AsyncOpenAI:
        """A new client of the real SDK, with its own retries off so that one request takes one turn."""
        import openai

        # Plain HTTP on loopback needs no proxy, nor the certificates that are slow to load.
        http = openai.DefaultAsyncHttpxClient(trust_env=False, verify=False)
        return openai.AsyncOpenAI(base_url=self.base_url, api_key="scripted", max_retries=0, http_client=http)

    def agent(self, runtime: Runtime, **options: Any) -> Agent:
        """An `Agent` on this model, which does not wait between transport retries unless `retry` says so."""
        from callwarden import Agent

        defaults: dict[str, Any] = {"model": "scripted", "client": self.client(), "retry": Retry(wait=0)}
        return Agent(runtime, **(defaults | options))

    def assert_finished(self) -> None:
        """Raise `AssertionError` if a turn is unused, or if a request was surplus or malformed."""
        unused = [f"{len(self._turns)} turn(s) of the script were never asked for."] if self._turns else []
        if problems := self._complaints + unused:
            raise AssertionError("\n".join(problems))

    def _answer(self, path: str, body: bytes) -> Step:
        try:
            return self._follow_script(_api_of(path), json.loads(body))
        except Exception as error:  # a failed assertion in a turn's function, say, which must reach the test
            complaint = str(error) if isinstance(error, _Refused) else f"{type(error).__name__}: {error}"
            self._complaints.append(complaint)
            return Step.error(400, message=complaint)

    def _follow_script(self, api: Api, request: dict[str, Any]) -> Step:
        with self._lock:
            self.requests.append(request)
            number = self._received = self._received + 1
            previous = request.get("previous_response_id")
            if previous and previous not in self._stored:
                return Step.error(400, code="previous_response_not_found", message=f"No response has id {previous!r}.")
            if fault := pairing_fault(api, request, self._stored[previous] if previous else ()):
                raise _Refused(fault)
            turn = self._turns.popleft() if self._turns else self._always
        if turn is None:
            raise _Refused(f"The script has no turn left for request {number}.")
        step = as_step(turn(request) if callable(turn) else turn)
        if not isinstance(step._reply, Message):
            return step
        message = _with_ids(step._reply, number)
        reply_id = f"resp_{number}" if api == "responses" else f"chatcmpl-{number}"
        if api == "responses" and request.get("store") is not False:
            self._stored[reply_id] = [str(call.id) for call in message.calls]
        return replace(step, _reply=render(message, api, request, reply_id)._reply)


class _Refused(Exception):
    """A request that the script does not allow."""


def _checked(turn: Turn) -> Turn:
    return turn if callable(turn) else as_step(turn)


def _api_of(path: str) -> Api:
    route = path.partition("?")[0]
    if route.endswith("/responses"):
        return "responses"
    if route.endswith("/chat/completions"):
        return "chat"
    raise _Refused(f"A scripted model does not serve {route}.")


def _with_ids(message: Message, number: int) -> Message:
    calls = (
        replace(call, id=f"call_{number}_{n}") if call.id is None else call for n, call in enumerate(message.calls, 1)
    )
    return replace(message, calls=tuple(calls))
