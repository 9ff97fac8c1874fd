"""The agent: a runtime, a model and the options of the loop between them."""

from __future__ import annotations

import inspect
import json
import re
import uuid
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias, TypedDict, Unpack

from callwarden.agent._answer import AnswerCheck
from callwarden.agent._endpoint import Clients, Endpoint
from callwarden.agent._engine import drive, events
from callwarden.agent._entries import Entry, entry
from callwarden.agent._run import Output, Run, StreamEvent
from callwarden.agent._state import Limits
from callwarden.agent._steps import Catalogue, Setup, Steps
from callwarden.runtime._runtime import Runtime
from callwarden.runtime._sync import iterate_sync, run_sync
from callwarden.tools._calls import Api
from callwarden.tools._context import Caller
from callwarden.tools._effects import Retry, Write, check_count, check_seconds
from callwarden.tools._errors import DefinitionError
from callwarden.tools._parameters import Shape
from callwarden.tools._tool import Tool
from callwarden.wire._history import user_message
from callwarden.wire._reply import Item
from callwarden.wire._request import output_format

if TYPE_CHECKING:
    import openai

Prompt: TypeAlias = str | Sequence[Mapping[str, Any]]

_NOT_SETTINGS = {
    **dict.fromkeys(["model", "instructions", "parallel_tool_calls"], "it is an option of Agent"),
    **dict.fromkeys(["input", "messages"], "give the prompt to run()"),
    **dict.fromkeys(["tools", "functions"], "the tools are the runtime's"),
    **dict.fromkeys(["tool_choice", "function_call"], "give tool_choice to run()"),
    **dict.fromkeys(["extra_headers", "extra_query", "timeout"], "set it on the client"),
    "extra_body": "put its fields in settings itself",
    "stream": "call agent.stream()",
    "previous_response_id": "give Agent previous_response_id=True",
    "conversation": "give conversation_id to run()",
    "background": "the agent waits for each reply",
}


class _Resuming(TypedDict, total=False):
    caller: Caller | None
    deps: Any


class _Running(_Resuming, total=False):
    run_id: str | None
    conversation_id: str | None
    tool_choice: str | Tool[..., Any]
    allowed: Iterable[str | Tool[..., Any]] | None


