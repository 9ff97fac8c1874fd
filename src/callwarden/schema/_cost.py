"""Estimates how long pydantic will take to validate a value, so that a costly one is refused before it starts.

pydantic tries each branch of a union in turn and remembers nothing. Where unions nest and their branches look alike,
each level multiplies the work: two branches at each of 30 levels make a billion steps, from a few hundred characters.
The estimate remembers what it has counted, so it stays fast itself.
"""

from typing import Any

from callwarden.schema._containers import Array, Map, Object
from callwarden.schema._json import json_type_of
from callwarden.schema._leaves import NoValue
from callwarden.schema._node import Node
from callwarden.schema._unions import LabelledObject, Union


def can_multiply_steps(union: Union) -> bool:
    """Whether pydantic may go through one object or array more than once. If no union can, skip the estimate."""
    return any(len(union.candidates.get(json_type, ())) > 1 for json_type in ("object", "array"))


def validation_steps(node: Node, value: Any, counted: dict[tuple[int, int], int]) -> int:
    """How many times a node is checked against some part of this decoded value. Start with an empty `counted`."""
    if not isinstance(value, dict | list):
        return 1
    key = (id(node), id(value))
    if key not in counted:
        checks = _next_checks(node, value)
        counted[key] = 1 + sum(validation_steps(next_node, part, counted) for next_node, part in checks)
    return counted[key]


def _next_checks(node: Node, value: Any) -> list[tuple[Node, Any]]:
    """Each node and value that checking this node against this value leads to."""
    if isinstance(node, Union):
        branches = node.candidates.get(json_type_of(value), [])
        if isinstance(value, LabelledObject):  # pydantic only tries the class that the label names.
            branches = [branch for branch in branches if isinstance(branch, Object) and branch.title == value.title]
        return [(branch, value) for branch in branches]
    if isinstance(node, Array) and type(value) is list:
        return [(node.item_node(index), item) for index, item in enumerate(value)]
    if isinstance(node, Map) and isinstance(value, dict):
        return [(node.values.node, member) for member in value.values()]
    if isinstance(node, Object) and isinstance(value, dict):
        return [(_member_node(node, key), member) for key, member in value.items()]
    return []


def _member_node(node: Object, key: str) -> Node:
    if key in node.properties:
        return node.properties[key].child.node
    return node.extra.values.node if node.extra else _NO_VALUE


_NO_VALUE = NoValue()
