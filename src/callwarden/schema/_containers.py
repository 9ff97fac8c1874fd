"""The nodes for arrays, maps and objects.

Strict mode has no tuples, no maps and no optional properties. So these nodes give the model another form, the wire
form, and `decode` turns it back into the shape that the developer declared:

    What is declared                    Declared shape           Wire form
    a map                               {"lang": "fr"}           [{"key": "lang", "value": "fr"}]
    an optional property, left out      {}                       {"note": null}
    an optional property, set to null   {"note": null}           {"note": {"value": null}}
    properties, and other keys too      {"id": 1, "lang": "fr"}  {"id": 1, "additional_properties": [{"key": ...}]}

With `wire=True`, `decode` takes either column. With `wire=False`, it takes the declared shape only.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from callwarden.schema._builders import any_of, closed_object, described, or_null, without_description, without_null
from callwarden.schema._errors import Invalid, UnknownKey, clip, quote
from callwarden.schema._json import equality_key
from callwarden.schema._leaves import NoValue
from callwarden.schema._node import Child, Memo, Node, WriteChild
from callwarden.schema._normal import Schema
from callwarden.schema._words import choices_phrase, constraint_phrase

NO_DEFAULT: Any = object()
"""Stands for a missing default, since None is a default like any other."""


class Array(Node):
    """A list or a tuple.

    On the wire each item of a tuple may have any of the tuple's types, and the description gives their order.
    `decode` checks them by position.
    """

    json_type = "array"

    def __init__(self, min_items: int, max_items: int | None, unique: bool) -> None:
        self.min_items = min_items
        self.max_items = max_items
        self.unique = unique
        self.prefix_items: list[Child] = []
        """The items of a tuple, by position."""
        self.other_items: Child | None = None
        """Every item after those. None when there can be none."""

    def children(self) -> Sequence[Child]:
        return [*self.prefix_items, self.other_items] if self.other_items else self.prefix_items

    def item_node(self, index: int) -> Node:
        if index < len(self.prefix_items):
            return self.prefix_items[index].node
        return self.other_items.node if self.other_items else NoValue()

    def wire_schema(self, write_child: WriteChild) -> Schema:
        items = [write_child(child) for child in self.children()]
        # Strict mode wants `items` even on an array that must be empty.
        schema: Schema = {"type": "array", "items": any_of(items or [{"type": "null"}])}
        if self.min_items:
            schema["minItems"] = self.min_items
        if self.max_items is not None:
            schema["maxItems"] = self.max_items
        if not self.prefix_items or all(item == items[0] for item in items):
            return schema
        order = "; ".join(child.node.expected for child in self.prefix_items)
        if self.other_items:
            order += f"; then each {self.other_items.node.expected}"
        return described(schema, after=f"In order: {order}.")

    def decode(self, value: Any, wire: bool, memo: Memo) -> Any:
        if type(value) is not list:
            raise Invalid("expected an array")
        if len(value) < self.min_items:
            raise Invalid(f"expected {constraint_phrase('minItems', self.min_items)}")
        if self.max_items is not None and len(value) > self.max_items:
            raise Invalid(f"expected {constraint_phrase('maxItems', self.max_items)}")
        items = []
        for index, item in enumerate(value):
            try:
                items.append(self.item_node(index).decode(item, wire, memo))
            except Invalid as error:
                raise error.under(index) from None
        if self.unique and len(set(map(equality_key, items))) < len(items):
            raise Invalid("expected no repeated item")
        return items

    def encode(self, value: Any) -> Any:
        return [self.item_node(index).encode(item) for index, item in enumerate(value)]


class Map(Node):
    """An object whose keys the model chooses. It is sent as a list of entries."""

    json_type = "object"
    expected = 'a list of {"key", "value"} entries'
    # The compiler sets these after it makes the node, since they may lead back to it.
    keys: Child
    values: Child

    def children(self) -> Sequence[Child]:
        return self.keys, self.values

    def wire_schema(self, write_child: WriteChild) -> Schema:
        entry = closed_object({"key": write_child(self.keys), "value": write_child(self.values)})
        return {"type": "array", "items": entry, "description": "A map, as entries with distinct keys."}

    def decode(self, value: Any, wire: bool, memo: Memo) -> Any:
        if type(value) is dict:
            return {key: self.decode_member(key, member, wire, memo) for key, member in value.items()}
        if not wire:
            raise Invalid("expected an object")
        if type(value) is not list:
            raise Invalid(f"expected {self.expected}")

        members = {}
        for index, entry in enumerate(value):
            is_entry = type(entry) is dict and entry.keys() == {"key", "value"} and type(entry["key"]) is str
            if not is_entry:
                raise Invalid('expected an entry with a string "key" and a "value"', (index,))
            key = entry["key"]
            if key in members:
                raise Invalid("this key is repeated", (key,))
            self._check_key(key, memo)
            try:
                members[key] = self.values.node.decode(entry["value"], wire, memo)
            except Invalid as error:
                raise error.under(key) from None
        return members

    def decode_member(self, key: str, value: Any, wire: bool, memo: Memo) -> Any:
        """Decode one member of a map that came as an object, and not as entries.

        Its sender is not following the wire schema, so here the declared shape is tried first. In `{"zip": "75001"}`
        the value then stays a string, where the wire form would read it as JSON text for a number.
        """
        self._check_key(key, memo)
        decoded = self.values.node.try_decode(value, False, memo)
        if wire and isinstance(decoded, Invalid):
            decoded = self.values.node.try_decode(value, True, memo)
        if isinstance(decoded, Invalid):
            raise decoded.under(key)
        return decoded

    def _check_key(self, key: str, memo: Memo) -> None:
        try:
            self.keys.node.decode(key, False, memo)
        except Invalid as error:
            raise Invalid(f"as a key, {error.problem}", (key,)) from None

    def encode(self, value: Any) -> Any:
        return [{"key": key, "value": self.values.node.encode(member)} for key, member in value.items()]


@dataclass
class Property:
    """One named property of an object. On the wire an optional one is required, and null means "left out"."""

    child: Child
    required: bool
    default: Any = NO_DEFAULT
    wrapped: bool = False
    """Its value is sent as `{"value": ...}`, because null is one of its values and does not mean "left out"."""
    always_sent: bool = False
    """It has a default, but it is the discriminator of a union, so the model must send it all the same."""

    def wire_schema(self, write_child: WriteChild) -> Schema:
        schema = write_child(self.child)
        if self.required or self.always_sent:
            return schema

        null_means_default = ""
        if self.default is not NO_DEFAULT and self.default is not None:
            null_means_default = f"Null means the default, {clip(quote(self.default), 200)}"
        if not self.wrapped:
            return described(or_null(schema), after=f"{null_means_default}." if null_means_default else "")

        wrapper = closed_object({"value": without_description(schema)})
        about_null = null_means_default or "Null leaves it out"
        explanation = f'{about_null}; {{"value": null}} sets it to null.'
        return described(or_null(wrapper), before=schema.get("description", ""), after=explanation)

    def optional_schema(self, write_child: WriteChild) -> Schema:
        """Its schema for an API that lets the model leave a property out, so that null need not stand for that."""
        schema = write_child(self.child)
        if self.required or self.always_sent:
            return schema
        if self.wrapped:
            wrapper = closed_object({"value": without_description(schema)})
            schema = described(wrapper, before=schema.get("description", ""), after='{"value": null} sets it to null.')
        else:
            schema = without_null(schema)
        if self.default is NO_DEFAULT or self.default is None:
            return schema
        return described(schema, after=f"The default is {clip(quote(self.default), 200)}.")

    def decode_wrapped(self, value: Any, memo: Memo) -> Any:
        """Decode `{"value": ...}`, or a value that came without its wrapper."""
        node = self.child.node
        has_wrapper = type(value) is dict and value.keys() == {"value"}
        decoded = node.try_decode(value["value"] if has_wrapper else value, True, memo)
        if not isinstance(decoded, Invalid):
            return decoded
        if has_wrapper:  # It may be no wrapper, but an object whose one key happens to be "value".
            as_whole = node.try_decode(value, True, memo)
            if not isinstance(as_whole, Invalid):
                return as_whole
        raise decoded

    def encode(self, given: Any) -> Any:
        """The wire form of its value. `given` is `NO_DEFAULT` when the property is left out."""
        if given is NO_DEFAULT and self.always_sent:
            given = self.default
        same_as_left_out = given is None and not self.required and self.default is None
        if given is NO_DEFAULT or same_as_left_out:
            return None
        encoded = self.child.node.encode(given)
        return {"value": encoded} if self.wrapped else encoded


class Object(Node):
    """An object with named properties. Other keys are refused unless the schema explicitly allows them."""

    json_type = "object"

    def __init__(self) -> None:
        self.title = ""
        """The schema's title. For a Python class, this is its name."""
        self.properties: dict[str, Property] = {}
        self.extra: Map | None = None
        """The other keys, if it allows any."""
        self._extra_name = "additional_properties"
        """The wire property that holds the other keys, as entries."""
        self._required: frozenset[str] = frozenset()

    def finish(self) -> None:
        """Decide what depends on the children. In a recursive schema they are complete only when the graph is."""
        self._required = frozenset(name for name, prop in self.properties.items() if prop.required)
        for prop in self.properties.values():
            node = prop.child.node
            null_differs_from_absent = not prop.required and node.nullable and prop.default is not None
            # JSON text needs no wrapper: its null is the string "null".
            prop.wrapped = null_differs_from_absent and not node.is_json_text
        while self._extra_name in self.properties:
            self._extra_name += "_"

    def children(self) -> Sequence[Child]:
        named = [prop.child for prop in self.properties.values()]
        return [*named, *self.extra.children()] if self.extra else named

    def wire_schema(self, write_child: WriteChild) -> Schema:
        properties = {name: prop.wire_schema(write_child) for name, prop in self.properties.items()}
        if self.extra:
            entries = or_null(self.extra.wire_schema(write_child))
            properties[self._extra_name] = described(entries, before="Any other properties.")
        return closed_object(properties)

    def schema_with_optionals(self, write_child: WriteChild) -> Schema:
        """Like `wire_schema`, but a property that may be left out is optional instead of nullable."""
        properties = {name: prop.optional_schema(write_child) for name, prop in self.properties.items()}
        if self.extra:
            entries = self.extra.wire_schema(write_child)
            properties[self._extra_name] = described(entries, before="Any other properties.")
        required = [name for name, prop in self.properties.items() if prop.required or prop.always_sent]
        return closed_object(properties) | {"required": required}

    def decode(self, value: Any, wire: bool, memo: Memo) -> Any:
        if type(value) is not dict:
            raise Invalid("expected an object")
        members = {}
        for name, sent in value.items():
            prop = self.properties.get(name)
            if prop is None:
                members.update(self._decode_extra(name, value, wire, memo))
                continue
            # Null means "left out" on the wire, and also in the declared shape if it could mean nothing else.
            if sent is None and not prop.required and (wire or not prop.child.node.nullable):
                continue
            try:
                if wire and prop.wrapped:
                    members[name] = prop.decode_wrapped(sent, memo)
                else:
                    members[name] = prop.child.node.decode(sent, wire, memo)
            except Invalid as error:
                raise error.under(name) from None
        if not members.keys() >= self._required:
            raise self._missing_error(members)
        return members

    def _decode_extra(self, name: str, value: dict[str, Any], wire: bool, memo: Memo) -> dict[str, Any]:
        """The members that `value[name]` stands for, where `name` is not a declared property."""
        if self.extra is None:
            hint = f"expected {choices_phrase(self.properties)}" if self.properties else "none is expected"
            raise UnknownKey(f"unknown key; {hint}", (name,))
        sent = value[name]
        holds_entries = wire and name == self._extra_name and (sent is None or type(sent) is list)
        if not holds_entries:
            return {name: self.extra.decode_member(name, sent, wire, memo)}

        members: dict[str, Any] = self.extra.decode(sent or [], wire, memo)
        for key in members:
            # An entry must not stand in for a declared property, whose schema it has not been checked against.
            if key in self.properties or (key != name and key in value):
                raise Invalid("this key is repeated", (key,))
        return members

    def _missing_error(self, members: dict[str, Any]) -> Invalid:
        first, *others = (name for name in self.properties if name in self._required and name not in members)
        problem = f"is missing; expected {self.properties[first].child.node.expected}"
        if others:
            problem += f" (also missing: {', '.join(others)})"
        return Invalid(problem, (first,))

    def encode(self, value: Any) -> Any:
        named = {name: prop.encode(value.get(name, NO_DEFAULT)) for name, prop in self.properties.items()}
        others = {name: member for name, member in value.items() if name not in self.properties}
        if self.extra:
            return named | {self._extra_name: self.extra.encode(others)}
        return named | others
