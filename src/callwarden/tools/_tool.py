"""Declares a tool: from a function with `@tool`, or from a JSON Schema with `Tool.from_schema`.

    @tool(Read(), timeout=5)
    def lookup_order(order_id: str) -> Order: ...

Both ways give a `Tool`, which holds a handler, its parameters, its effect and its options. Everything is checked here,
so a mistake raises `DefinitionError` when the tool is declared and not when a model first calls it.

A `Tool` does not run calls. The runtime does, through the attributes and methods whose names start with an underscore.
Those are for the rest of callwarden, and are hidden from users only.
"""

import copy
import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Concatenate, Generic, Self, TypedDict, Unpack, cast, overload

from typing_extensions import ParamSpec, TypeVar

from callwarden.schema._definitions import read_definition
from callwarden.schema._errors import SchemaError
from callwarden.schema._names import wire_name
from callwarden.schema._strict import Strict
from callwarden.tools._context import Context
from callwarden.tools._effects import Callback, Read, Write, check_count, check_seconds
from callwarden.tools._envelope import MAX_OUTPUT
from callwarden.tools._errors import DefinitionError
from callwarden.tools._limits import Limit, can_be_number, limits_of
from callwarden.tools._options import callback, field_path, key_of, names, resource_of, value_at
from callwarden.tools._parameters import Parameters, TypedParameters
from callwarden.tools._plain import plain_step
from callwarden.tools._receipt_options import parse_action_words, parse_receipt
from callwarden.tools._signature import Signature, innermost, is_async
from callwarden.tools._values import fingerprint

# The parameters and the result of a tool's function. They have defaults, so that a bare `Tool` is a valid type.
P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any, covariant=True)
# The same for a function that is being declared or bound.
Q = ParamSpec("Q")
T = TypeVar("T")
Owner = TypeVar("Owner")

_DEFAULT_TIMEOUT = 30  # In seconds.


class Options(TypedDict, total=False):
    """The keyword options of a tool. The function `tool` describes each."""

    name: str | None
    description: str | None
    timeout: float
    resource: str | Callback | None
    after: Collection["str | Tool"]
    scopes: Collection[str]
    approval: bool | Callback
    preview: Callback | None
    editable: Collection[str]
    require: Callback | None
    limits: Sequence[Limit]
    hide: Collection[str]
    receipt: str | Mapping[str, str] | Callback | None
    action_words: Collection[str] | Mapping[str, Collection[str]]
    version: int
    max_output: int
    log: Collection[str]
    strict: bool


