"""Does a new schema accept all that the old one did? Where that cannot be shown, the change counts as a break."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from unicodedata import normalize

from callwarden.contracts._alternatives import ANY, Alternatives, description_of, type_of, worded_limits
from callwarden.schema._errors import Invalid, SchemaError, quote
from callwarden.schema._json import equality_key
from callwarden.schema._normal import Schema
from callwarden.schema._validator import Validator

_MAX_PATHS = 5  # named for one change: a shared definition can be reached by exponentially many
_WORDED_BOUND = re.compile(
    r"(?:(?P<lower>at least|more than)|at most|less than) "
    r"(?P<at>(?P<number>-?\d+(?:\.\d+)?)|(?P<date>\d{4}-\d\d-\d\d)|\S+)(?P<unit>(?: [a-z]+?)*?)s?"
)
_OPENERS = ("additionalProperties", "patternProperties", "unevaluatedProperties")
_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}
# Keywords for which only "same or not" is decided, with the type that each applies to (None for all).
_OPAQUE = {
    **dict.fromkeys(("pattern", "format"), "string"),
    **dict.fromkeys(("uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems"), "array"),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "unevaluatedProperties"), "object"),
    **dict.fromkeys(("not", "if", "then", "else"), None),
}


class Note(NamedTuple):
    breaking: bool
    message: str
    path: str = ""
    origin: object = None  # the same for one change, by whichever path it is reached


def compare(old: Schema, new: Schema, *, old_strict: bool, new_strict: bool, declared: bool) -> list[Note]:
    """Each difference between two schemas. On a strict side, a nullable field counts as optional.

    `declared` says that callwarden validates the new one, and so refuses the keys that an object is silent about.
    """
    before, after = Alternatives(old), Alternatives(new)
    notes = _Comparison(before, after, old_strict, new_strict, declared).schemas(before.root, after.root)
    return list(dict.fromkeys(Note(note.breaking, note.message, note.path.removeprefix(".")) for note in notes))


def reworded(old: str, new: str) -> str | None:
    """How a description changed, if it did by more than its line breaks or the encoding of its accents."""
    old, new = (" ".join(normalize("NFC", text).split()) for text in (old, new))
    return None if old == new else f"description changed from {quote(old)} to {quote(new)}"


class _Comparison:
    def __init__(
        self, old: Alternatives, new: Alternatives, old_strict: bool, new_strict: bool, declared: bool
    ) -> None:
        self._old, self._new, self._declared = old, new, declared
        self._old_strict, self._new_strict = old_strict, new_strict
        self._done: dict[tuple[int, int], list[Note]] = {}
        self._open: dict[tuple[int, int], bool] = {}  # pairs under way, and whether recursion came back to them

    def schemas(self, old: object, new: object, *, null_is_absence: bool = False) -> list[Note]:
        before, after = self._old.of(old), self._new.of(new)
        wording = reworded(description_of(before), description_of(after))
        notes = [Note(False, wording)] if wording else []
        for keyword in ("default", "examples", "deprecated"):
            was, now = (next((one[keyword] for one in side if keyword in one), None) for side in (before, after))
            if was != now:
                notes.append(Note(False, _changed(keyword, was, now)))
        if null_is_absence and not (_null_is_a_value(before) or _null_is_a_value(after)):
            before, after = ([one for one in side if one.get("type") != "null"] for side in (before, after))
        return _thinned([*notes, *self._union(before, after)])

    def _union(self, before: list[Schema], after: list[Schema]) -> Iterator[Note]:
        lost = [one for one in before if "enum" not in one and not any(_covers(other, one) for other in after)]
        gained = [one for one in after if "enum" not in one and not any(_covers(other, one) for other in before)]
        if lost or gained:
            yield Note(bool(lost), f"type {'changed' if lost else 'widened'} from {_types(before)} to {_types(after)}")
        yield from _enums(before, after)
        used, by_tags = set(), dict[object, list[Schema]]()
        for one in after if len(after) > 1 else ():
            by_tags.setdefault(_tags(one, self._new), []).append(one)
        for one in before:
            fitting = [other for other in after if _covers(other, one)]
            if "enum" in one or not fitting:
                continue
            if not (candidates := [other for other in fitting if "enum" not in other]):
                yield Note(True, f"now limited to {_listed(_values(fitting))}")
                continue
            best = self._closest(one, candidates, by_tags)
            notes = self._pair(one, best)
            tags, kept = _tags(one, self._old), _tags(best, self._new)
            is_gone = tags != kept if tags else _count(before, one) > _count(after, one)
            if _breaks(notes) and is_gone and _count(before, one) > 1:
                yield Note(True, f"no longer accepts {_variant(one, self._old)}")
            else:
                used.add(id(best))
                yield from notes
        for one in after:
            if id(one) not in used and "enum" not in one and _count(after, one) > 1 and _count(before, one):
                yield Note(False, f"now also accepts {_variant(one, self._new)}")

    def _closest(self, old: Schema, candidates: list[Schema], by_tags: dict[object, list[Schema]]) -> Schema:
        # A tag settles it, and spares trying each branch of a large union against all the others.
        if tags := _tags(old, self._old):
            candidates = by_tags.get(tags, candidates)
        return min(candidates, key=lambda other: (_breaks(notes := self._pair(old, other)), len(notes)))

    def _pair(self, old: Schema, new: Schema) -> list[Note]:
        key = id(old), id(new)
        if key in self._open:
            self._open[key] = True
            return []
        if key not in self._done:
            self._open[key], start = False, len(self._done)
            notes = [note._replace(origin=note.origin or (key, note)) for note in self._constraints(old, new)]
            if self._open.pop(key) and _breaks(notes):  # what passed on the assumption that this pair would is void
                for inner in list(self._done)[start:]:
                    if not _breaks(self._done[inner]):
                        del self._done[inner]
            self._done[key] = notes
        return self._done[key]

    def _constraints(self, old: Schema, new: Schema) -> Iterator[Note]:
        kind = old.get("type")
        yield from _bounds(old, new)
        if kind == "string" or (self._old_strict and self._new_strict):
            yield from _worded_bounds(old, new)
        for keyword, applies_to in _OPAQUE.items():
            was, now = old.get(keyword), new.get(keyword)
            if keyword == "uniqueItems":
                was, now = was or None, now or None
            if (was is None and now is None) or (kind and applies_to and kind != applies_to):
                continue
            if was != now:
                yield Note(now is not None, _changed(keyword, was, now))
            elif any(self.schemas(*pair) for pair in _subschemas(keyword, was, now)):
                yield Note(True, f"a definition that {keyword} refers to changed")
        if kind in ("object", None):
            yield from self._fields(old, new)
            yield from self._map(old, new)
        if kind in ("array", None):
            yield from self._items(old, new)

    def _under(self, step: str, old: object, new: object, *, null_is_absence: bool = False) -> Iterator[Note]:
        if old is not ANY or new is not ANY:
            for note in self.schemas(old, new, null_is_absence=null_is_absence):
                yield note._replace(path=step + note.path)

    def _fields(self, old: Schema, new: Schema) -> Iterator[Note]:
        before, was_needed = _fields_of(old, self._old, self._old_strict)
        after, needed = _fields_of(new, self._new, self._new_strict)
        for name in before | after:
            step = f".{name}"
            if name not in after:
                if "type" in new:  # a value that may now be anything has lost nothing
                    yield Note(True, "field removed", step)
            elif name not in before:
                yield Note(name in needed, f"new {'required' if name in needed else 'optional'} field", step)
            else:
                if (name in needed) != (name in was_needed):
                    yield Note(name in needed, f"now {'required' if name in needed else 'optional'}", step)
                strict = self._old_strict or self._new_strict
                # Null needs no word of its own where it means absence, unless a loose, required field stops taking it.
                absence = strict and (self._old_strict or name not in was_needed or name not in needed)
                yield from self._under(step, before[name], after[name], null_is_absence=absence)

    def _map(self, old: Schema, new: Schema) -> Iterator[Note]:
        was, now = old.get("additionalProperties", ANY), new.get("additionalProperties", ANY)
        is_closed = self._declared and new.get("properties") and new.keys().isdisjoint(_OPENERS)
        if is_closed and was is not ANY and was is not False:
            now = False
        if now is False and was is not False:
            # Beside named fields, keys that the schema was merely silent about were never offered to the model.
            yield Note(was is not ANY or "properties" not in old, "no longer accepts other keys")
        elif was is False and now is not False:
            yield Note(False, "now accepts other keys")
        elif was is not False:
            yield from self._under(".*", was, now)
        names = old.get("propertyNames", ANY), new.get("propertyNames", ANY)
        for note in self._under("", *names):
            yield Note(note.breaking, f"keys: {note.message}")
        before, after = old.get("patternProperties", {}), new.get("patternProperties", {})
        if before.keys() != after.keys():
            yield Note(True, _changed("key patterns", list(before) or None, list(after) or None))
        for pattern in filter(after.__contains__, before):
            yield from self._under(".*", before[pattern], after[pattern])

    def _items(self, old: Schema, new: Schema) -> Iterator[Note]:
        heads = old.get("prefixItems", []), new.get("prefixItems", [])
        rests = old.get("items", ANY), new.get("items", ANY)
        count, most = max(map(len, heads)), old.get("maxItems", math.inf)
        for index in range(int(min(count, most))):
            was, now = (head[index] if index < len(head) else rest for head, rest in zip(heads, rests, strict=True))
            yield from self._under(f"[{index}]", was, now)
        if most > count:
            yield from self._under("[]", *rests)


def _null_is_a_value(side: list[Schema]) -> bool:
    """As in `limit: int | None = 5`, where leaving it out means something else."""
    return any(one.get("type") == "null" for one in side) and any(one.get("default") is not None for one in side)


def _thinned(notes: list[Note]) -> list[Note]:
    """Each change under its shortest paths only."""
    paths: defaultdict[object, list[Note]] = defaultdict(list)
    for note in dict.fromkeys(notes):
        paths[note.origin or note].append(note)
    return [note for same in paths.values() for note in sorted(same, key=lambda note: len(note.path))[:_MAX_PATHS]]


def _fields_of(node: Schema, reader: Alternatives, strict: bool) -> tuple[Schema, set[str]]:
    """An object's fields, and the names of those that need a value."""
    required = node.get("required", [])
    fields = node.get("properties", {})
    fields = fields | {name: ANY for name in required if name not in fields}
    nullable = {
        name for name in required if strict and any(one.get("type") == "null" for one in reader.of(fields[name]))
    }
    return fields, set(required) - nullable


