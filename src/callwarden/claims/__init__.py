"""Compare an answer with what the calls of its run really did."""

from callwarden.claims._check import Verdict, check
from callwarden.claims._outcomes import Outcome

__all__ = ["Outcome", "Verdict", "check"]
