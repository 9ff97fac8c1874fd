"""Works out what the model of an Agents SDK run has seen, which the SDK does not tell a tool.

A tool is shown the input that the run began with, but neither the results since then nor the other calls of its reply.
So a transcript notes each result that our tools return in the run. When the first call of a new reply arrives, the
results noted so far become the history of all the calls of that reply. A `CONFLICT` that one of them gets is thus not
in the history of the next, even if the SDK runs them one after the other.

A resumed run starts with no results noted, and so does the next agent after a handoff, whose filter may have dropped
them. An earlier result may then count as unseen, which costs one refusal and never a second payment.
"""

import secrets
import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agents import RunContextWrapper

from callwarden.integrations._adapter import read_field
from callwarden.integrations._origin import Origin
from callwarden.integrations._private_names import agents_sdk_run, agents_sdk_run_is_nested
from callwarden.runtime.writes._history import History
from callwarden.wire._history import PastResult, read_history

_transcripts: dict[int, "Transcript"] = {}


def transcript_of(ctx: RunContextWrapper[Any]) -> "Transcript":
    """The transcript of the current run.

    The context cannot name the run, since an application may give one context to several. But a realtime session has
    no runs, and there all contexts share one `Usage`.
    """
    run = agents_sdk_run() or ctx.usage
    key = id(run)  # Neither object can be hashed.
    if key not in _transcripts:
        _transcripts[key] = Transcript()
        weakref.finalize(run, _transcripts.pop, key, None)
    return _transcripts[key]


class Transcript:
    """The results that the model of one run has been given."""

    def __init__(self) -> None:
        self._results: dict[str, PastResult] = {}  # By call id, which the SDK keeps unique within a run.
        self._agent_name: str | None = None
        self._origin: Origin | None = None
        self._positions: dict[str, int] = {}  # The calls of the latest reply, in the order in which they arrived.
        self._first_input: object = None
        self._requests = 0

    def note_result(self, result: PastResult) -> None:
        """A second result for one call takes the place of the first."""
        self._results[result.call_id] = result

    def note_agent(self, name: str) -> None:
        """Say which agent is being asked, before `origin` is asked about its calls."""
        if name != self._agent_name:
            self._agent_name = name
            self._results = {}

    def origin(self, ctx: RunContextWrapper[Any], call_id: str) -> Origin:
        """The origin of a call of the model's latest reply."""
        if self._origin is None or self._has_new_reply(ctx):
            results = (*read_history(ctx.turn_input), *self._results.values())
            is_whole = agents_sdk_run_is_nested() or _holds_earlier_messages(ctx.turn_input)
            self._origin = Origin(history=History(results, covers_earlier_runs=is_whole), turn=secrets.token_hex(16))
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


def _holds_earlier_messages(items: Sequence[object]) -> bool:
    """An input with nothing but the user's new message may continue a conversation that the server keeps."""
    roles = [read_field(item, "role") for item in items]
    has_call = any(read_field(item, "type") == "function_call" for item in items)
    return has_call or "assistant" in roles or roles.count("user") > 1
