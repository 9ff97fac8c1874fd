"""The agent: a runtime, a model and the options of the loop between them."""

from __future__ import annotations

import re
import uuid
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, Unpack

from callwarden.agent._answer import AnswerCheck
from callwarden.agent._endpoint import Clients, Endpoint
from callwarden.agent._engine import drive, events
from callwarden.agent._entries import Entry, entry
from callwarden.agent._options import Prompt, check_options, prompt_items
from callwarden.agent._run import Output, Run, StreamEvent
from callwarden.agent._search import ToolSearch
from callwarden.agent._state import Limits
from callwarden.agent._steps import Catalogue, Setup, Steps
from callwarden.runtime._runtime import Runtime, check_ids
from callwarden.runtime._sync import iterate_sync, run_sync
from callwarden.tools._calls import Api
from callwarden.tools._context import Caller
from callwarden.tools._effects import Retry, Write
from callwarden.tools._errors import DefinitionError
from callwarden.tools._parameters import Shape
from callwarden.tools._tool import Tool
from callwarden.wire._request import output_format

if TYPE_CHECKING:
    import openai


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
        tool_search: In a run with more than 20 tools, show at most 20 at once, one of which searches the rest.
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
        tool_search: bool = False,
    ) -> None:
        self._options: dict[str, Any] = {name: value for name, value in locals().items() if name != "self"}
        check_options(self._options, Agent)
        endpoint = Endpoint(clients=Clients(client), api=api, model=model, retry=retry, settings=dict(settings or {}))
        judging = replace(endpoint, model=judge, settings={}) if isinstance(judge, str) else None
        writes = [tool.name for tool in runtime.tools if isinstance(tool.effect, Write) and check_answer == "strict"]
        shape = None if output is None else Shape.of_type(output)
        name = re.sub("[^a-zA-Z0-9_-]", "_", getattr(output, "__name__", "output"))[:64]
        if not isinstance(tool_search, bool):
            raise DefinitionError(f"Agent: tool_search is {tool_search!r}; give True or False.")
        search = ToolSearch(runtime) if tool_search else None
        self._setup: Setup = Setup(
            runtime=runtime,
            endpoint=endpoint,
            catalogue=Catalogue(runtime, api, search),
            search=search,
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
        check_ids(run_id=run_id, conversation_id=conversation_id)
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
            prompt=prompt_items(prompt),
            choice=None if choice == "auto" else choice,
            allowed=None if names is None else sorted(names),
            serial=None if self._options["parallel_tool_calls"] else True,
        )
