"""The four steps that a run is made of.

    ask       Get the model's next reply.
    execute   Run the reply's calls.
    review    Accept a reply without calls as the answer, or send it back to be corrected.
    stop      End a run that has reached a limit.

Each step reads the run's state, does its I/O, and returns the journal entry that says what happened. No step changes
the state or stores anything: the loop does that with the entry.

The review can reject a reply for three faults, and gives the model one correction for each:

    choice    It lacks the call that `tool_choice` requires. A second time, the run ends as incomplete.
    output    It does not fit the output type. A second time, the run ends as incomplete.
    claim     It contradicts the results. The model gets one more turn, without calls. If that goes wrong in any way,
              the run ends with a plain statement that is made of receipts. A text that was already streamed cannot
              be taken back, so it gets no correction, and is followed by that statement.
"""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from callwarden.agent._answer import TextCheck, prose_of
from callwarden.agent._catalogue import ToolSelection
from callwarden.agent._emitter import StreamEmitter
from callwarden.agent._entries import Entry, make_entry, stored_results
from callwarden.agent._receipts import RunReceipts
from callwarden.agent._request_history import context_digest
from callwarden.agent._requests import ModelRequests
from callwarden.agent._run import ModelError
from callwarden.agent._setup import Setup
from callwarden.agent._state import RunState, reason_to_stop
from callwarden.runtime._turn import Turn, refused_by_ending
from callwarden.runtime.writes._history import ShownOperations
from callwarden.tools._calls import Result
from callwarden.tools._context import Caller
from callwarden.tools._errors import ToolError, refusal
from callwarden.wire._translator import Fields
from callwarden.wire._types import PARAGRAPH_BREAK, Reply, Usage

if TYPE_CHECKING:
    from callwarden.tools._registry import Registry
    from callwarden.tools._tool import Tool

_ONE_AT_A_TIME = ToolError("LIMIT_EXCEEDED", "Not run: make one call at a time. Send this one again.", retryable=True)
_NO_CALLS_LEFT = refusal("LIMIT_EXCEEDED", "Not run: this run has made all the calls that it may.")


