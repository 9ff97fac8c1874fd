"""Writes a graph of nodes as the JSON Schema that the model is sent.

A node is normally written in place, where the model reads it most easily. One that is large and used more than once
goes into `$defs`, and each use becomes a `$ref`. That saves tokens, and is the only way to write a recursive schema.
"""

from collections import Counter

from callwarden.schema._builders import described
from callwarden.schema._leaves import Scalar
from callwarden.schema._node import Child, Node
from callwarden.schema._normal import Schema

_MAX_REPEATED_ENUM = 8  # An enum of up to this many values is written out at each use.


def write_wire_schema(root: Node) -> Schema:
    writer = _Writer(_count_uses(root))
    schema = writer.write_node(root)
    return {**schema, "$defs": writer.definitions} if writer.definitions else schema


class _Writer:
    def __init__(self, uses: Counter[Node]) -> None:
        self.definitions: Schema = {}
        self._uses = uses
        self._definition_names: dict[Node, str] = {}

    def write_node(self, node: Node) -> Schema:
        return described(node.wire_schema(self._write_child), before=node.description)

    def _write_child(self, child: Child) -> Schema:
        node = child.node
        is_shared = self._uses[node] > 1 and _is_large(node)
        schema = self._reference_to(node) if is_shared else self.write_node(node)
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


def _is_large(node: Node) -> bool:
    if isinstance(node, Scalar):
        return len(node.enum or ()) > _MAX_REPEATED_ENUM
    return bool(node.children())
