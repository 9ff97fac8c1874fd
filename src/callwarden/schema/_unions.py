"""The node for a choice between forms."""

from collections.abc import Sequence
from typing import Any

from callwarden.schema._containers import NO_DEFAULT, Array, Map, Object
from callwarden.schema._errors import Invalid
from callwarden.schema._json import kind_of
from callwarden.schema._leaves import Emit, Exact, Free, Never, Node, Scalar, Seen, Slot, any_of, closed
from callwarden.schema._normal import Schema
from callwarden.schema._words import choices, sentences


class Chosen(dict[str, Any]):
    """An object that fits one class of a union. Once its nulls are dropped, its keys alone may no longer say which."""

    title: str


class Union(Node):
    """The first branch that reads a value wins, starting with those whose wire form it has exactly."""

    def __init__(self, *, typed: bool) -> None:
        self.typed = typed
        self.steers = False
        """Whether objects come out as `Chosen`."""
        self.branches: list[Slot] = []
        self.free: Free | None = None
        """Set when a branch takes any value: the whole union then travels as JSON text."""
        self.box: str | None = None
        """Set when a map's entries could pass for an array branch: they then travel under this key."""
        self.by_kind: dict[str, list[Node]] = {}
        self.tag: str | None = None

    @property
    def nullable(self) -> bool:
        return any(slot.node.nullable for slot in self.branches)

    @property
    def expected(self) -> str:
        return " or ".join(dict.fromkeys(slot.node.expected for slot in self.branches))

    def slots(self) -> Sequence[Slot]:
        return () if self.free else self.branches

    def settle(self) -> None:
        """Flatten nested unions and index the branches, once a recursive schema is complete."""
        self.branches = list(self._spread().values()) or [Slot(Never(""))]
        nodes = [slot.node for slot in self.branches]
        if any(isinstance(node, Free) for node in nodes):
            self.free = Free()
        for node in nodes:
            self.by_kind.setdefault("number" if node.kind == "integer" else node.kind, []).append(node)
        self.by_kind.setdefault("number", []).extend(node for node in nodes if isinstance(node, Exact))
        objects = [node for node in nodes if isinstance(node, Object)]
        if "array" in self.by_kind and any(isinstance(node, Map) for node in nodes):
            self.box = "entries"
            while any(self.box in node.properties for node in objects):
                self.box += "_"
        else:
            self.by_kind.setdefault("array", []).extend(node for node in nodes if isinstance(node, Map))
        titles = {node.title for node in objects}
        self.steers = self.typed and len(self.by_kind.get("object", ())) > 1 and len(titles) == len(objects)
        if len(objects) > 1 and len(objects) == len(self.by_kind["object"]):
            self._find_tag(objects)

    def _spread(self) -> dict[int, Slot]:
        found: dict[int, Slot] = {}
        for slot in self.branches:
            if isinstance(inner := slot.node, Union):
                self.words = sentences(self.words, slot.words, inner.words)
                found |= inner._spread()
            elif not isinstance(inner, Never):
                found.setdefault(id(inner), slot)
        return found

    def _find_tag(self, objects: list[Object]) -> None:
        for name in objects[0].properties:
            groups = [_tag_values(node, name) for node in objects]
            if all(groups) and len({value for group in groups for value in group}) == sum(map(len, groups)):
                self.tag = name
                for node in objects:
                    node.properties[name].is_tag = self.typed and node.properties[name].default is not NO_DEFAULT
                return

    def wire(self, emit: Emit) -> Schema:
        if self.free:
            return self.free.wire(emit)
        boxed = [bool(self.box) and isinstance(slot.node, Map) for slot in self.branches]
        schemas = map(emit, self.branches)
        return any_of([closed({str(self.box): s}) if box else s for s, box in zip(schemas, boxed, strict=True)])

    def decode(self, value: Any, wire: bool, seen: Seen) -> Any:
        if self.free:
            return self.free.decode(value, wire, seen)
        candidates = self.by_kind.get(kind_of(value), ())
        if wire and type(value) is dict and value.keys() == {self.box} and type(value[self.box]) is list:
            return self._first([n for n in candidates if isinstance(n, Map)], value[self.box], wire, seen)[1]
        if len(candidates) == 1:
            return candidates[0].decode(value, wire, seen)
        if type(value) is not dict or not candidates:
            return self._first(candidates, value, wire, seen)[1]
        if self.tag and value.get(self.tag) is not None:
            node = self._tagged(self.tag, value)
            return self._marked(node, node.decode(value, wire, seen))
        return self._untagged(candidates, value, wire, seen)

    def _untagged(self, candidates: Sequence[Node], value: dict[str, Any], wire: bool, seen: Seen) -> Any:
        fitting = [node for node in candidates if not isinstance(node.attempt(value, wire, seen), Invalid)]
        if self.tag and len(fitting) > 1:
            raise Invalid(f"is missing; expected {self._tags(self.tag)}", (self.tag,))
        best = [node for node in fitting if isinstance(node, Object) and node.properties.keys() == value.keys()]
        node, read = self._first(best or fitting or candidates, value, wire, seen)
        return self._marked(node, read) if len(best or fitting) == 1 else read

    def _marked(self, node: Node, read: dict[str, Any]) -> dict[str, Any]:
        if not (self.steers and isinstance(node, Object) and node.title):
            return read
        chosen = Chosen(read)
        chosen.title = node.title
        return chosen

    def _tags(self, tag: str) -> str:
        return choices(known for node in self.by_kind["object"] for known in _tag_values(node, tag))

    def _tagged(self, tag: str, value: dict[str, Any]) -> Node:
        for node in self.by_kind["object"]:
            if any(value[tag] == known and kind_of(value[tag]) == kind_of(known) for known in _tag_values(node, tag)):
                return node
        raise Invalid(f"expected {self._tags(tag)}", (tag,))

    def _first(self, candidates: Sequence[Node], value: Any, wire: bool, seen: Seen) -> tuple[Node, Any]:
        errors = []
        for node in candidates:
            read = node.attempt(value, wire, seen)
            if not isinstance(read, Invalid):
                return node, read
            errors.append(read)
        if nested := [error for error in errors if error.path]:
            raise max(nested, key=lambda error: (len(error.path), not error.problem.startswith("unknown key")))
        problems = dict.fromkeys(error.problem.removeprefix("expected ") for error in errors)
        raise Invalid(f"expected {' or '.join(problems) or self.expected}")

    def encode(self, value: Any) -> Any:
        if self.free:
            return self.free.encode(value)
        for node in self.by_kind.get(kind_of(value), ()):
            # An object also reads a null that it cannot hold, as an absent key.
            if _accepts(node, value) and not (type(value) is dict and len(node.decode(value, False, {})) < len(value)):
                return {self.box: node.encode(value)} if self.box and isinstance(node, Map) else node.encode(value)
        return value


