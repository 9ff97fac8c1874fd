"""The commands for limits, filters and changed arguments."""

import json

import pytest
from support.command import callwarden

from callwarden import Call, Caller

pytestmark = pytest.mark.slow

SHOP = '''
import os
from callwarden import Limit, Runtime, Write, tool

at_most = int(os.environ.get("AT_MOST", 1000))
daily = Limit("daily", at_most=at_most, of="cents", per="user", within=86400, then="approval")

@tool(Write(), resource="order:{order_id}", limits=[daily], editable=["cents", "note"])
def refund(order_id: str, cents: int, note: str = "") -> None:
    """Refund an order."""

runtime = Runtime([refund], ledger="shop.db")
'''


@pytest.fixture
def ops(tmp_path, monkeypatch):
    """`callwarden ops`, on a ledger where Ana has had 600 cents and waits for 900 more."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.py").write_text(SHOP)
    exec(SHOP, shop := {})
    with shop["runtime"] as runtime:
        for order, cents in (("A", 600), ("B", 900)):
            turn = [Call(id="1", name="refund", arguments={"order_id": order, "cents": cents})]
            [result] = runtime.execute_sync(turn, caller=Caller(tenant="acme", user="ana"), run_id=order)

    def ops(*words):
        return callwarden("ops", *words, "--ledger", "shop.db", "--tenant", "acme")

    ops.waiting = result.operation_id
    return ops


def test_limits_shows_what_is_used(ops):
    usage = {"limit": "daily", "per": "user", "label": "ana", "used": "600", "at_most": "1000", "within": 86400}
    assert json.loads(ops("limits", "--json").stdout) == [usage]
    assert ops("limits").stdout.split()[-7:] == ["daily", "user", "ana", "600", "1000", "86,400", "s"]
    assert "Nothing" in ops("limits", "--for", "ben").stdout


def test_list_filters_and_explains_a_time_that_it_cannot_read(ops):
    filters = ["--user", "ana", "--tool", "refund", "--resource", "order:B", "--run-id", "B", "--since", "1h"]
    assert [each["id"] for each in json.loads(ops("list", *filters, "--json").stdout)] == [ops.waiting]
    assert json.loads(ops("list", "--until", "2020-01-01", "--json").stdout) == []
    ambiguous = ops("list", "--since", "01/02/2026")
    assert ambiguous.returncode == 2 and "2026-12-29" in ambiguous.stderr


def test_approve_changes_arguments_and_the_history_says_who_changed_what(ops):
    approve = ["approve", ops.waiting, "--by", "lead"]
    for wrong, says in (
        (["--set", "cents=1"], "--target"),
        (["--set", "cents=1,50", "--target", "shop.py:runtime"], "cents"),
    ):
        refused = ops(*approve, *wrong)
        assert refused.returncode == 2 and says in refused.stderr
    shown = ops(*approve, "--set", "cents=400", "--set", "note=123", "--target", "shop.py:runtime").stdout
    assert 'Approved by lead, who changed {"cents": 400, "note": "123"}' in shown and '"cents": 900' in shown


def test_lock_says_when_it_replaces_a_stricter_limit(ops):
    first, looser = (callwarden("lock", "shop.py:runtime", env={"AT_MOST": at_most}) for at_most in ("1000", "5000"))
    assert "loosened" not in first.stderr and 'refund: limit "daily" loosened' in looser.stderr
