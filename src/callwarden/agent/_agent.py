"""`Agent`, the public way to run the loop between a model and a runtime.

The class checks its arguments, and hands each run to the one async loop in `_engine.py`. It keeps nothing about any
run, which is why one agent can serve many at once.
"""

from __future__ import annotations

import re
import uuid
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias, TypedDict, Unpack

from callwarden.agent._answer import AnswerCheck, declared_words
from callwarden.agent._catalogue import Catalogue
from callwarden.agent._endpoint import Endpoint
from callwarden.agent._engine import cancel_run, drive
from callwarden.agent._entries import Entry, make_entry
from callwarden.agent._options import Prompt, check_options, prompt_items
from callwarden.agent._run import Output, Run, RunStatus, StreamEvent
from callwarden.agent._search import ToolSearch
from callwarden.agent._setup import Setup
from callwarden.agent._state import RunLimits
from callwarden.agent._steps import Steps
from callwarden.agent._stored_runs import list_runs
from callwarden.agent._streaming import stream_events
from callwarden.agent._summaries import Summarize
from callwarden.agent.sdks._clients import Clients
from callwarden.agent.sdks._sdk import sdk_for
from callwarden.runtime._runtime import Runtime, check_ids
from callwarden.runtime._sync import blocking, iterate_sync, run_sync
from callwarden.tools._calls import Api
from callwarden.tools._context import Caller
from callwarden.tools._effects import Retry, Write
from callwarden.tools._errors import DefinitionError
from callwarden.tools._parameters import Shape
from callwarden.tools._receipt_options import normalize_locale
from callwarden.tools._tool import Tool
from callwarden.wire._apis import translator_for
from callwarden.wire._translator import Fields

if TYPE_CHECKING:
    import anthropic
    import openai
    from google import genai

    _Client: TypeAlias = (
        openai.AsyncOpenAI
        | anthropic.AsyncAnthropic
        | anthropic.AsyncAnthropicBedrock
        | anthropic.AsyncAnthropicBedrockMantle
        | anthropic.AsyncAnthropicVertex
        | genai.Client
    )


class _ResumeOptions(TypedDict, total=False):
    """The keyword arguments of `resume`, for the types of its sync versions."""

    caller: Caller | None
    deps: Any


class _RunOptions(_ResumeOptions, total=False):
    """The keyword arguments of `run`, for the types of its sync versions."""

    run_id: str | None
    conversation_id: str | None
    tool_choice: str | Tool[..., Any]
    allowed: Iterable[str | Tool[..., Any]] | None
    locale: str | None