def _accepts(node: Node, value: Any) -> bool:
    return not isinstance(node.attempt(value, False, {}), Invalid)


def _tag_values(node: Node, name: str) -> list[Any]:
    member = node.properties.get(name) if isinstance(node, Object) else None
    return (member.slot.node.values or []) if member and isinstance(member.slot.node, Scalar) else []


def work(node: Node, value: Any, seen: dict[tuple[int, int], int]) -> int:
    """The steps that a validator with no memory takes over a value, trying each branch not ruled out."""
    if not isinstance(value, dict | list):
        return 1
    key = (id(node), id(value))
    if key not in seen:
        seen[key] = 1 + sum(work(inner, member, seen) for inner, member in _visits(node, value))
    return seen[key]


def _visits(node: Node, value: Any) -> list[tuple[Node, Any]]:
    if isinstance(node, Union):
        if isinstance(value, Chosen):
            branches = node.by_kind.get("object", ())
            return [(branch, value) for branch in branches if getattr(branch, "title", "") == value.title]
        return [(branch, value) for branch in node.by_kind.get(kind_of(value), ())]
    if isinstance(node, Array) and type(value) is list:
        return [(node.at(index), item) for index, item in enumerate(value)]
    if isinstance(node, Map) and isinstance(value, dict):
        return [(node.values.node, member) for member in value.values()]
    if isinstance(node, Object) and isinstance(value, dict):
        other = node.extra.values.node if node.extra else Never("")
        return [(node.properties[k].slot.node if k in node.properties else other, v) for k, v in value.items()]
    return []
