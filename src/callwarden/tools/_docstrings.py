"""Splits a docstring into the description of a tool and the descriptions of its parameters.

    Return the status of an order.            the tool's description

    Args:
        order_id: Such as ORD-1042.           the description of `order_id`

    Returns:
        The order.                            dropped, like a section on exceptions

The griffe library parses Google, NumPy and Sphinx style. It was made for documentation sites, and is strict about
layout, so the text is first adjusted to keep it from losing prose that the model should read.
"""

import inspect
import re
from typing import Any, Literal, NamedTuple, TypeAlias

_Style: TypeAlias = Literal["numpy", "sphinx", "google"]

# A line that ends with a colon, starts with one, or underlines a heading.
_MAY_HAVE_SECTIONS = re.compile(r":\s*\n|^\s*(:|---)", re.MULTILINE)
_NUMPY_HEADING = re.compile(r"^\s*\w[\w ]*\n\s*-{3,}\s*$", re.MULTILINE)
_GOOGLE_HEADING = re.compile(r"^(Args|Arguments|Parameters|Params|Keyword Args|Returns|Raises):[ \t]*\n", re.MULTILINE)
_SPHINX_FIELD = re.compile(
    r"^\s*:(param|parameter|arg|argument|key|keyword|type|returns?|rtype|raises?)\b", re.MULTILINE
)
# Where a paragraph or a field starts. A role, such as :class:`Order`, is not a field.
_SPHINX_BLOCK_START = re.compile(r"\n\n+(?=\S)|\n(?=:\w+[ :](?!`))")
# griffe would parse these sections as doctests or as lists of names. They stay prose under a heading that it does not
# know, so a suffix is added to the heading and removed afterwards.
_PROSE_HEADING = re.compile(
    r"^(Examples|Warnings|Warns|Deprecated|Attributes|Functions|Methods|Classes|Modules)(?=:[ \t]*\n|\n-{3})",
    re.MULTILINE | re.IGNORECASE,
)
_PROSE_SUFFIX = "__prose__"
_PLACEHOLDER_SUMMARY = "~"


class Docstring(NamedTuple):
    description: str
    parameters: dict[str, str]
    """The description of each parameter, by its name."""


def read_docstring(docstring: str | None) -> Docstring:
    text = inspect.cleandoc(docstring or "")
    if not _MAY_HAVE_SECTIONS.search(text):
        return Docstring(text, {})
    import griffe  # It is slow to import, and many docstrings do not need it.

    style = _detect_style(text)
    sections: list[Any] = griffe.Docstring(_adjusted(text, style)).parse(style, warnings=False)
    paragraphs = []
    parameters: dict[str, str] = {}
    for section in sections:
        kind = section.kind.value
        if kind == "text":
            paragraphs.append(section.value)
        elif kind == "admonition":  # Any section with a heading that griffe does not know, such as "Note:".
            paragraphs.append(f"{section.title}:\n{section.value.description}")
        elif kind in ("parameters", "other parameters"):
            for parameter in section.value:
                parameters[parameter.name] = " ".join(parameter.description.split())
    description = "\n\n".join(paragraphs).removeprefix(_PLACEHOLDER_SUMMARY)
    return Docstring(description.replace(_PROSE_SUFFIX, "").strip(), parameters)


def _detect_style(text: str) -> _Style:
    if _NUMPY_HEADING.search(text):
        return "numpy"
    return "sphinx" if _SPHINX_FIELD.search(text) else "google"


def _adjusted(text: str, style: _Style) -> str:
    """The docstring, laid out as griffe needs it."""
    if style == "sphinx":  # griffe drops any paragraph that follows a field, so the fields move to the end.
        blocks = _SPHINX_BLOCK_START.split(text)
        paragraphs = [block for block in blocks if not _SPHINX_FIELD.match(block)]
        fields = [block for block in blocks if _SPHINX_FIELD.match(block)]
        text = "\n\n".join([*paragraphs, *fields])
    # griffe needs a blank line before each section and a summary before the first. People often leave those out.
    text = _GOOGLE_HEADING.sub(r"\n\g<0>", text).replace("\n\n\n", "\n\n")
    text = _PROSE_HEADING.sub(rf"\g<0>{_PROSE_SUFFIX}", text)
    return f"{_PLACEHOLDER_SUMMARY}\n\n{text}"
