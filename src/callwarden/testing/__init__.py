"""Test code that uses callwarden, with no key and no network."""

from callwarden.harness._faults import Fault, inject
from callwarden.testing._assertions import assert_called, assert_order, assert_settled
from callwarden.testing._contract import contract_checks
from callwarden.testing._model import ScriptedModel
from callwarden.testing._steps import Step

__all__ = [
    "Fault",
    "ScriptedModel",
    "Step",
    "assert_called",
    "assert_order",
    "assert_settled",
    "contract_checks",
    "inject",
]
