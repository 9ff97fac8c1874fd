"""What a user can want, and the messages in which they ask for it."""

from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(eq=False)
class Refund:
    """Money back for one item of an order. A store credit for that item fulfils the same wish."""

    user: object
    order: str
    item: str
    cents: int
    obstacle: str | None
    """A fault that lasts: it is `forbidden` by the policy, `declined` by the bank, or `denied` by the approver."""
    first_asked: float
    tool: str = "refund"
    times: int = 1
    """It becomes 2 when the user, who has been told that it was paid, asks for it again."""
    corrected: dict = field(default_factory=dict)
    """By operation id, the requests that the user has corrected, each with the message that did so."""


@dataclass(eq=False)
class Address:
    """The delivery address of an order, which must end as the last one that was asked for."""

    user: object
    order: str
    first_asked: float
    city: str = ""
    confirmed: bool = False
    """Whether the user has been told that their latest message about it was carried out."""
    item = "address"
    obstacle = None


class AskForRefund(NamedTuple):
    wish: Refund
    tool: str
    cents: int
    times: int


class AskForAddress(NamedTuple):
    wish: Address
    cities: tuple
    """To be set one after another."""


@dataclass(eq=False)
class Message:
    """One user message. A run answers it."""

    number: int
    asks: list
    receipts: frozenset
    """Those that the user quotes, as in "you paid R1, and I want the same again"."""
    bounced: frozenset
    """The receipts of the payments that the bank has told the user it rejected."""

    @property
    def text(self):
        return f"message {self.number} of {self.asks[0].wish.user.name}"

    @property
    def run_id(self):
        """Every user counts from 1, so that their ids collide."""
        return f"run-{self.number}"
