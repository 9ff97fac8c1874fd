"""One difference between the old and the new contract of a tool, and the wording that several kinds of them share."""

import unicodedata
from dataclasses import dataclass

from callwarden.schema._errors import quote


@dataclass(frozen=True)
class Difference:
    message: str
    breaking: bool
    """Whether a call that was right for the old contract may fail, or do something else, under the new one."""
    path: str = ""
    """The field that it is about, such as `lines[].sku`. Empty for the tool as a whole."""
    origin: object = None
    """Equal for all reports of one change. A change to a shared definition is reported under each path to it."""


def describe_change(keyword: str, old: object, new: object) -> str:
    """How a keyword changed: "maxLength 5 added", for example. None stands for a keyword that is not there."""
    if old is None:
        return f"{keyword} {quote(new)} added"
    if new is None:
        return f"{keyword} {quote(old)} removed"
    return f"{keyword} changed from {quote(old)} to {quote(new)}"


def compare_descriptions(old: str, new: str) -> list[Difference]:
    """A difference if the words changed. Line breaks and the Unicode form of accents do not count."""
    old = _normalised(old)
    new = _normalised(new)
    if old == new:
        return []
    return [Difference(f"description changed from {quote(old)} to {quote(new)}", breaking=False)]


def _normalised(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
