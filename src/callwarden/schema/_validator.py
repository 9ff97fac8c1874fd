"""Validates a value against a whole JSON Schema, with the jsonschema-rs library.

This is what enforces the constraints that strict mode refuses, such as `not`, `if` and `uniqueItems`. The library is
imported on first use and is never allowed to fetch. Its messages quote the value, which may be private, so we word
our own from the schema.
"""

import copy
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, Literal

from callwarden.schema._errors import Invalid, SchemaError, clip
from callwarden.schema._json import is_deeper
from callwarden.schema._normal import Schema, subschemas
from callwarden.schema._words import constraint_phrase, describe_constraint

# Plain patterns run in linear time. This bounds those with look-around or back-references.
_MAX_BACKTRACKS = 100_000
# Deciding whether a value is valid takes linear time. Finding the reason can take far longer in nested unions, so a
# value that is deeper than this is refused without one.
_MAX_EXPLAINED_DEPTH = 10


class Validator:
    """Checks values against every keyword of a normal schema. Raises `SchemaError` if the library refuses it."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        try:
            self._compiled = _compile(schema)
        except ValueError as error:
            raise _schema_error(error) from None

    def check(self, value: Any) -> None:
        """Raise `Invalid` unless the value satisfies the schema."""
        if self._compiled.is_valid(value):
            return
        if not is_deeper(value, _MAX_EXPLAINED_DEPTH):
            schema, compiled = self._explainer
            try:
                compiled.validate(value)
            except ValueError as error:
                path = tuple(getattr(error, "instance_path", ()))
                raise Invalid(_explain(error, schema), path) from None
        raise Invalid("breaks a rule that the schema gives in words")

    @cached_property
    def _explainer(self) -> tuple[Schema, Any]:
        """An equivalent schema that gives simpler errors, and its validator. Built when a value first fails."""
        schema = copy.deepcopy(self._schema)
        _move_unions_under_if(schema)
        return schema, _compile(schema)


@lru_cache(maxsize=1024)
def pattern_matcher(pattern: str, typed: bool) -> Callable[[str], bool]:
    r"""A function that tests text against a pattern.

    `typed` says that the pattern comes from a Python type. It then keeps pydantic's dialect, where `\w` matches "é".
    """
    try:
        compiled = _compile({"pattern": pattern}, "engine" if typed else "ecma262")
    except ValueError:
        # Only Python can read this pattern. It can pass here, because pydantic enforces it afterwards.
        return lambda text: True
    matches: Callable[[str], bool] = compiled.is_valid
    return matches


def _compile(schema: Schema, pattern_syntax: Literal["ecma262", "engine"] = "ecma262") -> Any:
    import jsonschema_rs

    patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=_MAX_BACKTRACKS, syntax=pattern_syntax)
    return jsonschema_rs.Draft202012Validator(schema, validate_formats=True, offline=True, pattern_options=patterns)


def _schema_error(error: ValueError) -> SchemaError:
    """The library's complaint about a schema. Its path, such as `properties/x/pattern`, gives the field and keyword."""
    path = [str(step) for step in getattr(error, "instance_path", ())]
    field = ".".join(step for step in path[:-1] if step not in ("properties", "$defs"))
    keyword = path[-1] if path else "keywords"
    reason = clip(str(error).splitlines()[0], 200)
    return SchemaError(field, f"is not valid JSON Schema ({reason})", f"correct its {keyword}")


def _move_unions_under_if(schema: Any) -> None:
    """Rewrite each `anyOf` and `oneOf`, in place, as `{"if": <the union>, "else": false}`.

    The meaning is the same. But the library then reports one error for the union, where it would collect one for each
    branch at each level.
    """
    if not isinstance(schema, dict):
        return
    for subschema in subschemas(schema):
        _move_unions_under_if(subschema)
    for keyword in ("anyOf", "oneOf"):
        if keyword in schema:
            union = {keyword: schema.pop(keyword)}
            schema.setdefault("allOf", []).append({"if": union, "else": False})


def _explain(error: Any, root: Schema) -> str:
    """Word one of the library's validation errors from the keyword that failed."""
    if error.kind.name == "required":
        return f"{error.kind.property} is required with these arguments"
    try:
        *steps, keyword = error.schema_path
        schema: Any = root
        for step in steps:
            schema = schema[step if isinstance(schema, list) else str(step)]
        return _explain_keyword(keyword, schema, root)
    except (AttributeError, LookupError, TypeError, ValueError):  # The path does not lead to a keyword of ours.
        return f"breaks the schema's {error.kind.name} rule"


def _explain_keyword(keyword: str, schema: Schema, root: Schema) -> str:
    is_moved_union = keyword == "else" and schema["if"].keys() in ({"anyOf"}, {"oneOf"})
    if is_moved_union:
        [union_keyword] = schema["if"]
        return describe_constraint(union_keyword, schema["if"], root)
    if schema[keyword] is False:
        return "holds something that is not allowed with these arguments"
    if keyword == "not":
        return describe_constraint(keyword, schema, root)
    return f"expected {constraint_phrase(keyword, schema[keyword])}"
