"""Makes valid arguments for a tool from its schema. The randomness is seeded, so they are the same in every run.

A schema cannot always be solved directly, and a tool may have validators that its schema does not show. So the method
is to guess, let the tool validate the guess, and guess again for the one parameter that was refused. The first guess
is the plainest: the schema's own examples, the first alternative of each union, and every optional field. Later
guesses choose at random, and leave out more and more of the optional fields.
"""

import math
import uuid
from collections import Counter
from decimal import Decimal
from random import Random
from typing import Any

from callwarden._internals import ToolView
from callwarden.contracts.check._patterns import text_matching
from callwarden.harness._schema_walker import SchemaWalker
from callwarden.schema._errors import Invalid
from callwarden.schema._normal import Schema
from callwarden.tools._tool import Tool

_MAX_GUESSES = 60  # For each parameter.
_MAX_VALUES = 5000  # In one guess. References and `minItems` multiply, so a small schema can ask for millions.
_MAX_STRING_LENGTH = 100_000
_MAX_OPTIONAL_DEPTH = 4  # Deeper than this, all that is optional is left out, so that a recursive schema ends.
_WHOLE_CALL = ""  # In the place of a parameter's name, when a refusal is about no single parameter.

# A schema that has no `type` is taken for the type whose keywords it uses.
_KEYWORDS_OF_TYPE = {
    "object": ("properties", "additionalProperties", "required"),
    "array": ("items", "prefixItems"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}
_UUID_VERSIONS = {"uuid1": 1, "uuid3": 3, "uuid5": 5}
# `n` is a number from 10 to 28, which is valid as a day, a minute and the end of an address.
_FORMATS = {
    "date": "{year}-03-{n}",
    "date-time": "{year}-03-{n}T10:00:00Z",
    "time": "10:{n}:00Z",
    "duration": "PT{n}M",
    "email": "user{n}@example.com",
    "idn-email": "user{n}@example.com",
    "name-email": "User <user{n}@example.com>",
    "hostname": "host{n}.example.com",
    "idn-hostname": "host{n}.example.com",
    "ipv4": "192.0.2.{n}",
    "ipvanyaddress": "192.0.2.{n}",
    "ipv4network": "192.0.2.{n}/32",
    "ipvanynetwork": "192.0.2.{n}/32",
    "ipv6": "2001:db8::{n}",
    "json-pointer": "/item{n}",
    "relative-json-pointer": "0/item{n}",
    "json-string": "{n}",
    "base64": "QU{n}",
    **dict.fromkeys(("uri", "iri", "url", "uri-reference", "iri-reference"), "https://example.com/{n}"),
}


def generate(tool: Tool, *, variant: int = 0) -> dict[str, Any] | None:
    """Valid arguments in the declared shape, with as many optional fields as will validate. None if none were found.

    The arguments of two variants differ wherever the schema lets them.
    """
    walker = SchemaWalker(ToolView(tool).schema)
    guesses = Counter[str]()
    arguments: dict[str, Any] = {}
    refused: str | None = _WHOLE_CALL
    while refused is not None:
        if guesses[refused] == _MAX_GUESSES:
            return None
        guess = _Guesser(walker, variant, guess_number=guesses[refused]).arguments()
        guesses[refused] += 1
        if refused == _WHOLE_CALL:
            arguments = guess
        else:
            # The other parameters are kept, or many demanding ones would have to be lucky in the same guess.
            del arguments[refused]
            if refused in guess:
                arguments[refused] = guess[refused]
        refused = _refused_parameter(tool, arguments)
    return arguments


def is_valid(tool: Tool, arguments: dict[str, Any]) -> bool:
    """Whether the tool takes the arguments, both as they are and in the form in which a model would send them."""
    return _refused_parameter(tool, arguments) is None


def _refused_parameter(tool: Tool, arguments: dict[str, Any]) -> str | None:
    """The name of a parameter whose value is not valid, or `_WHOLE_CALL`. None if the arguments are valid."""
    view = ToolView(tool)
    try:
        view.validate(arguments)
        view.validate(view.to_wire(arguments))
    except Exception as error:
        # The `ToolError` has only words. The error from which it was made has the path to the value.
        cause = error.__context__
        if isinstance(cause, Invalid) and cause.path and cause.path[0] in arguments:
            return str(cause.path[0])
        return _WHOLE_CALL
    return None


class _Guesser:
    """Makes one guess at a tool's arguments.

    Its methods pass on two numbers. `depth` is how deeply the value is nested. `position` is its place in a list,
    which together with the variant chooses among the plain values, so that the items of a set are not all equal.
    """

    def __init__(self, walker: SchemaWalker, variant: int, *, guess_number: int) -> None:
        self._walker = walker
        self._variant = variant
        self._random = Random(f"{variant} {guess_number}")
        self._is_first_guess = guess_number == 0
        # A schema's examples may be invalid, and its format may not fit its pattern. So every other guess ignores
        # the examples, and follows the pattern rather than the format.
        self._trusts_hints = guess_number % 2 == 0
        is_early_guess = guess_number < _MAX_GUESSES // 3
        self._optional_share = 1.0 if is_early_guess else (0.8, 0.5, 0.2, 0.0)[guess_number % 4]
        self._values_made = 0

    def arguments(self) -> dict[str, Any]:
        """The guess. It is empty if the schema asks for too much, or makes no sense."""
        try:
            return dict(self._value(self._walker.root | {"type": ["object"]}, depth=0, position=0))
        except (OverflowError, RecursionError, TypeError, ValueError):
            return {}

    def _value(self, declared: Any, depth: int, position: int) -> Any:
        self._values_made += 1
        if self._values_made > _MAX_VALUES:
            raise OverflowError
        schema = self._walker.merge(declared)
        alternatives = self._walker.alternatives(schema)
        while alternatives:  # An alternative may itself be a union.
            is_nullable = {"type": ["null"]} in schema.get("anyOf", ())
            if is_nullable and depth > _MAX_OPTIONAL_DEPTH:
                return None
            schema = self._choose(alternatives)
            alternatives = self._walker.alternatives(schema)

        index = position + self._variant
        if "const" in schema:
            return schema["const"]
        if schema.get("enum"):
            not_null = [member for member in schema["enum"] if member is not None]
            return self._choose(not_null or [None], index)
        examples = schema.get("examples", ())
        if depth > 0 and self._trusts_hints and index < len(examples):
            return examples[index]

        match self._choose(_types_of(schema)):
            case "object":
                return self._object(schema, depth, position)
            case "array":
                return self._array(schema, depth)
            case "string":
                return self._string(schema, index)
            case "integer":
                return self._choose(_numbers_within(schema, integers_only=True), index)
            case "number":
                return self._choose(_numbers_within(schema, integers_only=False), index)
            case "boolean":
                return self._choose([False, True], index)
        return None

    def _choose(self, options: list[Any], index: int = 0) -> Any:
        """The option at this index in the first guess, and a random one in later guesses."""
        return options[index % len(options)] if self._is_first_guess else self._random.choice(options)

    def _object(self, schema: Schema, depth: int, position: int) -> dict[str, Any]:
        properties = schema.get("properties", {})
        additional = schema.get("additionalProperties", {})
        share = self._optional_share if depth <= _MAX_OPTIONAL_DEPTH else 0
        chosen = [name for name in properties if properties[name] is not False and self._random.random() < share]
        names = dict.fromkeys([*chosen, *schema.get("required", ())])
        members = {name: self._value(properties.get(name, additional), depth + 1, position) for name in names}

        # A map may need more members than the schema has names for, so their names are made up too.
        name_schema = schema.get("propertyNames", {})
        value_schema = additional
        if schema.get("patternProperties"):
            pattern, value_schema = next(iter(schema["patternProperties"].items()))
            name_schema = {"pattern": pattern} if pattern else name_schema
        for extra in range(schema.get("minProperties", 0) - len(members)):
            value = self._value(value_schema, depth + 1, extra)
            name = str(self._value(name_schema, depth + 1, extra))
            members[name] = value
        return members

    def _array(self, schema: Schema, depth: int) -> list[Any]:
        leading = list(schema.get("prefixItems", ()))
        if "contains" in schema:
            leading.append(schema["contains"])
        rest = schema.get("items", {})
        # A list that may be empty still gets one item, so that the checks reach the fields inside it.
        wants_an_item = depth <= _MAX_OPTIONAL_DEPTH and rest is not False
        length = max(int(schema.get("minItems", 0)), len(leading), 1 if wants_an_item else 0)
        length = min(length, int(schema.get("maxItems", length)))
        return [self._value(leading[n] if n < len(leading) else rest, depth + 1, n) for n in range(length)]

    def _string(self, schema: Schema, index: int) -> str:
        format_name = schema.get("format", "")
        min_length = int(schema.get("minLength", 0))
        if min_length > _MAX_STRING_LENGTH:
            raise OverflowError
        if format_name == "decimal":  # The schema gives a decimal's bounds in words alone, so a range is tried.
            return str(self._choose([1, 2, 3, 10, 100, 1000, 0.5, 0.05, -1], index))
        prefers_format = format_name in _FORMATS and self._trusts_hints
        if "pattern" in schema and not prefers_format:
            max_length = schema.get("maxLength", math.inf)
            text = text_matching(schema["pattern"], self._random, min_length=min_length, max_length=max_length)
            if text is not None:
                return text
        if format_name.startswith("uuid"):
            return str(uuid.UUID(int=self._random.getrandbits(128), version=_UUID_VERSIONS.get(format_name, 4)))
        if format_name in _FORMATS:
            year = self._choose([2099, 2001])  # A validator may want a date in the future, or one in the past.
            return _FORMATS[format_name].format(n=10 + index % 19, year=year)
        first_letter = chr(ord("a") + index % 26)
        text = f"{first_letter}sample".ljust(min_length, "a")
        return text[: int(schema.get("maxLength", len(text)))]


def _types_of(schema: Schema) -> list[str]:
    """The types that a value may have. Null is among them only when there is no other."""
    implied = [name for name, keywords in _KEYWORDS_OF_TYPE.items() if not schema.keys().isdisjoint(keywords)]
    types = schema.get("type", implied or ["string"])
    return [name for name in types if name != "null"] or ["null"]


def _numbers_within(schema: Schema, *, integers_only: bool) -> list[int | float]:
    """A few numbers that fit the schema's bounds and `multipleOf`, as near to 1 as those allow. Never none."""
    excluded = (schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum"))
    low = max(schema.get("minimum", -math.inf), schema.get("exclusiveMinimum", -math.inf))
    high = min(schema.get("maximum", math.inf), schema.get("exclusiveMaximum", math.inf))
    if schema.get("multipleOf"):
        step = schema["multipleOf"]
    elif integers_only or high - low > 2:
        step = 1
    else:
        step = (high - low) / 4 or 1  # A narrow range, such as that of a rate, may hold no whole number.

    # Decimals keep the multiples exact: with floats, 3 * 0.1 would be no multiple of 0.1.
    exact_step = Decimal(str(step))
    nearest_to_one = min(max(1, low), high)
    start = int(Decimal(str(nearest_to_one)) / exact_step)
    numbers: list[int | float] = []
    for factor in (*range(start, start + 12), *range(start - 1, start - 12, -1)):
        multiple = exact_step * factor
        is_whole = multiple == int(multiple)
        number = int(multiple) if is_whole else float(multiple)
        if (is_whole or not integers_only) and low <= number <= high and number not in excluded:
            numbers.append(number)
    return numbers or [low if math.isfinite(low) else 0]
