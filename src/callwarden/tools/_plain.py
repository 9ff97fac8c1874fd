"""Turns validated arguments back into JSON values, to be stored and shown to people.

A handler gets Python objects: dates, decimals, enums, pydantic models. Their *plain* form is what a model would send
for them in the declared schema: `Refund(amount=Decimal("19.90"))` becomes `{"amount": "19.90"}`.

The types' own serializers are not used. They may rename, add or hide fields, and a person who approves a call must see
exactly the arguments that the handler will get.
"""

import dataclasses
import json
from collections import deque
from collections.abc import Mapping, Set
from decimal import Decimal
from enum import Enum
from typing import Any

ascii_json = json.JSONEncoder(separators=(",", ":")).encode


def plain(value: Any) -> Any:
    """The value as JSON values, with secrets such as `SecretStr` masked."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, Decimal):
        return format(value, "f")  # `str` could give an exponent.
    if isinstance(value, Mapping):
        return {_plain_key(key): plain(member) for key, member in value.items()}
    if isinstance(value, Set):
        return sorted(map(plain, value), key=ascii_json)  # A set's own order differs between processes.
    if isinstance(value, list | tuple | deque):
        return [plain(member) for member in value]
    if is_root_model(value):
        return plain(value.root)
    fields = fields_of(value)
    if fields is None:
        return plain_scalar(value)
    return {plain_step(value, name): plain(member) for name, member in fields.items()}


def plain_step(value: Any, name: str) -> str:
    """The name that `plain` gives this member of the value."""
    return alias(name, getattr(type(value), "__pydantic_fields__", {}).get(name))


def _plain_key(key: Any) -> str:
    plain_key = plain(key)
    return plain_key if isinstance(plain_key, str) else ascii_json(plain_key)


def alias(name: str, field: Any) -> str:
    """The name under which a model sends a field. `field` is pydantic's `FieldInfo` for it, or None."""
    declared = getattr(field, "validation_alias", None)
    choices = getattr(declared, "choices", [declared])  # pydantic's `AliasChoices` holds several.
    return next((choice for choice in choices if isinstance(choice, str)), name)


def is_root_model(value: Any) -> bool:
    """Whether it is a pydantic `RootModel`, which stands for the one value in its `root`."""
    return bool(getattr(value, "__pydantic_root_model__", False))


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields that a dataclass or a pydantic model was built from. None for any other value."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    if hasattr(type(value), "__pydantic_fields__"):
        declared = {name: getattr(value, name) for name in type(value).__pydantic_fields__}
        return declared | (value.model_extra or {})
    return None


def plain_scalar(value: Any) -> Any:
    """pydantic's JSON form for a value such as a date, a UUID or bytes. A type that it does not know becomes text."""
    from pydantic_core import to_jsonable_python

    try:
        return to_jsonable_python(value, fallback=_stable_text)
    except UnicodeDecodeError:
        return to_jsonable_python(value, fallback=_stable_text, bytes_mode="base64")


def _stable_text(value: Any) -> str:
    """Python's default text for an object holds its address, which differs between processes."""
    has_default_text = str(value) == object.__repr__(value)
    return type(value).__name__ if has_default_text else str(value)