@dataclass(kw_only=True)
class Steps:
    """The steps of one run, for one caller."""

    setup: Setup
    run_id: str
    caller: Caller
    deps: Any = None
    conversation_id: str | None = None
    emitter: StreamEmitter | None = None
    """Set when the run is streamed."""
    is_detached: bool = False
    """Whether a streamed run goes on when its stream is closed."""
    deadline: float | None = None
    """The time, on the event loop's clock, at which a request to a model is abandoned."""

    @cached_property
    def receipts(self) -> RunReceipts:
        services = self.setup.runtime._services
        return RunReceipts(services=services, caller=self.caller, deps=self.deps, run_id=self.run_id)

    @cached_property
    def _requests(self) -> ModelRequests:
        return ModelRequests(setup=self.setup, emitter=self.emitter)

    # Ask

    async def ask(self, state: RunState) -> Entry:
        """Get the model's next reply. The entry is a `reply`, or an `end` if time ran out.

        Raises:
            ModelError: The request failed. If it asked for a false claim to be corrected, the run ends with the plain
                statement instead.
        """
        tools = self.setup.catalogue.select(self._tools_to_offer(state))
        fields = self.setup.output_fields | self._tool_choice_fields(state, tools)
        try:
            async with asyncio.timeout_at(self.deadline):
                reply, window, sent = await self._requests.send_what_fits(state, fields, tools.encoded)
        except TimeoutError:
            return await self.stop(state, out_of_time=True)
        except ModelError:
            if state.made_false_claim:
                return await self._end_with_statement(state)
            raise
        entry = await self._reply_entry(state, reply, tools, sent)
        if window != state.transcript.window:
            entry["window"] = window.to_json()
        return entry

    def _tools_to_offer(self, state: RunState) -> frozenset[str]:
        """The names of the tools that the model sees on its next turn."""
        keeps_tools = bool(state.corrections) and self.setup.endpoint.translator.keeps_tools_when_correcting
        if state.made_false_claim and not keeps_tools:
            return frozenset()
        if state.forced_tool is not None and state.turn_count and not keeps_tools:
            # The model has had a turn and has not called the tool, so the server ignores `tool_choice`.
            return frozenset([state.forced_tool])
        search = self.setup.search
        if search and search.applies(state):
            return search.tools_to_offer(state)
        return self.setup.catalogue.names if state.allowed is None else state.allowed

    def _tool_choice_fields(self, state: RunState, tools: ToolSelection) -> Fields:
        if not tools.encoded:
            return {}  # Servers refuse these fields in a request without tools.
        translator = self.setup.endpoint.translator
        choice = self._tool_choice(state, tools)
        return translator.tool_choice_fields(choice, parallel=not state.one_call_per_turn, all_strict=tools.all_strict)

    def _tool_choice(self, state: RunState, tools: ToolSelection) -> str | Tool[..., Any]:
        if state.made_false_claim:
            return "none"
        if isinstance(state.tool_choice, str):
            return state.tool_choice
        tool = self.setup.runtime._registry.get(state.tool_choice["tool"])
        if tool is None or tool.name not in tools.versions:  # It was removed after the run had started.
            return "auto"
        if "choice" in state.corrected_for and len(tools.versions) == 1:
            # The server ignored the tool's name. More servers know "required", and only this tool is offered now.
            return "required"
        return tool

    async def _reply_entry(self, state: RunState, reply: Reply, tools: ToolSelection, sent: list[bytes]) -> Entry:
        translator = reply.translator
        items = translator.with_distinct_ids(reply)
        is_bound = translator.binds_reasoning and translator.without_reasoning(items) != items
        # If we had to change a call id, the server's copy of the reply no longer matches our results.
        server_copy_is_usable = self.setup.previous_id_field and reply.stored_on_server and items is reply.items
        versions_changed = tools.encoded and tools.versions != state.versions
        has_long_ids = bool(translator.long_ids(reply.calls))
        return make_entry(
            "reply",
            items=items,
            api=None if translator is state.translator else translator.api,
            context=context_digest(self.setup.instructions, tools.encoded, sent) if is_bound else None,
            blocked=reply.input_was_blocked or None,
            ending=None if reply.ending == "stop" else reply.ending,
            id=reply.id if server_copy_is_usable else None,
            versions=tools.versions if versions_changed else None,
            limit=self._call_limit(state, reply),
            server=await self.setup.endpoint.server() if has_long_ids else None,
            usage=reply.usage,
        )

    def _call_limit(self, state: RunState, reply: Reply) -> int | None:
        """How many of the reply's calls may run, or None if all may."""
        limit = len(reply.calls)
        if state.one_call_per_turn:
            limit = min(limit, 1)
        if self.setup.limits.calls is not None:
            calls_left = max(self.setup.limits.calls - state.call_count, 0)
            limit = min(limit, calls_left)
        return limit if limit < len(reply.calls) else None

    # Execute

    def turn(self, state: RunState) -> Turn:
        """The open reply's calls, as the runtime takes them.

        The same state always gives the same turn. That is how the runtime recognizes a turn that is executed again,
        and answers its writes from the ledger instead of repeating them.
        """
        return Turn(
            calls=state.last_reply.calls,
            caller=self.caller,
            key=f"turn:{state.turn_count}",
            deps=self.deps,
            run_id=self.run_id,
            conversation_id=self.conversation_id,
            knowledge=ShownOperations(state.shown_operations()),
            reports_later=True,
            allowed=self._callable_tools(state),
            versions=state.versions,
            refused=_refused_calls(state, self.setup.runtime._registry),
        )

    def _callable_tools(self, state: RunState) -> frozenset[str] | None:
        """The tools that this turn may call, or None for all. It enforces `tool_choice`, which a server may ignore."""
        if state.forced_tool is not None:
            return frozenset([state.forced_tool])
        if state.tool_choice == "none":
            return frozenset()
        search = self.setup.search
        if state.allowed and search and search.applies(state):
            return state.allowed | {search.tool.name}
        return state.allowed

    async def execute(self, state: RunState, turn: Turn | None = None) -> Entry:
        """Run the open reply's calls, and check the text that came with them against their results."""
        turn = turn or self.turn(state)
        runtime = self.setup.search.runtime_for(turn, state) if self.setup.search else self.setup.runtime
        results: list[Result] = await runtime._execute(turn) if turn.calls else []
        self.receipts.note_successes(turn)
        text, usage = await self._replacement_in_turn(state, results)
        return make_entry("results", results=stored_results(results), text=text, usage=usage)

    async def _replacement_in_turn(self, state: RunState, results: list[Result]) -> tuple[str | None, Usage | None]:
        """What to show in place of the text that came with the calls, if anything, and what a judge spent on it."""
        if self.setup.receipts_instead:
            receipts = await self.receipts.unless_all_succeeded(state, results)
            is_paused = any(result.status == "awaiting_approval" for result in results)
            if is_paused:
                return receipts, None
            if receipts is not None or state.paused_results:
                return "", None  # The run goes on, and its end gives the receipts as they stand then.
        if state.paused_results:
            # The text was checked when the turn paused. If a statement replaced it then, that is now out of date.
            review = TextCheck(is_false=bool(state.replacement_text))
        else:
            review = await self._check_text(state.last_reply.full_text, state, results)
        return await self.receipts.statement(state, results) if review.is_false else None, review.usage

    # Review

    async def review(self, state: RunState, *, out_of_time: bool = False) -> Entry:
        """Decide whether the open reply is the run's answer. The entry is an `end` or a `correction`."""
        receipts = await self.receipts.unless_all_succeeded(state) if self.setup.receipts_instead else None
        entry = await self._review_reply(state, is_shown=receipts is None, out_of_time=out_of_time)
        if receipts is not None and entry["type"] == "end":
            return entry | {"text": receipts}  # The unchecked text stays hidden, even if the write succeeds just now.
        return entry

    async def _review_reply(self, state: RunState, *, is_shown: bool, out_of_time: bool) -> Entry:
        reply = state.last_reply
        setup = self.setup
        is_plain_answer = reply.whole and reply.text.strip() and not reply.calls and not reply.refused
        if state.made_false_claim and not is_plain_answer:
            return await self._end_with_statement(state)

        can_ask_again = not reason_to_stop(state, setup.limits, out_of_time=out_of_time)
        if state.must_call and reply.whole and not reply.refused:
            return _reject_missing_call(state, can_ask_again)

        text = prose_of(reply.text) if setup.shape else reply.full_text
        if not is_shown:
            text = ""  # It will not be shown, so it needs no check.
        is_false, usage, verdict = await self._check_text(text, state)
        if is_false:
            was_streamed = self.emitter is not None and bool(self.emitter.reply_text)
            if can_ask_again and not (reply.refused or state.made_false_claim or was_streamed):
                correction = setup.answer_check.correction(state, verdict)
                return make_entry("correction", fault="claim", text=correction, usage=usage)
            return await self._end_with_statement(state, usage, after=text if was_streamed else "")

        if not reply.whole:
            return make_entry("end", status="incomplete", reason=reply.ending, usage=usage)
        if reply.refused:
            return make_entry("end", status="refused", usage=usage)
        if setup.shape:
            try:
                setup.shape.validate(reply.text)
            except ToolError as error:
                return _reject_invalid_output(state, error, can_ask_again, usage)
        if not reply.text.strip() and not _writes_say_it_all(state):
            return make_entry("end", status="incomplete", reason="empty_reply", usage=usage)
        return make_entry("end", status="completed", usage=usage)

    async def _check_text(self, text: str, state: RunState, new_results: list[Result] | None = None) -> TextCheck:
        if not text:
            return TextCheck(is_false=False)
        try:
            async with asyncio.timeout_at(self.deadline):
                return await self.setup.answer_check.examine(text, state, new_results)
        except TimeoutError:
            return TextCheck(is_false=True)  # The judge did not clear the text in time, so it is not shown.

    # Stop

    async def stop(self, state: RunState, *, out_of_time: bool = False) -> Entry:
        """End a run whose model may not be asked again."""
        if state.made_false_claim:
            return await self._end_with_statement(state)
        reason = reason_to_stop(state, self.setup.limits, out_of_time=out_of_time)
        last_reply_was_rejected = bool(state.corrections)
        return make_entry("end", status="incomplete", reason=reason, text="" if last_reply_was_rejected else None)

    async def _end_with_statement(self, state: RunState, usage: Usage | None = None, *, after: str = "") -> Entry:
        """End the run with a plain statement in place of the model's text, or `after` it if that was streamed."""
        text = await self.receipts.statement(state)
        if after:
            text = f"{after}{PARAGRAPH_BREAK}{self.receipts.sentence('correction', state)}\n{text}"
        reason: str | None = None
        if not state.last_reply.whole and not state.made_false_claim:
            reason = state.last_reply.ending  # The model's own answer was cut, so it may have had more to do.
        elif self.setup.shape:
            reason = "false_claim"  # The statement is prose, and the application expects its output type.
        status = "incomplete" if reason else "completed"
        return make_entry("end", status=status, reason=reason, text=text, usage=usage)

    async def with_text_to_show(self, state: RunState, end: Entry) -> Entry:
        """An `end` entry, with receipts where they take the text's place, or a statement if there is no text at all."""
        if self.setup.receipts_instead:
            receipts = await self.receipts.unless_all_succeeded(state)
            if receipts is not None:
                return end | {"text": receipts}
        if end.get("text", state.text).strip():
            return end
        return end | {"fallback": await self.receipts.statement(state)}


