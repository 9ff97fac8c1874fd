"""Lists the differences between an old and a new JSON Schema, and says which of them are breaking.

A change is breaking if the new schema may refuse a value that the old one accepted. That cannot always be decided, as
when a pattern changes. What cannot be shown to be safe counts as breaking.

The comparison goes down both schemas together. At each value:

1. Each side is flattened into *alternatives*: schemas with at most one `type`, and no union or reference at their top.
2. Types and enum values are compared across all the alternatives.
3. Each old alternative is paired with the new one that is most like it.
4. The keywords of each pair are compared, and its properties and items go back to step 1.

From `{"type": "string"}` to `{"type": ["string", "null"], "maxLength": 5}`, step 2 finds a wider type, which is safe.
Step 3 pairs the two strings, and step 4 finds the new `maxLength`, which is breaking.

In a recursive schema a pair comes up again inside itself. There it is assumed to be unchanged, since the outer
comparison reports whatever has changed.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeAlias

from callwarden.contracts._alternatives import ANY, Flattener, accepts_null, description_of, enum_values, without_null
from callwarden.contracts._compare_values import (
    compare_described_limits,
    compare_enums,
    compare_limits,
    covers_type,
    list_values,
)
from callwarden.contracts._difference import Difference, compare_descriptions, describe_change
from callwarden.schema._errors import quote
from callwarden.schema._normal import Schema
from callwarden.schema._unordered import in_sorted_order

_Pair: TypeAlias = tuple[int, int]
"""The `id()` of an old alternative and of a new one."""
_Discriminators: TypeAlias = frozenset[tuple[str, str]]
"""The name and the JSON text of each constant property of an object, such as `("kind", '"card"')`."""

# A shared definition can be reached by exponentially many paths, so one change is reported under this many at most.
_MAX_PATHS = 5
_EXTRA_KEY_KEYWORDS = ("additionalProperties", "patternProperties", "unevaluatedProperties")
# For these keywords we can only tell whether they changed, not which way. Each has the type that it applies to, or None
# if it applies to all.
_UNORDERED_KEYWORDS = {
    **dict.fromkeys(("pattern", "format"), "string"),
    **dict.fromkeys(("uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems"), "array"),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "unevaluatedProperties"), "object"),
    **dict.fromkeys(("not", "if", "then", "else"), None),
}


def compare(old: Schema, new: Schema, *, old_strict: bool, new_strict: bool, declared: bool) -> list[Difference]:
    """Each difference between two schemas. Raises `SchemaError` if one of them cannot be read.

    Args:
        old_strict: The old schema is used in strict mode, where a required, nullable field is an optional one.
        new_strict: The same for the new schema.
        declared: callwarden validates calls against the new schema, and so refuses keys that it does not name.
    """
    old_side = _Side(old, strict=old_strict)
    new_side = _Side(new, strict=new_strict)
    found = _Comparison(old_side, new_side, declared=declared).schemas(old_side.root, new_side.root)
    cleaned = [replace(difference, path=difference.path.removeprefix("."), origin=None) for difference in found]
    return list(dict.fromkeys(cleaned))


class _Side(Flattener):
    """The old schema or the new one."""

    def __init__(self, schema: Schema, *, strict: bool) -> None:
        super().__init__(schema)
        self.strict = strict

    def fields(self, alternative: Schema) -> tuple[Schema, set[str]]:
        """The schema of each field of an object, and the names of the fields that must be given a value."""
        required = alternative.get("required", [])
        properties = alternative.get("properties", {})
        fields = properties | {name: ANY for name in required if name not in properties}
        if self.strict:
            required = [name for name in required if not accepts_null(self.alternatives(fields[name]))]
        return fields, set(required)

    def discriminators(self, alternative: Schema) -> _Discriminators:
        """The properties that have only one possible value, and so can tell this object from others in a union."""
        if alternative.get("type") != "object":
            return frozenset()
        found = set()
        for name, schema in alternative.get("properties", {}).items():
            values = enum_values(self.alternatives(schema))
            if len(values) == 1:
                found.add((name, quote(values[0])))
        return frozenset(found)

    def describe_variant(self, alternative: Schema) -> str:
        """Words that pick out one alternative from others of the same type."""
        constants = sorted(f"{name} is {value}" for name, value in self.discriminators(alternative))
        if constants:
            return f"the variant whose {' and '.join(constants)}"
        if alternative.get("properties"):
            return f"the variant with {', '.join(alternative['properties'])}"
        return f"one of its {alternative.get('type', 'untyped')} variants"


class _Comparison:
    """One comparison of two schemas. Each method gives differences with paths relative to its own arguments."""

    def __init__(self, old: _Side, new: _Side, *, declared: bool) -> None:
        self._old = old
        self._new = new
        self._declared = declared
        self._results: dict[_Pair, list[Difference]] = {}
        self._in_progress: set[_Pair] = set()
        self._assumed_unchanged: set[_Pair] = set()
        """The pairs in progress that have come up again inside themselves."""

    def schemas(self, old: object, new: object, *, null_means_absent: bool = False) -> list[Difference]:
        """Compare the two schemas of one value.

        With `null_means_absent`, gaining or losing null is not reported as a change of type, because the caller
        reports it as the field becoming optional or required.
        """
        old_alternatives = self._old.alternatives(old)
        new_alternatives = self._new.alternatives(new)
        differences = list(_compare_annotations(old_alternatives, new_alternatives))
        if null_means_absent and not (_null_is_a_value(old_alternatives) or _null_is_a_value(new_alternatives)):
            old_alternatives = without_null(old_alternatives)
            new_alternatives = without_null(new_alternatives)
        differences += _compare_types(old_alternatives, new_alternatives)
        differences += compare_enums(old_alternatives, new_alternatives)
        differences += self._variants(old_alternatives, new_alternatives)
        return _keep_shortest_paths(differences)

    def _variants(self, old_alternatives: list[Schema], new_alternatives: list[Schema]) -> Iterator[Difference]:
        """Pair the old alternatives with new ones and compare each pair. Then report the new ones left over."""
        by_discriminators: dict[_Discriminators, list[Schema]] = {}
        if len(new_alternatives) > 1:
            for new in new_alternatives:
                by_discriminators.setdefault(self._new.discriminators(new), []).append(new)

        paired = set()
        for old in old_alternatives:
            covering = [new for new in new_alternatives if covers_type(new, old)]
            if "enum" in old or not covering:
                continue  # The comparison of enums or of types has reported it.
            candidates = [new for new in covering if "enum" not in new]
            if not candidates:
                yield Difference(f"now limited to {list_values(enum_values(covering))}", breaking=True)
                continue
            # Discriminators settle the pairing, and spare trying each branch of a large union against all the others.
            discriminators = self._old.discriminators(old)
            if discriminators:
                candidates = by_discriminators.get(discriminators, candidates)
            closest = self._closest(old, candidates)
            differences = self._pair(old, closest)
            if _count_breaking(differences) and self._was_removed(old, closest, old_alternatives, new_alternatives):
                yield Difference(f"no longer accepts {self._old.describe_variant(old)}", breaking=True)
            else:
                paired.add(id(closest))
                yield from differences

        for new in new_alternatives:
            if id(new) in paired or "enum" in new:
                continue
            # If the old side had no variant of this type, the comparison of types has reported it.
            if _count_variants(new, new_alternatives) > 1 and _count_variants(new, old_alternatives) > 0:
                yield Difference(f"now also accepts {self._new.describe_variant(new)}", breaking=False)

    def _closest(self, old: Schema, candidates: list[Schema]) -> Schema:
        """The candidate with the fewest breaking differences from `old`, and then with the fewest of any kind."""

        def distance(candidate: Schema) -> tuple[int, int]:
            differences = self._pair(old, candidate)
            return _count_breaking(differences), len(differences)

        return min(candidates, key=distance)

    def _was_removed(
        self, old: Schema, closest: Schema, old_alternatives: list[Schema], new_alternatives: list[Schema]
    ) -> bool:
        """Whether a variant has left its union, so that `closest` is another variant and not an edit of this one."""
        old_count = _count_variants(old, old_alternatives)
        if old_count < 2:
            return False
        discriminators = self._old.discriminators(old)
        if discriminators:
            return discriminators != self._new.discriminators(closest)
        return _count_variants(old, new_alternatives) < old_count

    def _pair(self, old: Schema, new: Schema) -> list[Difference]:
        """Compare two alternatives. The result is cached, and a cycle ends here."""
        pair = (id(old), id(new))
        if pair in self._in_progress:
            self._assumed_unchanged.add(pair)
            return []
        if pair in self._results:
            return self._results[pair]

        self._in_progress.add(pair)
        results_before = len(self._results)
        differences = [replace(found, origin=found.origin or (pair, found)) for found in self._keywords(old, new)]
        self._in_progress.remove(pair)

        if pair in self._assumed_unchanged and _count_breaking(differences):
            # The assumption was wrong, so the pairs that passed since then may have passed because of it.
            for inner_pair in list(self._results)[results_before:]:
                if not _count_breaking(self._results[inner_pair]):
                    del self._results[inner_pair]
        self._assumed_unchanged.discard(pair)
        self._results[pair] = differences
        return differences

    def _keywords(self, old: Schema, new: Schema) -> Iterator[Difference]:
        json_type = old.get("type")
        yield from compare_limits(old, new)
        # callwarden describes the limits of decimals and dates, which are strings, and any that strict mode refuses.
        if json_type == "string" or (self._old.strict and self._new.strict):
            yield from compare_described_limits(old, new)
        yield from self._unordered_keywords(old, new)
        if json_type in ("object", None):
            yield from self._fields(old, new)
            yield from self._extra_keys(old, new)
            yield from self._key_constraints(old, new)
        if json_type in ("array", None):
            yield from self._items(old, new)

    def _unordered_keywords(self, old: Schema, new: Schema) -> Iterator[Difference]:
        """Removing one of these keywords is safe. Adding or changing one is breaking."""
        json_type = old.get("type")
        for keyword, applies_to in _UNORDERED_KEYWORDS.items():
            if json_type and applies_to and json_type != applies_to:
                continue
            old_value = old.get(keyword)
            new_value = new.get(keyword)
            if keyword == "uniqueItems":  # False is the same as leaving it out.
                old_value = old_value or None
                new_value = new_value or None
            if old_value != new_value and not _differ_only_in_order(keyword, old_value, new_value):
                yield Difference(describe_change(keyword, old_value, new_value), breaking=new_value is not None)
            elif old_value is not None and self._definitions_changed(keyword, old_value, new_value):
                yield Difference(f"a definition that {keyword} refers to changed", breaking=True)

    def _definitions_changed(self, keyword: str, old_value: Any, new_value: Any) -> bool:
        """Whether a keyword that reads the same on both sides holds a `$ref` whose target differs."""
        if keyword == "dependentSchemas":
            return any(self.schemas(old_value[name], new_value[name]) for name in old_value)
        holds_schema = isinstance(old_value, dict) and keyword != "dependentRequired"
        return holds_schema and bool(self.schemas(old_value, new_value))

    def _nested(self, step: str, old: object, new: object, *, null_means_absent: bool = False) -> Iterator[Difference]:
        """Compare the schemas of a field or an item, and put `step` before the path of each difference."""
        if old is ANY and new is ANY:
            return
        for difference in self.schemas(old, new, null_means_absent=null_means_absent):
            yield replace(difference, path=step + difference.path)

    def _fields(self, old: Schema, new: Schema) -> Iterator[Difference]:
        old_fields, old_required = self._old.fields(old)
        new_fields, new_required = self._new.fields(new)
        for name in old_fields | new_fields:
            step = f".{name}"
            was_required = name in old_required
            is_required = name in new_required
            status = "required" if is_required else "optional"
            if name not in new_fields:
                if "type" in new:  # A value that may now be anything has lost no field.
                    yield Difference("field removed", breaking=True, path=step)
            elif name not in old_fields:
                yield Difference(f"new {status} field", breaking=is_required, path=step)
            else:
                if is_required != was_required:
                    yield Difference(f"now {status}", breaking=is_required, path=step)
                # In strict mode null means "left out". But a field that was required outside strict mode took null as
                # a value, and if it stays required, losing that null is a change of type.
                stays_required = was_required and is_required
                null_means_absent = self._old.strict or (self._new.strict and not stays_required)
                yield from self._nested(step, old_fields[name], new_fields[name], null_means_absent=null_means_absent)

    def _extra_keys(self, old: Schema, new: Schema) -> Iterator[Difference]:
        """Compare `additionalProperties`, which is a schema, `false`, or `ANY` when the object does not say."""
        old_extra = old.get("additionalProperties", ANY)
        new_extra = new.get("additionalProperties", ANY)
        was_explicitly_open = old_extra is not ANY and old_extra is not False
        is_silent = new.get("properties") and new.keys().isdisjoint(_EXTRA_KEY_KEYWORDS)
        if self._declared and is_silent and was_explicitly_open:
            new_extra = False  # callwarden closes an object that names its properties and does not mention others.

        if old_extra is False:
            if new_extra is not False:
                yield Difference("now accepts other keys", breaking=False)
        elif new_extra is False:
            # If the old object named its fields and did not mention others, no model was invited to send any.
            invited_other_keys = was_explicitly_open or "properties" not in old
            yield Difference("no longer accepts other keys", breaking=invited_other_keys)
        else:
            yield from self._nested(".*", old_extra, new_extra)

    def _key_constraints(self, old: Schema, new: Schema) -> Iterator[Difference]:
        """Compare `propertyNames` and `patternProperties`."""
        for difference in self._nested("", old.get("propertyNames", ANY), new.get("propertyNames", ANY)):
            yield Difference(f"keys: {difference.message}", breaking=difference.breaking)
        old_patterns = old.get("patternProperties", {})
        new_patterns = new.get("patternProperties", {})
        if old_patterns.keys() != new_patterns.keys():
            message = describe_change("key patterns", list(old_patterns) or None, list(new_patterns) or None)
            yield Difference(message, breaking=True)
        for pattern in old_patterns:
            if pattern in new_patterns:
                yield from self._nested(".*", old_patterns[pattern], new_patterns[pattern])

    def _items(self, old: Schema, new: Schema) -> Iterator[Difference]:
        """Compare a tuple's items by position, and then the rest, as far as an old array could reach."""
        prefix_length = max(len(old.get("prefixItems", ())), len(new.get("prefixItems", ())))
        old_max_items = old.get("maxItems", math.inf)
        for index in range(int(min(prefix_length, old_max_items))):
            yield from self._nested(f"[{index}]", _item_schema(old, index), _item_schema(new, index))
        if old_max_items > prefix_length:
            yield from self._nested("[]", old.get("items", ANY), new.get("items", ANY))


