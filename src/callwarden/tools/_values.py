"""Validated arguments as JSON for people, and as text that is equal exactly when they are."""

import dataclasses
import hashlib
import json
from collections import deque
from collections.abc import Mapping, Set
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from json.encoder import encode_basestring_ascii
from typing import Any

_dumps = json.JSONEncoder(separators=(",", ":")).encode


def plain(value: Any) -> Any:
    """JSON-ready, in the declared shape, with secrets masked.

    The types' own serializers are left aside: they may rename, add or hide the very fields that someone approves.
    """
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, Mapping):
        return {key if isinstance(key := plain(k), str) else _dumps(key): plain(v) for k, v in value.items()}
    if isinstance(value, Set):
        return sorted(map(plain, value), key=_dumps)
    if isinstance(value, list | tuple | deque):
        return [plain(member) for member in value]
    if getattr(value, "__pydantic_root_model__", False):
        return plain(value.root)
    if (fields := _fields(value)) is not None:
        declared = getattr(type(value), "__pydantic_fields__", {})
        return {alias(name, declared.get(name)): plain(member) for name, member in fields.items()}
    return _jsonable(value)


def alias(name: str, field: Any) -> str:
    """The name under which a pydantic field is sent."""
    given = getattr(field, "validation_alias", None)
    return next((choice for choice in getattr(given, "choices", [given]) if isinstance(choice, str)), name)


def _fields(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    if hasattr(type(value), "__pydantic_fields__"):
        return {name: getattr(value, name) for name in type(value).__pydantic_fields__} | (value.model_extra or {})
    return None


def _jsonable(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    def spell(other: Any) -> str:
        # The default repr holds an address, which differs between processes.
        return type(other).__name__ if str(other) == object.__repr__(other) else str(other)

    try:
        return to_jsonable_python(value, fallback=spell)
    except UnicodeDecodeError:
        return to_jsonable_python(value, fallback=spell, bytes_mode="base64")


def fingerprint(args: Mapping[str, Any]) -> str:
    return hashlib.sha256(_canonical(args).encode()).hexdigest()


def as_text(value: Any) -> str:
    """A value inside a key or a resource. Text stays bare, so 42 and "42" name one record across tools."""
    if type(value) is str and value.isascii():
        return value.replace("\0", "\\0")
    canonical = _canonical(value)
    return str(json.loads(canonical)).replace("\0", "\\0") if canonical.startswith('"') else canonical


def _canonical(value: Any) -> str:
    """Ledgers store digests of this text: what it gives for a value can never change."""
    if type(value) is str:
        return encode_basestring_ascii(value)
    if type(value) is int and value.bit_length() < 64:
        return str(value)
    if isinstance(value, Enum):
        return _canonical(value.value)
    if value is None or isinstance(value, str | bool):
        return _dumps(value)
    if isinstance(value, int | float | Decimal):
        digits = format(Decimal(repr(value)) if isinstance(value, float) else Decimal(value), "f")
        return "0" if not value else digits.rstrip("0").rstrip(".") if "." in digits else digits
    if isinstance(value, Mapping):
        return "{" + ",".join(sorted(f"{_canonical(key)}:{_canonical(member)}" for key, member in value.items())) + "}"
    if isinstance(value, Set):
        return "[" + ",".join(sorted(map(_canonical, value))) + "]"
    if isinstance(value, list | tuple | deque):
        return "[" + ",".join(map(_canonical, value)) + "]"
    if hasattr(value, "get_secret_value"):
        return _dumps(hashlib.sha256(_canonical(value.get_secret_value()).encode()).hexdigest())
    if isinstance(value, datetime) and value.utcoffset() is not None and 1 < value.year < 9999:
        return _dumps(value.astimezone(UTC).isoformat())
    if isinstance(value, timedelta):
        return _dumps(f"{value // timedelta(microseconds=1)}us")
    if hasattr(value, "isoformat"):
        return _dumps(value.isoformat())
    if getattr(value, "__pydantic_root_model__", False):
        return _canonical(value.root)
    return _canonical(_jsonable(value) if (fields := _fields(value)) is None else fields)
