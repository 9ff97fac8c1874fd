"""Writes a converted schema for Anthropic and for Gemini, whose rules differ from those of OpenAI's strict mode.

Only what the model is told changes. Maps and free values keep their wire form, and decoding already reads a missing
key like a null one. So one decoder and one validation serve every provider.

Both providers allow optional properties. A constraint that one of them refuses goes into the description.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from callwarden.schema._builders import described
from callwarden.schema._errors import quote
from callwarden.schema._keywords import NUMBER_CONSTRAINTS
from callwarden.schema._normal import Schema
from callwarden.schema._strict import Strict
from callwarden.schema._words import choices_phrase, constraint_phrase

# Anthropic counts these over all the strict schemas of one request.
MAX_STRICT_TOOLS = 20
MAX_OPTIONAL = 24
MAX_UNIONS = 16


class AnthropicSchema(NamedTuple):
    schema: Schema
    not_strict_because: str | None = None
    """Worded to follow "It". None if the schema can be sent in strict mode."""


def for_anthropic(conversions: Sequence[Strict]) -> list[AnthropicSchema]:
    """The schemas of one request. The earlier ones have the first claim on strict mode's limits."""
    tools_left = MAX_STRICT_TOOLS
    optional_left = MAX_OPTIONAL
    unions_left = MAX_UNIONS

    def choose(conversion: Strict) -> AnthropicSchema:
        nonlocal tools_left, optional_left, unions_left
        natural = conversion.schema_with_optionals
        if conversion.is_recursive:
            return AnthropicSchema(natural, "has a recursive schema")
        if not tools_left:
            return AnthropicSchema(natural, f"is past the {MAX_STRICT_TOOLS} strict tools that one request may have")
        # Once the optional properties are used up, a tool may still fit with nullable ones, which count as unions.
        for schema in (natural, conversion.schema):
            optional, unions = _count_optional_and_unions(schema)
            if optional <= optional_left and unions <= unions_left:
                tools_left -= 1
                optional_left -= optional
                unions_left -= unions
                return AnthropicSchema(_with_constraints_in_words(schema, _anthropic_refuses))
        reason = f"would take the request past {MAX_OPTIONAL} optional parameters or {MAX_UNIONS} unions"
        return AnthropicSchema(natural, reason)

    return [choose(conversion) for conversion in conversions]


def all_for_anthropic(conversion: Strict) -> list[Schema]:
    """Each schema that `for_anthropic` may give for this tool, depending on the other tools of the request."""
    natural = conversion.schema_with_optionals
    return [natural, *(_with_constraints_in_words(each, _anthropic_refuses) for each in (natural, conversion.schema))]


def for_gemini(conversion: Strict) -> Schema:
    return _with_constraints_in_words(conversion.schema_with_optionals, _gemini_refuses)


def without_root_combinators(schema: Schema) -> Schema:
    """Any declared schema, with the `anyOf`, `oneOf` and `allOf` at its root put in words. Anthropic refuses them."""
    combinators = {keyword: schema[keyword] for keyword in ("anyOf", "oneOf", "allOf") if keyword in schema}
    if not combinators:
        return schema
    rest = {keyword: value for keyword, value in schema.items() if keyword not in combinators}
    sentence = f"Must match the JSON Schema {quote(combinators)}."
    return rest | {"description": f"{schema.get('description', '')} {sentence}".strip()}


def _anthropic_refuses(keyword: str, value: Any) -> bool:
    if keyword == "minItems":
        return bool(value > 1)
    if keyword == "pattern":
        return r"\b" in value.lower()  # A word boundary, or its opposite.
    return keyword in ("minLength", "maxLength", "maxItems", *NUMBER_CONSTRAINTS)


def _gemini_refuses(keyword: str, value: Any) -> bool:
    if keyword == "format":
        return value not in ("date-time", "date", "time")
    if keyword == "enum":
        return any(isinstance(member, bool) for member in value)
    return keyword in ("pattern", "minLength", "maxLength", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")


def _with_constraints_in_words(schema: Schema, is_refused: Callable[[str, Any], bool]) -> Schema:
    """A copy of a wire schema in which each refused keyword has become a sentence."""
    written: Schema = {}
    phrases = []
    for keyword, value in schema.items():
        if keyword in ("properties", "$defs"):
            written[keyword] = {name: _with_constraints_in_words(each, is_refused) for name, each in value.items()}
        elif keyword == "anyOf":
            written[keyword] = [_with_constraints_in_words(branch, is_refused) for branch in value]
        elif keyword == "items":
            written[keyword] = _with_constraints_in_words(value, is_refused)
        elif is_refused(keyword, value):
            phrases.append(choices_phrase(value) if keyword == "enum" else constraint_phrase(keyword, value))
        else:
            written[keyword] = value
    return described(written, after=f"Expects {', and '.join(phrases)}.") if phrases else written


def _count_optional_and_unions(schema: Schema) -> tuple[int, int]:
    optional = unions = 0
    for each in _subschemas(schema):
        optional += len(each.get("properties", ())) - len(each.get("required", ()))
        unions += "anyOf" in each
    return optional, unions


def _subschemas(schema: Schema) -> Iterator[Schema]:
    """A wire schema and all the schemas inside it."""
    yield schema
    children = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    if "items" in schema:
        children.append(schema["items"])
    for child in children:
        yield from _subschemas(child)
