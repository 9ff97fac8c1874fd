"""Tells whether an MCP server's tool is still the one that was accepted. Pure.

A *definition* is what the server lists for one tool. Within a process, two definitions are compared by meaning, so a
schema that is only written differently is not a change. Between processes only the tool's *version* is stored, with
each approval and run. It is a digest of the definition.
"""

import copy
import hashlib
import itertools
import json
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self, TypeAlias

from callwarden.contracts._compare import compare
from callwarden.schema._errors import SchemaError
from callwarden.schema._unordered import unordered_lists

Definition: TypeAlias = dict[str, Any]

DUPLICATES = "twins"
"""The one key of the entry for a name that the server gives to several tools. It holds their definitions."""

_SCHEMA_FIELDS = ("inputSchema", "outputSchema")
# The fields that a model reads or that we rely on. Others, such as icons, may change freely.
_COMPARED_FIELDS = ("name", "description", *_SCHEMA_FIELDS, "annotations")
# The most orderings of one definition that a version stands for. Each costs a digest, and adds one chance in 268
# million that a changed definition passes for this one.
_MAX_ORDERINGS = 5040


def by_name(listed: Sequence[Any]) -> dict[str, Definition]:
    """The definitions in a server's list, which may hold anything. One with no name is named by its place, as "#3"."""
    definitions: dict[str, Definition] = {}
    for number, entry in enumerate(listed, 1):
        fields = entry if isinstance(entry, dict) else {}
        definition = {key: fields[key] for key in _COMPARED_FIELDS if fields.get(key) is not None}
        name = definition["name"] if isinstance(definition.get("name"), str) else f"#{number}"
        earlier = definitions.setdefault(name, definition)
        if not same_meaning(earlier, definition):
            definitions[name] = {DUPLICATES: [*earlier.get(DUPLICATES, [earlier]), definition]}
    return definitions


def same_meaning(old: Definition | None, new: Definition | None) -> bool:
    """Whether both say the same to a model, and take the same values. None stands for a tool that is not listed."""
    if old is None or new is None:
        return old is new
    changed_fields = [key for key in old | new if old.get(key) != new.get(key)]
    return all(key in _SCHEMA_FIELDS and _same_schema(old.get(key), new.get(key)) for key in changed_fields)


def _same_schema(old: Any, new: Any) -> bool:
    """Whether `callwarden diff` finds nothing, in either direction. What it cannot compare counts as changed."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return False
    options = {"old_strict": False, "new_strict": False, "declared": False}
    try:
        return not compare(old, new, **options) and not compare(new, old, **options)
    except (SchemaError, RecursionError):
        return False


class Version(int):
    """A definition's digest, which also equals the digest of that definition with its lists in another order.

    A server that builds `required` from a set lists it in another order after each restart, and an approval must
    outlive that. Sorting before taking the digest would be simpler, but would change the versions that ledgers, lock
    files and applications have stored. So the number is the digest of the definition as it was listed, and the other
    orders are tried only when it is compared with a different number.
    """

    _definition: Definition

    @classmethod
    def of(cls, definition: Definition) -> Self:
        version = cls(_digest(definition))
        version._definition = definition
        return version

    def __eq__(self, other: object) -> bool:
        return isinstance(other, int) and (int(self) == int(other) or int(other) in self._digests_in_other_orders)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__

    @cached_property
    def _digests_in_other_orders(self) -> set[int]:
        definition = copy.deepcopy(self._definition)
        lists = _lists_to_reorder(definition)
        digests = set()
        for ordering in itertools.product(*map(itertools.permutations, lists)):
            for members, reordered in zip(lists, ordering, strict=True):
                members[:] = reordered  # This changes `definition`, which holds the list.
            digests.add(_digest(definition))
        return digests


def _lists_to_reorder(definition: Definition) -> list[list[Any]]:
    """As many of its unordered lists as `_MAX_ORDERINGS` allows, those of `required` first."""
    found = [pair for key in _SCHEMA_FIELDS for pair in unordered_lists(definition.get(key))]
    found.sort(key=lambda pair: pair[0] != "required")
    chosen = []
    orderings = 1
    for _, members in found:
        with_this_list = orderings * math.factorial(len(members))
        if with_this_list <= _MAX_ORDERINGS:
            chosen.append(members)
            orderings = with_this_list
    return chosen


def _digest(definition: Definition) -> int:
    """A number from 1 that fits a database's 32-bit integer. It is stored, so it must never be computed differently."""
    text = json.dumps(definition, sort_keys=True)
    return int(hashlib.sha256(text.encode()).hexdigest()[:7], 16) + 1
