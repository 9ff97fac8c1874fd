"""How the ledger fails. No message holds a password, a statement or a stored value."""


class LedgerError(Exception):
    """The ledger cannot be opened, read or written."""


class BusyError(LedgerError):
    """Another worker holds the run or the conversation, or no connection came free in time. Try again later."""


class UnavailableError(LedgerError):
    """The database server is down, cannot be reached or has stopped answering. It may be back in a moment.

    If the connection was lost during a commit, that transaction may or may not have been stored.
    """
