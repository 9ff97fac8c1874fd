"""How the ledger fails. No message holds a password, a statement or a stored value."""


class LedgerError(Exception):
    """The ledger cannot be opened, read or written."""


class BusyError(LedgerError):
    """Another worker holds the run or the conversation, or no connection came free in time. Try again later."""
