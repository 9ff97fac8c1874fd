"""Writes tool definitions for Anthropic's Messages API.

The name of a top-level parameter may have at most 64 ASCII letters, digits and `_.-`. Any other character is sent as
its code, so `numéro` travels as `num_xe9_ro`. If the codes would make the name too long, as they soon do in Arabic or
Russian, it travels in Punycode. Both forms are turned back when a call is read.
"""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from callwarden.schema._dialects import for_anthropic, without_root_combinators
from callwarden.schema._normal import Schema
from callwarden.tools._effects import Write
from callwarden.tools._tool import Tool
from callwarden.wire._json import encode, without_nulls

_MAX_KEY_LENGTH = 64
_PUNYCODE_PREFIX = "xn--"
# The first `_` of `pack_x12_count` is sent as its code too, or `_x12_` would be read back as one character.
_NEEDS_CODE = re.compile(r"[^a-zA-Z0-9_.-]|_(?=x[0-9a-f]{2,5}[^a-zA-Z0-9.-])")
_CHARACTER_CODE = re.compile(r"_x([0-9a-f]{2,5})_")


def definitions(tools: Sequence[Tool[..., Any]]) -> list[dict[str, Any]]:
    """One definition for each tool, in order. Where not all can be strict, the writes go first."""
    writes_first = sorted(tools, key=lambda tool: not isinstance(tool.effect, Write))
    conversions = {tool.name: tool._conversion for tool in writes_first if tool._conversion}
    converted = dict(zip(conversions, for_anthropic(list(conversions.values())), strict=True))

    written = []
    for tool in tools:
        if tool.name in converted:
            schema, not_strict_because = converted[tool.name]
            is_strict = not_strict_because is None
        else:
            schema = without_root_combinators(without_nulls(tool._parameters.wire | {"$schema": None}))
            is_strict = False
        definition = {
            "name": tool._wire_name,
            "description": tool.description or None,
            "input_schema": schema_with_wire_keys(schema),
            "strict": is_strict or None,
        }
        written.append(without_nulls(definition))
    return written


@lru_cache(maxsize=16)
def without_strict(encoded: bytes) -> bytes:
    """Encoded definitions, with strict mode off for all."""
    return encode([without_nulls(definition | {"strict": None}) for definition in json.loads(encoded)])


def with_wire_keys(members: Mapping[str, Any]) -> dict[str, Any]:
    return {_wire_key(key): value for key, value in members.items()}


def with_declared_keys(arguments: object) -> object:
    """The reverse of `with_wire_keys`, for arguments that have not been checked."""
    if not isinstance(arguments, dict):
        return arguments
    declared = {_declared_key(key): value for key, value in arguments.items()}
    # If a parameter came under both of its names, validation must see the two, and refuse one.
    return declared if len(declared) == len(arguments) else arguments


def schema_with_wire_keys(schema: Schema) -> Schema:
    renamed = schema | {"properties": with_wire_keys(schema["properties"])}
    if "required" in schema:
        renamed["required"] = [_wire_key(name) for name in schema["required"]]
    return renamed


def _wire_key(key: str) -> str:
    with_codes = _with_codes(key)
    if len(with_codes) <= _MAX_KEY_LENGTH or key.isascii() or len(key) > _MAX_KEY_LENGTH:
        return with_codes
    return _PUNYCODE_PREFIX + _with_codes(key.encode("punycode").decode())


def _with_codes(text: str) -> str:
    return _NEEDS_CODE.sub(lambda match: f"_x{ord(match[0]):02x}_", text)


def _declared_key(key: str) -> str:
    declared = _CHARACTER_CODE.sub(lambda match: chr(int(match[1], 16)), key)
    if key.startswith(_PUNYCODE_PREFIX) and len(key) <= _MAX_KEY_LENGTH:
        with contextlib.suppress(UnicodeError):
            declared = declared.removeprefix(_PUNYCODE_PREFIX).encode().decode("punycode")
    # A key that we would not have sent in this form is the model's own, and is left for validation to judge.
    return declared if declared == key or _wire_key(declared) == key else key
