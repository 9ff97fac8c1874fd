"""The lint rules that find a parameter which leaves the model to guess its format, unit, range or meaning.

Each rule returns the reason and the fix, or None. A rule first decides from the name whether the field is of its kind,
such as a date or an amount. It then looks for the missing information wherever the model could find it: in the schema,
the description, the examples and the neighbouring fields.
"""

from callwarden.contracts import _lint_vocabulary as vocabulary
from callwarden.contracts._lint_fields import MAX_DESCRIPTION, Field, FieldRule
from callwarden.contracts._lint_text import only_repeats, unaccented, words

_RANGE_KEYWORDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "enum")
_ONE_LETTER_UNITS = ("m", "s", "g", "h")
_MAX_SHOWN_VALUES = 4


def multi_mode(field: Field) -> str | None:
    """A parameter such as `action: "create" | "delete"`, which packs several tools into one."""
    if not (field.is_top_level and field.name_has(vocabulary.ACTION_SELECTORS)):
        return None
    # `action_type`, and `order_action` in `manage_order`, select an action. `payment_method` does not.
    tool_name = words(field.tool.name)
    own_words = set(field.words) - {"type", "name", "de", "d", *tool_name}
    if not own_words <= vocabulary.ACTION_SELECTORS:
        return None

    # In a tool such as `list_events`, "create" and "delete" only filter what is listed.
    only_lists = _starts_with(tool_name, vocabulary.READ_VERBS) and field.is_in_read_tool
    verbs = vocabulary.READ_VERBS if only_lists else vocabulary.ACTIONS
    choices = field.enum_strings() or field.described_choices()
    actions = [choice for choice in choices if _starts_with(words(choice), verbs)]
    if len(actions) < 2:
        return None
    shown = _first_few(actions)
    return f"It picks among different jobs ({shown}), which share one schema and policy. Make each a tool."


def _starts_with(phrase: tuple[str, ...], known_words: frozenset[str]) -> bool:
    return bool(phrase) and phrase[0] in known_words


def free_enum(field: Field) -> str | None:
    """A field whose description lists the allowed values, while its schema takes any."""
    if not field.types <= {"string", "integer", "any"} or field.has_keyword("pattern", "format", *_RANGE_KEYWORDS):
        return None
    choices = field.described_choices()
    if len(set(choices)) < 2:
        return None
    if field.types == {"integer"} and not all(map(str.isdigit, choices)):
        return None
    if field.main_noun_in(vocabulary.IDS) or field.main_noun_in(vocabulary.DATE_NOUNS):
        return None  # What the description of an id or a date lists are its formats.
    shown = _first_few(choices)
    return f"Its values ({shown}) are only listed in prose, so any other passes. Declare an enum or a Literal."


def date_format(field: Field) -> str | None:
    """A date or a time with nothing to say how it is written."""
    if field.has_keyword("format", "pattern", "enum") or not _is_date(field):
        return None
    shown_to_model = f"{field.lower_text} {field.spaced_name} {field.sample_values()}".lower()
    if vocabulary.SAYS_DATE_FORMAT.search(shown_to_model):
        return None
    return "Nothing says how to write this date or time. Give it a format (date, time or date-time) or a pattern."


def _is_date(field: Field) -> bool:
    if field.types != {"string"}:
        return field.is_number and field.spaced_name.endswith(("timestamp", "horodatage"))
    if field.name_has(vocabulary.NOT_DATES) or vocabulary.SAYS_NOT_A_DATE.search(field.lower_text):
        return False
    return bool(
        field.main_noun_in(vocabulary.DATE_NOUNS)
        or vocabulary.DATE_NAME.fullmatch(field.spaced_name)
        or vocabulary.SAYS_DATE.match(field.lower_text)
    )


def number_bounds(field: Field) -> str | None:
    """An amount or a count with neither a minimum nor a maximum."""
    if not field.is_number or field.has_keyword(*_RANGE_KEYWORDS) or not field.words:
        return None
    if any(map(_limits_range, field.described_limits)):
        return None
    if not (vocabulary.COUNT_NAME.match(field.spaced_name) or _is_amount(field, vocabulary.NEEDS_BOUNDS)):
        return None
    return "The schema sets no limit, so any number passes. Set a minimum and a maximum."


def _limits_range(limit: str) -> bool:
    """Whether a decimal's limit is on its size, as "at most 500" is, and not only on its precision."""
    return not limit.endswith("decimal places") and not limit.startswith("a multiple")


def _is_amount(field: Field, nouns: frozenset[str]) -> bool:
    """Whether it is a quantity of one of these nouns. `price` is one, but `price_level` and `id_price` are not."""
    if not field.is_number or field.has_keyword("enum") or not field.name_has(nouns):
        return False
    return field.words[-1] not in vocabulary.NOT_AMOUNTS and field.words[0] not in vocabulary.IDS


