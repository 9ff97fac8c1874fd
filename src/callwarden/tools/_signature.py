"""Reads the signature of a function that is declared as a tool, and calls the function.

    def refund(self, ctx: Context[Shop], order_id: str, cents: int = 0): ...

Each parameter is filled by one of three parties. Python fills `self`, and any keyword that a `functools.partial` has
fixed. callwarden fills the `Context`. The model fills the rest, which are called the *fields*.
"""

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
    """The parameters of one function. Raises `SchemaError` for one that a model could not fill, or must not."""

    def __init__(self, function: Any) -> None:
        is_static = isinstance(function, staticmethod)
        function = _without_method_decorator(function)
        annotated = innermost(function)
        # An annotation that is a string is resolved with these names.
        self.globals: dict[str, Any] = getattr(annotated, "__globals__", {})
        self.locals = _enclosing_locals(annotated)

        parameters = list(inspect.signature(function).parameters.values())
        self.needs_self = not is_static and _is_unbound_method(function, parameters)
        """Whether it is a method that must be bound to an object or a class before it is called."""
        if self.needs_self:
            parameters = parameters[1:]
        if isinstance(function, functools.partial):
            parameters = [parameter for parameter in parameters if parameter.name not in function.keywords]

        self.fields: dict[str, tuple[Any, Any]] = {}
        """The type and the default of each parameter that the model fills. `Parameter.empty` means no default."""
        self._context_name: str | None = None
        self._positional_only: list[str] = []
        for parameter in parameters:
            self._add(parameter)

    def call(self, function: Callable[..., Any], ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        """Call the function with validated arguments, and with the context if it takes one."""
        keywords = dict(args)
        if self._context_name:
            keywords[self._context_name] = ctx
        positional = [keywords.pop(name) for name in self._positional_only]
        return function(*positional, **keywords)

    def _add(self, parameter: Parameter) -> None:
        name = parameter.name
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            raise SchemaError(name, "takes any number of arguments", "name each parameter, or take a list or a dict")
        if parameter.annotation is Parameter.empty:
            example_type = "Context" if name == "ctx" else "str"
            raise SchemaError(name, "has no type", f"annotate it, as in {name}: {example_type}")
        if parameter.kind is Parameter.POSITIONAL_ONLY:
            self._positional_only.append(name)

        if self._is_context(parameter.annotation):
            if self._context_name:
                raise SchemaError(name, "is a second Context", "keep one")
            self._context_name = name
            return
        hint = self._resolve(name, parameter.annotation)
        if Caller in (hint, *typing.get_args(hint)):
            raise SchemaError(name, "would let the model say who is calling", "take a Context and read ctx.caller")
        self.fields[name] = (hint, parameter.default)

    def _is_context(self, annotation: Any) -> bool:
        """Whether it is `Context` or a subclass, also behind an alias, `Annotated` or `| None`."""
        if isinstance(annotation, str):
            return self._names_context(annotation)
        annotation = getattr(annotation, "__value__", annotation)  # The target of a `type` statement.
        origin = typing.get_origin(annotation)
        if origin in (typing.Annotated, typing.Union, UnionType):
            # A string in `Annotated` is a description, and not a forward reference.
            members = [member for member in typing.get_args(annotation) if type(member) is not str]
            return any(map(self._is_context, members))
        cls = origin or annotation
        return isinstance(cls, type) and issubclass(cls, Context)

    def _names_context(self, annotation: str) -> bool:
        """Whether a string such as "Context[Shop]" stands for a context.

        Neither name is needed at run time, so either may be imported for type checkers only. If the whole does not
        resolve, the part before the bracket is tried. If that does not either, its spelling decides.
        """
        before_bracket = annotation.strip("'\"").partition("[")[0]
        for text in (annotation, before_bracket):
            try:
                return self._is_context(self._resolve("", text))
            except SchemaError:
                continue
        return before_bracket.rpartition(".")[2] == "Context"

    def _resolve(self, name: str, annotation: Any) -> Any:
        """The type that an annotation stands for. Each is resolved alone, so an error can name its parameter."""
        holder = SimpleNamespace(__annotations__={name: annotation})
        try:
            return typing.get_type_hints(holder, self.globals, self.locals, include_extras=True)[name]
        except Exception as error:
            fix = "define or import its type before the tool, outside `if TYPE_CHECKING`"
            raise SchemaError(name, f"has a type that cannot be resolved ({error})", fix) from None


def innermost(function: Any) -> Any:
    """The function that holds the annotations, behind partials, decorators and callable objects."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return innermost(function.func)
    if inspect.isroutine(function) or inspect.isclass(function):
        return function
    return innermost(type(function).__call__)


def is_async(function: Any) -> bool:
    """Whether it is an `async def`, or an object whose `__call__` is one."""
    function = _without_method_decorator(function)
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _without_method_decorator(function: Any) -> Any:
    return function.__func__ if isinstance(function, staticmethod | classmethod) else function


def _is_unbound_method(function: Any, parameters: list[Parameter]) -> bool:
    """A decorator runs before the class exists, so only the names can tell: `Shop.refund`, with `self` first."""
    if not (inspect.isfunction(function) and parameters):
        return False
    owner = function.__qualname__.rpartition(".")[0]
    is_in_class = bool(owner) and not owner.endswith("<locals>")
    return is_in_class and parameters[0].name in ("self", "cls")


def _enclosing_locals(function: Any) -> dict[str, Any]:
    """The local names of the functions and classes that a function is being defined in. The innermost wins.

    Under `from __future__ import annotations`, a type that was defined in such a scope can only be found on the stack.
    """
    qualified_name = getattr(function, "__qualname__", "")
    module_globals = getattr(function, "__globals__", None)
    names: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe()
    while frame:
        encloses_function = qualified_name.startswith(f"{frame.f_code.co_qualname}.")
        if encloses_function and frame.f_globals is module_globals:
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    return names
