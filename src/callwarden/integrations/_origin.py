"""Works out which of the model's replies a call came in, and what the model had seen when it wrote that reply. Pure.

A framework hands its tools one call at a time. The runtime needs more than the call: the results that the model had
been given, to tell a retry from a second wish, and how the reply ended, to trust its arguments. An adapter turns the
framework's messages into `PastReply` and `PastResult` values, and `origin_of` reads the rest from those.
"""

import json
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from callwarden.runtime.writes._history import History
from callwarden.runtime.writes._identity import normal_arguments
from callwarden.tools._calls import Call
from callwarden.wire._endings import Ending
from callwarden.wire._history import PastResult


class PastReply(NamedTuple):
    """One of the model's replies in a framework's messages."""

    calls: Sequence[Call]
    id: str | None
    ending: Ending
    unread: Container[str] = ()
    """The ids of earlier calls whose results are in the messages, but were left out of the request for this reply."""


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What is known of the reply that a call came in. The defaults describe a call that the application made itself."""

    history: History | None = None
    """The results that the model had been given when it wrote the reply."""
    turn: str | None = None
    """Text that all calls of the reply share, and that no other reply of the run has."""
    position: int = 0
    """The call's place in the reply."""
    uses_of_call_id: int = 1
    """How many replies have used this call's id, this one included. Some models give every call the same id."""
    reply_id: str | None = None
    """It tells apart two calls with the same id when the earlier one has been trimmed from the messages."""
    ending: Ending = "stop"


def origin_of(call_id: str, messages: Iterable[PastReply | PastResult]) -> Origin:
    """Find the latest reply that has this call, and the results that came before that reply."""
    origin = Origin()
    uses: Counter[str] = Counter()
    # Both are by call id. A result answers the latest call with its id.
    arguments: dict[str, object] = {}
    reply_ids: dict[str, str | None] = {}
    results: list[PastResult] = []
    for message in messages:
        if isinstance(message, PastResult):
            answered = message.call_id
            results.append(PastResult(answered, message.output, arguments.get(answered), reply_ids.get(answered)))
            continue
        call_ids = [call.id for call in message.calls]
        uses.update(set(call_ids))
        arguments.update((call.id, call.arguments) for call in message.calls)
        reply_ids.update(dict.fromkeys(call_ids, message.id))
        if call_id in call_ids:
            # A reply may have no id, so its calls are part of what tells it from the others.
            calls = [(call.id, uses[call.id], call.name, normal_arguments(call.arguments)) for call in message.calls]
            origin = Origin(
                history=History(tuple(result for result in results if result.call_id not in message.unread)),
                turn=json.dumps([message.id, calls]),
                position=call_ids.index(call_id),
                uses_of_call_id=uses[call_id],
                reply_id=message.id,
                ending=message.ending,
            )
    return origin
