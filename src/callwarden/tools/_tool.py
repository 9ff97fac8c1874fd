"""Declaring a tool, from a function or from a JSON Schema."""

import copy
import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Concatenate, Generic, Self, TypedDict, Unpack, cast, overload

from typing_extensions import ParamSpec, TypeVar

from callwarden.schema._definitions import read_definition
from callwarden.schema._errors import SchemaError
from callwarden.schema._names import wire_name
from callwarden.schema._strict import Strict
from callwarden.tools._context import Context
from callwarden.tools._effects import Callback, Read, Write, check_count, check_seconds
from callwarden.tools._errors import DefinitionError
from callwarden.tools._options import callback, key_of, names, resource_of
from callwarden.tools._parameters import Parameters, TypedParameters
from callwarden.tools._signature import Signature, innermost, is_async
from callwarden.tools._values import fingerprint

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any, covariant=True)
Q = ParamSpec("Q")
T = TypeVar("T")
Owner = TypeVar("Owner")


class Options(TypedDict, total=False):
    name: str | None
    description: str | None
    timeout: float
    resource: str | Callback | None
    after: Collection["str | Tool"]
    scopes: Collection[str]
    approval: bool | Callback
    preview: Callback | None
    version: int
    max_output: int
    log: Collection[str]
    strict: bool