class Tool(Generic[P, R]):
    """A function that a model may call, with its contract and its guards. Make one with `@tool` or `from_schema`.

    Calling it calls the function itself, with no validation and no guard.
    """

    _function: Any
    """The handler."""
    _parameters: Parameters
    """The schema of its arguments, and their validation."""
    _signature: Signature | None
    """How to pass arguments to the handler. None when it takes `(ctx, args)`."""
    _unbound: bool
    """Whether the handler is a method that has no object yet, and so cannot be called."""

    # `_configure` sets the rest from the options.
    _options: Options
    """The options as they were given, with the name filled in."""
    _wire_name: str
    """The name that the model is sent. It differs from `name` only when the API would refuse that one."""
    _strict: bool
    """Whether the schema is converted for the API's strict mode."""
    _max_output: int
    """The most characters of a result that the model is shown."""
    _approval: bool | Callback
    """Whether a call waits for a person's decision, or a callback that decides this for each call."""
    _preview: Callback | None
    """Describes a call for the person who decides."""
    _scopes: frozenset[str]
    """The scopes that a caller must have."""
    _after: tuple[str, ...]
    """The names of the tools whose calls go first when they are in the same turn."""
    _log: tuple[str, ...]
    """The parameters whose values may appear in events."""
    _resource: Callback | None
    """Gives the name of the record that a call touches."""
    _is_async: bool
    """Whether the handler is a coroutine function. Any other runs in a thread."""

    def __init__(self) -> None:
        raise TypeError("Make a tool with @tool(...) or Tool.from_schema(...).")

    @staticmethod
    def from_schema(
        definition: Mapping[str, Any], handler: Callback, effect: Read | Write, **options: Unpack[Options]
    ) -> "Tool":
        """A tool from a Chat, Responses or MCP definition. `handler(ctx, args)` gets arguments in the declared shape.

        Options are those of `tool`. Raises `DefinitionError`.
        """
        with _errors_naming_tool(options.get("name") or _name_for_errors(definition)):
            found = read_definition(definition)
            parameters = Parameters(found.parameters, strict=_strict_option(options), description=found.description)
            return _new_tool(callback("handler", handler), None, parameters, effect, found.name, options)

    @property
    def name(self) -> str:
        """The declared name. The model sees another only when the API would refuse this one."""
        return self._name

    @property
    def description(self) -> str:
        """What the model is told that the tool does."""
        given = self._options.get("description")
        return self._parameters.description if given is None else given

    @property
    def effect(self) -> Read | Write:
        """The `Read` or `Write` that it was declared with."""
        return self._effect

    @property
    def version(self) -> int:
        """The version of its arguments' meaning, from 1."""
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
        """Bind a method as Python would: `shop.refund` is a copy of the tool whose handler has `shop` as `self`."""
        can_bind = instance is not None or isinstance(self._function, classmethod)
        if not (self._unbound and can_bind):
            return self
        bound = copy.copy(self)
        bound._function = self._function.__get__(instance, owner)
        bound._unbound = False
        vars(bound)["__wrapped__"] = bound._function  # So that `inspect.signature` no longer shows `self`.
        return bound

    def __repr__(self) -> str:
        return f"<Tool {self._name} ({type(self._effect).__name__})>"

    def _configure(self, effect: Read | Write, options: Options) -> None:
        """Check the effect and the options, and store them with their defaults. Raises `DefinitionError`."""
        _check_options(effect, options)
        self._options = options
        self._effect = effect
        self._name: str = options["name"] or ""
        self._wire_name = wire_name(self._name)
        self._strict = _strict_option(options)
        self._version: int = options.get("version", 1)
        self._timeout: float = options.get("timeout", _DEFAULT_TIMEOUT)
        self._max_output = options.get("max_output", MAX_OUTPUT)
        self._approval = options.get("approval", False)
        self._preview = options.get("preview")
        self._scopes = frozenset(names("scopes", options.get("scopes", ())))
        self._after = names("after", _tools_as_names(options.get("after", ())))
        self._log = names("log", options.get("log", ()))
        self._resource = resource_of(options.get("resource"), self._parameters.has)
        self._key = key_of(effect.key, self._parameters.has) if isinstance(effect, Write) else None
        """For a write with a key, gives the text that identifies a call's operation across runs."""
        self._require = options.get("require")
        self._limits = limits_of(options.get("limits", ()))
        self._hide = names("hide", options.get("hide", ()))
        self._editable = names("editable", options.get("editable", ()))
        self._receipt = parse_receipt(options.get("receipt"), self._parameters.has)
        """Names the action for a customer: templates by locale, or a callback."""
        self._action_words = parse_action_words(options.get("action_words", ()))
        self._may_pause = bool(self._approval) or any(limit.then == "approval" for limit in self._limits)
        """Whether a call of it can have to wait for a person."""
        self._check_limits()
        self._check_editable()
        self._is_async = is_async(self._function)
        check_count("version", self._version)
        check_seconds("timeout", self._timeout)
        check_count("max_output", self._max_output)
        for name in self._log:
            if not self._parameters.has([name]):
                raise DefinitionError(f"log names {name!r}, which is not a parameter; correct it or drop it.")
        if self._name in self._after:
            raise DefinitionError("after names the tool itself, which is a cycle; drop that name.")

    def _check_limits(self) -> None:
        for limit in self._limits:
            if isinstance(self._effect, Read):
                raise DefinitionError("limits are for writes; declare Write(), or drop them.")
            if limit.per == "resource" and self._resource is None:
                raise DefinitionError(f"limit {limit.name!r} is counted per resource; give the tool a resource=.")
            if isinstance(limit.of, str):
                path = field_path(f"limit {limit.name!r}", limit.of, self._parameters.has)
                if not can_be_number(self._parameters.schema_by_python_names(), path):
                    raise DefinitionError(f"limit {limit.name!r} adds up {limit.of!r}, which is not a number.")

    def _check_editable(self) -> None:
        if self._editable and not self._may_pause:
            raise DefinitionError("editable says what an approver may change; add approval=, or drop it.")
        for name in self._editable:
            if name not in self._declared.get("properties", ()):
                raise DefinitionError(f"editable names {name!r}, which is not a parameter; correct it or drop it.")

    def _argument_at(self, field: str, args: Mapping[str, Any]) -> Any:
        """The validated value of a parameter, or of a dotted field such as "line.cents". None if it is absent."""
        return value_at(args, [field] if field in args else field.split("."))

    @property
    def _declared(self) -> dict[str, Any]:
        """The JSON Schema of the arguments as it was declared. It is shared: copy it before changing it."""
        return self._parameters.declared

    @property
    def _conversion(self) -> Strict | None:
        """Converts arguments between their declared shape and strict mode's. None if the tool is not strict."""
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
        """The handler's arguments, from what a model sent. Raises a `ToolError` that says what to correct."""
        return self._parameters.validate(sent)

    def _plain(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """Validated arguments as JSON values, with secrets masked, to be stored or shown."""
        return self._parameters.plain(args)

    def _plain_field(self, args: Mapping[str, Any], field: str) -> str:
        """A key's field, such as "order.id", under the names that it has in what `_plain` gives."""
        path = field_path("key", field, self._parameters.has)
        [parameter] = self._plain({path[0]: None})
        members = [plain_step(value_at(args, path[:depth]), path[depth]) for depth in range(1, len(path))]
        return ".".join([parameter, *members])

    def _restore(self, plain: Mapping[str, Any]) -> dict[str, Any]:
        """Validated arguments again, from what `_plain` gave.

        `_validate` would read these as a model's, and could take a null for a default or a string for JSON text.
        """
        return self._parameters.restore(plain)

    def _fingerprint(self, args: Mapping[str, Any]) -> str:
        """A digest of validated arguments, which is equal for two calls that ask for the same thing."""
        return fingerprint(args)

    def _invoke(self, ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        """Call the handler with validated arguments. For an async handler, the caller awaits the result."""
        if self._signature:
            return self._signature.call(self._function, ctx, args)
        return self._function(ctx, args)

    def _replace(
        self, *, handler: Callback | None = None, effect: Read | Write | None = None, **options: Any
    ) -> "Tool":
        """A copy with the same parameters, and another `(ctx, args)` handler, effect or options."""
        other: Tool = copy.copy(self)
        if handler is not None:
            other._function = handler
            other._signature = None
            other._unbound = False
        with _errors_naming_tool(self._name):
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
        editable: The parameters that an approver may change. By default none can be.
        require: A business rule, as a callback. It refuses by raising `ToolError`, which the model reads. Only None or
            True passes. It is asked before approval is, and again just before the first attempt, never for a replay.
        limits: The `Limit`s that a write counts towards.
        hide: Dotted paths into the result, such as "customer.email", that are masked before anything sees or stores it.
        receipt: Names a write's action for the customer, as templates by language, such as
            `{"en": "Refund of {cents:minor_units EUR} on order {order_id}"}`. A callback may return the text instead,
            or a mapping of languages to text. By default the action is called "The operation".
        action_words: Verbs or nouns by which an answer would claim the action, such as `["top up", "recharge"]`, or a
            mapping of languages to them. By default the answer check takes them from the tool's name.
        version: Raise it when the meaning of the arguments changes; 1 by default.
        max_output: Characters of a result that the model may see; 32,000 by default.
        log: Parameters whose values may appear in events.
        strict: False sends the declared schema as it is. Arguments are validated either way.
    """
    # A bare `@tool` passes the function as the effect.
    is_function = callable(effect) and not isinstance(effect, Read | Write | type)
    if is_function:
        name = getattr(effect, "__name__", effect)
        raise DefinitionError(f"Tool {name}: its effect is missing; write @tool(Read()) or @tool(Write()).")

    def declare(function: Callable[Q, T]) -> Tool[Q, T]:
        own_name = getattr(_without_partial(function), "__name__", "")
        with _errors_naming_tool(options.get("name") or own_name or repr(function)):
            default_name = "" if own_name == "<lambda>" else own_name
            declared: Any = _from_function(function, effect, default_name, options)
        functools.update_wrapper(declared, function, updated=())
        return cast("Tool[Q, T]", declared)

    return declare


def _from_function(function: Any, effect: Read | Write, default_name: str, options: Options) -> Tool:
    if isinstance(function, Tool) or not (callable(function) or isinstance(function, classmethod)):
        raise DefinitionError(f"{function!r} is not a plain function; put @tool once, on a function.")
    signature = Signature(function)
    docstring = _without_partial(function).__doc__
    if docstring is None:  # A decorator or a callable object may leave it on the function inside.
        docstring = innermost(function).__doc__
    namespace = signature.globals | signature.locals
    parameters = TypedParameters(signature.fields, namespace, strict=_strict_option(options), docstring=docstring)
    signature.locals = {}  # They are no longer needed, and would keep the enclosing function's variables alive.
    return _new_tool(function, signature, parameters, effect, default_name, options)


def _without_partial(function: Any) -> Any:
    """A `functools.partial` has no name, and its docstring is that of the `partial` class."""
    return function.func if isinstance(function, functools.partial) else function


def _new_tool(
    function: Any,
    signature: Signature | None,
    parameters: Parameters,
    effect: Read | Write,
    default_name: str,
    options: Options,
) -> Tool:
    """The constructor behind both ways of declaring a tool. `Tool.__init__` only raises, to point users to those."""
    inner = innermost(function)
    if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
        raise DefinitionError("the handler is a generator, whose body would never run; return a list instead.")
    new: Tool = object.__new__(Tool)
    new._function = function
    new._signature = signature
    new._parameters = parameters
    new._unbound = signature is not None and signature.needs_self
    name = default_name if options.get("name") is None else options["name"]
    new._configure(effect, {**options, "name": name})
    return new


@contextmanager
def _errors_naming_tool(name: object) -> Iterator[None]:
    """Turn each mistake in a declaration into a `DefinitionError` that starts with the tool's name."""
    try:
        yield
    except SchemaError as error:
        raise DefinitionError(f"Tool {name}: {error}") from error
    except DefinitionError as error:
        raise DefinitionError(f"Tool {name}: {error}") from None


def _name_for_errors(definition: Any) -> object:
    """The name in a definition that has not been checked yet, and may be anything."""
    function = definition.get("function", definition) if isinstance(definition, Mapping) else None
    name = function.get("name") if isinstance(function, Mapping) else None
    return name or "without a name"


def _strict_option(options: Options) -> bool:
    strict = options.get("strict", True)
    if not isinstance(strict, bool):
        raise DefinitionError(f"strict is {strict!r}; give True or False.")
    return strict


def _tools_as_names(given: Any) -> Any:
    """Replace each tool in a list by its name. Anything that is not a list is left for the caller to refuse."""
    if not isinstance(given, list | tuple | set | frozenset):
        return given
    return [member.name if isinstance(member, Tool) else member for member in given]


def _check_options(effect: object, options: Options) -> None:
    """Raise `DefinitionError` for an option that is unknown, has the wrong type, or does not suit the effect."""
    if not isinstance(effect, Read | Write):
        raise DefinitionError(f"effect is {effect!r}; give Read() or Write(), with the parentheses.")
    for option in options:
        if option in Write.__annotations__:
            raise DefinitionError(f"{option} is not an option; give it to Read(...) or Write(...).")
        if option not in Options.__annotations__:
            raise DefinitionError(f"{option} is not an option; use {', '.join(Options.__annotations__)}.")
    name = options["name"]
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise DefinitionError(f'name is {name!r}; give one, as in name="lookup_order".')
    if not isinstance(options.get("description"), str | None):
        raise DefinitionError(f"description is {options['description']!r}; give text.")
    approval = options.get("approval", False)
    preview = options.get("preview")
    if not isinstance(approval, bool):
        callback("approval", approval)
    if preview is not None:
        callback("preview", preview)
    if options.get("require") is not None:
        callback("require", options["require"])
    if isinstance(effect, Read) and (approval or preview):
        raise DefinitionError("approval and preview are for writes; declare Write(), or limit a read with scopes.")
    if isinstance(effect, Read) and options.get("receipt") is not None:
        raise DefinitionError("a receipt is for a write; declare Write(), or drop it.")
    if isinstance(effect, Write) and effect.reconcile:
        callback("reconcile", effect.reconcile)
