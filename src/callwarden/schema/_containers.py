"""The nodes for arrays, maps and objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from callwarden.schema._errors import Invalid, clip, quote
from callwarden.schema._json import identity
from callwarden.schema._leaves import Emit, Free, Never, Node, Seen, Slot, any_of, closed, described, or_null
from callwarden.schema._normal import Schema
from callwarden.schema._words import choices, phrase

NO_DEFAULT: Any = object()


class Array(Node):
    """A list or a tuple. Strict mode has no tuples: each item may be any of their types, and words give the order."""

    kind = "array"

    def __init__(self, least: int, most: int | None, unique: bool) -> None:
        self.least = least
        self.most = most
        self.unique = unique
        self.first: list[Slot] = []
        self.rest: Slot | None = None

    def slots(self) -> Sequence[Slot]:
        return [*self.first, self.rest] if self.rest else self.first

    def at(self, index: int) -> Node:
        return self.first[index].node if index < len(self.first) else self.rest.node if self.rest else Never("")

    def wire(self, emit: Emit) -> Schema:
        items = [emit(slot) for slot in self.slots()]
        schema: Schema = {"type": "array", "items": any_of(items or [{"type": "null"}])}
        if self.least:
            schema["minItems"] = self.least
        if self.most is not None:
            schema["maxItems"] = self.most
        if not self.first or all(item == items[0] for item in items):
            return schema
        order = "; ".join(slot.node.expected for slot in self.first)
        rest = f"; then each {self.rest.node.expected}" if self.rest else ""
        return described(schema, after=f"In order: {order}{rest}.")

    def decode(self, value: Any, wire: bool, seen: Seen) -> Any:
        if type(value) is not list:
            raise Invalid("expected an array")
        if len(value) < self.least:
            raise Invalid(f"expected {phrase('minItems', self.least)}")
        if self.most is not None and len(value) > self.most:
            raise Invalid(f"expected {phrase('maxItems', self.most)}")
        items: list[Any] = []
        try:
            for index, item in enumerate(value):
                items.append(self.at(index).decode(item, wire, seen))
        except Invalid as error:
            raise error.under(len(items)) from None
        if self.unique and len(set(map(identity, items))) < len(items):
            raise Invalid("expected no repeated item")
        return items

    def encode(self, value: Any) -> Any:
        return [self.at(index).encode(item) for index, item in enumerate(value)]


class Map(Node):
    """An object with free keys, which travels as a list of entries."""

    kind = "object"
    expected = 'a list of {"key", "value"} entries'
    keys: Slot
    values: Slot

    def slots(self) -> Sequence[Slot]:
        return self.keys, self.values

    def wire(self, emit: Emit) -> Schema:
        entry = closed({"key": emit(self.keys), "value": emit(self.values)})
        return {"type": "array", "items": entry, "description": "A map, as entries with distinct keys."}

    def decode(self, value: Any, wire: bool, seen: Seen) -> Any:
        if type(value) is dict:
            return {key: self.member(key, member, wire, seen) for key, member in value.items()}
        if not (wire and type(value) is list):
            raise Invalid(f"expected {self.expected if wire else 'an object'}")
        members = {}
        for index, entry in enumerate(value):
            if type(entry) is not dict or entry.keys() != {"key", "value"} or type(key := entry["key"]) is not str:
                raise Invalid('expected an entry with a string "key" and a "value"', (index,))
            if key in members:
                raise Invalid("this key is repeated", (key,))
            self._check(key, seen)
            try:
                members[key] = self.values.node.decode(entry["value"], wire, seen)
            except Invalid as error:
                raise error.under(key) from None
        return members

    def member(self, key: str, value: Any, wire: bool, seen: Seen) -> Any:
        """A member of a map sent in its declared shape, where "75001" is text and not JSON for a number."""
        self._check(key, seen)
        read = self.values.node.attempt(value, False, seen)
        if wire and isinstance(read, Invalid):
            read = self.values.node.attempt(value, True, seen)
        if isinstance(read, Invalid):
            raise read.under(key)
        return read

    def _check(self, key: str, seen: Seen) -> None:
        try:
            self.keys.node.decode(key, False, seen)
        except Invalid as error:
            raise Invalid(f"as a key, {error.problem}", (key,)) from None

    def encode(self, value: Any) -> Any:
        return [{"key": key, "value": self.values.node.encode(member)} for key, member in value.items()]


@dataclass
class Property:
    slot: Slot
    required: bool
    default: Any = NO_DEFAULT
    boxed: bool = False
    """Null and absent differ, so a value travels as {"value": ...} and a bare null means absent."""
    is_tag: bool = False
    """Tells the branches of a union apart, so the wire asks for it even when it has a default."""

    def wire(self, emit: Emit) -> Schema:
        schema = emit(self.slot)
        if self.required or self.is_tag:
            return schema
        known = self.default is not NO_DEFAULT and self.default is not None
        default = f"the default, {clip(quote(self.default), 200)}" if known else ""
        if not self.boxed:
            return described(or_null(schema), after=default and f"Null means {default}.")
        bare = {keyword: value for keyword, value in schema.items() if keyword != "description"}
        words = f'Null {f"means {default}" if known else "leaves it out"}; {{"value": null}} sets it to null.'
        return described(or_null(closed({"value": bare})), before=schema.get("description", ""), after=words)

    def unbox(self, value: Any, seen: Seen) -> Any:
        readings = [value["value"], value] if type(value) is dict and value.keys() == {"value"} else [value]
        errors = []
        for reading in readings:
            read = self.slot.node.attempt(reading, True, seen)
            if not isinstance(read, Invalid):
                return read
            errors.append(read)
        raise errors[0]


class Object(Node):
    """An object with named properties. Any others that it allows travel as entries under `extra_key`."""

    kind = "object"

    def __init__(self) -> None:
        self.title = ""
        self.properties: dict[str, Property] = {}
        self.required: frozenset[str] = frozenset()
        self.extra: Map | None = None
        self.extra_key = "additional_properties"

    def settle(self) -> None:
        """Decide what depends on other nodes, which a recursive schema completes late."""
        self.required = frozenset(name for name, member in self.properties.items() if member.required)
        for member in self.properties.values():
            node = member.slot.node
            is_text = isinstance(getattr(node, "free", None) or node, Free)  # There, "null" is not null.
            member.boxed = not member.required and node.nullable and not is_text and member.default is not None
        while self.extra_key in self.properties:
            self.extra_key += "_"

    def slots(self) -> Sequence[Slot]:
        return [*(member.slot for member in self.properties.values()), *(self.extra.slots() if self.extra else ())]

    def wire(self, emit: Emit) -> Schema:
        properties = {name: member.wire(emit) for name, member in self.properties.items()}
        if self.extra:
            properties[self.extra_key] = described(or_null(self.extra.wire(emit)), before="Any other properties.")
        return closed(properties)

    def decode(self, value: Any, wire: bool, seen: Seen) -> Any:
        if type(value) is not dict:
            raise Invalid("expected an object")
        members = {}
        for name, sent in value.items():
            if (member := self.properties.get(name)) is None:
                others = self._others(name, sent, wire, seen)
                if clash := [key for key in others if key in self.properties or (key != name and key in value)]:
                    raise Invalid("this key is repeated", (clash[0],))
                members.update(others)
            elif sent is not None or member.required or (not wire and member.slot.node.nullable):
                try:
                    boxed = wire and member.boxed
                    members[name] = member.unbox(sent, seen) if boxed else member.slot.node.decode(sent, wire, seen)
                except Invalid as error:
                    raise error.under(name) from None
        if not members.keys() >= self.required:
            raise self._missing(members)
        return members

    def _others(self, name: str, sent: Any, wire: bool, seen: Seen) -> Any:
        if self.extra is None:
            known = f"expected {choices(self.properties)}" if self.properties else "none is expected"
            raise Invalid(f"unknown key; {known}", (name,))
        if wire and name == self.extra_key and (sent is None or type(sent) is list):
            return self.extra.decode(sent or [], wire, seen)
        return {name: self.extra.member(name, sent, wire, seen)}

    def _missing(self, members: dict[str, Any]) -> Invalid:
        first, *others = (name for name in self.properties if name in self.required and name not in members)
        also = f" (also missing: {', '.join(others)})" if others else ""
        return Invalid(f"is missing; expected {self.properties[first].slot.node.expected}{also}", (first,))

    def encode(self, value: Any) -> Any:
        sent: dict[str, Any] = {}
        for name, member in self.properties.items():
            given = value.get(name, member.default if member.is_tag else NO_DEFAULT)
            if given is NO_DEFAULT or (given is None and not member.required and member.default is None):
                sent[name] = None
            else:
                encoded = member.slot.node.encode(given)
                sent[name] = {"value": encoded} if member.boxed else encoded
        others = {name: member for name, member in value.items() if name not in self.properties}
        return sent | ({self.extra_key: self.extra.encode(others)} if self.extra else others)
