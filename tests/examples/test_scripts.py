"""Each example runs as a script against the scripted model, and loads as a target."""

import json
import sys
from pathlib import Path

import pytest
from support.command import callwarden, execute

from callwarden.testing import ScriptedModel

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
COMPLAINT = {"order_id": "ORD-1042", "problem": "damaged", "refund_cents": 4990}


def echo(request):
    """Answers with the last result's data, so that what is printed comes from the example's own tool."""
    last = request.get("messages", request.get("input"))[-1]
    return json.dumps(json.loads(last.get("output", last.get("content")))["data"])


@pytest.mark.parametrize(
    ("name", "turns", "printed"),
    [
        ("weather", [[("get_weather", {"city": "Lyon"})], echo], '"celsius": 18'),
        ("orders", [[("create_refund", {"order_id": "ORD-1042", "amount_cents": 4990})], echo], '"refunded_cents": 49'),
        ("own_loop", [[("count_stock", {"sku": "SKU-001"})], echo], '"units": 12'),
        ("extraction", [json.dumps(COMPLAINT)], "Complaint(order_id='ORD-1042', problem='damaged', refund_cents=4990)"),
    ],
)
def test_an_example_runs_as_a_script(name, turns, printed, tmp_path):
    with ScriptedModel(*turns) as model:
        done = execute([sys.executable, EXAMPLES / f"{name}.py"], model=model, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "") and printed in done.stdout
    assert ("messages" in model.requests[0]) == (name == "weather")
    model.assert_finished()


@pytest.mark.parametrize("target", ["weather.py:agent", "orders.py:agent", "own_loop.py:runtime"])
def test_an_example_is_a_target_that_needs_no_key_and_writes_no_file(target, tmp_path):
    assert json.loads(callwarden("schema", EXAMPLES / target, cwd=tmp_path).stdout)
    assert not list(tmp_path.iterdir())


def test_the_orders_example_hides_another_tenants_order(tmp_path):
    options = ["--tenant", "acme", "--deps", EXAMPLES / "orders.py:Shop", "--json"]
    with ScriptedModel([("lookup_order", {"order_id": f"ORD-{n}"}) for n in (1042, 2001)], "À Lyon.") as model:
        done = callwarden("run", EXAMPLES / "orders.py:agent", "Où ?", *options, model=model, cwd=tmp_path)
    assert [result["code"] for result in json.loads(done.stdout)["results"]] == [None, "ORDER_NOT_VISIBLE"]


def test_the_extraction_example_gives_its_typed_answer_as_json():
    with ScriptedModel(json.dumps(COMPLAINT)) as model:
        done = callwarden("run", EXAMPLES / "extraction.py:agent", "Cassée !", "--json", model=model)
    assert json.loads(done.stdout)["output"] == COMPLAINT