def _subschemas(keyword: str, old: Any, new: Any) -> list[tuple[object, object]]:
    if keyword == "dependentSchemas":
        return [(old[name], new[name]) for name in old]
    return [(old, new)] if isinstance(old, dict) and keyword != "dependentRequired" else []


def _tags(node: Schema, reader: Alternatives) -> frozenset[tuple[str, str]]:
    """The fields of an object that have one possible value, with that value."""
    fields = node.get("properties", {}) if node.get("type") == "object" else {}
    values = {name: _values(reader.of(schema)) for name, schema in fields.items()}
    return frozenset((name, quote(found[0])) for name, found in values.items() if len(found) == 1)


def _covers(wide: Schema, narrow: Schema) -> bool:
    kind = wide.get("type")
    return kind in (None, narrow.get("type")) or (kind, narrow.get("type")) == ("number", "integer")


def _count(side: list[Schema], like: Schema) -> int:
    return sum(one.get("type") == like.get("type") and "enum" not in one for one in side)


def _breaks(notes: list[Note]) -> int:
    return sum(note.breaking for note in notes)


def _types(side: list[Schema]) -> str:
    return " or ".join(dict.fromkeys(one.get("type", "any value") for one in side)) or "nothing"


def _variant(node: Schema, reader: Alternatives) -> str:
    if tags := _tags(node, reader):
        return f"the variant whose {' and '.join(sorted(f'{name} is {value}' for name, value in tags))}"
    if fields := node.get("properties"):
        return f"the variant with {', '.join(fields)}"
    return f"one of its {node.get('type', 'untyped')} variants"


