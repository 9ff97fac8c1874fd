"""Descriptions out of Google, NumPy and Sphinx docstrings."""

import inspect
import re
from typing import Any, Literal

_NUMPY = re.compile(r"^\s*\w[\w ]*\n\s*-{3,}\s*$", re.MULTILINE)
_SPHINX = re.compile(r"^\s*:(param|parameter|arg|argument|key|keyword|type|returns?|rtype|raises?)\b", re.MULTILINE)
_HEADING = re.compile(r"^(Args|Arguments|Parameters|Params|Keyword Args|Returns|Raises):[ \t]*\n", re.MULTILINE)
# griffe would take these apart as lists of names or as doctests. Under a title that it does not know, they stay prose.
_PROSE = re.compile(
    r"^(Examples|Warnings|Warns|Deprecated|Attributes|Functions|Methods|Classes|Modules)(?=:[ \t]*\n|\n-{3})",
    re.MULTILINE | re.IGNORECASE,
)
_MARK = "__prose__"


def read_docstring(docstring: str | None) -> tuple[str, dict[str, str]]:
    """The description of a tool, and those of its parameters."""
    text = inspect.cleandoc(docstring or "")
    if not re.search(r":\s*\n|^\s*(:|---)", text, re.MULTILINE):
        return text, {}
    import griffe  # As slow to import as the rest of a tool's needs, and of no use until a model is asked.

    style: Literal["numpy", "sphinx", "google"]
    style = "numpy" if _NUMPY.search(text) else "sphinx" if _SPHINX.search(text) else "google"
    if style == "sphinx":  # griffe drops the paragraphs that follow the first field
        parts = re.split(r"\n\n+(?=\S)|\n(?=:\w+[ :](?!`))", text)
        text = "\n\n".join(sorted(parts, key=lambda part: bool(_SPHINX.match(part))))
    # griffe wants a summary first and a blank line before each section; people often leave those out.
    spaced = _HEADING.sub(r"\n\g<0>", text).replace("\n\n\n", "\n\n")
    marked = _PROSE.sub(rf"\g<0>{_MARK}", spaced)
    sections: list[Any] = griffe.Docstring(f"~\n\n{marked}").parse(style, warnings=False)
    prose = []
    parameters: dict[str, str] = {}
    for section in sections:
        if section.kind.value == "text":
            prose.append(section.value)
        elif section.kind.value == "admonition":
            prose.append(f"{section.title}:\n{section.value.description}")
        elif section.kind.value in ("parameters", "other parameters"):
            parameters |= {entry.name: " ".join(entry.description.split()) for entry in section.value}
    return "\n\n".join(prose).removeprefix("~").replace(_MARK, "").strip(), parameters
