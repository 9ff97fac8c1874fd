"""Answers questions about one value from all the schemas that apply to it.

Through `$ref` and `allOf`, several schemas can apply to the same value at once. Each is called a *part*, and the value
must satisfy them all. This schema has three parts: itself, the target of its reference, and the member of its `allOf`.

    {"$ref": "#/$defs/Quantity", "allOf": [{"maximum": 10}], "description": "How many to ship."}

Everything here reads a schema in normal form, in which `type` is a list and each `$ref` points into `root["$defs"]`.
"""

from collections import deque
from typing import Any

from callwarden.schema._json import equality_key, json_type_of
from callwarden.schema._keywords import JSON_TYPES
from callwarden.schema._normal import Schema, target

_EXTRA_KEY_KEYWORDS = ("additionalProperties", "unevaluatedProperties")
# Many schemas leave out `type` where these keywords make it obvious.
_KEYWORDS_IMPLYING_TYPE = {
    "object": {"properties", "additionalProperties", "patternProperties", "propertyNames", "required"},
    "array": {"items", "prefixItems"},
}
_UNSATISFIABLE: Schema = {"type": []}


def parts_of(schemas: list[Any], root: Schema) -> list[Schema]:
    """These schemas and all that they include through `$ref` and `allOf`, each once, depth first.

    Every part is a dict: `true` asks for nothing and is left out, and `false` becomes a schema that allows no type.
    """
    parts: dict[int, Schema] = {}
    stack = schemas[::-1]
    while stack:
        schema = stack.pop()
        if schema is True:
            continue
        if schema is False or schema.get("not") in (True, {}):
            schema = _UNSATISFIABLE
        if id(schema) in parts:
            continue
        parts[id(schema)] = schema
        stack += reversed(schema.get("allOf", ()))
        if "$ref" in schema:
            stack.append(target(root, schema["$ref"]))
    return list(parts.values())


def conditional_parts(parts: list[Schema], root: Schema) -> list[Schema]:
    """The schemas that apply to the same value in some cases only, such as a branch of `anyOf` or a `then`."""
    found: dict[int, Schema] = {}
    queue = deque(parts)
    while queue:
        part = queue.popleft()
        cases = [*part.get("anyOf", ()), *part.get("oneOf", ()), *part.get("dependentSchemas", {}).values()]
        cases += [part[keyword] for keyword in ("if", "then", "else") if keyword in part]
        for case in parts_of(cases, root):
            if id(case) not in found:
                found[id(case)] = case
                queue.append(case)
    return list(found.values())


def allowed_types(parts: list[Schema]) -> list[str] | None:
    """The JSON types that every part allows. None if no part says, and empty if they contradict each other."""
    declared = [set(part["type"]) for part in parts if "type" in part]
    if not declared:
        implied = [
            json_type
            for json_type, keywords in _KEYWORDS_IMPLYING_TYPE.items()
            if any(not keywords.isdisjoint(part) for part in parts)
        ]
        return implied or None

    # Every integer is a number. So "number" and "integer" have "integer" in common, and a list needs only "number".
    for types in declared:
        if "number" in types:
            types.add("integer")
    common = set.intersection(*declared)
    if "number" in common:
        common.remove("integer")
    return [json_type for json_type in JSON_TYPES if json_type in common]


def allowed_values(parts: list[Schema]) -> list[Any] | None:
    """The values that every `enum` and `const` allows. None if there is neither."""
    enums = [part["enum"] for part in parts if "enum" in part]
    enums += [[part["const"]] for part in parts if "const" in part]
    if not enums:
        return None
    common = set.intersection(*(set(map(equality_key, enum)) for enum in enums))
    distinct = {equality_key(value): value for value in enums[0]}
    return [value for key, value in distinct.items() if key in common]


def has_type(value: Any, json_type: str) -> bool:
    if json_type == "integer":
        return json_type_of(value) == "number" and value == int(value)
    return json_type_of(value) == json_type


