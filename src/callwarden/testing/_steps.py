"""What a scripted model can do in answer to one request."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from callwarden.tools._calls import Call

Calls: TypeAlias = Sequence[tuple[str, str | Mapping[str, Any]] | Call]
Turn: TypeAlias = "str | Calls | Step | Callable[[dict[str, Any]], Turn]"


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """One scripted call. Without an id, it gets a new one each time that it is sent."""

    id: str | None
    name: str
    arguments: str


@dataclass(frozen=True, kw_only=True)
class Message:
    """A well-formed reply, which either API can carry."""

    text: str | None = None
    calls: tuple[Proposal, ...] = ()
    refusal: str | None = None
    cut: bool = False


@dataclass(frozen=True, kw_only=True)
class Http:
    """A reply as it goes on the wire. Several chunks are sent one by one."""

    chunks: Sequence[bytes]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    """A turn that plain text or a list of calls cannot express. Make one with a class method."""

    _reply: Message | Http
    _delay: float = 0.0
    _drop: Literal["before", "halfway"] | None = None

    @classmethod
    def reply(cls, text: str, calls: Calls) -> Step:
        """Text and calls in one reply."""
        return cls(Message(text=text, calls=_proposals(calls)))

    @classmethod
    def refusal(cls, text: str) -> Step:
        """The model declines to answer."""
        return cls(Message(refusal=text))

    @classmethod
    def cut(cls, turn: str | Calls | Step) -> Step:
        """The turn as written, marked as stopped by the token limit."""
        step = as_step(turn)
        if not isinstance(step._reply, Message):
            raise TypeError("Only text and calls can be cut.")
        return replace(step, _reply=replace(step._reply, cut=True))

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
        named = {name.lower(): value for name, value in (headers or {}).items()}
        return cls(Http(chunks=[_encode(body)], status=status, headers={"content-type": "application/json", **named}))

    @classmethod
    def events(cls, events: Sequence[str | Mapping[str, Any]]) -> Step:
        """Exactly this event stream. Each item is the data of one event; no closing event is added."""
        chunks = [b"data: %s\n\n" % _encode(event) for event in events]
        return cls(Http(chunks=chunks, headers={"content-type": "text/event-stream"}))

    @classmethod
    def drop(cls, turn: str | Calls | Step | None = None) -> Step:
        """The connection closes: with no reply at all, or halfway through the given turn."""
        return cls(Message(), _drop="before") if turn is None else replace(as_step(turn), _drop="halfway")

    @classmethod
    def delay(cls, seconds: float, turn: str | Calls | Step) -> Step:
        """The turn, after a wait that ends early if the model is closed."""
        return replace(as_step(turn), _delay=seconds)


def as_step(turn: object) -> Step:
    if isinstance(turn, Step):
        return turn
    if isinstance(turn, str):
        return Step(Message(text=turn))
    if isinstance(turn, Sequence):
        return Step(Message(calls=_proposals(turn)))
    raise TypeError(f"A turn is text, a list of (name, arguments), a Step or a function of the request, not {turn!r}.")


def _proposals(calls: Sequence[Any]) -> tuple[Proposal, ...]:
    return tuple(_proposal(call) for call in calls)


def _proposal(call: object) -> Proposal:
    match call:
        case Call(id=call_id, name=name, arguments=arguments):
            return Proposal(id=call_id, name=name, arguments=_as_text(arguments))
        case (str(name), str() | Mapping() as arguments):
            return Proposal(id=None, name=name, arguments=_as_text(arguments))
    raise TypeError(f'Calls are a list of Call or of (name, arguments), as in [("ping", {{}})]; {call!r} is neither.')


def _as_text(value: str | Mapping[str, Any]) -> str:
    return value if isinstance(value, str) else json.dumps(dict(value), ensure_ascii=False)


def _encode(body: str | bytes | Mapping[str, Any]) -> bytes:
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else json.dumps(dict(body))).encode()
