"""Finds every named field in a tool's schema, and gathers what the lint rules want to know about each."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from callwarden.contracts import _lint_vocabulary as vocabulary
from callwarden.contracts._alternatives import Flattener, description_of, enum_values, without_null
from callwarden.contracts._contract import Contract
from callwarden.contracts._described_limits import described_limits, without_limits
from callwarden.contracts._lint_choices import choices_in
from callwarden.contracts._lint_text import unaccented, words
from callwarden.schema._leaves import DECIMAL_PATTERN
from callwarden.schema._normal import Schema

MAX_DESCRIPTION = 2_000  # Only this many characters of a description are read, which bounds the cost of a field.
_MAX_TOOL_DESCRIPTION = 8_000  # A tool's description may hold those of all its fields.


@dataclass(frozen=True)
class Field:
    """One parameter of a tool, or one property nested in a parameter."""

    tool: Contract
    path: str
    """Where it is, such as `lines[].sku`."""
    name: str
    """The last step of its path."""
    description: str
    """As its author wrote it, without the limits that callwarden added."""
    described_limits: list[str]
    """The limits that callwarden added to its description, such as a decimal's "at most 500"."""
    alternatives: list[Schema]
    """One schema for each form that it may take, null aside. For a list, these are the forms of its items."""
    is_list: bool
    neighbour_words: frozenset[str]
    """Words such as "currency" in the names of the fields beside and above it, which may give it a unit."""

    @cached_property
    def words(self) -> tuple[str, ...]:
        """The words of its name."""
        return words(self.name)

    @property
    def spaced_name(self) -> str:
        """Its name as a phrase: "created at" for `createdAt`."""
        return " ".join(self.words)

    @cached_property
    def text(self) -> str:
        """What the model is told about it, without accents: its description, or else a line of the tool's."""
        if self.description:
            return unaccented(self.description[:MAX_DESCRIPTION])
        tool_description = self.tool.description[:_MAX_TOOL_DESCRIPTION]
        if self.name not in tool_description:
            return ""
        # A name of one word may be there as an ordinary word. It only counts before a colon or a parenthesis.
        rest_of_line = r"(?!\w)(.*)" if len(self.words) > 1 else r"([`*]* ?[:(].*)"
        found = re.search(rf"(?<!\w){re.escape(self.name)}{rest_of_line}", tool_description)
        return unaccented(found[1]) if found else ""

    @cached_property
    def lower_text(self) -> str:
        return self.text.lower()

    @cached_property
    def types(self) -> set[str]:
        """Its JSON types, with "any" for no type. A decimal counts as a number, although it is sent as a string."""
        return {
            "number" if alternative.get("pattern") == DECIMAL_PATTERN else alternative.get("type", "any")
            for alternative in self.alternatives
        }

    @property
    def is_top_level(self) -> bool:
        return self.path == self.name

    @property
    def is_number(self) -> bool:
        return "integer" in self.types or "number" in self.types

    @property
    def is_in_read_tool(self) -> bool:
        """Whether its tool only reads. When the contract gives no effect, the tool's name decides."""
        if self.tool.effect:
            return self.tool.effect == "read"
        return not vocabulary.READ_VERBS.isdisjoint(words(self.tool.name))

    def has_keyword(self, *keywords: str) -> bool:
        """Whether its schema has any of these keywords."""
        return any(keyword in alternative for alternative in self.alternatives for keyword in keywords)

    def name_has(self, known_words: frozenset[str]) -> bool:
        """Whether any word of its name is one of these."""
        return not known_words.isdisjoint(self.words)

    def main_noun_in(self, nouns: frozenset[str]) -> bool:
        """Whether the main noun of its name is one of these. It is last in `start_date`, and first in `date_debut`."""
        name = [word for word in self.words if word not in ("min", "max", "total")]
        return bool(name) and (name[-1] in nouns or name[0] in nouns)

    def enum_strings(self) -> list[str]:
        """The strings that its schema lists as allowed."""
        return [value for value in enum_values(self.alternatives) if isinstance(value, str)]

    def described_choices(self) -> list[str]:
        """The values that its description lists as the only ones allowed."""
        choices = choices_in(self.text, name_suggests_enum=self.main_noun_in(vocabulary.ENUM_NOUNS))
        if not choices:
            return []
        # They were found in text without accents. A message should show them as the author wrote them.
        written = re.findall(r"\w+", unicodedata.normalize("NFC", self.description))
        accented = {unaccented(word): word for word in written}
        return [re.sub(r"\w+", lambda word: accented.get(word[0], word[0]), choice) for choice in choices]

    def sample_values(self) -> list[object]:
        """Its examples and its default, which show a model what a value looks like."""
        found = [alternative.get(keyword) for alternative in self.alternatives for keyword in ("examples", "default")]
        return [sample for sample in found if sample]


