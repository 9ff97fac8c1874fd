"""The lint rules about one parameter. Each gives the reason and the fix, or None."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from unicodedata import normalize

from callwarden.contracts import _lint_words as vocabulary
from callwarden.contracts._alternatives import Alternatives, description_of, without_limits, worded_limits
from callwarden.contracts._contract import Contract
from callwarden.contracts._lint_choices import choices_in
from callwarden.contracts._lint_words import unaccented, words
from callwarden.schema._leaves import DECIMAL_PATTERN
from callwarden.schema._normal import Schema

_PROSE_LIMIT = 2_000  # characters of a description that are read, which keeps the cost of a field bounded
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "enum")


@dataclass(frozen=True)
class Field:
    tool: Contract
    path: str
    name: str
    description: str
    limits: list[str]  # those that travel in words, as a decimal's do
    values: list[Schema]  # what it may hold, null aside; for a list, what its items may hold
    is_list: bool
    siblings: frozenset[str]  # the telling words in the names of the fields beside and above it

    @cached_property
    def words(self) -> tuple[str, ...]:
        return words(self.name)

    @cached_property
    def text(self) -> str:
        """Its description or, without one, what the tool's description says from its name on."""
        if self.description:
            return unaccented(self.description[:_PROSE_LIMIT])
        about = self.tool.description[: 4 * _PROSE_LIMIT]
        if self.name not in about:
            return ""
        name = re.escape(self.name)
        # A one-word name may be there as a plain word, so it has to be set off.
        rest = r"(?!\w)(.*)" if len(self.words) > 1 else r"([`*]* ?[:(].*)"
        found = re.search(rf"(?<!\w){name}{rest}", about)
        return unaccented(found[1]) if found else ""

    @cached_property
    def prose(self) -> str:
        return self.text.lower()

    @cached_property
    def types(self) -> set[str]:
        return {
            "number" if value.get("pattern") == DECIMAL_PATTERN else value.get("type", "any") for value in self.values
        }

    @property
    def is_top(self) -> bool:
        return self.path == self.name

    @property
    def is_number(self) -> bool:
        return not self.types.isdisjoint(("integer", "number"))

    @property
    def on_read(self) -> bool:
        effect = self.tool.effect
        return effect == "read" if effect else not vocabulary.READS.isdisjoint(words(self.tool.name))

    def has(self, *keywords: str) -> bool:
        return any(keyword in value for value in self.values for keyword in keywords)

    def named(self, among: frozenset[str]) -> bool:
        return not among.isdisjoint(self.words)

    def headed(self, among: frozenset[str]) -> bool:
        """Whether the name's main noun is one of those. It comes last in English and first in French."""
        core = [word for word in self.words if word not in ("min", "max", "total")]
        return bool(core) and (core[-1] in among or core[0] in among)

    def choices(self) -> list[str]:
        """The closed set of values that its description lists, if it lists one."""
        if not (found := choices_in(self.text, expected=self.headed(vocabulary.KINDS))):
            return []
        accented = {unaccented(word): word for word in re.findall(r"\w+", normalize("NFC", self.description))}
        return [re.sub(r"\w+", lambda word: accented.get(word[0], word[0]), choice) for choice in found]

    def samples(self) -> list[object]:
        """The examples and the default, which show a model what a value looks like."""
        return [value[key] for value in self.values for key in ("examples", "default") if value.get(key)]


def fields(tool: Contract) -> Iterator[Field]:
    """Every named field at any depth. Those of a shared definition come once, under the first path to it."""
    reader, seen = Alternatives(tool.parameters), set()

    def walk(alternatives: list[Schema], path: str, above: frozenset[str]) -> Iterator[Field]:
        for one in alternatives:
            for keyword, step in (("items", "[]"), ("additionalProperties", ".*")):
                if isinstance(inner := one.get(keyword), dict) and id(inner) not in seen:
                    seen.add(id(inner))
                    yield from walk(reader.of(inner), path + step, above)
            for index, inner in enumerate(one.get("prefixItems", ())):
                if id(inner) not in seen:
                    seen.add(id(inner))
                    yield from walk(reader.of(inner), f"{path}[{index}]", above)
            if (properties := one.get("properties")) and id(properties) not in seen:
                seen.add(id(properties))
                around = above.union(*map(_telling_words, properties))
                for name, schema in properties.items():
                    inside, place = reader.of(schema), f"{path}.{name}" if path else name
                    yield _field(tool, place, name, inside, around, reader)
                    yield from walk(inside, place, around)

    return walk(reader.of(reader.root), "", frozenset())


