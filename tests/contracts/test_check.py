"""The generated contract checks pass on sound tools, fail on broken ones, and skip what they could not try."""

import asyncio
import json
import re
import sqlite3
import sys
import time
import traceback
import unittest
import uuid
from contextlib import closing, suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from typing import Annotated, Literal

import pytest
from pydantic import UUID4, BaseModel, Field, HttpUrl, PastDate, field_validator
from support.command import execute

from callwarden import DefinitionError, Read, Runtime, Tool, ToolError, Write, tool
from callwarden.contracts.check._arguments import generate
from callwarden.testing import contract_checks


def verdict(declared, category, sample=None, *, authorize=None, **options):
    samples = sample and {"caller": {"tenant": "acme", "user": "u1"}, "tools": {declared.name: sample}}
    checks = contract_checks(Runtime([declared], ledger=":memory:", authorize=authorize), samples=samples, **options)
    [check] = [check for check in checks if repr(check) == f"{declared.name}-{category}"]
    try:
        check()
    except AssertionError as error:
        return f"failed: {error}"
    except unittest.SkipTest as error:
        return f"skipped: {error}"
    return "passed"


def orders(handler, effect=None, *, required=("order_id",), **options):
    properties = {"order_id": {"type": "string"}, "note": {"type": "string"}, "view": {"enum": ["short", "full"]}}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return Tool.from_schema({"name": "orders", "inputSchema": schema}, handler, effect or Read(), **options)


def pay(ctx, args):
    ctx.deps.append(ctx.operation_id)
    return {"refund_id": f"RF-{len(ctx.deps)}"}


def pay_once(ctx, args):
    if ctx.operation_id not in ctx.deps:
        ctx.deps.append(ctx.operation_id)
    return {"refund_id": f"RF-{ctx.deps.index(ctx.operation_id)}", "request_id": uuid.uuid4().hex}


def pay_then_refuse(ctx, args):
    pay(ctx, args)
    raise ToolError("MAIL_FAILED", "No receipt was sent.")


def pay_the_first_only(ctx, args):
    ctx.deps[:] = ["one constant key"]
    return {"refund_id": "RF-1"}


def find(ctx, args):
    return {"found": True} if ctx.operation_id in ctx.deps else None


async def blocks(ctx, args):
    time.sleep(0.1)


async def shares_state(ctx, args):
    ctx.deps[:] = [args["order_id"]]
    await asyncio.sleep(0.05)
    return {"order": ctx.deps[0]}


def leaks_a_trace(ctx, args):
    try:
        return {"A": 1}[args["order_id"]]
    except KeyError:
        raise ToolError("NOT_FOUND", traceback.format_exc()) from None


def builds_sql(ctx, args):

    with closing(sqlite3.connect(":memory:")) as database:
        return database.execute(f"select '{args['order_id']}'").fetchone()


@tool(Read())
def trims(order_id: str, note: str | None = None) -> str:
    return note.strip()


@tool(Read())
def sorts(order_id: str, direction: Annotated[str, Field(description="One of 'up', 'down'.")] = "up") -> int:
    return {"up": 1, "down": -1}[direction]


A, B = {"order_id": "A"}, {"order_id": "B"}
ONE, NOTED = {"arguments": A}, {"arguments": A | {"note": "x"}}
TWO, FOREIGN, DECLINED = {"arguments": [A, B]}, ONE | {"foreign": B}, ONE | {"declined": B}
IDEMPOTENT = Write(idempotent_for=3600)


@pytest.mark.parametrize(
    ("category", "declared", "says"),
    [
        ("missing_fields", orders(pay, Write(key=["order_id"]), required=()), "key (order_id) may be left out"),
        ("missing_fields", orders(pay, Write(key=lambda ctx, args: args["note"])), "callback raised"),
        ("null_optionals", orders(pay, resource=lambda ctx, args: args["note"], effect=Write()), "null for"),
        ("duplicate_submissions", orders(pay, Write(key=lambda ctx, args: uuid.uuid4().hex)), "same each time"),
        ("duplicate_submissions", orders(pay, Write(key=lambda ctx, args: ctx.run_id)), "another run"),
        ("multiple_calls", orders(pay, Write(key=lambda ctx, args: "refund:{order_id}")), "nothing in common"),
        ("large_outputs", orders(pay, max_output=20), "no room"),
        ("large_outputs", orders(pay, max_output=10**9), "the API takes at most"),
    ],
)
def test_a_broken_declaration_fails_with_no_real_handler(category, declared, says):
    found = verdict(declared, category)
    assert found.startswith("failed") and says in found, found


