"""Makes a lock: a snapshot of the tools' contracts, which is committed so that `diff` can compare with it later."""

import os
from pathlib import Path
from typing import Any

from callwarden._internals import ToolView
from callwarden.contracts._contract import Contract
from callwarden.contracts._lock_format import LOCK_MARK, write_lock
from callwarden.schema._normal import copied
from callwarden.tools._effects import Write
from callwarden.tools._limits import Limit, exact_number
from callwarden.tools._tool import Tool

_CALLBACK = "callback"  # A lock cannot hold a function, so it records only that the option is one.


def contract_of(tool: Tool[..., Any]) -> Contract:
    """A declared tool's contract, equal to what would be read back from its lock."""
    view = ToolView(tool)
    return Contract(
        name=tool.name,
        wire_name=None if view.wire_name == tool.name else view.wire_name,
        description=tool.description,
        parameters=copied(view.schema),
        strict=view.strict,
        typed=view.typed,
        effect="write" if isinstance(tool.effect, Write) else "read",
        version=tool.version,
        policy=_policy(tool),
    )


def _policy(tool: Tool[..., Any]) -> dict[str, Any]:
    """The options that guard the tool. Those that are not set are left out, so that a lock stays short."""
    view = ToolView(tool)
    effect = tool.effect
    options: dict[str, Any] = {
        "approval": _CALLBACK if callable(view.approval) else view.approval,
        "scopes": sorted(view.scopes),
        "after": sorted(view.after),
        "resource": _CALLBACK if callable(view.declared_resource) else view.declared_resource,
        "timeout": tool.timeout,
        "require": view.has_rule,
        "hide": sorted(view.hide),
        "editable": sorted(view.editable),
        "limits": {limit.name: _limit_terms(limit) for limit in sorted(view.limits, key=lambda limit: limit.name)},
    }
    if isinstance(effect, Write):
        options["key"] = _CALLBACK if callable(effect.key) else list(effect.key or ())
        options["reconcile"] = effect.reconcile is not None
        options["settle"] = effect.settle
        options["idempotent_for"] = effect.idempotent_for
    policy = {name: value for name, value in options.items() if _is_set(value)}
    if isinstance(effect, Write) and not effect.dedupe:  # This is the one option that is on by default.
        policy["dedupe"] = False
    return policy


def _limit_terms(limit: Limit) -> dict[str, Any]:
    at_most = exact_number(limit.at_most)
    terms = {
        "at_most": _CALLBACK if at_most is None else format(at_most.normalize(), "f"),  # As text, it stays exact.
        "of": _CALLBACK if callable(limit.of) else limit.of,
        "per": _CALLBACK if callable(limit.per) else limit.per,
        "within": limit.within,
        "then": limit.then,
    }
    return {name: value for name, value in terms.items() if value is not None}


def _is_set(value: object) -> bool:
    """Zero counts as set: `settle=0` is a promise, and no `settle` is none."""
    return value is not None and value is not False and value not in ([], {})


def lock_bytes(contracts: list[Contract]) -> bytes:
    """The content of a lock file. A lone surrogate, which UTF-8 cannot hold, is written as its JSON escape."""
    return write_lock(contracts).encode(errors="backslashreplace")


def save_lock(path: Path, content: bytes) -> None:
    """Write the file whole or not at all. Raises `OSError`, also when it would overwrite a file that is no lock."""
    if path.exists() and not _may_overwrite(path):
        raise OSError("it exists and is not a lock; remove it, or choose another --output")
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        temporary.write_bytes(content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _may_overwrite(path: Path) -> bool:
    if not path.is_file():
        return False
    # The file is searched and not parsed, so that a lock with merge conflicts in it can be written again.
    content = path.read_bytes()
    return not content or f'"{LOCK_MARK}"'.encode() in content