def _telling_words(name: str) -> frozenset[str]:
    """The words of a name that say something of its neighbours. The "unit" of "unit_price" does not."""
    found = vocabulary.TELLING.intersection(words(name))
    return found if vocabulary.MONEY.isdisjoint(words(name)) else found - vocabulary.UNIT_FIELDS


def _field(
    tool: Contract, path: str, name: str, inside: list[Schema], around: frozenset[str], reader: Alternatives
) -> Field:
    values = [one for one in inside if one.get("type") != "null"]
    is_list = bool(values) and all(one.get("type") == "array" for one in values)
    if is_list:
        items = [(one, item) for one in values for item in reader.of(one.get("items")) if item.get("type") != "null"]
        values = [
            {key: one[key] for key in ("enum", "examples", "default") if key in one} | item for one, item in items
        ]
    said = description_of(inside + values)
    return Field(tool, path, name, without_limits(said), worded_limits(said), values, is_list, around)


def bypass_flag(field: Field) -> str | None:
    if not (_flag_bypasses(field) if "boolean" in field.types else _value_bypasses(field)):
        return None
    return "The model can switch off a check with it. Remove it, and decide in code, with approval or authorize."


def _value_bypasses(field: Field) -> bool:
    """A list of checks to skip, or a flag spelled as text."""
    if field.words in (("force",), ("forcer",)):
        return not vocabulary.YES.isdisjoint(map(str.lower, _enum(field)))
    if field.is_number or not field.named(vocabulary.GUARDS) or field.named(vocabulary.NOT_FLAGS):
        return False
    return field.words[0] in vocabulary.SKIPS


def _flag_bypasses(field: Field) -> bool:
    name = set(vocabulary.IDIOMS.sub("", " ".join(field.words)).split())
    if vocabulary.SAYS_SKIP.search(field.prose) and name.isdisjoint(vocabulary.MESSAGES):
        return True
    if name & vocabulary.GUARDS and name & vocabulary.SKIPS:
        return name.isdisjoint(vocabulary.MESSAGES)
    if name & vocabulary.OVERRIDES:
        return name.isdisjoint(vocabulary.CACHES) and "cache" not in field.prose
    if field.on_read:  # there, "approved" or "no_review" filters what is listed
        return False
    if name & (vocabulary.SKIPS | vocabulary.LACKS) and name & (vocabulary.GUARDS | vocabulary.LIMITS):
        return name.isdisjoint(vocabulary.MESSAGES)
    # Where deciding is the tool's very job, "approved" is its subject.
    if not field.is_top or not vocabulary.DECIDES.isdisjoint(words(field.tool.name)):
        return False
    return bool(vocabulary.SELF_GRANTED.fullmatch(" ".join(field.words)))


def model_supplied_key(field: Field) -> str | None:
    if field.on_read or "boolean" in field.types:
        return None
    described = field.named(vocabulary.KEY_LIKE) and vocabulary.SAYS_KEY.search(field.prose)
    if not (described or vocabulary.KEY_NAME.search(" ".join(field.words))):
        return None
    return "A model that tries again makes up a new key, so the write runs twice. Remove it; send ctx.operation_id."


def model_supplied_identity(field: Field) -> str | None:
    if not _is_callers_own(field):
        return None
    return "The model can claim to be anyone. Remove it, and take the caller's identity from ctx.caller."


