"""Writes a graph of nodes as the JSON Schema that the model is sent.

A node is written in place at each of its uses, because some servers do not follow `$ref`, and pass such a parameter on
as a string. It goes into `$defs`, and each use becomes a `$ref`, in two cases only:

- It holds itself. There is no other way to write a recursive schema.
- Its copies would take the schema past the API's limits, which count a definition once however often it is used.
"""

from collections import Counter
from contextlib import suppress

from callwarden.schema._builders import described
from callwarden.schema._containers import Object
from callwarden.schema._leaves import Scalar
from callwarden.schema._node import Child, Node
from callwarden.schema._normal import Schema
from callwarden.schema._rules import MAX_PROPERTIES, strict_faults

# The most subschemas to write in place. Each shared definition can double their number, so a short schema could
# otherwise take for ever to write. An optional property takes up to three.
MAX_COPIES = 3 * MAX_PROPERTIES
_MAX_REPEATED_ENUM = 8  # An enum of up to this many values is always written out at each use.


class TooManyCopies(Exception):
    """Writing each definition in place would make the schema too large."""


def write_wire_schema(root: Node, *, optionals: bool = False) -> Schema:
    """The schema with the fewest references that keeps within the API's limits, or else the smallest one.

    With `optionals`, a property that may be left out is optional instead of nullable.
    """
    shared = {node for node, uses in _count_uses(root).items() if uses > 1 and _is_large(node)}
    if shared:
        recursive = recursive_nodes(root)
        enums: set[Node] = {node for node in shared if isinstance(node, Scalar)}
        for referenced in (recursive, recursive | enums):
            with suppress(TooManyCopies, RecursionError):
                schema = _Writer(referenced, max_copies=MAX_COPIES).write_root(root)
                if not strict_faults(schema):
                    return _Writer(referenced, optionals=True).write_root(root) if optionals else schema
    return _Writer(shared, optionals=optionals).write_root(root)


class _Writer:
    """Writes one schema. The nodes in `referenced` go into `$defs`."""

    def __init__(self, referenced: set[Node], *, max_copies: int | None = None, optionals: bool = False) -> None:
        self.definitions: Schema = {}
        self._referenced = referenced
        self._max_copies = max_copies
        self._optionals = optionals
        self._written = 0
        self._definition_names: dict[Node, str] = {}

    def write_root(self, root: Node) -> Schema:
        schema = self.write_node(root)
        return {**schema, "$defs": self.definitions} if self.definitions else schema

    def write_node(self, node: Node) -> Schema:
        self._written += 1
        if self._max_copies is not None and self._written > self._max_copies:
            raise TooManyCopies
        write = node.schema_with_optionals if self._optionals and isinstance(node, Object) else node.wire_schema
        return described(write(self._write_child), before=node.description)

    def _write_child(self, child: Child) -> Schema:
        node = child.node
        schema = self._reference_to(node) if node in self._referenced else self.write_node(node)
        return described(schema, before=child.description)

    def _reference_to(self, node: Node) -> Schema:
        if node not in self._definition_names:
            name = self._unused_name(node.name)
            # The name is taken before the node is written, since the node may refer to itself.
            self._definition_names[node] = name
            self.definitions[name] = {}
            self.definitions[name] = self.write_node(node)
        return {"$ref": f"#/$defs/{self._definition_names[node]}"}

    def _unused_name(self, wanted: str) -> str:
        if wanted not in self.definitions:
            return wanted
        name = f"{wanted}_{len(self.definitions)}"
        while name in self.definitions:
            name += "_"
        return name


def _count_uses(root: Node) -> Counter[Node]:
    """How many times each node is the child of another."""
    uses: Counter[Node] = Counter()
    unvisited = [root]
    while unvisited:
        for child in unvisited.pop().children():
            uses[child.node] += 1
            if uses[child.node] == 1:
                unvisited.append(child.node)
    return uses


def recursive_nodes(root: Node) -> set[Node]:
    """The nodes that a depth-first walk meets again inside themselves. Every cycle passes through one of them."""
    recursive = set()
    visited = {root}
    ancestors = {root}
    stack = [(root, iter(root.children()))]
    while stack:
        parent, remaining_children = stack[-1]
        child = next(remaining_children, None)
        if child is None:
            stack.pop()
            ancestors.remove(parent)
        elif child.node in ancestors:
            recursive.add(child.node)
        elif child.node not in visited:
            visited.add(child.node)
            ancestors.add(child.node)
            stack.append((child.node, iter(child.node.children())))
    return recursive


def _is_large(node: Node) -> bool:
    if isinstance(node, Scalar):
        return len(node.enum or ()) > _MAX_REPEATED_ENUM
    return bool(node.children())