class Tool(Generic[P, R]):
    """A function that a model may call, with its contract and its guards. Make one with `@tool` or `from_schema`.

    Calling it calls the function itself, with no validation and no guard.
    """

    _function: Any
    _parameters: Parameters
    _signature: Signature | None
    """None when the function takes `(ctx, args)`."""
    _unbound: bool
    """A method that has no object yet."""

    def __init__(self) -> None:
        raise TypeError("Make a tool with @tool(...) or Tool.from_schema(...).")

    @staticmethod
    def from_schema(
        definition: Mapping[str, Any], handler: Callback, effect: Read | Write, **options: Unpack[Options]
    ) -> "Tool":
        """A tool from a Chat, Responses or MCP definition. `handler(ctx, args)` gets arguments in the declared shape.

        Options are those of `tool`. Raises `DefinitionError`.
        """
        with _blaming(options.get("name") or _name_in(definition)):
            found = read_definition(definition)
            parameters = Parameters(found.parameters, strict=_is_strict(options), description=found.description)
            return _make(callback("handler", handler), None, parameters, effect, found.name, options)

    @property
    def name(self) -> str:
        """The declared name. The model sees another only when the API would refuse this one."""
        return self._name

    @property
    def description(self) -> str:
        given = self._options.get("description")
        return self._parameters.description if given is None else given

    @property
    def effect(self) -> Read | Write:
        return self._effect

    @property
    def version(self) -> int:
        return self._version

    @property
    def timeout(self) -> float:
        """Seconds for each attempt."""
        return self._timeout

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._function(*args, **kwargs)
        return result

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self: "Tool[Concatenate[Owner, Q], T]", instance: Owner, owner: type | None = None) -> "Tool[Q, T]": ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if not self._unbound or (instance is None and not isinstance(self._function, classmethod)):
            return self
        bound = copy.copy(self)
        bound._function, bound._unbound = self._function.__get__(instance, owner), False
        vars(bound)["__wrapped__"] = bound._function
        return bound

    def __repr__(self) -> str:
        return f"<Tool {self._name} ({type(self._effect).__name__})>"

    def _configure(self, effect: Read | Write, options: Options) -> None:
        _check_options(effect, options)
        self._options = options
        self._effect = effect
        self._name: str = options["name"] or ""
        self._wire_name = wire_name(self._name)
        self._strict = _is_strict(options)
        self._version: int = options.get("version", 1)
        self._timeout: float = options.get("timeout", 30)
        self._max_output = options.get("max_output", 32_000)
        self._approval = options.get("approval", False)
        self._preview = options.get("preview")
        self._scopes = frozenset(names("scopes", options.get("scopes", ())))
        self._after = names("after", _tool_names(options.get("after", ())))
        self._log = names("log", options.get("log", ()))
        self._resource = resource_of(options.get("resource"), self._parameters.has)
        self._key = key_of(effect.key, self._parameters.has) if isinstance(effect, Write) else None
        self._is_async = is_async(self._function)
        check_count("version", self._version)
        check_seconds("timeout", self._timeout)
        check_count("max_output", self._max_output)
        if unknown := [name for name in self._log if not self._parameters.has([name])]:
            raise DefinitionError(f"log names {unknown[0]!r}, which is not a parameter; correct it or drop it.")
        if self._name in self._after:
            raise DefinitionError("after names the tool itself, which is a cycle; drop that name.")

    @property
    def _declared(self) -> dict[str, Any]:
        return self._parameters.declared

    @property
    def _conversion(self) -> Strict | None:
        return self._parameters.conversion

    def _definition(self) -> dict[str, Any]:
        """What a model is told about the tool. It shares its schema with the tool: copy it before changing it."""
        return {
            "name": self._wire_name,
            "description": self.description,
            "parameters": self._parameters.wire,
            "strict": self._strict,
        }

    def _validate(self, sent: str | Mapping[str, Any]) -> dict[str, Any]:
        return self._parameters.validate(sent)

    def _plain(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return self._parameters.plain(args)

    def _restore(self, plain: Mapping[str, Any]) -> dict[str, Any]:
        """The way back from `_plain`. Unlike `_validate`, it never reads null as a default or text as JSON."""
        return self._parameters.restore(plain)

    def _fingerprint(self, args: Mapping[str, Any]) -> str:
        return fingerprint(args)

    def _invoke(self, ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        return self._signature.call(self._function, ctx, args) if self._signature else self._function(ctx, args)

    def _replace(
        self, *, handler: Callback | None = None, effect: Read | Write | None = None, **options: Any
    ) -> "Tool":
        """A copy with the same contract, and another `(ctx, args)` handler, effect or options."""
        other: Tool = copy.copy(self)
        if handler is not None:
            other._function, other._signature, other._unbound = handler, None, False
        with _blaming(self._name):
            if options.get("strict", self._strict) != self._strict:
                raise DefinitionError("strict is part of the contract; declare another tool.")
            merged: Any = {**self._options, **options}
            other._configure(effect or self._effect, merged)
        return other


def tool(effect: Read | Write, **options: Unpack[Options]) -> Callable[[Callable[Q, T]], Tool[Q, T]]:
    """Declare a function or a method, sync or async, as a tool. Raises `DefinitionError`.

    Args:
        effect: `Read()` or `Write()`.
        name: By default, the function's.
        description: By default, the docstring without its sections on parameters and results.
        timeout: Seconds for each attempt; 30 by default.
        resource: The record that a call touches, as a template such as "order:{order_id}" or a callback.
        after: Tools whose calls in the same turn go first.
        scopes: What the caller must have.
        approval: Whether a write waits for a decision: a boolean or a callback.
        preview: A callback that says what the write would do, for whoever decides.
        version: Raise it when the meaning of the arguments changes; 1 by default.
        max_output: Characters of a result that the model may see; 32,000 by default.
        log: Parameters whose values may appear in events.
        strict: False sends the declared schema as it is. Arguments are validated either way.
    """
    if not isinstance(effect, Read | Write) and callable(effect) and not isinstance(effect, type):
        name = getattr(effect, "__name__", effect)
        raise DefinitionError(f"Tool {name}: its effect is missing; write @tool(Read()) or @tool(Write()).")

    def declare(function: Callable[Q, T]) -> Tool[Q, T]:
        source = function.func if isinstance(function, functools.partial) else function
        own_name = getattr(source, "__name__", "")
        with _blaming(options.get("name") or own_name or repr(function)):
            if isinstance(function, Tool) or not (callable(function) or isinstance(function, classmethod)):
                raise DefinitionError(f"{function!r} is not a plain function; put @tool once, on a function.")
            signature = Signature(function)
            namespace = signature.globals | signature.locals
            docstring = innermost(function).__doc__ if source.__doc__ is None else source.__doc__
            parameters = TypedParameters(signature.fields, namespace, strict=_is_strict(options), docstring=docstring)
            signature.locals = {}  # They would keep the defining function's variables alive.
            made: Any = _make(
                function, signature, parameters, effect, own_name if own_name != "<lambda>" else "", options
            )
        functools.update_wrapper(made, function, updated=())
        return cast("Tool[Q, T]", made)

    return declare


def _make(
    function: Any,
    signature: Signature | None,
    parameters: Parameters,
    effect: Read | Write,
    name: str,
    options: Options,
) -> Tool:
    if inspect.isgeneratorfunction(innermost(function)) or inspect.isasyncgenfunction(innermost(function)):
        raise DefinitionError("the handler is a generator, whose body would never run; return a list instead.")
    made: Tool = object.__new__(Tool)
    made._function, made._signature, made._parameters = function, signature, parameters
    made._unbound = bool(signature and signature.needs_self)
    made._configure(effect, {**options, "name": name if options.get("name") is None else options["name"]})
    return made


@contextmanager
def _blaming(name: object) -> Iterator[None]:
    try:
        yield
    except (SchemaError, DefinitionError) as error:
        raise DefinitionError(f"Tool {name}: {error}") from (error if isinstance(error, SchemaError) else None)


def _name_in(definition: Any) -> object:
    inner = definition.get("function", definition) if isinstance(definition, Mapping) else None
    return (inner.get("name") if isinstance(inner, Mapping) else None) or "without a name"


def _is_strict(options: Options) -> bool:
    if not isinstance(strict := options.get("strict", True), bool):
        raise DefinitionError(f"strict is {strict!r}; give True or False.")
    return strict


def _tool_names(given: Any) -> Any:
    if not isinstance(given, list | tuple | set | frozenset):
        return given
    return [member.name if isinstance(member, Tool) else member for member in given]


def _check_options(effect: object, options: Options) -> None:
    if not isinstance(effect, Read | Write):
        raise DefinitionError(f"effect is {effect!r}; give Read() or Write(), with the parentheses.")
    if unknown := [option for option in options if option not in Options.__annotations__]:
        is_of_effect = unknown[0] in Write.__annotations__
        fix = "give it to Read(...) or Write(...)" if is_of_effect else f"use {', '.join(Options.__annotations__)}"
        raise DefinitionError(f"{unknown[0]} is not an option; {fix}.")
    if not (isinstance(name := options["name"], str) and name.strip() and name.isprintable()):
        raise DefinitionError(f'name is {name!r}; give one, as in name="lookup_order".')
    if not isinstance(options.get("description"), str | None):
        raise DefinitionError(f"description is {options['description']!r}; give text.")
    approval, preview = options.get("approval", False), options.get("preview")
    if not isinstance(approval, bool):
        callback("approval", approval)
    if preview is not None:
        callback("preview", preview)
    if isinstance(effect, Read) and (approval or preview):
        raise DefinitionError("approval and preview are for writes; declare Write(), or limit a read with scopes.")
    if isinstance(effect, Write) and effect.reconcile:
        callback("reconcile", effect.reconcile)
