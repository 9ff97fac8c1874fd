"""Small helpers for the JSON that goes to a model's server and comes back from it.

The SDK does not validate replies, and compatible servers differ, so any field may be missing, null or of an
unexpected type. The `as_...` functions read such a field as empty instead of raising.
"""

import json
from collections.abc import Sequence
from typing import Any

_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def encode(value: object) -> bytes:
    """Compact JSON in UTF-8. A lone surrogate becomes a question mark, as servers refuse one even when escaped."""
    return _COMPACT.encode(value).encode(errors="replace")


def join_request(fields: dict[str, Any], tools: bytes | None, history_field: bytes, history: Sequence[bytes]) -> bytes:
    """Encode the fields of a request, and splice in the tools and the history, which are already encoded."""
    members = [encode(fields)[1:-1]] if fields else []
    if tools:
        members.append(b'"tools":' + tools)
    members.append(b'"%b":[%b]' % (history_field, b",".join(history)))
    return b"{%b}" % b",".join(members)


def from_sdk(value: Any) -> Any:
    """An object of an SDK as a dict. Any other value is unchanged."""
    if callable(getattr(value, "to_dict", None)):  # OpenAI's and Anthropic's objects have this method.
        return value.to_dict(warnings=False)
    if callable(getattr(value, "to_json_dict", None)):  # Google's have this one.
        return value.to_json_dict()
    return value


def without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """A copy without the fields whose value is None."""
    return {name: value for name, value in fields.items() if value is not None}


def as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_dicts(value: object) -> list[dict[str, Any]]:
    """The members of a list that are dicts."""
    if not isinstance(value, list):
        return []
    return [member for member in value if isinstance(member, dict)]


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int:
    return value if isinstance(value, int) and value > 0 else 0