def _differ_only_in_order(keyword: str, old_value: Any, new_value: Any) -> bool:
    return bool(in_sorted_order({keyword: old_value}) == in_sorted_order({keyword: new_value}))


def _item_schema(array: Schema, index: int) -> object:
    prefix = array.get("prefixItems", ())
    return prefix[index] if index < len(prefix) else array.get("items", ANY)


def _compare_annotations(old: list[Schema], new: list[Schema]) -> Iterator[Difference]:
    """Changes to what the model is told. They refuse no value, so none is breaking."""
    yield from compare_descriptions(description_of(old), description_of(new))
    for keyword in ("default", "examples", "deprecated"):
        old_value = _first_value(keyword, old)
        new_value = _first_value(keyword, new)
        if old_value != new_value:
            yield Difference(describe_change(keyword, old_value, new_value), breaking=False)


def _first_value(keyword: str, alternatives: list[Schema]) -> Any:
    return next((alternative[keyword] for alternative in alternatives if keyword in alternative), None)


def _compare_types(old: list[Schema], new: list[Schema]) -> Iterator[Difference]:
    if _has_uncovered_type(old, new):
        yield Difference(f"type changed from {_list_types(old)} to {_list_types(new)}", breaking=True)
    elif _has_uncovered_type(new, old):
        yield Difference(f"type widened from {_list_types(old)} to {_list_types(new)}", breaking=False)