class Agent(Generic[Output]):
    """Asks a model, executes its calls through a runtime, and checks its answer. One agent serves many runs at once.

    Args:
        runtime: The tools, and the ledger that makes runs durable.
        model: The model's name, or the deployment's on Azure.
        name: Stored with each run. A `Worker` resumes only the runs of its agent's name, so agents that share a
            ledger need distinct names.
        client: An async client of the API's own SDK, such as `openai.AsyncOpenAI`, `anthropic.AsyncAnthropic` or
            `google.genai.Client`. Left out, it is made from the environment on first use.
        api: "responses", "chat", "anthropic" or "gemini".
        instructions: The system prompt.
        settings: More fields for each request, such as `{"reasoning": {"effort": "low"}}`.
        output: A type for the final answer, which then comes validated as `run.output`.
        retry: How a failed request to the model is tried again. It never reruns a tool.
        max_turns: The most replies that the model may give in one run.
        max_calls: The most calls that one run may make. By default there is no limit.
        max_total_tokens: Once a run has used this many, the model is not asked again.
        max_seconds: The time limit of one `run` or `resume`. It can cut a request short, but never a tool.
        max_history_tokens: The estimated tokens of history that one request may hold. Past it, older turns are left
            out. By default they are left out only once the server refuses a request as too long.
        summarize: A function, sync or async, of the items that are being left out and the previous summary or None.
            The text that it returns is sent in their place. If it raises, the previous summary stays.
        parallel_tool_calls: False lets only the first call of a reply run.
        previous_response_id: On Responses, send only what the server does not already hold.
        check_answer: False shows any text; "strict" also stops the claim of a write that was never called.
        judge: A model's name, or an agent whose model and client to use, as a second check of the answer.
        receipts: With "instead", the text is the run's receipts while any of its writes has not succeeded, and none
            of the model's prose is shown. A stream then sends each reply whole. By default they come "beside" it.
        tool_search: In a run with more than 20 tools, show at most 20 at once, one of which searches the rest.

    Raises:
        DefinitionError: An argument cannot be used. The message names it and says what to give.
    """

    def __init__(
        self,
        runtime: Runtime,
        *,
        model: str,
        name: str = "default",
        client: _Client | None = None,
        api: Api = "responses",
        instructions: str | None = None,
        settings: Mapping[str, Any] | None = None,
        output: type[Output] | None = None,
        retry: Retry = Retry(),  # noqa: B008 (it is frozen)
        max_turns: int = 20,
        max_calls: int | None = None,
        max_total_tokens: int | None = None,
        max_seconds: float | None = None,
        max_history_tokens: int | None = None,
        summarize: Summarize | None = None,
        parallel_tool_calls: bool = True,
        previous_response_id: bool = False,
        check_answer: bool | Literal["strict"] = True,
        judge: str | Agent[Any] | None = None,
        receipts: Literal["beside", "instead"] = "beside",
        tool_search: bool = False,
    ) -> None:
        # All the arguments by name, for checking them and for `_replace`. This must stay the first statement.
        self._options: dict[str, Any] = {name: value for name, value in locals().items() if name != "self"}
        check_options(self._options, Agent)

        translator = translator_for(api)
        clients = Clients(sdk_for(translator), client)
        endpoint = Endpoint(
            clients=clients, translator=translator, model=model, retry=retry, settings=dict(settings or {})
        )
        shape = None if output is None else Shape.of_type(output)
        output_fields: Fields = {}
        if shape:
            output_fields = translator.output_fields(_schema_name(output), shape._strict, endpoint.settings)
        search = ToolSearch(runtime) if tool_search else None
        strict_writes: frozenset[str] = frozenset()
        if check_answer == "strict":
            strict_writes = frozenset(tool.name for tool in runtime.tools if isinstance(tool.effect, Write))

        self._setup: Setup = Setup(
            name=name,
            runtime=runtime,
            endpoint=endpoint,
            catalogue=Catalogue(runtime.tools, translator, search.tool if search else None),
            search=search,
            instructions=instructions,
            limits=RunLimits(turns=max_turns, calls=max_calls, tokens=max_total_tokens),
            max_seconds=max_seconds,
            max_history_tokens=max_history_tokens,
            summarize=summarize,
            previous_id_field=translator.previous_id_field if previous_response_id else None,
            answer_check=AnswerCheck(
                enabled=bool(check_answer),
                strict_writes=strict_writes,
                words=declared_words(runtime.tools),
                judge=_judge_endpoint(judge, endpoint),
            ),
            receipts_instead=receipts == "instead",
            shape=shape,
            output_fields=output_fields,
        )

    @property
    def runtime(self) -> Runtime:
        """The runtime that executes its calls."""
        return self._setup.runtime

    @property
    def name(self) -> str:
        """The name that is stored with its runs."""
        return self._setup.name

    @property
    def model(self) -> str:
        """The name of the model that it asks."""
        return self._setup.endpoint.model

    @property
    def api(self) -> Api:
        """The API on which it asks the model."""
        return self._setup.endpoint.translator.api

    def __repr__(self) -> str:
        return f"Agent(model={self.model!r}, api={self.api!r})"

    def _replace(self, **changes: Any) -> Agent[Output]:
        """A copy with some options changed."""
        options = dict(self._options)
        translator = translator_for(changes.get("api", self.api))
        if translator.sdk != self._setup.endpoint.translator.sdk:
            options |= {"client": None, "settings": None}  # They mean nothing to another provider.
        if translator.previous_id_field is None:
            options["previous_response_id"] = False  # The new API cannot refer to an earlier reply.
        return Agent(**(options | changes))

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
        locale: str | None = None,
    ) -> Run[Output]:
        """Answer one user message. With a known `run_id` and the same prompt, this is `resume`.

        Args:
            prompt: Text, or a list of messages in the API's shape.
            caller: On whose behalf the tools run. It is required once the runtime has a write.
            deps: What handlers find in `ctx.deps`.
            run_id: Random when left out. Give the request's idempotency key, and a repeated request is harmless.
            conversation_id: Carries the history from one run to the next; needs a ledger.
            tool_choice: "auto", "none", "required" or a tool. Once satisfied, it returns to "auto".
            allowed: The only tools that this run sees and may call.
            locale: The language of its receipts, such as "fr-CA". It is kept with the run. By default English or
                French is detected from the run's text.

        Raises:
            ModelError: With `.run`, which holds what was already done.
            BusyError: Another worker holds this run or conversation.
            LedgerError: The ledger failed. The run can be resumed once it is back.
            TypeError: The prompt has the wrong shape, or `caller` is missing.
            ValueError: The prompt is empty, `run_id` is known with another prompt, or a named tool does not exist.
            DefinitionError: `conversation_id` is given, and the runtime has no ledger.
        """
        steps = self._steps(caller, deps, run_id, conversation_id)
        start = self._start(prompt, tool_choice, allowed, locale)
        return await drive(steps, start)

    async def resume(self, run_id: str, *, caller: Caller | None = None, deps: Any = None) -> Run[Output]:
        """Go on after an approval, a crash or a `ModelError`. A finished run is returned as it ended.

        Raises:
            LookupError: This tenant and user have no such run.
            DefinitionError: The runtime has no ledger.
            ModelError: As for `run`, and so are `BusyError` and `LedgerError`.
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
        locale: str | None = None,
        detach: bool = False,
    ) -> AsyncGenerator[StreamEvent, None]:
        """`run`, as events of type "text", "call" and "result", then "done". Closing the stream cancels the run.

        Args:
            detach: The run goes on when its stream is closed, as a web server does when its client leaves. If the
                event loop ends first, a `Worker` resumes the run. `cancel` still ends it.
        """
        steps = self._steps(caller, deps, run_id, conversation_id)
        start = self._start(prompt, tool_choice, allowed, locale)
        return stream_events(steps, start, detach=detach)

    def resume_stream(
        self, run_id: str, *, caller: Caller | None = None, deps: Any = None, detach: bool = False
    ) -> AsyncGenerator[StreamEvent, None]:
        """`resume`, as the events of `stream`."""
        return stream_events(self._stored_steps(run_id, caller, deps), None, detach=detach)

    async def cancel(self, run_id: str, *, caller: Caller | None = None, deps: Any = None) -> Run[Output]:
        """End a run, and withdraw its operations that have not started. A finished run is returned as it ended.

        It does not wait for a process that is at work on the run. That one finishes the turn that it is executing,
        starts no other write, and returns the run as cancelled.

        Raises:
            LookupError: This tenant and user have no such run.
            DefinitionError: The runtime has no ledger.
        """
        self._need_ledger("cancel")
        return await cancel_run(self._stored_steps(run_id, caller, deps))

    async def runs(
        self,
        *,
        tenant: str,
        status: RunStatus | None = None,
        user: str | None = None,
        limit: int | None = None,
        after: Run[Any] | None = None,
        newest_first: bool = False,
    ) -> list[Run[Output]]:
        """This agent's runs for a tenant, oldest first, as stored. For the next page, pass the last as `after`.

        A run whose process has died is "interrupted" once its lease has run out, and "running" until then.

        Raises:
            ValueError: `status` or `limit` cannot be used. By default there is no limit.
            DefinitionError: The runtime has no ledger.
        """
        self._need_ledger("runs")
        return await list_runs(
            self._setup, tenant=tenant, status=status, user=user, after=after, limit=limit, newest_first=newest_first
        )

    cancel_sync = blocking(cancel)
    runs_sync = blocking(runs)

    def run_sync(self, prompt: Prompt, **options: Unpack[_RunOptions]) -> Run[Output]:
        """`run`, for code that is not async."""
        return run_sync(self.run(prompt, **options))

    def resume_sync(self, run_id: str, **options: Unpack[_ResumeOptions]) -> Run[Output]:
        """`resume`, for code that is not async."""
        return run_sync(self.resume(run_id, **options))

    def stream_sync(self, prompt: Prompt, **options: Unpack[_RunOptions]) -> Iterator[StreamEvent]:
        """`stream`, for code that is not async."""
        return iterate_sync(self.stream(prompt, **options))

    def resume_stream_sync(self, run_id: str, **options: Unpack[_ResumeOptions]) -> Iterator[StreamEvent]:
        """`resume_stream`, for code that is not async."""
        return iterate_sync(self.resume_stream(run_id, **options))

    def _steps(self, caller: Caller | None, deps: Any, run_id: str | None, conversation_id: str | None) -> Steps:
        """The steps of a run for this caller. A run without an id gets a random one."""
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
        """The steps of a run that is already in the ledger."""
        self._need_ledger("resume")
        # `_steps` would take None as a request for a new id, whereas it refuses an empty one.
        return self._steps(caller, deps, run_id or "", None)

    def _need_ledger(self, feature: str) -> None:
        if self.runtime._ledger is None:
            raise DefinitionError(f'{feature} needs stored runs: give the Runtime a ledger, as in ledger="runs.db".')

    def _start(
        self,
        prompt: Prompt,
        tool_choice: str | Tool[..., Any],
        allowed: Iterable[str | Tool[..., Any]] | None,
        locale: str | None = None,
    ) -> Entry:
        """The first entry of a run's journal, which holds its prompt and its options."""
        allowed_names = None if allowed is None else self.runtime._registry.names(allowed)
        choice = self._stored_tool_choice(tool_choice, allowed_names)
        return make_entry(
            "start",
            api=self.api,
            prompt=prompt_items(prompt, self._setup.endpoint.translator),
            choice=None if choice == "auto" else choice,
            allowed=None if allowed_names is None else sorted(allowed_names),
            locale=None if locale is None else normalize_locale(locale),
            serial=None if self._options["parallel_tool_calls"] else True,
        )

    def _stored_tool_choice(
        self, tool_choice: str | Tool[..., Any], allowed: frozenset[str] | None
    ) -> str | dict[str, str]:
        """`tool_choice` as the journal holds it. Raises if the run could not satisfy it."""
        if not isinstance(tool_choice, str | Tool):
            raise TypeError(f'tool_choice is {tool_choice!r}; give "auto", "none", "required", a tool or its name.')
        if isinstance(tool_choice, Tool) or tool_choice not in ("auto", "none", "required"):
            [name] = self.runtime._registry.names([tool_choice])
            if allowed is not None and name not in allowed:
                raise ValueError(f"tool_choice names {name}, which is not in allowed.")
            return {"tool": name}
        if tool_choice == "required":
            available = self.runtime.tools if allowed is None else allowed
            if not available:
                raise ValueError('tool_choice is "required", but the run has no tool to call.')
        return tool_choice


def _schema_name(output: object) -> str:
    """The output type's name, reduced to the characters and the length that servers allow for a schema's name."""
    name = getattr(output, "__name__", "output")
    return re.sub("[^a-zA-Z0-9_-]", "_", name)[:64]


def _judge_endpoint(judge: str | Agent[Any] | None, own_endpoint: Endpoint) -> Endpoint | None:
    """Where to ask the judge. A model's name is looked for on the agent's own server, without its settings."""
    if isinstance(judge, Agent):
        return judge._setup.endpoint
    if isinstance(judge, str):
        return replace(own_endpoint, model=judge, settings={})
    return None
