"""Adjusts the JSON Schema that pydantic generates, so that it tells a model what will really be accepted.

pydantic's own schema is meant for documentation. It leaves out limits that JSON Schema cannot express, such as those on
a date or a decimal, and it adds titles that only cost tokens. Each method here overrides one case. Its `schema`
argument is pydantic's internal description of a type, the *core schema*, and its result is JSON Schema.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, NoDefault
from pydantic_core import core_schema

from callwarden.schema._errors import quote
from callwarden.schema._leaves import DECIMAL_PATTERN
from callwarden.schema._normal import Schema
from callwarden.schema._words import constraint_phrase, join_sentences
from callwarden.tools._plain import plain

# pydantic's name for each constraint, and JSON Schema's.
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
_DECIMAL_CONSTRAINTS = _BOUNDS | {"multiple_of": "multipleOf"}
_DECIMAL_PRECISION = {"max_digits": "digits", "decimal_places": "decimal places"}

_NAIVE_DATETIME = r"^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?$"
# Keys are strings in JSON. A key of another type gets exactly one spelling, or "1" and "01" would become the same key
# and one of their values would be lost.
_FRACTIONAL_KEY = {"pattern": r"^-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?$"}
_KEY_SCHEMAS = {
    "int": {"pattern": "^(0|-?[1-9][0-9]*)$"},
    "float": _FRACTIONAL_KEY,
    "decimal": _FRACTIONAL_KEY,
    "bool": {"enum": ["true", "false"]},
}


class SchemaGenerator(GenerateJsonSchema):
    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        """A field's title would only repeat its name."""
        return False

    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        """Keep the declared order, since a model fills in the fields in the order that it reads them."""
        return value

    def get_default_value(self, schema: core_schema.WithDefaultSchema) -> Any:
        """A default that is a secret is left out."""
        default = schema.get("default", NoDefault)
        return NoDefault if hasattr(default, "get_secret_value") else default

    def encode_default(self, dft: Any) -> Any:
        default = plain(dft)  # This sorts a set, so the schema is the same in every process.
        if isinstance(default, float) and not math.isfinite(default):  # JSON has no NaN or Infinity.
            return str(default)
        return default

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        """A decimal is a string, since a JSON number could be rounded on the way."""
        json_schema = {"type": "string", "format": "decimal", "pattern": DECIMAL_PATTERN}
        return _with_limits(json_schema, _decimal_limits(schema))

    def date_schema(self, schema: core_schema.DateSchema) -> Schema:
        return _with_limits(super().date_schema(schema), _time_limits(schema))

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> Schema:
        if schema.get("tz_constraint") == "naive":  # The date-time format would make the model write an offset.
            return _with_limits({"type": "string", "pattern": _NAIVE_DATETIME}, _time_limits(schema))
        return _with_limits(super().datetime_schema(schema), _time_limits(schema))

    def time_schema(self, schema: core_schema.TimeSchema) -> Schema:
        return _with_limits(super().time_schema(schema), _time_limits(schema))

    def timedelta_schema(self, schema: core_schema.TimedeltaSchema) -> Schema:
        return _with_limits(super().timedelta_schema(schema), _time_limits(schema))

    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        """pydantic drops the flags of a compiled pattern. They are written inline here, as in `(?i)`."""
        json_schema = super().str_schema(schema)
        pattern = schema.get("pattern")
        if isinstance(pattern, re.Pattern) and pattern.flags & ~re.UNICODE:
            flags = "".join(letter for letter in "aimsx" if pattern.flags & getattr(re, letter.upper()))
            json_schema["pattern"] = f"(?{flags}){pattern.pattern}"
        return json_schema

    def dict_schema(self, schema: core_schema.DictSchema) -> Schema:
        """Say how to write keys that are not strings."""
        json_schema = super().dict_schema(schema)
        key_type: Any = schema.get("keys_schema", {"type": "any"})["type"]
        key_schema = json_schema.get("propertyNames")
        if key_type in _KEY_SCHEMAS:
            json_schema["propertyNames"] = _KEY_SCHEMAS[key_type]
        elif isinstance(key_schema, dict):
            keys = self.resolve_ref_schema(key_schema).get("enum", ())
            if not all(isinstance(key, str) for key in keys):
                json_schema["propertyNames"] = {"enum": [key if isinstance(key, str) else quote(key) for key in keys]}
        return json_schema

    def generator_schema(self, schema: core_schema.GeneratorSchema) -> Schema:
        raise TypeError("an iterable would be validated only while the handler runs; use a list")


def _with_limits(json_schema: Schema, sentences: str) -> Schema:
    """Add sentences that state a string's limits. They go under `allOf`, or the field's description would replace them.

    Lint and diff read these sentences back from lock files, so their wording must not change.
    """
    if not sentences:
        return json_schema
    return {**json_schema, "allOf": [{"type": "string", "description": sentences}]}


def _decimal_limits(schema: Mapping[str, Any]) -> str:
    """For example: Expects at most 500, at most 2 decimal places."""
    limits = [constraint_phrase(keyword, schema[key]) for key, keyword in _DECIMAL_CONSTRAINTS.items() if key in schema]
    limits += [f"at most {schema[key]} {unit}" for key, unit in _DECIMAL_PRECISION.items() if key in schema]
    return f"Expects {', '.join(limits)}." if limits else ""


def _time_limits(schema: Mapping[str, Any]) -> str:
    """For example: Expects at least 2026-01-01. Must be in the future."""
    sentences = []
    for key, keyword in _BOUNDS.items():
        if key in schema:
            sentences.append(f"Expects {constraint_phrase(keyword, plain(schema[key]))}.")
    if "now_op" in schema:
        sentences.append(f"Must be in the {schema['now_op']}.")
    return join_sentences(*sentences)