def _has_uncovered_type(alternatives: list[Schema], others: list[Schema]) -> bool:
    """Whether one of the alternatives has a type that none of the others takes. Enums are compared by value instead."""
    for alternative in alternatives:
        if "enum" not in alternative and not any(covers_type(other, alternative) for other in others):
            return True
    return False


def _list_types(alternatives: list[Schema]) -> str:
    types = dict.fromkeys(alternative.get("type", "any value") for alternative in alternatives)
    return " or ".join(types) or "nothing"


def _null_is_a_value(alternatives: list[Schema]) -> bool:
    """Whether sending null differs from leaving the field out, as it does for `limit: int | None = 5`."""
    has_other_default = any(alternative.get("default") is not None for alternative in alternatives)
    return has_other_default and accepts_null(alternatives)


def _count_variants(like: Schema, alternatives: list[Schema]) -> int:
    """How many of the alternatives have the same type as `like`, enums aside."""
    return sum(other.get("type") == like.get("type") and "enum" not in other for other in alternatives)


def _count_breaking(differences: list[Difference]) -> int:
    return sum(difference.breaking for difference in differences)


def _keep_shortest_paths(differences: list[Difference]) -> list[Difference]:
    """Drop repeats, and keep each change under its `_MAX_PATHS` shortest paths only."""
    by_origin: defaultdict[object, list[Difference]] = defaultdict(list)
    for difference in dict.fromkeys(differences):
        by_origin[difference.origin or difference].append(difference)
    kept = []
    for same_change in by_origin.values():
        same_change.sort(key=lambda difference: len(difference.path))
        kept += same_change[:_MAX_PATHS]
    return kept
