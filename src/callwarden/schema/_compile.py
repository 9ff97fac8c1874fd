"""Compiles a schema in normal form into a graph of nodes, one for each value that it declares.

Several schemas can apply to one value, through `$ref` and `allOf`. They are that value's *parts*. The compiler collects
the parts, decides from all of them which node the value needs, and then does the same for the node's children:

    {"$ref": "#/$defs/Quantity", "minimum": 1}  with  "Quantity": {"type": ["integer"], "maximum": 10}
    becomes  Scalar("integer", {"minimum": 1, "maximum": 10})

Nodes are cached by the identity of their parts, so a shared definition is compiled once. A node that has children goes
into the cache before they are compiled. A recursive schema then finds it there, and the recursion ends.

A constraint that strict mode refuses, such as `not` or `uniqueItems`, becomes a sentence in the node's description. The
model reads it there, and the validator that runs after decoding enforces it.

A `field` argument is the path of the value being compiled, and is only used in error messages.
"""

import re
from typing import Any, TypeAlias

from callwarden.schema import _parts
from callwarden.schema._containers import NO_DEFAULT, Array, Map, Object, Property
from callwarden.schema._errors import SchemaError, join_field
from callwarden.schema._keywords import ANNOTATIONS, NUMBER_CONSTRAINTS
from callwarden.schema._leaves import AnyValue, DecimalText, NoValue, Scalar
from callwarden.schema._node import Child, Node
from callwarden.schema._normal import Schema
from callwarden.schema._rules import FORMATS, is_plain_pattern
from callwarden.schema._unions import Union
from callwarden.schema._words import describe_annotations, describe_constraint, join_sentences

MAX_NODES = 20_000  # Unions under `allOf` multiply, so a short schema could otherwise take minutes to compile.

_CacheKey: TypeAlias = tuple[int | str, ...]
"""The sorted `id()` of each part, followed by a JSON type for one branch of a value that has several types."""

# Keywords that put no constraint of their own on a value. What `$ref` and `allOf` include is a part in its own right.
_NOT_CONSTRAINTS = ANNOTATIONS | {"$ref", "$defs", "allOf"}
# Keywords that say what form a value takes, as opposed to only restricting it as `required` and `minimum` do.
_FORM_KEYWORDS = frozenset(
    {"type", "enum", "const", "properties", "items", "prefixItems", "additionalProperties", "anyOf", "oneOf"}
)
# By JSON type, the constraints that strict mode takes on a scalar.
_SCALAR_CONSTRAINTS = {
    "string": ("minLength", "maxLength", "pattern", "format"),
    "number": NUMBER_CONSTRAINTS,
    "integer": NUMBER_CONSTRAINTS,
}
# The constraints that go into the description: those for any type, then those for one.
_DESCRIBED_CONSTRAINTS = ("not", "if", "anyOf", "oneOf")
_DESCRIBED_CONSTRAINTS_BY_TYPE = {
    "array": ("uniqueItems", "contains"),
    "object": ("minProperties", "maxProperties", "dependentRequired", "dependentSchemas"),
}
_STRING: Schema = {"type": ["string"]}


