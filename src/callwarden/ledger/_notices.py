"""An undelivered notice as the ledger gives it. Times are seconds since 1970, by the database's clock."""

from typing import NamedTuple


class NoticeRecord(NamedTuple):
    """A notice as a worker needs it in order to deliver it."""

    id: str
    type: str
    operation: int | None
    run: int | None
    """Exactly one of `operation` and `run` is set, to the serial number of the row that the notice is about."""
    created: float
    due: float
    attempts: int


class NoticeSummary(NamedTuple):
    """A notice as it is listed for an operator who wants to know what is stuck."""

    id: str
    type: str
    tenant: str
    user: str | None
    run_id: str
    operation_id: str | None
    created: float
    due: float
    """When a worker may next try to deliver it."""
    attempts: int
    seq: int
    """Its place in the order of creation. The next page of a list starts after this number."""
