"""Loads the user's code that a command names as `file.py:name` or `module:name`.

Whatever that code prints while it loads goes to standard error, and whatever it raises becomes an `InputError`.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import inspect
import sys
import traceback
from importlib.machinery import SourceFileLoader
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

from callwarden import Agent, Runtime, Tool
from callwarden._internals import run_sync
from callwarden.cli._errors import InputError
from callwarden.harness._sandbox import is_deps_factory
from callwarden.worker._application import can_be_called_with, yields_its_value


def load_target(spec: str) -> Runtime | Agent:
    """The `Runtime` or `Agent` that `spec` names. It may also name a function of no arguments that returns one."""
    found = load_or_call(spec)
    if not isinstance(found, Runtime | Agent):
        raise InputError(f"{spec} is a {type(found).__name__}; name a Runtime, an Agent or a function that returns one")
    return found


def load_or_call(spec: str) -> Any:
    """The object that `spec` names or, if that is a function of no arguments, what it returns."""
    found = load_object(spec)
    if callable(found) and not isinstance(found, Tool):  # A tool is callable too, but calling it would run it.
        return _call_factory(spec, found)
    return found


def load_runtime(spec: str) -> Runtime:
    return runtime_of(load_target(spec))


def runtime_of(target: Runtime | Agent[Any]) -> Runtime:
    return target.runtime if isinstance(target, Agent) else target


def load_deps(spec: str | None) -> Any:
    """The dependencies that `--deps` names: an object, or what a function or a class makes."""
    if spec is None:
        return None
    found = load_object(spec)
    return _call_factory(spec, found) if is_deps_factory(found) else found


def load_deps_per_caller(spec: str | None) -> Any:
    """As `load_deps`, but a function that needs the caller or yields is left to be called for each piece of work."""
    found = None if spec is None else load_object(spec)
    if inspect.isroutine(found) and (yields_its_value(found) or not can_be_called_with(found, arguments=0)):
        return found
    return load_deps(spec)


def load_object(spec: str) -> Any:
    """The object that `spec` names, as it is. The name may be dotted, as in `app.py:settings.runtime`."""
    location, _, name = spec.rpartition(":")
    attributes = name.split(".")
    if not location or not all(attribute.isidentifier() for attribute in attributes):
        raise InputError(f"{spec} is not a target; write file.py:name or module:name")
    try:
        with contextlib.redirect_stdout(sys.stderr):
            found: Any = _import(location)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {spec}: {type(error).__name__}: {error}{_failing_line(error)}") from error
    for attribute in attributes:
        if not hasattr(found, attribute):
            raise InputError(f"cannot load {spec}: {location} has no {name}")
        found = getattr(found, attribute)
    return found


def _call_factory(spec: str, factory: Any) -> Any:
    try:
        with contextlib.redirect_stdout(sys.stderr):
            made = factory()
            return run_sync(made) if inspect.iscoroutine(made) else made
    except Exception as error:
        raise InputError(f"calling {spec} failed: {type(error).__name__}: {error}") from error


def _failing_line(error: BaseException) -> str:
    """The top-level line that was running when an import failed. It is shown in the place of a traceback."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    return f" (at {frames[-1].filename}:{frames[-1].lineno})" if frames else ""


def _import(location: str) -> ModuleType:
    """Import a module by its dotted name, or a file by its path."""
    if not location.lower().endswith(".py"):
        _add_to_import_path(Path.cwd())
        return importlib.import_module(location)
    path = Path(location).resolve()
    if not path.is_file():
        raise InputError(f"cannot load {location}: no such file")
    return _import_as_package_member(path) or _import_as_script(path)


def _import_as_package_member(path: Path) -> ModuleType | None:
    """Import a file of a package under its full name, so that its relative imports work, or else give None."""
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents))
    names = [*(folder.name for folder in reversed(packages)), path.stem]
    if not packages or path.suffix != ".py" or not all(name.isidentifier() for name in names):
        return None
    top_package = packages[-1]
    _add_to_import_path(top_package.parent)
    found = importlib.util.find_spec(top_package.name)
    if not (found and found.origin and Path(found.origin).resolve().parent == top_package):
        return None  # Another package of that name would be imported in its place.
    sys.path.append(str(path.parent))  # The file may also import its neighbours by their bare names, as a script does.
    return importlib.import_module(".".join(names).removesuffix(".__init__"))


def _import_as_script(path: Path) -> ModuleType:
    # The module gets the file's own name if that is free. A neighbour that imports it then gets this very module,
    # and not a second copy with other tools and another runtime.
    name = path.stem
    while sys.modules.get(name) is not None:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    _add_to_import_path(path.parent)
    spec = importlib.util.spec_from_file_location(name, path, loader=SourceFileLoader(name, str(path)))
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    return module


def _add_to_import_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
