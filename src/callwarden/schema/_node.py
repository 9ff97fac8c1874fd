"""The base class of the nodes that a schema is compiled into.

A node stands for one declared value: a string, an array, an object and so on. It knows three things that must agree:
the strict schema that the model is sent for the value, how to decode what the model answers, and how to encode a value
as the model would. For example, strict mode has no maps, so a map's node works with:

    declared shape   {"lang": "fr"}
    wire form        [{"key": "lang", "value": "fr"}]

Nodes form a graph. A shared definition is one node with several parents, and a recursive schema is a cycle.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from callwarden.schema._errors import Invalid
from callwarden.schema._normal import Schema
from callwarden.schema._words import TYPE_PHRASES

Memo: TypeAlias = dict[tuple[int, int, bool], Any]
"""What `try_decode` has already found. Start each new value with an empty one."""

WriteChild: TypeAlias = Callable[["Child"], Schema]
"""Gives the wire schema of a child, either in full or as a `$ref`."""


class Node:
    """One declared value."""

    json_type = ""
    """Its declared JSON type. Empty when it has none, or several."""
    name = "Value"
    """Its name in the wire schema's `$defs`, if it goes there."""
    description = ""
    """What the model is told about it, wherever it is used."""
    is_json_text = False
    """Whether its wire form is a string that holds the value as JSON."""

    @property
    def nullable(self) -> bool:
        """Whether null is one of its declared values."""
        return self.json_type == "null"

    @property
    def expected(self) -> str:
        """What it takes, worded to follow "expected" in an error message."""
        return TYPE_PHRASES[self.json_type]

    def children(self) -> Sequence["Child"]:
        """The nodes that its wire schema holds."""
        return ()

    def wire_schema(self, write_child: WriteChild) -> Schema:
        """Its schema in strict mode. The caller adds `description`."""
        raise NotImplementedError

    def decode(self, value: Any, wire: bool, memo: Memo) -> Any:
        """Check a parsed value and return it in its declared shape. Raises `Invalid`.

        With `wire`, the value is read as the wire form first, and as the declared shape if that fails: not every
        server enforces strict mode. Without it, only the declared shape is accepted.
        """
        raise NotImplementedError

    def encode(self, value: Any) -> Any:
        """The wire form of a value that is valid in its declared shape."""
        return value

    def try_decode(self, value: Any, wire: bool, memo: Memo) -> Any:
        """Like `decode`, but return the `Invalid` instead of raising it. For callers that have another way to try.

        The outcome is remembered. Otherwise two tries at each level of a nested value would take exponential time.
        """
        key = (id(self), id(value), wire)
        if key not in memo:
            try:
                memo[key] = self.decode(value, wire, memo)
            except Invalid as error:
                memo[key] = error.with_traceback(None)
        return memo[key]


@dataclass
class Child:
    """One use of a node by its parent. Two properties can share an `Address` node and each describe it their way."""

    node: Node
    description: str = ""
