"""Loads contracts for `lint`, `lock` and `diff`, from a target, a definition file or a lock."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from callwarden.cli._common import InputError, load_runtime
from callwarden.contracts._contract import Contract, ContractError, read_contracts
from callwarden.contracts._files import read_contract_file
from callwarden.contracts._lock import contract_of

_TARGET = re.compile(r"(?:.+\.py|[\w.]+):[\w.]+", re.IGNORECASE)


def load_each(sources: Sequence[str]) -> list[list[Contract]]:
    """Each target but the first is loaded by a process of its own.

    In one process, two versions of an application would share their modules, and so seem to have the same tools.
    """
    targets = [number for number, source in enumerate(sources) if _is_target(source)]
    return [_load_apart(source) if n in targets[1:] else load_contracts(source) for n, source in enumerate(sources)]


def _is_target(source: str) -> bool:
    return bool(_TARGET.fullmatch(source)) and not os.path.isfile(source)


def _load_apart(target: str) -> list[Contract]:
    command = [sys.executable, "-P", "-m", "callwarden", "lock", "--output", "-", "--", target]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode or not done.stdout:
        raise InputError(f"cannot use {target}")  # the process has said why
    return read_contracts(json.loads(done.stdout))


def load_contracts(source: str) -> list[Contract]:
    """At least one contract, or an `InputError` that names the source."""
    if _is_target(source):
        contracts = [contract_of(tool) for tool in load_runtime(source).tools]
    elif source.lower().endswith(".py"):
        raise InputError(f"{source}: name the Runtime or Agent in it, as in {source}:runtime")
    else:
        with judging(source):
            contracts = read_contract_file(source)
    if not contracts:
        raise InputError(f"{source}: holds no function tool")
    return contracts


@contextmanager
def judging(source: str) -> Iterator[None]:
    """Turns contracts that cannot be judged into exit 2."""
    try:
        yield
    except RecursionError:
        raise InputError(f"{source}: nested too deep") from None
    except ContractError as error:
        raise InputError(f"{source}: {error}") from None


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
