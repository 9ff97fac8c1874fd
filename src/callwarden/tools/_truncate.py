"""Shortens a JSON value to a number of characters, so that what is left is still valid JSON and still useful.

Cutting the text would leave broken JSON, and would lose a short field such as a status if it came after a long one.
Instead, a list keeps its first items, a string keeps its start, and an object keeps its short fields whole and shares
the remaining room among the long ones:

    {"log": "a very long text", "status": "paid"}   becomes   {"log": "a very…", "status": "paid"}
"""

from typing import Any

from callwarden.schema._errors import quote

_BRACKETS = len("[]")
_COMMA = len(",")
_SHORTEST_VALUE = len("null")
# With many fields an equal share would be too small to say anything. It is better to show fewer fields.
_MIN_FIELD_SHARE = 200


def truncate(value: Any, room: int) -> str:
    """JSON text, of at most `room` characters, for as much of a parsed JSON value as fits."""
    if isinstance(value, list):
        return _truncate_list(value, room)
    if isinstance(value, dict):
        return _truncate_object(value, room)
    if isinstance(value, str):
        return _truncate_string(value, room)
    text = quote(value)
    return text if len(text) <= room else "null"  # Part of a number would be a wrong number.


def _truncate_string(value: str, room: int) -> str:
    # Escapes make the JSON longer than the string, by an amount that depends on the cut. So cut until it fits.
    length = room
    while True:
        text = quote(value if len(value) <= length else value[:length] + "…")
        if len(text) <= room or length <= 0:
            return text
        length = min(length - 1, length * room // len(text))


def _truncate_list(items: list[Any], room: int) -> str:
    """Keep whole items. Only a first item that is too long by itself is shortened."""
    kept: list[str] = []
    room -= _BRACKETS
    for item in items:
        text = quote(item)
        if len(text) > room:
            if not kept and room > _SHORTEST_VALUE:
                kept.append(truncate(item, room))
            break
        kept.append(text)
        room -= len(text) + _COMMA
    return f"[{','.join(kept)}]"


def _truncate_object(fields: dict[str, Any], room: int) -> str:
    """Give out the room from the shortest field to the longest, so that what one leaves goes to the others."""
    texts = {name: quote(value) for name, value in fields.items()}
    shortest_first = sorted(texts, key=lambda name: len(texts[name]))
    kept: dict[str, str] = {}
    room -= _BRACKETS
    for name in shortest_first:
        equal_share = room // (len(texts) - len(kept))
        share = min(max(equal_share, _MIN_FIELD_SHARE), room)
        label = quote(name) + ":"
        room_for_value = share - len(label) - _COMMA
        if room_for_value < _SHORTEST_VALUE:
            break
        fits = len(texts[name]) <= room_for_value
        kept[name] = label + (texts[name] if fits else truncate(fields[name], room_for_value))
        room -= len(kept[name]) + _COMMA
    in_original_order = [kept[name] for name in fields if name in kept]
    return "{" + ",".join(in_original_order) + "}"
