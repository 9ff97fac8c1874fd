"""A declared JSON Schema as one that strict mode takes, and the way between their values."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from callwarden.schema._compile import Compiler
from callwarden.schema._containers import Object
from callwarden.schema._errors import SchemaError, TooLarge
from callwarden.schema._leaves import Node, Scalar, Slot, described
from callwarden.schema._normal import Schema, copied, normalise
from callwarden.schema._rules import strict_faults
from callwarden.schema._unions import Union, work
from callwarden.schema._validator import Validator

__all__ = ["Reader", "SchemaError", "Strict", "to_strict"]

MAX_WORK = 250_000  # Steps of pydantic, which takes exponential time on nested unions whose branches look alike.


class Reader:
    """Checks parsed values against a declared schema, whose objects count as closed unless they say otherwise.

    With `typed`, the schema comes from Python types: their own validator follows, so only shapes are checked here.
    """

    _wire = False

    def __init__(self, schema: Schema, *, typed: bool = False) -> None:
        if not isinstance(schema, dict):
            raise SchemaError("", "is not an object", 'write {"type": "object", "properties": {...}}')
        with _bounded():
            normal = normalise(schema)
            self._validator = None if typed else Validator(normal)
            compiler = Compiler(normal, typed=typed)
            self._root = compiler.run()
        unions = [node for node in compiler.nodes.values() if isinstance(node, Union)]
        self.steers = any(union.steers for union in unions)
        """Whether some objects come out as `Chosen`."""
        self._forks = typed and any(len(u.by_kind.get(kind, ())) > 1 for u in unions for kind in ("object", "array"))

    def decode(self, value: Any) -> dict[str, Any]:
        """The declared shape of a parsed value, as a new object. Raises `Invalid` or `TooLarge`."""
        declared: dict[str, Any] = self._root.decode(value, self._wire, {})
        if self._forks and work(self._root, declared, {}) > MAX_WORK:
            raise TooLarge("The arguments nest too many alternatives to be checked; send a flatter value.")
        if self._validator:
            self._validator.check(declared)
        return declared

    def has(self, path: list[str]) -> bool:
        """Whether these property names can lead to a value."""
        nodes: list[Node] = [self._root]
        for name in path:
            nodes = [s.node for n in nodes for s in (n.branches if isinstance(n, Union) else [Slot(n)])]
            nodes = [n.properties[name].slot.node for n in nodes if isinstance(n, Object) and name in n.properties]
        return bool(nodes)


class Strict(Reader):
    """A reader that tries the wire form of each value first. `schema` is the wire schema."""

    _wire = True

    def __init__(self, schema: Schema, *, typed: bool = False) -> None:
        super().__init__(schema, typed=typed)
        with _bounded():
            self.schema: Schema = _Writer(self._root).run()
        if faults := strict_faults(self.schema):
            raise faults[0]

    def encode(self, value: dict[str, Any]) -> dict[str, Any]:
        """The wire form of a value that is valid in its declared shape."""
        encoded: dict[str, Any] = self._root.encode(copied(value))
        return encoded


def to_strict(schema: Schema, *, typed: bool = False) -> Strict:
    """Convert a schema without changing it. Raises `SchemaError` when its meaning cannot be kept."""
    return Strict(schema, typed=typed)


@contextmanager
def _bounded() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise SchemaError("", "nests its references too deeply", "flatten it") from None


class _Writer:
    """Writes a graph as a schema. What is large and used twice, recursion included, goes into `$defs`."""

    def __init__(self, root: Node) -> None:
        self.root = root
        self.uses: Counter[Node] = Counter()
        self.names: dict[Node, str] = {}
        self.defs: Schema = {}

    def run(self) -> Schema:
        waiting = [self.root]
        for node in waiting:  # Grows as it goes.
            for slot in node.slots():
                self.uses[slot.node] += 1
                waiting += [slot.node] if self.uses[slot.node] == 1 else []
        schema = self.write(self.root)
        return {**schema, "$defs": self.defs} if self.defs else schema

    def write(self, node: Node) -> Schema:
        return described(node.wire(self.emit), before=node.words)

    def emit(self, slot: Slot) -> Schema:
        node = slot.node
        is_large = node.slots() or (isinstance(node, Scalar) and len(node.values or ()) > 8)
        if self.uses[node] < 2 or not is_large:
            return described(self.write(node), before=slot.words)
        if node not in self.names:
            name = node.name
            while name in self.defs:
                name = f"{node.name}_{len(self.defs)}" if name == node.name else f"{name}_"
            self.names[node], self.defs[name] = name, {}
            self.defs[name] = self.write(node)
        return described({"$ref": f"#/$defs/{self.names[node]}"}, before=slot.words)
