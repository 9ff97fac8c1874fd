"""A streamed reply, put back together as the body that the server would have sent whole.

The SDK's own stream hides `[DONE]`, the only thing that tells a Chat stream that was cut from one whose server sends
no finish reason. Every piece is kept in a list and joined once, so the cost is linear in the chunks.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from callwarden.tools._calls import Api
from callwarden.wire._reply import PARAGRAPH, Item, mapping, objects, string, text_of

_GROWING = frozenset({"content", "refusal", "reasoning", "reasoning_content", "text", "summary"})
"""Fields whose text comes in pieces. Any other text, such as a role or a signature, is sent whole, at times twice."""


class Stream:
    """Takes a stream's bytes as they come. Raises ValueError for an event that is not JSON."""

    def __init__(self) -> None:
        self.closed = False
        """Whether the server has said that the reply is over."""
        self.error: Any = None
        self._line: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[str]:
        """The pieces of text, meant for the user, that these bytes complete."""
        end = chunk.rfind(b"\n") + 1
        if not end:
            self._line.append(chunk)
            return []
        lines = b"".join([*self._line, chunk[:end]]).splitlines()
        self._line = [chunk[end:]]
        pieces = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif not line and self._data and (piece := self._dispatch()):
                pieces.append(piece)
        return pieces

    def finish(self) -> Item | None:
        """The whole body, or None when the stream stopped before its end."""
        self.feed(b"\n\n")  # not every server ends its last event with a blank line
        return {"error": self.error} if self.error else self._body()

    def _dispatch(self) -> str:
        data, self._data = b"\n".join(self._data).strip(), []
        if data == b"[DONE]":
            self.closed = True
        elif data:
            event = mapping(json.loads(data))
            if not (event.get("error") or event.get("type") in ("error", "response.error")):
                return self._take(event)
            self.error, self.closed = event.get("error") or event, True
        return ""

    def _take(self, event: Item) -> str:
        raise NotImplementedError

    def _body(self) -> Item | None:
        raise NotImplementedError


class _Pieces(list[str]):
    """A text that is still growing."""


def _merge(into: Item, delta: Item) -> None:
    for key, value in delta.items():
        held = into.get(key)
        if isinstance(value, str) and key in _GROWING:
            if not isinstance(held, _Pieces):
                held = into[key] = _Pieces()
            held.append(value)
        elif isinstance(value, dict):
            _merge(into.setdefault(key, {}) if isinstance(held, dict | None) else {}, value)
        elif isinstance(value, list) and value:
            _merge_list(into.setdefault(key, []) if isinstance(held, list | None) else [], value)
        elif value not in (None, "", []):
            into[key] = value


def _merge_list(into: list[Any], members: list[Any]) -> None:
    """Blocks of reasoning arrive in pieces that share an index and a type; anything else is a new member."""
    for member in members:
        last = mapping(into[-1]) if into else {}
        if not isinstance(member, dict) or "index" not in member or "data" in member:
            into.append(member)
        elif (last.get("index"), last.get("type")) == (member["index"], member.get("type")) and last:
            _merge(last, member)
        else:
            into.append({})
            _merge(into[-1], member)


