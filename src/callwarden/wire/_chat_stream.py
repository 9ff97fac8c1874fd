"""Rebuilds a Chat Completions reply from its stream.

Each event carries a delta: a partial message to merge into what came before. There are two difficulties.

Calls arrive in fragments. On OpenAI each fragment has the `index` of its call, and only the first has the id and the
name. Other servers give all calls one index, or one id, or neither, or repeat the name in every fragment. So the
index and the id only suggest which call a fragment continues, and `_PartialCall.is_followed_by` has the last word.

Providers add fields of their own, such as reasoning and signatures, and need them back in the next request. So
fields that we do not know are merged too, by `_merge`.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from callwarden.wire._arguments import join_arguments
from callwarden.wire._endings import read_ending
from callwarden.wire._json import as_dict, as_dicts, as_text
from callwarden.wire._openai import read_text
from callwarden.wire._stream import StreamReader, join_fragments

_FRAGMENTED_FIELDS = frozenset({"content", "refusal", "reasoning", "reasoning_content", "text", "summary"})
"""Fields whose text arrives in fragments. Any other text, such as a role or a signature, is sent whole, and may be
sent twice."""


class ChatStreamReader(StreamReader):
    end_marker = b"[DONE]"

    def __init__(self) -> None:
        super().__init__()
        self._metadata: dict[str, Any] = {}
        self._message: dict[str, Any] = {}
        self._finish_reasons: dict[str, object] = {}
        """By the name of the field."""
        self._ends_with_usage = False
        """Whether the latest event was the first to report usage. A total comes only in a stream's last event, so
        this marks the end. A server that keeps a running count reports it from the first event on."""
        self._calls: list[_PartialCall] = []
        self._call_by_index: dict[int | None, _PartialCall] = {}
        self._call_by_index_and_id: dict[tuple[int | None, str], _PartialCall] = {}

    def _read_event(self, event: dict[str, Any]) -> str:
        self._ends_with_usage = bool(event.get("usage") and self._message and "usage" not in self._metadata)
        for name in ("id", "model", "created", "usage"):
            if event.get(name):
                self._metadata[name] = event[name]

        choices = as_dicts(event.get("choices"))
        if not choices:
            return ""
        choice = choices[0]
        self.error = choice.get("error") or self.error
        for name in ("finish_reason", "native_finish_reason"):
            # Once a server has reported an early end, a normal one in a later event does not undo that.
            if choice.get(name) and read_ending(self._finish_reasons.get(name)) in ("stop", "unstated"):
                self._finish_reasons[name] = choice[name]

        delta = as_dict(choice.get("delta"))
        for fragment in as_dicts(delta.pop("tool_calls", None)):
            self._read_call_fragment(fragment)
        text, _ = read_text(delta)
        if isinstance(delta.get("content"), list):
            delta["content"] = text  # A server may send a list of parts in one delta and plain text in the next.
        _merge(self._message, delta)
        return text

    def _read_call_fragment(self, fragment: dict[str, Any]) -> None:
        index = fragment.pop("index", None)
        if not isinstance(index, int):
            index = None
        call_id = as_text(fragment.pop("id", None))
        function = as_dict(fragment.pop("function", None))
        name = as_text(function.get("name"))
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)

        call = self._latest_call(index, call_id)
        if call is None or call.is_followed_by(call_id, name, arguments):
            # The name of a second call to the same tool may have come a fragment earlier, and gone to the first.
            earlier_name = call.name if call else ""
            call = _PartialCall(name=name or earlier_name)
            self._calls.append(call)
        call.add(call_id, name, arguments)
        _merge(call.other_fields, fragment)

        self._call_by_index[index] = call
        if call_id:
            self._call_by_index_and_id[index, call_id] = call

    def _latest_call(self, index: int | None, call_id: str) -> "_PartialCall | None":
        """The call that a fragment with this index and id would continue."""
        call = self._call_by_index_and_id.get((index, call_id)) or self._call_by_index.get(index)
        if call is None and index is None and self._calls:
            return self._calls[-1]
        return call

    def _body(self) -> dict[str, Any] | None:
        closed_with_content = self.closed and (self._message or self._calls)
        if not (self._finish_reasons or self._ends_with_usage or closed_with_content):
            return None
        message = _join_all(self._message)
        message["tool_calls"] = [call.to_dict() for call in self._calls]
        return self._metadata | {"choices": [{"message": message, **self._finish_reasons}]}


@dataclass
class _PartialCall:
    """A call whose fragments are still arriving."""

    id: str = ""
    name: str = ""
    argument_fragments: list[str] = field(default_factory=list)
    other_fields: dict[str, Any] = field(default_factory=dict)
    name_came_last: bool = False
    """Whether the latest fragment had a name and no arguments."""

    def add(self, call_id: str, name: str, arguments: str) -> None:
        self.id = self.id or call_id
        self.name = self.name or name
        self.name_came_last = bool(name and not arguments)
        if arguments:
            self.argument_fragments.append(arguments)

    def is_followed_by(self, call_id: str, name: str, arguments: str) -> bool:
        """Whether a fragment with these fields starts a new call, rather than continuing this one."""
        if name and self.name:
            # A new id counts only beside a name, because some servers give every fragment an id of its own.
            has_other_id = call_id and self.id and call_id != self.id
            if name != self.name or has_other_id:
                return True
        if call_id and call_id == self.id:
            return False  # If a second object follows, the server is sending this call over again.
        # The same name proves nothing, as some servers repeat it in every fragment. A second JSON object does.
        is_named = bool(name) or self.name_came_last
        return is_named and arguments.lstrip().startswith("{") and self._has_complete_arguments()

    def _has_complete_arguments(self) -> bool:
        fragments = self.argument_fragments
        if not fragments or not fragments[-1].rstrip().endswith("}"):
            return False  # This spares us from parsing the arguments again at each fragment.
        try:
            json.loads("".join(fragments))
        except (ValueError, RecursionError):
            return False
        return True

    def to_dict(self) -> dict[str, Any]:
        function = {"name": self.name, "arguments": join_arguments(self.argument_fragments)}
        return {**_join_all(self.other_fields), "id": self.id, "function": function}


class _Fragments(list[str]):
    """A text that is still arriving. Its own type tells it apart from a JSON list."""


def _merge(target: dict[str, Any], delta: dict[str, Any]) -> None:
    """Merge a delta into `target`: text is appended, objects and lists are merged, and other values replace.

    Empty values are ignored, as is an object or a list for a field that already holds another type.
    """
    for name, value in delta.items():
        current = target.get(name)
        if isinstance(value, str) and name in _FRAGMENTED_FIELDS:
            if not isinstance(current, _Fragments):
                current = target[name] = _Fragments()
            current.append(value)
        elif isinstance(value, dict):
            if isinstance(current, dict | None):
                _merge(target.setdefault(name, {}), value)
        elif isinstance(value, list):
            if value and isinstance(current, list | None):
                _merge_list(target.setdefault(name, []), value)
        elif value not in (None, ""):
            target[name] = value


def _merge_list(target: list[Any], members: list[Any]) -> None:
    """Append the members, except that the fragments of one block of reasoning are merged into one member.

    Such fragments follow each other and share an index and a type. An encrypted block, which has `data`, comes whole.
    """
    for member in members:
        is_fragment = isinstance(member, dict) and "index" in member and "data" not in member
        if not is_fragment:
            target.append(member)
            continue
        block = as_dict(target[-1]) if target else {}
        continues_block = block and block.get("index") == member["index"] and block.get("type") == member.get("type")
        if not continues_block:
            block = {}
            target.append(block)
        _merge(block, member)


def _join_all(value: Any) -> Any:
    """A copy of a merged value in which every list of fragments has become text."""
    if isinstance(value, _Fragments):
        return join_fragments(value)
    if isinstance(value, dict):
        return {name: _join_all(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_join_all(member) for member in value]
    return value
