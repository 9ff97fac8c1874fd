"""Loads the contracts that `lint`, `lock` and `diff` are given. A source is a target, a definition file or a lock."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from callwarden import Agent
from callwarden.cli._errors import InputError
from callwarden.cli._targets import load_target, runtime_of
from callwarden.contracts._contract import Contract, ContractError
from callwarden.contracts._documents import read_contracts
from callwarden.contracts._files import read_contract_file
from callwarden.contracts._lock import contract_of

_TARGET = re.compile(r"(?:.+\.py|[\w.]+):[\w.]+", re.IGNORECASE)


def load_contracts(source: str) -> list[Contract]:
    """At least one contract. Raises an `InputError` that names the source."""
    if _is_target(source):
        target = load_target(source)
        api = target.api if isinstance(target, Agent) else None
        contracts = [replace(contract_of(tool), api=api) for tool in runtime_of(target).tools]
    elif source.lower().endswith(".py"):
        raise InputError(f"{source}: name the Runtime or Agent in it, as in {source}:runtime")
    else:
        with errors_naming(source):
            contracts = read_contract_file(source)
    if not contracts:
        raise InputError(f"{source}: holds no function tool")
    return contracts


def load_each(sources: Sequence[str]) -> list[list[Contract]]:
    """The contracts of each source. Each target but the first is loaded by a process of its own.

    In one process, two versions of an application would share their modules, and so seem to have the same tools.
    """
    loaded = []
    has_imported_target = False
    for source in sources:
        is_target = _is_target(source)
        if is_target and has_imported_target:
            loaded.append(_load_in_subprocess(source))
        else:
            loaded.append(load_contracts(source))
        has_imported_target = has_imported_target or is_target
    return loaded


@contextmanager
def errors_naming(source: str) -> Iterator[None]:
    """Turn contracts that cannot be read or compared into an `InputError` that names their source."""
    try:
        yield
    except RecursionError:
        raise InputError(f"{source}: nested too deep") from None
    except ContractError as error:
        raise InputError(f"{source}: {error}") from None


def _is_target(source: str) -> bool:
    """A file's name may hold a colon too, so a file that exists is never taken for a target."""
    return bool(_TARGET.fullmatch(source)) and not os.path.isfile(source)


def _load_in_subprocess(target: str) -> list[Contract]:
    # With -P, a file in the current folder cannot take the place of a module that callwarden itself imports.
    command = [sys.executable, "-P", "-m", "callwarden", "lock", "--output", "-", "--", target]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode or not done.stdout:
        raise InputError(f"cannot use {target}")  # The other process has already said why, on standard error.
    return read_contracts(json.loads(done.stdout))