def _changed(keyword: str, was: object, now: object) -> str:
    if was is None or now is None:
        return f"{keyword} {quote(now)} added" if was is None else f"{keyword} {quote(was)} removed"
    return f"{keyword} changed from {quote(was)} to {quote(now)}"


def _listed(values: list[Any]) -> str:
    return ", ".join(map(quote, values[:10])) + (f" and {len(values) - 10} more" if len(values) > 10 else "")


def _values(side: list[Schema]) -> list[Any]:
    return [value for one in side for value in one.get("enum", ())]


def _enums(before: list[Schema], after: list[Schema]) -> Iterator[Note]:
    was, now = _values(before), _values(after)
    if lost := _refused(was, after):
        yield Note(True, f"no longer accepts {_listed(lost)}")
    if gained := _refused(now, before):
        yield Note(False, f"now also accepts {_listed(gained)}")
    if was and not now and not lost and was != [None] * len(was):
        yield Note(False, f"no longer limited to {_listed(was)}")


def _refused(values: list[Any], side: list[Schema]) -> list[Any]:
    listed = set(map(equality_key, _values(side)))
    rest = {key: value for value in values if (key := equality_key(value)) not in listed}
    return [value for value in rest.values() if not any("enum" not in one and _admits(one, value) for one in side)]


