"""Declaring tools, and the mistakes that are caught when one is declared."""

from __future__ import annotations

import functools
import inspect
import subprocess
import sys
from collections.abc import Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import BaseModel, Field

from callwarden.tools._context import NOBODY, Caller, Context
from callwarden.tools._effects import Read, Write
from callwarden.tools._errors import DefinitionError
from callwarden.tools._registry import Registry
from callwarden.tools._tool import Tool, tool

if TYPE_CHECKING:
    from sqlite3 import Connection

CTX = Context(caller=NOBODY, deps="shop", tool="t", call_id="c")


def run(declared, **sent):
    return declared._invoke(CTX, declared._validate(sent))


def properties(declared):
    return declared._definition()["parameters"]["properties"]


def refund(order_id: str, amount: Decimal = Decimal(0)):
    """Refund an order."""
    return order_id


def test_a_tool_is_still_its_function():
    declared = tool(Read(), timeout=5, version=2)(refund)
    assert declared("O-1") == "O-1" and inspect.signature(declared) == inspect.signature(refund)
    assert (declared.name, declared.description) == ("refund", "Refund an order.")
    assert (declared.timeout, declared.version, declared.effect) == (5, 2, Read())


def test_postponed_annotations_may_name_local_types_and_unimported_deps():
    class Order(BaseModel):
        lines: list[Line]

    class Line(BaseModel):
        sku: str

    @tool(Read())
    def place(ctx: Context[Connection], order: Order, /) -> Connection:
        return ctx.deps, order.lines[0].sku

    assert list(properties(place)) == ["order"]
    assert run(place, order={"lines": [{"sku": "a"}]}) == ("shop", "a")


async def test_methods_become_tools_of_their_object():
    class Shop:
        def __init__(self, name):
            self.name = name

        @tool(Read())
        async def greet(self, ctx: Context, who: str):
            return f"{self.name} {who}"

        @tool(Read())
        @classmethod
        def kind(cls):
            return cls.__name__

        @tool(Read())
        @staticmethod
        def double(n: int):
            return n * 2

    lyon, nice = Shop("Lyon").greet, Shop("Nice").greet
    assert lyon._is_async and [await run(lyon, who="Ana"), await nice(CTX, "Ben")] == ["Lyon Ana", "Nice Ben"]
    assert (run(Shop.kind), run(Shop("").double, n=2), len(Registry([lyon]))) == ("Shop", 4, 1)
    with pytest.raises(DefinitionError, match="greet: it is a method"):
        Registry([Shop.greet])


async def test_partials_bound_methods_and_callable_objects_are_tools_too():
    class Counter:
        async def __call__(self, n: int):
            """Count."""
            return n + 1

    for function in (Counter(), Counter().__call__):
        declared = tool(Read(), name="count")(function)
        assert declared._is_async and declared.description == "Count." and await run(declared, n=1) == 2
    fixed = tool(Read())(functools.partial(refund, amount=Decimal(1)))
    assert (fixed.name, list(properties(fixed)), run(fixed, order_id="a")) == ("refund", ["order_id"], "a")


def test_any_parameter_name_works():
    @tool(Read())
    def odd(schema: int, json: int, model_x: int, _x: int, copy: int, self: int, to: Annotated[int, Field(alias="in")]):
        """Take odd names.

        Args:
            to: Where.
        """
        return schema + json + model_x + _x + copy + self + to

    assert list(properties(odd)) == ["schema", "json", "model_x", "_x", "copy", "self", "in"]
    assert odd._invoke(CTX, odd._validate(dict.fromkeys(properties(odd), 1))) == 7
    assert properties(odd)["in"]["description"] == "Where."


@pytest.mark.parametrize(
    "sections",
    [
        "\nArgs:\n    order_id: The order,\n        in full.\n\nReturns:\n    A refund.",
        "Args:\n    order_id (str): The order, in full.\n    gone: No more.\nRaises:\n    KeyError: Never.",
        "\nParameters\n----------\norder_id : str\n    The order,\n    in full.\n\nReturns\n-------\nstr\n    An id.",
        "\n:param order_id: The order,\n    in full.\n:returns: A refund.",
    ],
    ids=["google", "cramped", "numpy", "sphinx"],
)
def test_descriptions_come_from_the_docstring(sections, caplog):
    def handler(order_id: str): ...

    handler.__doc__ = f"Refund an order.\n\nNever twice.\n{sections}"
    declared = tool(Read())(handler)
    assert declared.description == "Refund an order.\n\nNever twice." and not caplog.records
    assert properties(declared)["order_id"]["description"] == "The order, in full."


