"""What the operators' methods of `Runtime` share: the ledger, and the checks of the names that they are given."""

from callwarden.ledger._record import OperationRecord
from callwarden.ledger.sql._ledger import Ledger
from callwarden.runtime._services import Services


class LedgerAccess:
    _services: Services

    @property
    def _required_ledger(self) -> Ledger:
        """The ledger, for a method that makes no sense without one."""
        if self._services.ledger is None:
            raise TypeError("This runtime keeps no operations; give it one with Runtime(..., ledger=...).")
        return self._services.ledger

    async def _get(self, id: str, tenant: str) -> OperationRecord:
        """Raises `LookupError` for another tenant's id, exactly as for a missing one."""
        operation, _ = await self._required_ledger.read(lambda tx: tx.operations.get(id, tenant=tenant))
        return operation


def check_name(what: str, value: object) -> None:
    if not isinstance(value, str):
        raise TypeError(f"{what} is {value!r}; give a name, as text.")
    if not value.strip():
        raise ValueError(f"{what} is empty; give a name.")


def check_one_or_all(what: str, one: str | None, every: bool) -> None:
    """Demand one name, or an explicit "all". A variable that happens to be None must never mean everyone."""
    if (one is None) != (every is True):
        raise TypeError(f"Give either {what}= or all_{what}s=True.")
    if one is not None:
        check_name(what, one)
