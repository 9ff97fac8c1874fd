"""Any draft of JSON Schema, or OpenAPI's dialect, rewritten as one form of draft 2020-12.

The result is a copy with known keywords only. Each `$ref` is `#/$defs/NAME`, and nothing is ever fetched.
"""

import json
import re
from typing import Any, TypeAlias
from urllib.parse import unquote, urljoin

from callwarden.schema._errors import SchemaError, child, clip, quote
from callwarden.schema._json import is_deeper

Schema: TypeAlias = dict[str, Any]

TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
NOTES = frozenset({"description", "title", "default", "examples", "deprecated"})
MAX_NESTING = 100
MAX_ALTERNATIVES = 10_000  # Subschemas that apply to one value. References can double them at each step.

_IN_PLACE = ("not", "if", "then", "else")
_ONE = (*_IN_PLACE, "items", "contains", "unevaluatedItems")
_ONE_FOR_KEYS = ("additionalProperties", "propertyNames", "unevaluatedProperties")
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_MAPS = ("properties", "patternProperties", "dependentSchemas")
_COUNTS = ("Length", "Items", "Properties", "Contains")
_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_SHAPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys((*_NUMBERS, *(end + name for end in ("min", "max") for name in _COUNTS)), (int, float)),
    **dict.fromkeys((*_LISTS, "enum", "required"), (list,)),
    **dict.fromkeys((*_MAPS, "dependentRequired"), (dict,)),
    **dict.fromkeys((*_ONE, *_ONE_FOR_KEYS), (dict, bool)),
    **dict.fromkeys(("pattern", "format", "$ref"), (str,)),
    "uniqueItems": (bool,),
    "type": (list,),
}
_PATTERN_PIECES = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]")
_EXPECTED = {int: "a number", list: "a list", dict: "an object", str: "text", bool: "true or false"}


def copied(schema: Any) -> Any:
    """A private copy, made of JSON values alone."""
    try:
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


class _Normal(dict[str, Any]):
    """A schema that is known to be normal. Nothing changes one, so its readers may share it."""


def normalise(schema: Schema) -> Schema:
    return schema if isinstance(schema, _Normal) else _Normal(_Normaliser(copied(schema)).run())


def target(root: Schema, reference: str) -> Any:
    """What a reference of a normal schema points to."""
    return root["$defs"][reference.removeprefix("#/$defs/")]


def subschemas(schema: Schema) -> list[Any]:
    """The schemas directly inside a normal one."""
    members = [schema[keyword] for keyword in (*_ONE, *_ONE_FOR_KEYS) if keyword in schema]
    members += [member for keyword in _LISTS for member in schema.get(keyword, ())]
    return members + [member for keyword in (*_MAPS, "$defs") for member in schema.get(keyword, {}).values()]


class _Normaliser:
    def __init__(self, source: Schema) -> None:
        self.source = source
        self.old = bool(re.search(r"draft-0[3-7]", str(source.get("$schema"))))
        self.places: dict[str, Any] = {"": source}  # Resources and anchors, by address.
        self.bases: dict[int, str] = {}
        self.names: dict[int, str] = {}
        self.defs: Schema = {}
        self.waiting: list[tuple[str, Any, str]] = []
        self.made: list[Schema] = []
        self.fields: dict[int, str] = {}
        self.sizes: dict[int, int] = {}

    def run(self) -> Schema:
        self.index(self.source, "")
        root: Schema = self.rewrite(self.source, "")
        for name, source, field in self.waiting:  # Grows as it goes.
            self.defs[name] = self.rewrite(source, field)
        root["$defs"] = self.defs
        for schema in self.made:
            self.size(schema, root, ())
        return root

    def index(self, node: Any, base: str) -> None:
        if isinstance(node, dict):
            if isinstance(own := node.get("$id", node.get("id") if self.old else None), str):
                address = _join(base, own).removesuffix("#")
                self.places.setdefault(address, node)
                base = address.partition("#")[0]
            for keyword in ("$anchor", "$dynamicAnchor"):
                if isinstance(node.get(keyword), str):
                    self.places[f"{base}#{node[keyword]}"] = node
            self.bases[id(node)] = base
        for member in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
            if type(member) in (dict, list):
                self.index(member, base)

    def rewrite(self, source: Any, field: str) -> Any:
        if isinstance(source, bool):
            return source
        if not isinstance(source, dict):
            raise SchemaError(field, f"is {clip(quote(source), 40)}, not a schema", 'write {"type": ...}')
        schema = _known(_modern(source, self.old), field)
        if "$ref" in schema:
            schema["$ref"] = self.hoist(schema["$ref"], self.bases.get(id(source), ""), field)
        for keyword, value in schema.items():
            if keyword in _IN_PLACE:
                schema[keyword] = self.rewrite(value, field)
            elif keyword in _ONE or keyword in _ONE_FOR_KEYS:
                schema[keyword] = self.rewrite(value, f"{field}[]")
            elif keyword in _LISTS:
                schema[keyword] = [self.rewrite(member, field) for member in value]
            elif keyword in _MAPS:
                schema[keyword] = {name: self.rewrite(member, child(field, name)) for name, member in value.items()}
        self.made.append(schema)
        self.fields[id(schema)] = field
        if source.get("nullable") is not True:
            return schema
        notes = {keyword: schema.pop(keyword) for keyword in list(schema) if keyword in NOTES}
        return {"anyOf": [schema, {"type": ["null"]}], **notes}

    def hoist(self, reference: str, base: str, field: str) -> str:
        found = self.find(reference, base, field)
        if id(found) not in self.names:
            name = re.sub(r"\W", "_", reference.rpartition("/")[2].lstrip("#"), flags=re.ASCII)[:48] or "Root"
            if name in self.defs:
                name = f"{name}_{len(self.defs)}"
            self.names[id(found)], self.defs[name] = name, True
            self.waiting.append((name, found, field))
        return f"#/$defs/{self.names[id(found)]}"

    def find(self, reference: str, base: str, field: str) -> Any:
        address = _join(base, reference)
        resource, _, pointer = address.partition("#")
        if resource not in self.places:
            problem = f"refers to {reference}, which is outside the schema and is never fetched"
            raise SchemaError(field, problem, "copy it into $defs")
        try:
            if pointer and not pointer.startswith("/"):
                return self.places[address]
            found = self.places[resource]
            for step in unquote(pointer).split("/")[1:]:
                found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            raise SchemaError(field, f"refers to {reference}, which does not exist", "add it or fix the $ref") from None
        return found

    def size(self, schema: Any, root: Schema, above: tuple[int, ...]) -> int:
        """Count the subschemas that apply to one value, refusing what no validator would finish."""
        if isinstance(schema, bool):
            return 1
        if id(schema) not in self.sizes:
            field = self.fields.get(id(schema), "")
            if id(schema) in above or len(above) > MAX_NESTING:
                problem = "is an endless chain of references"
                raise SchemaError(field, problem, "let it recur only through a property or an item")
            members = [member for keyword in ("allOf", "anyOf", "oneOf") for member in schema.get(keyword, ())]
            members += [schema[keyword] for keyword in _IN_PLACE if keyword in schema]
            members += schema.get("dependentSchemas", {}).values()
            members += [target(root, schema["$ref"])] if "$ref" in schema else []
            self.sizes[id(schema)] = 1 + sum(self.size(member, root, (*above, id(schema))) for member in members)
            if self.sizes[id(schema)] > MAX_ALTERNATIVES:
                raise SchemaError(field, f"expands to over {MAX_ALTERNATIVES:,} alternatives", "simplify its unions")
        return self.sizes[id(schema)]