class Compiler:
    """Compiles one schema. `typed` says that it comes from Python types, which pydantic validates after decoding."""

    def __init__(self, schema: Schema, *, typed: bool) -> None:
        self._root = schema
        self._typed = typed
        self._definition_names = {id(definition): name for name, definition in schema["$defs"].items()}
        self._nodes: dict[_CacheKey, Node] = {}
        self._stripped_parts: dict[tuple[int, str], Schema] = {}
        # Python reuses the `id()` of a freed object, so the parts behind each cache key must stay alive.
        self._keep_alive: list[list[Schema]] = []

    def run(self) -> Object:
        """The root of the graph. Raises `SchemaError`."""
        parts = _parts.parts_of([self._root], self._root)
        types = _parts.allowed_types(parts)
        if types is not None and "object" not in types:
            raise SchemaError("", "is not an object", 'put the value in a property of a {"type": "object"} schema')

        # Strict mode needs a plain object at the root, even where a nested value would become a union or a map.
        root = self._object(("root",), parts, "", is_root=True)
        if isinstance(root, NoValue):
            raise SchemaError(root.field, "is required, yet no value satisfies it", "correct its type or constraints")
        annotations = map(describe_annotations, parts)
        root.description = join_sentences(*annotations, self._describe_constraints(parts, "object"))

        # Unions go first, because an object asks whether each of its properties is nullable.
        for union in self.unions():
            union.finish()
        for node in dict.fromkeys(self._nodes.values()):
            if isinstance(node, Object):
                node.finish()
        return root

    def unions(self) -> list[Union]:
        """Every union in the graph."""
        return [node for node in dict.fromkeys(self._nodes.values()) if isinstance(node, Union)]

    def _child(self, schemas: list[Any], field: str) -> Child:
        """The node for a value that must satisfy all these schemas, from the cache if it is there."""
        all_parts = _parts.parts_of(schemas, self._root)
        # A part that only describes, like `{"$ref": ..., "description": ...}`, stays out of the key. Two uses of one
        # definition then share a node, and each keeps its own description.
        parts = []
        descriptions = []
        for part in all_parts:
            if part.keys() <= _NOT_CONSTRAINTS:
                descriptions.append(describe_annotations(part))
            else:
                parts.append(part)

        key = tuple(sorted(map(id, parts)))
        if key not in self._nodes:
            if len(self._nodes) > MAX_NODES:
                raise SchemaError(field, f"takes the schema past {MAX_NODES:,} parts", "split the tool")
            self._keep_alive.append(parts)
            node = self._nodes[key] = self._node(key, parts, field)
            names = [self._definition_names[id(part)] for part in all_parts if id(part) in self._definition_names]
            if names:
                node.name = names[0]
            node.description = join_sentences(*map(describe_annotations, parts), node.description)
        return Child(self._nodes[key], join_sentences(*descriptions))

    def _node(self, key: _CacheKey, parts: list[Schema], field: str) -> Node:
        """Decide which kind of node these parts need, and build it."""
        declared_union = self._find_union(parts)
        if declared_union:
            holder, keyword = declared_union
            return self._union_of_branches(key, parts, holder, keyword, field)

        types = _parts.allowed_types(parts)
        values = _parts.allowed_values(parts)
        if values is not None:
            types = _parts.types_of_values(values, types)
            if "object" in types or "array" in types:  # Strict mode's enums only hold scalars.
                return AnyValue([value for value in values if any(_parts.has_type(value, name) for name in types)])
        if types is None:
            return self._any_value(parts)
        if not types:
            return NoValue(field)
        if len(types) == 1:
            return self._node_of_type(key, types[0], parts, field)
        return self._union_of_types(key, types, parts, field)

    def _find_union(self, parts: list[Schema]) -> tuple[Schema, str] | None:
        """The part and the keyword of the first `anyOf` or `oneOf` whose branches give the value different forms."""
        # Beside `properties`, branches mostly say which of the properties go together. That stays one object.
        if any(part.get("properties") for part in parts):
            return None
        for part in parts:
            for keyword in ("anyOf", "oneOf"):
                if keyword in part:
                    branch_parts = _parts.parts_of(part[keyword], self._root)
                    if any(not _FORM_KEYWORDS.isdisjoint(branch_part) for branch_part in branch_parts):
                        return part, keyword
        return None

    def _union_of_branches(self, key: _CacheKey, parts: list[Schema], holder: Schema, keyword: str, field: str) -> Node:
        """The union `holder[keyword]`. The other constraints go into each branch: A and (B or C) is AB or AC."""
        union = self._nodes[key] = Union(typed=self._typed)
        branches = holder[keyword]
        shared = [self._stripped(part, keyword if part is holder else "") for part in parts]
        union.branches = [self._child([*shared, branch], field) for branch in branches]
        if all(isinstance(branch.node, NoValue) for branch in union.branches):
            return NoValue(field)
        # The wire schema only has `anyOf`. That says less than `oneOf` when a value could match two branches.
        if keyword == "oneOf" and not self._typed and not _parts.are_exclusive(branches, self._root):
            union.description = "Must match exactly one of these forms."
        return union

    def _stripped(self, part: Schema, dropped: str) -> Schema:
        """A part's own constraints, less the keyword `dropped`. Always the same object, so that cache keys match."""
        constraints = {key: value for key, value in part.items() if key != dropped and key not in _NOT_CONSTRAINTS}
        return self._stripped_parts.setdefault((id(part), dropped), constraints)

    def _union_of_types(self, key: _CacheKey, types: list[str], parts: list[Schema], field: str) -> Union:
        """The union for a list of types, such as `["string", "null"]`."""
        union = self._nodes[key] = Union(typed=self._typed)
        for json_type in types:
            branch_key = (*key, json_type)
            branch = self._nodes[branch_key] = self._node_of_type(branch_key, json_type, parts, field)
            union.branches.append(Child(branch))
        return union

    def _node_of_type(self, key: _CacheKey, json_type: str, parts: list[Schema], field: str) -> Node:
        if json_type == "array":
            node = self._array(key, parts, field)
        elif json_type != "object":
            node = self._scalar(json_type, parts)
        elif _parts.is_map(parts, self._root, typed=self._typed):
            node = self._map(key, parts, field)
        else:
            node = self._object(key, parts, field)
        node.description = join_sentences(node.description, self._describe_constraints(parts, json_type))
        return node

    def _describe_constraints(self, parts: list[Schema], json_type: str) -> str:
        """Sentences for the constraints that strict mode never takes."""
        keywords = (*_DESCRIBED_CONSTRAINTS, *_DESCRIBED_CONSTRAINTS_BY_TYPE.get(json_type, ()))
        present = [(keyword, part) for part in parts for keyword in keywords if keyword in part]
        return join_sentences(*(describe_constraint(keyword, part, self._root) for keyword, part in present))

    def _any_value(self, parts: list[Schema]) -> AnyValue:
        """A value with no type. It is sent as JSON text, so all its constraints go into the description."""
        skipped = _NOT_CONSTRAINTS | {"then", "else"}  # Those two are described with their `if`.
        present = [(keyword, part) for part in parts for keyword in part if keyword not in skipped]
        node = AnyValue()
        node.description = join_sentences(
            *(describe_constraint(keyword, part, self._root) for keyword, part in present)
        )
        return node

    def _scalar(self, json_type: str, parts: list[Schema]) -> Node:
        if self._typed and any(part.get("format") == "decimal" for part in parts):
            return DecimalText()

        constraints: Schema = {}
        sentences = []
        for part in parts:
            for keyword in _SCALAR_CONSTRAINTS.get(json_type, ()):
                if keyword not in part:
                    continue
                value = part[keyword]
                # A schema holds each keyword once, so a second, different value has to be described.
                conflicts = keyword in constraints and constraints[keyword] != value
                if conflicts or not self._can_send(keyword, value):
                    sentences.append(describe_constraint(keyword, part, self._root))
                else:
                    constraints.setdefault(keyword, value)
        values = _parts.allowed_values(parts)
        if values is not None and json_type != "null":
            constraints["enum"] = [value for value in values if _parts.has_type(value, json_type)]

        node = Scalar(json_type, constraints, typed=self._typed)
        node.description = join_sentences(*sentences)
        return node

    def _can_send(self, keyword: str, value: Any) -> bool:
        """Whether strict mode takes this constraint on a scalar, and gives it the meaning that was declared."""
        if keyword == "format":
            return value in FORMATS
        if keyword == "pattern":
            # For pydantic \w matches "é". In a JSON Schema it does not, and would keep the model from writing one.
            changes_meaning = self._typed and re.search(r"\\[wWbB]", value)
            return is_plain_pattern(value) and not changes_meaning
        return True

    def _array(self, key: _CacheKey, parts: list[Schema], field: str) -> Node:
        array = self._nodes[key] = Array(
            min_items=int(max(part.get("minItems", 0) for part in parts)),
            max_items=min((int(part["maxItems"]) for part in parts if "maxItems" in part), default=None),
            unique=any(part.get("uniqueItems") for part in parts),
        )
        prefix_length = max(len(part.get("prefixItems", ())) for part in parts)
        # The index just past the prefix stands for all the items that follow it.
        for index in range(prefix_length + 1):
            if array.max_items is not None and index >= array.max_items:
                break
            item = self._child(_parts.item_schemas(index, parts), f"{field}[]")
            if isinstance(item.node, NoValue):  # Nothing can stand here, so the array ends before it.
                array.max_items = index
            elif index < prefix_length:
                array.prefix_items.append(item)
            else:
                array.other_items = item
        if array.max_items is not None and array.min_items > array.max_items:
            return NoValue(field)
        return array

    def _object(self, key: _CacheKey, parts: list[Schema], field: str, *, is_root: bool = False) -> Object | NoValue:
        """An object with every property that any part names, or `NoValue` if a required one cannot be satisfied."""
        node = self._nodes[key] = Object()
        node.title = next((part["title"] for part in parts if "title" in part), "")
        conditional = _parts.conditional_parts(parts, self._root)
        required = _parts.required_names(parts, self._root)

        names = [name for part in [*parts, *conditional] for name in part.get("properties", ())]
        names += [name for part in [*parts, *conditional] for name in part.get("required", ())]
        for name in dict.fromkeys(names):
            schemas = _parts.property_schemas(name, parts, conditional)
            child = self._child(schemas, join_field(field, name))
            if name in required and isinstance(child.node, NoValue):
                return child.node
            defaults = [part["default"] for part in _parts.parts_of(schemas, self._root) if "default" in part]
            node.properties[name] = Property(child, name in required, defaults[0] if defaults else NO_DEFAULT)

        # A union at the root is merged into this one object, so a branch that takes other keys must open it.
        if _parts.allows_extra_keys(parts, conditional if is_root else []):
            node.extra = Map()
            self._fill_map(node.extra, parts, field)
        return node

    def _map(self, key: _CacheKey, parts: list[Schema], field: str) -> Map:
        node = self._nodes[key] = Map()
        self._fill_map(node, parts, field)
        required = [name for part in parts for name in part.get("required", ())]
        if required:
            node.description = f"Needs the keys {', '.join(required)}."
        return node

    def _fill_map(self, node: Map, parts: list[Schema], field: str) -> None:
        """Compile the keys and the values of a map."""
        key_schemas = [_STRING, *(part["propertyNames"] for part in parts if "propertyNames" in part)]
        value_schemas = _parts.extra_value_schemas(parts)
        by_pattern = {pattern: sub for part in parts for pattern, sub in part.get("patternProperties", {}).items()}
        pairing = ""
        if by_pattern:
            # All entries share one schema on the wire. So a value may be that of any pattern, and where that leaves a
            # choice, a sentence says which values go with which keys.
            branches = list(by_pattern.values())
            takes_other_keys = bool(value_schemas) and False not in value_schemas
            if takes_other_keys:
                branches.append({"allOf": value_schemas})
            else:
                key_schemas.append({"pattern": "|".join(by_pattern)})
            value_schemas = [{"anyOf": branches}]
            if len(branches) > 1:
                pairing = describe_constraint("patternProperties", {"patternProperties": by_pattern}, self._root)
        node.keys = self._child(key_schemas, f"{field}[]")
        node.values = self._child(value_schemas, f"{field}[]")
        node.values.description = join_sentences(node.values.description, pairing)
