"""What the commands share: loading a target, and printing text that cannot drive the terminal."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import inspect
import json
import os
import re
import sys
import traceback
from collections.abc import Iterable, Sequence
from importlib.machinery import SourceFileLoader
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from callwarden import Agent, Caller, Runtime

# Control characters but tab and newline, the marks that reorder text, and surrogates, which no terminal can encode.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(Exception):
    """Input or set-up that cannot be used: exit 2, with the message and no traceback."""


def printable(text: object) -> str:
    """The text with each control character spelled out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(text: object = "", *, end: str = "\n") -> None:
    print(printable(text), end=end, flush=True)


def complain(text: object) -> None:
    print(f"callwarden: {printable(text)}", file=sys.stderr)


def print_json(value: object, *, file: TextIO | None = None) -> None:
    print(json.dumps(value, indent=2, default=str), file=file, flush=True)  # ASCII only, so safe on any terminal


def reserve_stdout() -> TextIO:
    """Gives the real standard output, and from now on sends all else that is printed to standard error.

    It works on the descriptor and is never undone, as a user's code may print from a child process, from a thread
    that outlives its timeout, or at exit.
    """
    sys.stdout.flush()
    reserved = open(os.dup(1), "w", encoding="utf-8", closefd=False)  # noqa: SIM115
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reserved


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(Text(printable(column)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    # In a pipe nothing is folded, so that ids can be cut out whole.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def need_extra(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(f'this needs the {extra} extra. In a clone of callwarden, run: pip install ".[{extra}]"')


def load_object(spec: str) -> Any:
    """What `file.py:name` or `module:name` names. What the module prints goes to standard error."""
    place, _, name = spec.rpartition(":")
    if not (place and all(part.isidentifier() for part in name.split("."))):
        raise InputError(f"{spec} is not a target; write file.py:name or module:name")
    try:
        with contextlib.redirect_stdout(sys.stderr):
            found: Any = _import(place)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {spec}: {type(error).__name__}: {error}{_where(error)}") from error
    for part in name.split("."):
        if not hasattr(found, part):
            raise InputError(f"cannot load {spec}: {place} has no {name}")
        found = getattr(found, part)
    return found


def _where(error: BaseException) -> str:
    """The line of a module that was being run, in the place of a traceback."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    return f" (at {frames[-1].filename}:{frames[-1].lineno})" if frames else ""


def _import(place: str) -> ModuleType:
    if not place.lower().endswith(".py"):
        _search_first(Path.cwd())
        return importlib.import_module(place)
    path = Path(place).resolve()
    if not path.is_file():
        raise InputError(f"cannot load {place}: no such file")
    if (member := _import_from_package(path)) is not None:
        return member
    # A file keeps its own name where that is free, so that its neighbours import the same module and not a twin.
    name = path.stem
    while (loaded := sys.modules.get(name)) is not None:
        if getattr(loaded, "__file__", None) == str(path):
            return loaded
        name += "_"
    _search_first(path.parent)
    spec = importlib.util.spec_from_file_location(name, path, loader=SourceFileLoader(name, str(path)))
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_from_package(path: Path) -> ModuleType | None:
    """A file of a package is imported under its full name, so that its own imports work."""
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents))
    parts = [*(folder.name for folder in reversed(packages)), path.stem]
    if not packages or path.suffix != ".py" or not all(map(str.isidentifier, parts)):
        return None
    _search_first(packages[-1].parent)
    top = importlib.util.find_spec(parts[0])
    if not (top and top.origin and Path(top.origin).resolve().parent == packages[-1]):  # another has that name
        return None
    sys.path.append(str(path.parent))
    return importlib.import_module(".".join(parts).removesuffix(".__init__"))


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _call(spec: str, factory: Any) -> Any:
    from callwarden.runtime._sync import run_sync

    try:
        with contextlib.redirect_stdout(sys.stderr):
            made = factory()
            return run_sync(made) if inspect.iscoroutine(made) else made
    except Exception as error:
        raise InputError(f"calling {spec} failed: {type(error).__name__}: {error}") from error


def load_deps(spec: str | None) -> Any:
    """The dependencies that `--deps` names: an object, or a function or class that makes one."""
    found = None if spec is None else load_object(spec)
    return _call(str(spec), found) if inspect.isroutine(found) or inspect.isclass(found) else found


def load_target(spec: str) -> Runtime | Agent:
    """A `Runtime`, an `Agent`, or what a function that takes nothing returns."""
    from callwarden import Agent, Runtime, Tool

    found = load_object(spec)
    if callable(found) and not isinstance(found, Tool):
        found = _call(spec, found)
    if not isinstance(found, Runtime | Agent):
        raise InputError(f"{spec} is a {type(found).__name__}; name a Runtime, an Agent or a function that returns one")
    return found


def load_runtime(spec: str) -> Runtime:
    from callwarden import Runtime

    found = load_target(spec)
    return found if isinstance(found, Runtime) else found.runtime


def make_caller(runtime: Runtime, tenant: str | None, user: str | None, scopes: list[str]) -> Caller | None:
    """The caller that `--tenant`, `--user` and `--scope` name."""
    from callwarden import Caller

    if "" in (tenant, user):
        raise InputError("--tenant and --user cannot be empty")
    if tenant is not None:
        return Caller(tenant=tenant, user=user, scopes=scopes)
    if runtime._registry.has_writes:
        raise InputError("the target has a write tool, so a run needs a caller: add --tenant T")
    if user or scopes:
        raise InputError("--user and --scope need --tenant")
    return None
