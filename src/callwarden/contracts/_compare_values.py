"""Compares the values that an old and a new schema allow: their enums, ranges and sizes.

A change is breaking when it refuses a value that was accepted. Everything here takes *alternatives*: flattened schemas
with at most one `type` and no union or reference at their top. None of it looks into properties or items.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from callwarden.contracts._alternatives import enum_values, type_of
from callwarden.contracts._described_limits import described_limits, implies
from callwarden.contracts._difference import Difference, describe_change
from callwarden.schema._errors import Invalid, SchemaError, quote
from callwarden.schema._json import equality_key
from callwarden.schema._normal import Schema
from callwarden.schema._validator import Validator

_MAX_LISTED_VALUES = 10
_SIZE_KEYWORDS = {
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}


def covers_type(wide: Schema, narrow: Schema) -> bool:
    """Whether the type of `wide` includes that of `narrow`. No type includes all, and a number includes an integer."""
    wide_type = wide.get("type")
    narrow_type = narrow.get("type")
    return wide_type in (None, narrow_type) or (wide_type == "number" and narrow_type == "integer")


def list_values(values: list[Any]) -> str:
    listed = ", ".join(map(quote, values[:_MAX_LISTED_VALUES]))
    if len(values) > _MAX_LISTED_VALUES:
        listed += f" and {len(values) - _MAX_LISTED_VALUES} more"
    return listed


def compare_enums(old: list[Schema], new: list[Schema]) -> Iterator[Difference]:
    """The enum values that one side lists and the other side refuses."""
    old_values = enum_values(old)
    new_values = enum_values(new)
    lost = _refused_by(new, old_values)
    if lost:
        yield Difference(f"no longer accepts {list_values(lost)}", breaking=True)
    gained = _refused_by(old, new_values)
    if gained:
        yield Difference(f"now also accepts {list_values(gained)}", breaking=False)
    # An enum of null alone is just another way to write the type null.
    had_enum = any(value is not None for value in old_values)
    if had_enum and not new_values and not lost:
        yield Difference(f"no longer limited to {list_values(old_values)}", breaking=False)


def _refused_by(alternatives: list[Schema], values: list[Any]) -> list[Any]:
    """Those of the values that no alternative accepts, each once."""
    listed = set(map(equality_key, enum_values(alternatives)))
    without_enum = [alternative for alternative in alternatives if "enum" not in alternative]
    distinct = {equality_key(value): value for value in values}
    unlisted = [value for key, value in distinct.items() if key not in listed]
    return [value for value in unlisted if not any(_accepts(alternative, value) for alternative in without_enum)]


def _accepts(alternative: Schema, value: Any) -> bool:
    if not covers_type(alternative, {"type": type_of(value)}):
        return False
    try:
        Validator(alternative).check(value)
    except (Invalid, SchemaError):  # If it cannot be checked apart from its `$defs`, it is not known to accept it.
        return False
    return True


def compare_limits(old: Schema, new: Schema) -> Iterator[Difference]:
    """Changes to the range of a number, and to the size of a string, an array or an object."""
    json_type = old.get("type")
    if json_type in ("integer", "number", None):
        yield from _compare_ranges(old, new)
        yield from _compare_multiples(old, new)
    for sized_type, (min_keyword, max_keyword) in _SIZE_KEYWORDS.items():
        if json_type in (sized_type, None):
            yield from _compare_sizes(old, new, min_keyword, max_keyword)


class _Bound(NamedTuple):
    """One end of a range. Of two bounds at the same end, the narrower sorts higher."""

    tightness: tuple[float, bool]
    """The limit, negated at the upper end, and then whether the limit itself is excluded."""
    wording: str


def _compare_ranges(old: Schema, new: Schema) -> Iterator[Difference]:
    integers_only = old.get("type") == "integer"
    for is_lower in (True, False):
        old_bound = _bound(old, is_lower=is_lower, integers_only=integers_only)
        new_bound = _bound(new, is_lower=is_lower, integers_only=integers_only)
        if old_bound.tightness != new_bound.tightness:
            narrowed = new_bound.tightness > old_bound.tightness
            verb = "narrowed" if narrowed else "widened"
            yield Difference(f"{verb} from {old_bound.wording} to {new_bound.wording}", breaking=narrowed)


def _bound(schema: Schema, *, is_lower: bool, integers_only: bool) -> _Bound:
    """The bound in force at one end of a schema's range."""
    inclusive, exclusive = ("minimum", "exclusiveMinimum") if is_lower else ("maximum", "exclusiveMaximum")
    bounds = [_Bound((-math.inf, False), f"no {inclusive}")]
    for keyword in (inclusive, exclusive):
        if keyword not in schema:
            continue
        limit = schema[keyword] if is_lower else -schema[keyword]
        is_exclusive = keyword == exclusive
        if integers_only:  # For integers, "more than 0" and "at least 0.5" both mean "at least 1".
            first_allowed = math.floor(limit) + 1 if is_exclusive else math.ceil(limit)
            limit = first_allowed
            is_exclusive = False
        bounds.append(_Bound((limit, is_exclusive), f"{keyword} {schema[keyword]}"))
    return max(bounds)


def _compare_multiples(old: Schema, new: Schema) -> Iterator[Difference]:
    old_step = old.get("multipleOf")
    new_step = new.get("multipleOf")
    if old_step == new_step:
        return
    message = describe_change("multipleOf", old_step, new_step)
    if not old_step and old.get("type") == "integer":
        old_step = 1
    if not new_step:
        breaking = False
    elif not old_step:
        breaking = True
    else:  # Fractions are exact. With floats, 0.3 is not a multiple of 0.1.
        breaking = Fraction(str(old_step)) % Fraction(str(new_step)) != 0
    yield Difference(message, breaking=breaking)


def _compare_sizes(old: Schema, new: Schema, min_keyword: str, max_keyword: str) -> Iterator[Difference]:
    old_min = old.get(min_keyword, 0)
    new_min = new.get(min_keyword, 0)
    if old_min != new_min:
        message = describe_change(min_keyword, old.get(min_keyword), new.get(min_keyword))
        yield Difference(message, breaking=new_min > old_min)
    old_max = old.get(max_keyword, math.inf)
    new_max = new.get(max_keyword, math.inf)
    if old_max != new_max:
        message = describe_change(max_keyword, old.get(max_keyword), new.get(max_keyword))
        yield Difference(message, breaking=new_max < old_max)


def compare_described_limits(old: Schema, new: Schema) -> Iterator[Difference]:
    """Limits that only the description states, such as a decimal's "at most 500".

    Only a narrower one is reported here. A wider one already shows as a changed description.
    """
    old_limits = described_limits(old.get("description", ""))
    for limit in described_limits(new.get("description", "")):
        if not any(implies(old_limit, limit) for old_limit in old_limits):
            yield Difference(f"narrowed to {limit}", breaking=True)
