"""Works out what the model of an Agents SDK run has seen, which the SDK does not tell a tool.

A tool is shown the input that the run began with, but neither the results since then nor the other calls of its reply.
So a transcript notes each result that our tools return in the run. When the first call of a new reply arrives, the
results noted so far become the history of all the calls of that reply. A `CONFLICT` that one of them gets is thus not
in the history of the next, even if the SDK runs them one after the other.

A run that is resumed from a saved state starts a new transcript. A result from before the pause may then count as
unseen, which costs one refusal and never a second payment.
"""

import secrets
import weakref
from dataclasses import replace
from typing import Any

from agents import RunContextWrapper

from callwarden.integrations._adapter import read_field
from callwarden.integrations._origin import Origin
from callwarden.integrations._private_names import agents_sdk_decisions
from callwarden.runtime.writes._history import History
from callwarden.wire._history import PastResult, read_history

_transcripts: dict[tuple[int, int], "Transcript"] = {}


def transcript_of(ctx: RunContextWrapper[Any]) -> "Transcript":
    """The transcript of the run that this context belongs to.

    Each call gets a context of its own, so the run is recognized by two objects that its contexts share. The `Usage`
    says when the run is over. It is not enough alone: an agent that is used as a tool shares it with its parent, and
    neither's model sees the other's results.
    """
    decisions = agents_sdk_decisions(ctx)
    key = (id(ctx.usage), id(decisions))  # Neither object can be hashed.
    if key not in _transcripts:
        _transcripts[key] = Transcript(ctx)
        # The finalizer keeps `decisions` alive, so that Python cannot give its id to the decisions of another run.
        weakref.finalize(ctx.usage, _forget, key, decisions)
    return _transcripts[key]


def _forget(key: tuple[int, int], decisions: object) -> None:
    _transcripts.pop(key, None)


class Transcript:
    """The results that the model of one run has been given."""

    def __init__(self, ctx: RunContextWrapper[Any]) -> None:
        self._results = read_history(ctx.turn_input)
        # An input with nothing from the model may continue a conversation that the server keeps out of our sight.
        self._covers_earlier_runs = any(_is_from_model(item) for item in ctx.turn_input)
        self._origin: Origin | None = None
        self._positions: dict[str, int] = {}  # The calls of the latest reply, in the order in which they arrived.
        self._first_input: object = None
        self._requests = 0

    def add(self, result: PastResult) -> None:
        self._results.append(result)

    def origin(self, ctx: RunContextWrapper[Any], call_id: str) -> Origin:
        """The origin of a call of the model's latest reply."""
        if self._origin is None or self._has_new_reply(ctx):
            history = History(tuple(self._results), covers_earlier_runs=self._covers_earlier_runs)
            self._origin = Origin(history=history, turn=secrets.token_hex(16))
            self._positions = {}
            self._first_input = ctx.turn_input[0] if ctx.turn_input else None
            self._requests = ctx.usage.requests
        position = self._positions.setdefault(call_id, len(self._positions))
        return replace(self._origin, position=position)

    def _has_new_reply(self, ctx: RunContextWrapper[Any]) -> bool:
        # The SDK makes a new copy of the run's input for each request to the model. That is a better sign than the
        # count of requests, which a nested agent also raises, and which a custom model may leave at zero.
        if ctx.turn_input:
            return ctx.turn_input[0] is not self._first_input
        return ctx.usage.requests != self._requests


def _is_from_model(item: object) -> bool:
    return bool(read_field(item, "role") == "assistant" or read_field(item, "type") == "function_call")