class Agent(Generic[Output]):
    """Asks a model, executes its calls through a runtime, and checks its answer. One agent serves many runs at once.

    Args:
        runtime: The tools, and the ledger that makes runs durable.
        model: The model's name, or the deployment's on Azure.
        client: An `openai.AsyncOpenAI`. Left out, it is made from the environment on first use.
        api: "responses" or "chat".
        instructions: The system prompt.
        settings: More fields for each request, such as `{"reasoning": {"effort": "low"}}`.
        output: A type for the final answer, which then comes validated as `run.output`.
        retry: Covers the model's API alone, and never reruns a tool.
        max_turns: Replies of the model in one run.
        max_calls: Calls in one run.
        max_total_tokens: Once a run has used this many, the model is not asked again.
        max_seconds: For one `run` or `resume`. It cuts a request short, never a tool.
        parallel_tool_calls: False lets only the first call of a reply run.
        previous_response_id: On Responses, send only what the server does not already hold.
        check_answer: False shows any text; "strict" also stops the claim of a write that was never called.
        judge: A model's name, or an agent whose model and client to use, as a second check of the answer.
    """

    def __init__(
        self,
        runtime: Runtime,
        *,
        model: str,
        client: openai.AsyncOpenAI | None = None,
        api: Api = "responses",
        instructions: str | None = None,
        settings: Mapping[str, Any] | None = None,
        output: type[Output] | None = None,
        retry: Retry = Retry(),  # noqa: B008 (it is frozen)
        max_turns: int = 20,
        max_calls: int | None = None,
        max_total_tokens: int | None = None,
        max_seconds: float | None = None,
        parallel_tool_calls: bool = True,
        previous_response_id: bool = False,
        check_answer: bool | Literal["strict"] = True,
        judge: str | Agent[Any] | None = None,
    ) -> None:
        self._options: dict[str, Any] = {name: value for name, value in locals().items() if name != "self"}
        _check_options(self._options)
        endpoint = Endpoint(clients=Clients(client), api=api, model=model, retry=retry, settings=dict(settings or {}))
        judging = replace(endpoint, model=judge, settings={}) if isinstance(judge, str) else None
        writes = [tool.name for tool in runtime.tools if isinstance(tool.effect, Write) and check_answer == "strict"]
        shape = None if output is None else Shape.of_type(output)
        name = re.sub("[^a-zA-Z0-9_-]", "_", getattr(output, "__name__", "output"))[:64]
        self._setup: Setup = Setup(
            runtime=runtime,
            endpoint=endpoint,
            catalogue=Catalogue(runtime, api),
            instructions=instructions,
            limits=Limits(turns=max_turns, calls=max_calls, tokens=max_total_tokens),
            seconds=max_seconds,
            chain=previous_response_id,
            check=AnswerCheck(
                on=bool(check_answer),
                writes=frozenset(writes),
                judge=judge._setup.endpoint if isinstance(judge, Agent) else judging,
            ),
            shape=shape,
            output_fields=output_format(api, name, shape.wire, endpoint.settings) if shape else {},
        )

    @property
    def runtime(self) -> Runtime:
        return self._setup.runtime

    @property
    def model(self) -> str:
        return self._setup.endpoint.model

    @property
    def api(self) -> Api:
        return self._setup.endpoint.api

    def __repr__(self) -> str:
        return f"Agent(model={self.model!r}, api={self.api!r})"

    def _replace(self, **changes: Any) -> Agent[Output]:
        """A copy with some options changed."""
        unchained: dict[str, Any] = {"previous_response_id": False} if changes.get("api") == "chat" else {}
        return Agent(**(self._options | unchained | changes))

    async def run(
        self,
        prompt: Prompt,
        *,
        caller: Caller | None = None,
        deps: Any = None,
        run_id: str | None = None,
        conversation_id: str | None = None,
        tool_choice: str | Tool[..., Any] = "auto",
        allowed: Iterable[str | Tool[..., Any]] | None = None,
    ) -> Run[Output]:
        """Answer one user message. With a known `run_id` and the same prompt, this is `resume`.

        Args:
            prompt: Text, or a list of messages in the API's shape.
            caller: On whose behalf; needed once the runtime has a write.
            deps: What handlers find in `ctx.deps`.
            run_id: Random when left out. Give the request's idempotency key, and a repeated request is harmless.
            conversation_id: Carries the history from one run to the next; needs a ledger.
            tool_choice: "auto", "none", "required" or a tool. Once satisfied, it returns to "auto".
            allowed: The only tools that this run sees and may call.

        Raises:
            ModelError: With `.run`, which holds what was already done.
            BusyError: Another worker holds this run or conversation.
        """
        return await drive(
            self._steps(caller, deps, run_id, conversation_id), self._start(prompt, tool_choice, allowed)
        )

    async def resume(self, run_id: str, *, caller: Caller | None = None, deps: Any = None) -> Run[Output]:
        """Go on after an approval, a crash or a `ModelError`. A finished run is returned as it ended.

        Raises:
            LookupError: This tenant and user have no such run.
        """
        return await drive(self._stored_steps(run_id, caller, deps), None)

    def stream(
        self,
        prompt: Prompt,
        *,
        caller: Caller | None = None,
        deps: Any = None,
        run_id: str | None = None,
        conversation_id: str | None = None,
        tool_choice: str | Tool[..., Any] = "auto",
        allowed: Iterable[str | Tool[..., Any]] | None = None,
    ) -> AsyncGenerator[StreamEvent, None]:
        """`run`, as events of type "text", "call" and "result", then "done". Closing the stream cancels the run."""
        steps, start = self._steps(caller, deps, run_id, conversation_id), self._start(prompt, tool_choice, allowed)
        return events(steps, start)

    def resume_stream(
        self, run_id: str, *, caller: Caller | None = None, deps: Any = None
    ) -> AsyncGenerator[StreamEvent, None]:
        """`resume`, as the events of `stream`."""
        return events(self._stored_steps(run_id, caller, deps), None)

    def run_sync(self, prompt: Prompt, **options: Unpack[_Running]) -> Run[Output]:
        """`run`, for code that is not async."""
        return run_sync(self.run(prompt, **options))

    def resume_sync(self, run_id: str, **options: Unpack[_Resuming]) -> Run[Output]:
        """`resume`, for code that is not async."""
        return run_sync(self.resume(run_id, **options))

    def stream_sync(self, prompt: Prompt, **options: Unpack[_Running]) -> Iterator[StreamEvent]:
        """`stream`, for code that is not async."""
        return iterate_sync(self.stream(prompt, **options))

    def resume_stream_sync(self, run_id: str, **options: Unpack[_Resuming]) -> Iterator[StreamEvent]:
        """`resume_stream`, for code that is not async."""
        return iterate_sync(self.resume_stream(run_id, **options))

    def _steps(self, caller: Caller | None, deps: Any, run_id: str | None, conversation_id: str | None) -> Steps:
        for name, value in (("run_id", run_id), ("conversation_id", conversation_id)):
            if value is not None and not (isinstance(value, str) and value):
                raise TypeError(f"{name} is {value!r}; give text that is not empty, such as str(id).")
        if conversation_id is not None:
            self._need_ledger("conversation_id")
        return Steps(
            setup=self._setup,
            run_id=run_id or f"run_{uuid.uuid4().hex}",
            caller=self.runtime._require(caller),
            deps=deps,
            conversation_id=conversation_id,
        )

    def _stored_steps(self, run_id: str, caller: Caller | None, deps: Any) -> Steps:
        self._need_ledger("resume")
        return self._steps(caller, deps, run_id or "", None)

    def _need_ledger(self, feature: str) -> None:
        if self.runtime._ledger is None:
            raise DefinitionError(f'{feature} needs stored runs: give the Runtime a ledger, as in ledger="runs.db".')

    def _start(
        self, prompt: Prompt, tool_choice: str | Tool[..., Any], allowed: Iterable[str | Tool[..., Any]] | None
    ) -> Entry:
        registry = self.runtime._registry
        names = None if allowed is None else registry.names(allowed)
        choice: object = tool_choice
        if not isinstance(tool_choice, str | Tool):
            raise TypeError(f'tool_choice is {tool_choice!r}; give "auto", "none", "required", a tool or its name.')
        if tool_choice not in ("auto", "none", "required"):
            [forced] = registry.names([tool_choice])
            if names is not None and forced not in names:
                raise ValueError(f"tool_choice names {forced}, which is not in allowed.")
            choice = {"tool": forced}
        elif tool_choice == "required" and not (self.runtime.tools if names is None else names):
            raise ValueError('tool_choice is "required", but the run has no tool to call.')
        return entry(
            "start",
            api=self.api,
            prompt=_prompt_items(prompt),
            choice=None if choice == "auto" else choice,
            allowed=None if names is None else sorted(names),
            serial=None if self._options["parallel_tool_calls"] else True,
        )