@pytest.mark.parametrize(
    ("category", "declared", "sample", "says"),
    [
        ("missing_fields", orders(lambda ctx, args: args["note"]), NOTED, "KeyError: 'note'"),
        ("null_optionals", trims, NOTED, "null for note"),
        ("invalid_enums", orders(lambda ctx, args: {"short": 1}[args.get("view", "short")]), ONE, '"full"'),
        ("invalid_enums", sorts, ONE, "direction ="),
        ("unauthorized_ids", orders(lambda ctx, args: {"city": "Genève"}), FOREIGN, "Genève"),
        ("unauthorized_ids", orders(pay, Write()), FOREIGN, "it succeeded"),
        ("timeouts", orders(blocks, timeout=0.05), ONE, "timeout of 0.05 s"),
        ("timeouts", orders(pay, Write(reconcile=lambda ctx, args: {"found": False})), ONE, "never sent"),
        ("timeouts", orders(pay, Write(key=["order_id"], reconcile=lambda ctx, args: "yes")), ONE, "never sent"),
        ("duplicate_submissions", orders(pay, IDEMPOTENT), ONE, 'from "RF-1" to "RF-2"'),
        ("partial_failures", orders(pay, Write(reconcile=lambda ctx, args: None, settle=0.2)), ONE, "did not find"),
        ("partial_failures", orders(lambda ctx, args: {"error": "declined"}, Write()), DECLINED, "raise ToolError"),
        ("partial_failures", orders(pay, Write(reconcile=lambda ctx, args: args["id"], settle=0)), ONE, "KeyError"),
        ("multiple_calls", orders(shares_state), TWO, "shares state"),
        ("large_outputs", orders(lambda ctx, args: ["row"] * 10_000), ONE, "cut at max_output"),
        ("large_outputs", orders(lambda ctx, args: object()), ONE, "cannot be made JSON"),
        ("large_outputs", orders(lambda ctx, args: object(), Write()), ONE, "cannot be made JSON"),
        ("malicious_strings", orders(builds_sql), ONE, "OperationalError"),
        ("malicious_strings", orders(lambda ctx, args: f'{{"id": "{args["order_id"]}"}}'), ONE, "break the JSON"),
        ("malicious_strings", orders(leaks_a_trace), ONE, "stack trace"),
    ],
)
def test_a_broken_handler_fails_only_once_it_is_run(category, declared, sample, says):
    assert not verdict(declared, category, sample).startswith("failed")
    found = verdict(declared, category, sample, real=True, deps=list)
    assert found.startswith("failed") and says in found, found


@pytest.mark.parametrize(
    ("category", "declared", "sample", "says"),
    [
        ("duplicate_submissions", orders(lambda ctx, args: bool(pay(ctx, args)), IDEMPOTENT), ONE, "acted again"),
        ("duplicate_submissions", orders(pay), ONE, "declare Write"),
        ("partial_failures", orders(pay_then_refuse, Write()), DECLINED, "changed something"),
        ("unauthorized_ids", orders(pay_then_refuse, Write()), FOREIGN, "changed something"),
        ("multiple_calls", orders(pay_the_first_only, Write()), TWO, "one effect"),
    ],
)
def test_counting_effects_finds_what_answers_hide(category, declared, sample, says):
    found = verdict(declared, category, sample, real=True, deps=list, effects=len)
    assert found.startswith("failed") and says in found, found


