"""Reads which lint rules a project has turned off, from its pyproject.toml.

The settings look like this. An unknown name in them is an error, because it would silently turn nothing off.

    [tool.callwarden.lint]
    ignore = ["free-enum"]
    per-tool-ignores = { lookup_order = ["number-unit"] }
"""

import difflib
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from callwarden.harness._errors import UnusableInput


@dataclass(frozen=True)
class IgnoredRules:
    everywhere: Collection[str] = ()
    by_tool: Mapping[str, Collection[str]] = field(default_factory=dict)

    def covers(self, rule: str, tool: str | None) -> bool:
        return rule in self.everywhere or (tool is not None and rule in self.by_tool.get(tool, ()))


def read_ignored_rules(folder: Path, known_rules: Collection[str]) -> IgnoredRules:
    """The settings of the nearest pyproject.toml, in this folder or above it. Raises `UnusableInput`."""
    for parent in (folder, *folder.parents):
        path = parent / "pyproject.toml"
        if not path.is_file():
            continue
        try:
            return _read_settings(tomllib.loads(path.read_text("utf-8-sig")), known_rules)
        except (OSError, ValueError, RecursionError) as error:
            raise UnusableInput(f"{path}: {error}") from None
    return IgnoredRules()


def _read_settings(pyproject: dict[str, Any], known_rules: Collection[str]) -> IgnoredRules:
    settings = pyproject
    for key in ("tool", "callwarden", "lint"):
        settings = _table_at(settings, key)
    for key in settings:
        _require_known(key, ("ignore", "per-tool-ignores"), kind="setting")

    everywhere = settings.get("ignore", [])
    by_tool = _table_at(settings, "per-tool-ignores")
    for key, rules in [("ignore", everywhere), *by_tool.items()]:
        if not isinstance(rules, list):  # TOML reads an unquoted `shop.refund = [...]` as a table inside a table.
            raise ValueError(f'{key} must be a list of rules, as in ["free-enum"]; quote a dotted tool name')
        for rule in rules:
            _require_known(rule, known_rules, kind="rule")
    return IgnoredRules(everywhere, by_tool)


def _table_at(parent: dict[str, Any], key: str) -> dict[str, Any]:
    table = parent.get(key, {})
    if not isinstance(table, dict):
        raise ValueError(f"{key} must be a table")
    return table


def _require_known(name: object, known: Collection[str], *, kind: str) -> None:
    if not isinstance(name, str) or name not in known:
        [nearest] = difflib.get_close_matches(str(name), known, n=1, cutoff=0)
        raise ValueError(f"{name!r} is no lint {kind}; the nearest is {nearest!r}")
