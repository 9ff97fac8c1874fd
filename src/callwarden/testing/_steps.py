"""What a scripted model can do in answer to one request.

A test writes a turn: text, a list of calls, or a `Step`. `action_of` turns each of these into an `Action`, which
holds a reply and says how to deliver it. The reply is a `Message`, which is later put in the form of whichever API
the request used, or an `HttpReply`, which is sent byte for byte.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from callwarden.tools._calls import Call

Calls: TypeAlias = Sequence[tuple[str, str | Mapping[str, Any]] | Call]
Turn: TypeAlias = "str | Calls | Step | Callable[[dict[str, Any]], Turn]"


@dataclass(frozen=True, kw_only=True)
class ScriptedCall:
    """One call of a script. Without an id, it gets a new one each time that it is sent."""

    id: str | None
    name: str
    arguments: str


@dataclass(frozen=True, kw_only=True)
class Message:
    """A well-formed reply, which any API can carry."""

    text: str | None = None
    calls: tuple[ScriptedCall, ...] = ()
    refusal: str | None = None
    cut: bool = False
    """The reply says that the token limit stopped it."""


@dataclass(frozen=True, kw_only=True)
class HttpReply:
    """A reply as it goes on the wire. Several chunks are sent one by one."""

    chunks: Sequence[bytes]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def whole(
        cls, body: str | bytes | Mapping[str, Any], *, status: int = 200, headers: Mapping[str, str] | None = None
    ) -> HttpReply:
        """One body, labelled as JSON unless `headers` say otherwise."""
        given = {name.lower(): value for name, value in (headers or {}).items()}
        return cls(chunks=[_encode(body)], status=status, headers={"content-type": "application/json", **given})

    @classmethod
    def stream(cls, events: Iterable[str | Mapping[str, Any]], *, named: bool = False) -> HttpReply:
        """Server-sent events, one for each item. With `named`, each also has its item's type as its name."""
        chunks = []
        for event in events:
            name = b"event: %s\n" % _encode(event["type"]) if named and isinstance(event, Mapping) else b""
            chunks.append(b"%sdata: %s\n\n" % (name, _encode(event)))
        return cls(chunks=chunks, headers={"content-type": "text/event-stream"})


@dataclass(frozen=True)
class Action:
    """What the server does with one request: wait `delay` seconds, and send the reply unless it is to `drop` it."""

    reply: Message | HttpReply
    delay: float = 0.0
    drop: Literal["before", "halfway"] | None = None
    """When the connection closes, if it is to close before the reply is whole."""


@dataclass(frozen=True)
class Step:
    """A turn that plain text or a list of calls cannot express. Make one with a class method."""

    _action: Action

    @classmethod
    def reply(cls, text: str, calls: Calls) -> Step:
        """Text and calls in one reply."""
        return cls(Action(Message(text=text, calls=_scripted_calls(calls))))

    @classmethod
    def refusal(cls, text: str) -> Step:
        """The model declines to answer. On Gemini, which cannot say so, a safety filter stops this text."""
        return cls(Action(Message(refusal=text)))

    @classmethod
    def cut(cls, turn: str | Calls | Step) -> Step:
        """The turn as written, marked as stopped by the token limit. Raises `TypeError` for a raw reply."""
        action = action_of(turn)
        if not isinstance(action.reply, Message):
            raise TypeError("Only text and calls can be cut.")
        return cls(replace(action, reply=replace(action.reply, cut=True)))

    @classmethod
    def error(
        cls,
        status: int,
        *,
        code: str | None = None,
        message: str = "A scripted error.",
        headers: Mapping[str, str] | None = None,
    ) -> Step:
        """An HTTP error with the API's error body."""
        kind = "server_error" if status >= 500 else "invalid_request_error"
        error = {"message": message, "type": kind, "param": None, "code": code}
        return cls.raw({"error": error}, status=status, headers=headers)

    @classmethod
    def raw(
        cls, body: str | bytes | Mapping[str, Any], *, status: int = 200, headers: Mapping[str, str] | None = None
    ) -> Step:
        """Exactly this body, labelled as JSON unless `headers` say otherwise."""
        return cls(Action(HttpReply.whole(body, status=status, headers=headers)))

    @classmethod
    def events(cls, events: Sequence[str | Mapping[str, Any]]) -> Step:
        """Exactly this event stream. Each item is the data of one event; no closing event is added."""
        return cls(Action(HttpReply.stream(events)))

    @classmethod
    def drop(cls, turn: str | Calls | Step | None = None) -> Step:
        """The connection closes: with no reply at all, or halfway through the given turn."""
        if turn is None:
            return cls(Action(Message(), drop="before"))
        return cls(replace(action_of(turn), drop="halfway"))

    @classmethod
    def delay(cls, seconds: float, turn: str | Calls | Step) -> Step:
        """The turn, after a wait of `seconds` that ends early if the model is closed."""
        return cls(replace(action_of(turn), delay=seconds))


def action_of(turn: object) -> Action:
    """What the server does for text, a list of calls or a `Step`. Raises `TypeError` for anything else."""
    if isinstance(turn, Step):
        return turn._action  # noqa: SLF001 (the class is this module's own)
    if isinstance(turn, str):
        return Action(Message(text=turn))
    if isinstance(turn, Sequence):
        return Action(Message(calls=_scripted_calls(turn)))
    raise TypeError(f"A turn is text, a list of (name, arguments), a Step or a function of the request, not {turn!r}.")


def _scripted_calls(calls: Sequence[Any]) -> tuple[ScriptedCall, ...]:
    return tuple(_scripted_call(call) for call in calls)


def _scripted_call(call: object) -> ScriptedCall:
    match call:
        case Call(id=call_id, name=name, arguments=arguments):
            return ScriptedCall(id=call_id, name=name, arguments=_arguments_text(arguments))
        case (str(name), str() | Mapping() as arguments):
            return ScriptedCall(id=None, name=name, arguments=_arguments_text(arguments))
    raise TypeError(
        f"Calls are a list of Call or of (name, arguments); {call!r} is neither. "
        'Give each turn as an argument of its own, as in ScriptedModel([("ping", {})], "Done.").'
    )


def _arguments_text(arguments: str | Mapping[str, Any]) -> str:
    """Text is sent as it is, so that a script can send broken JSON."""
    return arguments if isinstance(arguments, str) else json.dumps(dict(arguments), ensure_ascii=False)


def _encode(body: str | bytes | Mapping[str, Any]) -> bytes:
    if isinstance(body, bytes):
        return body
    text = body if isinstance(body, str) else json.dumps(dict(body))
    return text.encode()
