"""Rewrites the spellings of older JSON Schema drafts, and some common slips, as draft 2020-12 spells them.

Published tool definitions use every draft, and often mix them. So each old spelling is accepted whatever `$schema`
says, with one exception: the keywords beside a `$ref` count in new drafts and are ignored in old ones.
"""

import re
from typing import Any

from callwarden.schema._keywords import ANNOTATIONS

# The pieces of a regular expression that may need another spelling: an escape, or a whole character class.
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]")
# Inside a class: \w, \d or \s before a dash that does not end the class. The second branch skips other escapes.
_SHORTHAND_BEFORE_DASH = re.compile(r"(\\[wds])-(?!\]$)|\\.")
_PYTHON_ANCHORS = {"\\A": "^", "\\Z": "$"}


def is_old_draft(root: dict[str, Any]) -> bool:
    """Whether the schema says that it follows draft 7 or an earlier one."""
    return bool(re.search(r"draft-0[3-7]", str(root.get("$schema"))))


def upgrade(source: dict[str, Any], *, old_draft: bool) -> dict[str, Any]:
    """A copy of one level of a schema in the spelling of draft 2020-12, with `type` as a list.

    Its subschemas are left as they are.
    """
    # Some generators write null for a keyword that they mean to leave out.
    schema = {key: value for key, value in source.items() if value is not None or key in ("const", "default")}
    if old_draft and "$ref" in schema:
        return {key: value for key, value in schema.items() if key in ANNOTATIONS or key == "$ref"}

    for keyword in ("$dynamicRef", "$recursiveRef"):
        if keyword in schema:
            schema.setdefault("$ref", schema[keyword])
    if isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"]]
    _add_null_to_enum(schema)
    _upgrade_tuple(schema)
    _upgrade_exclusive_bounds(schema)
    _upgrade_dependencies(schema)
    _upgrade_required(schema)
    if isinstance(schema.get("pattern"), str):
        schema["pattern"] = _ESCAPE_OR_CLASS.sub(_portable_spelling, schema["pattern"])
    if "example" in schema:  # OpenAPI's spelling.
        schema.setdefault("examples", [schema["example"]])
    return schema


def _add_null_to_enum(schema: dict[str, Any]) -> None:
    """OpenAI's guide makes an enum optional by listing null in `type` only. JSON Schema needs it in `enum` too."""
    types = schema.get("type")
    values = schema.get("enum")
    if isinstance(types, list) and "null" in types and isinstance(values, list) and None not in values:
        schema["enum"] = [*values, None]


def _upgrade_tuple(schema: dict[str, Any]) -> None:
    """Older drafts write a tuple as a list under `items`, and the items that follow it under `additionalItems`."""
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema["items"]
        schema["items"] = schema.get("additionalItems", True)
    if schema.get("prefixItems") == []:
        del schema["prefixItems"]


def _upgrade_exclusive_bounds(schema: dict[str, Any]) -> None:
    """Draft 4 writes `"exclusiveMinimum": 0` as `"minimum": 0, "exclusiveMinimum": true`."""
    for bound, exclusive_bound in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive_bound), bool):
            is_exclusive = schema.pop(exclusive_bound)
            if is_exclusive and bound in schema:
                schema[exclusive_bound] = schema.pop(bound)


def _upgrade_dependencies(schema: dict[str, Any]) -> None:
    """`dependencies` was split into one keyword for lists of names and one for schemas."""
    dependencies = schema.get("dependencies")
    if isinstance(dependencies, dict):
        for name, dependency in dependencies.items():
            keyword = "dependentRequired" if isinstance(dependency, list) else "dependentSchemas"
            schema[keyword] = {**schema.get(keyword, {}), name: dependency}


def _upgrade_required(schema: dict[str, Any]) -> None:
    """Draft 3 writes `"required": true` on the property itself. That moves to the list of the object that holds it."""
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    properties = schema.get("properties")
    required = schema.get("required", [])
    if isinstance(properties, dict) and isinstance(required, list):
        marked = [name for name, sub in properties.items() if isinstance(sub, dict) and sub.get("required") is True]
        if marked:
            schema["required"] = [*required, *marked]


def _portable_spelling(match: re.Match[str]) -> str:
    r"""Replace Python's `\A` and `\Z`, and escape the dash of `[\w-.]`, which strict regex engines refuse."""
    piece = match[0]
    if piece.startswith("["):
        return _SHORTHAND_BEFORE_DASH.sub(_escape_dash, piece)
    return _PYTHON_ANCHORS.get(piece, piece)


def _escape_dash(match: re.Match[str]) -> str:
    shorthand = match[1]
    return f"{shorthand}\\-" if shorthand else match[0]
