"""Strict, bounded reading of JSON text."""

import json
import math
import re
from collections import Counter
from typing import Any

from callwarden.schema._errors import Invalid, TooLarge

MAX_CHARACTERS = 1_000_000  # Twice what the longest model reply holds.
MAX_DEPTH = 64  # Keeps every later walk far from the interpreter's recursion limit.
TOO_DEEP = f"The arguments are nested more than {MAX_DEPTH} levels deep."

_SURROGATE = re.compile(r"[\ud800-\udfff]|\\u[dD][89a-fA-F]")


class Written(float):
    """A number that a float would spell differently, with its own digits, so that a decimal stays exact."""

    text: str


def _number(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise Invalid("NaN, Infinity and numbers past 1e308 are not allowed")
    if repr(number) == text:
        return number
    written = Written(number)
    written.text = text
    return written


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise Invalid("this key is repeated", (Counter(key for key, _ in pairs).most_common(1)[0][0],))
    return members


_decode = json.JSONDecoder(object_pairs_hook=_object, parse_float=_number, parse_constant=_number).decode


def parse(text: str) -> Any:
    """The value of JSON text, with no repair. Raises `Invalid` or `TooLarge`."""
    if len(text) > MAX_CHARACTERS:
        raise TooLarge(f"The arguments are longer than {MAX_CHARACTERS:,} characters.")
    try:
        value = _decode(text)
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at character {error.pos}"
        raise Invalid(f"not valid JSON, or cut short ({problem})") from None
    except ValueError:
        raise Invalid("a number has too many digits") from None
    except RecursionError:
        raise TooLarge(TOO_DEEP) from None
    if text.count("[") + text.count("{") > MAX_DEPTH and is_deeper(value, MAX_DEPTH):
        raise TooLarge(TOO_DEEP)
    if _SURROGATE.search(text):
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise Invalid("a string holds half of a Unicode surrogate pair; send whole characters") from None
    return value


def is_deeper(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        groups = (item.values() if type(item) is dict else item for item in level if type(item) in (dict, list))
        if not (level := [member for group in groups for member in group if type(member) in (dict, list)]):
            return False
    return True


def ordinary(value: Any) -> Any:
    """A parsed value with plain floats."""
    if type(value) is dict:
        return {key: ordinary(member) for key, member in value.items()}
    if type(value) is list:
        return [ordinary(member) for member in value]
    return float(value) if type(value) is Written else value


def identity(value: Any) -> Any:
    """A hashable that is equal for equal JSON values: 1 is 1.0, but not true."""
    if isinstance(value, dict):
        return frozenset((key, identity(member)) for key, member in value.items())
    if isinstance(value, list):
        return tuple(map(identity, value))
    return (bool, value) if isinstance(value, bool) else value


def kind_of(value: Any) -> str:
    """The JSON type of a parsed value, with integers counted as numbers."""
    return _KINDS.get(type(value), "object")


_KINDS: dict[type, str] = {list: "array", str: "string", bool: "boolean", type(None): "null"}
_KINDS |= dict.fromkeys((int, float, Written), "number")