def _is_callers_own(field: Field) -> bool:
    core = set(field.words) - vocabulary.HANDLES
    if not core or field.is_list:
        return False
    who = vocabulary.TENANTS | vocabulary.USERS | vocabulary.ROLES | vocabulary.PARTIES
    marks = vocabulary.CURRENT | vocabulary.CALLERS
    subject = set(words(field.tool.name))
    about_people = bool(subject & vocabulary.PEOPLE)
    if core <= vocabulary.CALLERS and (field.on_read or vocabulary.SAYS_OTHER.search(field.prose)):
        return "caller" in core or "appelant" in core  # a search may well filter by actor or requester
    if core & marks and core <= who | marks | {"in"} and core & (who | vocabulary.CALLERS):
        return not (about_people and core & vocabulary.ROLES and not core & (vocabulary.CALLERS | vocabulary.USERS))
    if vocabulary.ADMIN_FLAG.fullmatch(" ".join(field.words)):
        return not about_people
    if vocabulary.SIGNATURE.fullmatch(" ".join(field.words)):
        return field.is_top and not field.on_read
    if not core <= who or vocabulary.SAYS_OTHER.search(field.prose):
        return False
    if vocabulary.SAYS_CALLER.search(field.prose):
        return True
    if core <= vocabulary.TENANTS:
        about = (*subject, *words(field.prose), *words(field.tool.description[:200]))
        return not subject & vocabulary.TENANTS and vocabulary.RENTING.isdisjoint(about)
    # A tool about people takes people as its subject, and a nested user or role describes a record.
    if about_people or not field.is_top or "object" in field.types:
        return False
    if core & vocabulary.ROLES:
        return bool(
            core & vocabulary.USERS
            or re.search(r"\b(?:user|utilisateur|admin|permission|access|acces|droit)", f"{field.prose} {_enum(field)}")
        )
    return core <= vocabulary.USERS and not field.named(frozenset({"name", "nom", "username"}))


def _enum(field: Field) -> list[str]:
    return [item for value in field.values for item in value.get("enum", ()) if isinstance(item, str)]


def multi_mode(field: Field) -> str | None:
    if not (field.is_top and field.named(vocabulary.SWITCHES)):
        return None
    tool = words(field.tool.name)
    if not set(field.words) - {"type", "name", "de", "d", *tool} <= vocabulary.SWITCHES:
        return None
    jobs = [choice for choice in _enum(field) or field.choices() if vocabulary.JOBS.intersection(words(choice)[:1])]
    if vocabulary.READS.intersection(tool[:1]) and field.on_read:  # there, "create" or "delete" filters what is listed
        jobs = [choice for choice in jobs if words(choice)[0] in vocabulary.READS]
    if len(jobs) < 2:
        return None
    return f"It picks among different jobs ({_some(jobs)}), which share one schema and policy. Make each a tool."


def free_enum(field: Field) -> str | None:
    if not field.types <= {"string", "integer", "any"} or field.has("enum", "pattern", "format", *_BOUNDS):
        return None
    choices = field.choices()
    if len(set(choices)) < 2 or (field.types == {"integer"} and not all(map(str.isdigit, choices))):
        return None
    if field.headed(vocabulary.IDS) or field.headed(vocabulary.DATES):  # what these list are formats
        return None
    return f"Its values ({_some(choices)}) are only listed in prose, so any other passes. Declare an enum or a Literal."


def date_format(field: Field) -> str | None:
    if field.has("format", "pattern", "enum") or not _is_date(field):
        return None
    if vocabulary.SAYS_DATE_FORMAT.search(f"{field.prose} {' '.join(field.words)} {field.samples()}".lower()):
        return None
    return "Nothing says how to write this date or time. Give it a format (date, time or date-time) or a pattern."


def _is_date(field: Field) -> bool:
    name = " ".join(field.words)
    if field.types != {"string"}:
        return field.is_number and name.endswith(("timestamp", "horodatage"))
    if field.named(vocabulary.NOT_DATES) or vocabulary.SAYS_SPAN.search(field.prose):
        return False
    return bool(
        field.headed(vocabulary.DATES)
        or vocabulary.DATE_NAME.fullmatch(name)
        or vocabulary.SAYS_DATE.match(field.prose)
    )


def _is_amount(field: Field, nouns: frozenset[str]) -> bool:
    if not field.is_number or field.has("enum") or not field.named(nouns):
        return False
    return field.words[-1] not in vocabulary.NOT_AMOUNTS and field.words[0] not in vocabulary.IDS


def number_bounds(field: Field) -> str | None:
    if not field.is_number or field.has(*_BOUNDS) or not field.words:
        return None
    if any(not limit.endswith("decimal places") and not limit.startswith("a multiple") for limit in field.limits):
        return None
    if not (vocabulary.COUNT_NAME.match(" ".join(field.words)) or _is_amount(field, vocabulary.AMOUNTS)):
        return None
    return "The schema sets no limit, so any number passes. Set a minimum and a maximum."