def _admits(node: Schema, value: Any) -> bool:
    if not _covers(node, {"type": type_of(value)}):
        return False
    try:
        Validator(node).check(value)
    except (Invalid, SchemaError):
        return False
    return True


def _bounds(old: Schema, new: Schema) -> Iterator[Note]:
    kind = old.get("type")
    if kind in ("integer", "number", None):
        for sign, names in ((1, ("minimum", "exclusiveMinimum")), (-1, ("maximum", "exclusiveMaximum"))):
            (was, said), (now, says) = (_edge(node, sign, names, kind == "integer") for node in (old, new))
            if was != now:
                yield Note(now > was, f"{'narrowed' if now > was else 'widened'} from {said} to {says}")
        step, next_step = old.get("multipleOf"), new.get("multipleOf")
        if step != next_step:
            had = step or int(kind == "integer")
            kept = not next_step or (had and Fraction(str(had)) % Fraction(str(next_step)) == 0)
            yield Note(not kept, _changed("multipleOf", step, next_step))
    for size in (size for applies_to, size in _SIZES.items() if kind in (applies_to, None)):
        for sign, keyword, free in ((1, f"min{size}", 0), (-1, f"max{size}", math.inf)):
            first, second = old.get(keyword, free), new.get(keyword, free)
            if first != second:
                yield Note(sign * second > sign * first, _changed(keyword, old.get(keyword), new.get(keyword)))


def _worded_bounds(old: Schema, new: Schema) -> Iterator[Note]:
    """Only the breaks: the rest is listed as a changed description."""
    before = worded_limits(old.get("description", ""))
    for limit in worded_limits(new.get("description", "")):
        if not any(_implies(other, limit) for other in before):
            yield Note(True, f"narrowed to {limit}")


def _implies(old: str, new: str) -> bool:
    was, now = _WORDED_BOUND.fullmatch(old), _WORDED_BOUND.fullmatch(new)
    if not (was and now) or (bool(was["lower"]), was["unit"]) != (bool(now["lower"]), now["unit"]):
        return old == new
    numbers = was["number"] and now["number"]
    first, second = (Decimal(bound["at"]) if numbers else bound["at"] for bound in (was, now))
    if first == second:
        return "than" in old or "than" not in new
    comparable = numbers or (was["date"] and now["date"])  # ISO dates sort as text
    return bool(comparable) and (first > second) == bool(now["lower"])  # type: ignore[operator]


def _edge(node: Schema, sign: int, names: tuple[str, str], whole: bool) -> tuple[tuple[float, bool], str]:
    """One end of a range, as something that grows as the range narrows, and in words."""
    edges = [((-math.inf, False), f"no {names[0]}")]
    for exclusive, name in zip((False, True), names, strict=True):
        if name in node:
            at = sign * node[name]
            edge = (math.floor(at) + 1 if exclusive else math.ceil(at), False) if whole else (at, exclusive)
            edges.append((edge, f"{name} {node[name]}"))
    return max(edges)
