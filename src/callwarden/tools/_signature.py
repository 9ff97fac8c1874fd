"""What a decorated function takes, and how to call it."""

import functools
import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from inspect import Parameter
from types import FrameType, SimpleNamespace, UnionType
from typing import Any

from callwarden.schema._errors import SchemaError
from callwarden.tools._context import Caller, Context


class Signature:
    """Raises `SchemaError` for a parameter that a model could not fill."""

    def __init__(self, function: Any) -> None:
        is_static = isinstance(function, staticmethod)
        if isinstance(function, staticmethod | classmethod):
            function = function.__func__
        source = innermost(function)
        self.globals: dict[str, Any] = getattr(source, "__globals__", {})
        self.locals = _enclosing_names(source)
        parameters = list(inspect.signature(function).parameters.values())
        self.needs_self = not is_static and _is_method(function, parameters)
        self.context: str | None = None
        self.fields: dict[str, tuple[Any, Any]] = {}
        """Each parameter that the model fills, with its type and its default."""
        fixed = function.keywords if isinstance(function, functools.partial) else {}
        parameters = [parameter for parameter in parameters[self.needs_self :] if parameter.name not in fixed]
        for parameter in parameters:
            self._add(parameter)
        self.positional = [p.name for p in parameters if p.kind is Parameter.POSITIONAL_ONLY]

    def _add(self, parameter: Parameter) -> None:
        name = parameter.name
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            raise SchemaError(name, "takes any number of arguments", "name each parameter, or take a list or a dict")
        if parameter.annotation is Parameter.empty:
            raise SchemaError(
                name, "has no type", f"annotate it, as in {name}: {'Context' if name == 'ctx' else 'str'}"
            )
        if not self._is_context(parameter.annotation):
            self.fields[name] = (self._resolve(name, parameter.annotation), parameter.default)
            if Caller in (kind := self.fields[name][0], *typing.get_args(kind)):
                raise SchemaError(name, "would let the model say who is calling", "take a Context and read ctx.caller")
        elif self.context:
            raise SchemaError(name, "is a second Context", "keep one")
        else:
            self.context = name

    def _is_context(self, annotation: Any) -> bool:
        if isinstance(annotation, str):
            # The type of the dependencies is never needed, so it may be imported for type checkers alone.
            head = annotation.strip("'\"").partition("[")[0]
            for text in (annotation, head):
                try:
                    return self._is_context(self._resolve("", text))
                except SchemaError:
                    continue
            return head.rpartition(".")[2] == "Context"
        annotation = getattr(annotation, "__value__", annotation)
        origin = typing.get_origin(annotation)
        if origin in (typing.Annotated, typing.Union, UnionType):
            return any(self._is_context(member) for member in typing.get_args(annotation) if type(member) is not str)
        kind = origin or annotation
        return isinstance(kind, type) and issubclass(kind, Context)

    def _resolve(self, name: str, annotation: Any) -> Any:
        holder = SimpleNamespace(__annotations__={name: annotation})
        try:
            return typing.get_type_hints(holder, self.globals, self.locals, include_extras=True)[name]
        except Exception as error:
            fix = "define or import its type before the tool, outside `if TYPE_CHECKING`"
            raise SchemaError(name, f"has a type that cannot be resolved ({error})", fix) from None

    def call(self, function: Callable[..., Any], ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        given = {**args, self.context: ctx} if self.context else dict(args)
        return function(*[given.pop(name) for name in self.positional], **given)


def innermost(function: Any) -> Any:
    """The function that holds the annotations, behind partials, decorators and callable objects."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return innermost(function.func)
    return function if inspect.isroutine(function) or inspect.isclass(function) else innermost(type(function).__call__)


def is_async(function: Any) -> bool:
    if isinstance(function, staticmethod | classmethod):
        function = function.__func__
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _is_method(function: Any, parameters: list[Parameter]) -> bool:
    if not (inspect.isfunction(function) and parameters):
        return False
    owner = function.__qualname__.rpartition(".")[0]
    return bool(owner) and not owner.endswith("<locals>") and parameters[0].name in ("self", "cls")


def _enclosing_names(function: Any) -> dict[str, Any]:
    """The local names of the functions and classes around a definition, which postponed annotations may use."""
    names: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe()
    while frame:
        around = getattr(function, "__qualname__", "").startswith(f"{frame.f_code.co_qualname}.")
        if around and frame.f_globals is getattr(function, "__globals__", None):
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    return names