def number_unit(field: Field) -> str | None:
    """A sum of money, a measure or a rate with no unit."""
    if not _is_amount(field, vocabulary.NEEDS_UNIT) or not field.main_noun_in(vocabulary.NEEDS_UNIT):
        return None
    if _has_unit(field) or _needs_no_unit(field):
        return None
    return "Nothing gives its unit, so the model guesses. Put the unit in its name or description, as in amount_cents."


def _has_unit(field: Field) -> bool:
    if field.name_has(vocabulary.IS_OWN_UNIT) or field.words[-1] in _ONE_LETTER_UNITS:
        return True

    # A unit that suits the noun: in the name, in the description, or after "in" in the tool's description.
    suitable_units = next(units for nouns, units in vocabulary.UNITS_BY_NOUN if field.name_has(nouns))
    tool_description = unaccented(field.tool.description[:MAX_DESCRIPTION]).lower()
    texts = [field.name, field.lower_text, *vocabulary.WORDS_AFTER_IN.findall(tool_description)]
    if not suitable_units.isdisjoint(words(" ".join(texts))):
        return True

    # A neighbouring field that holds the unit. A currency only helps where money is a suitable unit.
    currency_neighbours = field.neighbour_words & vocabulary.CURRENCY_FIELDS
    if field.neighbour_words & vocabulary.UNIT_FIELDS or currency_neighbours & suitable_units:
        return True

    # An amount need not be money, so an explicit unit of any measure will do: "in litres", `amount_grams`.
    explicit = list(words(" ".join(vocabulary.WORDS_AFTER_IN.findall(field.lower_text))))
    if field.words[0] == "amount":
        explicit += field.words[1:2]
    return not vocabulary.MEASURE_UNITS.isdisjoint(explicit) or bool(vocabulary.SAYS_UNIT.search(field.lower_text))


def _needs_no_unit(field: Field) -> bool:
    """Whether it is a pure number, although its name is that of a measure."""
    if field.name_has(vocabulary.RATES):  # A maximum or an example shows whether 5% is written 5 or 0.05.
        has_maximum = field.has_keyword("maximum", "exclusiveMaximum")
        return has_maximum or bool(vocabulary.SAYS_FRACTION.search(field.lower_text))
    if "temperature" in field.words and field.neighbour_words & vocabulary.MODEL_SETTINGS:
        return True
    if "depth" in field.words or "profondeur" in field.words:  # A whole or maximum depth counts the levels of a tree.
        return field.types == {"integer"} or "max" in field.words
    return bool(vocabulary.SAYS_UNITLESS.search(field.lower_text))


def free_identifier(field: Field) -> str | None:
    """An id with nothing to show what it looks like."""
    if field.types != {"string"} or field.has_keyword("pattern", "format", "enum") or field.sample_values():
        return None
    if not _is_identifier(field):
        return None
    if field.name_has(vocabulary.STANDARD_IDS) or vocabulary.SAYS_EXAMPLE.search(field.lower_text):
        return None
    return "Nothing shows what this id looks like, so the model may invent one. Add a pattern, a format or an example."


def _is_identifier(field: Field) -> bool:
    nouns = vocabulary.IDS
    if field.name_has(vocabulary.RECORDS):  # `order_number` is an id, but `phone_number` is not.
        nouns |= vocabulary.ID_LIKE
    if not field.main_noun_in(nouns):
        return False
    # A leading "id" is the main noun of the French `id_client`, but not of `id_type`.
    return field.words[-1] in nouns or not field.name_has(vocabulary.NOT_IDS)


def missing_description(field: Field) -> str | None:
    # A nested field is explained by its parent, an object by its properties, and a constrained one by its constraint.
    if not field.is_top_level or field.has_keyword("properties", "format", "pattern", *_RANGE_KEYWORDS):
        return None
    fix = "Say what it means and where its value comes from."
    if not field.text:
        return f"It has no description. {fix}"
    if field.description and only_repeats(field.name, field.description):
        return f"Its description only repeats its name. {fix}"
    return None


def _first_few(values: list[str]) -> str:
    shown = ", ".join(values[:_MAX_SHOWN_VALUES])
    return f"{shown}, ..." if len(values) > _MAX_SHOWN_VALUES else shown


VAGUE_FIELD_RULES: dict[str, FieldRule] = {
    "multi-mode": multi_mode,
    "free-enum": free_enum,
    "date-format": date_format,
    "number-bounds": number_bounds,
    "number-unit": number_unit,
    "free-identifier": free_identifier,
    "description": missing_description,
}