@pytest.mark.parametrize("effects", [None, len])
@pytest.mark.parametrize("effect", [IDEMPOTENT, Write(dedupe=False, reconcile=find, settle=1)])
def test_a_sound_write_passes_every_category(effect, effects):
    runtime = Runtime(
        [orders(pay_once, effect, approval=True)],
        ledger=":memory:",
        authorize=lambda ctx, args: args["order_id"] != "Z",
    )
    samples = {"tools": {"orders": TWO | {"foreign": {"order_id": "Z"}}}}
    for check in contract_checks(runtime, samples=samples, deps=list, real=True, effects=effects):
        try:
            check()
        except unittest.SkipTest as error:
            pytest.fail(str(error))


def test_a_reconcile_may_lag_until_settle():
    asked = []

    def lagging(ctx, args):
        asked.append(None)
        return find(ctx, args) if len(asked) > 2 else None

    declared = orders(pay, Write(reconcile=lagging, settle=30))
    assert verdict(declared, "partial_failures", ONE, real=True, deps=list) == "passed"


def test_a_service_that_remembers_its_samples_causes_no_failure():
    paid = {}

    def refund(ctx, args):
        assert args["order_id"] not in paid
        return paid.setdefault(args["order_id"], {"refund_id": "RF-1"})

    declared = orders(refund, Write(key=["order_id"], reconcile=lambda ctx, args: paid.get(args["order_id"])))
    skips = []
    for check in contract_checks(Runtime([declared], ledger=":memory:"), samples={"tools": {"orders": ONE}}, real=True):
        try:
            check()
        except unittest.SkipTest as error:
            skips.append(str(error))
    assert any("used before" in skip for skip in skips)


def refuses(ctx, args):
    raise ToolError("NO", "Never.")


@pytest.mark.parametrize(
    ("category", "declared", "sample", "says"),
    [
        ("unauthorized_ids", orders(pay), ONE, "no foreign id"),
        ("unauthorized_ids", orders(refuses), FOREIGN, "the call got NO"),
        ("timeouts", orders(pay, Write()), None, "never given made-up arguments"),
        ("large_outputs", orders(lambda ctx, args: {}[args["order_id"]]), None, "with generated arguments"),
        ("duplicate_submissions", orders(lambda ctx, args: "done", IDEMPOTENT), ONE, "count the effects"),
        *[
            ("duplicate_submissions", orders(receipt, IDEMPOTENT), {"arguments": {"order_id": "ORD-7"}}, "holds no id")
            for receipt in (
                lambda ctx, args: {"refund_id": f"RF-{args['order_id']}"},
                lambda ctx, args: {"refund_id": f"RF-{ctx.operation_id}"},
            )
        ],
    ],
)
def test_what_could_not_be_tried_is_skipped_with_its_reason(category, declared, sample, says):
    found = verdict(declared, category, sample, real=True, deps=list)
    assert found.startswith("skipped") and says in found, found


def test_an_empty_answer_to_a_foreign_id_leaks_nothing():
    declared = orders(lambda ctx, args: {"order": args["order_id"], "lines": [1] * (args["order_id"] == "A")})
    assert verdict(declared, "unauthorized_ids", FOREIGN, real=True) == "passed"


@pytest.mark.parametrize("real", [False, True])
def test_the_ledger_and_the_hook_are_never_touched_and_handlers_only_on_request(tmp_path, real):
    ran, events = [], []
    effect = Write(reconcile=lambda ctx, args: ran.append("reconcile"), settle=0)
    declared = orders(lambda ctx, args: ran.append("handler"), effect)
    runtime = Runtime([declared], ledger=tmp_path / "ledger.db", on_event=events.append)
    for check in contract_checks(runtime, samples={"tools": {"orders": ONE}}, real=real):
        with suppress(AssertionError, unittest.SkipTest):
            check()
    assert (set(ran), events, list(tmp_path.iterdir())) == ({"handler", "reconcile"} if real else set(), [], [])


class Card(BaseModel):
    kind: Literal["card"]
    last_four: Annotated[str, Field(pattern=r"^\d{4}$")]