def _whole(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return joined(value)
    if isinstance(value, dict):
        return {key: _whole(member) for key, member in value.items()}
    return [_whole(member) for member in value] if isinstance(value, list) else value


def joined(pieces: list[str]) -> str:
    """Some servers split a character's two UTF-16 halves between chunks."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    rest: Item = field(default_factory=dict)
    announced: bool = False
    """Whether the last piece gave the name."""

    def is_over(self, call_id: str, name: str, arguments: str) -> bool:
        """Whether a piece starts another call. Servers may give all calls one index, one id, or neither."""
        if name and self.name and (name != self.name or (call_id and self.id and call_id != self.id)):
            return True
        # Some repeat the name in every piece, so only a second object of arguments shows a second call.
        return bool(name or self.announced) and arguments.lstrip().startswith("{") and self._is_whole()

    def _is_whole(self) -> bool:
        if not (self.arguments and self.arguments[-1].rstrip().endswith("}")):
            return False
        try:
            json.loads("".join(self.arguments))
        except (ValueError, RecursionError):
            return False
        return True


class _ChatStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._head: Item = {}
        self._message: Item = {}
        self._finish_reason: object = None
        self._totalled = False
        """Whether the last event brought the first usage, as only a stream's last does."""
        self._calls: list[_Call] = []
        self._open: dict[object, _Call] = {}
        """The call that each index, and each id, is adding to."""

    def _take(self, event: Item) -> str:
        self._totalled = bool(event.get("usage") and self._message and "usage" not in self._head)
        for key in ("id", "model", "created", "usage"):
            if event.get(key):
                self._head[key] = event[key]
        if not (choices := objects(event.get("choices"))):
            return ""
        choice = choices[0]
        self.error = choice.get("error") or self.error
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        delta = mapping(choice.get("delta"))
        for piece in objects(delta.pop("tool_calls", None)):
            self._take_call(piece)
        text, _ = text_of(delta)
        if isinstance(delta.get("content"), list):
            delta["content"] = text
        _merge(self._message, delta)
        return text

    def _take_call(self, piece: Item) -> None:
        index, call_id = piece.pop("index", None), string(piece.pop("id", None))
        function = mapping(piece.pop("function", None))
        index = index if isinstance(index, int) else None
        name, arguments = string(function.get("name")), function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = self._open.get((index, call_id)) or self._open.get(index)
        if call is None and index is None and self._calls:
            call = self._calls[-1]
        if call is None or call.is_over(call_id, name, arguments):
            self._calls.append(call := _Call(name=name or (call.name if call else "")))
        call.id, call.name, call.announced = call.id or call_id, call.name or name, bool(name and not arguments)
        self._open[index] = call
        if call_id:
            self._open[index, call_id] = call
        if arguments:
            call.arguments.append(arguments)
        _merge(call.rest, piece)

    def _body(self) -> Item | None:
        if not (self._finish_reason or self._totalled or (self.closed and (self._message or self._calls))):
            return None
        message = _whole(self._message)
        message["tool_calls"] = [
            _whole(call.rest) | {"id": call.id, "function": {"name": call.name, "arguments": joined(call.arguments)}}
            for call in self._calls
        ]
        return self._head | {"choices": [{"message": message, "finish_reason": self._finish_reason}]}


class _ResponsesStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._response: Item | None = None
        self._done: list[Item] = []
        self._arguments: dict[str, list[str]] = {}
        self._speaking: str | None = None

    def _take(self, event: Item) -> str:
        kind = event.get("type")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            if not (text := string(event.get("delta"))):
                return ""
            previous, self._speaking = self._speaking, str(event.get("output_index", event.get("item_id")))
            return text if previous in (None, self._speaking) else PARAGRAPH + text
        if kind == "response.function_call_arguments.delta":
            self._arguments.setdefault(string(event.get("item_id")), []).append(string(event.get("delta")))
        elif kind == "response.output_item.done":
            self._done.append(mapping(event.get("item")))
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response, self.closed = mapping(event.get("response")), True
            if kind != "response.completed":
                self._response["status"] = kind.removeprefix("response.")
        return ""

    def _body(self) -> Item | None:
        if self._response is None:
            return None
        # Some servers close with an empty output, and some give a call's arguments in the deltas alone.
        output = max(objects(self._response.get("output")), self._done, key=len)
        for item in output:
            if item.get("type") == "function_call" and not item.get("arguments") and string(item.get("id")):
                item["arguments"] = joined(self._arguments.get(item["id"], []))
        return self._response | {"output": output}


def open_stream(api: Api) -> Stream:
    return _ChatStream() if api == "chat" else _ResponsesStream()
