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

# These keys of a core schema hold the user's own data, which must not be taken for more schemas.
_DATA_KEYS = ("default", "metadata", "serialization", "config", "expected", "members")
_NO_LABEL = ""


def validator_following_labels(schema: Any) -> SchemaValidator:
    """A validator for a core schema, in which a labelled object is only tried against the class that it names."""
    definitions = {definition["ref"]: definition for definition in schema.get("definitions", ())}
    # By default pydantic would reuse each model's own validator, whose unions are the original ones.
    return SchemaValidator(_replace_unions(schema, definitions), _use_prebuilt=False)


def _replace_unions(value: Any, definitions: dict[str, Any]) -> Any:
    """A copy of a core schema, or of any piece of one, with its unions replaced."""
    if type(value) in (list, tuple):
        return type(value)(_replace_unions(member, definitions) for member in value)
    if type(value) is not dict:
        return value

    # A dict may also map the names of fields to their schemas, and one of those fields may be called "type".
    is_schema = isinstance(value.get("type"), str)
    copy = {}
    for key, member in value.items():
        is_data = is_schema and key in _DATA_KEYS
        copy[key] = member if is_data else _replace_unions(member, definitions)
    if is_schema and value["type"] == "union":
        return _tagged_by_label(copy, definitions)
    return copy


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
