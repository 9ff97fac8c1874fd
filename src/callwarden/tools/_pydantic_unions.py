"""Makes pydantic build, in a union of classes, the class that the model chose.

Take `Cancel | Refund`, where both have an `id` and `Refund` also has an optional `cents`. In strict mode a model that
means a full refund sends `{"id": 1, "cents": null}`. Decoding drops the null, and from `{"id": 1}` pydantic could
build a `Cancel`. So the decoder returns a `LabelledObject`: a dict that carries the title of the class that it matched.

Here each union in pydantic's internal description of the types, the *core schema*, is replaced by a tagged union whose
tag is that label. A value with no label goes to the original union.
"""

from typing import Any

from pydantic_core import SchemaValidator, core_schema

from callwarden.schema._unions import LabelledObject
from callwarden.tools._core_schema import rewrite, validator_of

_NO_LABEL = ""


def validator_following_labels(schema: Any) -> SchemaValidator:
    """A validator for a core schema, in which a labelled object is only tried against the class that it names."""
    definitions = {definition["ref"]: definition for definition in schema.get("definitions", ())}

    def replace_union(part: dict[str, Any]) -> Any:
        return _tagged_by_label(part, definitions) if part["type"] == "union" else part

    return validator_of(rewrite(schema, replace_union))


def _tagged_by_label(union: dict[str, Any], definitions: dict[str, Any]) -> Any:
    by_title = {}
    for choice in union["choices"]:
        branch = choice[0] if isinstance(choice, tuple) else choice  # A choice may be a pair of a schema and a name.
        title = _class_title(branch, definitions)
        if title:
            by_title[title] = branch

    def tag_of(value: Any) -> str:
        if isinstance(value, LabelledObject) and value.title in by_title:
            return value.title
        return _NO_LABEL

    reference = union.pop("ref", None)  # Whatever referred to the union must now reach its replacement.
    return core_schema.tagged_union_schema({**by_title, _NO_LABEL: union}, tag_of, ref=reference)


def _class_title(schema: Any, definitions: dict[str, Any]) -> str:
    """The title that a class has in the JSON Schema, looking through references and wrappers. Empty for other types."""
    if "cls" in schema:
        return str(schema.get("config", {}).get("title") or schema["cls"].__name__)
    inner = definitions.get(schema["schema_ref"]) if "schema_ref" in schema else schema.get("schema")
    return _class_title(inner, definitions) if inner else ""
