"""Sends one run's requests to the model, each with as much of the history as fits.

Two things can make a server refuse a request that would work in another form, and each is met by sending it again:

- The history is too long, or has a part that the server will not take. The *window*, which says what requests hold of
  the history, is then made smaller.
- The request names an earlier reply instead of repeating the history, and the server no longer has that reply. The run
  then sends the whole history from there on.

Retries after a network error or a rate limit are in `_endpoint.py`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from callwarden.agent._emitter import StreamEmitter
from callwarden.agent._request_history import RequestHistory
from callwarden.agent._run import ModelError
from callwarden.agent._setup import Setup
from callwarden.agent._state import RunState
from callwarden.agent._summaries import call_summarize
from callwarden.agent._transcript import Window
from callwarden.agent._trimming import after_refusal, within_budget
from callwarden.wire._translator import Fields
from callwarden.wire._types import Reply


@dataclass(kw_only=True)
class ModelRequests:
    """The requests of one run. It keeps the encoded history from one to the next."""

    setup: Setup
    emitter: StreamEmitter | None
    """Set when the run is streamed."""
    _history: RequestHistory | None = None
    _previous_id_refused: bool = False

    async def send_what_fits(
        self, state: RunState, fields: Fields, tools: bytes | None
    ) -> tuple[Reply, Window, list[bytes]]:
        """Ask the model, and leave out more of the history each time that the server refuses it.

        Gives the reply, and the window and the history of the request that it answers.
        """
        history = await self._request_history(state)
        window = state.transcript.window
        if self.setup.max_history_tokens is not None:
            smaller = within_budget(history, window, self.setup.max_history_tokens)
            window = await self._with_summary(state, window, smaller)
        while True:
            sent = history.encode(window, self.setup.instructions, tools)
            try:
                return await self._request(state, sent, window, fields, tools), window, sent
            except ModelError as error:
                proposal = after_refusal(history, window, error._objection) if error._objection else None
                if proposal is None:
                    if refuses_prompt(state, error):
                        _explain_refused_prompt(error)
                    raise
            window = await self._with_summary(state, window, proposal)

    async def _request_history(self, state: RunState) -> RequestHistory:
        if self._history is None or self._history.transcript is not state.transcript:
            foreign_ids = set()
            if state.long_id_issuers:
                server = await self.setup.endpoint.server()
                foreign_ids = {call_id for call_id, issuer in state.long_id_issuers.items() if issuer != server}
            self._history = RequestHistory(state, self.setup.endpoint.translator, foreign_ids)
        return self._history

    async def _with_summary(self, state: RunState, window: Window, smaller: Window) -> Window:
        """The smaller window, with a summary that also covers the parts that it newly leaves out."""
        summarize = self.setup.summarize
        if summarize is None or smaller.start == window.start:
            return smaller
        transcript = state.transcript
        dropped = sorted(set(transcript.kept(window)) - set(transcript.kept(smaller)))
        history = await self._request_history(state)
        items = [item for index in dropped for item in history.part(index, window).items]
        try:
            return replace(smaller, summary=await call_summarize(summarize, items, window.summary))
        except Exception as error:
            # The conversation can go on without a new summary, and could not if this ended the run each time.
            self.setup.runtime._services.reporter.crashed("summarize", error)
            return smaller

    async def _request(
        self, state: RunState, history: list[bytes], window: Window, fields: Fields, tools: bytes | None
    ) -> Reply:
        """Send only the items that the server does not hold yet, if that is possible, or else the whole history."""
        id_field = self.setup.previous_id_field
        on_server = state.server_history
        server_has_same_start = window == state.transcript.window
        if id_field and on_server and server_has_same_start and not self._previous_id_refused:
            try:
                corrections = sum(len(correction.items) for correction in state.corrections)
                first_new = len(history) - on_server.items_after - corrections
                return await self._send(state, history[first_new:], fields | {id_field: on_server.reply_id}, tools)
            except ModelError as error:
                # The server may have dropped that reply, or may not keep replies at all.
                may_be_the_id = error.status in (400, 404, 422, 501) or error.code == "previous_response_not_found"
                if not may_be_the_id or error._objection == "too_long":
                    raise
                self._previous_id_refused = True
        return await self._send(state, history, fields, tools)

    async def _send(self, state: RunState, history: list[bytes], fields: Fields, tools: bytes | None) -> Reply:
        setup = self.setup
        live_emitter = None
        if self.emitter:
            self.emitter.start_reply()
            # Streamed text cannot be taken back, so the text of a reply that might be rejected is held until later.
            might_be_rejected = state.must_call or setup.shape or setup.answer_check.has_doubt(state)
            if not (might_be_rejected or setup.receipts_instead):
                live_emitter = self.emitter
        stream = self.emitter is not None
        reply = await setup.endpoint.ask(
            history, fields, instructions=setup.instructions, tools=tools, stream=stream, emitter=live_emitter
        )
        if live_emitter:
            live_emitter.finish_reply(reply.full_text)
        return reply


def refuses_prompt(state: RunState, error: ModelError) -> bool:
    """Whether this error, with which the "ask" step failed, means that the server will never take the run's prompt."""
    return state.turn_count == 0 and error._objection in ("too_long", "prompt")


def _explain_refused_prompt(error: ModelError) -> None:
    reason = "The server refused the prompt."
    if error._objection == "too_long":
        reason = "The prompt is too long for the model by itself, with only the instructions and the tools beside it."
    error.args = (f"{reason} Later runs of its conversation leave it out. {error}",)
