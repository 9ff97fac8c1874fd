"""Finds the lists of a JSON Schema whose order means nothing, such as `required`.

A server that builds one from a set sends it in another order after each restart.
"""

import copy
import json
from collections.abc import Iterator
from typing import Any

from callwarden.schema._keywords import SUBSCHEMA_LISTS, SUBSCHEMA_MAPS, SUBSCHEMA_OF_MEMBERS, SUBSCHEMA_OF_SELF

_UNORDERED = ("required", "enum", "type", "anyOf", "oneOf", "allOf")


def unordered_lists(schema: Any) -> Iterator[tuple[str, list[Any]]]:
    """The keyword and the list itself, for each such list at any depth. A list comes after those that it holds."""
    if not isinstance(schema, dict):
        return
    for keyword, value in schema.items():
        for subschema in _subschemas(keyword, value):
            yield from unordered_lists(subschema)
        if keyword in _UNORDERED and isinstance(value, list):
            yield keyword, value
        if keyword == "dependentRequired" and isinstance(value, dict):
            yield from ((keyword, names) for names in value.values() if isinstance(names, list))


def in_sorted_order(schema: Any) -> Any:
    """A copy with each such list sorted, so that two schemas that differ only in order become equal."""
    result = copy.deepcopy(schema)
    for _, members in unordered_lists(result):
        members.sort(key=lambda member: json.dumps(member, sort_keys=True))
    return result


def _subschemas(keyword: str, value: Any) -> list[Any]:
    if keyword in (*SUBSCHEMA_OF_SELF, *SUBSCHEMA_OF_MEMBERS):
        return [value]
    if keyword in SUBSCHEMA_LISTS and isinstance(value, list):
        return value
    if keyword in (*SUBSCHEMA_MAPS, "$defs", "definitions") and isinstance(value, dict):
        return list(value.values())
    return []
