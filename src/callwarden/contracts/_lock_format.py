"""Writes and reads a lock file: the contracts of a set of tools, kept in version control so that changes show.

    {"callwarden_lock": 1, "tools": [{"name": "lookup_order", "version": 1, "effect": "read", ...}]}

Users commit these files, so the same tools must always give the same text, and old formats must stay readable.
"""

import json
from collections.abc import Iterable
from typing import Any

from callwarden.contracts._contract import Contract, ContractError

LOCK_MARK = "callwarden_lock"
"""The key that marks a JSON document as a lock. Its value is the number of the format."""
_FORMAT = 1
# The keys that each tool must have, with their types.
_REQUIRED_KEYS = {
    "name": str,
    "effect": str,
    "description": str,
    "strict": bool,
    "typed": bool,
    "policy": dict,
    "parameters": dict,
    "version": int,
}


def write_lock(contracts: Iterable[Contract]) -> str:
    """The text of a lock. Tools are sorted by name. A schema keeps its order, since a model fills it in that order."""
    by_name = sorted(contracts, key=lambda contract: contract.name)
    lock = {LOCK_MARK: _FORMAT, "tools": [_write_entry(contract) for contract in by_name]}
    return json.dumps(lock, indent=2, ensure_ascii=False) + "\n"


def _write_entry(contract: Contract) -> dict[str, Any]:
    names = {"name": contract.name}
    if contract.wire_name:
        names["wire_name"] = contract.wire_name
    policy = contract.policy or {}
    return {
        **names,
        "version": contract.version,
        "effect": contract.effect,
        "strict": contract.strict,
        "typed": contract.typed,
        "policy": dict(sorted(policy.items())),
        "description": contract.description,
        "parameters": contract.parameters,
    }


def read_lock(lock: dict[str, Any]) -> list[Contract]:
    """The contracts of a parsed document that has `LOCK_MARK`. Raises `ContractError`."""
    if not isinstance(lock[LOCK_MARK], int | float):
        raise ContractError(f"a damaged lock: its format is {lock[LOCK_MARK]!r}, which is not a number")
    if lock[LOCK_MARK] != _FORMAT:
        raise ContractError(f"a lock of format {lock[LOCK_MARK]!r}; this callwarden reads {_FORMAT}, so upgrade it")
    if not isinstance(lock.get("tools"), list):
        raise ContractError("a damaged lock, with no list of tools")
    return [_read_entry(entry, number) for number, entry in enumerate(lock["tools"], 1)]


def _read_entry(entry: Any, number: int) -> Contract:
    for key, expected_type in _REQUIRED_KEYS.items():
        if not (isinstance(entry, dict) and isinstance(entry.get(key), expected_type)):
            raise ContractError(f"a damaged lock: tool {number} has no valid {key}")
    wire_name = str(entry["wire_name"]) if "wire_name" in entry else None
    return Contract(**{key: entry[key] for key in _REQUIRED_KEYS}, wire_name=wire_name)
