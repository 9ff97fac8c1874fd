"""Writes the reference of the Python API, as Markdown, from the signatures and docstrings in the source."""

from pathlib import Path

import griffe

SOURCE = Path(__file__).resolve().parents[2] / "src"
INTEGRATIONS = ("langchain", "mcp", "openai_agents", "pydantic_ai", "temporal")
MODULES = (
    "callwarden",
    "callwarden.testing",
    "callwarden.claims",
    "callwarden.console",
    *(f"callwarden.integrations.{name}" for name in INTEGRATIONS),
)
LINE_LENGTH = 100

INTRODUCTION = """\
# Python API

Every public name, with its signature and its docstring. Names that are not listed here are private, and may change.
Durations are in seconds, and times are in UTC.
"""


def page() -> str:
    package = griffe.load("callwarden", search_paths=[SOURCE], docstring_parser="google")
    parts = [INTRODUCTION]
    for path in MODULES:
        module = package.modules_collection[path]
        names = sorted(module.exports, key=str.lower)
        # Two modules may export one name, so a heading also says which module it is in.
        prefix = "" if module is package else f"{module.name}."
        parts += [f"## {path}\n", *_docstring(module)]
        parts.append(", ".join(_link(prefix, module[name]) for name in names) + "\n")
        for name in names:
            parts += _entry(prefix, module[name])
    return "\n".join(parts)


def _title(prefix: str, item: griffe.Object) -> str:
    """An anchor has no capitals, so without the suffix `tool` and `Tool` would share one."""
    return f"{prefix}{item.name} (function)" if item.is_function else f"{prefix}{item.name}"


def _link(prefix: str, item: griffe.Object) -> str:
    anchor = _title(prefix, item).lower().replace(" ", "-").translate(str.maketrans("", "", ".()"))
    return f"[`{item.name}`](#{anchor})"


def _entry(prefix: str, item: griffe.Object) -> list[str]:
    heading = f"### {_title(prefix, item)}\n"
    if item.is_class:
        return [heading, *_class(prefix, item)]
    if item.is_function:
        return [heading, _signature(item.name, item), *_docstring(item)]
    return [heading, _code(f"{item.name} = {item.value}"), *_docstring(item)]


def _class(prefix: str, cls: griffe.Class) -> list[str]:
    members = {**cls.members, **cls.inherited_members}
    public = {name: member for name, member in members.items() if not name.startswith("_")}
    methods = {name: member for name, member in public.items() if member.is_function}
    blocking = {name for name in public if name.endswith("_sync")}
    attributes = [member for name, member in public.items() if name not in methods and name not in blocking]

    constructor = members.get("__init__")
    # A class that only carries data to the application is described by its attributes alone.
    is_made_by_users = constructor is not None and (constructor.lineno or "Attributes:" in cls.docstring.value)
    parts = [_signature(cls.name, constructor)] if is_made_by_users else []
    parts += _docstring(cls)
    if constructor is not None:
        parts += _docstring(constructor)
    undescribed = [each for each in attributes if each.docstring or f"    {each.name}:" not in cls.docstring.value]
    if undescribed:
        parts.append("".join(map(_attribute, undescribed)))

    for name, method in methods.items():
        if name in blocking:
            continue
        parts += [f"#### {prefix}{cls.name}.{name}\n", _signature(name, method), *_docstring(method)]
        if f"{name}_sync" in blocking:
            parts.append(f"`{name}_sync` does the same for code that is not async.\n")
    return parts


def _attribute(attribute: griffe.Attribute) -> str:
    declared = f"{attribute.name}: {attribute.annotation}" if attribute.annotation else attribute.name
    return _list_item(declared, attribute.docstring.value if attribute.docstring else "")


def _signature(name: str, function: griffe.Function) -> str:
    parameters = []
    is_keyword_only = False
    for parameter in function.parameters:
        if parameter.name in ("self", "cls") or parameter.name.startswith("_"):
            continue
        if parameter.kind is griffe.ParameterKind.keyword_only and not is_keyword_only:
            parameters.append("*")
        is_keyword_only |= parameter.kind in (griffe.ParameterKind.keyword_only, griffe.ParameterKind.var_positional)
        parameters.append(_parameter(parameter))
    start = f"async {name}(" if "async" in function.labels else f"{name}("
    end = ")" if function.name == "__init__" or function.returns is None else f") -> {function.returns}"
    one_line = start + ", ".join(parameters) + end
    if len(one_line) <= LINE_LENGTH:
        return _code(one_line)
    return _code("\n".join([start, *(f"    {parameter}," for parameter in parameters), end]))


def _parameter(parameter: griffe.Parameter) -> str:
    stars = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}.get(parameter.kind, "")
    annotation = f": {parameter.annotation}" if parameter.annotation else ""
    default = f" = {parameter.default}" if parameter.default is not None and not stars else ""
    return f"{stars}{parameter.name}{annotation}{default}"


def _docstring(item: griffe.Object) -> list[str]:
    if item.docstring is None:
        return []
    parts = []
    for section in item.docstring.parse(warnings=False):
        if section.kind is griffe.DocstringSectionKind.text:
            parts.append(f"{section.value}\n")
        elif section.kind is griffe.DocstringSectionKind.raises:
            parts += ["Raises:\n", "".join(_list_item(each.annotation, each.description) for each in section.value)]
        elif section.kind in (griffe.DocstringSectionKind.parameters, griffe.DocstringSectionKind.attributes):
            parts.append("".join(_list_item(each.name, each.description) for each in section.value))
        else:
            raise ValueError(f"{item.path} has a {section.kind.value} section; use Args, Attributes or Raises.")
    return parts


def _list_item(name: object, description: str) -> str:
    return f"- `{name}`: {' '.join(description.split())}\n" if description else f"- `{name}`\n"


def _code(text: str) -> str:
    return f"```py\n{text}\n```\n"
