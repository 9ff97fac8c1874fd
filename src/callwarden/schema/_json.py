"""Parses the JSON that a model sends, and inspects parsed values.

`json.loads` accepts too much for arguments that will be acted on. It keeps the last of two equal keys, reads NaN and
Infinity, and has no limit on size. `parse` refuses all of these, and never repairs its input.
"""

import json
import math
import re
from collections import Counter
from typing import Any

from callwarden.schema._errors import Invalid, TooLarge

MAX_CHARACTERS = 1_000_000  # Twice what the longest model reply holds.
MAX_DEPTH = 64  # Keeps the recursive code that reads a value far from the interpreter's recursion limit.
TOO_DEEP = f"The arguments are nested more than {MAX_DEPTH} levels deep."

# A surrogate, either as a character or as a \uD800-style escape.
_SURROGATE = re.compile(r"[\ud800-\udfff]|\\u[dD][89a-fA-F]")


class FloatWithDigits(float):
    """A float that remembers how it was written, so that 19.90 can still become `Decimal("19.90")`."""

    digits: str


_JSON_TYPES: dict[type, str] = {
    list: "array",
    str: "string",
    bool: "boolean",
    type(None): "null",
    int: "number",
    float: "number",
    FloatWithDigits: "number",
}


def parse_float(text: str) -> float:
    """Read a number that is not a plain integer. Its digits are kept when `repr` would not give them back."""
    number = float(text)
    if not math.isfinite(number):
        raise Invalid("NaN, Infinity and numbers past 1e308 are not allowed")
    if repr(number) == text:
        return number
    with_digits = FloatWithDigits(number)
    with_digits.digits = text
    return with_digits


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object, refusing a repeated key."""
    members = dict(pairs)
    if len(members) < len(pairs):
        [(repeated_key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise Invalid("this key is repeated", (repeated_key,))
    return members


DECODER = json.JSONDecoder(object_pairs_hook=_build_object, parse_float=parse_float, parse_constant=parse_float)
"""Raises `Invalid` for a repeated key, NaN or Infinity. Unlike `parse`, it sets no limit on size."""


def parse(text: str) -> Any:
    """The value of JSON text. Some of its floats may be `FloatWithDigits`. Raises `Invalid` or `TooLarge`."""
    if len(text) > MAX_CHARACTERS:
        raise TooLarge(f"The arguments are longer than {MAX_CHARACTERS:,} characters.")
    try:
        value = DECODER.decode(text)
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at character {error.pos}"
        raise Invalid(f"not valid JSON, or cut short ({problem})") from None
    except ValueError:  # Python limits the digits of an integer.
        raise Invalid("a number has too many digits") from None
    except RecursionError:
        raise TooLarge(TOO_DEEP) from None

    # Each check walks the whole value, so a quick look at the text first decides whether it could fail.
    brackets = text.count("[") + text.count("{")
    if brackets > MAX_DEPTH and is_deeper(value, MAX_DEPTH):
        raise TooLarge(TOO_DEEP)
    if _SURROGATE.search(text):
        _refuse_lone_surrogates(value)
    return value


def _refuse_lone_surrogates(value: Any) -> None:
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise Invalid("a string holds half of a Unicode surrogate pair; send whole characters") from None


def is_deeper(value: Any, limit: int) -> bool:
    """Whether objects and arrays nest more than `limit` levels. It goes level by level, so any depth is safe."""
    containers = [value] if type(value) in (dict, list) else []
    for _ in range(limit):
        next_level = []
        for container in containers:
            members = container.values() if type(container) is dict else container
            next_level += [member for member in members if type(member) in (dict, list)]
        if not next_level:
            return False
        containers = next_level
    return True


def ordinary(value: Any) -> Any:
    """A copy of a parsed value in which each `FloatWithDigits` is an ordinary float."""
    if type(value) is dict:
        return {key: ordinary(member) for key, member in value.items()}
    if type(value) is list:
        return [ordinary(member) for member in value]
    return float(value) if type(value) is FloatWithDigits else value


def equality_key(value: Any) -> Any:
    """A hashable key that is equal for equal JSON values. In JSON 1 equals 1.0, but unlike in Python it is not true."""
    if isinstance(value, dict):
        return frozenset((key, equality_key(member)) for key, member in value.items())
    if isinstance(value, list):
        return tuple(map(equality_key, value))
    return (bool, value) if isinstance(value, bool) else value


def json_type_of(value: Any) -> str:
    """The JSON type of a parsed value. An integer is a "number"."""
    return _JSON_TYPES.get(type(value), "object")