def types_of_values(values: list[Any], allowed: list[str] | None) -> list[str]:
    """The types that an enum's values have, among the allowed ones. Numbers get the narrower type that fits all."""
    types = [json_type for json_type in allowed or JSON_TYPES if any(has_type(value, json_type) for value in values)]
    if "number" in types and "integer" in types:
        all_whole = all(has_type(value, "integer") for value in values if has_type(value, "number"))
        types.remove("number" if all_whole else "integer")
    return types


def are_exclusive(branches: list[Any], root: Schema) -> bool:
    """Whether the branches of a union have different types, so that a value matches at most one.

    Branches that list their values are taken to overlap with no other.
    """
    types: list[str] = []
    for branch in branches:
        parts = parts_of([branch], root)
        if allowed_values(parts) is not None:
            continue
        branch_types = allowed_types(parts)
        if branch_types is None:
            return False
        types += branch_types
    if "number" in types and "integer" in types:
        return False
    return len(set(types)) == len(types)


def required_names(parts: list[Schema], root: Schema) -> set[str]:
    """The properties that are always required: by a part, or by every branch of one of its unions."""
    names = {name for part in parts for name in part.get("required", ())}
    for part in parts:
        for keyword in ("anyOf", "oneOf"):
            by_branch = [required_names(parts_of([branch], root), root) for branch in part.get(keyword, ())]
            if by_branch:
                names |= set.intersection(*by_branch)
    return names


def property_schemas(name: str, parts: list[Schema], conditional: list[Schema]) -> list[Any]:
    """The schemas that apply to one property of an object.

    A property that only `conditional` parts declare may match any of their declarations.
    """
    schemas = []
    is_declared = False
    for part in parts:
        if name in part.get("properties", ()):
            schemas.append(part["properties"][name])
            is_declared = True
        elif "additionalProperties" in part and not part.get("patternProperties"):
            schemas.append(part["additionalProperties"])
    if not is_declared:
        declarations = [part["properties"][name] for part in conditional if name in part.get("properties", ())]
        schemas += [{"anyOf": declarations}] if len(declarations) > 1 else declarations
    return schemas


def item_schemas(index: int, parts: list[Schema]) -> list[Any]:
    """The schemas that apply to the item of an array at this index."""
    is_past_prefix = all(index >= len(part.get("prefixItems", ())) for part in parts)
    if is_past_prefix and not any("items" in part for part in parts):
        return [part.get("unevaluatedItems", True) for part in parts]
    schemas = []
    for part in parts:
        prefix = part.get("prefixItems", ())
        schemas.append(prefix[index] if index < len(prefix) else part.get("items", True))
    return schemas


def extra_value_schemas(parts: list[Schema]) -> list[Any]:
    """The schemas that the parts give to the values of keys that they do not name. `false` forbids such keys."""
    return [part[keyword] for part in parts for keyword in _EXTRA_KEY_KEYWORDS if keyword in part]


def is_map(parts: list[Schema], root: Schema, *, typed: bool) -> bool:
    """Whether an object has only keys of the model's choosing. `typed` says that it comes from a Python type."""
    if any(part.get("properties") for part in [*parts, *conditional_parts(parts, root)]):
        return False
    if any(part.get("patternProperties") for part in parts):
        return True
    extra_values = extra_value_schemas(parts)
    if extra_values:
        return False not in extra_values
    # The object names no key, and says nothing of others. It would be useless unless it took any key. The exception
    # is a Python class with no fields, which really is empty.
    is_empty_class = typed and any("properties" in part for part in parts)
    return not is_empty_class


def allows_extra_keys(parts: list[Schema], conditional: list[Schema]) -> bool:
    """Whether an object with named properties says that it takes others too. If it is silent, it does not."""
    if any(part.get("patternProperties") for part in parts):
        return True
    if any(part.get("additionalProperties") is False for part in parts):
        return False
    return any(schema is not False for schema in extra_value_schemas([*parts, *conditional]))
