"""The edge to jsonschema-rs, which is imported on first use and never allowed to fetch."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

from callwarden.schema._errors import Invalid, SchemaError, clip
from callwarden.schema._normal import Schema
from callwarden.schema._words import phrase, rule

# Plain patterns run in linear time. This bounds those with look-around or back-references.
_BACKTRACKS = 100_000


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
        try:
            self._compiled.validate(value)
        except ValueError as error:
            raise Invalid(self._explain(error), tuple(getattr(error, "instance_path", ()))) from None
        raise Invalid("does not match the schema")

    def _explain(self, error: Any) -> str:
        """Words from the schema alone: the library's own message quotes the value."""
        if error.kind.name == "required":
            return f"{error.kind.property} is required with these arguments"
        try:
            *steps, keyword = error.schema_path
            owner: Any = self._schema
            for step in steps:
                owner = owner[step if isinstance(owner, list) else str(step)]
            if owner[keyword] is False and keyword != "additionalProperties":
                return "is not allowed with these arguments"
            if keyword in ("anyOf", "oneOf", "not", "contains"):
                return rule(keyword, owner, self._schema)
            return f"expected {phrase(keyword, owner[keyword])}"
        except (LookupError, TypeError, ValueError):
            return f"breaks the schema's {error.kind.name} rule"
