"""Small constructors for the pieces of a strict schema. None of them changes its arguments."""

from callwarden.schema._errors import quote
from callwarden.schema._normal import Schema
from callwarden.schema._words import join_sentences


def closed_object(properties: Schema) -> Schema:
    """The only kind of object that strict mode takes: every property is required, and no other is allowed."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def described(schema: Schema, *, before: str = "", after: str = "") -> Schema:
    """The schema with sentences added before and after its own description."""
    description = join_sentences(before, schema.get("description", ""), after)
    if not description:
        return schema
    if "$ref" in schema:  # Strict mode allows no keyword beside `$ref`.
        return {"anyOf": [schema], "description": description}
    return {**schema, "description": description}


def without_description(schema: Schema) -> Schema:
    return {keyword: value for keyword, value in schema.items() if keyword != "description"}


def any_of(schemas: list[Schema]) -> Schema:
    """The shortest schema that accepts any of these: nested unions are flattened, and repeats are dropped."""
    branches: list[Schema] = []
    for schema in schemas:
        branches += schema["anyOf"] if schema.keys() == {"anyOf"} else [schema]
    # Comparing whole schemas is slow, and branches of different types cannot be equal.
    types = {str(branch.get("type")) for branch in branches}
    if len(types) < len(branches):
        branches = list({quote(branch): branch for branch in branches}.values())
    return branches[0] if len(branches) == 1 else {"anyOf": branches}


def or_null(schema: Schema) -> Schema:
    """The schema made nullable. Its description moves out to the union, since it describes the whole field."""
    nullable = any_of([without_description(schema), {"type": "null"}])
    return described(nullable, before=schema.get("description", ""))


def without_null(schema: Schema) -> Schema:
    """A union without its null branch, if it has others. Any other schema is unchanged."""
    branches = [branch for branch in schema.get("anyOf", ()) if branch.get("type") != "null"]
    if not branches:
        return schema
    return described(any_of(branches), before=schema.get("description", ""))