class Transfer(BaseModel):
    kind: Literal["transfer"]
    iban: Annotated[str, Field(pattern=r"^FR\d{2}(?: ?[0-9A-Z]{4}){5} ?[0-9A-Z]{3}$")]


class Folder(BaseModel):
    name: Annotated[str, Field(pattern=r"^\p{Lu}\p{L}+$", min_length=9)]
    parent: "Folder | None"
    children: list["Folder"] = []


@tool(Write(key=["reference"]))
def demanding(
    reference: UUID4,
    method: Annotated[Card | Transfer, Field(discriminator="kind")],
    amount: Annotated[Decimal, Field(gt=5, max_digits=6, decimal_places=2)],
    rate: Annotated[float, Field(gt=0, lt=0.1)],
    lot: Annotated[int, Field(ge=13, multiple_of=6)],
    debt: Annotated[int, Field(lt=-100)],
    born: PastDate,
    due: date | None,
    at: datetime,
    grace: timedelta,
    site: HttpUrl,
    address: IPv4Address,
    tags: Annotated[set[Literal["a", "b", "c"]], Field(min_length=2)],
    secret: Annotated[str, Field(pattern=re.compile(r"^(?=.*[A-Z])(?=.*\d)[A-Za-z\d]{8,}$"))],
    pair: tuple[int, str],
    limits: Annotated[dict[str, int], Field(min_length=1)],
    folder: Folder,
    anything: object = None,
    note: str | None = "none",
) -> None: ...


def test_arguments_are_generated_for_patterns_formats_bounds_and_unions():
    first, second = generate(demanding), generate(demanding, variant=1)
    assert first and second and first["reference"] != second["reference"] and first == generate(demanding)
    for category in ("missing_fields", "null_optionals", "invalid_enums", "duplicate_submissions", "multiple_calls"):
        assert verdict(demanding, category) == "passed"


def test_a_rule_that_the_schema_does_not_tell_needs_a_sample():
    class Account(BaseModel):
        code: str

        @field_validator("code")
        @classmethod
        def known(cls, code):
            assert code == "K7"
            return code

    @tool(Read())
    def balance(account: Account) -> int:
        return 0

    assert "give a sample" in verdict(balance, "missing_fields")
    assert verdict(balance, "missing_fields", {"arguments": {"account": {"code": "K7"}}}) == "passed"


def test_published_tools_get_valid_arguments_and_no_failure(outside_data):
    rows = [json.loads(line) for line in (outside_data / "mcp-tools.jsonl").read_text("utf-8").split("\n") if line]
    tools = []
    for row in rows:
        with suppress(DefinitionError):
            tools.append(Tool.from_schema({key: row[key] for key in ("name", "inputSchema")}, pay, Read()))
    assert sum(generate(one) is not None for one in tools) >= 0.99 * len(tools)
    for one in tools[::10]:
        assert not [c for c in ("missing_fields", "null_optionals", "invalid_enums") if "failed:" in verdict(one, c)]


def test_the_checks_run_as_parametrized_pytest_cases(tmp_path):
    (tmp_path / "test_tools.py").write_text(
        "import pytest\n"
        "from callwarden import Read, Runtime, tool\n"
        "from callwarden.testing import contract_checks\n"
        "@tool(Read(), max_output=20)\n"
        "def lookup(order_id: str): ...\n"
        "@pytest.mark.parametrize('check', contract_checks(Runtime([lookup])), ids=repr)\n"
        "def test_contract(check):\n"
        "    check()\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-ra"]
    done = execute(command, cwd=tmp_path, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert "FAILED test_tools.py::test_contract[lookup-large_outputs]" in done.stdout
    assert "1 failed, 5 passed, 4 skipped" in done.stdout and "it has no enum" in done.stdout


def test_the_kit_needs_no_pytest():
    script = (
        "import sys; sys.modules['pytest'] = None\n"
        "from callwarden.demo._shop import runtime\n"
        "from callwarden.testing import contract_checks\n"
        "contract_checks(runtime())[0]()"
    )
    assert execute([sys.executable, "-c", script]).returncode == 0
