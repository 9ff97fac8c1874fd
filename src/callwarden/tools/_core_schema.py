"""Copies a *core schema*, pydantic's internal description of a type, while changing some of its parts."""

from collections.abc import Callable
from typing import Any

from pydantic_core import SchemaValidator

# These keys of a core schema hold the user's own data, which must not be taken for more schemas.
_DATA_KEYS = ("default", "metadata", "serialization", "config", "expected", "members")


def rewrite(value: Any, change: Callable[[dict[str, Any]], Any]) -> Any:
    """A copy in which each schema, from the innermost out, is replaced by what `change` gives for a copy of it."""
    if type(value) in (list, tuple):
        return type(value)(rewrite(member, change) for member in value)
    if type(value) is not dict:
        return value

    # A dict may also map the names of fields to their schemas, and one of those fields may be called "type".
    is_schema = isinstance(value.get("type"), str)
    copy = {}
    for key, member in value.items():
        is_data = is_schema and key in _DATA_KEYS
        copy[key] = member if is_data else rewrite(member, change)
    return change(copy) if is_schema else copy


def validator_of(schema: Any) -> SchemaValidator:
    """A validator for a changed schema. By default pydantic would reuse each model's own, and ignore the changes."""
    return SchemaValidator(schema, _use_prebuilt=False)
