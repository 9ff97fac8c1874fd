"""What is public stays public. `python tests/test_public_api.py` adds new lines to the list, and never drops one."""

import dataclasses
import importlib
import inspect
import typing
from pathlib import Path

LIST = Path(__file__).with_name("public_api.txt")
INTEGRATIONS = ("langchain", "mcp", "openai_agents", "pydantic_ai", "temporal")
MODULES = (
    "callwarden",
    "callwarden.claims",
    "callwarden.console",
    "callwarden.testing",
    *(f"callwarden.integrations.{m}" for m in INTEGRATIONS),
)


def parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD and typing.get_origin(parameter.annotation) is typing.Unpack:
            yield from (f"{name}({option}=)" for option in typing.get_args(parameter.annotation)[0].__annotations__)
        elif parameter.kind is parameter.KEYWORD_ONLY and not parameter.name.startswith("_"):
            yield f"{name}({parameter.name}=)"
        elif parameter.kind is parameter.POSITIONAL_OR_KEYWORD and parameter.name not in ("self", "cls"):
            yield f"{name}({position}: {parameter.name})"


def members(name, value):
    yield name
    if inspect.isroutine(value):
        yield from parameters(name, value)
    elif inspect.isclass(value):
        ours = [base for base in value.__mro__ if base.__module__.startswith("callwarden")]
        if dataclasses.is_dataclass(value):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(value) if field.name[0] != "_")
        elif any("__init__" in vars(base) for base in ours):
            yield from parameters(name, value.__init__)
        for attribute in {attribute for base in ours for attribute in vars(base) if attribute[0] != "_"}:
            yield from members(f"{name}.{attribute}", getattr(value, attribute))


def public():
    modules = map(importlib.import_module, MODULES)
    return {line for m in modules for name in m.__all__ for line in members(f"{m.__name__}.{name}", getattr(m, name))}


def test_nothing_public_is_lost_and_nothing_becomes_public_by_accident():
    listed, found = set(LIST.read_text("utf-8").splitlines()), public()
    assert sorted(listed - found) == [], "programs rely on these"
    assert sorted(found - listed) == [], "make these private, or add them to the list for good"


if __name__ == "__main__":
    known = set(LIST.read_text("utf-8").splitlines()) if LIST.exists() else set()
    LIST.write_text("".join(f"{line}\n" for line in sorted(known | public())), "utf-8")
