"""The way into this package: converts a declared JSON Schema for strict mode, and converts arguments back.

In strict mode the API holds the model to the schema, but takes only a small part of JSON Schema: every property must
be required and every object closed. So the model is sent another schema with the same meaning, the *wire* schema, and
what it answers is decoded into the shape that the developer declared.

    strict = to_strict({"type": "object", "properties": {"limit": {"type": "integer"}}})
    strict.schema["properties"]      # {"limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}
    strict.decode({"limit": None})   # {}
    strict.encode({})                # {"limit": None}

`Reader` does the checking alone, for a tool whose schema is sent as it was declared.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from callwarden.schema._compile import Compiler
from callwarden.schema._containers import Object
from callwarden.schema._cost import can_multiply_steps, validation_steps
from callwarden.schema._errors import SchemaError, TooLarge
from callwarden.schema._node import Node
from callwarden.schema._normal import Schema, copied, normalise
from callwarden.schema._rules import strict_faults
from callwarden.schema._unions import Union
from callwarden.schema._validator import Validator
from callwarden.schema._writer import recursive_nodes, write_wire_schema

__all__ = ["Reader", "SchemaError", "Strict", "to_strict"]

MAX_VALIDATION_STEPS = 250_000  # pydantic takes exponential time on nested unions whose branches look alike.


class Reader:
    """Checks parsed values against a declared schema. Raises `SchemaError` if the schema cannot be used.

    Unlike in plain JSON Schema, an object that names its properties refuses other keys unless it says otherwise.

    `typed` says that the schema comes from Python types. The caller then passes the decoded value to pydantic, so the
    full JSON Schema validation is left out here.
    """

    _accepts_wire_form = False

    def __init__(self, schema: Schema, *, typed: bool = False) -> None:
        if not isinstance(schema, dict):
            raise SchemaError("", "is not an object", 'write {"type": "object", "properties": {...}}')
        with _recursion_as_schema_error():
            normal = normalise(schema)
            self._validator = None if typed else Validator(normal)
            compiler = Compiler(normal, typed=typed)
            self._root = compiler.run()
        unions = compiler.unions()
        self.labels_objects = any(union.labels_objects for union in unions)
        """Whether `decode` labels some objects with the class that they matched in a union, for pydantic to build."""
        self._may_be_costly = typed and any(map(can_multiply_steps, unions))

    def decode(self, value: Any) -> dict[str, Any]:
        """The declared shape of a parsed value, as a new object. Raises `Invalid` or `TooLarge`."""
        declared: dict[str, Any] = self._root.decode(value, self._accepts_wire_form, {})
        if self._may_be_costly and validation_steps(self._root, declared, {}) > MAX_VALIDATION_STEPS:
            raise TooLarge("The arguments nest too many alternatives to be checked; send a flatter value.")
        if self._validator:
            self._validator.check(declared)
        return declared

    def has(self, path: list[str]) -> bool:
        """Whether the schema declares a nested property, such as `["order", "id"]`. One branch of a union is enough."""
        nodes: list[Node] = [self._root]
        for name in path:
            objects = [found for node in nodes for found in _objects_of(node)]
            nodes = [node.properties[name].child.node for node in objects if name in node.properties]
        return bool(nodes)


class Strict(Reader):
    """A schema converted for strict mode. `decode` takes the wire form of each value, or else its declared shape."""

    _accepts_wire_form = True

    def __init__(self, schema: Schema, *, typed: bool = False) -> None:
        super().__init__(schema, typed=typed)
        with _recursion_as_schema_error():
            self.schema: Schema = write_wire_schema(self._root)
            """The wire schema."""
        faults = strict_faults(self.schema)
        if faults:
            raise faults[0]

    @cached_property
    def schema_with_optionals(self) -> Schema:
        """The wire schema for an API that lets the model leave a property out. `decode` reads answers to both."""
        return write_wire_schema(self._root, optionals=True)

    @cached_property
    def is_recursive(self) -> bool:
        return bool(recursive_nodes(self._root))

    def encode(self, value: dict[str, Any]) -> dict[str, Any]:
        """The wire form of a value that is valid in its declared shape: what a model would send for it."""
        encoded: dict[str, Any] = self._root.encode(copied(value))
        return encoded


def to_strict(schema: Schema, *, typed: bool = False) -> Strict:
    """Convert a schema without changing it. Raises `SchemaError` when its meaning cannot be kept."""
    return Strict(schema, typed=typed)


def _objects_of(node: Node) -> list[Object]:
    """The node if it is an object, or the objects among its branches if it is a union."""
    nodes = [branch.node for branch in node.branches] if isinstance(node, Union) else [node]
    return [candidate for candidate in nodes if isinstance(candidate, Object)]


@contextmanager
def _recursion_as_schema_error() -> Iterator[None]:
    """A flat list of definitions can still refer from one to the next deeply enough to exhaust the stack."""
    try:
        yield
    except RecursionError:
        raise SchemaError("", "nests its references too deeply", "flatten it") from None