def _join(base: str, reference: str) -> str:
    try:
        return base + reference if reference.startswith("#") else urljoin(base, reference)
    except ValueError:
        return reference


def _modern(source: Schema, old: bool) -> Schema:
    """One level of a schema, with the forms of older drafts replaced."""
    # Generators write null for a keyword that they mean to leave out.
    schema = {key: value for key, value in source.items() if value is not None or key in ("const", "default")}
    if old and "$ref" in schema:  # Up to draft 7, a reference hides its siblings.
        return {key: value for key, value in schema.items() if key in NOTES or key == "$ref"}
    for keyword in ("$dynamicRef", "$recursiveRef"):
        if keyword in schema:
            schema.setdefault("$ref", schema[keyword])
    if isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"]]
    # OpenAI's guide makes an enum optional by naming null in its type alone.
    kinds, values = schema.get("type"), schema.get("enum")
    if isinstance(kinds, list) and "null" in kinds and isinstance(values, list) and None not in values:
        schema["enum"] = [*values, None]
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.get("additionalItems", True)
    if schema.get("prefixItems") == []:
        del schema["prefixItems"]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if isinstance(dependencies := schema.get("dependencies"), dict):
        for name, needs in dependencies.items():
            keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
            schema[keyword] = {**schema.get(keyword, {}), name: needs}
    if isinstance(schema.get("required"), bool):  # Draft 3 marks the property itself; its parent reads that.
        del schema["required"]
    if isinstance(properties := schema.get("properties"), dict) and isinstance(schema.get("required", []), list):
        marked = [name for name, sub in properties.items() if isinstance(sub, dict) and sub.get("required") is True]
        if marked:
            schema["required"] = [*schema.get("required", []), *marked]
    if isinstance(schema.get("pattern"), str):
        schema["pattern"] = _PATTERN_PIECES.sub(_respelled, schema["pattern"])
    if "example" in schema:
        schema.setdefault("examples", [schema["example"]])
    return schema


def _respelled(piece: re.Match[str]) -> str:
    """Python's anchors, and the dash of `[\\w-.]`, which browsers take and stricter engines refuse."""
    if piece[0].startswith("["):
        return re.sub(r"(\\[wds])-(?!\]$)|\\.", lambda m: f"{m[1]}\\-" if m[1] else m[0], piece[0])
    return {"\\A": "^", "\\Z": "$"}.get(piece[0], piece[0])


def _known(schema: Schema, field: str) -> Schema:
    """The keywords that mean something, each checked for its own type."""
    known = {key: value for key, value in schema.items() if key in _SHAPES or key in ("const", "default")}
    for keyword, value in known.items():
        if keyword in _SHAPES and type(value) not in _SHAPES[keyword]:
            raise SchemaError(
                field, f"has {keyword}: {clip(quote(value), 40)}", f"give {_EXPECTED[_SHAPES[keyword][0]]}"
            )
    if unknown := [name for name in known.get("type", ()) if name not in TYPES]:
        raise SchemaError(field, f"has the unknown type {quote(unknown[0])}", f"use one of {', '.join(TYPES)}")
    for names in (known.get("required", []), *known.get("dependentRequired", {}).values()):
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise SchemaError(field, f"requires {clip(quote(names), 40)}", "list property names")
    for keyword in ("required", "type"):
        if keyword in known:
            known[keyword] = list(dict.fromkeys(known[keyword]))
    notes = {"description": str, "title": str, "examples": list, "deprecated": bool}
    return known | {key: schema[key] for key, kind in notes.items() if isinstance(schema.get(key), kind)}