def test_a_warning_in_a_docstring_reaches_the_model():
    @tool(Read())
    def close(account: str):
        """Close an account.

        Warning:
            This is final.

        Args:
            account: Its number.
        """

    assert close.description == "Close an account.\n\nWarning:\nThis is final."


@pytest.mark.parametrize(
    "docstring",
    [
        "Close it.\n\nArgs:\n    account: Its number.\n\nWarnings:\n    This is final.",
        "Close it.\n\nExamples:\n    This is final.\n\nArgs:\n    account: Its number.",
        "Close it.\n\nParameters\n----------\naccount\n    Its number.\n\nExamples\n--------\nThis is final.",
        "Close it.\n\n:param account: Its number.\n\nThis is final.",
        "Close it.\n:param account: Its\n    number.\n:returns: Nothing.\n\nThis is final.",
    ],
)
def test_only_the_sections_on_parameters_and_results_are_left_out(docstring):
    def close(account: str): ...

    close.__doc__ = docstring
    declared = tool(Read())(close)
    words = [word for word in declared.description.split() if word not in ("Warnings:", "Examples:")]
    assert " ".join(words) == "Close it. This is final."
    assert properties(declared)["account"]["description"] == "Its number."


def test_declaring_a_tool_imports_no_heavy_library():
    script = (
        "import sys\nfrom callwarden.tools._tool import Read, tool\nfrom callwarden.tools._registry import Registry\n"
        "@tool(Read())\ndef a(x: int):\n  'A.\\n\\nArgs:\\n  x: X.'\n"
        "Registry([a]); a._validate({'x': 1})\nprint({'griffe', 'jsonschema_rs', 'openai'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.slow
def test_static_types_survive_the_decorator(tmp_path):
    (tmp_path / "use.py").write_text(
        "from callwarden.tools._tool import Tool, tool\nfrom callwarden.tools._effects import Read\n"
        "@tool(Read())\ndef f(n: int) -> str: return ''\n"
        "class Shop:\n  @tool(Read(), timeout=1)\n  def g(self, n: int) -> bytes: return b''\n"
        "tools: list[Tool] = [f, Shop().g]\ngood: tuple[str, bytes] = f(1), Shop().g(n=1)\n"
        "f('1')\nShop().g('1')\nwrong: int = f(1)\ntool(Read(), timeot=1)\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--no-error-summary", "use.py"]
    output = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stdout
    assert [line.split(":")[1] for line in output.splitlines() if ": error:" in line] == ["10", "11", "12", "13"], (
        output
    )


def test_keys_and_resources_are_built_from_validated_values():
    class Order(BaseModel):
        id: int

    @tool(Write(key=["order.id", "amount"]), resource="order:{order.id}:{{x}}")
    def pay(order: Order, amount: Decimal): ...

    one, other = (pay._validate({"order": {"id": 7}, "amount": amount}) for amount in ("19.9", "19.90"))
    assert pay._key(CTX, one) == pay._key(CTX, other) == '["7","19.9"]' and pay._resource(CTX, one) == "order:7:{x}"
    with pytest.raises(DefinitionError, match=r"order\.ref"):
        pay._replace(resource="{order.ref}")


def test_a_copy_keeps_the_contract_and_leaves_the_original_alone():
    declared = tool(Write())(refund)
    fake = declared._replace(handler=lambda ctx, args: "fake", effect=Read(), timeout=1)
    assert (run(fake, order_id="a"), fake.timeout, fake._definition()) == (
        "fake",
        1,
        declared._definition(),
    )
    assert (run(declared, order_id="a"), declared.timeout, declared.effect) == ("a", 30, Write())


@pytest.mark.parametrize(
    ("effect", "options", "words"),
    [
        (Read, {}, "parentheses"),
        (Read(), {"timeout": 0}, "timeout is 0"),
        (Read(), {"version": "2"}, "version"),
        (Read(), {"max_output": -1}, "max_output"),
        (Read(), {"strict": "no"}, "strict"),
        (Read(), {"description": 1}, "description"),
        (Read(), {"timeot": 1}, "timeot is not an option"),
        (Write(), {"key": ["order_id"]}, r"give it to Read\(...\) or Write"),
        (Read(), {"scopes": "refunds"}, r"scopes=\['refunds'\]"),
        (Read(), {"after": ["refund"]}, "cycle"),
        (Read(), {"log": ["order"]}, "log names 'order'"),
        (Read(), {"resource": "order:{id}"}, "resource names 'id'"),
        (Read(), {"resource": "order:{order_id"}, "plain template"),
        (Read(), {"resource": "order:{}"}, "resource names ''"),
        (Read(), {"approval": True}, "for writes"),
        (Write(), {"approval": "yes"}, "approval is 'yes'"),
        (Write(), {"preview": lambda args: ""}, r"function of \(ctx, args\)"),
        (Write(reconcile=lambda: None), {}, "reconcile"),
        (Write(key=["order"]), {}, "key names 'order'"),
    ],
)
def test_a_bad_option_is_refused_with_the_tool_and_the_fix(effect, options, words):
    with pytest.raises(DefinitionError, match=f"Tool refund: .*{words}"):
        tool(effect, **options)(refund)


def spread(*ids: str): ...
def untyped(order_id): ...
def unresolved(db: Connection): ...
def service(n: int, error: Exception): ...
def lazy(ids: Iterable[int]): ...
def forged(caller: Caller): ...
def twice(a: Context, b: Context): ...
def clash(a: Annotated[int, Field(alias="b")], b: int): ...
def generator():
    yield


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (spread, "field ids takes any number"),
        (untyped, "field order_id has no type"),
        (unresolved, "field db .*Connection"),
        (service, "field error .*ctx.deps"),
        (lazy, "field ids .*use a list"),
        (forged, "field caller .*ctx.caller"),
        (twice, "field b is a second Context"),
        (clash, "same name"),
        (generator, "generator"),
    ],
)
def test_a_bad_signature_is_refused_with_the_tool_the_field_and_the_fix(function, words):
    with pytest.raises(DefinitionError, match=f"Tool {function.__name__}: .*{words}"):
        tool(Read())(function)


