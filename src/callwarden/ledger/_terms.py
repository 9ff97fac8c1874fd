"""The terms by which a person finds operations and runs. Pure.

A term stands for one value: an argument, a user, a resource or an id. The value is first reduced to its letters and
digits, in lower case and without accents, so that "ORD-1042", "ord 1042" and "#ORD1042" are one term. The index holds a
number made from that text and the tenant, and never the text. These numbers are stored, so no recipe may ever change.

Each term costs a write one more row. So a sentence is not indexed word by word, but whole and by the references in it.
Results are not indexed at all.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

MOST_VALUES = 100
"""How many values of an operation's arguments are indexed, counting those in lists and objects, outermost first."""
_LONGEST_VALUE = 200  # Nobody types more characters than this into a search box.
_REFERENCES_WITHIN = 2000  # Only this many characters of a text are searched for references.
_MOST_REFERENCES = 8  # Only this many references are taken from one text.

_PUNCTUATION_OR_ACCENT = re.compile(r"[^\w\n]|_")
_DECIMAL = re.compile(r"-?([0-9]+)[.,]([0-9]+)")
_DIGIT_OR_AT_SIGN = re.compile(r"[0-9@]")
_FINAL_NUMBER = re.compile(r"(?<![0-9])([0-9]{3,})\W{0,3}$")


def simplified(text: str) -> str:
    """Only its letters, digits and line breaks, in lower case and without accents."""
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text).casefold().replace("œ", "oe").replace("æ", "ae")
    return _PUNCTUATION_OR_ACCENT.sub("", text.lower())


@lru_cache(maxsize=256)  # The writes of a run repeat its user and its ids.
def term_of(tenant: str, value: str) -> int:
    return _number(tenant, _normal_form(value))


def resource_term(tenant: str, resource: str) -> int:
    """No other value has this term, so the writes on the resource "5" are not lost among those with a quantity of 5."""
    return _number(tenant, f"resource:{_normal_form(resource)}")


def run_terms(tenant: str, user: str | None, run_id: str, conversation_id: str | None) -> set[int]:
    return {term_of(tenant, name) for name in (user, run_id, conversation_id) if name is not None}


def operation_terms(tenant: str, resource: str | None, arguments: Mapping[str, Any]) -> set[int]:
    """The terms that an operation has besides those of its run."""
    values = list(values_in(arguments))
    if resource is not None:
        values.append(resource.rpartition(":")[2])  # A resource such as "order:ORD-1042" ends in the record's id.
    terms = set() if resource is None else {resource_term(tenant, resource)}
    for value in values:
        terms |= _terms_of_value(tenant, value[:_REFERENCES_WITHIN])
    return terms


@lru_cache(maxsize=256)  # Many values come again and again, such as the choices of a parameter and small numbers.
def _terms_of_value(tenant: str, value: str) -> frozenset[int]:
    forms = map(_normal_form, set(_searchable_pieces(value)))
    # A masked secret is one of the values that have no letter or digit, and so have an empty form.
    return frozenset([_number(tenant, form) for form in forms if form])


def values_in(data: object) -> Iterator[str]:
    """The first `MOST_VALUES` texts and numbers in these JSON values, as text."""
    return islice(_outer_values_first(data), MOST_VALUES)


def _outer_values_first(data: object) -> Iterator[str]:
    waiting = [data]
    for value in waiting:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            waiting += value.values()
            if value is not data:  # The keys of a map may be references, as in {"SKU-12": 3}.
                waiting += [key for key in value if _DIGIT_OR_AT_SIGN.search(key)]
        elif isinstance(value, list):
            waiting += value
        elif isinstance(value, int | float) and not isinstance(value, bool):
            yield str(value)


def _searchable_pieces(value: str) -> Iterator[str]:
    """The value itself, each reference or email address in it, and the number that each of those ends in."""
    if len(value) <= _LONGEST_VALUE:
        yield value
        if value.isalpha():
            return
    references = filter(_DIGIT_OR_AT_SIGN.search, value.split())
    for reference in islice(references, _MOST_REFERENCES):
        yield reference
        number = _FINAL_NUMBER.search(reference)
        if number:
            yield number[1]


def _normal_form(value: str) -> str:
    if value.isascii() and value.isalnum():  # A shortcut for plain words, numbers and ids.
        return value.lower()
    decimal = _DECIMAL.fullmatch(value.strip())
    if decimal:  # It keeps its point, so that 49.9 is "49,90" and is not 499.
        return f"{decimal[1]}.{decimal[2]}".rstrip("0").rstrip(".")
    return simplified(value).replace("\n", "")


def _number(tenant: str, normal_form: str) -> int:
    named = f"{tenant}\n{normal_form}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(named, digest_size=8).digest(), signed=True)
