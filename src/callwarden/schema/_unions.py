"""The node for a value that may take one of several forms: `anyOf`, `oneOf`, or a list of types.

Each branch decodes its wire form in its own way, so decoding must find the branch that the model meant:

1. Only the branches of the value's JSON type are candidates. Often that leaves one.
2. Objects may have a discriminator: a property whose constant tells them apart, as `kind` does in
   `{"kind": "card", "last4": "4242"}` and `{"kind": "cash"}`. Its value then decides.
3. Otherwise the first candidate that accepts the value wins. An object that has exactly the value's keys goes first,
   since strict mode makes the model send every key of the branch that it meant.

Two kinds of union would be ambiguous on the wire, and are sent differently. If a branch takes any value, the whole
union is JSON text. If it has both a map and an array, the map's list of entries is wrapped as `{"entries": [...]}`.
"""

from collections.abc import Sequence
from typing import Any

from callwarden.schema._builders import any_of, closed_object
from callwarden.schema._containers import NO_DEFAULT, Map, Object
from callwarden.schema._errors import Invalid, UnknownKey
from callwarden.schema._json import json_type_of
from callwarden.schema._leaves import AnyValue, DecimalText, NoValue, Scalar
from callwarden.schema._node import Child, Memo, Node, WriteChild
from callwarden.schema._normal import Schema
from callwarden.schema._words import choices_phrase, join_sentences

_JSON_TEXT = AnyValue()


class LabelledObject(dict[str, Any]):
    """A decoded object, labelled with the title of the Python class that it matched in a union.

    On the wire, `{"id": 1, "note": null}` can only be the class that has a `note`. Decoding drops that null, and
    pydantic could then build another class from `{"id": 1}`. The label tells it which one to build.
    """

    title: str