def number_unit(field: Field) -> str | None:
    if not _is_amount(field, vocabulary.WITH_UNIT) or not field.headed(vocabulary.WITH_UNIT):
        return None
    if field.named(vocabulary.SELF_MEASURED) or field.words[-1] in ("m", "s", "g", "h"):
        return None
    if _has_unit(field) or _is_scale(field):
        return None
    return "Nothing gives its unit, so the model guesses. Put the unit in its name or description, as in amount_cents."


def _has_unit(field: Field) -> bool:
    units = next(units for nouns, units in vocabulary.DIMENSIONS if field.named(nouns))
    about = unaccented(field.tool.description[:_PROSE_LIMIT]).lower()
    if units.intersection(words(" ".join([field.name, field.prose, *vocabulary.IN_UNIT.findall(about)]))):
        return True
    if field.siblings & vocabulary.UNIT_FIELDS or field.siblings & vocabulary.CURRENCY_FIELDS & units:
        return True
    # An amount need not be money: "amount_grams", "in litres".
    stated = words(" ".join(vocabulary.IN_UNIT.findall(field.prose))) + (
        field.words[1:2] if field.words[0] == "amount" else ()
    )
    return bool(vocabulary.MEASURE_UNITS.intersection(stated) or vocabulary.SAYS_UNIT.search(field.prose))


def _is_scale(field: Field) -> bool:
    """A setting with no dimension: a model's temperature, the depth of a tree, a rate whose range shows its scale."""
    if field.named(vocabulary.RATES):
        return field.has("maximum", "exclusiveMaximum") or bool(
            re.search(r"0[.,]\d|\b0 (?:and|to|et|a) 1", field.prose)
        )
    if "temperature" in field.words and field.siblings & vocabulary.MODEL_SETTINGS:
        return True
    if "depth" in field.words or "profondeur" in field.words:
        return field.types == {"integer"} or "max" in field.words
    return bool(vocabulary.SAYS_SCALE.search(field.prose))


def free_identifier(field: Field) -> str | None:
    if field.types != {"string"} or field.has("pattern", "format", "enum") or field.samples() or not field.words:
        return None
    nouns = vocabulary.IDS | vocabulary.ID_LIKE if field.named(vocabulary.RECORDS) else vocabulary.IDS
    if not field.headed(nouns) or (field.words[-1] not in nouns and field.named(vocabulary.NOT_IDS)):
        return None
    if field.named(vocabulary.STANDARD_IDS) or vocabulary.SAYS_EXAMPLE.search(field.prose):
        return None
    return "Nothing shows what this id looks like, so the model may invent one. Add a pattern, a format or an example."


def description(field: Field) -> str | None:
    # A nested field is explained by its parent, and a constrained one by its constraint.
    if not field.is_top or field.has("properties", "format", "pattern", *_BOUNDS):
        return None
    if not field.text:
        return "It has no description. Say what it means and where its value comes from."
    if field.description and only_repeats(field.name, field.description):
        return "Its description only repeats its name. Say what it means and where its value comes from."
    return None


def only_repeats(name: str, text: str) -> bool:
    if len(text) > 200 or any(map(str.isdigit, text)):
        return False
    said = set(words(text)) - vocabulary.FILLER
    return said <= vocabulary.PLACEHOLDERS or set(map(_stem, said)) <= set(map(_stem, words(name)))


def _stem(word: str) -> str:
    """Enough to equate "orders" with "order", and "annule" with "annuler"."""
    return re.sub(r"(?<=\w\w\w)(?:er|es|e|s)$", "", word)


def _some(values: list[str]) -> str:
    return ", ".join(values[:4]) + (", ..." if len(values) > 4 else "")


# A field that should not exist gets no advice on how to write it better.
UNWANTED: dict[str, Callable[[Field], str | None]] = {
    "bypass-flag": bypass_flag,
    "model-supplied-key": model_supplied_key,
    "model-supplied-identity": model_supplied_identity,
}
LOOSE: dict[str, Callable[[Field], str | None]] = {
    "multi-mode": multi_mode,
    "free-enum": free_enum,
    "date-format": date_format,
    "number-bounds": number_bounds,
    "number-unit": number_unit,
    "free-identifier": free_identifier,
    "description": description,
}
