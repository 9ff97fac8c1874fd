"""Masks the fields of a result that a tool lists in `hide`, before the model, the ledger or a log can see them."""

import json
import re
from collections.abc import Sequence
from typing import Any

from callwarden.tools._errors import ToolError

MASK = "[hidden]"

# An object, or a list that may hold one, at the start of a line. A log's "[INFO]" is neither.
_JSON_START = re.compile(r'^[ \t]*(?=\{\s*"|\[\s*[{\["]|\[\s*(?:null|true|false|-?[\d.]+)\s*,)', re.MULTILINE)


def hide(data: Any, paths: Sequence[str]) -> Any:
    """A copy of these JSON values with each dotted path masked. A path that leads nowhere masks nothing.

    A path goes through lists, so "lines.card" masks the card of every line. It also goes into text that is itself JSON,
    since many services and MCP servers answer that way, and into JSON that starts a line of a longer text, since an MCP
    server's texts are joined.
    """
    for path in paths:
        data = _masked(data, path)
    return data


def hide_in_error(error: ToolError, paths: Sequence[str]) -> ToolError:
    """A service's error may quote its whole answer, as JSON text."""
    return ToolError(error.code, hide(error.message, paths), retryable=error.retryable) if paths else error


def _masked(value: Any, path: str) -> Any:
    if isinstance(value, list):
        return [_masked(member, path) for member in value]
    if isinstance(value, dict):
        return {name: _masked_field(name, member, path) for name, member in value.items()}
    if isinstance(value, str):
        return _masked_json_text(value, path)
    return value


def _masked_field(name: str, value: Any, path: str) -> Any:
    # A field's own name may hold a dot, so the path is matched against the name and not split beforehand.
    if path == name:
        return MASK
    if path.startswith(f"{name}."):
        return _masked(value, path.removeprefix(f"{name}."))
    return value


def _masked_json_text(text: str, path: str) -> str:
    pieces = []
    copied_up_to = 0
    for match in _JSON_START.finditer(text):
        start = match.end()
        if start < copied_up_to:  # This line is inside the value that was read last.
            continue
        try:
            parsed, end = json.JSONDecoder().raw_decode(text, start)
        except ValueError:
            continue
        masked = _masked(parsed, path)
        replacement = text[start:end] if masked == parsed else json.dumps(masked, ensure_ascii=False)
        pieces += [text[copied_up_to:start], replacement]
        copied_up_to = end
    return "".join(pieces) + text[copied_up_to:]