class Union(Node):
    """A choice of branches. `typed` says that the schema comes from Python types."""

    def __init__(self, *, typed: bool) -> None:
        self._typed = typed
        self.branches: list[Child] = []
        # `finish` sets the rest.
        self.candidates: dict[str, list[Node]] = {}
        """For each JSON type, the branches that could decode a value of that type."""
        self.labels_objects = False
        """Whether it decodes objects as `LabelledObject`."""
        self._map_wrapper: str | None = None
        """The key that a map's entries are sent under, when they could be mistaken for an array branch."""
        self._discriminator: str | None = None

    @property
    def nullable(self) -> bool:
        return any(branch.node.nullable for branch in self.branches)

    @property
    def expected(self) -> str:
        return " or ".join(dict.fromkeys(branch.node.expected for branch in self.branches))

    def children(self) -> Sequence[Child]:
        return () if self.is_json_text else self.branches

    def finish(self) -> None:
        """Decide what depends on the branches. In a recursive schema they are complete only when the graph is."""
        self.branches = list(self._flatten().values()) or [Child(NoValue())]
        nodes = [branch.node for branch in self.branches]
        objects = [node for node in nodes if isinstance(node, Object)]
        maps = [node for node in nodes if isinstance(node, Map)]
        self.is_json_text = any(isinstance(node, AnyValue) for node in nodes)

        for node in nodes:
            json_type = "number" if node.json_type == "integer" else node.json_type
            self.candidates.setdefault(json_type, []).append(node)
        # A decimal may also come as a number, and a map as a list of entries.
        self.candidates.setdefault("number", []).extend(node for node in nodes if isinstance(node, DecimalText))
        if maps and "array" in self.candidates:
            self._map_wrapper = "entries"
            while any(self._map_wrapper in node.properties for node in objects):
                self._map_wrapper += "_"
        else:
            self.candidates.setdefault("array", []).extend(maps)

        titles_are_distinct = len({node.title for node in objects}) == len(objects)
        self.labels_objects = self._typed and len(objects) + len(maps) > 1 and titles_are_distinct
        if len(objects) > 1 and not maps:
            self._find_discriminator(objects)

    def _flatten(self) -> dict[int, Child]:
        """The distinct branches that some value satisfies, by `id()` of their node, with nested unions opened.

        The description of a nested union is added to this one's.
        """
        flat: dict[int, Child] = {}
        for branch in self.branches:
            node = branch.node
            if isinstance(node, Union):
                self.description = join_sentences(self.description, branch.description, node.description)
                flat |= node._flatten()
            elif not isinstance(node, NoValue):
                flat.setdefault(id(node), branch)
        return flat

    def _find_discriminator(self, objects: list[Object]) -> None:
        """Look for a property that is an enum in every branch, with no value shared between two branches."""
        for name in objects[0].properties:
            enums = [_enum_of_property(node, name) for node in objects]
            values = [value for enum in enums for value in enum]
            if all(enums) and len(set(values)) == len(values):
                self._discriminator = name
                for node in objects:
                    prop = node.properties[name]
                    prop.always_sent = self._typed and prop.default is not NO_DEFAULT
                return

    def wire_schema(self, write_child: WriteChild) -> Schema:
        if self.is_json_text:
            return _JSON_TEXT.wire_schema(write_child)
        schemas = []
        for branch in self.branches:
            schema = write_child(branch)
            if self._map_wrapper and isinstance(branch.node, Map):
                schema = closed_object({self._map_wrapper: schema})
            schemas.append(schema)
        return any_of(schemas)

    def decode(self, value: Any, wire: bool, memo: Memo) -> Any:
        if self.is_json_text:
            return _JSON_TEXT.decode(value, wire, memo)
        candidates = self.candidates.get(json_type_of(value), ())
        is_object = type(value) is dict

        if wire and is_object and value.keys() == {self._map_wrapper} and type(value[self._map_wrapper]) is list:
            maps = [node for node in candidates if isinstance(node, Map)]
            _, decoded = self._first_match(maps, value[self._map_wrapper], wire, memo)
            return decoded
        if len(candidates) == 1:
            return candidates[0].decode(value, wire, memo)
        if not is_object or not candidates:
            _, decoded = self._first_match(candidates, value, wire, memo)
            return decoded
        if self._discriminator and value.get(self._discriminator) is not None:
            node = self._discriminated_branch(self._discriminator, value)
            return self._labelled(node, node.decode(value, wire, memo))
        return self._decode_by_keys(candidates, value, wire, memo)

    def _discriminated_branch(self, discriminator: str, value: dict[str, Any]) -> Node:
        sent = value[discriminator]
        for node in self.candidates["object"]:
            for allowed in _enum_of_property(node, discriminator):
                if sent == allowed and json_type_of(sent) == json_type_of(allowed):  # In Python, True == 1.
                    return node
        raise Invalid(f"expected {self._discriminator_choices(discriminator)}", (discriminator,))

    def _discriminator_choices(self, discriminator: str) -> str:
        objects = self.candidates["object"]
        return choices_phrase(value for node in objects for value in _enum_of_property(node, discriminator))

    def _decode_by_keys(self, candidates: Sequence[Node], value: dict[str, Any], wire: bool, memo: Memo) -> Any:
        """Decode an object that has no discriminator to go by."""
        accepting = [node for node in candidates if not isinstance(node.try_decode(value, wire, memo), Invalid)]
        if self._discriminator and len(accepting) > 1:
            expected = self._discriminator_choices(self._discriminator)
            raise Invalid(f"is missing; expected {expected}", (self._discriminator,))
        same_keys = [node for node in accepting if isinstance(node, Object) and node.properties.keys() == value.keys()]
        best = same_keys or accepting
        # When no branch accepts the value, going through them all again raises the most useful of their errors.
        node, decoded = self._first_match(best or candidates, value, wire, memo)
        # A tie gets no label, which leaves the choice to pydantic.
        return self._labelled(node, decoded) if len(best) == 1 else decoded

    def _labelled(self, node: Node, decoded: dict[str, Any]) -> dict[str, Any]:
        if not (self.labels_objects and isinstance(node, Object) and node.title):
            return decoded
        labelled = LabelledObject(decoded)
        labelled.title = node.title
        return labelled

    def _first_match(self, candidates: Sequence[Node], value: Any, wire: bool, memo: Memo) -> tuple[Node, Any]:
        """The first candidate that accepts the value, and the decoded value. Raises `Invalid` if none does."""
        errors = []
        for node in candidates:
            decoded = node.try_decode(value, wire, memo)
            if not isinstance(decoded, Invalid):
                return node, decoded
            errors.append(decoded)
        raise self._most_useful(errors)

    def _most_useful(self, errors: list[Invalid]) -> Invalid:
        """The error of the branch that the model most likely meant, or else one that lists what each branch expects.

        That branch is the one that got deepest into the value. At equal depth, it is one that knew the key.
        """
        inner_errors = [error for error in errors if error.path]
        if inner_errors:
            return max(inner_errors, key=lambda error: (len(error.path), not isinstance(error, UnknownKey)))
        expectations = dict.fromkeys(error.problem.removeprefix("expected ") for error in errors)
        return Invalid(f"expected {' or '.join(expectations) or self.expected}")

    def encode(self, value: Any) -> Any:
        if self.is_json_text:
            return _JSON_TEXT.encode(value)
        for node in self.candidates.get(json_type_of(value), ()):
            if _holds_whole(node, value):
                encoded = node.encode(value)
                return {self._map_wrapper: encoded} if self._map_wrapper and isinstance(node, Map) else encoded
        return value


def _holds_whole(node: Node, value: Any) -> bool:
    """Whether a branch accepts a value and loses none of it. An object also accepts a null by dropping its key."""
    decoded = node.try_decode(value, False, {})
    if isinstance(decoded, Invalid):
        return False
    return type(value) is not dict or len(decoded) >= len(value)


def _enum_of_property(node: Node, name: str) -> list[Any]:
    """The values that an object allows for one property. Empty unless that property is a scalar enum or constant."""
    prop = node.properties.get(name) if isinstance(node, Object) else None
    if prop is None or not isinstance(prop.child.node, Scalar):
        return []
    return prop.child.node.enum or []
