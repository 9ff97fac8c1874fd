"""Rewrites a JSON Schema of any draft, or of OpenAPI's dialect, in one normal form.

Code that reads the normal form has one spelling to handle, and can trust it. A normal schema is a private copy, in
draft 2020-12, in which:

- every keyword is known, and its value has the right type;
- `type` is always a list, and OpenAPI's `nullable` has become an `anyOf` with null;
- the root always has `$defs`, and every `$ref` is `#/$defs/NAME`;
- references form a cycle only through a property or an item, so following them for one value always ends.

For example:

    {"properties": {"to": {"$ref": "#/definitions/City"}}, "definitions": {"City": {"type": "string", "x-ui": 1}}}
    {"properties": {"to": {"$ref": "#/$defs/City"}}, "$defs": {"City": {"type": ["string"]}}}
"""

import json
import re
from collections import deque
from typing import Any, TypeAlias

from callwarden.schema._drafts import is_old_draft, upgrade
from callwarden.schema._errors import SchemaError, clip, join_field, quote
from callwarden.schema._json import is_deeper
from callwarden.schema._keywords import (
    ANNOTATIONS,
    SUBSCHEMA_LISTS,
    SUBSCHEMA_MAPS,
    SUBSCHEMA_OF_MEMBERS,
    SUBSCHEMA_OF_SELF,
    known_keywords,
)
from callwarden.schema._references import Resolver

Schema: TypeAlias = dict[str, Any]

MAX_NESTING = 100  # Keeps the recursive code that reads a schema within the interpreter's recursion limit.
# The most subschemas that may apply to one value. Each reference can double their number, so a short schema could
# otherwise keep a validator busy for ever.
MAX_ALTERNATIVES = 10_000


class _NormalSchema(dict[str, Any]):
    """Marks a schema as normal, so that it is not rewritten again. Its readers share it and must not change it."""


def normalise(schema: Schema) -> Schema:
    """The normal form of a schema. The argument is not changed. Raises `SchemaError`."""
    if isinstance(schema, _NormalSchema):
        return schema
    return _NormalSchema(_Normaliser(copied(schema)).run())


def target(root: Schema, reference: str) -> Any:
    """What a `$ref` of the normal schema `root` points to."""
    return root["$defs"][reference.removeprefix("#/$defs/")]


def subschemas(schema: Schema) -> list[Any]:
    """The schemas directly inside a normal one."""
    found = [schema[keyword] for keyword in (*SUBSCHEMA_OF_SELF, *SUBSCHEMA_OF_MEMBERS) if keyword in schema]
    for keyword in SUBSCHEMA_LISTS:
        found += schema.get(keyword, ())
    for keyword in (*SUBSCHEMA_MAPS, "$defs"):
        found += schema.get(keyword, {}).values()
    return found


