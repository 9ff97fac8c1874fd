"""The edge to jsonschema-rs, which is imported on first use and never allowed to fetch."""

import copy
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, Literal

from callwarden.schema._errors import Invalid, SchemaError, clip
from callwarden.schema._json import is_deeper
from callwarden.schema._normal import Schema, subschemas
from callwarden.schema._words import phrase, rule

# Plain patterns run in linear time. This bounds those with look-around or back-references.
_BACKTRACKS = 100_000
_EXPLAINED_DEPTH = 10


def _compile(schema: Schema, syntax: Literal["ecma262", "engine"] = "ecma262") -> Any:
    import jsonschema_rs

    patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=_BACKTRACKS, syntax=syntax)
    return jsonschema_rs.Draft202012Validator(schema, validate_formats=True, offline=True, pattern_options=patterns)


@lru_cache(maxsize=1024)
def matcher(pattern: str, typed: bool) -> Callable[[str], bool]:
    """A test for a pattern. Those of Python types keep pydantic's dialect, where `\\w` matches "é"."""
    try:
        return _compile({"pattern": pattern}, "engine" if typed else "ecma262").is_valid  # type: ignore[no-any-return]
    except ValueError:
        return lambda text: True  # A dialect that only the type's own validator knows, which then enforces it.


class Validator:
    """Checks a value against every keyword of a normal schema."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        try:
            self._compiled = _compile(schema)
        except ValueError as error:
            path = [str(step) for step in getattr(error, "instance_path", ())]
            field = ".".join(step for step in path[:-1] if step not in ("properties", "$defs"))
            problem = f"is not valid JSON Schema ({clip(str(error).splitlines()[0], 200)})"
            raise SchemaError(field, problem, f"correct its {path[-1] if path else 'keywords'}") from None

    def check(self, value: Any) -> None:
        if self._compiled.is_valid(value):
            return
        # The verdict takes linear time. The search for a reason does not, so it is kept to shallow values.
        if not is_deeper(value, _EXPLAINED_DEPTH):
            schema, compiled = self._explainer
            try:
                compiled.validate(value)
            except ValueError as error:
                raise Invalid(_explain(error, schema), tuple(getattr(error, "instance_path", ()))) from None
        raise Invalid("breaks a rule that the schema gives in words")

    @cached_property
    def _explainer(self) -> tuple[Schema, Any]:
        schema = copy.deepcopy(self._schema)
        _judge_unions_whole(schema)
        return schema, _compile(schema)


def _judge_unions_whole(schema: Any) -> None:
    """Put each union under `if`, where it gives one error, and not one for each branch at each level."""
    if isinstance(schema, dict):
        for member in subschemas(schema):
            _judge_unions_whole(member)
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                schema.setdefault("allOf", []).append({"if": {keyword: schema.pop(keyword)}, "else": False})


def _explain(error: Any, schema: Schema) -> str:
    """Words from the schema alone: the library's own message quotes the value."""
    if error.kind.name == "required":
        return f"{error.kind.property} is required with these arguments"
    try:
        *steps, keyword = error.schema_path
        owner: Any = schema
        for step in steps:
            owner = owner[step if isinstance(owner, list) else str(step)]
        if keyword == "else" and owner["if"].keys() in ({"anyOf"}, {"oneOf"}):
            return rule(next(iter(owner["if"])), owner["if"], schema)
        if owner[keyword] is False:
            return "holds something that is not allowed with these arguments"
        return rule(keyword, owner, schema) if keyword == "not" else f"expected {phrase(keyword, owner[keyword])}"
    except (AttributeError, LookupError, TypeError, ValueError):
        return f"breaks the schema's {error.kind.name} rule"
