"""A model that follows a script, behind a real HTTP server, so that a test goes through the real SDK.

The path of a request tells which API it is for. All that differs between APIs is in that API's `ScriptedApi`.
"""

from __future__ import annotations

import json
import threading
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self, overload

from callwarden.testing._anthropic import ScriptedAnthropic
from callwarden.testing._api import ScriptedApi
from callwarden.testing._chat import ScriptedChat
from callwarden.testing._clients import client_for
from callwarden.testing._gemini import ScriptedGemini
from callwarden.testing._responses import ScriptedResponses
from callwarden.testing._server import Server
from callwarden.testing._steps import Action, Message, Step, Turn, action_of
from callwarden.tools._calls import Api
from callwarden.tools._effects import Retry

if TYPE_CHECKING:
    import anthropic
    import openai
    from google import genai

    from callwarden import Agent, Runtime

_APIS: tuple[ScriptedApi, ...] = (ScriptedResponses(), ScriptedChat(), ScriptedAnthropic(), ScriptedGemini())


class ScriptedModel:
    """Answers each request with the next turn, on any API, streamed or not. It serves inside `with`.

    A turn is text, a list of `(name, arguments)` or of `Call`, a `Step`, or a function of the request's body that
    returns one of these. `always` answers every request after the last turn: as a function, it can serve many runs
    at once. Without it, a surplus request gets a 400, as does one that the real API is known to refuse, such as a
    history whose calls and outputs do not pair.

    Attributes:
        requests: The body of each request so far, in order. For Gemini, `model` and `stream` are added from the URL.
    """

    def __init__(self, *turns: Turn, always: Turn | None = None) -> None:
        self.requests: list[dict[str, Any]] = []
        self._turns = deque(_checked(turn) for turn in turns)
        self._always = None if always is None else _checked(always)
        self._request_count = 0
        self._stored_call_ids: dict[str, list[str]] = {}  # By the id of each reply that a later request may continue.
        self._problems: list[str] = []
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
        """Where it listens, for `OPENAI_BASE_URL` or a client of your own. Raises `RuntimeError` outside `with`."""
        if self._server is None:
            raise RuntimeError("A scripted model serves inside a block: write `with ScriptedModel(...) as model:`.")
        return f"http://127.0.0.1:{self._server.port}/v1"

    @overload
    def client(self, api: Literal["responses", "chat"] = ...) -> openai.AsyncOpenAI: ...
    @overload
    def client(self, api: Literal["anthropic"]) -> anthropic.AsyncAnthropic: ...
    @overload
    def client(self, api: Literal["gemini"]) -> genai.Client: ...
    @overload
    def client(self, api: Api) -> Any: ...
    def client(self, api: Api = "responses") -> Any:
        """A new client of this API's real SDK, with its own retries off so that one request takes one turn.

        Raises `DefinitionError` if the SDK is not installed.
        """
        return client_for(api, self.base_url)

    def agent(self, runtime: Runtime, **options: Any) -> Agent:
        """An `Agent` on this model, which does not wait between transport retries unless `retry` says so."""
        from callwarden import Agent

        defaults: dict[str, Any] = {"model": "scripted", "retry": Retry(wait=0)}
        if "client" not in options:
            defaults["client"] = self.client(options.get("api", "responses"))
        return Agent(runtime, **(defaults | options))

    def assert_finished(self) -> None:
        """Raise `AssertionError` if a turn is unused, or if a request was surplus or malformed."""
        problems = list(self._problems)
        if self._turns:
            problems.append(f"{len(self._turns)} turn(s) of the script were never asked for.")
        if problems:
            raise AssertionError("\n".join(problems))

    def _answer(self, path: str, body: bytes) -> Action:
        """Runs in a thread of the server, once for each request."""
        try:
            route = path.partition("?")[0]
            api = _api_at(route)
            return self._follow_script(api, json.loads(body) | api.fields_in_route(route))
        except _BadRequest as error:
            problem = str(error)
        except Exception as error:
            # An assertion may have failed in a turn's function. In this thread the test would never hear of it.
            problem = f"{type(error).__name__}: {error}"
        self._problems.append(problem)
        return action_of(Step.error(400, message=problem))

    def _follow_script(self, api: ScriptedApi, request: dict[str, Any]) -> Action:
        with self._lock:
            self.requests.append(request)
            self._request_count += 1  # It is counted apart from `requests`, which a test may empty.
            number = self._request_count
            previous_id = request.get("previous_response_id")
            if previous_id and previous_id not in self._stored_call_ids:
                # A real server forgets its replies too, so this is no fault of the code under test.
                text = f"No response has id {previous_id!r}."
                return action_of(Step.error(400, code="previous_response_not_found", message=text))
            inherited_call_ids = self._stored_call_ids[previous_id] if previous_id else []
            problem = next(api.history_problems(request, inherited_call_ids), None)
            if problem is not None:
                raise _BadRequest(problem)
            turn = self._turns.popleft() if self._turns else self._always
        if turn is None:
            raise _BadRequest(f"The script has no turn left for request {number}.")

        # A turn's function runs outside the lock, so that a slow one does not hold up the other requests.
        action = action_of(turn(request) if callable(turn) else turn)
        if not isinstance(action.reply, Message):
            return action
        message = _with_call_ids(action.reply, number) if api.gives_call_ids else action.reply
        reply_id = api.reply_id(number)
        if api.stores_reply(request):
            self._stored_call_ids[reply_id] = [str(call.id) for call in message.calls]
        return replace(action, reply=api.render(message, request, reply_id))


class _BadRequest(Exception):
    """A request that the real API would refuse, or for which the script has no turn."""


def _checked(turn: Turn) -> Turn:
    """Read the turn now, so that a mistake in it raises where the script is written, and not in the server."""
    return turn if callable(turn) else Step(action_of(turn))


def _api_at(route: str) -> ScriptedApi:
    for api in _APIS:
        if api.serves(route):
            return api
    raise _BadRequest(f"A scripted model does not serve {route}.")


def _with_call_ids(message: Message, request_number: int) -> Message:
    """Give an id such as `call_2_1` to each call that the script gave none."""
    calls = [
        replace(call, id=f"call_{request_number}_{position}") if call.id is None else call
        for position, call in enumerate(message.calls, 1)
    ]
    return replace(message, calls=tuple(calls))
