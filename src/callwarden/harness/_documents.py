"""Reads a file of evaluation cases or of samples, in YAML, JSON or JSON Lines, into JSON values."""

from pathlib import Path
from typing import Any

from callwarden.harness._errors import UnusableInput
from callwarden.harness._files import json_values, read_text
from callwarden.harness._yaml import yaml_values
from callwarden.schema._json import MAX_DEPTH

_MAX_CHARACTERS = 5_000_000
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def read_documents(path: Path) -> list[Any]:
    """The top-level values of the file, nulls left out. Raises `UnusableInput`, also when there is none."""
    text = read_text(path, max_characters=_MAX_CHARACTERS)
    if path.suffix.lower() in _JSON_SUFFIXES:
        values = [value for _, value in json_values(text, max_depth=MAX_DEPTH)]
    else:
        values = yaml_values(text, max_depth=MAX_DEPTH, max_characters=_MAX_CHARACTERS)
    documents = [value for value in values if value is not None]
    if not documents:
        raise UnusableInput("empty")
    return documents