def copied(schema: Any) -> Any:
    """A deep copy made of JSON values only. Raises `SchemaError` for anything else, or if it is nested too deeply."""
    try:
        # Encoding the text is what refuses a lone surrogate.
        copy = json.loads(json.dumps(schema, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError) as error:
        raise SchemaError("", f"is not JSON ({error})", "use JSON values only") from None
    except RecursionError:
        raise _too_deep() from None
    if is_deeper(copy, MAX_NESTING):
        raise _too_deep()
    return copy


def _too_deep() -> SchemaError:
    return SchemaError("", f"is nested more than {MAX_NESTING} levels deep", "flatten it")


class _Normaliser:
    """Rewrites one schema. A `field` argument is the path of a subschema, and is only used in error messages."""

    def __init__(self, source: Schema) -> None:
        self._source = source
        self._old_draft = is_old_draft(source)
        self._resolver = Resolver(source, old_draft=self._old_draft)
        self._definitions: Schema = {}
        self._definition_names: dict[int, str] = {}
        """For each target of a reference, by `id()`, its name in `$defs`."""
        self._pending: deque[tuple[str, Any, str]] = deque()
        """The name, source and field of each definition that is still to be rewritten."""
        self._rewritten: list[Schema] = []
        self._fields: dict[int, str] = {}
        """For each rewritten subschema, by `id()`, its field."""
        self._alternative_counts: dict[int, int] = {}

    def run(self) -> Schema:
        root: Schema = self._rewrite(self._source, "")
        while self._pending:
            name, source, field = self._pending.popleft()
            self._definitions[name] = self._rewrite(source, field)
        root["$defs"] = self._definitions
        for schema in self._rewritten:
            self._count_alternatives(schema, root, ancestors=())
        return root

    def _rewrite(self, source: Any, field: str) -> Any:
        if isinstance(source, bool):  # `true` and `false` are schemas too: any value, and none.
            return source
        if not isinstance(source, dict):
            raise SchemaError(field, f"is {clip(quote(source), 40)}, not a schema", 'write {"type": ...}')

        schema = known_keywords(upgrade(source, old_draft=self._old_draft), field)
        if "$ref" in schema:
            schema["$ref"] = self._move_to_definitions(schema["$ref"], source, field)
        for keyword, value in schema.items():
            if keyword in SUBSCHEMA_OF_SELF:
                schema[keyword] = self._rewrite(value, field)
            elif keyword in SUBSCHEMA_OF_MEMBERS:
                schema[keyword] = self._rewrite(value, f"{field}[]")
            elif keyword in SUBSCHEMA_LISTS:
                schema[keyword] = [self._rewrite(sub, field) for sub in value]
            elif keyword in SUBSCHEMA_MAPS:
                schema[keyword] = {name: self._rewrite(sub, join_field(field, name)) for name, sub in value.items()}
        self._rewritten.append(schema)
        self._fields[id(schema)] = field

        if source.get("nullable") is True:
            annotations = {keyword: schema.pop(keyword) for keyword in list(schema) if keyword in ANNOTATIONS}
            return {"anyOf": [schema, {"type": ["null"]}], **annotations}
        return schema

    def _move_to_definitions(self, reference: str, holder: Schema, field: str) -> str:
        """Give the target of a reference an entry in `$defs`, once, and return the reference to that entry."""
        found = self._resolver.resolve(reference, holder, field)
        if id(found) not in self._definition_names:
            last_step = reference.rpartition("/")[2].lstrip("#")
            name = re.sub(r"\W", "_", last_step, flags=re.ASCII)[:48] or "Root"
            if name in self._definitions:
                name = f"{name}_{len(self._definitions)}"
            self._definition_names[id(found)] = name
            # The target is rewritten later, because it may hold this very reference. Until then `true` keeps its name.
            self._definitions[name] = True
            self._pending.append((name, found, field))
        return f"#/$defs/{self._definition_names[id(found)]}"

    def _count_alternatives(self, schema: Any, root: Schema, ancestors: tuple[int, ...]) -> int:
        """Count the subschemas that apply to one value. Raises `SchemaError` if they are endless or too many."""
        if isinstance(schema, bool):
            return 1
        if id(schema) in self._alternative_counts:
            return self._alternative_counts[id(schema)]

        field = self._fields.get(id(schema), "")
        if id(schema) in ancestors or len(ancestors) > MAX_NESTING:
            problem = "is an endless chain of references"
            raise SchemaError(field, problem, "let it recur only through a property or an item")
        count = 1
        for subschema in _subschemas_of_same_value(schema, root):
            count += self._count_alternatives(subschema, root, (*ancestors, id(schema)))
        if count > MAX_ALTERNATIVES:
            raise SchemaError(field, f"expands to over {MAX_ALTERNATIVES:,} alternatives", "simplify its unions")
        self._alternative_counts[id(schema)] = count
        return count


def _subschemas_of_same_value(schema: Schema, root: Schema) -> list[Any]:
    """The subschemas that apply to the value itself, and not to its items or properties."""
    found = [sub for keyword in ("allOf", "anyOf", "oneOf") for sub in schema.get(keyword, ())]
    found += [schema[keyword] for keyword in SUBSCHEMA_OF_SELF if keyword in schema]
    found += schema.get("dependentSchemas", {}).values()
    if "$ref" in schema:
        found.append(target(root, schema["$ref"]))
    return found