FieldRule: TypeAlias = Callable[[Field], str | None]
"""Returns the reason and the fix, or None if it finds nothing."""


def fields(tool: Contract) -> Iterator[Field]:
    """Every named field, at any depth. Raises `SchemaError`.

    The fields of a shared definition come once, under the first path that leads to them.
    """
    return _FieldFinder(tool).run()


class _FieldFinder:
    def __init__(self, tool: Contract) -> None:
        self._tool = tool
        self._flattener = Flattener(tool.parameters)
        self._visited: set[int] = set()

    def run(self) -> Iterator[Field]:
        return self._walk(self._flattener.root, "", frozenset())

    def _walk(self, schema: object, path: str, words_above: frozenset[str]) -> Iterator[Field]:
        for alternative in self._flattener.alternatives(schema):
            for step, member in _unnamed_members(alternative):
                if self._is_first_visit(member):
                    yield from self._walk(member, path + step, words_above)

            properties = alternative.get("properties")
            if properties and self._is_first_visit(properties):
                neighbour_words = words_above.union(*map(_context_words, properties))
                for name, property_schema in properties.items():
                    property_path = f"{path}.{name}" if path else name
                    yield self._field(name, property_path, property_schema, neighbour_words)
                    yield from self._walk(property_schema, property_path, neighbour_words)

    def _is_first_visit(self, part_of_schema: object) -> bool:
        if id(part_of_schema) in self._visited:
            return False
        self._visited.add(id(part_of_schema))
        return True

    def _field(self, name: str, path: str, schema: object, neighbour_words: frozenset[str]) -> Field:
        own = self._flattener.alternatives(schema)
        alternatives = without_null(own)
        is_list = bool(alternatives) and all(alternative.get("type") == "array" for alternative in alternatives)
        if is_list:
            alternatives = [item for array in alternatives for item in self._items_of(array)]
        description = description_of(own + alternatives)
        return Field(
            tool=self._tool,
            path=path,
            name=name,
            description=without_limits(description),
            described_limits=described_limits(description),
            alternatives=alternatives,
            is_list=is_list,
            neighbour_words=neighbour_words,
        )

    def _items_of(self, array: Schema) -> list[Schema]:
        """The forms of an array's items, with the keywords that authors often put on the array but mean for them."""
        inherited = {keyword: array[keyword] for keyword in ("enum", "examples", "default") if keyword in array}
        items = without_null(self._flattener.alternatives(array.get("items")))
        return [inherited | item for item in items]


def _unnamed_members(alternative: Schema) -> Iterator[tuple[str, object]]:
    """The schemas of an array's items and of a map's values, each with its step in a path."""
    for keyword, step in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(alternative.get(keyword), dict):
            yield step, alternative[keyword]
    for index, item in enumerate(alternative.get("prefixItems", ())):
        yield f"[{index}]", item


def _context_words(name: str) -> frozenset[str]:
    """The words of a field's name that say something about its neighbours."""
    name_words = words(name)
    found = vocabulary.CONTEXT_WORDS.intersection(name_words)
    if vocabulary.MONEY.isdisjoint(name_words):
        return found
    return found - vocabulary.UNIT_FIELDS  # `unit_price` is a price, and gives no unit to the others.
