"""`callwarden check`, as a user runs it."""

import json
from pathlib import Path

import pytest
from support.command import callwarden

from callwarden.demo import _shop
from callwarden.testing import contract_checks

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
SHOP = ["callwarden.demo:runtime", "--samples", EXAMPLES / "shop_samples.yaml"]


def test_the_shop_passes_and_a_pass_with_a_stand_in_says_so():
    done = callwarden("check", *SHOP)
    assert (done.returncode, done.stderr) == (0, "")
    [row] = [line.split() for line in done.stdout.splitlines() if line.startswith("create_refund")]
    assert row == ["create_refund", "ok*", "ok*", "skip", *["ok*"] * 7]
    assert "not the handlers" in done.stdout and "it has no enum" in done.stdout


def test_the_shop_passes_with_its_real_handlers():
    done = callwarden("check", *SHOP, "--deps", "callwarden.demo:Shop", "--real", "--json")
    findings = json.loads(done.stdout)
    assert done.returncode == 0 and len(findings) == 20
    assert {finding["status"] for finding in findings} == {"passed", "skipped"}
    auth = [finding for finding in findings if finding["category"] == "unauthorized_ids"]
    assert [(finding["status"], finding["real"]) for finding in auth] == [("passed", True)] * 2


def test_the_orders_example_passes_and_its_ledger_is_not_created(tmp_path):
    orders, samples = EXAMPLES / "orders.py", EXAMPLES / "orders_samples.yaml"
    done = callwarden(
        "check", f"{orders}:agent", "--samples", samples, "--deps", f"{orders}:Shop", "--real", cwd=tmp_path
    )
    assert (done.returncode, list(tmp_path.iterdir())) == (0, [])


def test_a_service_that_pays_twice_exits_1_and_its_prints_stay_out_of_the_json(tmp_path):
    (tmp_path / "app.py").write_text(
        "from callwarden import Context, Runtime, Write, tool\n"
        "@tool(Write(idempotent_for=60))\n"
        "def pay(ctx: Context, cents: int):\n"
        "    print('paying')\n"
        "    ctx.deps.append(cents)\n"
        "runtime = Runtime([pay], ledger='app.db')\n"
    )
    (tmp_path / "samples.json").write_text('{"tools": {"pay": {"arguments": {"cents": 5}}}}')
    options = ["--samples", "samples.json", "--real", "--deps", "builtins:list", "--effects", "builtins:len", "--json"]
    done = callwarden("check", "app.py:runtime", *options, cwd=tmp_path)
    failed = [finding["category"] for finding in json.loads(done.stdout) if finding["status"] == "failed"]
    assert (done.returncode, failed) == (1, ["duplicate_submissions"])


def test_a_target_with_no_tool_is_no_pass():
    done = callwarden("check", f"{EXAMPLES / 'extraction.py'}:agent")
    assert done.returncode == 2 and "no tool" in done.stderr


@pytest.mark.parametrize(
    ("written", "says"),
    [
        ("", "empty"),
        ("tool: {}", 'unknown key "tool"; the nearest is "tools"'),
        ("tools: {lookup: {}}", 'the nearest is "lookup_order"'),
        ("tools: {lookup_order: {foreign: {order_id: ORD-2001}}}", "arguments is missing"),
        ("tools: {lookup_order: {arguments: {order: ORD-1042}}}", 'the nearest is "order_id"'),
        ("tools: {create_refund: {arguments: {order_id: ORD-1042}}}", "amount_cents"),
        ("tools: {lookup_order: {arguments: &a {order_id: ORD-1042}, foreign: *a}}", "changes nothing"),
    ],
)
def test_unusable_samples_name_the_file_and_the_cause(tmp_path, written, says):
    (path := tmp_path / "samples.yaml").write_text(written)
    with pytest.raises(ValueError, match=r"samples\.yaml: ") as raised:
        contract_checks(_shop.runtime(), samples=path)
    assert says in str(raised.value)


def test_samples_that_never_work_are_no_pass(tmp_path):
    (tmp_path / "samples.yaml").write_text((EXAMPLES / "shop_samples.yaml").read_text().replace("acme", "Acme"))
    options = ["--samples", "samples.yaml", "--deps", "callwarden.demo:Shop", "--real"]
    done = callwarden("check", SHOP[0], *options, cwd=tmp_path)
    assert done.returncode == 2 and "no sample of lookup_order worked: the call got ORDER_NOT_VISIBLE" in done.stderr


def test_a_key_that_crashes_on_every_call_is_no_pass(tmp_path):
    (tmp_path / "app.py").write_text(
        "from callwarden import *\n"
        "@tool(Write(key=lambda ctx, args: args['centimes']), description='x')\n"
        "def pay(cents: int): ...\n"
        "alone = Runtime([pay], ledger=':memory:')\n"
        "both = Runtime([pay, tool(Read(), name='ping', description='x')(lambda: 1)], ledger=':memory:')\n"
    )
    (tmp_path / "samples.yaml").write_text("tools: {pay: {arguments: {cents: 5}}}")
    for words in (["app.py:alone"], ["app.py:both", "--samples", "samples.yaml"]):
        done = callwarden("check", *words, cwd=tmp_path)
        assert done.returncode == 2 and "key or resource callback raised" in done.stderr


def test_a_table_is_printed_on_an_output_that_lacks_its_letters(tmp_path):
    source = "from callwarden import *\nruntime = Runtime([tool(Read(), name='cœur', description='x')(lambda: 1)])"
    (tmp_path / "app.py").write_text(source, encoding="utf-8")
    done = callwarden("check", "app.py:runtime", cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0 and done.stdout.splitlines()[2].startswith("c\\u0153ur")
