"""What lock, diff and lint say about a tool's limits."""

import json

import pytest

from callwarden import Limit, Write, tool
from callwarden.contracts._diff import diff
from callwarden.contracts._documents import read_contracts
from callwarden.contracts._lint import lint
from callwarden.contracts._lock import contract_of, lock_bytes

DAILY = {"at_most": 20_000, "of": "cents", "per": "user", "within": 86_400}


def locked(**options):
    @tool(Write(), **options)
    def add_credit(cents: int, tip_cents: int = 0) -> None:
        """Add to the customer's balance."""

    return read_contracts(json.loads(lock_bytes([contract_of(add_credit)])))


def daily(**changes):
    return locked(limits=[Limit("daily", **DAILY | changes)])


@pytest.mark.parametrize(
    ("changes", "effect"),
    [
        ({"at_most": 100_000}, "loosened"),
        ({"at_most": 3000.5}, "tightened"),
        ({"at_most": lambda ctx, args: 1}, "may be loosened"),
        ({"within": 3600}, "loosened"),
        ({"within": None}, "tightened"),
        ({"then": "approval"}, "loosened"),
        ({"per": "conversation"}, "may be loosened"),
        ({"of": "tip_cents"}, "may be loosened"),
    ],
)
def test_diff_says_which_way_a_limit_has_moved(changes, effect):
    [change] = diff(daily(), daily(**changes))
    assert change.message.startswith(f'limit "daily" {effect}: ') and change.breaking == (effect != "tightened")


def test_a_limit_that_is_removed_breaks_and_one_that_is_added_or_respelled_does_not():
    assert [(change.message, change.breaking) for change in diff(daily(), locked())] == [
        ('limit "daily" removed', True)
    ]
    assert [change.breaking for change in diff(locked(), daily())] == [False]
    assert diff(daily(), daily(at_most=20_000.0)) == []


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ({}, ["cents"]),
        ({"limits": [Limit("daily", **DAILY)]}, []),
        ({"require": lambda ctx, args: None}, []),
        ({"approval": True}, []),
    ],
)
def test_lint_points_out_an_amount_that_nothing_bounds(options, fields):
    assert [finding.field for finding in lint(locked(**options)) if finding.rule == "unlimited-amount"] == fields
