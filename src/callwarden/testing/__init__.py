"""Test code that uses callwarden, with no key and no network."""

from callwarden.testing._model import ScriptedModel
from callwarden.testing._steps import Step

__all__ = ["ScriptedModel", "Step"]