def _prompt_items(prompt: Prompt) -> list[Item]:
    """A copy as plain JSON, so that it equals what the ledger gives back."""
    if not (prompt.strip() if isinstance(prompt, str) else prompt):
        raise ValueError("The prompt is empty.")
    if isinstance(prompt, str):
        return [user_message(prompt)]
    items = json.loads(json.dumps(prompt, default=_plain))
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise TypeError('A prompt is text, or a list of messages such as [{"role": "user", "content": "Hello"}].')
    return items


def _plain(value: Any) -> Any:
    if hasattr(value, "to_dict"):  # an item of the SDK's, from an earlier reply
        return value.to_dict()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"A prompt is text or a list of JSON messages; it cannot hold a {type(value).__name__}.")


def _check_options(options: Mapping[str, Any]) -> None:
    def need(name: str, holds: object, wanted: str) -> None:
        if not holds:
            value = options[name]
            shown = repr(value) if isinstance(value, str | int | None) and name != "client" else type(value).__name__
            raise DefinitionError(f"Agent: {name} is {shown}; give {wanted}.")

    client, judge, chained = options["client"], options["judge"], options["previous_response_id"]
    need("runtime", isinstance(options["runtime"], Runtime), "a Runtime, as in Agent(Runtime([tool]), model=...)")
    need("model", isinstance(options["model"], str) and options["model"], "the model's name")
    need("client", client is None or inspect.iscoroutinefunction(getattr(client, "post", None)), "an AsyncOpenAI")
    need("api", options["api"] in ("responses", "chat"), '"responses" or "chat"')
    need("instructions", isinstance(options["instructions"], str | None), "text")
    need("settings", isinstance(options["settings"], Mapping | None), "a dict of request fields")
    need("retry", isinstance(options["retry"], Retry), "a Retry, such as Retry(attempts=1) for none")
    need("parallel_tool_calls", isinstance(options["parallel_tool_calls"], bool), "True or False")
    need("previous_response_id", isinstance(chained, bool), "True or False: the agent keeps track of the ids")
    need("previous_response_id", not chained or options["api"] == "responses", 'it only with api="responses"')
    need("check_answer", options["check_answer"] in (True, False, "strict"), 'True, False or "strict"')
    need("judge", isinstance(judge, str | Agent | None) and judge != "", "a model's name or an Agent")
    need("check_answer", options["check_answer"] or judge is None, "True for the judge to be asked, or drop judge")
    for name in ("max_turns", "max_calls", "max_total_tokens"):
        if options[name] is not None or name == "max_turns":
            check_count(f"Agent: {name}", options[name])
    if options["max_seconds"] is not None:
        check_seconds("Agent: max_seconds", options["max_seconds"])
    _check_settings(options["settings"] or {})


def _check_settings(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        if name in _NOT_SETTINGS:
            raise DefinitionError(f"Agent: settings cannot hold {name}; {_NOT_SETTINGS[name]}.")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"Agent: the setting {name} is not JSON ({error}).") from None
