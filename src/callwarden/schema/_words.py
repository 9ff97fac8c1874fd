"""Constraints in words, for descriptions and for error messages."""

from collections.abc import Iterable
from typing import Any

from callwarden.schema._errors import clip, quote
from callwarden.schema._normal import NOTES, Schema, target

KINDS = {
    "object": "an object",
    "array": "an array",
    "string": "a string",
    "number": "a number",
    "integer": "an integer",
    "boolean": "true or false",
    "null": "null",
}
_PHRASES = {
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


def phrase(keyword: str, value: Any) -> str:
    """What one keyword expects, to follow "expected"."""
    if keyword not in _PHRASES:
        return f"a value that satisfies {clip(quote({keyword: value}), 300)}"
    text = _PHRASES[keyword].format(value)
    return text.removesuffix("s") if value == 1 else text


def choices(values: Iterable[Any]) -> str:
    quoted = [quote(value) for value in values]
    listed = ", ".join(quoted[:20]) + (f" and {len(quoted) - 20} more" if len(quoted) > 20 else "")
    return listed if len(quoted) == 1 else f"one of {listed}"


def sentences(*texts: str) -> str:
    """Join texts, leaving a lone one exactly as its author wrote it."""
    if len(kept := list(filter(None, map(str.strip, texts)))) < 2:
        return "".join(kept)
    *first, last = dict.fromkeys(kept)
    return " ".join([*(text if text[-1] in ".!?:。" else f"{text}." for text in first), last])


def annotations(schema: Schema) -> str:
    examples = ", ".join(map(quote, schema["examples"][:3])) if "examples" in schema else ""
    return sentences(
        schema.get("description", ""),
        "Deprecated." if schema.get("deprecated") else "",
        f"Examples: {clip(examples, 300)}." if examples else "",
    )


def rule(keyword: str, schema: Schema, root: Schema) -> str:
    """A sentence for a constraint that the wire schema cannot carry."""
    value = schema[keyword]
    if keyword in _PHRASES:
        return f"Expects {phrase(keyword, value)}." if value is not False else ""
    if keyword == "dependentRequired":
        return " ".join(f"With {name}, also give {', '.join(needs)}." for name, needs in value.items() if needs)
    if keyword in ("anyOf", "oneOf"):
        amount = "at least" if keyword == "anyOf" else "exactly"
        if all(isinstance(branch, dict) and branch.keys() - NOTES == {"required"} for branch in value):
            return f"Give {amount} one of: {'; '.join(' and '.join(branch['required']) for branch in value)}."
        return f"Must match {amount} one of these JSON Schemas: {_shown(value, root)}."
    if keyword == "not":
        return f"Must not match the JSON Schema {_shown(value, root)}."
    companions = {"if": ("then", "else"), "contains": ("minContains", "maxContains")}.get(keyword, ())
    shown = _shown({key: schema[key] for key in (keyword, *companions) if key in schema}, root)
    return f"Must match the JSON Schema {shown}."


def _shown(schema: Any, root: Schema) -> str:
    def spelled(node: Any, follow: bool) -> Any:
        if isinstance(node, list):
            return [spelled(member, follow) for member in node]
        if not isinstance(node, dict):
            return node
        if follow and node.keys() == {"$ref"} and str(node["$ref"]).removeprefix("#/$defs/") in root["$defs"]:
            return spelled(target(root, node["$ref"]), False)  # The reader cannot see the declared $defs.
        return {
            key: value[0] if key == "type" and isinstance(value, list) and len(value) == 1 else spelled(value, follow)
            for key, value in node.items()
            if not (key in ("description", "title") and isinstance(value, str))
        }

    return clip(quote(spelled(schema, True)), 2000)
