"""Loads contracts for `lint`, `lock` and `diff`, from a target, a definition file or a lock."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from callwarden.cli._common import InputError, load_runtime
from callwarden.contracts._contract import Contract, ContractError, read_contracts
from callwarden.schema._errors import Invalid
from callwarden.schema._json import _number, _object, is_deeper
from callwarden.schema._normal import MAX_NESTING, copied

if TYPE_CHECKING:
    from callwarden import Tool

_MAX_CHARACTERS = 20_000_000
_TARGET = re.compile(r"(?:.+\.py|[\w.]+):[\w.]+", re.IGNORECASE)
_BETWEEN = re.compile(r"[\s\ufeff]*")  # files joined end to end each bring their own BOM
_CALLBACK = "callback"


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
        contracts = [_contract(tool) for tool in load_runtime(source).tools]
    elif source.lower().endswith(".py"):
        raise InputError(f"{source}: name the Runtime or Agent in it, as in {source}:runtime")
    else:
        with judging(source):
            contracts = _read(source)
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


def _read(source: str) -> list[Contract]:
    try:
        with open(source, encoding="utf-8-sig") as file:
            text = file.read(_MAX_CHARACTERS + 1)
    except OSError as error:
        raise ContractError(error.strerror) from None
    except UnicodeDecodeError:
        raise ContractError("not UTF-8 text; save it as UTF-8") from None
    if len(text) > _MAX_CHARACTERS:
        raise ContractError(f"too large; the limit is {_MAX_CHARACTERS:,} characters")
    documents = list(_documents(text))
    if not documents:
        raise ContractError("empty")
    contracts = []
    for start, document in documents:
        try:
            contracts += read_contracts(document, among_tools=len(documents) > 1)
        except ContractError as error:
            line = f"line {text.count(chr(10), 0, start) + 1}: " if len(documents) > 1 else ""
            raise ContractError(f"{line}{error}") from None
    return contracts


def _documents(text: str) -> Iterator[tuple[int, object]]:
    """The JSON values of the text, with their offsets: one, or one after another as in JSON Lines."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_float=_number, parse_constant=_number)
    end = 0
    while (blank := _BETWEEN.match(text, end)) and (start := blank.end()) < len(text):
        try:
            document, end = decoder.raw_decode(text, start)
        except Invalid as error:
            raise ContractError(": ".join(map(str, (*error.path, error.problem)))) from None
        except ValueError as error:
            raise ContractError(f"cut short or not JSON: {error}") from None
        if is_deeper(document, MAX_NESTING):
            raise ContractError(f"nested too deep; the limit is {MAX_NESTING} levels")
        yield start, document


def _contract(tool: Tool[..., Any]) -> Contract:
    from callwarden.tools._effects import Write
    from callwarden.tools._parameters import TypedParameters

    effect = tool.effect
    policy: dict[str, Any] = {
        "approval": _CALLBACK if callable(tool._approval) else tool._approval,
        "scopes": sorted(tool._scopes),
        "after": sorted(tool._after),
        "resource": _CALLBACK if callable(resource := tool._options.get("resource")) else resource,
        "timeout": tool.timeout,
    }
    if isinstance(effect, Write):
        policy |= {
            "key": _CALLBACK if callable(effect.key) else list(effect.key or ()),
            "reconcile": effect.reconcile is not None,
            "settle": effect.settle,
            "idempotent_for": effect.idempotent_for,
        }
    policy = {name: value for name, value in policy.items() if value is not False and value not in (None, [])}
    if isinstance(effect, Write) and not effect.dedupe:
        policy["dedupe"] = False
    return Contract(
        name=tool.name,
        wire_name=None if tool._wire_name == tool.name else tool._wire_name,
        description=tool.description,
        parameters=copied(tool._declared),  # as a lock would give it back
        strict=tool._strict,
        typed=isinstance(tool._parameters, TypedParameters),
        effect="write" if isinstance(effect, Write) else "read",
        version=tool.version,
        policy=policy,
    )


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
