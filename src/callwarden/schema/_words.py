"""Puts JSON Schema constraints into English.

The same words serve twice. They tell the model about a constraint that strict mode refuses ("Expects no repeated
item."), and they say what was wrong with a value ("expected at most 5 characters").
"""

from collections.abc import Iterable
from typing import Any

from callwarden.schema._errors import clip, quote
from callwarden.schema._keywords import ANNOTATIONS
from callwarden.schema._normal import Schema, target

TYPE_PHRASES = {
    "object": "an object",
    "array": "an array",
    "string": "a string",
    "number": "a number",
    "integer": "an integer",
    "boolean": "true or false",
    "null": "null",
}
_CONSTRAINT_PHRASES = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "pattern": "text that matches {}",
    "format": "text in the {} format",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "uniqueItems": "no repeated item",
    "minProperties": "at least {} keys",
    "maxProperties": "at most {} keys",
}
# Keywords that only make sense when they are shown with certain others.
_SHOWN_WITH = {"if": ("then", "else"), "contains": ("minContains", "maxContains")}
_MAX_CHOICES = 20


def constraint_phrase(keyword: str, value: Any) -> str:
    """What one keyword asks for, worded to follow "expected": "at least 3 items"."""
    if keyword not in _CONSTRAINT_PHRASES:
        return f"a value that satisfies {clip(quote({keyword: value}), 300)}"
    phrase = _CONSTRAINT_PHRASES[keyword].format(value)
    return phrase.removesuffix("s") if value == 1 else phrase


def choices_phrase(values: Iterable[Any]) -> str:
    """The allowed values, worded to follow "expected": 'one of "card", "cash"'."""
    quoted = [quote(value) for value in values]
    if len(quoted) == 1:
        return quoted[0]
    listed = ", ".join(quoted[:_MAX_CHOICES])
    if len(quoted) > _MAX_CHOICES:
        listed += f" and {len(quoted) - _MAX_CHOICES} more"
    return f"one of {listed}"


def join_sentences(*texts: str) -> str:
    """Join texts into one description, without the empty and the repeated ones.

    A text gets a full stop only when another follows it, so a lone description stays as its author wrote it.
    """
    kept = list(filter(None, map(str.strip, texts)))
    if len(kept) < 2:
        return "".join(kept)
    *leading, last = dict.fromkeys(kept)
    punctuated = [text if text[-1] in ".!?:。" else f"{text}." for text in leading]
    return " ".join([*punctuated, last])


def describe_annotations(schema: Schema) -> str:
    """A schema's description, with its `deprecated` and `examples`, for which strict mode has no keyword."""
    examples = ", ".join(map(quote, schema["examples"][:3])) if "examples" in schema else ""
    return join_sentences(
        schema.get("description", ""),
        "Deprecated." if schema.get("deprecated") else "",
        f"Examples: {clip(examples, 300)}." if examples else "",
    )


def describe_constraint(keyword: str, schema: Schema, root: Schema) -> str:
    """A sentence for one keyword of `schema`. `root` is the normal schema that its references point into."""
    value = schema[keyword]
    if keyword in _CONSTRAINT_PHRASES:
        if value is False:  # `"uniqueItems": false` asks for nothing.
            return ""
        return f"Expects {constraint_phrase(keyword, value)}."
    if keyword == "dependentRequired":
        return " ".join(f"With {name}, also give {', '.join(others)}." for name, others in value.items() if others)
    if keyword in ("anyOf", "oneOf"):
        return _describe_union(keyword, value, root)
    if keyword == "not":
        return f"Must not match the JSON Schema {_schema_text(value, root)}."
    shown = {key: schema[key] for key in (keyword, *_SHOWN_WITH.get(keyword, ())) if key in schema}
    return f"Must match the JSON Schema {_schema_text(shown, root)}."


def _describe_union(keyword: str, branches: list[Any], root: Schema) -> str:
    how_many = "at least" if keyword == "anyOf" else "exactly"
    only_require = all(isinstance(branch, dict) and branch.keys() - ANNOTATIONS == {"required"} for branch in branches)
    if only_require:
        groups = [" and ".join(branch["required"]) for branch in branches]
        return f"Give {how_many} one of: {'; '.join(groups)}."
    return f"Must match {how_many} one of these JSON Schemas: {_schema_text(branches, root)}."


def _schema_text(schema: Any, root: Schema) -> str:
    """A schema as short JSON text, for a constraint that has no simpler wording."""
    return clip(quote(_shortened(schema, root, inline_references=True)), 2000)


def _shortened(value: Any, root: Schema, *, inline_references: bool) -> Any:
    """A copy without titles and descriptions, in which `"type": ["string"]` is `"type": "string"` again.

    The model never sees the declared `$defs`, so a reference is replaced by its target. The references inside that
    target are kept, since they may be recursive.
    """
    if isinstance(value, list):
        return [_shortened(member, root, inline_references=inline_references) for member in value]
    if not isinstance(value, dict):
        return value
    is_reference = value.keys() == {"$ref"} and str(value["$ref"]).removeprefix("#/$defs/") in root["$defs"]
    if is_reference and inline_references:
        return _shortened(target(root, value["$ref"]), root, inline_references=False)

    short = {}
    for key, member in value.items():
        if key in ("description", "title") and isinstance(member, str):
            continue
        if key == "type" and isinstance(member, list) and len(member) == 1:
            short[key] = member[0]
        else:
            short[key] = _shortened(member, root, inline_references=inline_references)
    return short