def test_the_effect_cannot_be_left_out():
    with pytest.raises(DefinitionError, match="Tool refund: its effect is missing"):
        tool(refund)


@pytest.mark.parametrize(
    "definition", [None, {}, {"type": "web_search"}, {"name": "a", "parameters": "{}"}, {"name": "a", "description": 1}]
)
def test_a_bad_definition_is_refused(definition):
    with pytest.raises(DefinitionError):
        Tool.from_schema(definition, lambda ctx, args: None, Read())


def named(name, **options):
    return Tool.from_schema({"name": name}, lambda ctx, args: None, Read(), **options)


def test_a_registry_finds_a_tool_by_either_name_and_by_no_other():
    dotted = named("orders.get", version=3)
    registry = Registry([dotted, named("later", after=[dotted])])
    shown = dotted._definition()["name"]
    assert registry.get(shown) is registry.get("orders.get") is dotted and registry.get("orders_get") is None
    assert registry.names([shown, dotted]) == {"orders.get"} and registry.versions == {"orders.get": 3, "later": 1}
    with pytest.raises(ValueError, match="gone"):
        registry.names(["gone"])
    with pytest.raises(TypeError):
        registry.names("later")


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ([named("a"), named("a")], "already named a"),
        ([named("a.b"), named(named("a.b")._wire_name)], "already named"),
        ([named("a", after=["b"])], "after names 'b'"),
        ([named("a", after=["b"]), named("b", after=["a"])], "cycle"),
        ([refund], "refund is not a tool"),
        (named("a"), "list of tools"),
    ],
)
def test_a_bad_set_of_tools_is_refused(tools, words):
    with pytest.raises(DefinitionError, match=words):
        Registry(tools)