def _writes_say_it_all(state: RunState) -> bool:
    """Whether the run has made a write and left nothing unsettled, so that a statement of its results answers it."""
    results = state.results
    unsettled_ids = {id(result) for result in state.unsettled()}
    has_unsettled = any(id(result) in unsettled_ids for result in results)
    return any(result._write for result in results) and not has_unsettled


def _refused_calls(state: RunState, registry: Registry) -> dict[int, ToolError]:
    """The calls of the open reply that must not run, by position, each with the failure that answers it."""
    reply = state.last_reply
    refused = refused_by_ending(reply.ending, reply.calls, registry)
    if state.call_limit is None:
        return refused
    error = _ONE_AT_A_TIME if state.one_call_per_turn and state.call_limit > 0 else _NO_CALLS_LEFT
    return dict.fromkeys(range(state.call_limit, len(reply.calls)), error) | refused


def _reject_missing_call(state: RunState, can_ask_again: bool) -> Entry:
    """The entry for a reply that answers although `tool_choice` requires a call."""
    if not can_ask_again or "choice" in state.corrected_for:
        return make_entry("end", status="incomplete", reason="tool_choice", text="")
    wanted = "one of the tools" if state.forced_tool is None else f"the tool {state.forced_tool}"
    return make_entry("correction", fault="choice", text=f"Do not answer yet. First call {wanted}.")


def _reject_invalid_output(state: RunState, error: ToolError, can_ask_again: bool, usage: Usage | None) -> Entry:
    """The entry for an answer that does not fit the output type."""
    if not can_ask_again or "output" in state.corrected_for:
        return make_entry("end", status="incomplete", reason="invalid_output", usage=usage)
    text = f"Your answer does not fit the required JSON schema: {error.message}\nSend the JSON again, alone."
    return make_entry("correction", fault="output", text=text, usage=usage)
