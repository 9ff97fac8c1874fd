"""Small helpers for the JSON that goes to a model's server and comes back from it.

The SDK does not validate replies, and compatible servers differ, so any field may be missing, null or of an
unexpected type. The `as_...` functions read such a field as empty instead of raising.
"""

import json
from typing import Any

_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def encode(value: object) -> bytes:
    """Compact JSON in UTF-8. A lone surrogate becomes a question mark, as servers refuse one even when escaped."""
    return _COMPACT.encode(value).encode(errors="replace")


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
